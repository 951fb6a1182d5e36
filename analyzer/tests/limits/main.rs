//! The bounds in `docs/limits.md` that a file can reach, each passed under a cap on memory and on CPU time.

mod cap;
mod captures;
mod compression;
mod connections;
mod flows;
mod incidents;
mod recorder;
#[path = "../screen/terminal.rs"]
#[expect(dead_code, reason = "the tests of the screen use the rest")]
mod terminal;
mod text_files;
mod tunnels;
mod viewers;

use std::io::Write;

use rocemon::synth::{Packet, op};
use rocemon_testkit::host;
use serde_json::Value;
use tempfile::NamedTempFile;

fn save(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

/// A one-packet message from host 1 to host 2.
fn write(qpn: u32, psn: u32) -> Vec<u8> {
    Packet::new(host(1), host(2), op::WRITE_ONLY, qpn, psn).headers()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}
