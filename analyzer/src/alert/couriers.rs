//! The threads that deliver, one for each destination, so that none waits for another and capture for none.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::Result;

use super::Pace;
use super::account::{Account, SWITCH_USER};
use super::hook::{self, Hook, Outcome};
use super::message::Alert;
use super::plan::Plan;
use super::queue::Queue;
use super::tally::{Failure, Tally};
use crate::model::{Incident, RecordedFrame, Severity};
use crate::privilege::{self, Capabilities};
use crate::text;

/// An alert, and the settings under which it was raised.
#[derive(Clone)]
pub struct Parcel {
    pub alert: Alert,
    pub plan: Arc<Plan>,
    pub for_hook: bool,
    pub for_webhook: bool,
}

pub struct Couriers {
    pub tally: Tally,
    pub pace: Pace,
    /// No incident only opens the file.
    pub events: Queue<(Arc<Plan>, Option<Arc<Incident>>)>,
    pub recordings: Queue<(Parcel, Vec<RecordedFrame>)>,
    pub hooks: Queue<Parcel>,
    pub posts: Queue<Parcel>,
    pub abandoned: AtomicBool,
    pub unwritten_events: AtomicUsize,
    /// Events were lost, and not just because their reader had read enough.
    pub events_lost: AtomicBool,
    hook_user: Option<Account>,
}

/// Live alerts that may wait for one destination. Critical ones have as much again to themselves.
const MOST_WAITING: usize = 1024;

/// With more than this waiting behind a dead webhook, retries would only make every post late.
const RETRY_BACKLOG: usize = 8;

impl Couriers {
    pub fn new(tally: Tally, pace: Pace, hook_user: Option<Account>) -> Self {
        Self {
            tally,
            pace,
            events: Queue::default(),
            recordings: Queue::default(),
            hooks: Queue::default(),
            posts: Queue::default(),
            abandoned: AtomicBool::new(false),
            unwritten_events: AtomicUsize::new(0),
            events_lost: AtomicBool::new(false),
            hook_user,
        }
    }

    /// `files` is what it takes to reach the events file and the recordings.
    pub fn start(self: &Arc<Self>, files: Capabilities) -> Result<()> {
        let for_other_user = |needed| if self.hook_user.is_some() { needed } else { privilege::NONE };
        let threads: [(_, _, fn(&Self)); 4] = [
            ("events", files, Self::write_events),
            ("recorder", files | for_other_user(Capabilities::CHOWN), Self::write_recordings),
            ("hooks", for_other_user(SWITCH_USER), Self::run_hooks),
            ("webhook", privilege::NONE, Self::post),
        ];
        for (name, capabilities, work) in threads {
            let couriers = Arc::clone(self);
            privilege::spawn(name, capabilities, move || work(&couriers))?;
        }
        Ok(())
    }

    /// The recording comes first, since the others are told its path.
    pub fn send(&self, parcel: Parcel, headers: Vec<RecordedFrame>) {
        if parcel.plan.recorder.is_none() {
            return self.pass_on(parcel);
        }
        match self.place_in(&self.recordings, &parcel) {
            Some(urgent) => self.recordings.add((parcel, headers), urgent),
            None => {
                self.tally
                    .fail(Failure::Recording, 1, || "the disk is too slow for the recordings".to_owned());
                self.pass_on(parcel);
            }
        }
    }

    fn pass_on(&self, parcel: Parcel) {
        let destinations =
            [(parcel.for_hook, &self.hooks, "hook"), (parcel.for_webhook, &self.posts, "webhook")];
        for (_, queue, name) in destinations.into_iter().filter(|&(wanted, ..)| wanted) {
            match self.place_in(queue, &parcel) {
                Some(urgent) => queue.add(parcel.clone(), urgent),
                None => self
                    .tally
                    .fail(Failure::Dropped, 1, || format!("the {name} is too slow: an alert was dropped")),
            }
        }
    }

    /// Whether the parcel jumps the queue, or `None` if there is no room for it.
    fn place_in<T>(&self, queue: &Queue<T>, parcel: &Parcel) -> Option<bool> {
        if self.pace == Pace::Replay {
            return Some(false);
        }
        let urgent = parcel.alert.incident.severity == Severity::Critical;
        (queue.unfinished() < MOST_WAITING * (1 + usize::from(urgent))).then_some(urgent)
    }

