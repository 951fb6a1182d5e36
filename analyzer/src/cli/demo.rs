use std::process::ExitCode;

use anyhow::Result;

use super::flags::{Common, Service};
use super::invocation::Invocation;
use super::run::Job;

const EXAMPLES: &str = "\
Examples:
  rocemon demo
  sudo rocemon demo                    Through the real probe, in a private network namespace
  rocemon demo --duration 20s --format json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Demo {
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    service: Service,
}

impl Demo {
    pub fn run(self, invocation: Invocation) -> Result<ExitCode> {
        let Self { common, service } = self;
        let (display, duration) = (service.display(&common), service.duration);
        Job { invocation, common, display, duration, socket_name: None, storing: None, notes: Vec::new() }
            .run(crate::demo::open)
    }
}
