//! One file or pipe, and the thread that reads it.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SendError, Sender};

use rustix::event::{PollFd, PollFlags, poll};

use super::Ending;
use super::chunk::Chunk;
use super::reader::Reader;
use crate::model::Timestamp;
use crate::text::safe;

#[derive(Clone)]
pub struct Input {
    path: PathBuf,
    pub name: String,
    /// Device and inode.
    pub identity: (u64, u64),
    /// `None` for a pipe.
    pub size: Option<u64>,
    /// The time of its first frame. The input need not be opened before the merge gets there.
    pub start: Timestamp,
}

/// What the reading thread sends.
pub enum ReaderMessage {
    /// With how many of the input's bytes had been read by its end.
    Chunk(Chunk, u64),
    End(Ending),
}

impl Input {
    pub fn name_of(path: &Path) -> String {
        if is_stdin(path) { "stdin".to_owned() } else { safe(&path.to_string_lossy()).into_owned() }
    }

    /// Reads the start of a file. A pipe is not opened yet, since even that may block.
    pub fn examine(path: &Path) -> Result<Self, Ending> {
        let metadata = metadata_of(path).map_err(Ending::unreadable)?;
        if metadata.is_dir() {
            return Err(Ending::unreadable("this is a directory; name the captures in it, as in DIR/*.pcap"));
        } else if is_stdin(path) && io::stdin().is_terminal() {
            return Err(Ending::unreadable("this is a terminal; pipe a capture in, or name a file"));
        }
        // `/dev/stdin` may be a regular file, and reading that twice is harmless; `-` shares its position.
        let size = (metadata.is_file() && !is_stdin(path)).then_some(metadata.len());
        let (name, identity) = (Self::name_of(path), (metadata.dev(), metadata.ino()));
        let mut input = Self { path: path.to_owned(), name, identity, size, start: Timestamp::default() };
        if size.is_some() {
            input.start = input.first_time()?;
        }
        Ok(input)
    }

    fn first_time(&self) -> Result<Timestamp, Ending> {
        const STEP: usize = 32 << 10;
        const MAX_STEPS: usize = 32;
        let (mut reader, _) = self.reader(Arc::default())?;
        let mut chunk = Chunk::default();
        for _ in 0..MAX_STEPS {
            match reader.fill(&mut chunk, STEP) {
                Some(ending) if ending.unreadable => return Err(ending),
                _ if !chunk.index.records.is_empty() => return Ok(chunk.index.merge_time(0)),
                Some(_) => break,
                None => {}
            }
        }
        Ok(Timestamp::default())
    }

    /// Also returns the file that it reads.
    fn reader(&self, bytes_read: Arc<AtomicU64>) -> Result<(Reader<'static>, Arc<File>), Ending> {
        let file = if is_stdin(&self.path) { stdin() } else { File::open(&self.path) };
        let file = Arc::new(file.map_err(Ending::unreadable)?);
        if self.size.is_none() {
            // With a larger pipe, tcpdump drops less while we are busy. It is harmless if this is refused.
            let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
        }
        Ok((Reader::new(Source { file: file.clone(), bytes_read }, self.size.is_none())?, file))
    }

    /// Fills each empty chunk to the size that comes with it, until the input or the analysis ends.
    pub fn read_chunks(
        &self,
        empty: &Receiver<(Chunk, usize)>,
        full: &Sender<ReaderMessage>,
    ) -> Result<(), SendError<ReaderMessage>> {
        let bytes_read = Arc::<AtomicU64>::default();
        let (mut reader, file) = match self.reader(bytes_read.clone()) {
            Ok(reader) => reader,
            Err(ending) => return full.send(ReaderMessage::End(ending)),
        };
        for (mut chunk, size) in empty {
            let mapped = self.size.and_then(|_| reader.map(&file, &mut chunk, size));
            bytes_read.fetch_add(mapped.unwrap_or(0), Ordering::Relaxed);
            let ending = if mapped.is_some() { None } else { reader.fill(&mut chunk, size) };
            full.send(ReaderMessage::Chunk(chunk, bytes_read.load(Ordering::Relaxed)))?;
            if let Some(ending) = ending {
                return full.send(ReaderMessage::End(ending));
            }
        }
        Ok(())
    }
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Without the standard library's buffer and lock.
fn stdin() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

fn metadata_of(path: &Path) -> io::Result<Metadata> {
    if is_stdin(path) { stdin()?.metadata() } else { path.metadata() }
}

/// Counts the bytes that it reads. It retries after a signal, and on a pipe that was left non-blocking.
struct Source {
    file: Arc<File>,
    bytes_read: Arc<AtomicU64>,
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.file.read(buffer) {
                Ok(length) => {
                    self.bytes_read.fetch_add(length as u64, Ordering::Relaxed);
                    return Ok(length);
                }
                Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {
                    let _ = poll(&mut [PollFd::new(&self.file, PollFlags::IN)], None);
                }
                Err(error) => return Err(error),
            }
        }
    }
}
