//! The two ways the parser reads a frame: in place, or from a copy of its headers.

use rocemon_common::probe::BUFFER;
use rocemon_common::wire::Bytes;

use crate::machine::{read_once, opaque, publish};
use crate::maps;

pub struct Frame<M, L> {
    pub memory: M,
    /// Gives the whole frame's length, which may cost a call into the kernel.
    pub frame_len: L,
}

pub trait Memory {
    fn get<const N: usize>(&self, at: usize) -> Option<&[u8; N]>;
    fn len(&self) -> usize;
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
        // Kernels up to 6.12 refuse an offset from which the optimiser has split off a negative constant.
        let address = if at == 0 { self.start } else { opaque(self.start + opaque(at) % BUFFER) };
        if address + N > self.end {
            return None;
        }
        // SAFETY: the bytes lie inside the buffer, which the verifier checks too, so they are not at address 0.
        unsafe {
            core::hint::assert_unchecked(address != 0);
            Some(&*(address as *const [u8; N]))
        }
    }

    #[inline(always)]
    fn len(&self) -> usize {
        opaque(self.end) - self.start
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

    #[inline(always)]
    fn len(&self) -> usize {
        self.len
    }
}

impl<M: Memory, L: Fn() -> u32> Bytes for Frame<M, L> {
    #[inline(always)]
    fn get<const N: usize>(&self, at: usize) -> Option<&[u8; N]> {
        self.memory.get(at)
    }

    #[inline(always)]
    fn is_shorter_than(&self, len: usize) -> bool {
        self.memory.len() < len && ((self.frame_len)() as usize) < len
    }

    #[inline(always)]
    fn hide_from_verifier(&self, value: u32) -> u32 {
        maps::scratch().map_or(u32::MAX, |scratch| {
            publish(&mut scratch.verifier_barrier, value);
            read_once(&scratch.verifier_barrier)
        })
    }
}
