//! The bodies of the targets in `fuzz/`.

#[cfg(test)]
mod fuzz_seeds;
mod traffic;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use rocemon::internal::{self, Chunk, FlowEnds, LogReport, Names, Reader, WorkerRules};
use rocemon_engine::diagnose::job_log::JobLog;
use rocemon_engine::model::{Address, Qpn};
pub use traffic::{frames, setup, sflow};

/// Runs a target on the inputs that fuzzing starts from. `cargo xtask fuzz` runs the tests named `fuzz_seeds`
/// with a folder to save those inputs in.
pub fn run_seeds(name: &str, target: fn(&[u8]), seeds: &[Vec<u8>]) {
    let corpus = std::env::var_os("ROCEMON_FUZZ_CORPUS").map(|corpora| Path::new(&corpora).join(name));
    for (number, seed) in seeds.iter().enumerate() {
        target(seed);
        if let Some(corpus) = &corpus {
            fs::create_dir_all(corpus).unwrap();
            fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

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
    const MAX_CHUNKS: usize = 32;
    let (mut chunk, mut digests) = (Chunk::default(), Vec::new());
    let Ok(mut reader) = Reader::new(input, false) else { return (digests, false) };
    for _ in 0..MAX_CHUNKS + input.len() / chunk_size {
        let ending = reader.fill(&mut chunk, chunk_size);
        digests.extend(
            chunk.index.records.iter().map(|record| crc32fast::hash(record.data(chunk.bytes()).unwrap())),
        );
        if let Some(ending) = ending {
            return (digests, ending.problems.is_empty());
        }
    }
    (digests, false)
}

/// The first byte says which kind of file the rest is.
pub fn text_files(input: &[u8]) {
    static SETTINGS: LazyLock<Vec<clap::Arg>> = LazyLock::new(internal::settings);
    let Some((kind, bytes)) = input.split_first() else { return };
    match (kind % 4, internal::decode_text(bytes)) {
        (0, Ok(text)) => workers_file(&text),
        (1, Ok(text)) => drop(internal::parse_settings(&text, Path::new("/etc"), &SETTINGS)),
        (2, Ok(text)) => drop(internal::parse_shared_config(&text)),
        _ => drop(internal::parse_kvp(bytes)),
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

/// A job's logs, with a form feed between one file and the next.
pub fn job_logs(input: &[u8]) {
    let mut log = JobLog::default();
    for (number, file) in input.split(|&byte| byte == 0x0c).enumerate() {
        internal::read_job_log(file, &number.to_string(), &mut log).unwrap();
    }
    let conclusion = log.conclude(&|address| Some(format!("gpu-{}", address.octets()[15] % 8).into()));
    assert_eq!(conclusion.first.is_some(), conclusion.errors + conclusion.after_effects > 0);
    let report = LogReport::new(conclusion);
    assert!(report.headline.ends_with('.') && serde_json::to_string(&report).is_ok());
}
