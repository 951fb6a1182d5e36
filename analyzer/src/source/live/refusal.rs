//! Why a driver refused XDP. The call that makes a link returns only an error code.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;

use aya::programs::Xdp;
use netlink_packet_route::RouteNetlinkMessage::SetLink;
use netlink_packet_route::link::{LinkAttribute, LinkMessage, LinkXdp};

use super::device::Device;
use crate::netlink::{self, ROUTE};

/// The kernel's words for a driver that has no XDP at all.
pub const NO_XDP: &str = "does not support XDP in native mode";

// From <linux/if_link.h>.
const XDP_FLAGS_UPDATE_IF_NOEXIST: u32 = 1 << 0;
const XDP_FLAGS_DRV_MODE: u32 = 1 << 2;
const XDP_FLAGS_REPLACE: u32 = 1 << 4;

const MAX_RECORDS: usize = 256;

/// Repeats the refused request over netlink, whose extended ACK carries the driver's words.
pub fn over_netlink(program: &Xdp, device: &Device) -> Option<String> {
    let set = |xdp| {
        let mut link = LinkMessage::default();
        link.header.index = device.index;
        link.attributes.push(LinkAttribute::Xdp(xdp));
        netlink::request(ROUTE, SetLink(link), 0)
    };
    let fd = program.fd().ok()?.as_fd().as_raw_fd();
    match set(vec![LinkXdp::Fd(fd), LinkXdp::Flags(XDP_FLAGS_DRV_MODE | XDP_FLAGS_UPDATE_IF_NOEXIST)]) {
        // The reason follows `(os error 22): `.
        Err(error) => Some(error.to_string().split_once("): ")?.1.to_owned()),
        // Such an attachment would outlive the process.
        Ok(_) => {
            let flags = LinkXdp::Flags(XDP_FLAGS_DRV_MODE | XDP_FLAGS_REPLACE);
            let _ = set(vec![LinkXdp::Fd(-1), LinkXdp::ExpectedFd(fd as u32), flags]);
            None
        }
    }
}

/// mlx5 and bnxt give their reasons only here. Reading it may take `CAP_SYSLOG`.
pub struct KernelLog(Option<File>);

impl KernelLog {
    pub fn from_now() -> Self {
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/kmsg").ok();
        Self(file.filter(|mut file| file.seek(SeekFrom::End(0)).is_ok()))
    }

    /// What the driver of this interface has said about XDP since.
    pub fn about(self, interface: &str) -> Option<String> {
        let (mut file, mut record) = (self.0?, [0; 8192]);
        let next = || {
            file.read(&mut record).ok().map(|length| String::from_utf8_lossy(&record[..length]).into_owned())
        };
        std::iter::from_fn(next)
            .take(MAX_RECORDS)
            .find_map(|record| reason(&record, interface).map(str::to_owned))
    }
}

fn reason<'a>(record: &'a str, interface: &str) -> Option<&'a str> {
    let (_, text) = record.lines().next()?.split_once(&format!(" {interface}: "))?;
    text.to_ascii_lowercase().contains("xdp").then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_drivers_words_about_xdp_are_a_reason() {
        let record =
            "4,812,5140900,-;mlx5_core 0000:18:00.0 eth1: can't set XDP while LRO is on\n SUBSYSTEM=pci\n";
        assert_eq!(reason(record, "eth1"), Some("can't set XDP while LRO is on"));
        assert_eq!(reason(record, "h1"), None);
        assert_eq!(reason("6,813,5141000,-;mlx5_core 0000:18:00.0 eth1: Link up\n", "eth1"), None);
    }
}
