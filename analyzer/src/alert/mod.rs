//! Telling people and programs about diagnoses and incidents. Raising an alert never waits for a destination.

mod alertmanager;
mod destinations;
mod events;
mod failures;
mod hook;
mod hook_user;
mod limiter;
mod message;
mod options;
mod posted;
mod queue;
mod recorder;
mod sample;
mod sinks;
#[cfg(test)]
mod tests;
mod webhook;
mod webhook_format;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
pub use destinations::Destinations;
pub use failures::{Failure, failures};
pub use options::{Options, WebhookOn};
use rocemon_engine::News;
use rocemon_engine::track::{Page, PageEvent};
pub use sample::{sample_diagnosis, sample_incident};

use self::hook_user::HookUser;
use self::limiter::{Limiter, Limits, Passed};
use self::message::Message;
pub use self::message::{Alert, PageMessage};
use self::posted::Posted;
use self::sinks::{Delivery, Sinks};
use self::webhook_format::WebhookFormat;
use crate::model::{AlertCounters, Settled};
use crate::{privilege, runtime};

/// How many incidents may wait for the events file. If the source is not live, also for a hook or the webhook.
const BACKLOG: usize = 16_384;

/// How many alerts may wait for the recorder if the source is not live. Each holds its frames.
const RECORDER_BACKLOG: usize = 256;

/// How long to wait for hooks to be killed. It is generous, since one that is missed would outlive rocemon.
const KILL_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Alerts {
    to: Arc<Destinations>,
    sinks: Arc<Sinks>,
    /// By severity.
    limiters: [Limiter; 3],
    /// Of the incidents that are posted since no diagnosis explains them.
    unexplained: Limiter,
    posted: Posted,
    last_release: Instant,
}

