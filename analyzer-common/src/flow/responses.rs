//! The sequence rules for a flow's responses. ACKs may jump (9.7.5.1.2); only within one READ's response must PSNs follow on.

use super::requests::UNSEEN_PAST;
use super::slow_path::{RESTART_DISTANCE, RESTART_SILENCE_NS, is_restart};
use super::state::{Expected, flag};
use super::{Event, FlowState, MIN_TIMEOUT_NS, Marks, Role, Signal, WindowStep};
use crate::wire::{Headers, Operation};

impl FlowState {
    /// Takes an ACK or a READ response that lies ahead of all before it.
    #[inline(always)]
    fn take_response(&mut self, packet: &Headers) {
        self.acked = packet.psn;
        if packet.info.has_aeth() && packet.extension != Headers::TRUNCATED {
            (self.msn, self.flags) = (packet.msn(), self.flags | flag::MSN_SEEN);
        }
        if packet.info.is(Operation::ReadResponse) {
            self.expected[1] = Expected::after(packet.psn.plus(1), packet.info);
        }
        self.goodput += u64::from(packet.payload);
    }

    #[inline(always)]
    pub(super) fn step_response(
        &mut self,
        packet: &Headers,
        silence: u64,
        window: &mut WindowStep,
        signal: &mut Signal,
    ) {
        let (psn, syndrome) = (packet.psn, packet.syndrome());
        let is_data = packet.info.is(Operation::ReadResponse);
        let is_nak = !is_data && syndrome.is_nak();
        if !is_data && !is_nak && !syndrome.is_ack() {
            return;
        }
        if self.has(flag::RESPONSES_SEEN) && self.is_from_a_new_connection(packet, silence) {
            self.restart();
            signal.marks.add(Marks::RESTARTED);
        }
        if !self.has(flag::RESPONSES_SEEN) {
            self.flags |= flag::RESPONSES_SEEN;
            (self.acked, self.next_sample[1], self.expected[1]) = (psn.minus(1), psn, Expected::at(psn));
            self.gaps[1].remember(psn.minus(UNSEEN_PAST), UNSEEN_PAST);
            signal.marks.add(Marks::FIRST);
        }

        signal.expected = self.acked.plus(1);
        let ahead = psn.ahead_of(signal.expected);
        if is_nak {
            (signal.event, signal.syndrome) = (Event::Nak, syndrome);
            if ahead > 0 {
                self.acked = psn.minus(1);
            }
            return;
        }
        if is_data {
            window.in_order_until = self.expected[1].psn();
            self.pass_acknowledged(signal);
            if ahead < 0 {
                self.step_behind(Role::Response, packet, window, signal);
                return;
            }
            self.close_run(Role::Response, signal);
            if ahead > 0
                && !self.is_reordered(Role::Response)
                && !self.passes_middles(Role::Response, self.expected[1], packet.info, signal)
            {
                signal.event = if self.has(flag::CONTENDED_RESPONSES) { Event::None } else { Event::Gap };
                self.flags &= !flag::CONTENDED_RESPONSES;
            }
        }
        if ahead >= 0 {
            self.take_response(packet);
            self.sample_rtt(Role::Response, packet, signal);
        } else if ahead == -1 && signal.silence >= MIN_TIMEOUT_NS / 2 {
            signal.event = Event::RepeatedAck;
        }
    }

    /// Moves the expected READ response past PSNs that only ACKs have covered. A response among them was never seen.
    #[inline(always)]
    fn pass_acknowledged(&mut self, signal: &Signal) {
        let passed = signal.expected.since(self.expected[1].psn()).min(RESTART_DISTANCE as u32);
        if passed != 0 {
            self.gaps[1].remember(signal.expected.minus(passed), passed);
            self.expected[1] = Expected::at(signal.expected);
        }
    }

    #[inline(always)]
    fn is_from_a_new_connection(&self, packet: &Headers, silence: u64) -> bool {
        let ahead = packet.psn.ahead_of(self.acked.plus(1));
        // A sender that always starts at one PSN seems to retransmit, but its peer counts messages from 0 again.
        // Retransmitted READ responses may carry their old count, so they must go back all the way.
        let counted_before = self.msn.ahead_of(packet.msn());
        let counts_afresh = packet.info.has_aeth()
            && packet.extension != Headers::TRUNCATED
            && counted_before > 0
            && (packet.info.is(Operation::Acknowledge) || (packet.msn().get() <= 1 && counted_before > 64));
        // Responses to the opposite flow's huge READs may go back a long way too.
        let is_far = is_restart(ahead, silence, self) && !self.gaps[1].holds(packet.psn);
        is_far || (ahead < 0 && counts_afresh && silence >= RESTART_SILENCE_NS)
    }
}
