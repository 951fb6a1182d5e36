//! The user's command, run while an interface is watched.

use std::ffi::OsString;
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use super::verdict::{Item, Verdict};
use crate::host::interrupt::{Interrupt, POLL};

/// How long the command gets between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(3);

pub struct Job {
    pub words: Vec<OsString>,
    pub time_limit: Option<Duration>,
    /// Sends its output to stderr, so that stdout holds the JSON report alone.
    pub keep_stdout_clear: bool,
}

impl Job {
    /// `None` when it succeeds: that says nothing about the fabric, so it earns no PASS.
    pub fn run(&self, interrupt: &Interrupt) -> Result<Option<Item>> {
        let (program, arguments) = self.words.split_first().context("the command is empty")?;
        let mut command = Command::new(program);
        if self.keep_stdout_clear {
            command.stdout(std::io::stderr());
        }
        let name = program.to_string_lossy();
        let mut child = command.args(arguments).spawn().with_context(|| format!("cannot run {name}"))?;
        let start = Instant::now();
        let failure = loop {
            let exceeded = self.time_limit.filter(|limit| start.elapsed() >= *limit);
            match (child.try_wait()?, exceeded.map(humantime::format_duration)) {
                (Some(status), _) if status.success() => return Ok(None),
                (Some(status), _) => break status.to_string(),
                (None, _) if interrupt.raised() => break "interrupted".to_owned(),
                (None, Some(limit)) => break format!("hung, and was killed after {limit} (--timeout)"),
                (None, None) => thread::sleep(POLL),
            }
        };
        if child.try_wait()?.is_none() {
            end(&mut child)?;
        }
        Ok(Some(Verdict::Fail.on("command", failure).about(name)))
    }
}

fn end(child: &mut Child) -> Result<()> {
    kill_process(Pid::from_child(child), Signal::TERM)?;
    let start = Instant::now();
    while child.try_wait()?.is_none() && start.elapsed() < GRACE {
        thread::sleep(POLL);
    }
    Ok(child.kill()?)
}
