//! Text files as people and their editors save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

const LARGEST: u64 = 16 << 20;

/// Reads and [`decode`]s a file of at most 16 MiB. Errors name the file.
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= LARGEST, "{} is larger than the limit of 16 MiB", path.display());
    decode(&bytes).with_context(|| path.display().to_string())
}

/// UTF-8 or UTF-16 with or without a byte order mark, or else Windows-1252; any line ending becomes `\n`, and
/// the invisible characters that come with pasted text go. Line numbers stay as the editor shows them.
pub fn decode(bytes: &[u8]) -> Result<String> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        bail!("this is a spreadsheet or an archive, not text; save it as CSV or plain text");
    }
    let (text, ..) = guess_encoding(bytes).decode(bytes);
    let text = text.trim_end_matches(['\0', '\x1a']);
    ensure!(!text.contains('\0'), "this is not a text file; save it as UTF-8");
    let unix = text.replace("\r\r\n", "\n").replace("\r\n", "\n");
    let plain = unix.chars().filter_map(|character| match character {
        '\r' => Some('\n'),
        '\u{a0}' | '\u{202f}' => Some(' '),
        '\u{feff}' | '\u{200b}' | '\u{200e}' | '\u{200f}' => None,
        other => Some(other),
    });
    Ok(plain.collect())
}

/// The line, counting from 1, that holds a byte offset.
pub fn line_at(text: &str, offset: usize) -> usize {
    Lines::of(text).at(offset)
}

/// Where a text's lines end, for a reader that needs the line of many offsets.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(end, _)| end).collect())
    }

    pub fn at(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|&end| end < offset)
    }
}

/// A byte order mark, where there is one, overrides this when decoding.
fn guess_encoding(bytes: &[u8]) -> &'static Encoding {
    match bytes {
        [1..=255, 0, 1..=255, 0, ..] => UTF_16LE,
        [0, 1..=255, 0, 1..=255, ..] => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "10.0.0.1 réseau\n10.0.0.2 b\n";

    fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(bytes).collect()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_text() {
        let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
        let saved = [
            windows.clone().into_bytes(),
            utf16(&windows, u16::to_le_bytes),
            utf16(&windows, u16::to_be_bytes),
            utf16(CLEAN, u16::to_le_bytes),
            utf16(CLEAN, u16::to_be_bytes),
            CLEAN.replace('\n', "\r").replace(' ', "\u{a0}").into_bytes(),
            b"10.0.0.1 r\xe9seau\n10.0.0.2 b\n\x1a".to_vec(),
        ];
        for bytes in saved {
            assert_eq!(decode(&bytes).unwrap(), CLEAN, "{bytes:?}");
        }
    }

    #[test]
    fn what_is_not_text_is_refused() {
        assert!(decode(b"PK\x03\x04...").unwrap_err().to_string().contains("CSV"));
        assert!(decode(b"\xd4\xc3\xb2\xa1\x02\0\x04\0\x01").is_err());
        assert!(read(Path::new("/dev/zero")).unwrap_err().to_string().contains("16 MiB"));
    }
}
