//! The stages of [`rocemon_common::flow::slow_step`], each a function of its own, which the verifier checks apart.

use rocemon_common::flow::{Now, finish_step};
use rocemon_common::probe::RecordKind;

use crate::datapath::{cpu_number, ticks};
use crate::machine::global;
use crate::maps::{self, Cpu, SlotGuard};
use crate::ring;

/// Returns the [`rocemon_common::flow::Urgency`] of the signal that it leaves in the scratch.
#[inline(always)]
pub fn run(cpu: &mut Cpu, _: &mut SlotGuard, index: u32) -> u32 {
    take_over(cpu, index);
    check_for_duplicate(cpu, index);
    sequence(cpu, index);
    finish(cpu, index)
}

global! {
    fn take_over as rocemon_take_over(cpu, index: u32) -> u32 {
        // SAFETY: `run` has borrowed the guard.
        let (Some(mut slot), Some(control)) = (unsafe { SlotGuard::lent(index) }, maps::control()) else { return 0 };
        let (time, ticks, cpu_number) = (ring::precise_time(), ticks(), cpu_number());
        let (Some(scratch), Some(line)) = (cpu.scratch.get(), maps::hot_line(index)) else { return 0 };
        let has_contended = slot.shared().has_contended.get() != 0;
        slot.shared().has_contended.set(0);
        scratch.now = Now { time, ticks, clock: control.coarse_clock(), cpu: cpu_number, has_contended };
        let signal = &mut scratch.news.signal;
        (signal.kind, signal.slot, signal.frame) = (RecordKind::SIGNAL, index, control.frame.get());
        slot.flow.take_over(line, &scratch.now);
        0
    }
}

global! {
    fn check_for_duplicate as rocemon_check_for_duplicate(cpu, index: u32) -> u32 {
        // SAFETY: `run` has borrowed the guard.
        let (Some(mut slot), Some(scratch)) = (unsafe { SlotGuard::lent(index) }, cpu.scratch.get()) else { return 0 };
        slot.flow.check_for_duplicate(&scratch.packet, &scratch.now, &mut scratch.window, &mut scratch.news.signal);
        0
    }
}

global! {
    fn sequence as rocemon_sequence(cpu, index: u32) -> u32 {
        // SAFETY: `run` has borrowed the guard.
        let (Some(mut slot), Some(scratch)) = (unsafe { SlotGuard::lent(index) }, cpu.scratch.get()) else { return 0 };
        slot.flow.sequence(&scratch.packet, &scratch.now, &mut scratch.window, &mut scratch.news.signal);
        0
    }
}

global! {
    fn finish as rocemon_finish_step(cpu, index: u32) -> u32 {
        // SAFETY: `run` has borrowed the guard.
        let (Some(mut slot), Some(scratch)) = (unsafe { SlotGuard::lent(index) }, cpu.scratch.get()) else { return 0 };
        let Some(line) = maps::hot_line(index) else { return 0 };
        finish_step(&mut slot, line, &scratch.packet, &scratch.now, &scratch.window, &mut scratch.news.signal) as u32
    }
}
