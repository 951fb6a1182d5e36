//! `diagnose` and `track` over a window. One collector and a fleet differ only in where the evidence comes from.

use std::time::Duration;

use super::Wording;
use crate::diagnose::coverage::{self, Doubt};
use crate::diagnose::health::{self, Situation};
use crate::diagnose::{self, Directory};
use crate::evidence::{Coverage, Evidence, INTERVAL, RECENT, Sum, Window};
use crate::model::{Finding, Health, Job, Limit, Name, Note, Snapshot, StorageTarget, Timestamp};
use crate::track::{JobHistories, Memory, Page, Round, Tracker};

/// A window of up to so many rows is diagnosed every second, and a larger one no sooner than every other.
const SMALL_WINDOW: usize = 256;
/// So many rows take about 2% of a second.
const ROWS_PER_SECOND: usize = 20_000;
const MIN_HURRIED_PERIOD: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Diagnoser {
    window: Window,
    /// What has come since the last assessment.
    fresh: Evidence,
    tracker: Tracker,
    jobs: JobHistories,
    storage: Vec<StorageTarget>,
    assessed_at: Timestamp,
    /// Of the window then.
    size: usize,
}

impl Diagnoser {
    /// `salt` makes the IDs its own.
    pub fn new(salt: Name) -> Self {
        Self { tracker: Tracker::new(salt), ..Self::default() }
    }

    pub fn remember(&mut self, memory: Memory, now: Timestamp) {
        self.tracker.remember(memory, now);
    }

    pub fn tracker(&self) -> &Tracker {
        &self.tracker
    }

    /// Each with whether it has been reached.
    pub fn limits(&self) -> [(Limit, bool); 3] {
        [
            (Limit::Diagnoses, self.tracker.is_full()),
            (Limit::Jobs, self.jobs.is_full()),
            (Limit::StorageTargets, self.window.storage().is_full()),
        ]
    }

    pub fn window(&self) -> &Window {
        &self.window
    }

    pub fn add(&mut self, collector: &Name, evidence: &Evidence) {
        self.window.add(collector, evidence);
        // Only open diagnoses have a use for it.
        if self.tracker.current().next().is_some() {
            self.fresh.add(evidence);
        }
    }

    /// One round of a fleet: what each collector saw, and the `sum` in which all counts once.
    pub fn add_merged<'a>(&mut self, views: impl Iterator<Item = (&'a Name, &'a Evidence)>, sum: Evidence) {
        views.for_each(|(collector, view)| self.window.add_view(collector, view));
        self.window.add_sum(&sum);
        self.fresh = sum;
    }

    pub fn forget(&mut self, collector: &Name) {
        self.window.forget_view(collector);
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        let seconds = if self.size <= SMALL_WINDOW { 1 } else { (self.size / ROWS_PER_SECOND).max(2) };
        let period = Duration::from_secs(seconds as u64).min(INTERVAL);
        now.floor(period) > self.assessed_at.floor(period)
    }

    pub(super) fn is_in_a_new_interval(&self, now: Timestamp) -> bool {
        now.floor(INTERVAL) > self.assessed_at.floor(INTERVAL)
    }

    pub fn timed_jobs(&self, wall_time: &dyn Fn(Timestamp) -> Timestamp) -> Vec<Job> {
        self.jobs.rows(false, wall_time).into_iter().filter(|job| job.step_time_s.is_some()).collect()
    }

    pub(super) fn is_worth_hurrying(&self, now: Timestamp) -> bool {
        self.size <= SMALL_WINDOW && now.since(self.assessed_at) >= MIN_HURRIED_PERIOD
    }

    /// `is_last` says that a recording has ended.
    pub fn assess(
        &mut self,
        now: Timestamp,
        is_last: bool,
        directory: &dyn Directory,
        wall_time: &dyn Fn(Timestamp) -> Timestamp,
        wording: &dyn Wording,
    ) -> Vec<Page> {
        let (mut assessment, fresh) =
            (diagnose::diagnose(&self.window, directory), std::mem::take(&mut self.fresh));
        let round = Round { now, fresh: &fresh, is_last, wall_time, wording };
        let pages = self.tracker.update(&mut assessment, &mut self.window, &round);
        self.jobs.update(assessment.jobs, now);
        self.storage = diagnose::storage::rows(self.window.storage(), directory);
        (self.assessed_at, self.size) = (now, self.window.size());
        pages
    }

    /// Of one collector: over the whole run in a final report, and otherwise over the last minute. `pending` is what it
    /// has not handed over yet.
    pub fn coverage(
        &self,
        collector: &Name,
        pending: &Coverage,
        is_final: bool,
    ) -> (Coverage, Option<Doubt>) {
        let view = self.window.views().get(collector);
        let whole_run = Coverage::of(view.map(|view| &view.whole_run).into_iter().chain([pending]));
        let length = view.and_then(|view| Some(view.until.since(view.from.get()?))).unwrap_or_default();
        let (judged, length) = match view {
            Some(view) if !is_final => (Coverage::of([&view.recent(), pending]), length.min(RECENT)),
            _ => (whole_run.clone(), length),
        };
        let doubt = coverage::doubt(&judged, length.as_secs_f64(), &whole_run);
        (judged, doubt)
    }

    /// Adds the diagnoses, the jobs and the health to a snapshot that has the rest. `notes` come after its own.
    pub fn add_to(
        &self,
        snapshot: &mut Snapshot,
        situation: Situation<'_>,
        notes: Vec<Note>,
        wall_time: &dyn Fn(Timestamp) -> Timestamp,
        wording: &dyn Wording,
    ) {
        snapshot.storage.clone_from(&self.storage);
        (snapshot.diagnoses, snapshot.earlier_diagnoses) = (self.tracker.diagnoses(), self.tracker.earlier());
        snapshot.jobs = self.jobs.rows(situation.is_final, wall_time);
        // A job that is known to pause waits for nobody.
        let is_named =
            |name: &Name| snapshot.diagnoses.iter().any(|it| it.is_open() && it.workers.contains(name));
        snapshot.jobs.iter_mut().for_each(|job| job.waiting_for.retain(is_named));
        let incomplete = situation.doubt.is_some();
        let health = health::assess(snapshot, situation);
        let worded = |note: &Note| Finding { topic: note.topic(), text: wording.note(note) };
        snapshot.health = Health {
            status: health.status,
            incomplete,
            headline: wording.headline(&health.headline, snapshot),
            findings: health.notes.iter().chain(&notes).map(worded).collect(),
            stop: health.stop,
        };
    }
}
