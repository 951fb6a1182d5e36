//! The maps, and the only place where pointers into them become references.
//!
//! The kernel keeps map memory alive while a program runs. Memory that other CPUs or userspace can write is handed
//! out only as [`Shared`] words, or under its lock. A CPU's own data is borrowed from its [`Cpu`] token.

use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, PerCpuArray, RingBuf};
use rocemon_common::flow::{AskedFor, HotLine, Now, Role, SharedHeaderRing, Slot, Window, WindowStep};
use rocemon_common::probe::{
    Control, DirectLines, Expired, INDEX_LINE, LockedSlot, Settings, SetupHeader, Sighting,
};
use rocemon_common::tap::Counters;
use rocemon_common::wire::Headers;

use rocemon_common::Shared;

use crate::machine::{opaque_anew, try_lock, unlock};

// The loader sets the sizes of these six.
#[map]
static HOT_LINES: Array<HotLine> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static SLOTS: Array<[u64; size_of::<LockedSlot>() / 8]> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static INDEX: Array<[Shared<u32>; INDEX_LINE]> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static HEADER_RINGS: Array<SharedHeaderRing> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static WINDOWS: Array<Window> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static RING: RingBuf = RingBuf::with_byte_size(4096, 0);

#[map]
static DIRECT_LINES: Array<DirectLines> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static ASKED_FOR: Array<AskedFor> = Array::with_max_entries(1, 0);
#[map]
static CONTROL: Array<Control> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static COUNTERS: PerCpuArray<Counters> = PerCpuArray::with_max_entries(1, 0);
#[map]
static SCRATCH: PerCpuArray<Scratch> = PerCpuArray::with_max_entries(1, 0);

/// The loader overwrites it.
#[unsafe(no_mangle)]
#[unsafe(link_section = ".rodata")]
// SAFETY: it holds only integers.
static SETTINGS: Settings = unsafe { core::mem::zeroed() };

/// A power of two, so that a mask bounds an offset for the verifier.
pub const BUFFER: usize = 2048;
/// Some microseconds: far longer than any holder needs, unless its virtual CPU has been stopped.
const SPINS: u32 = 512;

/// What the slow path's functions pass to each other. Userspace never reads it.
#[repr(C)]
pub struct Scratch {
    pub packet: Headers,
    /// The signal in it is also sent alone.
    pub news: Expired,
    pub window: WindowStep,
    pub now: Now,
    pub sighting: Sighting,
    /// For [`rocemon_common::wire::Bytes::hide_from_verifier`].
    pub verifier_barrier: Shared<u32>,
    /// Where the frame holds the set-up message that `message` is for.
    pub message_at: u32,
    pub message: Message,
}

/// A set-up record as it goes on the ring. Before that, `bytes` holds a copy of the frame's headers.
#[repr(C)]
pub struct Message {
    pub header: SetupHeader,
    pub bytes: [u8; BUFFER + 8],
}

/// The right to this CPU's own data. XDP and tc run with soft interrupts off, so nothing else on the CPU uses it.
pub struct Cpu {
    pub counters: Own<Counters>,
    pub scratch: Own<Scratch>,
}

pub struct Own<T>(PhantomData<T>);

impl Cpu {
    /// # Safety
    /// No other token may be in use on this CPU.
    #[inline(always)]
    pub unsafe fn enter() -> Self {
        Self { counters: Own(PhantomData), scratch: Own(PhantomData) }
    }
}

impl Own<Counters> {
    #[inline(always)]
    pub fn get(&mut self) -> Option<&mut Counters> {
        // SAFETY: the token is borrowed for as long as the reference lives.
        COUNTERS.get_ptr_mut(0).map(|pointer| unsafe { &mut *pointer })
    }
}

impl Own<Scratch> {
    #[inline(always)]
    pub fn get(&mut self) -> Option<&mut Scratch> {
        // SAFETY: as above.
        SCRATCH.get_ptr_mut(0).map(|pointer| unsafe { &mut *pointer })
    }
}

