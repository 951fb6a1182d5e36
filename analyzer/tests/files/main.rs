//! What goes into `rocemon replay` and what comes out: captures, worker files, reports and their schemas.

mod captures;
mod compare;
mod compatibility;
mod html;
mod reports;
mod schema;
mod wireshark;
mod workers;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use rocemon_testkit::process::{json_of, rocemon};
use serde_json::Value;
use tempfile::TempDir;

fn replay(file: impl AsRef<OsStr>) -> Command {
    let mut command = rocemon();
    command.arg("replay").arg(file).env_remove("CLICOLOR_FORCE");
    command
}

fn report(command: &mut Command) -> Value {
    json_of(command.args(["--format", "json"]))
}

struct Outcome {
    status: i32,
    stdout: String,
    stderr: String,
}

fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { status: output.status.code().unwrap(), stdout, stderr }
}

fn save(folder: &TempDir, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/fixtures").join(name)
}

fn every_sample() -> Vec<PathBuf> {
    let entries = std::fs::read_dir(rocemon_testkit::sample("")).unwrap().map(|entry| entry.unwrap().path());
    let samples: Vec<_> =
        entries.filter(|path| path.extension().is_some_and(|kind| kind == "pcap")).collect();
    assert!(samples.len() >= 9);
    samples
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}
