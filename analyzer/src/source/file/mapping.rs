//! A part of a file, mapped into memory. That saves the copy that reading makes, which costs as much as the analysis.
//!
//! Touching a page that the file has lost raises SIGBUS. The handler puts zeros in the place of the whole mapping, and
//! marks it.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::Deref;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use memmap2::{Mmap, MmapOptions};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

/// Where a mapping lies. A signal handler may not take a lock, so these are atomics in a fixed table.
struct Guard {
    start: AtomicUsize,
    /// 0 unless `start` is valid.
    len: AtomicUsize,
    has_shrunk: AtomicBool,
}

static GUARDS: [Guard; 64] = [const {
    Guard { start: AtomicUsize::new(0), len: AtomicUsize::new(0), has_shrunk: AtomicBool::new(false) }
}; 64];
static EARLIER_ACTION: OnceLock<Option<SigAction>> = OnceLock::new();

pub struct Mapping {
    memory: Mmap,
    guard: &'static Guard,
}

impl Mapping {
    /// `None` if the file cannot be mapped, or too many are. Its pages are left to fault in, which was measured to be
    /// faster than populating them.
    pub fn new(file: &File, offset: u64, len: usize) -> Option<Self> {
        let action =
            SigAction::new(SigHandler::SigAction(on_bus_error), SaFlags::SA_ONSTACK, SigSet::empty());
        // SAFETY: the handler only uses atomics and makes system calls.
        EARLIER_ACTION.get_or_init(|| unsafe { sigaction(Signal::SIGBUS, &action) }.ok()).as_ref()?;
        // SAFETY: another process may change these bytes. They are only parsed, with checked bounds, as any input is.
        let memory = unsafe { MmapOptions::new().offset(offset).len(len).map(file) }.ok()?;
        let start = memory.as_ptr() as usize;
        let guard =
            GUARDS.iter().find(|guard| guard.start.compare_exchange(0, start, SeqCst, SeqCst).is_ok())?;
        guard.has_shrunk.store(false, SeqCst);
        guard.len.store(len, SeqCst);
        Some(Self { memory, guard })
    }

    /// A file loses its end first, so the last byte tells.
    pub fn has_shrunk(&self) -> bool {
        std::hint::black_box(self.memory.last().copied());
        self.guard.has_shrunk.load(SeqCst)
    }
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.guard.len.store(0, SeqCst);
        self.guard.start.store(0, SeqCst);
    }
}

extern "C" fn on_bus_error(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes valid details, which for this signal hold an address.
    let address = unsafe { (*info).si_addr() } as usize;
    for guard in &GUARDS {
        let (start, len) = (guard.start.load(SeqCst), guard.len.load(SeqCst));
        if address.wrapping_sub(start) < len {
            guard.has_shrunk.store(true, SeqCst);
            let first_page = start - start % rustix::param::page_size();
            let flags = MapFlags::PRIVATE | MapFlags::FIXED;
            // SAFETY: these are the pages of a `Mapping`, which the thread that has faulted is borrowing.
            if unsafe {
                mmap_anonymous(first_page as *mut c_void, start + len - first_page, ProtFlags::READ, flags)
            }
            .is_ok()
            {
                return;
            }
        }
    }
    // The fault is not ours. It will come again, to whoever had the signal before.
    let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    // SAFETY: it is the action that was in place.
    let _ = unsafe { sigaction(Signal::SIGBUS, &EARLIER_ACTION.get().copied().flatten().unwrap_or(default)) };
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn bytes_that_the_file_has_lost_read_as_zeros() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![7; 1 << 20]).unwrap();
        let mapping = Mapping::new(&file, 100, 1 << 19).unwrap();
        assert_eq!((mapping[1 << 18], mapping.has_shrunk()), (7, false));
        file.set_len(1000).unwrap();
        assert_eq!((std::hint::black_box(&mapping)[1 << 18], mapping.has_shrunk()), (0, true));
    }
}
