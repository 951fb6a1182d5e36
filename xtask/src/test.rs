//! Every check and test, with what each needs set up first.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use xshell::{Shell, cmd};

use crate::grade::{self, Graders};
use crate::{artifacts, fuzz, probe, tools};

const PACKAGES: [&str; 13] = [
    "bpftool",
    "chromium",
    "clickhouse-server",
    "ethtool",
    "iproute2",
    "pmacct",
    "prometheus",
    "prometheus-alertmanager",
    "python3",
    "python3-venv",
    "systemd",
    "tshark",
    "util-linux",
];

pub fn run(shell: &Shell) -> Result<()> {
    let is_root = tools::is_root(shell);
    // What mostly waits for the network or keeps to one core runs beside the compiler.
    let (other, captures) = (shell.clone(), shell.clone());
    let tools = std::thread::spawn(move || is_root.then(|| install(&other)).transpose());

    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "cargo clippy --workspace --all-targets --locked -- -Dwarnings").run()?;
    if let Some(python) = tools.join().expect("installing panicked")? {
        shell.set_var("ROCEMON_CHDB_PYTHON", python);
    }
    let captures = std::thread::spawn(move || grade::make_captures(&captures));
    fuzz::lint(shell)?;
    probe::check(shell)?;
    probe::lint(shell)?;

    let rocemon = artifacts::tested_rocemon(shell)?;

    // Many tests wait for a timer, and the graders use that time.
    let graders = &Graders::on_one_seed(shell, rocemon);
    let captures = &LazyLock::new(|| captures.join().expect("making the captures panicked"));
    let grade = |shell: &Shell| captures.iter().for_each(|()| graders.work(shell));
    std::thread::scope(|scope| {
        let other = shell.clone();
        scope.spawn(move || grade(&other));
        // Under sudo, hooks would run as the invoking user, who cannot write to the tests' folders.
        let with_root_tests = is_root.then_some("--include-ignored");
        let tests = cmd!(shell, "cargo test --workspace --locked --no-fail-fast -- {with_root_tests...}");
        tests.env_remove("SUDO_UID").run().map(|()| grade(shell))
    })?;
    captures.as_ref().map_err(|error| anyhow!("cannot make the graders' captures: {error:#}"))?;
    graders.result()?;
    if !is_root {
        eprintln!(
            "skipped: every test that needs root or a Debian package; run this as root to include them"
        );
    }
    Ok(())
}

/// Returns the Python that has chDB.
fn install(shell: &Shell) -> Result<PathBuf> {
    tools::debian_packages(shell, &PACKAGES)?;
    tools::python_with(shell, "chdb-core", "26.9.0")
}
