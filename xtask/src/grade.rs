//! The graders in `../shared`, which hold rocemon against captures whose truth is known.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{artifacts, tools};

const FOLDER: &str = "../shared";
/// That of `cargo xtask test`.
const SEED: u32 = 1;

/// Each script with its arguments. Those that go by the kernel or live need root.
const ON_CAPTURES: &[&str] = &[
    "conformance/check.py --via replay",
    "conformance/check.py --via kernel",
    "conformance/check.py --group field --via replay",
    "conformance/check.py --group field --via kernel",
    "conformance/check.py --group location --via replay",
    "conformance/check.py --group location --via kernel",
    "conformance/check.py --group edge --via replay",
    "conformance/check.py --group edge --via kernel",
    "reports/grade.py ../shared/reports",
    "reports/grade.py ../shared/apps/mpi",
    "reports/grade.py ../shared/apps/storage",
    // It depends on timing, so it comes last.
    "conformance/check.py --via live",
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
    // A grader makes the captures that it lacks, so those of one seed take turns.
    let lists = args.seeds.iter().map(|&seed| with_seed(seed).collect());
    let graders = &Graders::new(artifacts::rocemon(shell, None)?, lists);
    std::thread::scope(|scope| {
        let other = shell.clone();
        scope.spawn(move || graders.work(&other));
        graders.work(shell);
    });
    graders.result()
}

/// Makes the captures of the seed that [`Graders::on_one_seed`] takes, where the graders look for them, on what time others leave.
pub fn make_captures(shell: &Shell) -> Result<()> {
    let (seed, folder) = (SEED.to_string(), std::env::temp_dir().join(format!("fabric-{SEED}")));
    let (script, is_whole) = (format!("{FOLDER}/fabric/fabric.py"), folder.join("whole"));
    if shell.path_exists(FOLDER) && !is_whole.exists() {
        cmd!(shell, "nice -n 19 python3 -B {script} {folder} --seed {seed}").ignore_stdout().run()?;
        shell.write_file(is_whole, "")?;
    }
    Ok(())
}

fn with_seed(seed: u32) -> impl Iterator<Item = String> {
    ON_SEEDS.iter().map(move |line| format!("{line} --seed {seed}"))
}

/// Lists of graders, which several threads can work through.
pub struct Graders {
    rocemon: PathBuf,
    lists: Mutex<VecDeque<Vec<String>>>,
    failed: Mutex<Vec<String>>,
}

impl Graders {
    fn new(rocemon: PathBuf, lists: impl Iterator<Item = Vec<String>>) -> Self {
        Self { rocemon, lists: Mutex::new(lists.collect()), failed: Mutex::default() }
    }

    /// Every grader. They need [`make_captures`].
    pub fn on_one_seed(shell: &Shell, rocemon: PathBuf) -> Self {
        let has_graders = shell.path_exists(FOLDER);
        if !has_graders {
            eprintln!("skipped: the graders, since there is no {FOLDER}");
        }
        let lines = with_seed(SEED).chain(ON_CAPTURES.iter().map(|&line| line.to_owned()));
        Self::new(rocemon, lines.filter(|_| has_graders).map(|line| vec![line]))
    }

    /// Returns when no list is left to begin.
    pub fn work(&self, shell: &Shell) {
        let is_root = tools::is_root(shell);
        for line in std::iter::from_fn(|| self.lists.lock().unwrap().pop_front()).flatten() {
            if !is_root && (line.contains("kernel") || line.contains("live")) {
                eprintln!("skipped: {line}, which needs root");
            } else if let Err(error) = grade(shell, &self.rocemon, &line) {
                self.failed.lock().unwrap().push(format!("{line} ({error:#})"));
            }
        }
    }

    pub fn result(&self) -> Result<()> {
        let failed = self.failed.lock().unwrap();
        ensure!(failed.is_empty(), "these graders failed: {}", failed.join("; "));
        Ok(())
    }
}

fn grade(shell: &Shell, rocemon: &Path, line: &str) -> Result<()> {
    // Otherwise `live` would keep its history in the user's own folder.
    let (state, started) = (tempfile::tempdir()?, Instant::now());
    let mut words = line.split(' ');
    let script = format!("{FOLDER}/{}", words.next().unwrap_or_default());
    let grader = cmd!(shell, "nice -n 5 python3 -B {script} {rocemon} {words...}")
        .env("STATE_DIRECTORY", state.path());
    let output = grader.quiet().ignore_status().output()?;
    let said = [output.stdout, output.stderr].concat();
    eprint!("{line}, in {} s:\n{}", started.elapsed().as_secs(), String::from_utf8_lossy(&said));
    ensure!(output.status.success(), "{}", output.status);
    Ok(())
}
