//! Capture time that never goes back.

use std::time::Duration;

use crate::model::Timestamp;

/// A step back is real, and not two interfaces' clocks taking turns, once this many frames stay behind.
const FRAMES_TO_BELIEVE: u32 = 16;
/// Smaller steps back are waited out.
const JITTER: Duration = Duration::from_millis(100);
const MAX_STEPS: usize = 1024;

#[derive(Default)]
pub struct Clock {
    pub now: Timestamp,
    /// How far `now` runs ahead of the capture's own time.
    skew: u64,
    frames_behind: u32,
    steps: usize,
}

impl Clock {
    /// When it comes to believe a step back, it returns from when on it runs ahead of the capture, and how far.
    #[inline(always)]
    pub fn advance(&mut self, recorded: Option<Timestamp>) -> Option<(Timestamp, Duration)> {
        let time = Timestamp(recorded?.0.saturating_add(self.skew));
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
