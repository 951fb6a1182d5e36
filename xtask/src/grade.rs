//! The graders in `../shared`, which hold the release build against captures whose truth is known.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{artifacts, tools};

const FOLDER: &str = "../shared";

/// Each script with its arguments. Those that go by the kernel or live need root.
const ON_CAPTURES: &[&str] = &[
    "conformance/check.py --via replay",
    "conformance/check.py --via kernel",
    "conformance/check.py --via live",
    "conformance/check.py --group field --via replay",
    "conformance/check.py --group field --via kernel",
    "conformance/check.py --group location --via replay",
    "conformance/check.py --group location --via kernel",
    "conformance/check.py --group edge --via replay",
    "conformance/check.py --group edge --via kernel",
    "reports/grade.py ../shared/reports",
    "reports/grade.py ../shared/apps/mpi",
    "reports/grade.py ../shared/apps/storage",
];
/// These simulate a fabric, and take a seed.
const ON_SEEDS: &[&str] = &[
    "fabric/grade.py --via replay",
    "fabric/grade.py --via kernel",
    "fabric/monitor.py --group lifecycle",
    "fabric/monitor.py --group thin",
    "fabric/monitor.py --group fleet",
    "fabric/monitor.py --group workloads",
];

#[derive(clap::Args)]
pub struct Args {
    /// `cargo xtask test` has seed 1
    #[arg(default_values_t = [2, 3, 4, 5])]
    seeds: Vec<u32>,
}

pub fn run(shell: &Shell, args: &Args) -> Result<()> {
    run_each(shell, args.seeds.iter().flat_map(|&seed| with_seed(seed)))
}

/// Every grader, on one seed.
pub fn once(shell: &Shell) -> Result<()> {
    if !shell.path_exists(FOLDER) {
        eprintln!("skipped: the graders, since there is no {FOLDER}");
        return Ok(());
    }
    run_each(shell, ON_CAPTURES.iter().map(|&line| line.to_owned()).chain(with_seed(1)))
}

fn with_seed(seed: u32) -> impl Iterator<Item = String> {
    ON_SEEDS.iter().map(move |line| format!("{line} --seed {seed}"))
}

fn run_each(shell: &Shell, lines: impl Iterator<Item = String>) -> Result<()> {
    let (rocemon, is_root) = (artifacts::rocemon(shell, None)?, tools::is_root(shell));
    // Otherwise `live` would keep its history in the user's own folder.
    let state = tempfile::tempdir()?;
    let _state = shell.push_env("STATE_DIRECTORY", state.path());
    let mut failed = Vec::new();
    for line in lines {
        let mut words = line.split(' ');
        let script = format!("{FOLDER}/{}", words.next().unwrap_or_default());
        if !is_root && (line.contains("kernel") || line.contains("live")) {
            eprintln!("skipped: {line}, which needs root");
        } else if cmd!(shell, "python3 -B {script} {rocemon} {words...}").run().is_err() {
            failed.push(line);
        }
    }
    ensure!(failed.is_empty(), "these graders failed: {}", failed.join("; "));
    Ok(())
}
