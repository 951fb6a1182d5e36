//! `devices`, `doctor` and `check`.

mod check;
mod devices;
mod doctor;
mod print;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use crate::cli::output::AnswerFormat;
use crate::host::Tree;
use crate::source::{AnalysisOptions, AttachMode};
use crate::text::values::positive_duration;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List this host's RDMA ports, and where RoCE can be seen
    Devices(Common),
    /// Say why an interface shows nothing, and what kind of tap it is
    Doctor(doctor::Arguments),
    /// Give PASS, WARN, FAIL or SKIP for a node, a capture or a job
    Check(Box<check::Arguments>),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Devices(common) => devices::run(&common),
            Self::Doctor(arguments) => doctor::run(arguments),
            Self::Check(arguments) => check::run(*arguments),
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct Common {
    /// How to print the result
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: AnswerFormat,
    /// Read a saved copy of a host's files instead of this host's
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

impl Common {
    fn tree(&self) -> Result<Tree> {
        self.root.as_deref().map_or(Ok(Tree::this_host()), Tree::saved)
    }
}

#[derive(Debug, clap::Args)]
struct Traffic {
    /// Captures to judge; - is standard input
    #[arg(value_name = "FILE", conflicts_with = "interfaces")]
    files: Vec<PathBuf>,
    /// An interface to listen on; several are taken as one tap
    #[arg(short, long = "interface", value_name = "IFACE", value_delimiter = ',')]
    interfaces: Vec<String>,
    /// How long to listen [default: 3s for doctor, 10s for check]
    #[arg(long, value_name = "TIME", value_parser = positive_duration)]
    duration: Option<Duration>,
    /// How to attach the probe; auto is tc on a port that is in use, since native XDP restarts many NICs
    #[arg(long, value_name = "MODE", value_enum, default_value_t, ignore_case = true)]
    attach_mode: AttachMode,
    /// RoCEv2's UDP port
    #[arg(long, default_value_t = AnalysisOptions::default().port, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
}

impl Traffic {
    fn analysis(&self) -> AnalysisOptions {
        AnalysisOptions { port: self.port, ..AnalysisOptions::default() }
    }
}
