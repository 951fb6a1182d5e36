//! A BPF array mapped into this process. The probe writes it at any time.

use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Context, Result, bail};
use aya::maps::Map;
use memmap2::{MmapOptions, MmapRaw};
use rocemon_common::flow::{HotLine, SharedHeaderRing, Window};
use rocemon_common::probe::{Control, SharedAddressing, Spill, StoredSlot};

/// # Safety
/// Any bytes must be a valid value, and all of them must lie in a `Shared`.
pub unsafe trait SharedWithProbe {}

// SAFETY: it is made of `Shared` integers.
unsafe impl SharedWithProbe for HotLine {}
// SAFETY: likewise.
unsafe impl SharedWithProbe for Window {}
// SAFETY: likewise.
unsafe impl SharedWithProbe for SharedAddressing {}
// SAFETY: likewise.
unsafe impl SharedWithProbe for Spill {}
// SAFETY: likewise.
unsafe impl SharedWithProbe for SharedHeaderRing {}
// SAFETY: likewise.
unsafe impl SharedWithProbe for Control {}
// SAFETY: likewise.
unsafe impl SharedWithProbe for StoredSlot {}

pub struct Mapped<T> {
    memory: MmapRaw,
    item: PhantomData<T>,
}

impl<T: SharedWithProbe> Mapped<T> {
    pub fn new(object: &aya::Ebpf, name: &str, len: u32) -> Result<Self> {
        let Some(Map::Array(map)) = object.map(name) else { bail!("the probe has no array {name}") };
        let memory =
            MmapOptions::new().len(len as usize * size_of::<T>()).map_raw(map.fd().as_fd().as_raw_fd());
        Ok(Self {
            memory: memory.with_context(|| format!("cannot map the probe's array {name}"))?,
            item: PhantomData,
        })
    }

    pub fn items(&self) -> &[T] {
        // SAFETY: the mapping is page-aligned and lives as long as `self`, and the trait vouches for the rest.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.memory.len() / size_of::<T>()) }
    }
}
