//! Atomics, locks and optimiser barriers for the BPF machine.

use core::arch::asm;
use core::intrinsics::{AtomicOrdering::SeqCst, atomic_cxchg, atomic_xadd, atomic_xchg};

use crate::maps::settings;

/// Hides a value's history from the optimiser, which would otherwise drop a mask or reshape a bounds check that
/// the verifier needs to see.
#[inline(always)]
pub fn opaque(mut value: usize) -> usize {
    // The kernel refuses a source line with no instruction; its JIT drops this one.
    // SAFETY: the instruction changes nothing.
    unsafe { asm!("{0} = {0}", inout(reg) value, options(pure, nomem, nostack, preserves_flags)) };
    value
}

/// Reads what another CPU, or userspace, may have written.
#[inline(always)]
pub fn read_once<T: Copy>(place: &T) -> T {
    // SAFETY: a reference is valid to read.
    unsafe { core::ptr::read_volatile(place) }
}

/// Writes after all earlier writes, as far as the compiler is concerned.
#[inline(always)]
pub fn publish(place: &mut u32, value: u32) {
    // SAFETY: the instruction changes nothing, and a reference is valid to write.
    unsafe {
        asm!("{0} = {0}", in(reg) place, options(nostack, preserves_flags));
        core::ptr::write_volatile(place, value);
    }
}

#[inline(always)]
pub fn add_atomically(counter: &mut u64, amount: u64) {
    // SAFETY: a reference is valid and aligned.
    unsafe { atomic_xadd::<u64, u64, { SeqCst }>(counter, amount) };
}

/// A lock word is odd while held, and goes up by two with each use, so that readers can tell it was used.
#[inline(always)]
pub fn try_lock(lock: &mut u32) -> bool {
    let free = read_once(lock) & !1;
    // SAFETY: a reference is valid and aligned.
    unsafe { atomic_cxchg::<u32, { SeqCst }, { SeqCst }>(lock, free, free | 1).1 }
}

#[inline(always)]
pub fn unlock(lock: &mut u32) {
    let free = read_once(lock).wrapping_add(1);
    if settings().ordered_stores != 0 {
        publish(lock, free);
    } else {
        // SAFETY: a reference is valid and aligned.
        unsafe { atomic_xchg::<u32, { SeqCst }>(lock, free) };
    }
}
