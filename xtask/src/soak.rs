use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{artifacts, tools};

#[derive(clap::Args)]
pub struct Args {
    /// How long connections come and go. The bounded histories take about ten minutes to fill
    #[arg(long, default_value_t = 20)]
    minutes: u32,
    /// Soak this rocemon instead of making a release build
    #[arg(long)]
    binary: Option<PathBuf>,
}

pub fn run(shell: &Shell, args: &Args) -> Result<()> {
    ensure!(tools::is_root(shell), "the soak needs root");
    tools::debian_packages(shell, &["iproute2"])?;
    let (rocemon, minutes) = (artifacts::rocemon(shell, args.binary.as_deref())?, args.minutes.to_string());
    // Only rocemon is measured, so the sender needs no release build.
    Ok(cmd!(shell, "cargo test --quiet --bench soak -- {minutes}").env("ROCEMON_BINARY", rocemon).run()?)
}
