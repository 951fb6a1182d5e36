//! Has cargo build programs, and finds out where it put them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

/// The rocemon that the user named, or else a release build.
pub fn rocemon(shell: &Shell, named: Option<&Path>) -> Result<PathBuf> {
    match named {
        Some(path) => path.canonicalize().with_context(|| format!("cannot find {}", path.display())),
        None => build(shell, "rocemon", &["build", "--release", "--locked"]),
    }
}

/// Builds the tests, and returns the rocemon that they run.
pub fn tested_rocemon(shell: &Shell) -> Result<PathBuf> {
    build(shell, "rocemon", &["test", "--workspace", "--locked", "--no-run"])
}

pub fn integration_test(shell: &Shell, name: &str) -> Result<PathBuf> {
    build(shell, name, &["test", "--workspace", "--no-run", "--test", name])
}

fn build(shell: &Shell, target: &str, arguments: &[&str]) -> Result<PathBuf> {
    let messages = cmd!(shell, "cargo {arguments...} --message-format=json-render-diagnostics").read()?;
    messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|artifact| artifact["target"]["name"] == target)
        // A program's own unit tests have its name.
        .filter(|artifact| artifact["profile"]["test"] == (artifact["target"]["kind"][0] == "test"))
        .find_map(|artifact| Some(artifact["executable"].as_str()?.into()))
        .with_context(|| format!("cargo built no program {target}"))
}
