//! Makes a veth pair over netlink, so that the demo needs no `ip` program.

use std::io;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

const VETH_INFO_PEER: u16 = 1;
const HEADER_LEN: usize = 16;

/// Makes the pair in this thread's namespace and brings both ends up.
pub fn create(one: &str, other: &str) -> io::Result<()> {
    // Without IPv6 the kernel sends no frames of its own. They would only be counted as "other".
    let _ = std::fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
    let peer = attribute(VETH_INFO_PEER, &link(other, 0));
    let info = [attribute(libc::IFLA_INFO_KIND, b"veth"), attribute(libc::IFLA_INFO_DATA, &peer)].concat();
    request(libc::NLM_F_CREATE, &[link(one, 0), attribute(libc::IFLA_LINKINFO, &info)].concat())?;
    [one, other].into_iter().try_for_each(|name| request(0, &link(name, libc::IFF_UP as u32)))
}

/// An `ifinfomsg` that sets `flags`, and the name of the link.
fn link(name: &str, flags: u32) -> Vec<u8> {
    let name = attribute(libc::IFLA_IFNAME, format!("{name}\0").as_bytes());
    [&[0; 8][..], &flags.to_ne_bytes(), &flags.to_ne_bytes(), &name].concat()
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn request(flags: i32, body: &[u8]) -> io::Result<()> {
    let socket =
        rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    let length = (HEADER_LEN + body.len()) as u32;
    let flags = (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
    let message =
        [&length.to_ne_bytes()[..], &libc::RTM_NEWLINK.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], body];
    rustix::net::send(&socket, &message.concat(), SendFlags::empty())?;

    let mut reply = [0; HEADER_LEN + 4];
    rustix::net::recv(&socket, &mut reply, RecvFlags::empty())?;
    let [.., a, b, c, d] = reply;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        negated => Err(io::Error::from_raw_os_error(-negated)),
    }
}
