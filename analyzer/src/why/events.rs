//! Reading back what `--events` wrote, however it has been saved since.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::Note;
use crate::model::{Incident, Kind, Name, Timestamp};
use crate::source::file::decompress;
use crate::text::saved;

const MAX_LINE_LEN: u64 = 1 << 20;

/// `take` also gets the host that logged the incident. Returns a note if some lines held none.
pub fn read(path: &Path, mut take: impl FnMut(Incident, Option<Name>)) -> Result<Option<Note>> {
    let input: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut lines = as_utf8(input)?;
    let (mut line, mut has_incidents) = (Vec::new(), false);
    let (mut skipped, mut first_skipped) = (0, None);
    for number in 1_u64.. {
        line.clear();
        if lines.by_ref().take(MAX_LINE_LEN).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        ensure!(line.len() < MAX_LINE_LEN as usize, "line {number} is over 1 MiB, so this is no events file");
        let line = trimmed(&line);
        if let Some((incident, collector)) = parse_event(line) {
            has_incidents = true;
            take(incident, collector);
        } else if !line.is_empty() {
            skipped += 1;
            first_skipped.get_or_insert(number);
        }
    }
    let Some(number) = first_skipped else { return Ok(None) };
    ensure!(has_incidents, "line {number} is not an incident; expected what --events writes");
    Ok(Some(Note::LinesSkipped { path: path.to_owned(), lines: skipped, first: number }))
}

fn trimmed(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii()
}

/// Every field of an incident has a default, so any JSON object would pass for one without this.
#[derive(Deserialize)]
struct Essentials {
    #[serde(rename = "kind")]
    _kind: Kind,
    #[serde(rename = "time")]
    _time: Timestamp,
    collector: Option<Name>,
}

fn parse_event(line: &[u8]) -> Option<(Incident, Option<Name>)> {
    let Essentials { collector, .. } = serde_json::from_slice(line).ok()?;
    // No host's name is longer, and each is kept in memory.
    Some((serde_json::from_slice(line).ok()?, collector.filter(|name| (1..=255).contains(&name.len()))))
}

/// A file that went through a Windows shell is UTF-16. That is read whole; anything else is streamed.
fn as_utf8(input: impl Read + 'static) -> Result<Box<dyn BufRead>> {
    const MAX_UTF16_LEN: u64 = 64 << 20;
    let mut input = BufReader::new(decompress(input)?.0);
    match input.fill_buf()? {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', ..] => {
            let mut bytes = Vec::new();
            input.take(MAX_UTF16_LEN).read_to_end(&mut bytes)?;
            ensure!(
                bytes.len() < MAX_UTF16_LEN as usize,
                "a UTF-16 file is limited to 64 MiB; save it as UTF-8"
            );
            Ok(Box::new(io::Cursor::new(saved::decode(&bytes)?)))
        }
        _ => Ok(Box::new(input)),
    }
}

/// Whether a regular file is empty or starts as JSON does, which no capture format does.
pub fn is_events_file(path: &Path) -> bool {
    let start = || -> Result<Vec<u8>> {
        ensure!(path.is_file());
        let mut start = Vec::new();
        as_utf8(File::open(path)?)?.take(64).read_to_end(&mut start)?;
        Ok(start)
    };
    start().is_ok_and(|start| {
        let start = trimmed(&start);
        start.is_empty() || start.starts_with(b"{\"") || start.starts_with(b"{ ")
    })
}
