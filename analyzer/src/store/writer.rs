//! The store's own thread. The thread that analyses only hands it records, so a store that is slow, locked or full
//! costs records, which are counted, and never time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::{Condvar, Mutex};
use rocemon_engine::News;
use rocemon_engine::evidence::INTERVAL;

use super::backlog::{Backlog, Intervals, Record};
use super::quota::Quota;
use super::{Author, Location, Retention, Store};
use crate::model::{Job, Settled, StoreCounters};
use crate::privilege;
use crate::runtime::{self, Thread};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// On a core that it shares with a busy analysis, the store gets a quarter.
const NICENESS: i32 = 5;
/// How often a recording that waits for the store looks again.
const ROOM_POLL: Duration = Duration::from_millis(2);

pub struct Writer {
    shared: Arc<Shared>,
    thread: Thread<()>,
    quota: Quota,
    pub location: Location,
}

#[derive(Default)]
struct Shared {
    inbox: Mutex<Inbox>,
    has_news: Condvar,
}

/// Its lock is never held while the store is used.
#[derive(Default)]
struct Inbox {
    /// Its evidence is in the engine's slices.
    new: Backlog,
    /// Someone has been paged, which a restart must not repeat.
    is_urgent: bool,
    is_closed: bool,
    /// `waiting` is that of the thread's own backlog.
    counters: StoreCounters,
}

impl Writer {
    /// `notify` is told when writing fails, and when it works again.
    pub fn start(
        store: Store,
        location: Location,
        author: Author,
        retention: Retention,
        notify: impl Fn(String) + Send + 'static,
    ) -> Result<Self> {
        let (shared, name) = (Arc::<Shared>::default(), location.to_string());
        let needs = privilege::to_reach(&[], location.path().as_slice());
        let (backlog, intervals, failure) = Default::default();
        let work = Work {
            store,
            author,
            retention,
            shared: shared.clone(),
            backlog,
            intervals,
            failure,
            tried_at: Instant::now(),
        };
        let tell = move |failure: Option<&str>| {
            notify(match failure {
                Some(why) => format!("cannot write to the store {name}: {why}"),
                None => format!("the store {name} is written again"),
            })
        };
        let thread = runtime::spawn_blocking("store", needs, move || work.run(tell))?;
        Ok(Self { shared, thread, quota: Quota::default(), location })
    }

    /// Takes out of the news what is only for the store. A recording has all its incidents stored.
    pub fn take(&mut self, news: &mut News, settled: &[Settled], is_live: bool) {
        let (amended, now) = (std::mem::take(&mut news.amended), Instant::now());
        let incidents = settled.iter().map(|it| &it.incident).chain(amended.values());
        let incidents =
            Vec::from_iter(incidents.filter(|it| !is_live || self.quota.admits(it, now)).cloned());
        let left_out = settled.len() + amended.len() - incidents.len();
        let steps = news.jobs.drain(..).map(|job| {
            let Job { workers, began, ended, steps, step_time_s, waiting_s, communication_s, .. } = job;
            Job { workers, began, ended, steps, step_time_s, waiting_s, communication_s, ..Job::default() }
        });
        let evidence = news.evidence.drain(..).map(|it| Record::Evidence(Box::new(it)));
        let is_urgent = !news.pages.is_empty();

        let mut inbox = self.shared.inbox.lock();
        let wakes = is_urgent || evidence.len() > 0;
        incidents
            .into_iter()
            .map(Record::Incident)
            .chain(steps.map(|it| Record::Steps(Box::new(it))))
            .chain(evidence)
            .for_each(|it| inbox.new.push(it));
        inbox.new.diagnoses.append(&mut news.diagnoses);
        inbox.counters.dropped += (left_out + inbox.new.trim()) as u64;
        inbox.is_urgent |= is_urgent;
        if wakes || inbox.new.has_a_batch() {
            self.shared.has_news.notify_one();
        }
    }

    /// A recording waits for this, so that a store which works loses nothing of it.
    pub fn room(&self) -> impl Future<Output = ()> + use<> {
        let shared = self.shared.clone();
        async move {
            while shared.inbox.lock().new.has_a_batch() {
                tokio::time::sleep(ROOM_POLL).await;
            }
        }
    }

    pub fn counters(&self) -> StoreCounters {
        self.shared.inbox.lock().counters
    }

