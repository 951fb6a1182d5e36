//! Every check and test, with what each needs set up first.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{fuzz, grade, probe, tools};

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
    if is_root {
        tools::debian_packages(shell, &PACKAGES)?;
        shell.set_var("ROCEMON_CHDB_PYTHON", tools::python_with(shell, "chdb-core", "26.9.0")?);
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

    grade::once(shell)?;
    if !is_root {
        eprintln!(
            "skipped: every test that needs root or a Debian package; run this as root to include them"
        );
    }
    Ok(())
}
