//! A job's logs, as launchers write them, read in constant memory.

mod line;
mod nccl;
mod pattern;
mod pytorch;
mod sniff;
mod ucx;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;
use memchr::{memchr_iter, memchr2, memrchr2};
use rocemon_engine::diagnose::job_log::{JobLog, Place};
pub use sniff::{Content, content, starts_as_json};

/// A longer line is taken as several.
const BUFFER_LEN: usize = 1 << 20;
const MAX_LINE_LEN: usize = 64 << 10;

/// After an error, `log` has all that came before it.
pub fn read_file(path: &Path, log: &mut JobLog) -> Result<()> {
    let name = if path == "-" { "stdin".into() } else { path.to_string_lossy() };
    read(open_text(path).with_context(|| format!("cannot read {name}"))?, &name, log)
}

/// A file or stdin as UTF-8, even if it is gzipped or in UTF-16.
pub fn open_text(path: &Path) -> io::Result<impl Read + use<>> {
    let input: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    as_text(input)
}

fn as_text<'a>(mut input: impl Read + 'a) -> io::Result<impl Read + 'a> {
    let mut magic = Vec::new();
    input.by_ref().take(2).read_to_end(&mut magic)?;
    let is_gzip = magic == [0x1f, 0x8b];
    let whole = io::Cursor::new(magic).chain(input);
    let plain: Box<dyn Read + 'a> =
        if is_gzip { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) };
    Ok(DecodeReaderBytes::new(plain))
}

pub fn read(mut text: impl Read, name: &str, log: &mut JobLog) -> Result<()> {
    let mut place = Place { file: name.into(), line: 1, time: None };
    let mut buffer = Vec::with_capacity(BUFFER_LEN);
    loop {
        let room = BUFFER_LEN - buffer.len();
        let result = text.by_ref().take(room as u64).read_to_end(&mut buffer);
        let is_last = !matches!(result, Ok(length) if length == room);
        let whole_lines = memrchr2(b'\n', b'\r', &buffer).map_or(0, |last| last + 1);
        let is_rest_kept = !is_last && buffer.len() - whole_lines <= MAX_LINE_LEN;
        // A last line that damage has truncated could give half an address.
        let end = if is_rest_kept || result.is_err() { whole_lines } else { buffer.len() };
        for_each_marked_line(&buffer[..end], &mut place, |line, place| {
            line::parse(line, place, |entry| log.add(entry));
        });
        buffer.drain(..end);
        if is_last {
            return result.map(drop).with_context(|| format!("cannot read {name} past line {}", place.line));
        }
    }
}

/// Nearly all of a log is of no interest, so it is searched as a whole. A progress bar's `\r` ends a line too.
fn for_each_marked_line(mut text: &[u8], place: &mut Place, mut take: impl FnMut(&[u8], &Place)) {
    while let Some(marker) = line::MARKER.regex().find(text) {
        let start = memrchr2(b'\n', b'\r', &text[..marker.start()]).map_or(0, |before| before + 1);
        let end = memchr2(b'\n', b'\r', &text[start..]).map_or(text.len(), |length| start + length);
        place.line += memchr_iter(b'\n', &text[..start]).count() as u64;
        take(&text[start..end], place);
        text = &text[end..];
    }
    place.line += memchr_iter(b'\n', text).count() as u64;
}
