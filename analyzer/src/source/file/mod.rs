//! Capture files and pipes, as one stream of frames in order of time.
//!
//! Each input has a thread (`input`) that reads, decompresses (`compression`) and indexes (`reader`, `pcap`,
//! `pcapng`, `link`) a few buffers that it passes to the analysis and gets back. Frames are borrowed from
//! those buffers. A large plain file is mapped (`mapping`) a buffer at a time. One that shrinks merely ends early.

mod batch;
mod chunk;
mod compression;
mod error;
mod input;
mod link;
mod mapping;
mod merge;
mod open_input;
mod order;
mod other_formats;
mod pcap;
mod pcapng;
mod reader;
#[cfg(test)]
mod tests;

pub use batch::{Batch, Frame, Frames};
pub use chunk::Chunk;
pub use compression::decompress;
pub use merge::Captures;
pub use reader::Reader;

/// Whether these first bytes, after any decompression, are those of a pcap or pcapng capture.
pub fn is_capture(start: &[u8]) -> bool {
    start.first_chunk().is_some_and(|magic| *magic == pcapng::MAGIC || pcap::Pcap::recognise(magic).is_some())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Call again.
    More,
    /// A pipe had nothing for the whole of `timeout`.
    Waiting,
    Ended,
}

/// Something wrong with an input. The message names the file, the offset and the fix.
#[derive(Clone, Debug)]
pub struct Problem {
    pub message: String,
    /// Whether it calls for exit status 2. A truncated last record does not.
    pub damage: bool,
}

/// How a capture ended. The messages do not include the file's name.
#[derive(Debug, Default)]
pub struct Ending {
    pub problems: Vec<Problem>,
    /// It was no capture that rocemon can read at all.
    pub unreadable: bool,
}

impl Ending {
    pub fn unreadable(why: impl ToString) -> Self {
        Self { problems: vec![Problem { message: why.to_string(), damage: true }], unreadable: true }
    }
}
