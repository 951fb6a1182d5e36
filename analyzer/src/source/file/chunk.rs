use std::ops::Range;

use rocemon_common::wire::Link;

use super::link::LinkType;
use crate::model::Timestamp;

/// A buffer of a capture's bytes, and where the frames lie in it.
#[derive(Default)]
pub struct Chunk {
    pub bytes: Vec<u8>,
    pub index: Index,
}

#[derive(Default)]
pub struct Index {
    pub records: Vec<Record>,
    /// The interfaces first met here, in the order that [`Record::interface`] counts them. Empty is unnamed.
    pub new_interfaces: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Record {
    nanos: u64,
    start: u32,
    end: u32,
    pub interface: u32,
    pub link: Option<Link>,
}

impl Record {
    pub const NO_TIME: u64 = u64::MAX;

    /// `frame` is where it lies in `bytes`, pseudo-headers included.
    #[inline(always)]
    pub fn new(bytes: &[u8], frame: Range<usize>, link_type: LinkType, nanos: u64, interface: u32) -> Self {
        let (link, inner) = link_type.unwrap_frame(&bytes[frame.clone()]);
        let (start, end) = ((frame.start + inner.start) as u32, (frame.start + inner.end) as u32);
        Self { nanos, start, end, interface, link }
    }

    #[inline(always)]
    pub fn time(&self) -> Option<Timestamp> {
        (self.nanos != Self::NO_TIME).then_some(Timestamp(self.nanos))
    }

    #[inline(always)]
    pub fn data<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.start as usize..self.end as usize]
    }
}

impl Index {
    /// When a record is due in a merge. One without a time is due at once. So is one far ahead of its successor,
    /// or a single wrong timestamp would hold its whole file back.
    #[inline(always)]
    pub fn due(&self, position: usize) -> Timestamp {
        const FAR: u64 = 1_000_000_000;
        let time = self.records[position].time().unwrap_or_default();
        match self.records.get(position + 1) {
            Some(next) if next.nanos != 0 && next.nanos < time.0.saturating_sub(FAR) => Timestamp(next.nanos),
            _ => time,
        }
    }
}
