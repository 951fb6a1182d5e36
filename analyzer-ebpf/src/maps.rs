//! The maps, and the only place where pointers into them become references.
//!
//! The kernel keeps map memory alive while a program runs. Memory that other CPUs or userspace can write is handed
//! out only as [`Shared`] words. A CPU's own data is borrowed from its [`Cpu`] token.

use core::cell::Cell;
use core::marker::PhantomData;
use core::ops::Deref;

use aya_ebpf::bindings::{BPF_F_MMAPABLE, BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::helpers::generated::{bpf_map_lookup_elem, bpf_map_update_elem};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, PerCpuArray, RingBuf};
use rocemon_common::Shared;
use rocemon_common::flow::{
    AskedFor, HotLine, Now, Role, SharedHeaderRing, Slot, StoragePacket, Window, WindowStep,
};
use rocemon_common::probe::{
    Addressing, Control, Expired, PAGE, Settings, SetupHeader, SharedAddressing, Sighting, Spill, StoredSlot,
};
use rocemon_common::tap::Counters;
use rocemon_common::wire::Headers;

use crate::machine::{opaque, opaque_anew, read_once, try_lock, unlock};

// The loader sets the sizes of these.
#[map]
static LINES: Array<HotLine> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static TAGS: Array<Shared<u64>> = Array::with_max_entries(1, 0);
/// The slot of each line, two at a time, since an array's elements take eight bytes at least.
#[map]
static LINE_SLOTS: Array<[Shared<u32>; 2]> = Array::with_max_entries(1, 0);
#[map]
static SLOTS: Array<StoredSlot> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static ADDRESSINGS: Array<SharedAddressing> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static SPILLS: Array<Spill> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static SPILL_PAGES: HashMap<u32, [Spill; PAGE]> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
#[map]
static WINDOWS: Array<Window> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static WINDOW_PAGES: HashMap<u32, [Window; PAGE]> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
#[map]
static HEADER_RINGS: Array<SharedHeaderRing> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static RING: RingBuf = RingBuf::with_byte_size(4096, 0);

/// What a command works on. Before Linux 6.3 a packet can interrupt one, so it cannot use the CPU's scratch.
#[map]
static COMMAND_SLOT: Array<Slot> = Array::with_max_entries(1, 0);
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
    /// The generation and the state of the slot that this CPU has locked, unpacked.
    pub slot: Slot,
    /// That of a flow that is being added.
    pub addressing: Addressing,
    /// The signal in it is also sent alone.
    pub news: Expired,
    pub window: WindowStep,
    pub now: Now,
    pub sighting: Sighting,
    pub storage: StoragePacket,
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
pub fn xdp_verdict() -> u32 {
    read_once(&SETTINGS.xdp_verdict)
}

/// # Safety
/// The caller must be a command. Userspace runs one at a time.
#[inline(always)]
pub unsafe fn command_slot() -> Option<&'static mut Slot> {
    // SAFETY: as the caller promises.
    COMMAND_SLOT.get_ptr_mut(0).map(|pointer| unsafe { &mut *pointer })
}

#[inline(always)]
pub fn line(number: u32) -> Option<&'static HotLine> {
    LINES.get(number)
}

#[inline(always)]
pub fn line_at(number: &Cell<u32>) -> Option<&'static HotLine> {
    // SAFETY: the key is valid, and the result is null or an element.
    unsafe {
        bpf_map_lookup_elem((&raw const LINES).cast_mut().cast(), number.as_ptr().cast())
            .cast::<HotLine>()
            .as_ref()
    }
}

#[inline(always)]
pub fn tags(bucket: u32) -> Option<&'static Shared<u64>> {
    TAGS.get(bucket)
}

/// It may be out of date, unless the line predicts a packet or the slot's lock is held.
#[inline(always)]
pub fn slot_of_line(number: u32) -> Option<&'static Shared<u32>> {
    LINE_SLOTS.get(number / 2).map(|pair| &pair[number as usize % 2])
}

#[inline(always)]
pub fn addressing(number: u32) -> Option<&'static SharedAddressing> {
    ADDRESSINGS.get(number)
}

/// An array that goes on in pages. See [`rocemon_common::probe::MAPPED_ITEMS`].
pub struct Paged<T: 'static> {
    mapped: &'static Array<T>,
    pages: &'static HashMap<u32, [T; PAGE]>,
}

impl<T> Paged<T> {
    #[inline(always)]
    pub fn get(&self, number: u32) -> Option<&'static T> {
        self.mapped.get(number).or_else(|| {
            core::hint::cold_path();
            // SAFETY: no page is ever replaced or removed.
            unsafe { self.pages.get(number / PAGE as u32) }?.get(opaque(number as usize % PAGE))
        })
    }

    /// `None` if the kernel has no memory for its page.
    #[inline(always)]
    pub fn get_or_allocate(&self, number: u32) -> Option<&'static T> {
        const ZEROS: &[u64] = &[0; 4096 / 8];
        self.get(number).or_else(|| {
            const { assert!(size_of::<[T; PAGE]>() <= size_of_val(ZEROS)) };
            let (pages, key) = (core::ptr::from_ref(self.pages).cast_mut(), number / PAGE as u32);
            // SAFETY: the key and the value are large enough. It fails if another CPU has just added the page.
            unsafe {
                bpf_map_update_elem(
                    pages.cast(),
                    (&raw const key).cast(),
                    ZEROS.as_ptr().cast(),
                    BPF_NOEXIST.into(),
                )
            };
            self.get(number)
        })
    }
}

/// By slot.
#[inline(always)]
pub fn spills() -> Paged<Spill> {
    Paged { mapped: &SPILLS, pages: &SPILL_PAGES }
}

/// By [`Window::index`].
#[inline(always)]
pub fn windows() -> Paged<Window> {
    Paged { mapped: &WINDOWS, pages: &WINDOW_PAGES }
}

#[inline(always)]
pub fn header_ring(index: u32) -> Option<&'static SharedHeaderRing> {
    HEADER_RINGS.get(index)
}

/// It may be free, or another flow's.
#[inline(always)]
pub fn window(slot: u32, role: Role) -> Option<&'static Window> {
    windows().get(Window::index(slot, role, settings().windows))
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
pub fn slot(index: u32) -> Option<&'static StoredSlot> {
    SLOTS.get(index)
}

/// Holds a slot's lock until it is dropped.
pub struct SlotGuard(&'static StoredSlot);

/// `None` if the lock stays held for too long.
#[inline(always)]
pub fn lock_slot(index: u32) -> Option<SlotGuard> {
    let slot = slot(index)?;
    (try_lock(&slot.lock) || rocemon_wait_for_slot(index) != 0).then(|| SlotGuard(slot))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn rocemon_wait_for_slot(index: u32) -> u32 {
    slot(index).is_some_and(|slot| (0..SPINS).any(|_| try_lock(&slot.lock))).into()
}

/// Returns 1 once it holds the lock for adding flows, and 0 if it gives up.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn rocemon_lock_table() -> u32 {
    control().is_some_and(|control| (0..SPINS).any(|_| try_lock(&control.table_lock))).into()
}

impl Deref for SlotGuard {
    type Target = StoredSlot;

    #[inline(always)]
    fn deref(&self) -> &StoredSlot {
        self.0
    }
}

impl Drop for SlotGuard {
    #[inline(always)]
    fn drop(&mut self) {
        unlock(&self.0.lock);
    }
}
