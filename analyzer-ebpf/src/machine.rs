//! Atomics, locks, optimiser barriers and global functions for the BPF machine.

use core::arch::asm;
use core::intrinsics::{AtomicOrdering::SeqCst, atomic_cxchg, atomic_xadd, atomic_xchg};

use rocemon_common::Shared;

use crate::maps::settings;

/// Defines a BPF global function, and a wrapper to call it by. The verifier checks such a function once, however many
/// paths lead to it. It takes only numbers, and finds the rest in the maps. The wrapper borrows the caller's
/// [`Cpu`](crate::maps::Cpu), so no reference to the CPU's own data lives across the call.
///
/// Up to Linux 6.12 a chain of calls has 512 bytes of stack in all, so these are not nested deeply.
macro_rules! global {
    ($(#[$doc:meta])* $visibility:vis fn $name:ident as $symbol:ident($cpu:ident $(, $argument:ident: $type:ty)*) -> u32 $body:block) => {
        $(#[$doc])*
        #[inline(always)]
        $visibility fn $name(_: &mut $crate::maps::Cpu $(, $argument: $type)*) -> u32 {
            #[unsafe(no_mangle)]
            #[inline(never)]
            extern "C" fn $symbol($($argument: $type),*) -> u32 {
                // SAFETY: the only caller holds the other token, and cannot use it until this returns.
                let $cpu = &mut unsafe { $crate::maps::Cpu::enter() };
                $body
            }
            $symbol($($argument),*)
        }
    };
}
pub(crate) use global;

/// Hides a value's history from the optimiser, which would otherwise drop a mask or reshape a bounds check that
/// the verifier needs to see.
#[inline(always)]
pub fn opaque(mut value: usize) -> usize {
    // The kernel refuses a source line with no instruction; its JIT drops this one.
    // SAFETY: the instruction changes nothing.
    unsafe { asm!("{0} = {0}", inout(reg) value, options(pure, nomem, nostack, preserves_flags)) };
    value
}

/// As [`opaque`], but never merged with an earlier use. Loading an address again is cheaper than keeping it.
#[inline(always)]
pub fn opaque_anew(mut value: usize) -> usize {
    // SAFETY: the instruction changes nothing.
    unsafe { asm!("{0} = {0}", inout(reg) value, options(nomem, nostack, preserves_flags)) };
    value
}

/// As [`opaque_anew`], with no instructions to widen the value.
#[inline(always)]
pub fn opaque_word(mut value: u32) -> u32 {
    // SAFETY: the instruction changes nothing.
    unsafe { asm!("{0} = {0}", inout(wreg) value, options(nomem, nostack, preserves_flags)) };
    value
}

/// Makes the code that follows load its values again, so that the code before need not keep them.
#[inline(always)]
pub fn reload_from_memory() {
    // SAFETY: the instruction changes nothing.
    unsafe { asm!("{0} = {0}", in(reg) 0u64, options(nostack, preserves_flags)) };
}

/// Reads a field of the context as one load of its own size, which the kernel can rewrite.
#[inline(always)]
pub fn read_once<T: Copy>(place: &T) -> T {
    // SAFETY: a reference is valid to read.
    unsafe { core::ptr::read_volatile(place) }
}

/// Returns the value before.
#[inline(always)]
pub fn add_atomically(counter: &Shared<u64>, amount: u64) -> u64 {
    // SAFETY: a `Shared` may be changed through a shared reference.
    unsafe { atomic_xadd::<u64, u64, { SeqCst }>(counter.as_ptr(), amount) }
}

/// Returns the value before.
#[inline(always)]
pub fn swap<T: Copy + Into<u64>>(word: &Shared<T>, new: T) -> T {
    // SAFETY: a `Shared` may be changed through a shared reference.
    unsafe { atomic_xchg::<T, { SeqCst }>(word.as_ptr(), new) }
}

/// A lock word is odd while held, and goes up by two with each use, so that readers can tell it was used.
#[inline(always)]
pub fn try_lock(lock: &Shared<u32>) -> bool {
    let free = lock.get() & !1;
    swap_if(lock, free, free | 1)
}

#[inline(always)]
pub fn swap_if<T: Copy + Into<u64>>(word: &Shared<T>, old: T, new: T) -> bool {
    // SAFETY: a `Shared` may be changed through a shared reference.
    unsafe { atomic_cxchg::<T, { SeqCst }, { SeqCst }>(word.as_ptr(), old, new).1 }
}

#[inline(always)]
pub fn unlock(lock: &Shared<u32>) {
    let free = lock.get().wrapping_add(1);
    if settings().ordered_stores != 0 {
        reload_from_memory();
        lock.set(free);
    } else {
        swap(lock, free);
    }
}