#[inline(always)]
pub fn settings() -> &'static Settings {
    // SAFETY: the address is that of the static; hiding it keeps the optimiser from trusting the zeros.
    unsafe { &*(opaque_anew(&raw const SETTINGS as usize) as *const Settings) }
}

#[inline(always)]
pub fn direct_lines() -> Option<&'static DirectLines> {
    DIRECT_LINES.get(0)
}

/// The line that goes with a slot. It always holds the slot's key, even if the flow uses a direct line.
#[inline(always)]
pub fn slot_line(index: u32) -> Option<&'static HotLine> {
    HOT_LINES.get(index)
}

/// The line that the flow in this slot uses.
#[inline(always)]
pub fn hot_line(index: u32) -> Option<&'static HotLine> {
    Some(direct_lines()?.in_place_of(slot_line(index)?))
}

#[inline(always)]
pub fn index_line(line: u32) -> Option<&'static [Shared<u32>; INDEX_LINE]> {
    INDEX.get(line)
}

#[inline(always)]
pub fn header_ring(index: u32) -> Option<&'static SharedHeaderRing> {
    HEADER_RINGS.get(index)
}

/// It may be free, or another flow's.
#[inline(always)]
pub fn window(slot: u32, role: Role) -> Option<&'static Window> {
    WINDOWS.get(Window::index(slot, role, settings().windows))
}

#[inline(always)]
pub fn asked_for() -> Option<&'static AskedFor> {
    ASKED_FOR.get(0)
}

#[inline(always)]
pub fn control() -> Option<&'static Control> {
    CONTROL.get(0)
}

#[inline(always)]
pub fn locked_slot(index: u32) -> Option<&'static LockedSlot> {
    // SAFETY: the sizes agree, and all of a `LockedSlot` may change behind a shared reference.
    SLOTS.get_ptr(index).map(|pointer| unsafe { &*pointer.cast() })
}

/// Holds a slot's lock until it is dropped.
pub struct SlotGuard(&'static LockedSlot);

/// `None` if the lock stays held for too long.
#[inline(always)]
pub fn lock_slot(index: u32) -> Option<SlotGuard> {
    let slot = locked_slot(index)?;
    (try_lock(&slot.lock) || rocemon_wait_for_slot(index) != 0).then(|| SlotGuard(slot))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn rocemon_wait_for_slot(index: u32) -> u32 {
    locked_slot(index).is_some_and(|slot| (0..SPINS).any(|_| try_lock(&slot.lock))).into()
}

/// Returns 1 once it holds the lock for adding and removing flows, and 0 if it gives up.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn rocemon_lock_table() -> u32 {
    control().is_some_and(|control| (0..SPINS).any(|_| try_lock(&control.table_lock))).into()
}

impl SlotGuard {
    /// For a global function, which cannot be given a reference.
    ///
    /// # Safety
    /// The caller's caller must hold the slot's guard, and not use it meanwhile.
    #[inline(always)]
    pub unsafe fn lent(index: u32) -> Option<ManuallyDrop<Self>> {
        locked_slot(index).map(|slot| ManuallyDrop::new(Self(slot)))
    }

    #[inline(always)]
    pub fn shared(&self) -> &'static LockedSlot {
        self.0
    }
}

impl Deref for SlotGuard {
    type Target = Slot;

    #[inline(always)]
    fn deref(&self) -> &Slot {
        // SAFETY: this CPU holds the lock.
        unsafe { &*self.0.slot.get() }
    }
}

impl DerefMut for SlotGuard {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Slot {
        // SAFETY: this CPU holds the lock, and there is one guard for it.
        unsafe { &mut *self.0.slot.get() }
    }
}

impl Drop for SlotGuard {
    #[inline(always)]
    fn drop(&mut self) {
        unlock(&self.0.lock);
    }
}
