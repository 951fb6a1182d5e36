//! The sequence rules for a flow's own requests.

use super::state::{Expected, flag};
use super::step::{Context, RESTART_SILENCE_NS};
use super::{Event, FlowState, Marks, Role, Signal};
use crate::wire::{Headers, Operation};

/// What came shortly before a flow's first packet has not been counted, should it come again.
pub(super) const UNSEEN_PAST: u32 = 1 << 16;

impl FlowState {
    #[inline(always)]
    pub(super) fn step_request(&mut self, packet: &Headers, context: Context, signal: &mut Signal) {
        let (psn, info) = (packet.psn, packet.info);
        if info.is_unreliable() {
            self.switchml.step(packet);
        }
        if self.has(flag::REQUESTS_SEEN) {
            if self.has(flag::READ_UNSURE) {
                self.settle_read(packet);
            }
            let ahead = psn.ahead_of(self.expected[0].expected());
            let starts_afresh =
                info.is_unreliable() && ahead < 0 && context.flow_silence >= RESTART_SILENCE_NS;
            if starts_afresh || context.is_restart(ahead, self) {
                self.restart();
                signal.marks.add(Marks::RESTARTED);
            }
        }
        if !self.has(flag::REQUESTS_SEEN) {
            self.flags |= flag::REQUESTS_SEEN | flag::INCOMPLETE_MESSAGE;
            (self.first_request, self.next_sample[0], self.expected[0]) = (psn, psn, Expected::at(psn));
            self.gaps[0].remember(psn.minus(UNSEEN_PAST), UNSEEN_PAST);
            signal.marks.add(Marks::FIRST);
        }

        signal.expected = self.expected[0].expected();
        signal.span = self.likely_span(packet);
        let is_counted = if psn.ahead_of(signal.expected) < 0 {
            let fills = self.step_behind(Role::Request, packet, signal);
            if signal.event == Event::OldPsn {
                self.flags |= flag::INCOMPLETE_MESSAGE;
            }
            // UC never resends, so its receiver takes whatever comes whole.
            fills || info.is_unreliable()
        } else {
            self.step_forward(packet, context, signal);
            true
        };

        if info.starts() || !info.is_unreliable() {
            self.flags &= !flag::INCOMPLETE_MESSAGE;
        }
        if is_counted && info.ends() && !self.has(flag::INCOMPLETE_MESSAGE) {
            self.count_message(packet);
        }
        if self.has(flag::INCOMPLETE_MESSAGE | flag::READ_UNSURE | flag::UNSEQUENCED | flag::AFTER_GAP) {
            self.expected[0].lock();
        }
    }

    #[inline(always)]
    fn step_forward(&mut self, packet: &Headers, context: Context, signal: &mut Signal) {
        let (psn, info) = (packet.psn, packet.info);
        let (awaited, flags) = (self.expected[0], self.flags);
        self.flags &= !(flag::READ_UNSURE | flag::UNSEQUENCED | flag::AFTER_GAP);
        if self.runs[0].packets != 0 {
            self.close_run(Role::Request, signal);
            self.flags |= flag::INCOMPLETE_MESSAGE;
        }

        let is_excused = context.was_contended || flags & flag::UNSEQUENCED != 0;
        if psn != awaited.expected() {
            self.gaps[0].remember(awaited.expected(), psn.since(awaited.expected()));
            if is_excused {
                signal.marks.add(Marks::EXCUSED);
            } else {
                signal.event = Event::Gap;
                signal.marks.add_if(flags & flag::AFTER_GAP != 0, Marks::AFTER_GAP);
                self.flags |= flag::INCOMPLETE_MESSAGE | flag::AFTER_GAP;
            }
        } else if awaited.open_message() != info.open_before()
            && !(is_excused || flags & flag::READ_UNSURE != 0 || signal.marks.has(Marks::FIRST))
        {
            signal.event = Event::OpcodeSequenceError;
            self.flags |= flag::INCOMPLETE_MESSAGE;
        }

        let span = if info.is(Operation::Read) { self.note_read(packet) } else { 1 };
        self.expected[0] = Expected::after(psn.plus(span), info);
        self.goodput += u64::from(packet.payload);
        if self.is_sample(Role::Request, packet) {
            self.take_sample(Role::Request, packet, signal);
        }
    }
}
