//! The flight recorder's memory of a flow's last packets.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::wire::{Headers, Opcode, Psn};

const DEPTH: usize = 16;
/// How many packets after a signal are passed on too.
const FOLLOW: u32 = 16 * DEPTH as u32;

/// Enough to build a packet's headers again, given its flow.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct RecordedHeader {
    pub time: u64,
    /// Counts the flow's recorded packets from 1; 0 in an unused entry.
    pub number: u32,
    pub psn: Psn,
    pub extension: u32,
    pub address: u32,
    pub payload: u16,
    pub ip_id: u16,
    pub opcode: Opcode,
    pub tos: u8,
    pub ack_request: u8,
    padding: u8,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct HeaderRing {
    pub slot: u32,
    /// The slot's [`super::Slot::generation`].
    pub generation: u32,
    recorded: u32,
    to_follow: u32,
    pub headers: [RecordedHeader; DEPTH],
}

impl HeaderRing {
    /// True if the ring should be passed on now: at a signal, and each time it fills for a while after.
    #[inline(always)]
    pub fn record(
        &mut self,
        (slot, generation): (u32, u32),
        packet: &Headers,
        time: u64,
        signalled: bool,
    ) -> bool {
        if self.generation != generation {
            (self.slot, self.generation, self.recorded, self.to_follow) = (slot, generation, 0, 0);
            self.headers.iter_mut().for_each(|header| header.number = 0);
        }
        self.recorded = self.recorded.wrapping_add(1);
        self.headers[self.recorded as usize % DEPTH] = RecordedHeader {
            time,
            number: self.recorded,
            psn: packet.psn,
            extension: packet.extension,
            address: packet.address,
            payload: packet.payload as u16,
            ip_id: packet.ip_id(),
            opcode: packet.opcode,
            tos: packet.tos,
            ack_request: packet.ack_request,
            padding: 0,
        };
        if signalled {
            self.to_follow = FOLLOW;
        } else if self.to_follow == 0 {
            return false;
        } else {
            self.to_follow -= 1;
        }
        self.to_follow.is_multiple_of(DEPTH as u32)
    }
}
