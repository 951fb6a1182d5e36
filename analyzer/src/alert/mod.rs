//! Telling people and programs about incidents. Nothing that [`Alerts`] does waits for a destination.

mod account;
mod couriers;
mod events;
mod hook;
mod limiter;
mod message;
mod options;
mod plan;
mod queue;
mod recorder;
mod sample;
mod tally;
#[cfg(test)]
mod tests;
mod webhook;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use anyhow::Result;
pub use options::Options;
pub use plan::Plan;
pub use sample::sample;
pub use tally::failures;

use self::account::Account;
use self::couriers::{Couriers, Parcel};
use self::limiter::{Limiter, Limits, Passed};
pub use self::message::Alert;
use self::tally::{Failure, Tally};
use crate::model::{AlertCounters, Settled};
use crate::privilege::{self, Capabilities};

/// What gives way when alerts come faster than they can be delivered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// The alerts do: they are rate limited, and dropped once a queue is full.
    Live,
    /// The reading does: see [`Alerts::is_backed_up`].
    Replay,
}

/// What delivery may do. Capabilities cannot be got back, so this holds for the whole run.
pub struct Rights {
    files: Capabilities,
    hook_user: Option<Account>,
}

impl Rights {
    /// `may_change`: a reload may add a hook later.
    pub fn of(options: &Options, may_change: bool) -> Result<Self> {
        let has_use = may_change || options.on_alert.is_some() || options.record.is_some();
        let hook_user = if has_use { Account::for_hooks(options.hook_user.as_deref())? } else { None };
        Ok(Self { files: privilege::to_reach(&[], &options.paths()), hook_user })
    }
}

/// Incidents that may wait for the events file, and in replay for a hook or the webhook.
const BACKLOG: usize = 16_384;

/// Recordings that may wait in replay; each holds its frames.
const RECORDING_BACKLOG: usize = 256;

/// A hook not yet killed when rocemon exits would run on, so this is ample even for a busy machine.
const KILL_PATIENCE: Duration = Duration::from_secs(10);

pub struct Alerts {
    plan: Arc<Plan>,
    couriers: Arc<Couriers>,
    /// By severity.
    limiters: [Limiter; 3],
    last_release: Instant,
}

impl Alerts {
    pub fn start(plan: Plan, pace: Pace, rights: Rights, notices: SyncSender<String>) -> Result<Self> {
        let alerts = Self::new(plan, Couriers::new(Tally::new(notices), pace, rights.hook_user));
        alerts.couriers.start(rights.files)?;
        alerts.begin_plan();
        Ok(alerts)
    }

    fn new(plan: Plan, couriers: Couriers) -> Self {
        let now = Instant::now();
        Self {
            plan: Arc::new(plan),
            couriers: Arc::new(couriers),
            limiters: std::array::from_fn(|_| Limiter::new(now)),
            last_release: now,
        }
    }

    /// Alerts that are already on their way keep the old plan.
    pub fn follow(&mut self, plan: Plan) {
        self.plan = Arc::new(plan);
        self.begin_plan();
    }

    fn begin_plan(&self) {
        if self.plan.events.is_some() {
            self.couriers.events.add((Arc::clone(&self.plan), None), false);
        }
        if let Some(caution) = self.plan.options.caution() {
            self.couriers.tally.tell(caution.to_owned());
        }
    }

    /// Call often, even with nothing settled: alerts that the limits held back go out from here.
    pub fn raise(&mut self, settled: Vec<Settled>) {
        self.log(&settled);
        let (now, limits) = (Instant::now(), self.limits());
        let plan = Arc::clone(&self.plan);
        let options = &plan.options;
        let mut raised = 0;
        for alert in settled {
            if !options.is_alert(&alert.incident) && !options.is_posted(&alert.incident) {
                continue;
            }
            raised += 1;
            let limiter = &mut self.limiters[alert.incident.severity as usize];
            let passed = match self.couriers.pace {
                _ if !options.has_alert_destination() => None,
                Pace::Live => limiter.admit(alert, limits, now),
                Pace::Replay => Some((alert, 0)),
            };
            if let Some(passed) = passed {
                self.dispatch(passed);
            }
        }
        self.couriers.tally.counters().raised += raised;
        if now - self.last_release >= Duration::from_secs(1) {
            self.release(limits, now);
        }
    }

