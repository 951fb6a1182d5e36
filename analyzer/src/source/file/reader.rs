//! One capture, from any source of bytes, a chunk at a time.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use super::chunk::{Chunk, Index};
use super::error::ReadError;
use super::mapping::Mapping;
use super::pcap::Pcap;
use super::pcapng::{self, Pcapng};
use super::{Ending, Problem, compression, other_formats};
use crate::text::plural;

/// How much of the start is needed to name any other format. On a pipe, we wait only for [`MAGIC_LEN`] bytes.
const SNIFF_LEN: usize = 512;
const MAGIC_LEN: usize = 12;

/// Small enough that the bytes are still in the core's cache when they are indexed.
const READ_LEN: usize = 128 << 10;

/// Mapping has a fixed cost, so it takes this many times as much at a time as reading does.
const MAPPED_FACTOR: usize = 8;

enum Format {
    Undecided,
    Pcap(Pcap),
    Pcapng(Pcapng),
}

pub struct Reader<'a> {
    source: Box<dyn Read + 'a>,
    compressed: bool,
    /// Frames from a pipe are passed on as they come, without waiting for a full chunk.
    is_pipe: bool,
    format: Format,
    /// The start of a record that the last chunk had no room for.
    partial_record: Vec<u8>,
    /// The offset of `partial_record` in the decompressed stream.
    offset: u64,
    frames: u64,
    any_link_known: bool,
}

impl<'a> Reader<'a> {
    pub fn new(source: impl Read + 'a, is_pipe: bool) -> Result<Self, Ending> {
        let (source, compressed) = compression::decompress(source).map_err(Ending::unreadable)?;
        Ok(Self {
            source,
            compressed,
            is_pipe,
            format: Format::Undecided,
            partial_record: Vec::new(),
            offset: 0,
            frames: 0,
            any_link_known: false,
        })
    }

    /// As [`Reader::fill`], by mapping `file`, which shares its position with the source. Returns how far it has moved
    /// that, or `None` where [`Reader::fill`] must go on: at the start, near the end, and at anything unusual.
    pub fn map(&mut self, mut file: &File, chunk: &mut Chunk, size: usize) -> Option<u64> {
        let (len, position) = (size * MAPPED_FACTOR, self.offset + self.partial_record.len() as u64);
        chunk.clear();
        if self.compressed || self.frames == 0 || file.metadata().ok()?.len() < self.offset + len as u64 {
            return None;
        }
        let (mapping, mut indexed) = (Mapping::new(file, self.offset, len)?, 0);
        // An error comes again when the record is read.
        let _ = self.index(&mapping, false, &mut indexed, &mut chunk.index);
        if indexed == 0 {
            return None;
        }
        chunk.mapping = Some(mapping);
        self.partial_record.clear();
        self.count(indexed, &chunk.index);
        file.seek(SeekFrom::Start(self.offset)).ok().map(|offset| offset.saturating_sub(position))
    }

    fn count(&mut self, indexed: usize, index: &Index) {
        self.offset += indexed as u64;
        self.frames += index.records.len() as u64;
        self.any_link_known =
            self.any_link_known || index.records.iter().any(|record| record.link().is_some());
    }

    /// Replaces what `chunk` holds with about `size` bytes more. Its frames are valid even if the capture ends.
    pub fn fill(&mut self, chunk: &mut Chunk, size: usize) -> Option<Ending> {
        chunk.clear();
        let mut filled = self.partial_record.len();
        chunk.buffer.resize(filled + size, 0);
        // Frees the memory that one huge record needed.
        chunk.buffer.shrink_to(4 * chunk.buffer.len());
        chunk.buffer[..filled].copy_from_slice(&self.partial_record);

        let mut indexed = 0;
        let more = self.read_and_index(chunk, &mut filled, &mut indexed);
        self.partial_record.clear();
        self.partial_record.extend(&chunk.buffer[indexed..filled]);
        self.count(indexed, &chunk.index);
        match more {
            Ok(true) => None,
            Ok(false) => Some(self.ending((!self.partial_record.is_empty()).then_some(ReadError::Truncated))),
            Err(error) => Some(self.ending(Some(error))),
        }
    }

    /// Returns whether there may be more to read.
    fn read_and_index(
        &mut self,
        chunk: &mut Chunk,
        filled: &mut usize,
        indexed: &mut usize,
    ) -> Result<bool, ReadError> {
        loop {
            let end = chunk.buffer.len().min(*filled + READ_LEN);
            let arrived = self.source.read(&mut chunk.buffer[*filled..end])?;
            *filled += arrived;
            self.index(&chunk.buffer[..*filled], arrived == 0, indexed, &mut chunk.index)?;
            let is_full = *filled == chunk.buffer.len();
            if arrived == 0 || (*indexed > 0 && (is_full || self.is_pipe)) {
                return Ok(arrived > 0);
            }
            if is_full {
                // One record is larger than the chunk. Growing only as data arrives keeps a bogus length cheap.
                chunk.buffer.resize(*filled + *filled / 2 + 1, 0);
            }
        }
    }

    fn index(
        &mut self,
        bytes: &[u8],
        ended: bool,
        at: &mut usize,
        index: &mut Index,
    ) -> Result<(), ReadError> {
        match &mut self.format {
            Format::Pcap(pcap) => pcap.index(bytes, at, index),
            Format::Pcapng(pcapng) => pcapng.index(bytes, at, index),
            Format::Undecided => {
                let format = match bytes.first_chunk() {
                    Some(&pcapng::MAGIC) => Some(Format::Pcapng(Pcapng::default())),
                    magic => magic.and_then(Pcap::recognise).map(Format::Pcap),
                };
                let enough = if self.is_pipe { MAGIC_LEN } else { SNIFF_LEN };
                if format.is_none() && !ended && bytes.len() < enough {
                    return Ok(());
                }
                self.format = format.ok_or_else(|| ReadError::NotACapture(other_formats::describe(bytes)))?;
                self.index(bytes, ended, at, index)
            }
        }
    }

    fn ending(&self, error: Option<ReadError>) -> Ending {
        let (link_type, dropped) = match &self.format {
            Format::Undecided => (None, 0),
            Format::Pcap(pcap) => (pcap.link_type, 0),
            Format::Pcapng(pcapng) => (pcapng.first_link_type, pcapng.dropped),
        };
        if let Some(link_type) = link_type.filter(|_| self.frames > 0 && !self.any_link_known) {
            return Ending::unreadable(ReadError::UnknownLink(link_type));
        }
        let mut problems = match error {
            Some(error) if self.offset == 0 => return Ending::unreadable(error),
            Some(error) => vec![self.locate(&error)],
            None => Vec::new(),
        };
        if dropped > 0 {
            let message =
                format!("the program that captured it says it dropped {}", plural(dropped, "frame"));
            problems.push(Problem { message, damage: false });
        }
        Ending { problems, unreadable: false }
    }

    fn locate(&self, error: &ReadError) -> Problem {
        let within = if self.compressed { " of the decompressed data" } else { "" };
        let place = format!("at offset {}{within}", self.offset);
        let kept = format!("the report covers the {} before it", plural(self.frames, "frame"));
        let message = match error {
            ReadError::Truncated => format!("truncated {place} (or still being written); {kept}"),
            _ => format!("damaged {place}: {error}; {kept}. Copy or capture it again for the rest"),
        };
        Problem { message, damage: !matches!(error, ReadError::Truncated) }
    }
}
