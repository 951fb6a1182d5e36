//! A job's logs, as launchers write them, read in constant memory.
//!
//! `lines` finds the lines with one of the `cues`, and `clean` and `wrapping` restore them. `record` takes each apart
//! and finds its row in `shapes`, and `meaning` makes an entry of it.

mod clean;
mod cues;
mod ends;
mod lines;
mod meaning;
mod pattern;
mod record;
mod shapes;
mod sniff;
mod status;
#[cfg(test)]
mod tests;
mod wrapping;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytes;
use memchr::{memchr_iter, memrchr2};
use rocemon_engine::diagnose::job_log::{Entry, JobLog, Place};
pub use sniff::{Content, content, starts_as_json};

use super::file::decompress;

/// A longer line is taken as several.
const BUFFER_LEN: usize = 1 << 20;
const MAX_LINE_LEN: usize = 64 << 10;

/// After an error, `log` has all that came before it.
pub fn read_file(path: &Path, log: &mut JobLog) -> Result<()> {
    let name = if path == "-" { "stdin".into() } else { path.to_string_lossy() };
    read(open_text(path).with_context(|| format!("cannot read {name}"))?, &name, log)
}

/// A file or stdin as UTF-8, even if it is compressed or in UTF-16.
pub fn open_text(path: &Path) -> io::Result<impl Read + use<>> {
    let input: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    as_text(input)
}

fn as_text<'a>(input: impl Read + 'a) -> io::Result<impl Read + 'a> {
    Ok(DecodeReaderBytes::new(decompress(input)?.0))
}

pub fn read(text: impl Read, name: &str, log: &mut JobLog) -> Result<()> {
    for_each_entry(text, name, |entry| log.add(entry))
}

fn for_each_entry(mut text: impl Read, name: &str, mut take: impl FnMut(Entry)) -> Result<()> {
    let (mut parser, mut context) = (record::Parser::default(), meaning::Context::default());
    let (mut buffer, mut first_line) = (Vec::with_capacity(BUFFER_LEN), 1);
    let file = Place { file: name.into(), ..Place::default() };
    loop {
        let room = BUFFER_LEN - buffer.len();
        let result = text.by_ref().take(room as u64).read_to_end(&mut buffer);
        let is_last = !matches!(result, Ok(length) if length == room);
        let whole_lines = memrchr2(b'\n', b'\r', &buffer).map_or(0, |last| last + 1);
        let end = match result {
            // A last line that damage has truncated could give half an address.
            Err(_) => whole_lines,
            Ok(_) if is_last || buffer.len() - whole_lines > MAX_LINE_LEN => buffer.len(),
            Ok(_) => lines::end_of_unwrapped(&buffer[..whole_lines]),
        };
        lines::for_each_with_cue(&buffer[..end], |line| {
            for record in parser.records(&line.text, line.is_redrawn) {
                let (time, uptime) = (record.time, record.uptime);
                let place = Place { line: first_line + line.newlines, time, uptime, ..file.clone() };
                for event in context.events(&record) {
                    take(Entry { place: place.clone(), writer: record.writer.clone(), event });
                }
            }
        });
        first_line += memchr_iter(b'\n', &buffer[..end]).count() as u64;
        buffer.drain(..end);
        if is_last {
            return result.map(drop).with_context(|| format!("cannot read {name} past line {first_line}"));
        }
    }
}
