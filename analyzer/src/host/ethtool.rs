//! The read-only ethtool requests that `doctor` and endpoint mode need. Driver statistics have no netlink form, hence ioctls.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::net::{AddressFamily, SocketFlags, SocketType};
use zerocopy::IntoBytes;

// From <linux/ethtool.h>.
const GET_STRINGS: u32 = 0x1b;
const GET_STATISTICS: u32 = 0x1d;
const GET_SET_SIZES: u32 = 0x37;
const GET_FEATURES: u32 = 0x3a;
const STATISTICS_SET: u32 = 1;
const FEATURES_SET: u32 = 4;
const NAME_BYTES: usize = 32;

/// Older kernels write as many entries as the driver has at that moment, whatever buffer size the caller gives, and
/// the number changes with the queue count. This is far above any driver's.
const MAX_ENTRIES: usize = 1 << 18;

pub struct Ethtool {
    socket: OwnedFd,
    name: [libc::c_char; libc::IFNAMSIZ],
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Feature {
    pub on: bool,
    pub changeable: bool,
}

impl Ethtool {
    pub fn open(interface: &str) -> io::Result<Self> {
        let socket =
            rustix::net::socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
        let mut name = [0; libc::IFNAMSIZ];
        for (slot, byte) in name[..libc::IFNAMSIZ - 1].iter_mut().zip(interface.bytes()) {
            *slot = byte as libc::c_char;
        }
        Ok(Self { socket, name })
    }

    /// By the kernel's names, such as `rx-lro`.
    pub fn features(&self) -> io::Result<BTreeMap<String, Feature>> {
        let names = self.names(FEATURES_SET)?;
        let blocks = names.len().div_ceil(32);
        // Each block is four words: changeable, requested, active, and never changed.
        let reply = self.request(&[GET_FEATURES, blocks as u32], blocks * 4)?;
        let bit = |index: usize, word: usize| reply[index / 32 * 4 + word] >> (index % 32) & 1 == 1;
        let feature = |(index, name)| (name, Feature { on: bit(index, 2), changeable: bit(index, 0) });
        Ok(names.into_iter().enumerate().map(feature).collect())
    }

    /// What `ethtool -S` prints.
    pub fn statistics(&self) -> io::Result<BTreeMap<String, u64>> {
        let names = self.statistic_names()?;
        let values = self.statistic_values(names.len())?;
        Ok(names.into_iter().zip(values).collect())
    }

    pub fn statistic_names(&self) -> io::Result<Vec<String>> {
        self.names(STATISTICS_SET)
    }

    /// Fails unless there are still `count`, since otherwise they no longer go with their names.
    pub fn statistic_values(&self, count: usize) -> io::Result<Vec<u64>> {
        let reply = self.exchange(&[GET_STATISTICS, count as u32], MAX_ENTRIES * 2)?;
        if reply[1] as usize != count {
            return Err(io::Error::other("the driver's counters have changed"));
        }
        Ok(reply[2..].as_bytes().as_chunks().0.iter().take(count).copied().map(u64::from_ne_bytes).collect())
    }

    fn names(&self, set: u32) -> io::Result<Vec<String>> {
        let mask: [u32; 2] = zerocopy::transmute!(1_u64 << set);
        let count = self.request(&[GET_SET_SIZES, 0, mask[0], mask[1]], 1)?[0];
        if count as usize > MAX_ENTRIES / 2 {
            return Err(io::Error::other("the driver has too many counters"));
        }
        let reply = self.request(&[GET_STRINGS, set, count], MAX_ENTRIES * NAME_BYTES / 4)?;
        let name = |field: &[u8]| {
            String::from_utf8_lossy(CStr::from_bytes_until_nul(field).map_or(field, CStr::to_bytes))
                .into_owned()
        };
        Ok(reply.as_bytes().chunks(NAME_BYTES).take(count as usize).map(name).collect())
    }

    /// Sends `header` and returns the `room` words that follow it.
    fn request(&self, header: &[u32], room: usize) -> io::Result<Vec<u32>> {
        Ok(self.exchange(header, room)?.split_off(header.len()))
    }

    /// As [`Ethtool::request`], with the header as the kernel has rewritten it.
    fn exchange(&self, header: &[u32], room: usize) -> io::Result<Vec<u32>> {
        let mut buffer = vec![0_u32; header.len() + room];
        buffer[..header.len()].copy_from_slice(header);
        let data = libc::__c_anonymous_ifr_ifru { ifru_data: buffer.as_mut_ptr().cast() };
        let mut request = libc::ifreq { ifr_name: self.name, ifr_ifru: data };
        // SAFETY: `request` and `buffer` outlive the call, and each caller leaves room for the whole reply.
        if unsafe { libc::ioctl(self.socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(buffer)
    }
}
