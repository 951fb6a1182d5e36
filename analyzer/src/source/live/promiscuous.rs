//! Promiscuous mode as a packet socket's membership, which the kernel undoes however the process ends.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use rustix::net::{AddressFamily, SocketFlags, SocketType};

/// Opened once, so that an interface can be picked up again without `CAP_NET_RAW`. It receives nothing.
#[derive(Clone)]
pub struct PacketSocket(Arc<OwnedFd>);

/// Keeps one device promiscuous until dropped.
pub struct Membership {
    socket: PacketSocket,
    index: u32,
}

impl PacketSocket {
    pub fn open() -> io::Result<Self> {
        let socket =
            rustix::net::socket_with(AddressFamily::PACKET, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
        Ok(Self(Arc::new(socket)))
    }

    pub fn make_promiscuous(&self, index: u32) -> io::Result<Membership> {
        self.change(libc::PACKET_ADD_MEMBERSHIP, index)?;
        Ok(Membership { socket: self.clone(), index })
    }

    fn change(&self, option: i32, index: u32) -> io::Result<()> {
        let request = libc::packet_mreq {
            mr_ifindex: index as i32,
            mr_type: libc::PACKET_MR_PROMISC as u16,
            mr_alen: 0,
            mr_address: [0; 8],
        };
        let (pointer, length) = ((&raw const request).cast(), size_of_val(&request) as libc::socklen_t);
        // SAFETY: the pointer and the length describe `request`, which outlives the call.
        let status =
            unsafe { libc::setsockopt(self.0.as_raw_fd(), libc::SOL_PACKET, option, pointer, length) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // It fails only when the device is gone, and then there is nothing to undo.
        let _ = self.socket.change(libc::PACKET_DROP_MEMBERSHIP, self.index);
    }
}
