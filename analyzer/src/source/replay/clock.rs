//! Capture time that never goes back.

use std::time::Duration;

use crate::model::Timestamp;

/// A step back is real, and not two interfaces' clocks taking turns, once this many frames stay behind.
const FRAMES_TO_BELIEVE: u32 = 16;
/// Smaller steps back are waited out.
const JITTER: Duration = Duration::from_millis(100);
const MOST_SKEWS: usize = 1024;

#[derive(Default)]
pub struct Clock {
    pub now: Timestamp,
    /// How far `now` runs ahead of the capture's own time.
    skew: u64,
    frames_behind: u32,
}

impl Clock {
    /// Each step back that it comes to believe is added to `skews`.
    #[inline(always)]
    pub fn advance(&mut self, recorded: Option<Timestamp>, skews: &mut Vec<(Timestamp, Duration)>) {
        let Some(time) = recorded.map(|time| Timestamp(time.0.saturating_add(self.skew))) else { return };
        if time >= self.now {
            (self.now, self.frames_behind) = (time, 0);
        } else if self.now.since(time) > JITTER && skews.len() < MOST_SKEWS {
            self.frames_behind += 1;
            if self.frames_behind == FRAMES_TO_BELIEVE {
                (self.skew, self.frames_behind) = (self.skew + (self.now.0 - time.0), 0);
                skews.push((Timestamp(self.now.0.saturating_add(1)), Duration::from_nanos(self.skew)));
            }
        }
    }
}
