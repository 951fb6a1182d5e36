mod bad_input;
mod build;
mod formats;
mod merging;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::{Captures, Problem, Status};

/// A frame's time in nanoseconds, and its bytes.
type Packet = (u64, Vec<u8>);

#[derive(Debug, Default)]
struct Read {
    packets: Vec<Packet>,
    /// Of each packet.
    interfaces: Vec<String>,
    problems: Vec<Problem>,
}

/// Takes at most `max` frames of each batch. A frame without a time gets 0.
fn drain(captures: &mut Captures, max: usize) -> Result<Read> {
    let (mut packets, mut numbers) = (Vec::new(), Vec::new());
    let mut status = Status::More;
    while status != Status::Ended {
        status = captures.read(Duration::from_millis(20), |frames| {
            for frame in frames.iter().take(max) {
                packets.push((frame.time.unwrap_or_default().0, frame.data.to_vec()));
                numbers.push(frame.interface as usize);
            }
            frames.count().min(max)
        })?;
    }
    let interfaces = numbers.into_iter().map(|number| captures.interfaces()[number].clone()).collect();
    Ok(Read { packets, interfaces, problems: captures.take_problems() })
}

/// Saves the files as `0.cap`, `1.cap` and so on.
fn save(files: &[impl AsRef<[u8]>]) -> (tempfile::TempDir, Vec<PathBuf>) {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> = (0..files.len()).map(|number| folder.path().join(format!("{number}.cap"))).collect();
    for (path, bytes) in paths.iter().zip(files) {
        std::fs::write(path, bytes).unwrap();
    }
    (folder, paths)
}

fn read(files: &[impl AsRef<[u8]>]) -> Result<Read> {
    let (_folder, paths) = save(files);
    drain(&mut Captures::open(&paths)?, usize::MAX)
}

/// Frames of different lengths and contents, a microsecond apart.
fn packets(count: u64) -> Vec<Packet> {
    let frame = |number: u64| number.to_be_bytes().repeat(30)[..60 + number as usize % 131].to_vec();
    (0..count).map(|number| (1_700_000_000_000_000_000 + number * 1000, frame(number))).collect()
}

/// A small file of each format and compression, for the fuzzer to start from.
#[test]
fn fuzz_seeds() {
    let (packets, big) = (packets(3), super::order::Order::Big);
    let options: [(u64, &[u8]); 3] = [(2, b"eth0"), (9, &[0x94]), (14, &[0; 8])];
    let sections = build::Pcapng::section(big)
        .interface(197, &options)
        .packets(0, &packets)
        .block(3, &[(60, 4)], &[0; 60])
        .block(5, &[(0, 4), (0, 8), (5, 2), (8, 2), (1, 8)], &[]);
    let mut files = vec![[build::pcapng(&packets), sections.bytes].concat()];
    files.extend(
        [1, 113, 197, 242, 276].map(|link_type| build::pcap_as(big, 0xa1b2_c3d4, link_type, &packets)),
    );
    files.extend(build::COMPRESSORS.map(|compress| compress(&build::pcap(&packets))));
    rocemon_testkit::fuzz::run_seeds("captures", rocemon_testkit::fuzz::captures, &files);
}