impl Alerts {
    /// `may_change`: a reload may add destinations later. Capabilities cannot be got back, so the sinks keep
    /// from the start whatever those could need. An empty `collector` stands for this host's name.
    pub fn start(
        options: Options,
        collector: &str,
        may_change: bool,
        tell: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<Self> {
        let to = Destinations::open(options)?;
        let options = &to.options;
        let needs_user = may_change || options.has_hook() || options.record.is_some();
        let hook_user = if needs_user { HookUser::find(options.hook_user.as_deref())? } else { None };
        let collector = match collector {
            "" => rustix::system::uname().nodename().to_string_lossy().into_owned(),
            name => name.to_owned(),
        };
        let sinks = Sinks::new(collector, hook_user, Box::new(tell));
        if may_change || options.has_destination() {
            sinks.start(privilege::to_reach(&[], &options.paths()))?;
        }
        let alerts = Self::new(to, sinks);
        alerts.begin();
        Ok(alerts)
    }

    fn new(to: Destinations, sinks: Arc<Sinks>) -> Self {
        let now = Instant::now();
        Self {
            to: Arc::new(to),
            sinks,
            limiters: std::array::from_fn(|_| Limiter::new(now)),
            unexplained: Limiter::new(now),
            posted: Posted::default(),
            last_release: now,
        }
    }

    /// Alerts that are already on their way keep the old destinations.
    pub fn switch_to(&mut self, to: Destinations) {
        self.to = Arc::new(to);
        self.begin();
    }

    fn begin(&self) {
        if self.to.events.is_some() {
            self.sinks.events.add((Arc::clone(&self.to), None), false);
        }
        if let Some(caution) = self.to.options.caution() {
            self.sinks.tell(caution.to_owned());
        }
    }

    /// Live alerts are rate limited, and dropped once a queue is full. The others are all delivered: see
    /// [`Alerts::room`]. Call often, even with nothing settled, since alerts that were held back go out from here.
    pub fn raise(&mut self, settled: Vec<Settled>, is_live: bool) {
        self.log(&settled, is_live);
        let (now, to) = (Instant::now(), Arc::clone(&self.to));
        let options = &to.options;
        let limits = self.limits();
        for alert in
            settled.into_iter().filter(|it| options.is_alert(&it.incident) || options.is_posted(&it.incident))
        {
            self.sinks.counters.lock().raised += 1;
            let passed = match is_live {
                _ if !options.has_alert_destination() => None,
                true => self.limiters[alert.incident.severity as usize].admit(alert, limits, now),
                false => Some((alert, 0)),
            };
            passed.into_iter().for_each(|passed| self.dispatch(passed, is_live));
        }
        if now - self.last_release >= Duration::from_secs(1) {
            self.release(limits, now);
        }
    }

    /// Tells of the diagnoses, which no rate limit holds back, and of the critical incidents that they leave
    /// unexplained. Call often, since Alertmanager is reminded from here.
    pub fn page(&mut self, news: &News, is_live: bool) {
        let (now, to) = (Instant::now(), Arc::clone(&self.to));
        let options = &to.options;
        for page in &news.pages {
            let posted = self.posted.admit(page, options.is_paged(&page.diagnosis), now);
            let posted = posted.filter(|_| options.posts(WebhookOn::Diagnoses));
            self.sinks.counters.lock().raised +=
                u64::from(posted.is_some() || options.on_diagnosis.is_some());
            let message = |last| Message::Page(PageMessage::new(page.clone(), &self.sinks.collector), last);
            if options.on_diagnosis.is_some() {
                self.sinks.hook(self.delivery(message(None), is_live));
            }
            if let Some(last) = posted {
                self.sinks.post(self.delivery(message(last), is_live));
            }
        }
        for incident in news.unexplained.iter().filter(|it| options.is_posted_unexplained(it)) {
            let (alert, limits) = (Settled::new(incident.clone()), self.limits());
            let passed = if is_live { self.unexplained.admit(alert, limits, now) } else { Some((alert, 0)) };
            passed.into_iter().for_each(|passed| self.post_unexplained(passed, is_live));
        }
        if let Some(open) = &news.open {
            self.posted.keep_to(open, |diagnosis| options.is_paged(diagnosis));
        }
        if options.posts(WebhookOn::Diagnoses) && options.webhook_format == WebhookFormat::Alertmanager {
            self.remind(now);
        }
    }

    fn remind(&mut self, now: Instant) {
        let page = |diagnosis| Page { event: PageEvent::Opened, time: crate::clock::now(), diagnosis };
        let open =
            self.posted.due(now).into_iter().map(|it| PageMessage::new(page(it), &self.sinks.collector));
        let open = Vec::from_iter(open);
        if !open.is_empty() {
            self.sinks.post(self.delivery(Message::Reminder(open), true));
        }
    }

    fn limits(&self) -> Limits {
        Limits { overall: self.to.options.alert_limit, per_flow: self.to.options.alert_flow_limit }
    }

    fn delivery<T>(&self, message: T, is_live: bool) -> Delivery<T> {
        Delivery { message, to: Arc::clone(&self.to), is_live }
    }

    fn log(&self, settled: &[Settled], is_live: bool) {
        let Some(events) = self.to.events.as_ref().filter(|_| !settled.is_empty()) else { return };
        if is_live && self.sinks.events.unfinished() >= BACKLOG {
            self.sinks.lost_events.store(true, Ordering::Relaxed);
            let why = &format!("{} takes events too slowly: some were dropped", events.name());
            return self.sinks.fail(Failure::Events, settled.len(), why);
        }
        self.sinks.unwritten_events.fetch_add(settled.len(), Ordering::Relaxed);
        for each in settled {
            self.sinks.events.add((Arc::clone(&self.to), Some(each.explained())), false);
        }
    }

    fn dispatch(&self, (settled, folded): Passed, is_live: bool) {
        let alert = Alert::new(settled.explained(), folded, &self.sinks.collector);
        self.sinks.send(self.delivery(alert, is_live), settled.headers);
    }

    fn post_unexplained(&self, (Settled { incident, .. }, folded): Passed, is_live: bool) {
        let alert = Alert::new(incident, folded, &self.sinks.collector);
        self.sinks.post(self.delivery(Message::Alert(alert), is_live));
    }

    fn release(&mut self, limits: Limits, now: Instant) {
        self.last_release = now;
        let held: Vec<_> =
            self.limiters.iter_mut().flat_map(|limiter| limiter.release(limits, now)).collect();
        held.into_iter().for_each(|passed| self.dispatch(passed, true));
        self.unexplained
            .release(limits, now)
            .into_iter()
            .for_each(|passed| self.post_unexplained(passed, true));
    }

    /// Sends what the limits still hold back, since the run is ending.
    pub fn flush(&mut self) {
        self.release(Limits { overall: 0, per_flow: 0 }, Instant::now());
    }

    /// Ready once the queues have room. A source that waits for this has every alert delivered, in bounded memory.
    pub fn room(&self) -> impl Future<Output = ()> + use<> {
        let sinks = Arc::clone(&self.sinks);
        async move { sinks.shrink_to(RECORDER_BACKLOG, BACKLOG).await }
    }

    pub fn undelivered(&self) -> usize {
        let Sinks { events, recordings, hooks, page_hooks, posts, .. } = &*self.sinks;
        let deliveries: usize = [hooks, page_hooks, posts].map(|queue| queue.unfinished()).iter().sum();
        events.unfinished() + recordings.unfinished() + deliveries
    }

    /// Waits until everything is delivered. At `give_up` it kills the running hooks, and counts the rest as lost.
    pub async fn drain(&self, give_up: impl Future) {
        tokio::select! { biased; () = self.sinks.shrink_to(0, 0) => return, _ = give_up => {} }
        let Sinks { recordings, hooks, page_hooks, posts, .. } = &*self.sinks;
        let unwritten = self.sinks.unwritten_events.load(Ordering::Relaxed);
        let dropped = recordings.clear() + hooks.clear() + page_hooks.clear() + posts.unfinished();
        let _ = self.sinks.abandoned.set(());
        self.sinks.lost_events.fetch_or(unwritten > 0, Ordering::Relaxed);
        runtime::within(KILL_TIMEOUT, async { tokio::join!(hooks.shrinks_to(0), page_hooks.shrinks_to(0)) })
            .await;
        let mut counters = self.sinks.counters.lock();
        counters.event_write_failures += unwritten as u64;
        counters.dropped += dropped as u64;
    }

    pub fn counters(&self) -> AlertCounters {
        let folded = self.limiters.iter().chain([&self.unexplained]).map(|limiter| limiter.folded).sum();
        AlertCounters { folded, ..*self.sinks.counters.lock() }
    }

    /// The events file is incomplete, and not because its reader went away.
    pub fn lost_events(&self) -> bool {
        self.sinks.lost_events.load(Ordering::Relaxed)
    }
}
