//! Tells a log from a capture by its first bytes.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use memchr::memmem;
use rustix::pipe::{SpliceFlags, pipe, tee};

use super::clean::unwrap_json;
use super::cues::CUE;
use crate::source::file::is_capture;

/// Enough for a compressed block to yield something.
const PEEK_LEN: usize = 256 << 10;
const PIPEFS_MAGIC: u64 = 0x5049_5045;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Log,
    /// As a rank's error file often is.
    Blank,
    /// A capture, an events file, or something that cannot be read.
    Other,
}

/// What a file or a pipe from the shell holds, compressed or not. Nothing is taken from a pipe.
pub fn content(path: &Path) -> Content {
    let start = start_of(path);
    if start.trim_ascii().is_empty() {
        let is_short = path.metadata().is_ok_and(|file| file.is_file() && file.len() < PEEK_LEN as u64);
        if is_short { Content::Blank } else { Content::Other }
    } else if !is_capture(&start) && is_text(&start) && !could_be_events(start.trim_ascii()) {
        Content::Log
    } else {
        Content::Other
    }
}

/// A log has zeros where it was truncated while it was being written, and may have any bytes that a program printed.
/// Of random bytes, under a half are printable.
fn is_text(start: &[u8]) -> bool {
    let bytes = start.iter().filter(|&&byte| byte != 0).count();
    let characters = start.utf8_chunks().flat_map(|chunk| chunk.valid().chars());
    let printable =
        characters.filter(|it| !it.is_control() || it.is_whitespace() || "\x08\x1b".contains(*it));
    let long_cue = || CUE.find_iter(start).any(|cue| cue.len() >= "NCCL WARN".len());
    printable.map(char::len_utf8).sum::<usize>() * 4 >= bytes * 3 || long_cue()
}

pub fn starts_as_json(path: &Path) -> bool {
    let start = start_of(path);
    start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start).trim_ascii().starts_with(b"{")
}

fn start_of(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    if let Ok(bytes) = peek(path)
        && let Ok(text) = super::as_text(&bytes[..])
    {
        // Compressed data is truncated here, and what comes before the error is enough.
        let _ = text.take(PEEK_LEN as u64).read_to_end(&mut start);
    }
    start
}

/// A log may begin with JSON too: a program's settings, or every line if a log collector wrapped it.
fn could_be_events(start: &[u8]) -> bool {
    let mut lines =
        start.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    let has_incident =
        ["\"kind\"", "\"psn\""].iter().all(|key| memmem::find(start, key.as_bytes()).is_some());
    start.starts_with(b"{")
        && (has_incident || lines.all(|line| line.starts_with(b"{") && unwrap_json(line).is_none()))
}

fn peek(path: &Path) -> io::Result<Vec<u8>> {
    let file = if path == "-" {
        File::from(io::stdin().as_fd().try_clone_to_owned()?)
    } else if path.is_file() || rustix::fs::statfs(path)?.f_type as u64 == PIPEFS_MAGIC {
        File::open(path)?
    } else {
        // To open a named pipe and close it again would end its writer.
        return Ok(Vec::new());
    };
    let mut bytes = vec![0; PEEK_LEN];
    let length = if file.metadata()?.is_file() {
        file.read_at(&mut bytes, 0)?
    } else {
        let (copy, into_copy) = pipe()?;
        tee(&file, into_copy, PEEK_LEN, SpliceFlags::empty())?;
        File::from(copy).read(&mut bytes)?
    };
    bytes.truncate(length);
    Ok(bytes)
}
