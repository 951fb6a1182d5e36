//! The frames that one read gives.

use std::ops::Range;

use rocemon_common::wire::Link;

use super::chunk::Record;
use crate::model::Timestamp;
use crate::source::datapath::FlowHint;
use crate::source::prefetch::prefetch;

/// How far ahead of a frame its chunk is prefetched. Another core has read the chunk, and the CPU's own prefetcher
/// stops at the end of each page.
const PREFETCHED_BYTES: usize = 1536;
const PREFETCHED_RECORDS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// As recorded, so it may jump back; `None` where the file has none.
    pub time: Option<Timestamp>,
    /// `None` for a link type rocemon cannot read; the frame still counts.
    pub link: Option<Link>,
    /// From the header that `link` names.
    pub data: &'a [u8],
    /// Which file and interface: an index into [`super::Captures::interfaces`].
    pub interface: u32,
}

/// Frames by their position. A loop that must be fast is generic over this, rather than match a [`Batch`] each time.
pub trait Frames<'a>: Copy {
    fn get(self, position: usize) -> Option<Frame<'a>>;

    /// Of the frame at this position, and of those `step` and twice `step` after it where they are at hand.
    fn flow_hints(self, position: usize, step: usize) -> [FlowHint; 3];

    /// Asks the CPU to load the frames that come some way after this one.
    fn prefetch_after(self, _position: usize) {}
}

/// Consecutive frames of one input, read straight from its chunk.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub(super) records: &'a [Record],
    pub(super) bytes: &'a [u8],
    /// From the input's own interface numbers to those of all inputs.
    pub(super) interfaces: &'a [u32],
}

#[derive(Clone, Copy)]
pub enum Batch<'a> {
    Run(Run<'a>),
    /// Frames of several inputs, or of none.
    Listed(&'a [Frame<'a>]),
}

impl<'a> Frames<'a> for Run<'a> {
    #[inline(always)]
    fn get(self, position: usize) -> Option<Frame<'a>> {
        let record = self.records.get(position)?;
        Some(Frame {
            time: record.time(),
            link: record.link(),
            data: record.data(self.bytes)?,
            interface: *self.interfaces.get(usize::from(record.interface))?,
        })
    }

    #[inline(always)]
    fn flow_hints(self, position: usize, step: usize) -> [FlowHint; 3] {
        match self.records.get(position + 2 * step) {
            Some(_) => [0, 1, 2].map(|steps| self.records[position + steps * step].flow_hint),
            None => [self.records[position].flow_hint; 3],
        }
    }

    #[inline(always)]
    fn prefetch_after(self, position: usize) {
        let Some(record) = self.records.get(position) else { return };
        prefetch(record, PREFETCHED_RECORDS * size_of::<Record>());
        prefetch(self.bytes, record.start() + PREFETCHED_BYTES);
        prefetch(self.bytes, record.start() + PREFETCHED_BYTES + 64);
    }
}

impl<'a> Frames<'a> for &'a [Frame<'a>] {
    #[inline(always)]
    fn get(self, position: usize) -> Option<Frame<'a>> {
        <[_]>::get(self, position).copied()
    }

    #[inline(always)]
    fn flow_hints(self, position: usize, _: usize) -> [FlowHint; 3] {
        [FlowHint::of(self[position].data); 3]
    }
}

impl<'a> Batch<'a> {
    pub fn count(self) -> usize {
        match self {
            Self::Run(run) => run.records.len(),
            Self::Listed(frames) => frames.len(),
        }
    }

    pub fn slice(self, positions: Range<usize>) -> Self {
        match self {
            Self::Run(run) => Self::Run(Run { records: &run.records[positions], ..run }),
            Self::Listed(frames) => Self::Listed(&frames[positions]),
        }
    }

    #[inline(always)]
    pub fn get(self, position: usize) -> Option<Frame<'a>> {
        match self {
            Self::Run(run) => run.get(position),
            Self::Listed(frames) => Frames::get(frames, position),
        }
    }

    pub fn iter(self) -> impl Iterator<Item = Frame<'a>> {
        (0..).map_while(move |position| self.get(position))
    }
}
