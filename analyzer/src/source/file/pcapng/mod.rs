//! pcapng: sections, each with its own byte order and interfaces. Blocks that hold no packet are skipped.
//!
//! pcap-file's parsers cannot be used here, because they refuse files that Wireshark opens: block lengths that
//! leave out the padding, interface names that are not UTF-8, and timestamps finer than a nanosecond.

mod clock;

use std::collections::BTreeMap;
use std::iter;

use pcap_file::pcapng::blocks::{
    ENHANCED_PACKET_BLOCK, INTERFACE_DESCRIPTION_BLOCK, INTERFACE_STATISTIC_BLOCK, PACKET_BLOCK,
    SECTION_HEADER_BLOCK, SIMPLE_PACKET_BLOCK,
};

use super::chunk::{Index, Record};
use super::error::{MAX_RECORD_LEN, ReadError};
use super::link::LinkType;
use super::order::Order;
use crate::text::saved;
use clock::Clock;

pub const MAGIC: [u8; 4] = SECTION_HEADER_BLOCK.to_ne_bytes();

/// A block's type and length before its body, and the length again after it.
const FRAMING_LEN: usize = 12;
const MAX_INTERFACES: usize = 65_536;
/// Further interfaces of one file go unnamed.
const MAX_NAMES: usize = 1024;
const MAX_NAME_LEN: usize = 128;

const TOO_SHORT: ReadError = ReadError::Malformed("a block is too short for what it claims to hold");

#[derive(Default)]
pub struct Pcapng {
    order: Order,
    /// The interfaces of the current section.
    interfaces: Vec<Interface>,
    names: BTreeMap<String, u16>,
    pub first_link_type: Option<LinkType>,
    /// Frames that the capturing program says it lost.
    pub dropped: u64,
}

struct Interface {
    link_type: LinkType,
    snap_len: usize,
    clock: Clock,
    name: u16,
    dropped: u64,
}

impl Pcapng {
    /// Indexes the whole blocks from `at` on, and leaves `at` on the first that is incomplete or bad.
    pub fn index(&mut self, bytes: &[u8], at: &mut usize, index: &mut Index) -> Result<(), ReadError> {
        while let Some(header) = bytes[*at..].first_chunk::<FRAMING_LEN>() {
            let kind = self.order.u32(header, 0);
            if kind == SECTION_HEADER_BLOCK {
                self.start_section(header)?;
            }
            let stated = self.order.u32(header, 4) as usize;
            // Some writers leave the padding out of the length.
            let length = stated.next_multiple_of(4);
            if length < FRAMING_LEN {
                return Err(TOO_SHORT);
            } else if length > MAX_RECORD_LEN {
                return Err(ReadError::Oversized(stated));
            }
            let Some(block) = bytes.get(*at..*at + length) else {
                return self.check_incomplete(&bytes[*at..]);
            };
            if (self.order.u32(block, length - 4) as usize).next_multiple_of(4) != length {
                return Err(ReadError::Malformed("the lengths at the two ends of a block differ"));
            }
            let body = &block[8..length - 4];
            match kind {
                ENHANCED_PACKET_BLOCK | PACKET_BLOCK => {
                    index.records.push(self.packet(kind, bytes, *at + 8, body)?)
                }
                SIMPLE_PACKET_BLOCK => index.records.push(self.simple_packet(bytes, *at + 8, body)?),
                INTERFACE_DESCRIPTION_BLOCK => self.add_interface(body, index)?,
                INTERFACE_STATISTIC_BLOCK => self.note_drops(body),
                _ => {}
            }
            *at += length;
        }
        Ok(())
    }

    fn start_section(&mut self, header: &[u8; FRAMING_LEN]) -> Result<(), ReadError> {
        let order = Order::BOTH.into_iter().find(|order| order.u32(header, 8) == 0x1a2b_3c4d);
        self.order = order.ok_or(ReadError::Malformed("a section header has no byte order mark"))?;
        self.interfaces.clear();
        Ok(())
    }

    /// Tells a damaged length, which points past the end of the file, from a truncated file: a real packet block
    /// is not much longer than its frame.
    fn check_incomplete(&self, block: &[u8]) -> Result<(), ReadError> {
        const MAX_OPTION_BYTES: u32 = 256 << 10;
        let Some(header) = block.first_chunk::<24>() else { return Ok(()) };
        let [kind, block_len, frame_len] = [0, 4, 20].map(|at| self.order.u32(header, at));
        if kind == ENHANCED_PACKET_BLOCK && block_len.saturating_sub(frame_len) > MAX_OPTION_BYTES {
            return Err(ReadError::Malformed("a block claims far more bytes than its frame has"));
        }
        Ok(())
    }

