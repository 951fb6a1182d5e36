//! The stages of [`rocemon_common::flow::slow_step`], in functions of their own, which the verifier checks apart.
//! They work on the slot in the scratch.

use rocemon_common::flow::{Now, finish_step};
use rocemon_common::probe::RecordKind;

use crate::datapath::{cpu_number, ticks};
use crate::machine::global;
use crate::maps::{self, Cpu};
use crate::ring;

/// Returns the [`rocemon_common::flow::Urgency`] of the signal that it leaves in the scratch.
#[inline(always)]
pub fn run(cpu: &mut Cpu, index: u32, line: u32, has_contended: bool) -> u32 {
    take_over(cpu, index, line, has_contended.into());
    sequence(cpu);
    finish(cpu, line)
}

global! {
    fn take_over as rocemon_take_over(cpu, index: u32, line: u32, has_contended: u32) -> u32 {
        let Some(control) = maps::control() else { return 0 };
        let (time, ticks, cpu_number, has_contended) = (ring::precise_time(), ticks(), cpu_number(), has_contended != 0);
        let (Some(scratch), Some(line)) = (cpu.scratch.get(), maps::line(line)) else { return 0 };
        scratch.now = Now { time, ticks, clock: control.coarse_clock(), cpu: cpu_number, has_contended };
        let signal = &mut scratch.news.signal;
        (signal.kind, signal.slot, signal.frame) = (RecordKind::SIGNAL, index, control.frame.get());
        scratch.slot.flow.take_over(line, &scratch.now);
        scratch.slot.flow.check_for_duplicate(&scratch.packet, &scratch.now, &mut scratch.window, &mut scratch.news.signal);
        0
    }
}

global! {
    fn sequence as rocemon_sequence(cpu) -> u32 {
        let Some(it) = cpu.scratch.get() else { return 0 };
        it.slot.flow.sequence(&it.packet, &it.now, &mut it.window, &mut it.news.signal);
        0
    }
}

global! {
    fn finish as rocemon_finish_step(cpu, line: u32) -> u32 {
        let (Some(it), Some(line)) = (cpu.scratch.get(), maps::line(line)) else { return 0 };
        finish_step(&mut it.slot, line, &it.packet, &it.now, &it.window, &mut it.news.signal) as u32
    }
}
