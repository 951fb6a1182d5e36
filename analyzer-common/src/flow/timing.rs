//! What times a job: the first request after a pause, and both ends of a sampled message.

use super::state::flag;
use super::{CoarseClock, Event, FlowState, Role, Signal};
use crate::wire::Headers;

const PAUSE_SHIFT: u8 = 23;
/// A flow has paused when it has sent no request for this long, about 8 ms.
pub const PAUSE_NS: u64 = 1 << PAUSE_SHIFT;
/// Only the flows in the first so many slots are timed. That bounds the cost of very many flows that send seldom.
pub const TIMED_FLOWS: u32 = 16_384;
/// No difference of two times is this large.
const NEVER_SHIFT: u8 = 63;

impl CoarseClock {
    /// Two to this power is about as many ticks as make a pause. A kernel has from 100 to 1,000 ticks a second.
    #[inline(always)]
    pub(super) fn pause_shift(self, slot: u32) -> u8 {
        match self.tick_ns {
            _ if slot >= TIMED_FLOWS => NEVER_SHIFT,
            1 => PAUSE_SHIFT,
            ..=2_000_000 => 3,
            _ => 1,
        }
    }
}

impl FlowState {
    /// Marks the First and the Last packet of the message being sampled. `before` are the flags before this packet.
    #[inline(always)]
    pub(super) fn time_message(&self, before: u32, signal: &mut Signal) {
        let is_at_an_end = (before ^ self.flags) & flag::IN_SAMPLED_MESSAGE != 0;
        if is_at_an_end && signal.event == Event::None && signal.slot < TIMED_FLOWS {
            signal.event = Event::Timed;
        }
    }

    /// Marks the first request after a pause, just where the fast path leaves it to the slow path.
    #[inline(always)]
    pub(super) fn time_burst(&self, packet: &Headers, signal: &mut Signal) {
        let may_be_first = packet.info.starts() || self.is_reordered(Role::Request);
        if signal.silence >= PAUSE_NS
            && may_be_first
            && signal.event == Event::None
            && signal.slot < TIMED_FLOWS
        {
            signal.event = Event::Resumed;
        }
    }
}
