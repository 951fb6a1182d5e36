#[cfg(test)]
mod seeds;

use crate::analysis::workers::WorkerRules;
use crate::source::file::{Chunk, Reader};
use crate::text::saved;

pub fn frames(_: &[u8]) {}
pub fn setup(_: &[u8]) {}

/// A capture file, compressed or not. However it is cut into chunks, it must give the same frames.
pub fn captures(input: &[u8]) {
    assert_eq!(digest_of_frames(input, 61), digest_of_frames(input, 8 << 10));
}

fn digest_of_frames(input: &[u8], chunk_size: usize) -> Option<u32> {
    let (mut reader, mut chunk) = (Reader::new(input, false).ok()?, Chunk::default());
    let mut digest = crc32fast::Hasher::new();
    loop {
        let ending = reader.fill(&mut chunk, chunk_size);
        for record in &chunk.index.records { digest.update(record.data(&chunk.bytes)); }
        if ending.is_some() { return Some(digest.finalize()); }
    }
}

pub fn text_files(input: &[u8]) {
    if let Ok(text) = saved::decode(input) { let _ = WorkerRules::from_text(&text); }
}
