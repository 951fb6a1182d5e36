//! Runs frames through either engine.

use std::path::Path;

pub use rocemon_testkit::capture::{Timed, capture, paced};
use rocemon_testkit::process::{json_of, rocemon};
use serde_json::Value;

pub fn report(path: impl AsRef<Path>, flags: &[&str]) -> Value {
    json_of(rocemon().args(["replay", "--format", "json"]).arg(path.as_ref()).args(flags))
}

/// The report on these frames, from the engine in this process.
pub fn analysed(frames: impl IntoIterator<Item = Timed>) -> Value {
    serde_json::to_value(rocemon_testkit::analysis::analyse(frames)).unwrap()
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
