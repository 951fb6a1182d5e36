//! The time, as the engine has been told it.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;

use crate::model::{Snapshot, Timestamp};

/// Past this many, the oldest step is forgotten.
const MAX_STEPS: usize = 1024;

#[derive(Default)]
pub struct Clock {
    started: Option<Timestamp>,
    now: Timestamp,
    is_finished: bool,
    resolution: Duration,
    /// From each of these times on, this clock runs so far ahead of the capture's or the wall's, which was stepped.
    steps: Vec<(Timestamp, SignedDuration)>,
    step_count: u64,
    absurd_timestamps: u64,
}

impl Clock {
    pub fn new(resolution: Duration) -> Self {
        Self { resolution, ..Self::default() }
    }

    pub fn start(&mut self, time: Timestamp) {
        (self.started, self.now) = (Some(time), time);
    }

    pub fn set(&mut self, now: Timestamp) {
        self.now = now;
    }

    pub fn finish(&mut self) {
        self.is_finished = true;
    }

    pub fn is_full(&self) -> bool {
        self.steps.len() >= MAX_STEPS
    }

    pub fn note_step(&mut self, from: Timestamp, ahead_by: SignedDuration) {
        self.steps.drain(..self.steps.len().saturating_sub(MAX_STEPS - 1));
        self.step_count += 1;
        self.steps.push((from, ahead_by));
    }

    pub fn note_absurd_timestamp(&mut self) {
        self.absurd_timestamps += 1;
    }

    /// How often the capture's clock was stepped, and how many of its timestamps were absurd.
    pub fn faults(&self) -> (u64, u64) {
        (self.step_count, self.absurd_timestamps)
    }

    pub fn started(&self) -> Option<Timestamp> {
        self.started
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// How far the time in a slot may lag behind the packet's true time.
    pub fn resolution(&self) -> Duration {
        self.resolution
    }

    /// Only the probe on a real interface goes by a coarse clock.
    pub fn is_live(&self) -> bool {
        !self.resolution.is_zero()
    }

    /// The time as the capture has it, or live as the wall clock showed it.
    pub fn capture_time(&self, time: Timestamp) -> Timestamp {
        let earlier_steps = &self.steps[..self.steps.partition_point(|&(from, _)| from <= time)];
        match earlier_steps.last() {
            Some((_, ahead_by)) if ahead_by.is_negative() => time.plus(ahead_by.unsigned_abs()),
            Some((_, ahead_by)) => time.minus(ahead_by.unsigned_abs()),
            None => time,
        }
    }

    /// Turns into capture time those times of a snapshot that are copied from the engine's own tables.
    pub fn correct_copied_times(&self, snapshot: &mut Snapshot) {
        if self.steps.is_empty() {
            return;
        }
        if self.is_live() {
            // The run's length stays right, and its start is as the corrected clock would have shown it.
            snapshot.started = self.started.map(|started| snapshot.time.minus(self.now.since(started)));
        }
        let history = snapshot.history.iter_mut().map(|point| &mut point.time);
        let set_ups = snapshot
            .connections
            .iter_mut()
            .flat_map(|it| &mut Arc::make_mut(it).timeline)
            .map(|it| &mut it.time);
        let trace = snapshot.focus.iter_mut().flat_map(|it| &mut it.trace).map(|point| &mut point.time);
        let queue_pairs =
            snapshot.queue_pairs.iter_mut().flat_map(|it| [&mut it.last_progress, &mut it.closed]);
        for time in history.chain(set_ups).chain(trace).chain(queue_pairs.flatten()) {
            *time = self.capture_time(*time);
        }
    }
}
