//! Adds up time lost as the clock on the wall would: what parallel QPs lose at once counts once.

use std::collections::VecDeque;
use std::time::Duration;

use crate::model::Timestamp;

/// Verdicts settle out of order, but not by more than this many others.
const MAX_PERIODS: usize = 256;

/// Periods that do not overlap, in order.
#[derive(Debug, Default)]
pub struct WallTime(VecDeque<[Timestamp; 2]>);

impl WallTime {
    /// Returns how many seconds of the period are new.
    pub fn add(&mut self, [mut start, mut end]: [Timestamp; 2]) -> f64 {
        if start >= end {
            return 0.0;
        }
        // Most periods are the latest, or overlap it.
        let first = match self.0.back() {
            Some(&[from, to]) if from <= start => self.0.len() - usize::from(to >= start),
            _ => self.0.partition_point(|&[_, to]| to < start),
        };
        let (mut known, mut next) = (Duration::ZERO, first);
        while let Some(&[from, to]) = self.0.get(next).filter(|&&[from, _]| from <= end) {
            (start, end, known, next) = (start.min(from), end.max(to), known + to.since(from), next + 1);
        }
        if next == first {
            self.0.insert(first, [start, end]);
        } else {
            self.0[first] = [start, end];
            self.0.drain(first + 1..next);
        }
        if self.0.len() > MAX_PERIODS {
            self.0.pop_front();
        }
        (end.since(start) - known).as_secs_f64()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_overlaps_counts_once() {
        let mut time = WallTime::default();
        let periods = [[10, 20], [15, 25], [10, 20], [30, 40], [0, 50], [7, 7], [70, 80], [55, 60], [58, 72]];
        let added = periods.map(|period| time.add(period.map(|second| Timestamp(second * 1_000_000_000))));
        assert_eq!(added, [10.0, 5.0, 0.0, 10.0, 25.0, 0.0, 10.0, 5.0, 10.0]);
    }
}
