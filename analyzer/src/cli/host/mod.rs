//! `devices`, `doctor` and `check`.

use std::process::ExitCode;

use anyhow::Result;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List this host's RDMA ports, and where RoCE can be seen
    Devices,
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        Ok(ExitCode::SUCCESS)
    }
}
