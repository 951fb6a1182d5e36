//! The sequence rules for a flow's own requests.

use super::state::{Gate, flag};
use super::step::{Context, RESTART_SILENCE_NS};
use super::{Event, FlowState, Marks, Role, Signal};
use crate::wire::{Headers, Operation};

/// What came shortly before a flow's first packet has not been counted, should it come again.
pub(super) const UNSEEN_PAST: u32 = 1 << 16;

impl FlowState {
    #[inline(always)]
    pub(super) fn step_request(&mut self, packet: &Headers, context: Context, signal: &mut Signal) {
        let (psn, traits) = (packet.psn, packet.traits);
        if traits.is_unreliable() {
            self.switchml.step(packet);
        }
        if self.has(flag::REQUESTS_SEEN) {
            if self.has(flag::READ_UNSURE) {
                self.settle_read(packet);
            }
            let ahead = psn.ahead_of(self.gates[0].high());
            let starts_afresh =
                traits.is_unreliable() && ahead < 0 && context.flow_silence >= RESTART_SILENCE_NS;
            if starts_afresh || context.is_restart(ahead, self) {
                self.restart();
                signal.marks.add(Marks::RESTARTED);
            }
        }
        if !self.has(flag::REQUESTS_SEEN) {
            self.flags |= flag::REQUESTS_SEEN | flag::BROKEN;
            (self.first_request, self.next_sample[0], self.gates[0]) = (psn, psn, Gate::at(psn));
            self.holes[0].remember(psn.minus(UNSEEN_PAST), UNSEEN_PAST);
            signal.marks.add(Marks::FIRST);
        }

        signal.high = self.gates[0].high();
        signal.span = self.likely_span(packet);
        let is_counted = if psn.ahead_of(signal.high) < 0 {
            let fills = self.step_behind(Role::Request, packet, signal);
            if signal.event == Event::Back {
                self.flags |= flag::BROKEN;
            }
            // UC never resends, so its receiver takes whatever comes whole.
            fills || traits.is_unreliable()
        } else {
            self.step_forward(packet, context, signal);
            true
        };

        if traits.starts() || !traits.is_unreliable() {
            self.flags &= !flag::BROKEN;
        }
        if is_counted && traits.ends() && !self.has(flag::BROKEN) {
            self.count_message(packet);
        }
        if self.has(flag::BROKEN | flag::READ_UNSURE | flag::FORGIVE_REQUESTS | flag::AFTER_HOLE) {
            self.gates[0].lock();
        }
    }

    #[inline(always)]
    fn step_forward(&mut self, packet: &Headers, context: Context, signal: &mut Signal) {
        let (psn, traits) = (packet.psn, packet.traits);
        let (gate, flags) = (self.gates[0], self.flags);
        self.flags &= !(flag::READ_UNSURE | flag::FORGIVE_REQUESTS | flag::AFTER_HOLE);
        if self.runs[0].packets != 0 {
            self.close_run(Role::Request, signal);
            self.flags |= flag::BROKEN;
        }

        let is_excused = context.is_blind || flags & flag::FORGIVE_REQUESTS != 0;
        if psn != gate.high() {
            self.holes[0].remember(gate.high(), psn.since(gate.high()));
            if is_excused {
                signal.marks.add(Marks::EXCUSED);
            } else {
                signal.event = Event::Hole;
                signal.marks.add_if(flags & flag::AFTER_HOLE != 0, Marks::AFTER_HOLE);
                self.flags |= flag::BROKEN | flag::AFTER_HOLE;
            }
        } else if gate.open_message() != traits.open_before()
            && !(is_excused || flags & flag::READ_UNSURE != 0 || signal.marks.has(Marks::FIRST))
        {
            signal.event = Event::Breach;
            self.flags |= flag::BROKEN;
        }

        let span = if traits.is(Operation::Read) { self.note_read(packet) } else { 1 };
        self.gates[0] = Gate::after(psn.plus(span), traits);
        self.goodput += u64::from(packet.payload);
        if self.is_sample(Role::Request, packet) {
            self.take_sample(Role::Request, packet, signal);
        }
    }
}
