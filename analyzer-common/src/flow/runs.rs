//! Gathers consecutive packets with old PSNs into runs, so that a go-back-N of any length takes two signals.

use super::{Event, FlowState, Lookup, Marks, Role, Run, Signal, WindowStep};
use crate::wire::Headers;

/// Packets further apart than this are not of one run.
const MAX_PAUSE_NS: u64 = 50_000_000;

impl FlowState {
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

    /// Adds a packet that lies behind `signal.expected` to a run. True if it fills a gap.
    #[inline(always)]
    pub(super) fn step_behind(
        &mut self,
        role: Role,
        packet: &Headers,
        window: &WindowStep,
        signal: &mut Signal,
    ) -> bool {
        let (lookup, is_reordered) = (window.lookup, self.is_reordered(role));
        let fills = self.lacks(role, packet.psn, lookup);
        self.gaps[role as usize].fill(packet.psn, signal.span);
        signal.span = signal.span.min(signal.expected.since(packet.psn));
        self.goodput += u64::from(packet.payload) * u64::from(fills);
        let previous = self.runs[role as usize];
        let skips_ahead =
            previous.packets != 0 && signal.silence < MAX_PAUSE_NS && packet.psn.ahead_of(previous.end) >= 0;
        let past_run = skips_ahead.then(|| packet.psn.since(previous.end));
        let continues =
            self.retransmits_middles(role, packet.info, past_run, signal.silence) || past_run == Some(0);
        if fills && window.is_merely_late && !continues {
            self.count_late_packet(packet.psn, signal.expected);
            if is_reordered {
                return true;
            }
        }
        if !continues {
            self.close_run(role, signal);
            (signal.event, signal.run) = (Event::OldPsn, previous.number.wrapping_add(1));
            signal.marks.add_if(skips_ahead, Marks::SKIPS_AHEAD);
            signal.marks.add_if(fills, Marks::FILLS_GAP);
            signal.marks.add_if(lookup.has(Lookup::WAS_LATE), Marks::WAS_LATE);
            signal.marks.add_if(self.may_have_forgotten(role, packet.psn, lookup), Marks::MAY_FILL_GAP);
            self.runs[role as usize] = Run { start: packet.psn, number: signal.run, ..Run::default() };
            self.expected[role as usize].lock();
        }

        let run = &mut self.runs[role as usize];
        run.end = packet.psn.plus(signal.span);
        run.packets += 1;
        run.bytes = run.bytes.saturating_add(packet.length);
        if !fills {
            self.late_packets = 0;
            run.repeats = run.repeats.saturating_add(1);
            let is_suspected = signal.marks.has(Marks::SUSPECTED_DUPLICATE);
            run.suspected_duplicates = run.suspected_duplicates.saturating_add(is_suspected.into());
            run.repeated_messages += u32::from(packet.info.ends());
        }
        if continues && run.end == signal.expected {
            self.close_run(role, signal);
            self.expected[role as usize].unlock_if(role == Role::Request);
        }
        fills
    }
}
