#[cfg(test)]
mod seeds;
mod traffic;

use std::path::Path;
use std::sync::LazyLock;

use crate::host::azure::{kvp, shared_config};
use crate::model::{Address, Qpn};
use crate::names::{FlowEnds, Names, WorkerRules};
use crate::source::file::{Chunk, Reader};
use crate::text::saved;
use crate::{cli, config};
pub use traffic::{frames, setup};

/// A capture file, compressed or not. Wherever the chunks end, the frames must be the same; only damage to
/// compressed data may cost one way of reading a few more at the end.
pub fn captures(input: &[u8]) {
    let [(small, small_is_whole), (large, large_is_whole)] =
        [61, 8 << 10].map(|size| frame_digests(input, size));
    assert!(small.starts_with(&large) || large.starts_with(&small));
    assert!(small == large || !(small_is_whole && large_is_whole));
}

/// Also whether the file was read to its end without a problem.
fn frame_digests(input: &[u8], chunk_size: usize) -> (Vec<u32>, bool) {
    /// Beyond what the input fills as it is. A few bytes can decompress to gigabytes, which is slow and no fault.
    const MOST_CHUNKS: usize = 32;
    let (mut chunk, mut digests) = (Chunk::default(), Vec::new());
    let Ok(mut reader) = Reader::new(input, false) else { return (digests, false) };
    for _ in 0..MOST_CHUNKS + input.len() / chunk_size {
        let ending = reader.fill(&mut chunk, chunk_size);
        digests.extend(chunk.index.records.iter().map(|record| crc32fast::hash(record.data(&chunk.bytes))));
        if let Some(ending) = ending {
            return (digests, ending.problems.is_empty());
        }
    }
    (digests, false)
}

/// The first byte says which kind of file the rest is.
pub fn text_files(input: &[u8]) {
    static SETTINGS: LazyLock<Vec<clap::Arg>> = LazyLock::new(cli::settings);
    let Some((kind, bytes)) = input.split_first() else { return };
    match (kind % 4, saved::decode(bytes)) {
        (0, Ok(text)) => workers_file(&text),
        (1, Ok(text)) => drop(config::parse(&text, Path::new("/etc"), &SETTINGS)),
        (2, Ok(text)) => drop(shared_config::parse(&text)),
        _ => drop(kvp::parse(bytes)),
    }
}

fn workers_file(text: &str) {
    match WorkerRules::from_text(text) {
        Ok(rules) => {
            let (src, dst) = (Address::from(std::net::IpAddr::from([10, 0, 0, 1])), Address::from_lid(1));
            let flow = FlowEnds { src, dst, qpn: Qpn::new(0x81_0000), peer_qpn: None, pkey: 0xffff };
            assert!(!rules.sender(&flow).name.is_empty() && !rules.receiver(&flow).name.is_empty());
        }
        Err(error) => {
            let message = error.to_string();
            assert!(message.starts_with("line ") || message.contains("no worker"), "{message}");
        }
    }
}