    #[inline(always)]
    fn packet(&self, kind: u32, bytes: &[u8], body_at: usize, body: &[u8]) -> Result<Record, ReadError> {
        let order = self.order;
        let Some((header, data)) = body.split_first_chunk::<20>() else { return Err(TOO_SHORT) };
        let number =
            if kind == ENHANCED_PACKET_BLOCK { order.u32(header, 0) } else { order.u16(header, 0).into() };
        let interface = self.interface(number)?;
        let length = order.u32(header, 12) as usize;
        if length > data.len() {
            return Err(TOO_SHORT);
        }
        let ticks = u64::from(order.u32(header, 4)) << 32 | u64::from(order.u32(header, 8));
        let frame = body_at + header.len()..body_at + header.len() + length;
        Ok(Record::new(bytes, frame, interface.link_type, interface.clock.nanos(ticks), interface.name))
    }

    fn simple_packet(&self, bytes: &[u8], body_at: usize, body: &[u8]) -> Result<Record, ReadError> {
        let (header, data) = body.split_first_chunk::<4>().ok_or(TOO_SHORT)?;
        let interface = self.interface(0)?;
        let length = (self.order.u32(header, 0) as usize).min(interface.snap_len).min(data.len());
        let frame = body_at + header.len()..body_at + header.len() + length;
        Ok(Record::new(bytes, frame, interface.link_type, Record::NO_TIME, interface.name))
    }

    #[inline(always)]
    fn interface(&self, number: u32) -> Result<&Interface, ReadError> {
        match self.interfaces.get(number as usize) {
            Some(interface) => Ok(interface),
            None => {
                Err(ReadError::Malformed("a packet names an interface that its section does not describe"))
            }
        }
    }

    fn add_interface(&mut self, body: &[u8], index: &mut Index) -> Result<(), ReadError> {
        const NAME: u16 = 2;
        const RESOLUTION: u16 = 9;
        const OFFSET: u16 = 14;
        let (header, option_bytes) = body.split_first_chunk::<8>().ok_or(TOO_SHORT)?;
        if self.interfaces.len() == MAX_INTERFACES {
            return Err(ReadError::Malformed("a section has more than the limit of 65,536 interfaces"));
        }
        let (mut name, mut resolution, mut offset_s) = (&[][..], 6, 0);
        for option in options(self.order, option_bytes) {
            match option {
                (NAME, value) => name = value,
                (RESOLUTION, &[value]) => resolution = value,
                (OFFSET, value) if value.len() == 8 => offset_s = self.order.u64(value, 0) as i64,
                _ => {}
            }
        }
        let link_type = LinkType(self.order.u16(header, 0));
        self.first_link_type.get_or_insert(link_type);
        let snap_len = match self.order.u32(header, 4) {
            0 => usize::MAX,
            limit => limit as usize,
        };
        let (name, clock) = (self.number_of(name, index), Clock::new(resolution, offset_s));
        self.interfaces.push(Interface { link_type, snap_len, clock, name, dropped: 0 });
        Ok(())
    }

    fn number_of(&mut self, name: &[u8], index: &mut Index) -> u16 {
        let mut name =
            saved::decode_bytes(&name[..name.len().min(MAX_NAME_LEN)]).trim_end_matches('\0').to_owned();
        if self.names.len() >= MAX_NAMES && !self.names.contains_key(&name) {
            name.clear();
        }
        let next = self.names.len() as u16;
        *self.names.entry(name).or_insert_with_key(|name| {
            index.new_interfaces.push(name.clone());
            next
        })
    }

    /// Statistics count from the start of the capture, and may come several times.
    fn note_drops(&mut self, body: &[u8]) {
        const BY_INTERFACE: u16 = 5;
        const BY_SYSTEM: u16 = 7;
        let order = self.order;
        let Some((header, option_bytes)) = body.split_first_chunk::<12>() else { return };
        let Some(interface) = self.interfaces.get_mut(order.u32(header, 0) as usize) else { return };
        let dropped = options(order, option_bytes)
            .filter(|(code, value)| matches!(*code, BY_INTERFACE | BY_SYSTEM) && value.len() == 8)
            .fold(0, |sum: u64, (_, value)| sum.saturating_add(order.u64(value, 0)));
        self.dropped = self.dropped.saturating_add(dropped.saturating_sub(interface.dropped));
        interface.dropped = interface.dropped.max(dropped);
    }
}

/// Codes and values, up to the end marker or the first option that does not fit.
fn options(order: Order, mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    iter::from_fn(move || {
        let (header, rest) = bytes.split_first_chunk::<4>()?;
        let (code, length) = (order.u16(header, 0), usize::from(order.u16(header, 2)));
        bytes = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some((code, rest.get(..length)?)).filter(|_| code != 0)
    })
}
