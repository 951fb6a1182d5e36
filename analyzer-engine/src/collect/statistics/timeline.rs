//! Traffic and incidents over the whole run, in intervals that grow longer as the run does.

use std::time::Duration;

use crate::collect::table::TICK;
use crate::model::{Incident, Interval, Kind, Severity};

const MAX_INTERVALS: usize = 200;

/// Times count from the start of the run.
pub struct Timeline {
    closed: Vec<Interval>,
    open: Interval,
    /// The run's total when the open interval began.
    bytes: u64,
    min_length: Duration,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { closed: Vec::new(), open: Interval::default(), bytes: 0, min_length: TICK }
    }
}

impl Timeline {
    pub fn is_due(&self, now: Duration) -> bool {
        now.as_secs_f64() >= self.open.start_s + self.min_length.as_secs_f64()
    }

    /// `bytes` is the run's total so far.
    pub fn close_interval(&mut self, now: Duration, bytes: u64) {
        if now.as_secs_f64() <= self.open.start_s {
            return;
        }
        self.closed.push(self.open_until(now, bytes));
        (self.open, self.bytes) = (Interval { start_s: now.as_secs_f64(), ..Interval::default() }, bytes);
        if self.closed.len() >= MAX_INTERVALS {
            self.merge_short_intervals();
            while self.closed.len() > MAX_INTERVALS * 3 / 4 {
                self.min_length *= 2;
                self.merge_short_intervals();
            }
        }
    }

    /// A burst is not merged with a long silence beside it, which would spread it thin.
    fn merge_short_intervals(&mut self) {
        let max_length = self.min_length.as_secs_f64() * 1.5;
        self.closed.dedup_by(|next, kept| {
            let fits = next.end_s - kept.start_s < max_length;
            if fits {
                *kept = merged(*kept, *next);
            }
            fits
        });
    }

    /// An incident counts when it began, which can be seconds before its verdict.
    pub fn add_incident(&mut self, incident: &Incident, began: Duration) {
        let index = self.closed.partition_point(|it| it.end_s <= began.as_secs_f64());
        let interval = self.closed.get_mut(index).unwrap_or(&mut self.open);
        match (incident.severity, incident.kind) {
            (Severity::Info, _) => {}
            (_, Kind::Loss) => interval.losses += 1,
            _ => interval.other_incidents += 1,
        }
    }

    pub fn intervals(&self, now: Duration, bytes: u64) -> Vec<Interval> {
        let (mut all, mut last) = (self.closed.clone(), self.open_until(now, bytes));
        // The rate over a moment would be a spike.
        let is_moment = |before: &mut Interval| {
            last.end_s - last.start_s
                < (before.end_s - before.start_s).min(self.min_length.as_secs_f64()) / 2.0
        };
        if let Some(before) = all.pop_if(is_moment) {
            last = merged(before, last);
        }
        all.extend((last.end_s > last.start_s).then_some(last));
        all
    }

    fn open_until(&self, now: Duration, bytes: u64) -> Interval {
        Interval { end_s: now.as_secs_f64(), bytes: bytes.saturating_sub(self.bytes), ..self.open }
    }
}

fn merged(first: Interval, second: Interval) -> Interval {
    Interval {
        start_s: first.start_s,
        end_s: second.end_s,
        bytes: first.bytes + second.bytes,
        losses: first.losses + second.losses,
        other_incidents: first.other_incidents + second.other_incidents,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_fits_with_nothing_lost_and_a_late_verdict_counts_when_its_incident_began() {
        let (mut timeline, seconds) = (Timeline::default(), Duration::from_secs);
        for second in 1..=86_400 {
            if timeline.is_due(seconds(second)) {
                timeline.close_interval(seconds(second), second * 10);
            }
        }
        timeline.add_incident(&Incident { kind: Kind::Loss, ..Incident::default() }, seconds(40_000));
        let all = timeline.intervals(seconds(86_400), 864_000);
        assert!((MAX_INTERVALS / 4..=MAX_INTERVALS).contains(&all.len()), "{}", all.len());
        assert!(all.windows(2).all(|pair| pair[0].end_s == pair[1].start_s));
        assert_eq!((all[0].start_s, all[all.len() - 1].end_s), (0.0, 86_400.0));
        for it in all {
            assert_eq!(it.bytes as f64, (it.end_s - it.start_s) * 10.0);
            assert_eq!(it.losses == 1, (it.start_s..it.end_s).contains(&40_000.0));
            assert!(it.end_s - it.start_s < 3600.0);
        }
    }
}
