//! Runs `analyzer/benches/targets`, which prints the table of `docs/performance.md`.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{probe, tools};

#[derive(clap::Args)]
pub struct Args {
    /// Which to run [default: all]
    #[arg(value_parser = ["probe", "replay", "end-to-end", "screen", "footprint", "endpoint", "diagnosis", "fleet"])]
    parts: Vec<String>,
}

pub fn run(shell: &Shell, Args { parts }: &Args) -> Result<()> {
    ensure!(tools::is_root(shell), "the benchmark loads the probe: run it as root");
    tools::debian_packages(shell, &["clickhouse-server", "iproute2", "tcpdump", "time"])?;
    let yardsticks = probe::build(shell, "yardsticks")?;
    let bench = cmd!(shell, "cargo bench --locked --package rocemon --bench targets -- {parts...}");
    Ok(bench.env("ROCEMON_YARDSTICKS", yardsticks).run()?)
}