    /// Sends one incident to every destination, whatever the filters and limits say.
    pub fn send_everywhere(&self, sample: Settled) {
        self.log(std::slice::from_ref(&sample));
        let (plan, alert) = (Arc::clone(&self.plan), Alert::new(sample.incident, 0));
        let (for_hook, for_webhook) = (plan.options.on_alert.is_some(), plan.webhook.is_some());
        self.couriers.send(Parcel { alert, plan, for_hook, for_webhook }, sample.headers);
    }

    fn limits(&self) -> Limits {
        Limits { overall: self.plan.options.alert_limit, per_flow: self.plan.options.alert_flow_limit }
    }

    fn log(&self, settled: &[Settled]) {
        let Some(events) = self.plan.events.as_ref().filter(|_| !settled.is_empty()) else { return };
        if self.couriers.pace == Pace::Live && self.couriers.events.unfinished() >= BACKLOG {
            let why = || format!("{} takes events too slowly: some were dropped", events.name());
            return self.couriers.tally.fail(Failure::Events, settled.len(), why);
        }
        self.couriers.unwritten_events.fetch_add(settled.len(), Ordering::Relaxed);
        for each in settled {
            self.couriers.events.add((Arc::clone(&self.plan), Some(Arc::clone(&each.incident))), false);
        }
    }

    fn dispatch(&self, (Settled { incident, headers }, folded): Passed) {
        let plan = Arc::clone(&self.plan);
        let for_hook = plan.options.on_alert.is_some() && plan.options.is_alert(&incident);
        let for_webhook = plan.options.is_posted(&incident);
        self.couriers
            .send(Parcel { alert: Alert::new(incident, folded), plan, for_hook, for_webhook }, headers);
    }

    fn release(&mut self, limits: Limits, now: Instant) {
        self.last_release = now;
        let held: Vec<_> =
            self.limiters.iter_mut().flat_map(|limiter| limiter.release(limits, now)).collect();
        held.into_iter().for_each(|passed| self.dispatch(passed));
    }

    /// Sends what the limits still hold back, since the run is ending.
    pub fn flush(&mut self) {
        self.release(Limits { overall: 0, per_flow: 0 }, Instant::now());
    }

    /// Replay should read no further for now, so that it can deliver every alert in bounded memory.
    pub fn is_backed_up(&self) -> bool {
        self.couriers.pace == Pace::Replay
            && (self.undelivered() > BACKLOG || self.couriers.recordings.unfinished() > RECORDING_BACKLOG)
    }

    pub fn undelivered(&self) -> usize {
        let Couriers { events, recordings, hooks, posts, .. } = &*self.couriers;
        // Recordings move on to the later queues, so they are counted first.
        events.unfinished() + recordings.unfinished() + hooks.unfinished() + posts.unfinished()
    }

    /// Kills the hooks that are running, and counts everything else on its way as lost.
    pub fn abandon(&self) {
        let Couriers { tally, recordings, hooks, posts, abandoned, events_lost, .. } = &*self.couriers;
        let unwritten = self.couriers.unwritten_events.load(Ordering::Relaxed);
        let dropped = recordings.clear() + hooks.clear() + posts.unfinished();
        abandoned.store(true, Ordering::Relaxed);
        events_lost.fetch_or(unwritten > 0, Ordering::Relaxed);
        let deadline = Instant::now() + KILL_PATIENCE;
        while hooks.unfinished() > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        let mut counters = tally.counters();
        counters.event_write_failures += unwritten as u64;
        counters.dropped += dropped as u64;
    }

    pub fn counters(&self) -> AlertCounters {
        let folded = self.limiters.iter().map(|limiter| limiter.folded).sum();
        AlertCounters { folded, ..*self.couriers.tally.counters() }
    }

    /// The events file is incomplete, and not because its reader went away.
    pub fn lost_events(&self) -> bool {
        self.couriers.events_lost.load(Ordering::Relaxed)
    }
}
