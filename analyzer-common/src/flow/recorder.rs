//! The flight recorder's memory of a flow's last packets.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::PacketFields;
use crate::Shared;
use crate::probe::RecordKind;
use crate::wire::{Opcode, Operation, Psn};

const DEPTH: usize = 16;
/// How many packets after a signal are passed on too.
const FOLLOW: u32 = 16 * DEPTH as u32;

/// Enough to build a packet's headers again, given its flow.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct RecordedHeader {
    pub time: u64,
    /// Counts the flow's recorded packets from 1; 0 in an unused entry.
    pub number: u32,
    pub psn: Psn,
    /// As in [`crate::wire::Headers`].
    pub extension: u32,
    pub address: u32,
    pub payload: u16,
    pub ip_id: u16,
    pub opcode: Opcode,
    pub tos: u8,
    pub ack_request: u8,
    padding: u8,
}

impl RecordedHeader {
    #[inline(always)]
    pub fn of(packet: &impl PacketFields) -> Self {
        let (opcode, info) = (packet.opcode(), packet.opcode().info());
        let aeth = u32::from_be_bytes(packet.aeth()) * u32::from(info.has_aeth());
        let (address, extension) =
            if info.is(Operation::Read) { packet.reth().unwrap_or_default() } else { (0, aeth) };
        let overhead = 8 + 12 + 4 + info.extension_len() + u16::from(packet.pad_and_version() >> 4 & 3);
        Self {
            psn: packet.psn(),
            extension,
            address,
            payload: (packet.length() as u16).wrapping_sub(overhead),
            ip_id: u16::from_be(packet.ip_id()),
            opcode,
            tos: packet.tos(),
            ack_request: packet.ack_request() >> 7,
            ..Self::default()
        }
    }
}

/// A copy of a [`SharedHeaderRing`].
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct HeaderRing {
    kind: RecordKind,
    pub slot: u32,
    /// The slot's [`super::Slot::generation`].
    pub generation: u32,
    unused: [u32; 5],
    pub headers: [RecordedHeader; DEPTH],
}

/// The fast path writes it with no lock while userspace may be reading.
#[derive(Default, FromBytes, IntoBytes)]
#[repr(C)]
pub struct SharedHeaderRing {
    kind: Shared<u32>,
    slot: Shared<u32>,
    generation: Shared<u32>,
    recorded: Shared<u32>,
    to_follow: Shared<u32>,
    padding: [Shared<u32>; 3],
    headers: [[Shared<u64>; 4]; DEPTH],
}

impl SharedHeaderRing {
    /// Gives the ring to a new flow.
    #[inline(always)]
    pub fn claim(&self, slot: u32, generation: u32) {
        for (field, value) in
            [(&self.kind, RecordKind::HEADERS.0), (&self.slot, slot), (&self.generation, generation)]
        {
            field.set(value);
        }
        self.recorded.set(0);
        self.to_follow.set(0);
        // The second word holds the number.
        self.headers.iter().for_each(|header| header[1].set(0));
    }

    /// The oldest header may be torn, if a packet was being recorded meanwhile.
    pub fn copy(&self) -> HeaderRing {
        let [slot, generation] = [&self.slot, &self.generation].map(Shared::get);
        let headers =
            self.headers.each_ref().map(|words| zerocopy::transmute!(words.each_ref().map(Shared::get)));
        HeaderRing { kind: RecordKind::HEADERS, slot, generation, unused: [0; 5], headers }
    }

    /// True if the ring should be passed on now: at a signal, and each time it fills for a while after.
    #[inline(always)]
    pub fn record(&self, header: RecordedHeader, time: u64, has_signal: bool) -> bool {
        let number = self.recorded.get().wrapping_add(1);
        let words: [u64; 4] = zerocopy::transmute!(RecordedHeader { time, number, ..header });
        self.headers[number as usize % DEPTH].iter().zip(words).for_each(|(word, value)| word.set(value));
        self.recorded.set(number);
        let Some(to_follow) = (if has_signal { Some(FOLLOW) } else { self.to_follow.get().checked_sub(1) })
        else {
            return false;
        };
        self.to_follow.set(to_follow);
        to_follow.is_multiple_of(DEPTH as u32)
    }
}
