//! The two ways the parser reads a frame: in place, or from a copy of its headers.

use core::cell::Cell;

use rocemon_common::probe::BUFFER;
use rocemon_common::wire::Bytes;

use crate::machine::opaque;

pub struct Frame<'a, M> {
    pub memory: M,
    pub frame_len: usize,
    pub laundry: &'a Cell<u64>,
}

pub trait Memory {
    fn get<const N: usize>(&self, at: usize) -> Option<&[u8; N]>;
}

/// The packet's first buffer.
#[derive(Clone, Copy)]
pub struct InPlace {
    pub start: usize,
    pub end: usize,
}

impl Memory for InPlace {
    #[inline(always)]
    fn get<const N: usize>(&self, at: usize) -> Option<&[u8; N]> {
        let address = opaque(self.start + at);
        // SAFETY: the bytes lie inside the buffer, which the verifier checks too.
        (address + N <= self.end).then(|| unsafe { &*(address as *const [u8; N]) })
    }
}

pub struct Copied<'a> {
    pub bytes: &'a [u8; BUFFER + 8],
    pub len: usize,
}

impl Memory for Copied<'_> {
    #[inline(always)]
    fn get<const N: usize>(&self, at: usize) -> Option<&[u8; N]> {
        if at + N > self.len {
            return None;
        }
        self.bytes[opaque(at) % (BUFFER / 2)..].first_chunk()
    }
}

impl<M: Memory> Bytes for Frame<'_, M> {
    #[inline(always)]
    fn get<const N: usize>(&self, at: usize) -> Option<&[u8; N]> {
        self.memory.get(at)
    }

    #[inline(always)]
    fn frame_len(&self) -> usize {
        self.frame_len
    }

    #[inline(always)]
    fn launder(&self, value: u32) -> u32 {
        // SAFETY: the cell is valid to write and read.
        unsafe {
            self.laundry.as_ptr().write_volatile(value.into());
            self.laundry.as_ptr().read_volatile() as u32
        }
    }
}
