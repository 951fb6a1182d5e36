//! Plays a capture at its recorded pace, or faster, for the screen.

use std::time::{Duration, Instant};

use crate::model::{PlaybackCommand, Timestamp};

const SPEEDS: [f64; 11] = [0.001, 0.01, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 10.0, 100.0, 1000.0];
/// Nobody wants to sit through a longer silence.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub struct Player {
    pub is_paused: bool,
    /// Rushing to the next incident.
    pub is_seeking: bool,
    gear: usize,
    /// The capture time reached, and when that was.
    position: Option<(Timestamp, Instant)>,
}

impl Default for Player {
    fn default() -> Self {
        Self { is_paused: false, is_seeking: false, gear: SPEEDS.len() / 2, position: None }
    }
}

impl Player {
    pub fn speed(&self) -> f64 {
        SPEEDS[self.gear]
    }

    pub fn obey(&mut self, command: PlaybackCommand) {
        match command {
            PlaybackCommand::TogglePause => (self.is_paused, self.is_seeking) = (!self.is_paused, false),
            PlaybackCommand::Faster => self.gear = (self.gear + 1).min(SPEEDS.len() - 1),
            PlaybackCommand::Slower => self.gear = self.gear.saturating_sub(1),
            PlaybackCommand::NextIncident => (self.is_paused, self.is_seeking) = (false, true),
        }
        self.position = None;
    }

    /// The capture time up to which frames are due, given the last one played and the next.
    pub fn horizon(&mut self, played: Timestamp, next: Timestamp) -> Timestamp {
        let now = Instant::now();
        let (reached, then) = self.position.unwrap_or((played.min(next), now));
        let mut horizon = reached.plus((now - then).mul_f64(self.speed()));
        if next.since(horizon) > LONGEST_WAIT.mul_f64(self.speed()) {
            horizon = next.minus(if played == Timestamp(0) {
                Duration::ZERO
            } else {
                LONGEST_WAIT.mul_f64(self.speed())
            });
        }
        self.position = Some((horizon, now));
        horizon
    }
}
