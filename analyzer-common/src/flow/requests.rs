//! The sequence rules for a flow's own requests.

use super::slow_path::{RESTART_SILENCE_NS, is_restart};
use super::state::{Expected, flag};
use super::{Event, FlowState, Marks, Role, Signal, WindowStep};
use crate::wire::{Headers, OpcodeInfo, Operation};

/// What came shortly before a flow's first packet has not been counted, should it come again.
pub(super) const UNSEEN_PAST: u32 = 1 << 16;

impl FlowState {
    #[inline(always)]
    pub(super) fn step_request(
        &mut self,
        packet: &Headers,
        silence: u64,
        window: &mut WindowStep,
        signal: &mut Signal,
    ) {
        let (psn, info) = (packet.psn, packet.info);
        if info.is_unreliable() {
            self.switchml.step(packet, self.lacks_middles() && self.has_open_message());
        }
        if self.has(flag::REQUESTS_SEEN) {
            if self.has(flag::READ_UNSURE) {
                self.settle_read(packet);
            }
            let ahead = psn.ahead_of(self.expected[0].psn());
            let starts_afresh = info.is_unreliable() && ahead < 0 && silence >= RESTART_SILENCE_NS;
            if starts_afresh || is_restart(ahead, silence, self) {
                self.restart();
                signal.marks.add(Marks::RESTARTED);
            }
        }
        if !self.has(flag::REQUESTS_SEEN) {
            self.flags |= flag::REQUESTS_SEEN | flag::INCOMPLETE_MESSAGE;
            (self.first_request, self.next_sample[0], self.expected[0]) = (psn, psn, Expected::at(psn));
            self.gaps[0].remember(psn.minus(UNSEEN_PAST), UNSEEN_PAST);
            self.dscps = [packet.tos >> 2; 2];
            signal.marks.add(Marks::FIRST);
        }

        signal.expected = self.expected[0].psn();
        window.in_order_until = signal.expected;
        signal.span = self.likely_span(packet);
        let is_counted = if psn.ahead_of(signal.expected) < 0 {
            let fills = self.step_behind(Role::Request, packet, window, signal);
            if signal.event == Event::OldPsn {
                self.flags |= flag::INCOMPLETE_MESSAGE;
            }
            // UC never retransmits, so its receiver takes whatever comes whole.
            fills || info.is_unreliable()
        } else {
            self.step_forward(packet, signal);
            true
        };

        if info.starts() || !info.is_unreliable() {
            self.flags &= !flag::INCOMPLETE_MESSAGE;
        }
        if is_counted && info.ends() && !self.has(flag::INCOMPLETE_MESSAGE) {
            self.messages += 1;
        }
        if self.has(flag::INCOMPLETE_MESSAGE | flag::READ_UNSURE | flag::UNSEQUENCED | flag::AFTER_GAP) {
            self.expected[0].lock();
        }
    }

    /// Also follows the flow's DSCP: one that comes twice in a row is the usual one from then on.
    #[inline(always)]
    fn looks_trimmed(&mut self, packet: &Headers) -> bool {
        let ([usual, last], dscp) = (self.dscps, packet.tos >> 2);
        self.dscps = [if dscp == last { dscp } else { usual }, dscp];
        dscp != usual && packet.is_truncated()
    }

    #[inline(always)]
    fn step_forward(&mut self, packet: &Headers, signal: &mut Signal) {
        let (psn, info) = (packet.psn, packet.info);
        let (awaited, flags) = (self.expected[0], self.flags);
        self.flags &= !(flag::READ_UNSURE | flag::UNSEQUENCED | flag::AFTER_GAP);
        if self.runs[0].packets != 0 {
            self.close_run(Role::Request, signal);
            self.flags |= flag::INCOMPLETE_MESSAGE;
        }

        let is_excused = flags & (flag::UNSEQUENCED | flag::CONTENDED_REQUESTS) != 0;
        if self.is_reordered(Role::Request) {
            // The window keeps the gaps, and opcodes come in any order.
        } else if psn != awaited.psn() {
            if is_excused {
                self.gaps[0].remember(awaited.psn(), psn.since(awaited.psn()));
                self.flags &= !flag::CONTENDED_REQUESTS;
            } else if !self.passes_middles(Role::Request, awaited, info, signal) {
                signal.event = Event::Gap;
                signal.marks.add_if(flags & flag::AFTER_GAP != 0, Marks::AFTER_GAP);
                self.flags |= flag::INCOMPLETE_MESSAGE | flag::AFTER_GAP;
            }
        } else if awaited.open_message() != info.state_before() & OpcodeInfo::OPEN_MESSAGE
            && !(is_excused || flags & flag::READ_UNSURE != 0 || signal.marks.has(Marks::FIRST))
        {
            signal.event = Event::OpcodeSequenceError;
            self.flags |= flag::INCOMPLETE_MESSAGE;
        }

        if self.looks_trimmed(packet) && signal.event == Event::None {
            signal.event = Event::Trimmed;
        }

        let span = if info.is(Operation::Read) { self.note_read(packet) } else { 1 };
        self.expected[0] = Expected::after(psn.plus(span), info);
        self.goodput += u64::from(packet.payload);
        if !self.is_reordered(Role::Request) || info.starts() && info.ends() {
            self.sample_message(packet);
        } else {
            self.flags &= !(flag::AWAITS_MESSAGE | flag::IN_SAMPLED_MESSAGE);
        }
        self.sample_rtt(Role::Request, packet, signal);
        self.time_message(flags, signal);
    }
}
