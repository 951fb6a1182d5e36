//! Each job's steps, for longer than a window holds them.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::diagnose;
use crate::evidence::RECENT;
use crate::model::{Job, Name, Step, Timestamp};

const MAX_JOBS: usize = 1024;
/// More than a window holds, so that all which it may revise are still here.
const KEPT_STEPS: usize = 2048;
const MAX_SAMPLED_STEPS: u64 = 512;
/// While running, a job's times are those of so many steps.
const CURRENT_STEPS: usize = 9;
const LISTED_STEPS: usize = 64;

#[derive(Default)]
struct History {
    /// As the latest window had it.
    row: Job,
    began: Timestamp,
    steps: Vec<Step>,
    /// How many came before those, and one in two to the power of `thinning` of them, with its number.
    earlier: u64,
    sampled: Vec<(u64, Step)>,
    thinning: u32,
    has_steps_now: bool,
}

#[derive(Default)]
pub struct JobHistories {
    running: Vec<History>,
    over: Vec<History>,
}

impl JobHistories {
    pub fn update(&mut self, jobs: Vec<diagnose::Job>, now: Timestamp) {
        let mut before = std::mem::take(&mut self.running);
        for diagnose::Job { row, .. } in jobs {
            let workers: BTreeSet<&Name> = row.workers.iter().collect();
            // A job of which more workers have come to light is the same job.
            let mut parts = Vec::from_iter(before.extract_if(.., |it| workers.contains(&it.row.workers[0])));
            let goes_on =
                |it: &mut History| it.row.ended >= row.began && workers.contains(&it.row.workers[0]);
            parts.extend(self.over.extract_if(.., goes_on));
            parts.sort_by_key(|part| part.row.workers.len());
            let mut history = parts.pop().unwrap_or(History { began: row.began, ..History::default() });
            history.take(row);
            self.running.push(history);
        }
        // What was taken for a job in its first rounds, and is none, leaves no trace.
        self.over.extend(before.into_iter().filter(|it| now.since(it.row.ended) >= RECENT));
        self.over.drain(..self.over.len().saturating_sub(MAX_JOBS));
    }

    pub fn is_full(&self) -> bool {
        self.running.len().max(self.over.len()) >= MAX_JOBS
    }

    /// The largest first. A final report has those that are over too, and the times of whole runs.
    pub fn rows(&self, is_final: bool, wall_time: impl Fn(Timestamp) -> Timestamp) -> Vec<Job> {
        let all = self.running.iter().chain(self.over.iter().filter(|_| is_final));
        let mut rows = Vec::from_iter(all.map(|history| history.row(is_final)));
        for row in &mut rows {
            (row.began, row.ended) = (wall_time(row.began), wall_time(row.ended));
            row.recent_steps.iter_mut().for_each(|step| step.ended = wall_time(step.ended));
        }
        rows.sort_by_key(|job| (std::cmp::Reverse(job.workers.len()), job.began));
        rows
    }
}

impl History {
    fn count(&self) -> u64 {
        self.earlier + self.steps.len() as u64
    }

    fn take(&mut self, mut row: Job) {
        let mut steps = std::mem::take(&mut row.recent_steps);
        self.has_steps_now = !steps.is_empty();
        if row.workers != self.row.workers {
            self.steps.iter_mut().for_each(|step| step.lateness_s.clear());
        }
        // Until a job has shown its whole pattern, its layers may pass for steps.
        if row.began <= self.began {
            (self.began, self.earlier, self.steps, self.sampled) = (row.began, 0, steps, Vec::new());
        } else if let Some(first) = steps.first().map(|step| step.ended) {
            // The window lacks the start of its first step. Another host's steps end a little earlier or later.
            let margin = steps.get(1).and_then(|step| step.step_time_s).unwrap_or(0.0) / 2.0;
            let known =
                self.steps.partition_point(|step| step.ended <= first.plus(Duration::from_secs_f32(margin)));
            self.steps.truncate(known);
            let has_first =
                self.steps.last().is_some_and(|last| first.since(last.ended).as_secs_f32() <= margin);
            self.steps.extend(steps.drain(usize::from(has_first)..));
        }
        self.row = row;
        let unlisted = self.steps.len().saturating_sub(LISTED_STEPS);
        self.steps[..unlisted].iter_mut().for_each(|step| step.lateness_s = Vec::new());
        for step in self.steps.drain(..self.steps.len().saturating_sub(KEPT_STEPS)) {
            self.sampled.push((self.earlier, step));
            self.earlier += 1;
        }
        self.thinning = self.count().div_ceil(MAX_SAMPLED_STEPS).next_power_of_two().ilog2();
        self.sampled.retain(|(number, _)| number.trailing_zeros() >= self.thinning);
    }

    fn row(&self, is_final: bool) -> Job {
        let kept =
            (self.earlier..).zip(&self.steps).filter(|(number, _)| number.trailing_zeros() >= self.thinning);
        let sampled = self.sampled.iter().map(|(_, step)| step).chain(kept.map(|(_, step)| step));
        let latest = |count: usize| &self.steps[self.steps.len().saturating_sub(count)..];
        let typical: Vec<_> = match is_final {
            true => sampled.clone().collect(),
            false => latest(if self.has_steps_now { CURRENT_STEPS } else { 0 }).iter().collect(),
        };
        let typical = |part: fn(&Step, f32) -> f32| {
            median(typical.iter().filter_map(|it| Some(part(it, it.step_time_s?))))
        };
        let lateness =
            |rank| median(latest(CURRENT_STEPS).iter().filter_map(|step| *step.lateness_s.get(rank)?));
        Job {
            steps: self.count(),
            step_time_s: typical(|_, time| time),
            compute_s: typical(|step, time| (time - step.waiting_s - step.communication_s).max(0.0)),
            waiting_s: typical(|step, _| step.waiting_s),
            communication_s: typical(|step, _| step.communication_s),
            lateness_s: (0..self.row.waited_for.len()).map(lateness).collect(),
            began: self.began,
            ended: self.steps.last().filter(|_| self.has_steps_now).map_or(self.row.ended, |last| last.ended),
            recent_steps: latest(LISTED_STEPS).to_vec(),
            step_times_s: sampled.filter_map(|step| step.step_time_s).collect(),
            ..self.row.clone()
        }
    }
}

fn median(values: impl Iterator<Item = f32>) -> Option<f64> {
    diagnose::median(values.map(f64::from))
}
