//! What userspace asks to be done to a slot under its lock.

use aya_ebpf::helpers::generated::bpf_jiffies64;
use rocemon_common::probe::{Command, Contended};
use rocemon_common::tap::Cursor;

use crate::hooks::Hook;
use crate::machine::swap_if;
use crate::{maps, table};

/// Carries out the [`Command`] that the frame holds.
#[inline(always)]
pub fn execute(hook: &impl Hook) -> Option<u32> {
    let (command, control) = (Command::from_bytes(hook.first_buffer().first()?), maps::control()?);
    if command.action == Command::READ_JIFFIES {
        // SAFETY: the helper takes no arguments.
        control.jiffies.set(unsafe { bpf_jiffies64() });
        return Some(Command::DONE);
    }
    // SAFETY: this is a command.
    let (slot, stored) = (unsafe { maps::command_slot() }?, maps::lock_slot(command.slot)?);
    let line = maps::line(stored.line.get())?;
    table::unpack(command.slot, &stored, slot);
    if !slot.is_used() {
        return (command.action != Command::EVICT).then_some(Command::DONE);
    } else if command.action == Command::THIN || command.action == Command::WHOLE {
        slot.flow.set_thin(line, command.action == Command::THIN);
        table::pack(command.slot, &stored, slot);
        return Some(Command::DONE);
    } else if command.action == Command::RESET {
        slot.reset(line, control.coarse_clock());
        table::pack(command.slot, &stored, slot);
        return Some(Command::DONE);
    } else if command.action == Command::SAMPLE_STORAGE {
        slot.flow.sample_storage(line, command.frames as u16);
        table::pack(command.slot, &stored, slot);
        return Some(Command::DONE);
    }
    slot.bring_up_to_date(line, control.coarse_clock());
    // A flow with no frames is about to be stepped over its first.
    let (has_begun, contended) = (slot.frames() != 0, stored.contended.get());
    Contended(contended).add_to(&mut slot.flow);
    if command.action == Command::EVICT {
        let is_idle = has_begun && slot.frames() == command.frames;
        (is_idle && swap_if(&stored.contended, contended, Contended::CLOSED.0)).then_some(())?;
        table::remove(stored, command.slot, line, control)?;
    }
    Some(Command::DONE)
}
