use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Rough shares of a flow's operations and message sizes, from a sample of its packets.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Profile {
    /// By [`crate::wire::Operation`].
    pub operations: [u8; 8],
    /// Up to 64 bytes, then up to eight times as much each.
    pub message_sizes: [u8; 8],
}

impl Profile {
    /// Every packet of a young flow, then one in sixteen, at no fixed distance so that no message size hides.
    #[inline(always)]
    pub(super) fn samples(number: u64) -> bool {
        number < 128 || (number as u32).wrapping_mul(0x9e37_79b1) >> 28 == 0
    }

    #[inline(always)]
    pub(super) fn count_operation(&mut self, operation: usize) {
        count(&mut self.operations, operation);
    }

    #[inline(always)]
    pub(super) fn count_message(&mut self, size: u32) {
        let class = (0..7).take_while(|class| size > 64 << (3 * class)).count();
        count(&mut self.message_sizes, class);
    }
}

/// A full counter halves them all, rounding up so that a rare kind stays visible.
#[inline(always)]
fn count(shares: &mut [u8; 8], index: usize) {
    if shares[index % 8] == u8::MAX {
        let word = u64::from_ne_bytes(*shares);
        *shares = (word - (word >> 1 & 0x7f7f_7f7f_7f7f_7f7f)).to_ne_bytes();
    }
    shares[index % 8] += 1;
}
