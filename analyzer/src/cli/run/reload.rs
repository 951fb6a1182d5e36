//! Rereading settings on SIGHUP, and the workers file whenever it changes. Bad ones leave the old in force.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::alert::Destinations;
use crate::cli::flags::Common;
use crate::cli::invocation::Invocation;
use crate::names::WorkerRules;
use crate::{privilege, runtime};

/// How often the workers file is checked for a change.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub struct Reload {
    pub workers: Option<WorkerRules>,
    pub destinations: Option<Destinations>,
    /// To be told once the rest is in force.
    pub notice: String,
}

struct Reloader {
    invocation: Invocation,
    current: Common,
    /// The workers file as it was when last read, and at the last check.
    read: Option<Version>,
    seen: Option<Version>,
}

/// A file's device, inode, length and change time. Links are followed, so a ConfigMap's swapped folder counts.
type Version = (u64, u64, u64, i64, i64);

pub fn start(invocation: Invocation, current: Common) -> Result<mpsc::Receiver<Reload>> {
    let read: Vec<&Path> = current.config.path.as_deref().into_iter().chain(workers_file(&current)).collect();
    let needs = privilege::to_reach(&read, &current.alerts.paths());
    let version = version(&current);
    let mut reloader = Reloader { invocation, current, read: version, seen: version };
    let ((sender, reloads), mut hangups) = (mpsc::channel(1), signal(SignalKind::hangup())?);
    runtime::spawn("reload", needs, async move {
        while !sender.is_closed() {
            let reload = match tokio::time::timeout(CHECK_INTERVAL, hangups.recv()).await {
                Ok(_) => Some(reloader.on_hangup()),
                Err(_) => reloader.check_workers(),
            };
            if let Some(reload) = reload {
                let _ = sender.send(reload).await;
            }
        }
    })?;
    Ok(reloads)
}

fn workers_file(common: &Common) -> Option<&Path> {
    WorkerRules::file_of(&common.analysis.naming.workers)
}

/// `None` while there is no regular file; a pipe can be read only once.
fn version(common: &Common) -> Option<Version> {
    let file = workers_file(common)?.metadata().ok().filter(std::fs::Metadata::is_file)?;
    Some((file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

impl Reloader {
    fn on_hangup(&mut self) -> Reload {
        self.reread().unwrap_or_else(|error| {
            // The events file is opened again all the same, or a rotated log would stay in use.
            let destinations = Destinations::open(self.current.alerts.clone()).ok();
            Reload { workers: None, destinations, notice: format!("keeping the old settings: {error:#}") }
        })
    }

    fn reread(&mut self) -> Result<Reload> {
        let new = self.invocation.parse()?.command.into_common().context("this command has no settings")?;
        let (old_alerts, new_alerts) = (&self.current.alerts, &new.alerts);
        ensure!(
            old_alerts.record.is_some() || new_alerts.record.is_none(),
            "turning `record` on takes a restart"
        );
        ensure!(old_alerts.hook_user == new_alerts.hook_user, "changing `hook-user` takes a restart");
        let takes_stdout = new_alerts.events_go_to_stdout() && !old_alerts.events_go_to_stdout();
        ensure!(!takes_stdout, "moving `events` to stdout takes a restart");

        let version = version(&new);
        let is_pipe = version.is_none() && workers_file(&new).is_some_and(Path::exists);
        let workers = (!is_pipe).then(|| new.analysis.worker_rules()).transpose()?;
        let destinations = Some(Destinations::open(new.alerts.clone())?);
        (self.current, self.read) = (new, version);
        Ok(Reload { workers, destinations, notice: "reloaded the workers and the alert settings".to_owned() })
    }

    /// A file is read once it has stayed the same for two checks, so not while it is half written.
    fn check_workers(&mut self) -> Option<Reload> {
        let version = version(&self.current);
        let is_steady = self.seen == version;
        self.seen = version;
        if !is_steady || version.is_none() || version == self.read {
            return None;
        }
        self.read = version;
        let (workers, notice) = match self.current.analysis.worker_rules() {
            Ok(rules) => {
                (Some(rules), format!("reloaded the workers from {}", self.current.analysis.naming.workers))
            }
            Err(error) => (None, format!("keeping the old workers: {error:#}")),
        };
        Some(Reload { workers, destinations: None, notice })
    }
}
