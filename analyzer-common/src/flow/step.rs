//! One packet of one flow: a short path for the ordinary, and the rules for all else.

use super::duplicates::{self, Match};
use super::state::{Expected, flag};
use super::{Event, FlowState, Marks, Profile, Role, Run, Signal, Slot};
use crate::wire::{Headers, Operation, Psn};

/// A jump this large that no READ explains is a new connection, if it goes back or follows silence.
pub(super) const RESTART_DISTANCE: i32 = 1 << 20;
pub(super) const RESTART_SILENCE_NS: u64 = 1_000_000_000;
/// Longer than any retransmission timer in use, so going back after this is no resend.
const ABANDONED_NS: u64 = 120_000_000_000;
/// Packets further apart than this are not of one run.
const RUN_PAUSE_NS: u64 = 50_000_000;

/// How much the judge needs the signal of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    NoSignal,
    /// It does without, so a busy ring may skip it.
    Optional,
    Needed,
}

/// Takes a flow over its next packet. The caller completes `signal` with the slot, the time and the frame.
#[inline(always)]
pub fn step(slot: &mut Slot, packet: &Headers, now: u64, signal: &mut Signal) -> Urgency {
    if fast_step(&mut slot.flow, packet, now) {
        Urgency::NoSignal
    } else {
        slow_step(slot, packet, now, signal)
    }
}

/// The first half of [`step`]. Changes nothing and returns false unless the packet is just what was expected.
#[inline(always)]
pub fn fast_step(flow: &mut FlowState, packet: &Headers, now: u64) -> bool {
    let (psn, info) = (packet.psn, packet.info);
    if info.is_sequenced_request() {
        if flow.expected[0] != Expected::before(psn, info)
            || info.is(Operation::Read)
            || size_of_packet(packet) > flow.largest
            || flow.is_sample(Role::Request, packet)
        {
            return false;
        }
        flow.expected[0] = Expected::after(psn.plus(1), info);
        flow.last_seen[0] = now;
        flow.goodput += u64::from(packet.payload);
        if info.ends() {
            flow.count_message(packet);
        }
        if info.is_unreliable() {
            flow.switchml.step(packet);
        }
    } else {
        let is_next = if info.is(Operation::Acknowledge) {
            let is_ahead = psn.since(flow.acked).wrapping_sub(1) < RESTART_DISTANCE as u32;
            is_ahead && packet.syndrome().is_ack() && flow.has(flag::RESPONSES_SEEN)
        } else {
            info.is(Operation::ReadResponse)
                && flow.expected[1] == Expected::before(psn, info)
                && psn == flow.acked.plus(1)
                && size_of_packet(packet) <= flow.largest
        };
        if !is_next || flow.is_sample(Role::Response, packet) {
            return false;
        }
        flow.take_response(packet);
        flow.last_seen[1] = now;
    }
    flow.count(packet);
    true
}

