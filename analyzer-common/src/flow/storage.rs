//! Samples storage commands. While a flow has credit, each packet that starts or answers something takes the slow path
//! and is reported. Without credit its SENDs are only counted, on the fast path.
//!
//! A flow whose first SEND looks like storage gets some credit by itself, and loses it with the first that does not.
//! All further credit comes from the engine, which so bounds the cost of all flows together.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::hot::{count, leave};
use super::state::flag;
use super::{Event, FlowState, HotLine, Role, Signal};
use crate::probe::RecordKind;
use crate::wire::{Headers, Operation, Psn, STORAGE_BYTES, StorageMessage, StoragePart};

/// Enough to recognise a connection, and to time its first commands.
const FIRST_CREDIT: u16 = 384;

/// It stays zero in a flow that is not storage. The counts wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct StorageState {
    /// New SENDs, counted at their end.
    pub sends: u16,
    /// How many more packets are reported.
    pub credit: u16,
    /// Retransmissions, NAKs, and gaps that may hide a SEND.
    pub breaks: u16,
    /// Gaps that end at a Last packet, as a mirror leaves them that drops Middle packets.
    pub inner_gaps: u8,
    /// Reported packets, so that the engine notices those that a busy ring has skipped.
    pub reported: u8,
}

/// A reported packet, as it goes on the ring.
#[derive(Clone, Copy, Debug, FromZeros, IntoBytes, Immutable)]
#[repr(C)]
pub struct StoragePacket {
    kind: RecordKind,
    pub slot: u32,
    pub time: u64,
    pub message: StorageMessage,
    /// After this packet.
    pub state: StorageState,
    pub psn: Psn,
    /// As in [`Signal`].
    pub generation: u16,
    pub epoch: u8,
    padding: u8,
}

impl Headers {
    /// Where the payload starts in the frame.
    #[inline(always)]
    pub fn payload_at(&self) -> usize {
        usize::from(self.transport_at) + 12 + usize::from(self.info.extension_len())
    }
}

impl FlowState {
    /// The engine has recognised it, with [`FlowState::sample_storage`].
    #[inline(always)]
    pub fn is_storage(&self) -> bool {
        self.has(flag::STORAGE)
    }

    /// Whether its latest response is a READ's.
    pub fn has_just_served_a_read(&self) -> bool {
        self.has(flag::RESPONSES_SEEN) && self.expected[1].psn() == self.acked.plus(1)
    }

    #[inline(always)]
    pub fn sample_storage(&mut self, line: &HotLine, credit: u16) {
        line.stop_predicting();
        (self.flags, self.storage.credit) = (self.flags | flag::STORAGE | flag::SEND_SEEN, credit);
    }

    /// Whether [`FlowState::step_storage`] has anything to do.
    #[inline(always)]
    pub fn may_be_storage(&self, packet: &Headers) -> bool {
        self.is_storage()
            || self.storage.credit != 0
            || !self.has(flag::SEND_SEEN) && packet.opcode.starts_rc_send()
    }

    /// Follows the slow step of a packet that is no duplicate. `start` is that of its payload, if the frame has it.
    /// True if `out` is to be reported.
    #[inline(always)]
    pub fn step_storage(
        &mut self,
        line: &HotLine,
        packet: &Headers,
        start: Option<&[u8; STORAGE_BYTES]>,
        signal: &Signal,
        out: &mut StoragePacket,
    ) -> bool {
        let (info, is_first) = (packet.info, !self.has(flag::SEND_SEEN));
        if is_first {
            (self.flags, self.storage.credit) = (self.flags | flag::SEND_SEEN, FIRST_CREDIT);
        }
        let is_new = self.note_sequence(packet, signal);
        self.storage.sends =
            self.storage.sends.wrapping_add((is_new && info.is(Operation::Send) && info.ends()).into());
        if self.storage.credit == 0 || !(is_new || is_first) {
            return false;
        } else if packet.opcode.starts_rc_send() {
            let foreign = StorageMessage::of(StoragePart::Foreign);
            out.message = start.map_or(foreign, |start| StorageMessage::of_send(start, packet.payload));
        } else if info.is_sequenced_request() && info.starts() {
            out.message = StorageMessage::of(StoragePart::Transfer);
        } else if info.has_aeth() && info.ends() && signal.event != Event::Nak {
            out.message = StorageMessage::of(StoragePart::Response);
        } else {
            return false;
        }
        (self.storage.credit, self.storage.reported) =
            (self.storage.credit - 1, self.storage.reported.wrapping_add(1));
        let is_foreign = out.message.part == StoragePart::Foreign && !self.is_storage();
        if is_foreign {
            self.storage = StorageState::new_zeroed();
        } else if is_first || self.storage.credit == 0 {
            // The prediction was written before this.
            line.stop_predicting();
        }
        (out.kind, out.slot, out.time, out.psn) = (RecordKind::STORAGE, signal.slot, signal.time, packet.psn);
        (out.state, out.generation, out.epoch) = (self.storage, signal.generation, signal.epoch);
        !(is_first && is_foreign)
    }

    /// True if the packet has not come before.
    #[inline(always)]
    fn note_sequence(&mut self, packet: &Headers, signal: &Signal) -> bool {
        let (ahead, is_request) = (packet.psn.ahead_of(signal.expected), packet.info.is_sequenced_request());
        let is_sprayed = is_request && self.is_reordered(Role::Request);
        let is_gap = is_request && !is_sprayed && ahead > 0;
        let is_inner = is_gap && packet.info.ends() && !packet.info.starts();
        let is_break = is_gap && !is_inner || matches!(signal.event, Event::OldPsn | Event::Nak);
        self.storage.breaks = self.storage.breaks.wrapping_add(is_break.into());
        self.storage.inner_gaps = self.storage.inner_gaps.wrapping_add(is_inner.into());
        let is_merely_late = is_sprayed && self.runs[0].packets | signal.closed.packets == 0;
        (is_request || packet.info.is_response()) && (ahead >= 0 || is_merely_late)
    }

    /// What the fast path must leave to [`FlowState::step_storage`].
    #[inline(always)]
    pub(super) fn leave_for_storage(&self) -> u16 {
        (u16::from(!self.has(flag::SEND_SEEN)) * leave::SEND_START)
            | (u16::from(self.storage.credit != 0) * (leave::REQUEST_START | leave::MSN))
    }

    /// After so many packets, the line's count of SENDs could wrap.
    #[inline(always)]
    pub(super) fn packets_to_count_sends(&self) -> u64 {
        if self.is_storage() { u64::MAX >> count::SENDS_SHIFT } else { u64::MAX }
    }
}
