//! The two ways in which a frame is read: in place by the fast path, and from a copy of its headers by the parser.

use rocemon_common::Shared;
use rocemon_common::tap::Cursor;
use rocemon_common::wire::Bytes;

use crate::machine::opaque;
use crate::maps::BUFFER;

/// The packet's first buffer.
#[derive(Clone, Copy)]
pub struct InPlace {
    pub start: *const u8,
    pub end: *const u8,
}

impl Cursor for InPlace {
    #[inline(always)]
    fn first<const N: usize>(&self) -> Option<&[u8; N]> {
        if self.start.wrapping_add(N) > self.end {
            return None;
        }
        // SAFETY: the bytes lie inside the buffer, which the verifier checks too, so they are not at address 0.
        unsafe {
            core::hint::assert_unchecked(!self.start.is_null());
            Some(&*self.start.cast())
        }
    }

    #[inline(always)]
    fn skip(self, bytes: usize) -> Self {
        Self { start: self.start.wrapping_add(bytes), ..self }
    }

    #[inline(always)]
    fn is_shorter_than(&self, len: u32) -> bool {
        self.start.wrapping_add(len as usize) > self.end
    }
}

impl InPlace {
    #[inline(always)]
    pub fn len(&self) -> u32 {
        (opaque(self.end as usize) - opaque(self.start as usize)) as u32
    }
}

/// A copy of a frame's first bytes, for the fast path.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub bytes: &'a [u8],
    /// Of the whole frame, of which `bytes` holds all that the fast path reads.
    pub frame_len: usize,
}

impl Cursor for Head<'_> {
    #[inline(always)]
    fn first<const N: usize>(&self) -> Option<&[u8; N]> {
        self.bytes.first_chunk().filter(|_| N <= self.frame_len)
    }

    #[inline(always)]
    fn skip(self, bytes: usize) -> Self {
        Self { bytes: self.bytes.skip(bytes), frame_len: self.frame_len.wrapping_sub(bytes) }
    }

    #[inline(always)]
    fn is_shorter_than(&self, len: u32) -> bool {
        self.frame_len < len as usize
    }
}

/// A copy of a frame's first `len` bytes, for the parser.
pub struct Copied<'a> {
    pub bytes: &'a [u8; BUFFER + 8],
    pub len: usize,
    pub barrier: &'a Shared<u32>,
}

impl Bytes for Copied<'_> {
    #[inline(always)]
    fn get<const N: usize>(&self, at: usize) -> Option<&[u8; N]> {
        if at + N > self.len {
            return None;
        }
        self.bytes[opaque(at) % (BUFFER / 2)..].first_chunk()
    }

    #[inline(always)]
    fn hide_from_verifier(&self, value: u32) -> u32 {
        self.barrier.set(value);
        self.barrier.get()
    }
}
