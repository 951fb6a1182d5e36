//! Notices a mirror that keeps one packet in N, where every packet follows a gap and none means anything.

use rocemon_common::flow::{Marks, Signal};

const MIN_GAPS: u32 = 64;
/// About how many gaps the averages remember.
const WINDOW: u32 = 256;

#[derive(Debug, Default)]
pub struct Sampling {
    gaps: u32,
    /// The share of gaps that came straight after another.
    consecutive: f32,
    mean_missing: f32,
    is_sampled: bool,
}

impl Sampling {
    pub fn take_gap(&mut self, signal: &Signal) {
        self.gaps = (self.gaps + 1).min(WINDOW);
        let weight = 1.0 / self.gaps as f32;
        self.consecutive += (f32::from(signal.marks.has(Marks::AFTER_GAP)) - self.consecutive) * weight;
        self.mean_missing += (signal.psn.since(signal.expected) as f32 - self.mean_missing) * weight;
        // Sampling keeps two packets in a row once in N times, while an overloaded mirror keeps wgap bursts. It
        // takes more to be called sampled than to stay so.
        let (slack, least_missing) = if self.is_sampled { (0.3, 1.5) } else { (0.06, 2.5) };
        self.is_sampled = self.gaps >= MIN_GAPS
            && self.mean_missing >= least_missing
            && 1.0 - self.consecutive <= (1.0 / self.mean_missing).min(0.25) + slack;
    }

    pub fn one_in(&self) -> Option<u32> {
        self.is_sampled.then(|| (self.mean_missing * self.consecutive + 1.0).round() as u32)
    }
}
