//! The classic pcap format. Real files break its rules on lengths and fractions, so only nonsense is refused.
//!
//! pcap-file is not used here. It does not know the "modified" format, and even its raw parser makes indexing
//! take 60% more instructions, because it is not inlined.

use super::chunk::{Index, Record};
use super::error::{MAX_RECORD_LEN, ReadError};
use super::link::LinkType;
use super::order::Order;
use crate::source::prefetch::prefetch;

const FILE_HEADER_LEN: usize = 24;

/// A record may be longer than its wire length up to this size, because some tools add a header to each frame
/// and do not update that field. No jumbo frame is this long.
const MAX_OVERLONG_LEN: usize = 16 << 10;

const PREFETCHED_RECORDS: usize = 24;

pub struct Pcap {
    order: Order,
    nanos_per_tick: u64,
    record_header_len: usize,
    /// Known once the file header has been read.
    pub link_type: Option<LinkType>,
}

impl Pcap {
    pub fn recognise(magic: &[u8; 4]) -> Option<Self> {
        Order::BOTH.into_iter().find_map(|order| {
            let (nanos_per_tick, record_header_len) = match order.u32(magic, 0) {
                0xa1b2_c3d4 => (1000, 16),
                0xa1b2_3c4d => (1, 16),
                // The "modified" format of some routers' tcpdump.
                0xa1b2_cd34 => (1000, 24),
                _ => return None,
            };
            Some(Self { order, nanos_per_tick, record_header_len, link_type: None })
        })
    }

    /// Indexes the whole records from `at` on, and leaves `at` on the first that is incomplete or bad.
    pub fn index(&mut self, bytes: &[u8], at: &mut usize, index: &mut Index) -> Result<(), ReadError> {
        let Some(link_type) = self.link_type else { return self.start(bytes, at, index) };
        let order = self.order;
        while let Some(header) = bytes[*at..].first_chunk::<16>() {
            let length = order.u32(header, 8) as usize;
            if length == 0 || length > MAX_OVERLONG_LEN {
                self.check_unusual(header)?;
            }
            let start = *at + self.record_header_len;
            if start + length > bytes.len() {
                break;
            }
            // The records that follow are most likely as long as this one.
            let ahead = *at + PREFETCHED_RECORDS * (self.record_header_len + length);
            prefetch(bytes, ahead);
            prefetch(bytes, ahead + 64);
            let nanos = u64::from(order.u32(header, 0)) * 1_000_000_000
                + u64::from(order.u32(header, 4)) * self.nanos_per_tick;
            index.records.push(Record::new(bytes, start..start + length, link_type, nanos, 0));
            *at = start + length;
        }
        Ok(())
    }

    fn start(&mut self, bytes: &[u8], at: &mut usize, index: &mut Index) -> Result<(), ReadError> {
        let Some(header) = bytes.first_chunk::<FILE_HEADER_LEN>() else { return Ok(()) };
        // The upper half holds flags about the frame check sequence.
        let link_type = LinkType(self.order.u32(header, 20) as u16);
        if !link_type.is_known() {
            return Err(ReadError::UnknownLink(link_type));
        }
        self.link_type = Some(link_type);
        index.new_interfaces.push(String::new());
        *at = FILE_HEADER_LEN;
        self.index(bytes, at, index)
    }

    /// Finds damage in the header of a record, without waiting for all the bytes that it claims.
    #[cold]
    fn check_unusual(&self, header: &[u8; 16]) -> Result<(), ReadError> {
        let (length, wire_len) = (self.order.u32(header, 8) as usize, self.order.u32(header, 12) as usize);
        if length > MAX_RECORD_LEN {
            Err(ReadError::Oversized(length))
        } else if length > wire_len {
            Err(ReadError::Malformed("a record claims more bytes than its frame had"))
        } else if header == &[0; 16] {
            Err(ReadError::Malformed("there are zeros where a record should start"))
        } else {
            Ok(())
        }
    }
}
