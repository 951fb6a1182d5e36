//! Follows the copies of a flow's requests that further taps deliver. A PSN that the flow's own tap saw, and that the
//! copies skip, went missing between the two.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Slot;
use crate::wire::{Headers, Mirror, Operation, Psn};

/// An unused one is all zeros.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct FurtherTap {
    /// An odd hash of the interface and the mirror session.
    tap: u32,
    /// The PSN after that of its last copy.
    next: u32,
}

/// A READ takes a number of PSNs that its request does not show.
const ANY_PSN: u32 = u32::MAX;

impl Slot {
    /// Takes a mirror's duplicate. If it is its tap's first, or skips PSNs, this returns the PSN that was expected.
    #[inline(always)]
    pub fn follow_copy(&mut self, packet: &Headers) -> Option<Psn> {
        let source = if packet.mirror.kind == Mirror::NONE { 0 } else { packet.mirror.source.fingerprint() };
        let session = if packet.mirror.kind >= Mirror::SESSION { packet.mirror.session } else { u16::MAX };
        let tap =
            (packet.interface ^ u32::from(session) << 16).wrapping_add(source.wrapping_mul(0x7f4a_7c15));
        let tap = tap.rotate_left(1) | 1;
        if !packet.info.is_sequenced_request() || self.flow.takes_any_path() {
            return None;
        }
        let further = self.flow.further_taps.iter_mut().find(|it| it.tap == tap || it.tap == 0)?;
        let next = if packet.info.is(Operation::Read) { ANY_PSN } else { packet.psn.plus(1).get() };
        let before = core::mem::replace(further, FurtherTap { tap, next });
        if before.tap == 0 {
            return Some(packet.psn);
        }
        Some(Psn::new(before.next))
            .filter(|&expected| before.next != ANY_PSN && packet.psn.ahead_of(expected) > 0)
    }
}