    /// Writes what is left, unless `give_up` comes first. What is not written then counts as dropped. Returns false
    /// if it gave up.
    pub async fn close(&mut self, give_up: impl Future) -> bool {
        self.shared.inbox.lock().is_closed = true;
        self.shared.has_news.notify_one();
        let has_ended = tokio::select! { biased; _ = &mut self.thread => true, _ = give_up => false };
        let mut inbox = self.shared.inbox.lock();
        let left = std::mem::take(&mut inbox.new).len() as u64 + std::mem::take(&mut inbox.counters.waiting);
        inbox.counters.dropped += left;
        has_ended
    }
}

struct Work {
    store: Store,
    author: Author,
    retention: Retention,
    shared: Arc<Shared>,
    backlog: Backlog,
    intervals: Intervals,
    failure: Option<Failure>,
    tried_at: Instant,
}

struct Failure {
    why: String,
    pause: Duration,
    retry_at: Instant,
}

impl Work {
    fn run(mut self, tell: impl Fn(Option<&str>)) {
        // Linux gives each thread its own. Without it the store works as well, and only competes for the core.
        let _ = rustix::process::nice(NICENESS);
        loop {
            let (is_due, is_last) = self.receive();
            if is_due || is_last {
                let before = self.failure.take();
                self.tried_at = Instant::now();
                if let Err(error) = self.write() {
                    let pause = before.as_ref().map_or(FIRST_PAUSE, |it| (it.pause * 2).min(MAX_PAUSE));
                    self.failure =
                        Some(Failure { why: format!("{error:#}"), pause, retry_at: Instant::now() + pause });
                    self.shared.inbox.lock().counters.failures += 1;
                }
                let [before, now] = [&before, &self.failure].map(|it| it.as_ref().map(|it| &*it.why));
                if before != now {
                    tell(now);
                }
            }
            if is_last {
                return;
            }
        }
    }

    /// Waits for news. Returns whether it is time to write, and whether the run is over.
    fn receive(&mut self) -> (bool, bool) {
        let mut inbox = self.shared.inbox.lock();
        // A fleet has no evidence of its own to set the pace.
        let deadline = self.failure.as_ref().map_or(self.tried_at + INTERVAL, |failure| failure.retry_at);
        if inbox.new.len() == 0 && !inbox.is_closed {
            self.shared.has_news.wait_until(&mut inbox, deadline);
        }
        let mut new = std::mem::take(&mut inbox.new);
        let (mut is_due, is_last) = (std::mem::take(&mut inbox.is_urgent), inbox.is_closed);
        drop(inbox);

        self.backlog.until = self.backlog.until.max(new.until);
        self.backlog.diagnoses.append(&mut new.diagnoses);
        while let Some(record) = new.pop() {
            match record {
                Record::Evidence(slice) => {
                    let ended = self.intervals.add(slice);
                    is_due |= ended.is_some();
                    ended.into_iter().for_each(|it| self.backlog.push(Record::Evidence(it)));
                }
                record => self.backlog.push(record),
            }
        }
        if is_last {
            self.intervals.end().into_iter().for_each(|it| self.backlog.push(Record::Evidence(it)));
        }
        let dropped = self.backlog.trim();
        self.count(0, dropped);
        let is_overdue = Instant::now() >= deadline;
        (is_overdue || self.failure.is_none() && (is_due || self.backlog.has_a_batch()), is_last)
    }

    fn write(&mut self) -> Result<()> {
        loop {
            if self.backlog.len() > 0 {
                let (batch, diagnoses) = (self.backlog.batch(), &self.backlog.diagnoses);
                self.store.write(&self.author, &batch, diagnoses.values(), self.backlog.until)?;
                let records = batch.len();
                (0..records).for_each(|_| drop(self.backlog.pop()));
                let diagnoses = std::mem::take(&mut self.backlog.diagnoses).len();
                self.count(records + diagnoses, 0);
            }
            self.store.database.expire(self.retention, crate::clock::now())?;
            if self.backlog.len() == 0 {
                return Ok(());
            }
        }
    }

    fn count(&self, written: usize, dropped: usize) {
        let counters = &mut self.shared.inbox.lock().counters;
        counters.written += written as u64;
        counters.dropped += dropped as u64;
        counters.waiting = self.backlog.len() as u64;
    }
}
