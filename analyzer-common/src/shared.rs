//! A word that another CPU or userspace may read or write at any time.
//!
//! Rust's BPF target has no atomics narrower than 64 bits, so this is the kernel's own `READ_ONCE` and `WRITE_ONCE`:
//! one aligned load or store, which the compiler may not split, merge, or assume to be unchanged.
#![expect(unsafe_code, reason = "volatile access has no safe form")]

use core::cell::UnsafeCell;

use zerocopy::{FromBytes, IntoBytes};

#[derive(Default, FromBytes, IntoBytes)]
#[repr(transparent)]
pub struct Shared<T>(UnsafeCell<T>);

impl<T: Copy + Into<u64>> Shared<T> {
    #[inline(always)]
    pub fn get(&self) -> T {
        // SAFETY: the pointer is valid and aligned, and no reference to the value exists.
        unsafe { self.0.get().read_volatile() }
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        // SAFETY: as above.
        unsafe { self.0.get().write_volatile(value) }
    }

    /// For the atomic instructions.
    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.0.get()
    }
}

// SAFETY: in the probe, the kernel's memory model allows such loads and stores to race.
#[cfg(target_arch = "bpf")]
unsafe impl<T> Sync for Shared<T> {}
