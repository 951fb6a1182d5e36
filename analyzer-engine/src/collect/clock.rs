//! The time, as the engine has been told it.

use std::time::Duration;

use crate::model::Timestamp;

#[derive(Default)]
pub struct Clock {
    started: Option<Timestamp>,
    now: Timestamp,
    is_finished: bool,
    resolution: Duration,
    /// From each of these times on, this clock runs so far ahead of the capture's, which has stepped back.
    steps: Vec<(Timestamp, Duration)>,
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

    pub fn note_step(&mut self, from: Timestamp, ahead_by: Duration) {
        self.steps.push((from, ahead_by));
    }

    pub fn note_absurd_timestamp(&mut self) {
        self.absurd_timestamps += 1;
    }

    /// How often the capture's clock has stepped back, and how many of its timestamps were absurd.
    pub fn faults(&self) -> (u64, u64) {
        (self.steps.len() as u64, self.absurd_timestamps)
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

    /// The time as the capture has it.
    pub fn capture_time(&self, time: Timestamp) -> Timestamp {
        let earlier_steps = &self.steps[..self.steps.partition_point(|&(from, _)| from <= time)];
        earlier_steps.last().map_or(time, |&(_, ahead_by)| time.minus(ahead_by))
    }
}
