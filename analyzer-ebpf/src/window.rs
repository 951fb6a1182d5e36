//! The slow path's work on reorder windows. Most is done in functions of its own, which the verifier checks apart.

use rocemon_common::flow::{Lookup, Role, Window};

use crate::machine::{global, swap_if};
use crate::maps::{self, Cpu, Scratch, settings};
use crate::ring;

/// What the window of this slot says of the packet in the scratch.
#[inline(always)]
pub fn look_up(scratch: &mut Scratch, index: u32) -> Option<()> {
    let role = Role::of(scratch.packet.info);
    let window = scratch.slot.flow.has_window(role).then(|| maps::window(index, role)).flatten();
    scratch.window.lookup = Lookup::of(scratch.packet.psn, window, maps::asked_for()?);
    Some(())
}

/// Follows a slow step of a flow that needs a window.
#[inline(always)]
pub fn update(cpu: &mut Cpu, index: u32, line: u32) {
    if open(cpu, index) != 0 {
        step(cpu, index, line);
    }
}

global! {
    /// Returns 0 if another flow has the window, or there is no memory for it.
    fn open as rocemon_open_window(cpu, index: u32) -> u32 {
        let Some(scratch) = cpu.scratch.get() else { return 0 };
        let role = Role::of(scratch.packet.info);
        let number = Window::index(index, role, settings().windows);
        let Some(window) = maps::windows().get_or_allocate(number) else { return 0 };
        let is_ours = window.owner.get() == index + 1 || swap_if(&window.owner, 0, index + 1);
        if is_ours {
            scratch.slot.flow.open_window(role, window);
        }
        is_ours.into()
    }
}

global! {
    fn step as rocemon_step_window(cpu, index: u32, line: u32) -> u32 {
        let Some(scratch) = cpu.scratch.get() else { return 0 };
        // Not the signal's role, which the verifier would take for any byte.
        let (news, role) = (&mut scratch.news, Role::of(scratch.packet.info));
        let Some(both) = maps::line(line).zip(maps::window(index, role)) else { return 0 };
        if scratch.slot.flow.update_window(role, both, &scratch.window, &mut news.signal, &mut news.window) {
            ring::send_needed(news);
        }
        0
    }
}

#[inline(always)]
pub fn release(index: u32) {
    for role in [Role::Request, Role::Response] {
        maps::window(index, role).inspect(|window| window.release(index));
    }
}
