//! An input that is being read, as the analysis thread sees it: chunks arrive from its reader thread.

use std::ops::Range;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{io, mem, thread};

use foldhash::HashMap;

use super::batch::{Batch, Run};
use super::chunk::Chunk;
use super::input::{Input, ReaderMessage};
use super::mapping::Mapping;
use super::{Ending, Problem};
use crate::model::Timestamp;

/// How many chunks are passed back and forth between a reader thread and the analysis.
const CHUNKS: usize = 4;
const MAX_CHUNK_LEN: u64 = 1 << 20;
const MIN_CHUNK_LEN: u64 = 16 << 10;

pub struct OpenInput {
    pub source: Input,
    chunk: Chunk,
    /// The next record of `chunk`.
    pub position: usize,
    chunk_size: usize,
    /// The bytes of the input that `chunk` was made from.
    chunk_source: Range<u64>,
    /// From the input's own interface numbers to those of [`Interfaces`].
    interfaces: Vec<u32>,
    /// Since when it has had no frames ready.
    pub idle_since: Option<Instant>,
    full: Receiver<ReaderMessage>,
    empty: Sender<(Chunk, usize)>,
}

/// The names of all inputs' interfaces, each once.
#[derive(Default)]
pub struct Interfaces {
    pub names: Vec<String>,
    numbers: HashMap<String, u32>,
}

impl Interfaces {
    fn number_of(&mut self, name: &str) -> u32 {
        *self.numbers.entry(name.to_owned()).or_insert_with(|| {
            self.names.push(name.to_owned());
            self.names.len() as u32 - 1
        })
    }
}

impl OpenInput {
    /// The more other inputs are open, the smaller its chunks, so that hundreds of inputs fit in memory.
    pub fn start(input: Input, others: usize) -> io::Result<Self> {
        let share = MAX_CHUNK_LEN / (others as u64 + 1).next_power_of_two();
        let chunk_size = input.size.unwrap_or(u64::MAX).min(share).max(MIN_CHUNK_LEN) as usize;
        let (empty, empty_chunks) = mpsc::channel();
        let (messages, full) = mpsc::channel();
        for _ in 1..CHUNKS {
            let _ = empty.send((Chunk::default(), chunk_size));
        }
        let own = input.clone();
        // Never joined: it may be blocked on a pipe for ever.
        let reading = move || own.read_chunks(&empty_chunks, &messages);
        thread::Builder::new().name("reader".to_owned()).spawn(reading)?;
        let (chunk, chunk_source, interfaces) = Default::default();
        Ok(Self {
            source: input,
            chunk,
            position: 0,
            chunk_size,
            chunk_source,
            interfaces,
            idle_since: None,
            full,
            empty,
        })
    }

    /// How many records the current chunk has.
    pub fn len(&self) -> usize {
        self.chunk.index.records.len()
    }

    pub fn is_drained(&self) -> bool {
        self.position == self.len()
    }

    #[inline(always)]
    pub fn merge_time(&self, position: usize) -> Timestamp {
        self.chunk.index.merge_time(position)
    }

    pub fn frames(&self, positions: Range<usize>) -> Batch<'_> {
        let records = &self.chunk.index.records[positions];
        Batch::Run(Run { records, bytes: self.chunk.bytes(), interfaces: &self.interfaces })
    }

    /// About how many of the input's bytes lie before the next record.
    pub fn bytes_passed(&self) -> u64 {
        let Range { start, end } = self.chunk_source;
        let left = (end - start) * (self.len() - self.position) as u64;
        end - left.checked_div(self.len() as u64).unwrap_or(0)
    }

    /// How it ends, if its file has lost the bytes that were to come next.
    pub fn check_for_shrinking(&self) -> Option<Ending> {
        let message = "it shrank while it was read; the report covers the frames before that. Analyse a copy";
        let has_shrunk = self.chunk.mapping.as_ref().is_some_and(Mapping::has_shrunk);
        has_shrunk.then(|| Ending {
            problems: vec![Problem { message: message.to_owned(), damage: false }],
            unreadable: false,
        })
    }

    /// Swaps a drained chunk for the next, if one comes within `timeout`. The new chunk may be empty too.
    pub fn refill(&mut self, timeout: Duration, interfaces: &mut Interfaces) -> Option<Ending> {
        match self.full.recv_timeout(timeout) {
            Ok(ReaderMessage::Chunk(chunk, bytes_read)) => {
                for name in &chunk.index.new_interfaces {
                    let name = if name.is_empty() { &self.source.name } else { name };
                    self.interfaces.push(interfaces.number_of(name));
                }
                let _ = self.empty.send((mem::replace(&mut self.chunk, chunk), self.chunk_size));
                (self.position, self.chunk_source) = (0, self.chunk_source.end..bytes_read);
                if !self.is_drained() {
                    self.idle_since = None;
                }
                None
            }
            Ok(ReaderMessage::End(ending)) => Some(ending),
            Err(RecvTimeoutError::Timeout) => {
                self.idle_since.get_or_insert_with(Instant::now);
                None
            }
            Err(RecvTimeoutError::Disconnected) => {
                Some(Ending::unreadable("its reader stopped unexpectedly"))
            }
        }
    }
}
