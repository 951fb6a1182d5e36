//! A BPF array mapped into this process. The probe writes it at any time, so it is only ever read as atomics.

use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, bail};
use aya::maps::Map;
use memmap2::{MmapOptions, MmapRaw};
use zerocopy::{FromBytes, IntoBytes};

pub struct Mapped<T> {
    memory: MmapRaw,
    item: PhantomData<T>,
}

impl<T: FromBytes + IntoBytes> Mapped<T> {
    const WORDS: usize = {
        assert!(size_of::<T>().is_multiple_of(8));
        size_of::<T>() / 8
    };

    pub fn new(object: &aya::Ebpf, name: &str, len: u32) -> Result<Self> {
        let Some(Map::Array(map)) = object.map(name) else { bail!("the probe has no array {name}") };
        let memory =
            MmapOptions::new().len(len as usize * size_of::<T>()).map_raw(map.fd().as_fd().as_raw_fd());
        Ok(Self {
            memory: memory.with_context(|| format!("cannot map the probe's array {name}"))?,
            item: PhantomData,
        })
    }

    /// The word of an item that holds the byte at `offset`.
    pub fn word(&self, index: usize, offset: usize) -> &AtomicU64 {
        &self.words(index)[offset / 8]
    }

    /// One of the two 32-bit fields of a word.
    pub fn half(&self, index: usize, offset: usize, order: Ordering) -> u32 {
        let halves: [u32; 2] = zerocopy::transmute!(self.word(index, offset).load(order));
        halves[offset / 4 % 2]
    }

    /// Each word is whole, but the item as a whole may be torn.
    pub fn copy(&self, index: usize) -> T {
        let mut item = T::new_zeroed();
        for (bytes, word) in item.as_mut_bytes().chunks_exact_mut(8).zip(self.words(index)) {
            bytes.copy_from_slice(&word.load(Ordering::Relaxed).to_ne_bytes());
        }
        item
    }

    fn words(&self, index: usize) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, lives as long as `self`, and is only reached through atomics.
        let all = unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.memory.len() / 8) };
        &all[index * Self::WORDS..][..Self::WORDS]
    }
}
