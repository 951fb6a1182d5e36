//! The loop that analyses, and hands what it finds to the other threads.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::console::Console;
use super::reload::Reload;
use crate::alert::{self, Alerts, Pace};
use crate::cli::signals::Signals;
use crate::model::{Scope, Snapshot};
use crate::remote::Audience;
use crate::source::{Advance, Session};
use crate::{metrics, report, text};

const SECOND: Duration = Duration::from_secs(1);

/// The pause while there is nothing to analyse.
const REST: Duration = Duration::from_millis(10);

/// How long a live run that is ending waits for the alerts still on their way.
const GRACE: Duration = Duration::from_secs(5);

pub struct Runner {
    pub session: Box<dyn Session>,
    pub alerts: Alerts,
    pub audience: Audience,
    pub console: Console,
    pub screen: Option<JoinHandle<Result<()>>>,
    pub metrics: Option<(metrics::Server, Scope)>,
    pub signals: Signals,
    pub notices: Receiver<String>,
    pub reloads: Receiver<Reload>,
    pub notes: Vec<String>,
    pub pace: Pace,
    /// Nothing but stdout's reader gains from this run, so it ends when that reader has gone.
    pub is_only_for_stdout: bool,
    pub damaged: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The input ended, or a run that has no end of its own was stopped.
    Complete,
    /// A signal stopped a replay part of the way through its files.
    CutShort,
}

impl Runner {
    pub fn run(&mut self, duration: Option<Duration>) -> Result<Ending> {
        if self.pace == Pace::Live {
            self.announce();
        }
        let ending = self.watch(duration);
        self.audience.close();
        let screen = self.screen.take().map_or(Ok(()), close_screen);
        ending.and_then(|ending| screen.map(|()| ending))
    }

    fn announce(&mut self) {
        let snapshot = self.snapshot(Scope::SUMMARY);
        let interfaces = snapshot.source.interfaces.clone();
        if let Some((server, _)) = &self.metrics {
            server.publish(Arc::new(snapshot));
        }
        if self.screen.is_some() {
            return;
        }
        for interface in interfaces {
            let name = interface.name;
            self.console.say(match (interface.mode, interface.reason) {
                (Some(mode), Some(reason)) => format!("listening on {name} ({mode}): {reason}"),
                (Some(mode), None) => format!("listening on {name} ({mode})"),
                (None, _) => format!("waiting for {name}"),
            });
        }
    }

    fn watch(&mut self, duration: Option<Duration>) -> Result<Ending> {
        let started = Instant::now();
        let (mut next_publish, mut is_finished, mut is_file) = (started + SECOND, false, false);
        loop {
            if is_finished || self.alerts.is_backed_up() {
                thread::sleep(REST);
            } else {
                let advance = self.session.advance()?;
                is_finished = advance.ended;
                is_file =
                    advance.progress.is_none_or(|(_, total)| total.is_some()) && self.pace == Pace::Replay;
                self.take(advance);
                if is_finished {
                    self.finish()?;
                }
            }
            self.serve();
            if Instant::now() >= next_publish {
                let pause = self.publish();
                next_publish = (next_publish + pause).max(Instant::now() + SECOND / 2);
            }

            let is_stopped = self.signals.take_stop();
            let is_over = self.screen.as_ref().map_or(is_finished, JoinHandle::is_finished)
                || duration.is_some_and(|duration| started.elapsed() >= duration)
                || self.is_only_for_stdout && self.console.has_lost_its_reader();
            if !is_stopped && !is_over {
                continue;
            }
            if is_finished {
                return Ok(Ending::Complete);
            }
            self.finish()?;
            if is_file {
                self.notes
                    .push("Stopped before the end of the input: this covers only the part read.".to_owned());
            }
            return Ok(if is_file && self.screen.is_none() { Ending::CutShort } else { Ending::Complete });
        }
    }

    fn finish(&mut self) -> Result<()> {
        let last = self.session.finish()?;
        self.take(last);
        self.alerts.flush();
        Ok(())
    }

