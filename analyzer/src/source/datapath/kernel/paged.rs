//! An array of the probe's that goes on in pages. See [`MAPPED_ITEMS`].

use anyhow::{Context, Result};
use aya::maps::{HashMap, MapData};
use aya::{Ebpf, EbpfLoader};
use rocemon_common::probe::{MAPPED_ITEMS, PAGE};
use zerocopy::{FromBytes, IntoBytes};

use super::mapped::{Mapped, SharedWithProbe};

/// The names of the array's map and of its pages', and its whole length.
#[derive(Clone, Copy)]
pub struct PagedMaps(pub [&'static str; 2], pub u32);

impl PagedMaps {
    pub fn set_sizes(self, loader: &mut EbpfLoader<'_>) {
        let Self([mapped, pages], len) = self;
        loader
            .map_max_entries(mapped, len.min(MAPPED_ITEMS))
            .map_max_entries(pages, len.div_ceil(PAGE as u32));
    }
}

/// `WORDS` is the size of a page.
pub struct Paged<T, const WORDS: usize> {
    mapped: Mapped<T>,
    pages: HashMap<MapData, u32, [u64; WORDS]>,
}

pub const fn page_words<T>() -> usize {
    PAGE * size_of::<T>() / 8
}

impl<T: SharedWithProbe + FromBytes, const WORDS: usize> Paged<T, WORDS> {
    pub fn new(object: &mut Ebpf, PagedMaps([mapped, pages], len): PagedMaps) -> Result<Self> {
        Ok(Self {
            mapped: Mapped::new(object, mapped, len.min(MAPPED_ITEMS))?,
            pages: object
                .take_map(pages)
                .with_context(|| format!("the probe has no map {pages}"))?
                .try_into()?,
        })
    }

    /// Reading from a page takes a system call. `None` if the page has never been needed.
    pub fn read<R>(&self, number: u32, read: impl FnOnce(&T) -> R) -> Option<R> {
        if let Some(item) = self.mapped.items().get(number as usize) {
            return Some(read(item));
        }
        let page = self.pages.get(&(number / PAGE as u32), 0).ok()?;
        let (item, _) =
            T::read_from_prefix(&page.as_bytes()[number as usize % PAGE * size_of::<T>()..]).ok()?;
        Some(read(&item))
    }
}
