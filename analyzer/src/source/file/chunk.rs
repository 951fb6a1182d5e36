use std::ops::Range;

use rocemon_common::wire::Link;

use super::link::LinkType;
use super::mapping::Mapping;
use crate::model::Timestamp;
use crate::source::datapath::FlowHint;

/// A buffer of a capture's bytes, and where the frames lie in it.
#[derive(Default)]
pub struct Chunk {
    pub(super) buffer: Vec<u8>,
    /// It takes the place of `buffer`.
    pub(super) mapping: Option<Mapping>,
    pub index: Index,
}

impl Chunk {
    pub(super) fn clear(&mut self) {
        self.mapping = None;
        self.index.records.clear();
        self.index.new_interfaces.clear();
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        self.mapping.as_deref().unwrap_or(&self.buffer)
    }
}

#[derive(Default)]
pub struct Index {
    pub records: Vec<Record>,
    /// The names of the interfaces that first appear in this chunk, in the order that [`Record::interface`]
    /// numbers them. An interface with no name has an empty one.
    pub new_interfaces: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Record {
    nanos: u64,
    start: u32,
    end: u32,
    pub interface: u16,
    pub flow_hint: FlowHint,
    link: PackedLink,
}

// One core writes the records and another reads them, so each byte of one costs time.
const _: () = assert!(size_of::<Record>() == 24);

/// An EtherType, or one of the highest four values, which are reserved.
#[derive(Clone, Copy, PartialEq, Eq)]
struct PackedLink(u16);

impl PackedLink {
    const ETHERNET: Self = Self(u16::MAX);
    const IP: Self = Self(u16::MAX - 1);
    const INFINIBAND: Self = Self(u16::MAX - 2);
    const UNKNOWN: Self = Self(u16::MAX - 3);

    fn of(link: Option<Link>) -> Self {
        match link {
            Some(Link::Ethernet) => Self::ETHERNET,
            Some(Link::Ip) => Self::IP,
            Some(Link::InfiniBand) => Self::INFINIBAND,
            Some(Link::EtherType(number)) => Self(number.min(Self::UNKNOWN.0 - 1)),
            None => Self::UNKNOWN,
        }
    }
}

impl Record {
    pub const NO_TIME: u64 = u64::MAX;

    /// `frame` is where it lies in `bytes`, pseudo-headers included.
    #[inline(always)]
    pub fn new(bytes: &[u8], frame: Range<usize>, link_type: LinkType, nanos: u64, interface: u16) -> Self {
        let whole = &bytes[frame.clone()];
        let (start, end, flow_hint) = (frame.start as u32, frame.end as u32, FlowHint::of(whole));
        let record = Self { nanos, start, end, interface, flow_hint, link: PackedLink::ETHERNET };
        // Returning here keeps the usual frame's fields in registers.
        if link_type == LinkType::ETHERNET {
            return record;
        }
        let (link, inner) = link_type.unwrap_frame(whole);
        Self {
            start: start + inner.start as u32,
            end: start + inner.end as u32,
            link: PackedLink::of(link),
            ..record
        }
    }

    #[inline(always)]
    pub fn link(&self) -> Option<Link> {
        if self.link == PackedLink::ETHERNET {
            return Some(Link::Ethernet);
        }
        std::hint::cold_path();
        match self.link {
            PackedLink::IP => Some(Link::Ip),
            PackedLink::INFINIBAND => Some(Link::InfiniBand),
            PackedLink::UNKNOWN => None,
            PackedLink(number) => Some(Link::EtherType(number)),
        }
    }

    #[inline(always)]
    pub fn time(&self) -> Option<Timestamp> {
        (self.nanos != Self::NO_TIME).then_some(Timestamp(self.nanos))
    }

    #[inline(always)]
    pub fn data<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        bytes.get(self.start()..self.end as usize)
    }

    #[inline(always)]
    pub fn start(&self) -> usize {
        self.start as usize
    }
}

impl Index {
    /// The time by which a record is merged with other inputs. A record with no time goes first. One that is far
    /// ahead of the next record takes that record's time, or a single wrong timestamp would delay its whole file.
    #[inline(always)]
    pub fn merge_time(&self, position: usize) -> Timestamp {
        const MAX_LEAD_NANOS: u64 = 1_000_000_000;
        let time = self.records[position].time().unwrap_or_default();
        match self.records.get(position + 1) {
            Some(next) if next.nanos != 0 && next.nanos < time.0.saturating_sub(MAX_LEAD_NANOS) => {
                Timestamp(next.nanos)
            }
            _ => time,
        }
    }
}
