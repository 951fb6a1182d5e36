//! Tells a mirror's second copy of a packet from a retransmission. In doubt, a packet is real.
//!
//! A retransmission has a newer IP ID than the packet before it, where a sender's IDs count up. A copy has its
//! original's, and often comes by another path.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::state::flag;
use super::{FlowState, Lookup, MIN_TIMEOUT_NS, Role};
use crate::wire::{Headers, Operation, Path, Psn};

/// A copy follows its original sooner than this, even by the coarse clock.
const RECENT_NS: u64 = 20_000_000;
/// No sender repeats itself this soon.
const AT_ONCE_NS: u64 = 10_000;
/// A NIC's other flows take IP IDs too, but not this many between two packets of a busy flow.
const MAX_IP_ID_STEP: u16 = 256;
/// A copy that nothing else gives away is suspected if its original is one of this many last packets.
const RECENT_PACKETS: i32 = 4;
/// After so many packets by one path, a flow is not being sprayed over several.
const ONE_PATH_PACKETS: u32 = 16;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Recent {
    /// Of the latest packet, and the low half of the number of the packet with which that path began.
    path: Path,
    path_since: u32,
    /// The PSN, opcode and IP ID of the flow's first packet, and then of the last two that were not in order.
    unusual: [u64; 2],
    /// By role: the PSN after that of the last copy.
    next_copy: [Psn; 2],
}

impl Recent {
    /// The rest stays zero while a flow's packets are in order.
    pub const USUAL_BYTES: usize = core::mem::offset_of!(Self, unusual) + 8;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Match {
    Distinct,
    /// The same as a recent packet, with nothing to show that the mirror made it.
    SuspectedDuplicate,
    Duplicate,
}

/// Set in a fingerprint once an identical copy has come, so that a third counts as a retransmission.
const COPIED: u64 = 1 << 63;

#[inline(always)]
fn fingerprint(packet: &Headers) -> u64 {
    u64::from(packet.ip_id) << 32 | u64::from(u32::from(packet.opcode.get()) << 24 | packet.psn.get())
}

impl FlowState {
    /// Also remembers a packet that is no duplicate. `silence` is the time since the flow's last packet.
    #[inline(always)]
    pub(super) fn compare_with_recent(
        &mut self,
        packet: &Headers,
        role: Role,
        lookup: Lookup,
        silence: u64,
    ) -> Match {
        let behind = self.distance_behind(packet, role, lookup);
        let found = match behind {
            _ if self.packets == 0 => Match::Distinct,
            Some(behind) => self.compare(packet, role, behind, lookup, silence),
            None => Match::Distinct,
        };
        if found == Match::Duplicate {
            self.recent.next_copy[role as usize] = packet.psn.plus(1);
            return found;
        }
        if self.packets == 0 {
            (self.ip_ids, self.recent.path) = ([packet.ip_id, 0], packet.path);
            self.recent.path_since = 0u32.wrapping_sub(ONE_PATH_PACKETS);
        } else if packet.path != self.recent.path && !self.takes_any_path() {
            (self.recent.path, self.recent.path_since) = (packet.path, self.packets as u32);
        }
        if behind.is_some() || self.packets == 0 {
            self.recent.unusual = [fingerprint(packet), self.recent.unusual[0]];
        }
        self.ip_ids = [packet.ip_id, self.ip_ids[0]];
        found
    }

    #[inline(always)]
    pub(super) fn takes_any_path(&self) -> bool {
        self.has(flag::REORDERED * 3)
    }

    /// How many PSNs the packet lies behind the newest that has been seen: 0 for one that PSNs say nothing about, and
    /// `None` for one that is certainly new.
    #[inline(always)]
    fn distance_behind(&self, packet: &Headers, role: Role, lookup: Lookup) -> Option<i32> {
        let is_ack = packet.info.is(Operation::Acknowledge);
        if is_ack && !packet.syndrome().is_ack()
            || !(packet.info.is_sequenced_request() || packet.info.is_response())
        {
            return Some(0);
        }
        let (next, seen) = match role {
            Role::Request => (self.expected[0].psn(), flag::REQUESTS_SEEN),
            Role::Response => (self.acked.plus(1), flag::RESPONSES_SEEN),
        };
        let behind = next.ahead_of(packet.psn);
        let was_seen = self.has(seen) && behind > 0 && (is_ack || !self.lacks(role, packet.psn, lookup));
        was_seen.then_some(behind)
    }

    #[inline(always)]
    fn compare(&mut self, packet: &Headers, role: Role, behind: i32, lookup: Lookup, silence: u64) -> Match {
        let [latest_id, id_before, id] = [self.ip_ids[0], self.ip_ids[1], packet.ip_id].map(u16::from_be);
        let ids_vary = latest_id != id_before;
        // The latest packet may itself have come late.
        let newest_id =
            if id_before.wrapping_sub(latest_id) < MAX_IP_ID_STEP { id_before } else { latest_id };
        let id_age = newest_id.wrapping_sub(id);
        let is_newer = id_age > u16::MAX / 2;
        let is_recent = silence <= RECENT_NS;
        let is_remembered = |seen: &u64| seen & !COPIED == fingerprint(packet);
        let remembered = self.recent.unusual.iter().position(is_remembered);
        // The last few READs may take any number of PSNs.
        let is_near = (behind <= RECENT_PACKETS || ids_vary || self.last_read.exists())
            && !self.asks_for_rest_of_read(packet);
        let is_identical =
            remembered.is_some() || behind > 0 && is_near && (id == latest_id || id == id_before);

        // An old ID proves nothing of a packet that may have been overtaken.
        let may_be_late = self.takes_any_path() || self.may_have_forgotten(role, packet.psn, lookup);
        let is_old = behind > 0 && is_recent && !is_newer && !may_be_late;
        let has_old_id = is_old && ids_vary && !packet.info.is(Operation::Acknowledge);
        let has_one_path = (self.packets as u32).wrapping_sub(self.recent.path_since) >= ONE_PATH_PACKETS;
        let has_other_path = packet.path != self.recent.path && !self.takes_any_path();
        if has_other_path && (is_identical || is_old && has_one_path || has_old_id)
            || ids_vary && is_recent && is_identical
            || has_old_id && id_age < MAX_IP_ID_STEP
        {
            return Match::Duplicate;
        }

        // A sender that sets IP IDs would have given a retransmission of its first packet a new one.
        let soonest_repeat = if id == 0 { AT_ONCE_NS } else { MIN_TIMEOUT_NS };
        let is_doubled =
            self.duplicates * 2 >= self.packets || (self.packets == 1 && silence <= soonest_repeat);
        // A mirror that doubles everything gives the copies in the order of their originals, however late.
        let is_next_copy = match self.takes_any_path() {
            true => is_recent && !lookup.has(Lookup::ASKED_FOR),
            false => is_old && packet.psn.ahead_of(self.recent.next_copy[role as usize]) >= 0,
        };
        // Copies that trail far have not caught up in number yet. Their old IDs tell, unless those may have wrapped.
        let trails_far = is_old && ids_vary && silence < MIN_TIMEOUT_NS;
        match remembered.map(|at| &mut self.recent.unusual[at % 2]) {
            Some(seen) if is_doubled && *seen & COPIED == 0 => {
                *seen |= COPIED;
                Match::Duplicate
            }
            None if (is_doubled || trails_far) && self.duplicates != 0 && is_next_copy => Match::Duplicate,
            _ if is_identical => Match::SuspectedDuplicate,
            _ => Match::Distinct,
        }
    }
}
