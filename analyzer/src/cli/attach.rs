use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::ValueHint;

use super::flags::{ConfigFlag, Output};
use super::signals::Signals;
use super::{console, output};
use crate::model::{Feed, Request, Update};
use crate::remote::{self, Attachment};
use crate::report::Format;
use crate::{privilege, runtime, tui};

const EXAMPLES: &str = "\
Without a terminal, or with --format json, csv or html, it prints the report so far.

Examples:
  sudo rocemon attach
  sudo rocemon attach -i eth1 --format json > so-far.json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Attach {
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    process: Process,
    #[command(flatten)]
    output: Output,
}

/// Which running `live` is meant.
#[derive(clap::Args)]
pub struct Process {
    /// The socket of the running `live` [default: the only one there is]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    socket: Option<PathBuf>,
    /// Of several that are running, the one whose first interface is IFACE
    #[arg(short, long, value_name = "IFACE", value_delimiter = ',')]
    interface: Vec<String>,
}

impl Process {
    pub fn is_named(&self) -> bool {
        self.socket.is_some() || !self.interface.is_empty()
    }

    pub fn socket(self) -> Result<PathBuf> {
        self.socket.map_or_else(|| remote::address::find(self.interface.first().map(String::as_str)), Ok)
    }
}

impl Attach {
    pub fn run(self) -> Result<ExitCode> {
        let socket = self.process.socket()?;
        if self.output.format != Format::Text || !output::has_terminal() {
            output::report(&remote::fetch(&socket, None)?, self.output, std::io::stdout())?;
            return Ok(ExitCode::SUCCESS);
        }
        let (attachment, mut signals) =
            (Attachment::open(&socket)?, runtime::block_on(async { Signals::catch() })?);
        let stopped = runtime::spawn("signals", privilege::NONE, async move { signals.stop().await })?;
        let mut feed = Stoppable { attachment, stopped };
        let stderr = console::hold();
        tui::run(&mut feed, tui::Options { ascii: self.output.ascii })?;
        drop(stderr);
        if let Some(ended) = feed.attachment.ended {
            ended.with_context(|| format!("lost the rocemon at {}", socket.display()))?;
            output::diagnose(&format!("the rocemon at {} has ended", socket.display()));
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Closes the screen on a signal, so that the terminal is restored.
struct Stoppable {
    attachment: Attachment,
    stopped: runtime::Thread<()>,
}

impl Feed for Stoppable {
    fn poll(&mut self) -> Option<Update> {
        if self.stopped.try_recv().is_ok() { Some(Update::Closed) } else { self.attachment.poll() }
    }

    fn request(&mut self, request: Request) {
        self.attachment.request(request);
    }
}
