//! Making devices, and looking at them from outside rocemon.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::Command;

use rocemon_testkit::process::{TIMEOUT, eventually};
use rocemon_testkit::wire::{self, RawSocket, ip};
use rustix::net::sockopt::{Timeout, set_socket_recv_buffer_size_force, set_socket_timeout};
use rustix::net::{AddressFamily, RecvFlags, SocketType, eth};
use serde_json::Value;

/// A new namespace with the pair `switch0` and `mirror0`, and a socket that sends to the mirror.
pub fn lab() -> RawSocket {
    wire::enter_namespace();
    mirror(0)
}

pub fn mirror(number: u32) -> RawSocket {
    let socket = wire::mirror(number);
    wait_for_carrier(&format!("switch{number}"));
    socket
}

/// Until the kernel has acted on a new carrier, it discards what is sent.
pub fn wait_for_carrier(name: &str) {
    eventually("the device is up", || describe(name)["operstate"] == "UP");
}

pub fn describe(name: &str) -> Value {
    serde_json::from_str::<Value>(&ip(&format!("-json -details link show dev {name}"))).unwrap()[0].take()
}

pub fn tc(arguments: &str) -> String {
    tool("tc", arguments)
}

pub fn tool(program: &str, arguments: &str) -> String {
    let output = Command::new(program).args(arguments.split_whitespace()).output().unwrap();
    assert!(output.status.success(), "{program} {arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A tun device that claims to be InfiniBand, as an IPoIB interface does. IP packets written to it arrive on it.
pub fn ipoib(name: &str) -> File {
    let tun = File::options().read(true).write(true).open("/dev/net/tun").unwrap();
    let mut request = [0u8; size_of::<libc::ifreq>()];
    request[..name.len()].copy_from_slice(name.as_bytes());
    request[libc::IFNAMSIZ..][..2].copy_from_slice(&((libc::IFF_TUN | libc::IFF_NO_PI) as u16).to_ne_bytes());
    // SAFETY: the first call gets a whole `ifreq` that outlives it, and the second takes a number.
    let failed = unsafe {
        libc::ioctl(tun.as_raw_fd(), libc::TUNSETIFF, request.as_mut_ptr()) < 0
            || libc::ioctl(tun.as_raw_fd(), libc::TUNSETLINK, libc::c_ulong::from(libc::ARPHRD_INFINIBAND))
                < 0
    };
    assert!(!failed, "cannot make a tun device: {}", io::Error::last_os_error());
    ip(&format!("link set dev {name} mtu 4092 up"));
    tun
}

/// Gets the IPv4 frames that reach this namespace's protocols, which is after both XDP and tc.
pub struct Stack(OwnedFd);

impl Stack {
    pub fn listen() -> Self {
        let socket = rustix::net::socket(AddressFamily::PACKET, SocketType::RAW, Some(eth::IP)).unwrap();
        set_socket_timeout(&socket, Timeout::Recv, Some(TIMEOUT)).unwrap();
        // The test's scrapes arrive here too, and must not crowd out the frame that it waits for.
        set_socket_recv_buffer_size_force(&socket, 256 << 20).unwrap();
        Self(socket)
    }

    pub fn next(&self) -> Vec<u8> {
        // Frames with no addresses are the test's own scrapes, on loopback.
        std::iter::repeat_with(|| self.receive()).find(|frame| !frame.starts_with(&[0; 12])).unwrap()
    }

    fn receive(&self) -> Vec<u8> {
        let mut frame = vec![0; 16 * 1024];
        let (length, _) =
            rustix::net::recv(&self.0, &mut frame[..], RecvFlags::empty()).expect("no frame came");
        frame.truncate(length);
        frame
    }
}
