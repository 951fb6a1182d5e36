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
use super::message::{Alert, Message};
use super::queue::Queue;
use super::webhook::Retries;
use super::{Destinations, hook};
use crate::model::{AlertCounters, Incident, RecordedFrame, Severity};
use crate::privilege::{self, Capabilities};
use crate::{runtime, text};

/// Live alerts that may wait for one sink. Critical ones may fill as much again, and pages as much once more.
const MAX_WAITING: usize = 1024;

/// With more than this waiting for a webhook that is down, retries would only make every post late.
const RETRY_BACKLOG: usize = 8;

/// After a failure has been reported, more of its kind are only counted for this long.
const NOTICE_INTERVAL: Duration = Duration::from_secs(10);

const REAP_INTERVAL: Duration = Duration::from_millis(100);

/// A message on its way, and the settings under which it was raised.
#[derive(Clone)]
pub struct Delivery<T = Message> {
    pub message: T,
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
    pub recordings: Queue<(Delivery<Alert>, Vec<RecordedFrame>)>,
    pub hooks: Queue<Delivery>,
    /// For `--on-diagnosis`. A storm of incidents neither delays nor displaces them.
    pub page_hooks: Queue<Delivery>,
    pub posts: Queue<Delivery>,
    pub collector: String,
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
    pub fn new(collector: String, hook_user: Option<HookUser>, notify: Notify) -> Arc<Self> {
        Arc::new(Self { collector, hook_user, notify: Some(notify), ..Self::default() })
    }

    /// `files` are the capabilities needed to reach the events file and the recordings.
    pub fn start(self: &Arc<Self>, files: Capabilities) -> Result<()> {
        let for_other_user = |needed| if self.hook_user.is_some() { needed } else { privilege::NONE };
        runtime::spawn("events", files, self.clone().write_events())?;
        runtime::spawn("recorder", files | for_other_user(Capabilities::CHOWN), self.clone().record())?;
        runtime::spawn("hooks", for_other_user(SWITCH_USER), self.clone().run_hooks())?;
        runtime::spawn("webhook", privilege::NONE, self.clone().run_webhook()).map(drop)
    }

