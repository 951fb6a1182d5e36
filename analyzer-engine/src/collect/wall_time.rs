//! Adds up time lost as the clock on the wall would: what parallel QPs lose at once counts once.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::Timestamp;

/// Verdicts settle out of order, but not by more than this many others.
const MAX_PERIODS: usize = 256;

/// The ends of periods that do not overlap, by their starts.
#[derive(Debug, Default)]
pub struct WallTime(BTreeMap<Timestamp, Timestamp>);

impl WallTime {
    /// Returns how many seconds of the period are new.
    pub fn add(&mut self, [mut start, mut end]: [Timestamp; 2]) -> f64 {
        if start >= end {
            return 0.0;
        }
        let mut known = Duration::ZERO;
        while let Some((&from, &to)) = self.0.range(..=end).next_back().filter(|(_, to)| **to >= start) {
            self.0.remove(&from);
            (start, end, known) = (start.min(from), end.max(to), known + to.since(from));
        }
        self.0.insert(start, end);
        if self.0.len() > MAX_PERIODS {
            self.0.pop_first();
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
        let periods = [[10, 20], [15, 25], [10, 20], [30, 40], [0, 50], [7, 7]];
        let added = periods.map(|period| time.add(period.map(|second| Timestamp(second * 1_000_000_000))));
        assert_eq!(added, [10.0, 5.0, 0.0, 10.0, 25.0, 0.0]);
    }
}
