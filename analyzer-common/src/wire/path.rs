//! A hash of how a frame reached the tap: interface, mirror session, MACs, VLAN and TTL. A mirror's second copy of a
//! packet usually differs from the first in nothing else.

use zerocopy::{FromBytes, Immutable, IntoBytes};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Path(u32);

impl Path {
    /// Stands for each of the paths of a sprayed flow.
    pub const ANY: Self = Self(0x5bd1_e995);

    #[inline(always)]
    pub fn arriving(interface: u32) -> Self {
        Self(interface)
    }

    /// `macs` is the last two bytes of the destination MAC, then the source MAC.
    #[inline(always)]
    pub fn with_macs(self, macs: [u8; 8]) -> Self {
        Self(
            (u64::from_ne_bytes(macs).wrapping_add(self.0.into()).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32)
                as u32,
        )
    }

    /// Mixes in a VLAN ID, or a field of a mirror's tunnel.
    #[inline(always)]
    pub fn with(self, field: u32) -> Self {
        Self((self.0 ^ field).wrapping_mul(0x7f4a_7c15))
    }

    /// A cheaper [`Path::with`], for a field that another is mixed in after.
    #[inline(always)]
    pub fn plus(self, field: u32) -> Self {
        Self(self.0.wrapping_add(field))
    }

    #[inline(always)]
    pub fn with_ttl(self, ttl: u8) -> Self {
        Self(self.0.wrapping_add(u32::from(ttl) << 16))
    }

    /// Adds the rest of what the fast path takes to be the same for all of a flow's packets. The CPU's number goes in
    /// the low bits, so that two CPUs never get the same value for one path.
    #[inline(always)]
    pub fn for_prediction(self, tos: u8, network_header_len: u32, cpu: u32) -> u32 {
        // Of the TOS, only the DSCP. The constant makes plain IPv4 add nothing.
        let unchanging = (u32::from(tos & 0xfc) << 8).wrapping_add((network_header_len ^ 20) << 24);
        self.0.wrapping_add(unchanging).wrapping_add(cpu)
    }
}
