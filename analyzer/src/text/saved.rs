//! Text files as people and their editors save them.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

const MAX_FILE_LEN: u64 = 16 << 20;

/// Reads and [`decode`]s a file of at most 16 MiB. Errors name the file.
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_LEN + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= MAX_FILE_LEN, "{} is larger than the limit of 16 MiB", path.display());
    decode(&bytes).with_context(|| path.display().to_string())
}

/// UTF-8 or UTF-16, with or without a byte order mark, or else Windows-1252.
pub fn decode_bytes(bytes: &[u8]) -> Cow<'_, str> {
    // `decode` follows a byte order mark. Without one it needs to be told, and no crate's guess is the same
    // for every file that earlier releases accepted.
    let without_mark = match bytes {
        [1..=255, 0, 1..=255, 0, ..] => UTF_16LE,
        [0, 1..=255, 0, 1..=255, ..] => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    };
    without_mark.decode(bytes).0
}

/// Decodes a whole file. Any line ending becomes `\n`, and the invisible characters that come with pasted text
/// are removed. Line numbers stay as the editor shows them.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let text = decode_bytes(bytes);
    let text = text.trim_end_matches(['\0', '\x1a']);
    ensure!(
        !text.contains('\0'),
        "this is not a text file; save a spreadsheet as CSV, and other text as UTF-8"
    );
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
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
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
        assert!(decode(b"PK\x03\x04\x14\0\x06\0...").unwrap_err().to_string().contains("CSV"));
        assert!(decode(b"\xd4\xc3\xb2\xa1\x02\0\x04\0\x01").is_err());
        assert!(read(Path::new("/dev/zero")).unwrap_err().to_string().contains("16 MiB"));
    }
}
