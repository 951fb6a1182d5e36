//! The threads that deliver, one for each kind of destination, so that none waits for another.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use log::debug;
use parking_lot::Mutex;
use strum::VariantArray;
use tokio::sync::SetOnce;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::failures::Failure;
use super::hook_user::{HookUser, SWITCH_USER};
use super::message::Alert;
use super::queue::Queue;
use super::{Destinations, hook};
use crate::model::{AlertCounters, Incident, RecordedFrame, Severity};
use crate::privilege::{self, Capabilities};
use crate::{runtime, text};

/// Live alerts that may wait for one sink. Critical ones may fill as much again.
const MAX_WAITING: usize = 1024;

/// With more than this waiting for a webhook that is down, retries would only make every post late.
const RETRY_BACKLOG: usize = 8;

/// After a failure has been reported, more of its kind are only counted for this long.
const NOTICE_INTERVAL: Duration = Duration::from_secs(10);

const REAP_INTERVAL: Duration = Duration::from_millis(100);

/// An alert on its way, and the settings under which it was raised.
#[derive(Clone)]
pub struct Delivery {
    pub alert: Alert,
    pub to: Arc<Destinations>,
    /// A live alert is dropped if its queue is full. For any other, the source is held back instead.
    pub is_live: bool,
}

/// Tells the user something, without waiting.
type Notify = Box<dyn Fn(String) + Send + Sync>;

#[derive(Default)]
pub struct Sinks {
    /// An entry with no incident only opens the file.
    pub events: Queue<(Arc<Destinations>, Option<Arc<Incident>>)>,
    pub recordings: Queue<(Delivery, Vec<RecordedFrame>)>,
    pub hooks: Queue<Delivery>,
    pub posts: Queue<Delivery>,
    pub counters: Mutex<AlertCounters>,
    pub unwritten_events: AtomicUsize,
    /// Events were lost, and not because their reader had closed the pipe.
    pub lost_events: AtomicBool,
    /// Set when the run gives up on what is still undelivered.
    pub abandoned: SetOnce<()>,
    notify: Option<Notify>,
    last_notices: Mutex<[Option<Instant>; Failure::VARIANTS.len()]>,
    hook_user: Option<HookUser>,
}

impl Sinks {
    pub fn new(hook_user: Option<HookUser>, notify: Notify) -> Arc<Self> {
        Arc::new(Self { hook_user, notify: Some(notify), ..Self::default() })
    }

    /// `files` are the capabilities needed to reach the events file and the recordings.
    pub fn start(self: &Arc<Self>, files: Capabilities) -> Result<()> {
        let for_other_user = |needed| if self.hook_user.is_some() { needed } else { privilege::NONE };
        runtime::spawn("events", files, self.clone().write_events())?;
        runtime::spawn("recorder", files | for_other_user(Capabilities::CHOWN), self.clone().record())?;
        runtime::spawn("hooks", for_other_user(SWITCH_USER), self.clone().run_hooks())?;
        runtime::spawn("webhook", privilege::NONE, self.clone().post()).map(drop)
    }

    /// Waits until at most `recordings` are unfinished for the recorder, and at most `others` in each other queue.
    pub async fn shrink_to(&self, recordings: usize, others: usize) {
        // Recordings move on to the later queues, so they are waited for first.
        self.recordings.shrinks_to(recordings).await;
        tokio::join!(
            self.hooks.shrinks_to(others),
            self.posts.shrinks_to(others),
            self.events.shrinks_to(others)
        );
    }

    pub fn tell(&self, notice: String) {
        if let Some(notify) = &self.notify {
            notify(notice);
        }
    }

    /// Counts a failure, and tells the user unless one of its kind was told a moment ago.
    pub fn fail(&self, failure: Failure, times: usize, why: &str) {
        let mut counters = self.counters.lock();
        let counter = failure.counter(&mut counters);
        *counter += times as u64;
        let last_notice = &mut self.last_notices.lock()[failure as usize];
        if last_notice.is_none_or(|told| told.elapsed() >= NOTICE_INTERVAL) {
            *last_notice = Some(Instant::now());
            self.tell(if *counter > 1 { format!("{why} ({counter} so far)") } else { why.to_owned() });
        }
    }

    /// The recording comes first, since the others are told its path.
    pub fn send(&self, delivery: Delivery, headers: Vec<RecordedFrame>) {
        // A device's counters come with no packets to record.
        if delivery.to.recorder.is_some() && delivery.alert.incident.device.is_none() {
            if delivery.fits_in(&self.recordings) {
                let is_urgent = delivery.is_urgent();
                return self.recordings.add((delivery, headers), is_urgent);
            }
            self.fail(Failure::Recording, 1, "the disk is too slow for the recordings");
        }
        self.pass_on(&delivery);
    }

