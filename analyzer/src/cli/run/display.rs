//! What a run writes to stdout. Each writer has a thread of its own, since stdout's reader may never read.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, MissedTickBehavior};

use crate::cli::flags::Common;
use crate::cli::{console, output};
use crate::model::{Feed, Scope, Snapshot};
use crate::remote::Subscribers;
use crate::runtime::{self, Thread};
use crate::{privilege, report, tui};

/// What stdout shows until the report.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Display {
    Screen,
    /// A line a second.
    StatusLines,
    Nothing,
}

/// The thread ends when the user quits or the feed closes.
pub fn start_screen(mut feed: impl Feed + Send + 'static, ascii: bool) -> Result<Thread<Result<()>>> {
    // The screen saves reports in the current folder.
    let needs = privilege::to_reach(&[], &[Path::new(".")]);
    runtime::spawn_blocking("screen", needs, move || {
        let _stderr = console::hold();
        tui::run(&mut feed, tui::Options { ascii })
    })
}

/// The thread ends with the run. With no alerts or metrics to serve, it also ends when stdout is closed.
pub fn start_status_lines(subscribers: Subscribers, common: &Common) -> Result<Thread<Result<()>>> {
    const PERIOD: Duration = Duration::from_secs(1);
    let has_other_use = common.alerts.has_destination() || common.servers.metrics.is_some();
    runtime::spawn("stdout", privilege::NONE, async move {
        let mut seconds = tokio::time::interval_at(Instant::now() + PERIOD, PERIOD);
        seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! { _ = seconds.tick() => {}, () = subscribers.closed() => {} }
            let Some((snapshot, _)) = subscribers.snapshot(Scope::SUMMARY).await else { return Ok(()) };
            let written = writeln!(anstream::stdout(), "{}", report::status_line(&snapshot));
            if written.is_err_and(|error| error.kind() == ErrorKind::BrokenPipe) {
                if has_other_use {
                    subscribers.closed().await;
                }
                return Ok(());
            }
        }
    })
}

pub fn write_report(snapshot: Snapshot, common: &Common) -> Result<Thread<Result<()>>> {
    let (flags, stdout_is_taken) = (common.output, common.alerts.events_go_to_stdout());
    runtime::spawn_blocking("report", privilege::NONE, move || match stdout_is_taken {
        true => output::report(&snapshot, flags, std::io::stderr()),
        false => output::report(&snapshot, flags, std::io::stdout()),
    })
}
