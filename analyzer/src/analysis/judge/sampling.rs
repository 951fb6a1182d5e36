//! Notices a mirror that keeps one packet in N, where every packet follows a hole and none means anything.

use rocemon_common::flow::{Marks, Signal};

const FEWEST_HOLES: u32 = 64;
/// About how many holes the averages remember.
const WINDOW: u32 = 256;

#[derive(Debug, Default)]
pub struct Sampling {
    holes: u32,
    /// The share of holes that came straight after another.
    consecutive: f32,
    mean_missing: f32,
    is_sampled: bool,
}

impl Sampling {
    pub fn take_hole(&mut self, signal: &Signal) {
        self.holes = (self.holes + 1).min(WINDOW);
        let weight = 1.0 / self.holes as f32;
        self.consecutive += (f32::from(signal.marks.has(Marks::AFTER_HOLE)) - self.consecutive) * weight;
        self.mean_missing += (signal.psn.since(signal.high) as f32 - self.mean_missing) * weight;
        // Sampling keeps two packets in a row once in N times, while an overloaded mirror keeps whole bursts. It
        // takes more to be called sampled than to stay so.
        let (slack, least_missing) = if self.is_sampled { (0.3, 1.5) } else { (0.06, 2.5) };
        self.is_sampled = self.holes >= FEWEST_HOLES
            && self.mean_missing >= least_missing
            && 1.0 - self.consecutive <= (1.0 / self.mean_missing).min(0.25) + slack;
    }

    pub fn one_in(&self) -> Option<u32> {
        self.is_sampled.then(|| (self.mean_missing * self.consecutive + 1.0).round() as u32)
    }
}