    fn pass_on(&self, delivery: &Delivery) {
        let (options, incident) = (&delivery.to.options, &delivery.alert.incident);
        let for_hook = options.on_alert.is_some() && options.is_alert(incident);
        let sinks = [(for_hook, &self.hooks, "hook"), (options.is_posted(incident), &self.posts, "webhook")];
        for (_, queue, name) in sinks.into_iter().filter(|&(is_wanted, ..)| is_wanted) {
            if delivery.fits_in(queue) {
                queue.add(delivery.clone(), delivery.is_urgent());
            } else {
                self.fail(Failure::QueueFull, 1, &format!("the {name} is too slow: an alert was dropped"));
            }
        }
    }

    async fn write_events(self: Arc<Self>) {
        // The old file stays open until the new one is, or a reload would look like the end to a FIFO's reader.
        let mut _last;
        loop {
            let (to, incident) = self.events.take().await;
            if let Some(events) = &to.events
                && let Err(error) =
                    incident.as_ref().map_or_else(|| events.file().map(drop), |it| events.write(it))
            {
                self.lost_events.fetch_or(error.kind() != ErrorKind::BrokenPipe, Ordering::Relaxed);
                self.fail(Failure::Events, 1, &format!("cannot write events to {}: {error}", events.name()));
            }
            _last = to;
            self.unwritten_events.fetch_sub(usize::from(incident.is_some()), Ordering::Relaxed);
            self.events.finish();
        }
    }

    async fn record(self: Arc<Self>) {
        loop {
            let (mut delivery, headers) = self.recordings.take().await;
            if let Some(recorder) = &delivery.to.recorder {
                match recorder.write(&delivery.alert.incident, &headers, self.hook_user.as_ref()) {
                    Ok(path) => {
                        debug!("recorded {}", path.display());
                        self.counters.lock().recordings += 1;
                        delivery.alert.recording = Some(path);
                    }
                    Err(error) => {
                        self.fail(Failure::Recording, 1, &format!("cannot record an alert: {error:#}"))
                    }
                }
            }
            self.pass_on(&delivery);
            self.recordings.finish();
        }
    }

    async fn post(self: Arc<Self>) {
        let mut is_failing = false;
        loop {
            let Delivery { alert, to, .. } = self.posts.take().await;
            if let Some(webhook) = &to.webhook {
                let result =
                    webhook.post(&alert, !is_failing || self.posts.unfinished() <= RETRY_BACKLOG).await;
                is_failing = result.is_err();
                match result {
                    Ok(()) => self.counters.lock().webhook_deliveries += 1,
                    Err(why) => {
                        self.fail(Failure::Webhook, 1, &format!("webhook {} failed: {why}", webhook.name()))
                    }
                }
            }
            self.posts.finish();
        }
    }

    async fn run_hooks(self: Arc<Self>) {
        let (mut running, mut max_running) = (JoinSet::new(), 1);
        loop {
            let has_orphans = running.is_empty() && hook::reap_orphans();
            tokio::select! {
                delivery = self.hooks.take(), if running.len() < max_running => {
                    max_running = delivery.to.options.hook_jobs.into();
                    running.spawn(self.clone().run_hook(delivery));
                }
                Some(_) = running.join_next() => self.hooks.finish(),
                () = sleep(REAP_INTERVAL), if has_orphans => {}
            }
        }
    }

    async fn run_hook(self: Arc<Self>, Delivery { alert, to, .. }: Delivery) {
        let (command, timeout) =
            (to.options.on_alert.as_deref().unwrap_or_default(), to.options.hook_timeout);
        self.counters.lock().hook_runs += 1;
        let (started, deadline) = (Instant::now(), tokio::time::timeout(timeout, self.abandoned.wait()));
        let (status, output) = match hook::run(command, &alert, self.hook_user.as_ref(), deadline).await {
            Ok(ended) => ended,
            Err(error) => return self.fail(Failure::Hook, 1, &format!("cannot start the hook: {error}")),
        };
        let took = text::duration(started.elapsed().min(timeout).as_secs_f64());
        debug!("the hook for incident {} ran for {took}", alert.incident.id);
        if !output.is_empty() {
            // One notice however many lines, so that a hook's output cannot crowd out the notice of its failure.
            self.tell(output.lines().map(|line| format!("hook: {line}\n")).collect());
        }
        match status {
            Some(status) if status.success() => {}
            Some(status) => self.fail(Failure::Hook, 1, &format!("the hook failed with {status}")),
            None => {
                let why = if self.abandoned.initialized() { "outlasted the run" } else { "timed out" };
                self.fail(Failure::HookTimeout, 1, &format!("the hook {why}, and was killed after {took}"));
            }
        }
    }
}

impl Delivery {
    /// It goes to the front of each queue.
    fn is_urgent(&self) -> bool {
        self.is_live && self.alert.incident.severity == Severity::Critical
    }

    fn fits_in<T>(&self, queue: &Queue<T>) -> bool {
        !self.is_live || queue.unfinished() < MAX_WAITING * (1 + usize::from(self.is_urgent()))
    }
}
