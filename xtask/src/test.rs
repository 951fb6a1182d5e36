//! Every check and test, with what each needs set up first.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{artifacts, fuzz, probe, tools};

const PACKAGES: [&str; 10] = [
    "bpftool",
    "chromium",
    "ethtool",
    "iproute2",
    "prometheus",
    "prometheus-alertmanager",
    "python3",
    "systemd",
    "tshark",
    "util-linux",
];
const CONFORMANCE: &str = "../shared/conformance/check.py";

#[derive(clap::Args)]
pub struct Args {}

pub fn run(shell: &Shell, _: &Args) -> Result<()> {
    let is_root = tools::is_root(shell);
    if is_root {
        tools::debian_packages(shell, &PACKAGES)?;
    }

    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "cargo clippy --workspace --all-targets --locked -- -Dwarnings").run()?;
    fuzz::lint(shell)?;
    probe::check(shell)?;
    probe::lint(shell)?;

    // Under sudo, hooks would run as the invoking user, who cannot write to the tests' folders.
    let with_root_tests = is_root.then_some("--include-ignored");
    cmd!(shell, "cargo test --workspace --locked --no-fail-fast -- {with_root_tests...}")
        .env_remove("SUDO_UID")
        .run()?;

    if shell.path_exists(CONFORMANCE) {
        let rocemon = artifacts::rocemon(shell, None)?;
        for route in if is_root { &["replay", "kernel", "live"][..] } else { &["replay"] } {
            cmd!(shell, "python3 {CONFORMANCE} {rocemon} --via {route}")
                .env("PYTHONDONTWRITEBYTECODE", "1")
                .run()?;
        }
    } else {
        eprintln!("skipped: the conformance check, since there is no {CONFORMANCE}");
    }
    if !is_root {
        eprintln!(
            "skipped: every test that needs root or a Debian package; run this as root to include them"
        );
    }
    Ok(())
}
