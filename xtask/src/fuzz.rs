//! Runs the targets in `fuzz/`, one after another, on stable Rust.

use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::tools;

#[derive(clap::Args)]
pub struct Args {
    /// Which to run [default: all]
    targets: Vec<Target>,
    /// How long each runs
    #[arg(long, default_value_t = 600)]
    seconds: u32,
}

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    /// Frames through the parser, `step`, the judge and the reports
    Frames,
    /// RDMA CM and TCP set-up messages
    Setup,
    /// pcap, pcapng and their compression
    Captures,
    /// Workers, settings, KVP and SharedConfig files
    TextFiles,
    /// NCCL's, UCX's and PyTorch's logs, through to the words of `why`
    JobLogs,
    /// sFlow datagrams, through to the reports
    Sflow,
}

impl Target {
    fn name(self) -> &'static str {
        ["frames", "setup", "captures", "text_files", "job_logs", "sflow"][self as usize]
    }
}

pub fn run(shell: &Shell, args: &Args) -> Result<()> {
    prepare(shell)?;
    let cargo_fuzz = tools::cargo_program(shell, "cargo-fuzz", "0.13.2")?;
    let targets = if args.targets.is_empty() { Target::value_variants() } else { &args.targets };
    let corpora = shell.current_dir().join("fuzz/corpus");
    let seeds = cmd!(shell, "cargo test --lib fuzz_seeds");
    seeds.env("ROCEMON_FUZZ_CORPUS", &corpora).run()?;
    targets.iter().try_for_each(|target| fuzz(shell, &cargo_fuzz, target.name(), args.seconds))
}

pub fn lint(shell: &Shell) -> Result<()> {
    prepare(shell)?;
    cmd!(shell, "cargo fmt --check --manifest-path fuzz/Cargo.toml").run()?;
    // In the same folder, most dependencies have been checked already.
    Ok(cmd!(shell, "cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target -- -Dwarnings").run()?)
}

fn prepare(shell: &Shell) -> Result<()> {
    tools::debian_packages(shell, &["g++"])?;
    // The same versions as the product, without a second lock file to keep current.
    Ok(shell.copy_file("Cargo.lock", "fuzz/Cargo.lock")?)
}

fn fuzz(shell: &Shell, cargo_fuzz: &Path, target: &str, seconds: u32) -> Result<()> {
    // Sanitizers need nightly Rust. Overflow checks and debug assertions are on.
    let build = ["--sanitizer", "none", "--codegen-units", "16"];
    let duration = format!("-max_total_time={seconds}");
    let limits = ["-max_len=8192", "-timeout=20", "-rss_limit_mb=1024", "-print_final_stats=1"];
    cmd!(shell, "{cargo_fuzz} fuzz run {build...} {target} -- {duration} {limits...}").run().with_context(
        || format!("{target} failed; fix it, and make a test of its input in fuzz/artifacts/{target}"),
    )
}