    fn take(&mut self, advance: Advance) {
        self.alerts.raise(advance.settled);
        self.damaged |= advance.damaged;
        advance.notices.into_iter().for_each(|notice| self.tell(notice));
        if let Some((read, total)) = advance.progress {
            self.console.show_progress(read, total);
        }
    }

    fn tell(&self, notice: String) {
        notice.lines().for_each(|line| self.audience.tell(line));
        if self.screen.is_none() {
            self.console.say(notice);
        }
    }

    fn relay_notices(&self) {
        self.notices.try_iter().take(super::console::MOST_WAITING).for_each(|notice| self.tell(notice));
    }

    /// Answers the other threads.
    fn serve(&mut self) {
        if let Ok(Reload { workers, plan, notice }) = self.reloads.try_recv() {
            workers.into_iter().for_each(|rules| self.session.set_workers(rules));
            plan.into_iter().for_each(|plan| self.alerts.follow(plan));
            self.tell(notice);
        }
        self.relay_notices();
        for command in self.audience.take_commands() {
            self.session.control_playback(command);
        }
        self.audience.clone().serve(|scope| self.snapshot(scope));
    }

    /// One snapshot serves both the metrics and the line a second, and none is taken if there is neither.
    /// Returns the pause until the next.
    fn publish(&mut self) -> Duration {
        let started = Instant::now();
        let for_metrics = self.metrics.as_ref().map(|&(_, scope)| scope);
        let Some(scope) = for_metrics.or(self.console.has_status_lines().then_some(Scope::SUMMARY)) else {
            return SECOND;
        };
        let snapshot = self.snapshot(scope);
        self.console.show_status(|| report::status_line(&snapshot));
        if let Some((server, _)) = &self.metrics {
            server.publish(Arc::new(snapshot));
        }
        // Metrics alone need not be a second fresh, so a large table is scanned for 0.5% of a core.
        let thrifty = (started.elapsed() * 200).clamp(SECOND, 5 * SECOND);
        if self.console.has_status_lines() { SECOND } else { thrifty }
    }

    fn snapshot(&mut self, scope: Scope) -> Snapshot {
        let mut snapshot = self.session.snapshot(scope);
        snapshot.monitor.alerts = self.alerts.counters();
        snapshot.source.notes.extend_from_slice(&self.notes);
        snapshot
    }

    /// Sees the last alerts off. Returns the final snapshot, and whether some input or output was lost.
    pub fn conclude(mut self, ending: &Result<Ending>) -> (Snapshot, Signals, bool) {
        self.console.hide_progress();
        let waits_for_all = self.pace == Pace::Replay && !matches!(ending, Ok(Ending::CutShort));
        self.deliver_the_rest((!waits_for_all).then_some(GRACE));
        self.relay_notices();
        let snapshot = self.snapshot(Scope::FULL);
        if let Some(failures) = alert::failures(&snapshot.monitor.alerts) {
            self.console.say(format!("alerts: {failures}"));
        }
        self.console.close();
        let is_troubled = self.damaged || self.pace == Pace::Replay && self.alerts.lost_events();
        (snapshot, self.signals, is_troubled)
    }

    fn deliver_the_rest(&mut self, patience: Option<Duration>) {
        let (started, mut has_told) = (Instant::now(), false);
        while let left @ 1.. = self.alerts.undelivered() {
            if self.signals.take_stop() || patience.is_some_and(|patience| started.elapsed() >= patience) {
                return self.alerts.abandon();
            }
            if started.elapsed() >= 2 * SECOND && !has_told {
                has_told = true;
                self.console.say(format!(
                    "waiting for {} to be delivered; Ctrl-C gives up",
                    text::plural(left as u64, "alert")
                ));
            }
            self.relay_notices();
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Waits for the terminal to be restored, but not for ever: it may have gone.
fn close_screen(screen: JoinHandle<Result<()>>) -> Result<()> {
    let deadline = Instant::now() + GRACE;
    while !screen.is_finished() {
        if Instant::now() >= deadline {
            return Ok(());
        }
        thread::sleep(REST);
    }
    screen.join().unwrap_or_else(|_| Err(anyhow!("the screen failed")))
}