    fn write_events(&self) {
        // The old file stays open until the new one is, or a reload would look like the end to a FIFO's reader.
        let mut _last_plan;
        loop {
            let (plan, incident) = self.events.take();
            if let Some(events) = &plan.events {
                let result = match &incident {
                    Some(incident) => events.write(incident),
                    None => events.file().map(drop),
                };
                if let Err(error) = result {
                    self.events_lost.fetch_or(error.kind() != ErrorKind::BrokenPipe, Ordering::Relaxed);
                    let why = || format!("cannot write events to {}: {error}", events.name());
                    self.tally.fail(Failure::Events, 1, why);
                }
            }
            _last_plan = plan;
            self.unwritten_events.fetch_sub(usize::from(incident.is_some()), Ordering::Relaxed);
            self.events.finish();
        }
    }

    fn write_recordings(&self) {
        loop {
            let (mut parcel, headers) = self.recordings.take();
            if let Some(recorder) = &parcel.plan.recorder {
                match recorder.write(&parcel.alert.incident, &headers, self.hook_user.as_ref()) {
                    Ok(path) => {
                        self.tally.counters().recordings += 1;
                        parcel.alert.recording = Some(path);
                    }
                    Err(error) => self
                        .tally
                        .fail(Failure::Recording, 1, || format!("cannot record an alert: {error:#}")),
                }
            }
            self.pass_on(parcel);
            self.recordings.finish();
        }
    }

    fn post(&self) {
        let mut is_failing = false;
        loop {
            let Parcel { alert, plan, .. } = self.posts.take();
            if let Some(webhook) = &plan.webhook {
                let result = webhook.post(&alert, !is_failing || self.posts.unfinished() <= RETRY_BACKLOG);
                is_failing = result.is_err();
                match result {
                    Ok(()) => self.tally.counters().webhook_deliveries += 1,
                    Err(why) => {
                        self.tally.fail(Failure::Webhook, 1, || {
                            format!("webhook {} failed: {why}", webhook.name())
                        });
                    }
                }
            }
            self.posts.finish();
        }
    }

    fn run_hooks(&self) {
        let mut running: Vec<Hook> = Vec::new();
        let mut jobs = 1;
        loop {
            let next = match running.len() {
                0 if !hook::reap_orphans() => Some(self.hooks.take()),
                busy if busy < jobs => self.hooks.try_take(),
                _ => None,
            };
            match next {
                Some(parcel) => {
                    jobs = parcel.plan.options.hook_jobs.into();
                    running.extend(self.start_hook(&parcel));
                }
                None => hook::wait_for_any(&running),
            }
            running.retain_mut(|hook| match hook.tend(self.abandoned.load(Ordering::Relaxed)) {
                Some(outcome) => {
                    self.end_hook(hook, outcome);
                    false
                }
                None => true,
            });
        }
    }

    fn start_hook(&self, Parcel { alert, plan, .. }: &Parcel) -> Option<Hook> {
        let command = plan.options.on_alert.as_deref().unwrap_or_default();
        self.tally.counters().hook_runs += 1;
        let started = Hook::start(command, alert, plan.options.hook_timeout, self.hook_user.as_ref());
        if let Err(error) = &started {
            self.tally.fail(Failure::Hook, 1, || format!("cannot start the hook: {error}"));
            self.hooks.finish();
        }
        started.ok()
    }

    fn end_hook(&self, hook: &Hook, outcome: Outcome) {
        // One notice however many lines, so that a chatty hook cannot crowd out the news of its own failure.
        let output: String = hook.output().lines().map(|line| format!("hook: {line}\n")).collect();
        if !output.is_empty() {
            self.tally.tell(output);
        }
        match outcome {
            Outcome::Succeeded => {}
            Outcome::Failed(status) => {
                self.tally.fail(Failure::Hook, 1, || format!("the hook failed with {status}"))
            }
            Outcome::Killed { after } => self.tally.fail(Failure::HookTimeout, 1, || {
                let why =
                    if self.abandoned.load(Ordering::Relaxed) { "outlasted the run" } else { "timed out" };
                format!("the hook {why}, and was killed after {}", text::duration(after.as_secs_f64()))
            }),
        }
        self.hooks.finish();
    }
}