/// The second half of [`step`], for packets that the first refused.
#[inline(always)]
fn slow_step(slot: &mut Slot, packet: &Headers, now: u64, signal: &mut Signal) -> Urgency {
    let (flow, info) = (&mut slot.flow, packet.info);
    let is_request = info.is_sequenced_request();
    let is_response = info.is(Operation::Acknowledge) || info.is(Operation::ReadResponse);
    let role = if is_response || info.is(Operation::Cnp) { Role::Response } else { Role::Request };
    let flow_silence = now.saturating_sub(flow.last_seen[0].max(flow.last_seen[1]));
    (signal.event, signal.marks, signal.closed.packets) = (Event::None, Marks::NONE, 0);

    if flow.packets == 0 {
        flow.recent.start(packet);
        signal.marks.add(Marks::FIRST);
    } else {
        let is_old = (is_request || is_response) && flow.has_seen(role, packet);
        match duplicates::compare(flow, packet, flow_silence, is_old) {
            Match::Distinct => {}
            Match::SuspectedDuplicate => signal.marks.add(Marks::SUSPECTED_DUPLICATE),
            Match::Duplicate => {
                flow.duplicates += 1;
                return Urgency::NoSignal;
            }
        }
    }

    (signal.role, signal.psn, signal.span) = (role, packet.psn, 1);
    (signal.opcode, signal.payload) = (packet.opcode, packet.payload as u16);
    signal.silence = now.saturating_sub(flow.last_seen[role as usize]);
    flow.last_seen[role as usize] = now;
    // Packets that missed the lock took PSNs of their own.
    let was_contended = slot.contention_seen[role as usize] != slot.contended_packets;
    let context = Context { flow_silence, was_contended };
    if is_request {
        flow.step_request(packet, context, signal);
    } else if is_response {
        flow.step_response(packet, context, signal);
    } else {
        flow.step_unsequenced(packet);
    }
    if signal.marks.has(Marks::EXCUSED) {
        slot.contention_seen[role as usize] = slot.contended_packets;
    }
    if size_of_packet(packet) > flow.largest && (is_request || is_response) {
        if size_of_packet(packet) / 2 > flow.largest / 2 {
            flow.largest_since = packet.psn;
        }
        flow.largest = size_of_packet(packet);
    }
    flow.count(packet);

    (signal.generation, signal.epoch) = (slot.generation as u16, flow.epoch);
    if signal.closed.packets != 0 || signal.marks.has(Marks::RESTARTED) {
        return Urgency::Needed;
    }
    match signal.event {
        Event::None if !signal.marks.has(Marks::FIRST) => Urgency::NoSignal,
        Event::None | Event::Sample => Urgency::Optional,
        _ => Urgency::Needed,
    }
}

/// What the rules of both roles need beside the packet.
#[derive(Clone, Copy)]
pub(super) struct Context {
    /// Since the flow's last packet in either role.
    pub flow_silence: u64,
    /// A jump forward is the monitor's own doing.
    pub was_contended: bool,
}

impl Context {
    /// Whether a packet this far from the expected PSN belongs to a new connection.
    #[inline(always)]
    pub fn is_restart(self, ahead: i32, flow: &FlowState) -> bool {
        if ahead >= 0 {
            ahead > RESTART_DISTANCE && self.flow_silence >= RESTART_SILENCE_NS
        } else {
            (ahead < -RESTART_DISTANCE && !flow.has(flag::HUGE_READS)) || self.flow_silence >= ABANDONED_NS
        }
    }
}

/// In the form of [`FlowState::largest`].
#[inline(always)]
fn size_of_packet(packet: &Headers) -> u32 {
    packet.payload * 2 + u32::from(!packet.info.ends())
}

impl FlowState {
    #[inline(always)]
    fn count(&mut self, packet: &Headers) {
        self.recent.note(self.packets, packet);
        if Profile::samples(self.packets) {
            self.describe(packet);
        }
        self.packets += 1;
        self.bytes += u64::from(packet.length);
        if packet.is_congestion_marked() {
            self.congestion_marks += 1;
        }
    }

    #[inline(always)]
    fn describe(&mut self, packet: &Headers) {
        self.profile.count_operation(packet.info.operation() as usize);
        // CNPs have a class and a port of their own, and ACKs need not be ECN-capable.
        let is_data = packet.payload != 0 && !packet.info.is(Operation::Cnp);
        if is_data {
            self.flags |= flag::CARRIES_DATA;
        }
        if is_data || self.packets == 0 || !(self.has(flag::CARRIES_DATA) || packet.info.is(Operation::Cnp)) {
            (self.tos, self.source_port, self.opcode) = (packet.tos, packet.source_port, packet.opcode);
        }
    }

    /// Counts a request message whose last packet has been added to `goodput`.
    #[inline(always)]
    pub(super) fn count_message(&mut self, packet: &Headers) {
        if Profile::samples(self.messages) {
            let so_far = (self.goodput as u32).wrapping_sub(self.message_began);
            let size = if packet.info.starts() { packet.payload } else { so_far };
            self.profile.count_message(if packet.info.is(Operation::Read) { packet.extension } else { size });
        }
        self.messages += 1;
        self.message_began = self.goodput as u32;
    }

    #[inline(always)]
    fn step_unsequenced(&mut self, packet: &Headers) {
        if packet.info.is(Operation::Cnp) {
            self.cnps += 1;
        } else if packet.info.is_datagram() {
            self.goodput += u64::from(packet.payload);
            self.count_message(packet);
        } else {
            self.flags |= flag::UNSEQUENCED;
            self.expected[0].lock();
        }
    }

