//! Capture files of made-up frames.

use std::io::BufWriter;

use rocemon::synth::PcapWriter;
use tempfile::NamedTempFile;

/// Nanoseconds since the capture began, and the frame.
pub type Timed = (u64, Vec<u8>);

pub const EPOCH_NS: u64 = 1_800_000_000_000_000_000;

pub fn capture(frames: impl IntoIterator<Item = Timed>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let mut writer = PcapWriter::new(BufWriter::new(file.as_file())).unwrap();
    frames.into_iter().for_each(|(time, frame)| writer.write(EPOCH_NS + time, &frame).unwrap());
    writer.into_inner().into_inner().unwrap();
    file
}

/// One frame a microsecond.
pub fn paced(frames: impl IntoIterator<Item = Vec<u8>>) -> NamedTempFile {
    capture((0..).step_by(1000).zip(frames))
}
