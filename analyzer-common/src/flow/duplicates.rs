//! Tells a mirror's second copy from a real repeat. In doubt, a packet is real.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::FlowState;
use crate::wire::Headers;

/// The parts of [`Headers::fingerprint`].
const PACKET: u64 = 0xffff_ffff;
const IP_ID: u64 = 0xffff << 32;
const PATH: u64 = 0x7fff << 48;
/// Set once an identical copy has come, so that a third counts as a resend.
const COPIED: u64 = 1 << 63;

/// A copy follows its original at once; this allows for the coarse clock.
const RECENT_NS: u64 = 20_000_000;
/// No sender repeats itself this soon.
const AT_ONCE_NS: u64 = 10_000;

/// The fingerprints of a flow's last four packets.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub(super) struct Recent([u64; 4]);

impl Recent {
    /// `number` counts the flow's packets from 0.
    #[inline(always)]
    pub fn note(&mut self, number: u64, packet: &Headers) {
        self.0[number as usize % 4] = packet.fingerprint;
    }

    /// Makes a flow's first packet stand for the ones it has not had yet.
    #[inline(always)]
    pub fn start(&mut self, packet: &Headers) {
        self.0 = [packet.fingerprint; 4];
    }

    #[inline(always)]
    fn varying_bits(&self) -> u64 {
        let [a, b, c, d] = self.0;
        (a ^ b) | (a ^ c) | (a ^ d)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Match {
    Distinct,
    /// The same as a recent packet, with nothing to show that the mirror made it.
    SuspectedDuplicate,
    Duplicate,
}

/// `is_old` says that the packet's PSN has been seen before.
#[inline(always)]
pub(super) fn compare(flow: &mut FlowState, packet: &Headers, silence: u64, is_old: bool) -> Match {
    let varying = flow.recent.varying_bits();
    let first_path = flow.recent.0[0] & PATH;
    let is_recent = silence <= RECENT_NS;
    let same_packet = |seen: &&mut u64| (**seen ^ packet.fingerprint) & (PACKET | IP_ID) == 0;
    let Some(seen) = flow.recent.0.iter_mut().find(same_packet) else {
        // A copy that trails by more than four packets still shows by its path.
        let is_foreign = varying & PATH == 0 && packet.fingerprint & PATH != first_path;
        return if is_old && is_recent && is_foreign { Match::Duplicate } else { Match::Distinct };
    };
    if (*seen ^ packet.fingerprint) & PATH != 0 || (is_recent && varying & IP_ID != 0) {
        return Match::Duplicate;
    }
    let is_doubled = flow.duplicates * 2 >= flow.packets || (flow.packets == 1 && silence <= AT_ONCE_NS);
    if is_doubled && *seen & COPIED == 0 {
        *seen |= COPIED;
        return Match::Duplicate;
    }
    Match::SuspectedDuplicate
}
