//! Capture time that never goes back.

use std::time::Duration;

use crate::model::Timestamp;

/// A step back is real, and not two interfaces' clocks taking turns, once this many frames stay behind.
const FRAMES_TO_BELIEVE: u32 = 16;
/// Smaller steps back are waited out.
const JITTER: Duration = Duration::from_millis(100);
/// One frame this far from the frames on both sides of it has a wrong time.
const ABSURD: Duration = Duration::from_secs(60);
/// With a frame on only one side to compare it with, it takes more.
const ABSURD_ALONE: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_STEPS: usize = 1024;

#[derive(Default)]
pub struct Clock {
    pub now: Timestamp,
    /// How far `now` runs ahead of the capture's own time.
    skew: u64,
    frames_behind: u32,
    steps: usize,
    was_absurd: bool,
}

fn distance(a: Timestamp, b: Timestamp) -> Duration {
    a.max(b).since(a.min(b))
}

impl Clock {
    /// Whether a frame's time is a little ahead of the clock, as nearly all are. Then the clock takes it.
    #[inline(always)]
    pub fn advance_by_little(&mut self, recorded: Option<Timestamp>) -> bool {
        let step = recorded.map_or(0, |time| time.0.wrapping_add(self.skew).wrapping_sub(self.now.0));
        let is_little = step < ABSURD.as_nanos() as u64 && self.frames_behind == 0;
        if is_little {
            self.now.0 = self.now.0.saturating_add(step);
        }
        is_little
    }

    /// What to add to a frame's time, unless the clock is in doubt about a step.
    pub fn steady_skew(&self) -> Option<u64> {
        (self.frames_behind == 0).then_some(self.skew)
    }

    /// Whether a frame's time is to be ignored. `next` is that of the next frame, if it is at hand.
    pub fn is_absurd(&mut self, recorded: Timestamp, next: Option<Timestamp>) -> bool {
        let last = Timestamp(self.now.0.saturating_sub(self.skew));
        let is_absurd = match next {
            _ if self.now == Timestamp(0) => next.is_some_and(|next| distance(recorded, next) > ABSURD_ALONE),
            Some(next) => distance(recorded, last) > ABSURD.max(4 * distance(next, last)),
            None => distance(recorded, last) > ABSURD_ALONE && !self.was_absurd,
        };
        self.was_absurd = is_absurd;
        is_absurd
    }

    /// When it comes to believe a step back, it returns from when on it runs ahead of the capture, and how far.
    pub fn advance(&mut self, recorded: Timestamp) -> Option<(Timestamp, Duration)> {
        let time = Timestamp(recorded.0.saturating_add(self.skew));
        if time >= self.now {
            (self.now, self.frames_behind) = (time, 0);
        } else if self.now.since(time) > JITTER && self.steps < MAX_STEPS {
            self.frames_behind += 1;
            if self.frames_behind == FRAMES_TO_BELIEVE {
                (self.skew, self.frames_behind, self.steps) =
                    (self.skew + (self.now.0 - time.0), 0, self.steps + 1);
                return Some((Timestamp(self.now.0.saturating_add(1)), Duration::from_nanos(self.skew)));
            }
        }
        None
    }
}
