//! Every check and test, with what each needs set up first.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{artifacts, fuzz, probe, tools};

const PACKAGES: [&str; 11] = [
    "bpftool",
    "chromium",
    "ethtool",
    "iproute2",
    "pmacct",
    "prometheus",
    "prometheus-alertmanager",
    "python3",
    "systemd",
    "tshark",
    "util-linux",
];
const CONFORMANCE: &str = "../shared/conformance/check.py";
const FABRIC: &str = "../shared/fabric/grade.py";

/// Each script, its arguments, and the routes by which it is run. All but replay need root.
const CHECKS: [(&str, &[&str], &[&str]); 9] = [
    (CONFORMANCE, &[], &["replay", "kernel", "live"]),
    (CONFORMANCE, &["--group", "field"], &["replay", "kernel"]),
    (FABRIC, &["--seed", "1", "--group", "verdicts", "job"], &["replay", "kernel"]),
    (CONFORMANCE, &["--group", "location"], &["replay", "kernel"]),
    (FABRIC, &["--seed", "1", "--group", "location"], &["replay", "kernel"]),
    (FABRIC, &["--seed", "2", "--group", "location"], &["replay"]),
    (FABRIC, &["--seed", "3", "--group", "location"], &["replay"]),
    (FABRIC, &["--seed", "4", "--group", "location"], &["replay"]),
    (FABRIC, &["--seed", "5", "--group", "location"], &["replay"]),
];

pub fn run(shell: &Shell) -> Result<()> {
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
        check_conformance(shell, is_root)?;
    } else {
        eprintln!("skipped: the conformance check and the fabric's graders, since there is no {CONFORMANCE}");
    }
    if !is_root {
        eprintln!(
            "skipped: every test that needs root or a Debian package; run this as root to include them"
        );
    }
    Ok(())
}

fn check_conformance(shell: &Shell, is_root: bool) -> Result<()> {
    let rocemon = artifacts::rocemon(shell, None)?;
    for (script, arguments, routes) in CHECKS {
        for route in routes.iter().filter(|&&route| is_root || route == "replay") {
            cmd!(shell, "python3 -B {script} {rocemon} {arguments...} --via {route}").run()?;
        }
    }
    Ok(())
}
