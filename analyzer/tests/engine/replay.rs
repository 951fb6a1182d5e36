//! Runs frames through either engine.

use std::io::BufWriter;
use std::path::Path;

use rocemon::synth::PcapWriter;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::support::process::{json_of, rocemon};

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

pub fn report(path: impl AsRef<Path>, flags: &[&str]) -> Value {
    json_of(rocemon().args(["replay", "--format", "json"]).arg(path.as_ref()).args(flags))
}

/// Checks that the probe gives the userspace engine's report. `lacks` forces its fallbacks.
pub fn assert_engines_agree(path: impl AsRef<Path>, flags: &[&str], lacks: &str) {
    let mut command = rocemon();
    command.args(["replay", "--format", "json", "--engine", "kernel"]).arg(path.as_ref()).args(flags);
    let (kernel, userspace) = (json_of(command.env("ROCEMON_KERNEL_LACKS", lacks)), report(path, flags));
    assert_eq!(kernel["source"]["engine"], "kernel");
    for (name, expected) in userspace.as_object().unwrap().iter().filter(|(name, _)| *name != "source") {
        match (kernel[name].as_array(), expected.as_array()) {
            (Some(got), Some(expected)) if got.len() == expected.len() => {
                got.iter()
                    .zip(expected)
                    .for_each(|(got, expected)| assert_eq!(got, expected, "{name}, lacking {lacks:?}"));
            }
            _ => assert_eq!(&kernel[name], expected, "{name}, lacking {lacks:?}"),
        }
    }
}

pub fn list<'a>(report: &'a Value, name: &str) -> &'a [Value] {
    report[name].as_array().unwrap()
}

/// As scenarios write it: `loss before-tap 12+1`.
pub fn in_brief(incident: &Value) -> String {
    let side = incident["where"].as_str().map(|side| format!(" {side}")).unwrap_or_default();
    let missing =
        incident["missing"].as_u64().filter(|&missing| missing > 0).map(|missing| format!("+{missing}"));
    format!("{}{side} {}{}", incident["kind"].as_str().unwrap(), incident["psn"], missing.unwrap_or_default())
}
