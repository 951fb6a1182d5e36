//! The slow path: takes any packet of a flow, under the slot's lock, and says what the judge should be told.

use super::duplicates::Match;
use super::state::flag;
use super::thin::THIN_SAMPLE_SHIFT;
use super::{
    CoarseClock, Event, FlowState, HotLine, Lookup, MIN_TIMEOUT_NS, Marks, Role, Signal, Slot, WindowStep,
};
use crate::wire::{Headers, Operation, Psn};

/// A jump this large that no READ explains is a new connection, if it goes back or follows silence.
pub(super) const RESTART_DISTANCE: i32 = 1 << 20;
pub(super) const RESTART_SILENCE_NS: u64 = 1_000_000_000;
/// Longer than any retransmission timer in use, so an old PSN after this is no retransmission.
const ABANDONED_NS: u64 = 120_000_000_000;
/// A CPU that has had all of a flow's packets for this long becomes its owner. By then the last owner has long left
/// the fast path.
const OWNERSHIP_WAIT_MS: u16 = 20;

/// See [`FlowState::sample_shift`].
pub(super) const MAX_SAMPLE_SHIFT: u8 = 11;

/// How much the judge needs the signal of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    NoSignal,
    /// It can do without, so a busy ring may skip it.
    Optional,
    Needed,
}

/// When and where a packet is being handled.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Now {
    /// By the precise clock, in nanoseconds since 1970.
    pub time: u64,
    pub ticks: u64,
    pub clock: CoarseClock,
    pub cpu: u32,
    /// Packets of this flow have been counted without being sequenced, because its lock was held.
    pub has_contended: bool,
}

/// Takes a flow over its next packet. The caller has put the slot and the frame in `signal`.
///
/// The probe calls its stages from several functions, since the verifiers up to Linux 6.12 give up on all their branches together.
#[inline(always)]
pub fn slow_step(
    slot: &mut Slot,
    line: &HotLine,
    packet: &Headers,
    now: &Now,
    window: &mut WindowStep,
    signal: &mut Signal,
) -> Urgency {
    slot.flow.take_over(line, now);
    slot.flow.check_for_duplicate(packet, now, window, signal);
    slot.flow.sequence(packet, now, window, signal);
    finish_step(slot, line, packet, now, window, signal)
}

/// The last stage of [`slow_step`]: counts the packet, and writes the next prediction.
#[inline(always)]
pub fn finish_step(
    slot: &mut Slot,
    line: &HotLine,
    packet: &Headers,
    now: &Now,
    window: &WindowStep,
    signal: &mut Signal,
) -> Urgency {
    let flow = &mut slot.flow;
    // A duplicate leaves the prediction as it is.
    if !window.is_duplicate {
        flow.count(packet);
        if flow.has(flag::CAN_PREDICT) {
            flow.flags |= flag::OWNED;
            flow.predict(line, packet, Role::of(packet.info), now.ticks, now.cpu);
        }
    }

    (signal.time, signal.generation, signal.epoch) = (now.time, slot.generation as u16, flow.epoch);
    if signal.closed.packets != 0 || signal.marks.has(Marks::RESTARTED) {
        return Urgency::Needed;
    }
    match signal.event {
        Event::None if !signal.marks.has(Marks::FIRST) => Urgency::NoSignal,
        Event::None | Event::Sample | Event::RepeatedAck | Event::Timed => Urgency::Optional,
        _ => Urgency::Needed,
    }
}

/// Whether a packet this far `ahead` of the expected PSN, after this `silence` of its flow, is a new connection's.
#[inline(always)]
pub(super) fn is_restart(ahead: i32, silence: u64, flow: &FlowState) -> bool {
    if ahead >= 0 {
        ahead > RESTART_DISTANCE && silence >= RESTART_SILENCE_NS
    } else {
        (ahead < -RESTART_DISTANCE && !flow.has(flag::HUGE_READS)) || silence >= ABANDONED_NS
    }
}

impl FlowState {
    /// Absorbs the hot line, and decides whether this CPU may write the next prediction.
    #[inline(always)]
    pub fn take_over(&mut self, line: &HotLine, now: &Now) {
        let is_on_another_cpu = now.cpu as u16 != self.cpu && self.packets != 0;
        if is_on_another_cpu {
            line.stop_predicting();
        }
        // A packet that the last owner was in the middle of has taken a PSN that the slot does not know of.
        let was_owned = self.has(flag::OWNED);
        if self.absorb(line, now.clock, was_owned) && !was_owned || now.has_contended {
            self.flags |= flag::CONTENDED_REQUESTS | flag::CONTENDED_RESPONSES;
        }
        // In steps of about a millisecond.
        let time = (now.time >> 20) as u16;
        if is_on_another_cpu {
            (self.flags, self.on_this_cpu_since) = (self.flags & !(flag::OWNED | flag::CAN_PREDICT), time);
        } else if self.packets == 0 || time.wrapping_sub(self.on_this_cpu_since) >= OWNERSHIP_WAIT_MS {
            self.flags |= flag::CAN_PREDICT;
        }
        self.cpu = now.cpu as u16;
    }

