//! A frame's way into the probe: the fast path in place, else on a copy of its headers, else the slow path.

use aya_ebpf::helpers::generated::{bpf_get_smp_processor_id, bpf_jiffies64};
use rocemon_common::flow::{AskedFor, HotLine, MIN_TIMEOUT_NS, PacketFields, Role, Surroundings, Window};
use rocemon_common::probe::{Control, Settings, direct_line};
use rocemon_common::tap::{Counters, Cursor, Datapath, FAST_PATH_BYTES, Outcome, fast_path};
use rocemon_common::wire::{Arrival, Link, Path, Ports, Vlan};

use crate::frame::Head;
use crate::hooks::Hook;
use crate::machine::{opaque, reload_from_memory};
use crate::maps::{self, Cpu, Own, settings};
use crate::{ring, slow_path, table};

/// A first buffer with less than this does not hold a RoCE packet's headers.
const MIN_HEAD: usize = 54;
/// Enough for 99 flows in 100 when the table is full. The rest are found by the slow path.
const QUICK_CHOICES: u32 = 4;

#[inline(always)]
pub fn ethernet(cpu: &mut Cpu, hook: &impl Hook) {
    let (settings, mut outcome) = (settings(), Outcome::NotRecognised);
    if settings.is_special == 0 {
        outcome = fast_path::<true>(
            hook.first_buffer(),
            &mut Maps::<_, false> { counters: &mut cpu.counters, hook, settings },
        );
    }
    if outcome == Outcome::Done {
        return;
    }
    core::hint::cold_path();
    if outcome == Outcome::NotRecognised && link() == Link::Ethernet.to_bits() {
        // ConnectX puts no header in the first buffer at a jumbo MTU.
        let settings = maps::settings();
        outcome = if settings.always_copy == 0 && hook.first_buffer().first::<MIN_HEAD>().is_some() {
            fast_path::<false>(
                hook.first_buffer(),
                &mut Maps::<_, true> { counters: &mut cpu.counters, hook, settings },
            )
        } else {
            on_a_copy(cpu, *hook)
        };
    }
    if outcome != Outcome::Done {
        slow_path::take(cpu, hook, link(), arrival(hook), frame_len(hook));
    }
}

#[inline(never)]
fn on_a_copy(cpu: &mut Cpu, hook: impl Hook) -> Outcome {
    // Not on the stack, where the verifier allows no misaligned load.
    let bytes =
        cpu.scratch.get().and_then(|scratch| scratch.message.bytes.first_chunk_mut::<FAST_PATH_BYTES>());
    let (Some(bytes), frame_len) = (bytes, frame_len(&hook)) else { return Outcome::NotRecognised };
    if hook.copy(0, frame_len, bytes) == 0 {
        return Outcome::NotRecognised;
    }
    let head = Head { bytes, frame_len: frame_len as usize };
    fast_path::<false>(
        head,
        &mut Maps::<_, true> { counters: &mut cpu.counters, hook: &hook, settings: settings() },
    )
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

/// Without `IS_SPECIAL`, frames come from the wire and are not recorded, and the fast path need not ask.
struct Maps<'a, H, const IS_SPECIAL: bool> {
    counters: &'a mut Own<Counters>,
    hook: &'a H,
    settings: &'static Settings,
}

impl<H: Hook, const IS_SPECIAL: bool> Datapath for Maps<'_, H, IS_SPECIAL> {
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
        if IS_SPECIAL { arrival(self.hook) } else { self.hook.arrival() }.path()
    }

    #[inline(always)]
    fn cpu(&self) -> u32 {
        cpu_number()
    }

    #[inline(always)]
    fn surroundings(&self, line: u32) -> impl Surroundings {
        Around::<IS_SPECIAL> { line }
    }

    #[inline(always)]
    fn line(&self, packet: &impl PacketFields) -> Option<(u32, &HotLine)> {
        let number = direct_line(packet.hosts(), packet.qpn());
        let line = maps::line(number)?;
        if line.holds(packet.hosts(), packet.qpn()) {
            return Some((number, line));
        }
        core::hint::cold_path();
        reload_from_memory();
        table::find_in_buckets(|| (packet.hosts(), packet.qpn()), QUICK_CHOICES)
    }

    #[inline(always)]
    fn counters(&mut self) -> Option<&mut Counters> {
        self.counters.get()
    }

    #[inline(always)]
    fn record(&mut self, line: u32, packet: &impl PacketFields) {
        if IS_SPECIAL && self.settings.record != 0 {
            ring::record(line, ring::precise_time(), false, packet);
        }
    }
}

pub struct Around<const MAY_BE_REPLAY: bool> {
    pub line: u32,
}

impl<const MAY_BE_REPLAY: bool> Surroundings for Around<MAY_BE_REPLAY> {
    #[inline(always)]
    fn ticks(&self) -> u64 {
        // SAFETY: the helper takes no arguments.
        if MAY_BE_REPLAY { ticks() } else { unsafe { bpf_jiffies64() } }
    }

    #[inline(always)]
    fn min_timeout_ticks(&self) -> u64 {
        if settings().replaying == 0 { 1 } else { MIN_TIMEOUT_NS }
    }

    #[inline(always)]
    fn window(&self, role: Role) -> Option<(&Window, &AskedFor)> {
        maps::window(maps::slot_of_line(self.line)?.get(), role).zip(maps::asked_for())
    }
}