    #[inline(always)]
    fn has_seen(&self, role: Role, packet: &Headers) -> bool {
        let expected = if role == Role::Request { self.expected[0].expected() } else { self.acked.plus(1) };
        let ahead = packet.psn.ahead_of(expected);
        if packet.info.is(Operation::Acknowledge) {
            // A NAK names the PSN after the last one answered.
            self.duplicates != 0 && ahead < i32::from(packet.syndrome().is_nak())
        } else {
            ahead < 0 && !self.gaps[role as usize].holds(packet.psn)
        }
    }

    /// Both directions sample where their PSN crosses the same multiples, so that the judge can match them up.
    #[inline(always)]
    pub(super) fn is_sample(&self, role: Role, packet: &Headers) -> bool {
        packet.psn.ahead_of(self.next_sample[role as usize]) >= 0
            && match role {
                Role::Request => packet.info.ends() || packet.ack_request != 0,
                Role::Response => packet.info.starts(),
            }
    }

    /// Samples start 16 PSNs apart, so that short flows have some, and end up 2048 apart.
    #[inline(always)]
    pub(super) fn take_sample(&mut self, role: Role, packet: &Headers, signal: &mut Signal) {
        let taken = &mut self.samples_taken[role as usize];
        *taken = (*taken + 1).min(15);
        self.next_sample[role as usize] = Psn::new(packet.psn.get() | ((16 << (*taken / 2)) - 1)).plus(1);
        self.gaps[role as usize].drop_stale(packet.psn);
        if signal.event == Event::None && !packet.info.is_unreliable() {
            signal.event = Event::Sample;
        }
    }

    #[inline(always)]
    pub(super) fn close_run(&mut self, role: Role, signal: &mut Signal) {
        let run = &mut self.runs[role as usize];
        if run.packets != 0 {
            // By fields, because the probe would copy the whole byte by byte.
            let Run { start, end, packets, bytes, repeated_messages, number, repeats, suspected_duplicates } =
                *run;
            signal.closed =
                Run { start, end, packets, bytes, repeated_messages, number, repeats, suspected_duplicates };
            run.packets = 0;
        }
    }

    /// Adds a packet behind `signal.expected` to a run. True if it fills a gap.
    #[inline(always)]
    pub(super) fn step_behind(&mut self, role: Role, packet: &Headers, signal: &mut Signal) -> bool {
        let fills = self.gaps[role as usize].fill(packet.psn, signal.span);
        let previous = self.runs[role as usize];
        let skips_ahead =
            previous.packets != 0 && signal.silence < RUN_PAUSE_NS && packet.psn.ahead_of(previous.end) >= 0;
        let continues = skips_ahead && packet.psn == previous.end;
        if !continues {
            self.close_run(role, signal);
            (signal.event, signal.run) = (Event::OldPsn, previous.number.wrapping_add(1));
            signal.marks.add_if(skips_ahead, Marks::SKIPS_AHEAD);
            signal.marks.add_if(fills, Marks::FILLS_GAP);
            signal.marks.add_if(self.gaps[role as usize].may_have_dropped(packet.psn), Marks::MAY_FILL_GAP);
            self.runs[role as usize] = Run { start: packet.psn, number: signal.run, ..Run::default() };
            self.expected[role as usize].lock();
        }

        signal.span = signal.span.min(signal.expected.since(packet.psn));
        let run = &mut self.runs[role as usize];
        run.end = packet.psn.plus(signal.span);
        run.packets += 1;
        run.bytes = run.bytes.saturating_add(packet.length);
        if fills {
            self.goodput += u64::from(packet.payload);
        } else {
            run.repeats = run.repeats.saturating_add(1);
            run.suspected_duplicates =
                run.suspected_duplicates.saturating_add(signal.marks.has(Marks::SUSPECTED_DUPLICATE).into());
            run.repeated_messages += u32::from(packet.info.ends());
        }
        if continues && run.end == signal.expected {
            self.close_run(role, signal);
        }
        fills
    }
}