    /// Starts the signal, and leaves in `window` whether the packet is a mirror's duplicate.
    #[inline(always)]
    pub fn check_for_duplicate(
        &mut self,
        packet: &Headers,
        now: &Now,
        window: &mut WindowStep,
        signal: &mut Signal,
    ) {
        let role = Role::of(packet.info);
        if !self.has_window(role) {
            window.lookup.0 &= Lookup::ASKED_FOR;
        }
        (signal.event, signal.marks, signal.closed.packets) = (Event::None, Marks::NONE, 0);
        signal.marks.add_if(self.packets == 0, Marks::FIRST);
        self.note_truncation(packet);
        let found =
            self.compare_with_recent(packet, role, window.lookup, now.time.saturating_sub(self.last_seen()));
        signal.marks.add_if(found == Match::SuspectedDuplicate, Marks::SUSPECTED_DUPLICATE);
        window.is_duplicate = found == Match::Duplicate;
        self.duplicates += u64::from(window.is_duplicate);
    }

    /// Applies the sequence rules, unless the packet is a duplicate.
    #[inline(always)]
    pub fn sequence(&mut self, packet: &Headers, now: &Now, window: &mut WindowStep, signal: &mut Signal) {
        if window.is_duplicate {
            return;
        }
        let (info, min_timeout, now) = (packet.info, MIN_TIMEOUT_NS + now.clock.tick_ns / 2 * 4, now.time);
        let (role, silence) = (Role::of(info), now.saturating_sub(self.last_seen()));
        (signal.role, signal.psn, signal.span) = (role, packet.psn, 1);
        (signal.opcode, signal.payload) = (packet.opcode, packet.payload as u16);
        signal.silence = now.saturating_sub(self.last_seen[role as usize]);
        self.last_seen[role as usize] = now;
        self.sample_profile(packet);
        window.is_merely_late = Self::is_merely_late(packet, signal, window.lookup, min_timeout);
        if info.is_sequenced_request() {
            self.step_request(packet, silence, window, signal);
        } else if info.is_response() {
            self.step_response(packet, silence, window, signal);
        } else {
            self.step_unsequenced(packet);
        }
        self.note_middle(info, signal);
    }

    #[inline(always)]
    fn count(&mut self, packet: &Headers) {
        let size = packet.payload * 2 + u32::from(!packet.info.ends());
        if size > self.largest && (packet.info.is_sequenced_request() || packet.info.is_response()) {
            if size / 2 > self.largest / 2 {
                self.largest_since = packet.psn;
            }
            self.largest = size;
            self.describe(packet);
        }
        self.packets += 1;
        self.bytes += u64::from(packet.length);
        self.congestion_marks += u64::from(packet.is_congestion_marked());
    }

    #[inline(always)]
    fn note_truncation(&mut self, packet: &Headers) {
        if packet.is_truncated() {
            self.flags |= flag::TRUNCATED;
            self.truncated = self.truncated.wrapping_add(1);
        } else if packet.is_short() {
            self.flags = self.flags & !flag::TRUNCATED | flag::MULTI_BUFFER;
        }
    }

    #[inline(always)]
    fn step_unsequenced(&mut self, packet: &Headers) {
        if packet.info.is(Operation::Cnp) {
            self.cnps += 1;
        } else if packet.info.is_datagram() {
            self.goodput += u64::from(packet.payload);
            self.messages += 1;
            self.sample_message(packet);
        } else {
            self.flags |= flag::UNSEQUENCED;
            self.expected[0].lock();
        }
    }

    /// RTT samples start 16 PSNs apart, so that short flows have some, and end up 2,048 apart, or further on a thin
    /// mirror. Both directions sample where their PSN crosses the same multiples, so that the engine can match them up.
    #[inline(always)]
    pub(super) fn sample_shift(&self, role: Role) -> u8 {
        4 + (self.samples_taken[role as usize] & 15)
    }

    #[inline(always)]
    pub(super) fn is_sample_due(&self, role: Role, psn: Psn) -> bool {
        psn.ahead_of(self.next_sample[role as usize]) >= 0
    }

    /// Takes the packet as an RTT sample if one is due, and it is one that a response follows, or that starts one.
    #[inline(always)]
    pub(super) fn sample_rtt(&mut self, role: Role, packet: &Headers, signal: &mut Signal) {
        let is_suitable = match role {
            Role::Request => packet.info.ends() || packet.ack_request != 0,
            Role::Response => packet.info.starts(),
        };
        if !is_suitable || !self.is_sample_due(role, packet.psn) {
            return;
        }
        let (is_thin, taken) = (self.has(flag::THIN), &mut self.samples_taken[role as usize]);
        *taken = if is_thin && *taken >= 7 { THIN_SAMPLE_SHIFT - 4 } else { (*taken + 1).min(7) };
        self.next_sample[role as usize] =
            Psn::new(packet.psn.get() | ((1 << self.sample_shift(role)) - 1)).plus(1);
        self.gaps[role as usize].drop_stale(packet.psn);
        if signal.event == Event::None && !packet.info.is_unreliable() {
            signal.event = Event::Sample;
        }
    }
}
