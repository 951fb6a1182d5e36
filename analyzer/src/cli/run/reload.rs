//! Rereading settings on SIGHUP, and the workers file whenever it changes. What is bad is never taken up.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::alert::Plan;
use crate::cli::flags::Common;
use crate::cli::invocation::Invocation;
use crate::names::WorkerRules;
use crate::privilege;

const TICK: Duration = Duration::from_millis(100);

/// The workers file is looked at every so many ticks.
const TICKS_A_LOOK: u32 = 5;

pub struct Reload {
    pub workers: Option<WorkerRules>,
    pub plan: Option<Plan>,
    /// To be told once the rest is in force.
    pub notice: String,
}

struct Reloader {
    invocation: Invocation,
    current: Common,
    /// The workers file as it was when last read, and at the last look.
    read: Option<Version>,
    seen: Option<Version>,
}

/// Follows links, so a ConfigMap's swapped folder shows as another inode.
type Version = (u64, u64, u64, i64, i64);

pub fn start(invocation: Invocation, current: Common, hangup: Arc<AtomicBool>) -> Result<Receiver<Reload>> {
    let read: Vec<&Path> = current.config.path.as_deref().into_iter().chain(workers_file(&current)).collect();
    let needs = privilege::to_reach(&read, &current.alerts.paths());
    let version = version(&current);
    let mut reloader = Reloader { invocation, current, read: version, seen: version };
    let (sender, reloads) = mpsc::sync_channel(1);
    privilege::spawn("reload", needs, move || {
        for tick in (0..TICKS_A_LOOK).cycle() {
            std::thread::sleep(TICK);
            let reload = match hangup.swap(false, Ordering::Relaxed) {
                true => Some(reloader.on_hangup()),
                false if tick == 0 => reloader.on_look(),
                false => None,
            };
            if reload.is_some_and(|reload| sender.send(reload).is_err()) {
                return;
            }
        }
    })?;
    Ok(reloads)
}

fn workers_file(common: &Common) -> Option<&Path> {
    WorkerRules::file_of(&common.analysis.workers)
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
            let plan = Plan::prepare(self.current.alerts.clone()).ok();
            Reload { workers: None, plan, notice: format!("keeping the old settings: {error:#}") }
        })
    }

    fn reread(&mut self) -> Result<Reload> {
        let new = self.invocation.parse()?.into_common().context("this command has no settings")?;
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
        let plan = Some(Plan::prepare(new.alerts.clone())?);
        (self.current, self.read) = (new, version);
        Ok(Reload { workers, plan, notice: "reloaded the workers and the alert settings".to_owned() })
    }

    /// A file is read once it has stayed the same for two looks, so not while it is half written.
    fn on_look(&mut self) -> Option<Reload> {
        let version = version(&self.current);
        let is_steady = self.seen == version;
        self.seen = version;
        if !is_steady || version.is_none() || version == self.read {
            return None;
        }
        self.read = version;
        let (workers, notice) = match self.current.analysis.worker_rules() {
            Ok(rules) => {
                (Some(rules), format!("reloaded the workers from {}", self.current.analysis.workers))
            }
            Err(error) => (None, format!("keeping the old workers: {error:#}")),
        };
        Some(Reload { workers, plan: None, notice })
    }
}
