//! Reading back what `--events` wrote, however it has been saved since.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::model::{Incident, Kind, Timestamp};
use crate::text::{plural, saved};

const MAX_LINE_LEN: u64 = 1 << 20;

/// Returns a note for the user if some lines held no incident.
pub fn read(path: &Path, mut take: impl FnMut(Incident)) -> Result<Option<String>> {
    let input: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut lines = as_utf8(BufReader::new(input))?;
    let (mut line, mut has_incidents) = (Vec::new(), false);
    let (mut skipped, mut first_skipped) = (0, None);
    for number in 1_u64.. {
        line.clear();
        if lines.by_ref().take(MAX_LINE_LEN).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        ensure!(line.len() < MAX_LINE_LEN as usize, "line {number} is over 1 MiB, so this is no events file");
        let line = trimmed(&line);
        if let Some(incident) = parse_event(line) {
            has_incidents = true;
            take(incident);
        } else if !line.is_empty() {
            skipped += 1;
            first_skipped.get_or_insert(number);
        }
    }
    let Some(number) = first_skipped else { return Ok(None) };
    ensure!(has_incidents, "line {number} is not an incident; expected what --events writes");
    let (skipped, path) = (plural(skipped, "line"), path.display());
    Ok(Some(format!("Skipped {skipped} of {path} with no incident, the first being line {number}.")))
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
}

fn parse_event(line: &[u8]) -> Option<Incident> {
    serde_json::from_slice::<Essentials>(line).and_then(|_| serde_json::from_slice(line)).ok()
}

/// A file that went through a Windows shell is UTF-16. That is read whole; anything else is streamed.
fn as_utf8(mut input: impl BufRead + 'static) -> Result<Box<dyn BufRead>> {
    const MAX_UTF16_LEN: u64 = 64 << 20;
    match input.fill_buf()? {
        [0x1f, 0x8b, ..] => Ok(Box::new(BufReader::new(flate2::bufread::MultiGzDecoder::new(input)))),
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
        as_utf8(BufReader::new(File::open(path)?))?.take(64).read_to_end(&mut start)?;
        Ok(start)
    };
    start().is_ok_and(|start| {
        let start = trimmed(&start);
        start.is_empty() || start.starts_with(b"{\"") || start.starts_with(b"{ ")
    })
}
