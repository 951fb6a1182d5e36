//! One capture, from any source of bytes, a chunk at a time.

use std::io::Read;

use super::chunk::{Chunk, Index};
use super::fault::Fault;
use super::pcap::Pcap;
use super::pcapng::{self, Pcapng};
use super::{Ending, Problem, compression, foreign};
use crate::text::plural;

/// Enough of the start to name any other format. A pipe is not kept waiting for more than a magic number.
const TELLING_LEN: usize = 512;
const MAGIC_LEN: usize = 12;

/// Little enough to be still in the core's own cache when it is indexed.
const READ_LEN: usize = 128 << 10;

enum Format {
    Undecided,
    Pcap(Pcap),
    Pcapng(Pcapng),
}

pub struct Reader<'a> {
    source: Box<dyn Read + 'a>,
    compressed: bool,
    /// Hand over frames as they come, rather than wait for a full chunk.
    prompt: bool,
    format: Format,
    /// The start of a record that the last chunk had no room for.
    carried: Vec<u8>,
    /// Of `carried`, in the decompressed stream.
    offset: u64,
    frames: u64,
    any_link_known: bool,
}

impl<'a> Reader<'a> {
    pub fn new(source: impl Read + 'a, prompt: bool) -> Result<Self, Ending> {
        let (source, compressed) = compression::decompress(source).map_err(Ending::unreadable)?;
        Ok(Self {
            source,
            compressed,
            prompt,
            format: Format::Undecided,
            carried: Vec::new(),
            offset: 0,
            frames: 0,
            any_link_known: false,
        })
    }

    /// Replaces what `chunk` holds with about `size` bytes more. Its frames are good even when an ending comes too.
    pub fn fill(&mut self, chunk: &mut Chunk, size: usize) -> Option<Ending> {
        chunk.index.records.clear();
        chunk.index.new_interfaces.clear();
        let mut filled = self.carried.len();
        chunk.bytes.resize(filled + size, 0);
        // Gives back what one huge record took.
        chunk.bytes.shrink_to(4 * chunk.bytes.len());
        chunk.bytes[..filled].copy_from_slice(&self.carried);

        let mut indexed = 0;
        let more = self.read_and_index(chunk, &mut filled, &mut indexed);
        self.carried.clear();
        self.carried.extend(&chunk.bytes[indexed..filled]);
        self.offset += indexed as u64;
        self.frames += chunk.index.records.len() as u64;
        self.any_link_known =
            self.any_link_known || chunk.index.records.iter().any(|record| record.link.is_some());
        match more {
            Ok(true) => None,
            Ok(false) => Some(self.ending((!self.carried.is_empty()).then_some(Fault::Cut))),
            Err(fault) => Some(self.ending(Some(fault))),
        }
    }

    /// Whether there may be more.
    fn read_and_index(
        &mut self,
        chunk: &mut Chunk,
        filled: &mut usize,
        indexed: &mut usize,
    ) -> Result<bool, Fault> {
        loop {
            let end = chunk.bytes.len().min(*filled + READ_LEN);
            let arrived = self.source.read(&mut chunk.bytes[*filled..end])?;
            *filled += arrived;
            self.index(&chunk.bytes[..*filled], arrived == 0, indexed, &mut chunk.index)?;
            let is_full = *filled == chunk.bytes.len();
            if arrived == 0 || (*indexed > 0 && (is_full || self.prompt)) {
                return Ok(arrived > 0);
            }
            if is_full {
                // One record is larger than the chunk. Growing with the data keeps a false claim cheap.
                chunk.bytes.resize(*filled + *filled / 2 + 1, 0);
            }
        }
    }

    fn index(&mut self, bytes: &[u8], ended: bool, at: &mut usize, index: &mut Index) -> Result<(), Fault> {
        match &mut self.format {
            Format::Pcap(pcap) => pcap.index(bytes, at, index),
            Format::Pcapng(pcapng) => pcapng.index(bytes, at, index),
            Format::Undecided => {
                let format = match bytes.first_chunk() {
                    Some(&pcapng::MAGIC) => Some(Format::Pcapng(Pcapng::default())),
                    magic => magic.and_then(Pcap::recognise).map(Format::Pcap),
                };
                let enough = if self.prompt { MAGIC_LEN } else { TELLING_LEN };
                if format.is_none() && !ended && bytes.len() < enough {
                    return Ok(());
                }
                self.format = format.ok_or_else(|| Fault::NotACapture(foreign::describe(bytes)))?;
                self.index(bytes, ended, at, index)
            }
        }
    }

    fn ending(&self, fault: Option<Fault>) -> Ending {
        let (link_type, dropped) = match &self.format {
            Format::Undecided => (None, 0),
            Format::Pcap(pcap) => (pcap.link_type, 0),
            Format::Pcapng(pcapng) => (pcapng.first_link_type, pcapng.dropped),
        };
        if let Some(link_type) = link_type.filter(|_| self.frames > 0 && !self.any_link_known) {
            return Ending::unreadable(Fault::UnknownLink(link_type));
        }
        let mut problems = match fault {
            Some(fault) if self.offset == 0 => return Ending::unreadable(fault),
            Some(fault) => vec![self.locate(&fault)],
            None => Vec::new(),
        };
        if dropped > 0 {
            let message =
                format!("the program that captured it says it dropped {}", plural(dropped, "frame"));
            problems.push(Problem { message, damage: false });
        }
        Ending { problems, unreadable: false }
    }

    fn locate(&self, fault: &Fault) -> Problem {
        let within = if self.compressed { " of the decompressed data" } else { "" };
        let place = format!("at offset {}{within}", self.offset);
        let kept = format!("the report covers the {} before it", plural(self.frames, "frame"));
        let message = match fault {
            Fault::Cut => format!("cut short {place} (truncated, or still being written); {kept}"),
            _ => format!("damaged {place}: {fault}; {kept}. Copy or capture it again for the rest"),
        };
        Problem { message, damage: !matches!(fault, Fault::Cut) }
    }
}
