//! A frame's way into the probe: the fast path in place, else on a copy of its headers, else the slow path.

use core::cell::Cell;

use aya_ebpf::helpers::generated::{bpf_get_smp_processor_id, bpf_jiffies64};
use rocemon_common::flow::{AskedFor, HotLine, MIN_TIMEOUT_NS, PacketFields, Role, Surroundings, Window};
use rocemon_common::probe::{Control, Settings, direct_line};
use rocemon_common::tap::{Counters, Cursor, Datapath, FAST_PATH_BYTES, fast_path};
use rocemon_common::wire::{Arrival, Link, Path, Ports, Vlan};

use crate::frame::Head;
use crate::hooks::Hook;
use crate::machine::{opaque, opaque_word, reload_from_memory};
use crate::maps::{self, Cpu, Own, settings};
use crate::{ring, slow_path, table};

/// A first buffer with less than this does not hold a RoCE packet's headers.
const MIN_HEAD: usize = 54;
/// Enough for 99 flows in 100 when the table is full. The rest are found by the slow path.
const QUICK_CHOICES: usize = 4;

#[inline(always)]
pub fn ethernet(cpu: &mut Cpu, hook: &impl Hook) {
    if try_fast_path::<true, _>(&mut cpu.counters, hook, || hook.first_buffer()) {
        return;
    }
    core::hint::cold_path();
    if link() != Link::Ethernet.to_bits() || !special_fast_path(cpu, hook) {
        slow_path::take(cpu, hook, link(), arrival(hook), frame_len(hook));
    }
}

/// For frames that the plain fast path has not been able to read, or has not been given.
#[inline(always)]
fn special_fast_path(cpu: &mut Cpu, hook: &impl Hook) -> bool {
    // ConnectX puts no header in the first buffer at a jumbo MTU.
    if settings().always_copy != 0 || hook.first_buffer().first::<MIN_HEAD>().is_none() {
        return on_a_copy(cpu, *hook);
    }
    settings().is_special != 0 && try_fast_path::<false, _>(&mut cpu.counters, hook, || hook.first_buffer())
}

#[inline(never)]
fn on_a_copy(cpu: &mut Cpu, hook: impl Hook) -> bool {
    // Not on the stack, where the verifier allows no misaligned load.
    let bytes =
        cpu.scratch.get().and_then(|scratch| scratch.message.bytes.first_chunk_mut::<FAST_PATH_BYTES>());
    let (Some(bytes), frame_len) = (bytes, frame_len(&hook)) else { return false };
    hook.copy(0, frame_len, bytes) != 0
        && try_fast_path::<false, _>(&mut cpu.counters, &hook, || Head {
            bytes,
            frame_len: frame_len as usize,
        })
}

/// With `IS_PLAIN`, frames come from the wire and are not recorded, and the fast path need not ask.
#[inline(always)]
fn try_fast_path<const IS_PLAIN: bool, C: Cursor>(
    counters: &mut Own<Counters>,
    hook: &impl Hook,
    frame: impl FnOnce() -> C,
) -> bool {
    let settings = settings();
    !(IS_PLAIN && settings.is_special != 0)
        && fast_path::<IS_PLAIN>(frame(), &mut Maps::<_, IS_PLAIN> { counters, hook, settings })
}

/// The page that describes the frame, if it comes from a file.
#[inline(always)]
pub fn replayed() -> Option<&'static Control> {
    if settings().replaying == 0 { None } else { maps::control() }
}

/// Keeps a load from being merged with one from the context, which the verifier allows only at a fixed offset.
#[inline(always)]
fn apart(loaded: u32) -> u32 {
    opaque(loaded as usize) as u32
}

/// In bits.
#[inline(always)]
fn link() -> u32 {
    replayed().map_or(Link::Ethernet.to_bits(), |control| control.link.get())
}

#[inline(always)]
fn arrival(hook: &impl Hook) -> Arrival {
    replayed().map_or_else(
        || hook.arrival(),
        |it| Arrival { interface: apart(it.interface.get()), vlan: Vlan::NONE },
    )
}

#[inline(always)]
fn frame_len(hook: &impl Hook) -> u32 {
    replayed().map_or_else(|| hook.frame_len(), |control| apart(control.frame_len.get()))
}

/// The kernel's own clock, so that a process that is busy or stopped invents no silence.
#[inline(always)]
pub fn ticks() -> u64 {
    // SAFETY: the helper takes no arguments.
    replayed().map_or_else(|| unsafe { bpf_jiffies64() }, |control| control.time.get())
}

#[inline(always)]
pub fn cpu_number() -> u32 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_get_smp_processor_id() }
}

struct Maps<'a, H, const IS_PLAIN: bool> {
    counters: &'a mut Own<Counters>,
    hook: &'a H,
    settings: &'static Settings,
}

impl<H: Hook, const IS_PLAIN: bool> Datapath for Maps<'_, H, IS_PLAIN> {
    #[inline(always)]
    fn seed(&self) -> &[u64; 4] {
        &self.settings.seed
    }

    #[inline(always)]
    fn ports(&self) -> &Ports {
        &self.settings.rules.ports
    }

    #[inline(always)]
    fn arrival(&self) -> Path {
        if IS_PLAIN { self.hook.arrival() } else { arrival(self.hook) }.path()
    }

    #[inline(always)]
    fn cpu(&self) -> u32 {
        cpu_number()
    }

    #[inline(always)]
    fn settle(&self, value: u32) -> u32 {
        opaque_word(value)
    }

    #[inline(always)]
    fn guess_line(&self, packet: &impl PacketFields) -> u32 {
        direct_line(packet.hosts(), packet.qpn())
    }

    #[inline(always)]
    fn line(&self, packet: &impl PacketFields, number: &Cell<u32>) -> Option<&HotLine> {
        let line = maps::line_at(number)?;
        if line.holds(packet.hosts(), packet.qpn()) {
            return Some(line);
        }
        core::hint::cold_path();
        reload_from_memory();
        // Hidden, or each copy of the fast path would have the loop unrolled.
        let choices = opaque(QUICK_CHOICES) as u32;
        table::find_in_buckets(|| (packet.hosts(), packet.qpn()), choices, number)
    }

    #[inline(always)]
    fn surroundings(&self, line: &Cell<u32>) -> impl Surroundings {
        Around::<IS_PLAIN>(line)
    }

    #[inline(always)]
    fn counters(&mut self) -> Option<&mut Counters> {
        self.counters.get()
    }

    #[inline(always)]
    fn record(&mut self, line: u32, packet: &impl PacketFields) {
        if !IS_PLAIN && settings().record != 0 {
            ring::record(line, ring::precise_time(), false, packet);
        }
    }
}

/// What surrounds the flow with this line.
pub struct Around<'a, const IS_PLAIN: bool>(pub &'a Cell<u32>);

impl<const IS_PLAIN: bool> Surroundings for Around<'_, IS_PLAIN> {
    #[inline(always)]
    fn reload(&self) {
        reload_from_memory();
    }

    #[inline(always)]
    fn ticks(&self) -> u64 {
        // SAFETY: the helper takes no arguments.
        if IS_PLAIN { unsafe { bpf_jiffies64() } } else { ticks() }
    }

    #[inline(always)]
    fn min_timeout_ticks(&self) -> u64 {
        if IS_PLAIN || settings().replaying == 0 { 1 } else { MIN_TIMEOUT_NS }
    }

    #[inline(always)]
    fn window(&self, role: Role) -> Option<(&Window, &AskedFor)> {
        maps::window(maps::slot_of_line(self.0.get())?.get(), role).zip(maps::asked_for())
    }
}
