//! The maps, and the only place where pointers into them become references.
//!
//! The kernel keeps map memory alive while a program runs. A CPU's scratch is its own, since XDP and tc run with
//! soft interrupts off. A slot, its header ring and the index are changed only under their locks.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, PerCpuArray, RingBuf};
use rocemon_common::flow::{HeaderRing, Slot};
use rocemon_common::probe::{Control, INDEX_LINE, Scratch, Settings};

use crate::machine::opaque;

// The loader sets the sizes of these four.
#[map]
static SLOTS: Array<Slot> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static INDEX: Array<[u32; INDEX_LINE]> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static HEADER_RINGS: Array<HeaderRing> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static RING: RingBuf = RingBuf::with_byte_size(4096, 0);

#[map]
static CONTROL: Array<Control> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static SCRATCH: PerCpuArray<Scratch> = PerCpuArray::with_max_entries(1, 0);

/// The loader overwrites it.
#[unsafe(no_mangle)]
#[unsafe(link_section = ".rodata")]
// SAFETY: it holds only integers.
static SETTINGS: Settings = unsafe { core::mem::zeroed() };

#[inline(always)]
pub fn settings() -> &'static Settings {
    // SAFETY: the address is that of the static; hiding it keeps the optimiser from trusting the zeros.
    unsafe { &*(opaque(&raw const SETTINGS as usize) as *const Settings) }
}

#[inline(always)]
fn borrow<T>(pointer: Option<*mut T>) -> Option<&'static mut T> {
    // SAFETY: see the top of this file.
    pointer.map(|pointer| unsafe { &mut *pointer })
}

#[inline(always)]
pub fn slot(index: u32) -> Option<&'static mut Slot> {
    borrow(SLOTS.get_ptr_mut(index))
}

#[inline(always)]
pub fn index_line(line: u32) -> Option<&'static mut [u32; INDEX_LINE]> {
    borrow(INDEX.get_ptr_mut(line))
}

#[inline(always)]
pub fn header_ring(index: u32) -> Option<&'static mut HeaderRing> {
    borrow(HEADER_RINGS.get_ptr_mut(index))
}

#[inline(always)]
pub fn control() -> Option<&'static mut Control> {
    borrow(CONTROL.get_ptr_mut(0))
}

#[inline(always)]
pub fn scratch() -> Option<&'static mut Scratch> {
    borrow(SCRATCH.get_ptr_mut(0))
}