    /// Waits until at most `recordings` are unfinished for the recorder, and at most `others` in each other queue.
    pub async fn shrink_to(&self, recordings: usize, others: usize) {
        // Recordings move on to the later queues, so they are waited for first.
        self.recordings.shrinks_to(recordings).await;
        tokio::join!(
            self.hooks.shrinks_to(others),
            self.page_hooks.shrinks_to(others),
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
    pub fn send(&self, delivery: Delivery<Alert>, headers: Vec<RecordedFrame>) {
        // A device's counters come with no packets to record.
        if delivery.to.recorder.is_some() && delivery.message.incident.device.is_none() {
            let rank = Rank::of(&delivery.message, delivery.is_live);
            if rank.fits_in(&self.recordings, delivery.is_live) {
                return self.recordings.add((delivery, headers), rank.is_urgent());
            }
            self.fail(Failure::Recording, 1, "the disk is too slow for the recordings");
        }
        self.pass_on(delivery);
    }

    fn pass_on(&self, Delivery { message: alert, to, is_live }: Delivery<Alert>) {
        let delivery = || Delivery { message: Message::Alert(alert.clone()), to: to.clone(), is_live };
        if to.options.on_alert.is_some() && to.options.is_alert(&alert.incident) {
            self.hook(delivery());
        }
        if to.options.is_posted(&alert.incident) {
            self.post(delivery());
        }
    }

    pub fn hook(&self, delivery: Delivery) {
        let queue =
            if matches!(delivery.message, Message::Alert(_)) { &self.hooks } else { &self.page_hooks };
        self.enqueue(queue, "hook", delivery);
    }

    pub fn post(&self, delivery: Delivery) {
        self.enqueue(&self.posts, "webhook", delivery);
    }

    fn enqueue(&self, queue: &Queue<Delivery>, name: &str, delivery: Delivery) {
        let rank = match &delivery.message {
            Message::Alert(alert) => Rank::of(alert, delivery.is_live),
            Message::Page(..) | Message::Reminder(_) => Rank::Page,
        };
        if rank.fits_in(queue, delivery.is_live) {
            queue.add(delivery, rank.is_urgent());
        } else {
            self.fail(Failure::QueueFull, 1, &format!("the {name} is too slow: an alert was dropped"));
        }
    }

    async fn write_events(self: Arc<Self>) {
        // The old file stays open until the new one is, or a reload would look like the end to a FIFO's reader.
        let mut _last;
        loop {
            let (to, incident) = self.events.take().await;
            if let Some(events) = &to.events
                && let Err(error) = incident
                    .as_ref()
                    .map_or_else(|| events.file().map(drop), |it| events.write(it, &self.collector))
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
                match recorder.write(&delivery.message.incident, &headers, self.hook_user.as_ref()) {
                    Ok(path) => {
                        debug!("recorded {}", path.display());
                        self.counters.lock().recordings += 1;
                        delivery.message.recording = Some(path);
                    }
                    Err(error) => {
                        self.fail(Failure::Recording, 1, &format!("cannot record an alert: {error:#}"))
                    }
                }
            }
            self.pass_on(delivery);
            self.recordings.finish();
        }
    }

    async fn run_webhook(self: Arc<Self>) {
        let mut is_failing = false;
        loop {
            let Delivery { message, to, is_live } = self.posts.take().await;
            if let Some(webhook) = &to.webhook {
                let retries = match message {
                    _ if is_failing && self.posts.unfinished() > RETRY_BACKLOG => Retries::None,
                    Message::Reminder(_) => Retries::None,
                    // It may be all that anyone hears of a fault.
                    Message::Page(..) if is_live => Retries::Many,
                    Message::Page(..) | Message::Alert(_) => Retries::Few,
                };
                let result = webhook.post(&message, retries).await;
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
        // One at a time keeps each diagnosis's events in order.
        let mut paging = JoinSet::new();
        loop {
            let has_orphans = running.is_empty() && paging.is_empty() && hook::reap_orphans();
            tokio::select! {
                delivery = self.hooks.take(), if running.len() < max_running => {
                    max_running = delivery.to.options.hook_jobs.into();
                    running.spawn(self.clone().run_hook(delivery));
                }
                Some(_) = running.join_next() => self.hooks.finish(),
                delivery = self.page_hooks.take(), if paging.is_empty() => {
                    paging.spawn(self.clone().run_hook(delivery));
                }
                Some(_) = paging.join_next() => self.page_hooks.finish(),
                () = sleep(REAP_INTERVAL), if has_orphans => {}
            }
        }
    }

    async fn run_hook(self: Arc<Self>, Delivery { message, to, .. }: Delivery) {
        let (command, json, environment) = match &message {
            Message::Alert(alert) => (&to.options.on_alert, serde_json::to_vec(alert), alert.environment()),
            Message::Page(page, _) => {
                (&to.options.on_diagnosis, serde_json::to_vec(page), page.environment())
            }
            Message::Reminder(_) => return,
        };
        let (command, timeout) = (command.as_deref().unwrap_or_default(), to.options.hook_timeout);
        let input = hook::Input { json, environment };
        self.counters.lock().hook_runs += 1;
        let (started, deadline) = (Instant::now(), tokio::time::timeout(timeout, self.abandoned.wait()));
        let (status, output) = match hook::run(command, input, self.hook_user.as_ref(), deadline).await {
            Ok(ended) => ended,
            Err(error) => return self.fail(Failure::Hook, 1, &format!("cannot start the hook: {error}")),
        };
        let took = text::duration(started.elapsed().min(timeout).as_secs_f64());
        debug!("the hook for {message} ran for {took}");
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

/// As a number, how many times [`MAX_WAITING`] it may fill.
#[derive(Clone, Copy, PartialEq)]
enum Rank {
    Ordinary = 1,
    Critical = 2,
    Page = 3,
}

impl Rank {
    fn of(alert: &Alert, is_live: bool) -> Self {
        if is_live && alert.incident.severity == Severity::Critical { Self::Critical } else { Self::Ordinary }
    }

    /// It goes before the ordinary ones. All pages do, so none overtakes another.
    fn is_urgent(self) -> bool {
        self != Self::Ordinary
    }

    fn fits_in<T>(self, queue: &Queue<T>, is_live: bool) -> bool {
        !is_live || queue.unfinished() < MAX_WAITING * self as usize
    }
}
