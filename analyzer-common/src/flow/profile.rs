//! What is only sampled of a flow: its mix of operations, its message sizes, its traffic class and UDP source port.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::state::flag;
use super::{Event, FlowState, Signal};
use crate::wire::{Headers, Operation};

const YOUNG_PACKETS: u64 = 4096;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Profile {
    /// By [`Operation`].
    pub operations: [u8; 8],
    /// Up to 64 bytes, then up to eight times as much each.
    pub message_sizes: [u8; 8],
    /// The low half of the number of the next packet to sample.
    next_sample: u32,
    /// The low half of the flow's goodput when the sampled message began.
    message_began: u32,
}

impl Profile {
    /// So many bytes of the open message are not in the flow's goodput.
    #[inline(always)]
    pub(super) fn pass_unseen(&mut self, bytes: u32) {
        self.message_began = self.message_began.wrapping_sub(bytes);
    }

    /// Less than 2,048.
    #[inline(always)]
    pub(super) fn packets_to_next(&self, packets: u64) -> u64 {
        u64::from((self.next_sample.wrapping_sub(packets as u32) as i32).max(0) as u32 % 2048)
    }
}

impl FlowState {
    /// Samples a flow's first packets closely, then some dozens while it is young, so that a short capture can time its
    /// link, and then few. The distance varies, so that no message size hides.
    #[inline(always)]
    pub(super) fn sample_profile(&mut self, packet: &Headers) {
        if self.profile.packets_to_next(self.packets) != 0 {
            return;
        }
        let jitter = (self.packets as u32).wrapping_mul(0x9e37_79b1) >> 23;
        let is_young = self.packets < YOUNG_PACKETS;
        let distance = if is_young { (4 * self.packets as u32).min(96 + jitter / 16) } else { 1500 + jitter };
        self.profile.next_sample = (self.packets as u32).wrapping_add(distance + 1);
        count(&mut self.profile.operations, packet.info.operation() as usize);
        // Following a message takes two more trips through the slow path.
        let wants_message = is_young || jitter.is_multiple_of(2);
        if wants_message && (packet.info.is_sequenced_request() || packet.info.is_datagram()) {
            self.flags |= flag::AWAITS_MESSAGE;
        }
        self.describe(packet);
    }

    #[inline(always)]
    pub(super) fn describe(&mut self, packet: &Headers) {
        // CNPs have a class and a port of their own, and ACKs need not be ECN-capable.
        let is_data = packet.payload != 0 && !packet.info.is(Operation::Cnp);
        if is_data {
            self.flags |= flag::CARRIES_DATA;
        }
        if is_data || self.packets == 0 || !(self.has(flag::CARRIES_DATA) || packet.info.is(Operation::Cnp)) {
            (self.tos, self.source_port, self.opcode) = (packet.tos, packet.source_port, packet.opcode);
        }
    }

    /// Follows the first message that starts after a sample. The packet is new, and has been added to `goodput`.
    #[inline(always)]
    pub(super) fn sample_message(&mut self, packet: &Headers) {
        if packet.info.starts() && self.has(flag::AWAITS_MESSAGE) {
            self.flags = self.flags & !flag::AWAITS_MESSAGE | flag::IN_SAMPLED_MESSAGE;
            self.profile.message_began = (self.goodput as u32).wrapping_sub(packet.payload);
        }
        if packet.info.ends() && self.has(flag::IN_SAMPLED_MESSAGE) {
            self.flags &= !flag::IN_SAMPLED_MESSAGE;
            let sent = (self.goodput as u32).wrapping_sub(self.profile.message_began);
            let size = if packet.info.is(Operation::Read) { packet.extension } else { sent };
            count(
                &mut self.profile.message_sizes,
                (0..7).take_while(|class| size > 64 << (3 * class)).count(),
            );
        }
    }

    /// Marks the First and the Last packet of the message being sampled. `before` are the flags before this packet.
    #[inline(always)]
    pub(super) fn time_message(&self, before: u32, signal: &mut Signal) {
        let is_at_an_end = (before ^ self.flags) & flag::IN_SAMPLED_MESSAGE != 0;
        if is_at_an_end && signal.event == Event::None {
            signal.event = Event::Timed;
        }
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
