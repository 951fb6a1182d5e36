//! gzip, zstd and xz, recognised by content.

mod gzip;
mod xz;

use std::io::{self, BufReader, Cursor, Read};

use gzip::Gzip;
use xz::Xz;

/// Decompression may use a window of 128 MiB, enough for `xz -9`, `zstd -22` and `zstd --long`.
const MAX_WINDOW_LOG: u32 = 27;

/// A decoder discards the output of the call in which it finds damage, so each call is kept small: at most
/// 16 KiB, and at most 1/32 of the output so far.
fn max_step(produced: usize) -> usize {
    (produced / 32).clamp(24, 16 << 10)
}

/// The content of `source`, and whether it was compressed.
pub fn decompress<'a>(mut source: impl Read + 'a) -> io::Result<(Box<dyn Read + 'a>, bool)> {
    let mut magic = Vec::new();
    source.by_ref().take(6).read_to_end(&mut magic)?;
    let whole = Cursor::new(magic.clone()).chain(source);
    let buffered = |whole| BufReader::with_capacity(64 << 10, whole);
    let (format, decoder): (_, Box<dyn Read>) = match magic[..] {
        [0x1f, 0x8b, ..] => ("gzip", Box::new(Gzip::new(buffered(whole)))),
        // The second is a skippable frame, with which pzstd starts.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(buffered(whole))?;
            decoder.window_log_max(MAX_WINDOW_LOG)?;
            ("zstd", Box::new(decoder))
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0] => ("xz", Box::new(Xz::new(buffered(whole)))),
        _ => return Ok((Box::new(whole), false)),
    };
    Ok((Box::new(Decoder { format, decoder, produced: 0 }), true))
}

struct Decoder<'a> {
    format: &'static str,
    decoder: Box<dyn Read + 'a>,
    produced: usize,
}

impl Read for Decoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let step = buffer.len().min(max_step(self.produced));
        let length = self.decoder.read(&mut buffer[..step]).map_err(|error| explain(self.format, &error))?;
        self.produced += length;
        Ok(length)
    }
}

fn explain(format: &str, error: &io::Error) -> io::Error {
    // zstd tells its errors apart by their text alone.
    let is_over_limit = error.kind() == io::ErrorKind::OutOfMemory || error.to_string().contains("memory");
    let message = if is_over_limit {
        format!(
            "{format} would need more than the limit of 128 MiB to decompress it; \
             pipe it through `{format} -dc` into `rocemon replay -`"
        )
    } else {
        format!("{format} cannot decompress it ({error})")
    };
    io::Error::new(error.kind(), message)
}
