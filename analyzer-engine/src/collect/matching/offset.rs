//! How far one tap's clock is ahead of another's, from the packets that both have seen.
//!
//! The two times of a packet differ by the offset, plus or minus its delay. As in NTP, the fastest packets of the two
//! directions bound the offset from both sides. With one direction only, the fastest is taken to have no delay.

use std::cmp::Ordering;

use crate::model::Timestamp;

/// The offset is measured afresh this often, if there are so many packets.
const WINDOW_NS: i64 = 100_000_000;
const MIN_PACKETS: usize = 8;
const MAX_PACKETS: usize = 512;
/// Over less than this, noise outweighs drift.
const MIN_DRIFT_SPAN_NS: i64 = 200_000_000;
/// The most that NTP would correct.
const MAX_DRIFT: f64 = 500e-6;

#[derive(Clone, Debug, Default)]
pub struct Offset {
    /// The first measurement and the latest: a time by this tap's clock, and the offset then.
    first: Option<(Timestamp, i64)>,
    latest: (Timestamp, i64),
    drift: f64,
    /// How long a time `drift` was measured over.
    drift_span_ns: i64,
    /// The least delay from one tap to the other, once both directions have shown it.
    least_delay_ns: i64,
    /// Of the current window.
    span: Option<[Timestamp; 2]>,
    /// Against the predicted offset, where this tap is downstream, level, and upstream.
    errors: [Vec<i64>; 3],
}

pub fn difference(a: Timestamp, b: Timestamp) -> i64 {
    a.0.wrapping_sub(b.0) as i64
}

impl Offset {
    /// A first guess, in nanoseconds.
    pub fn near(offset_ns: i64) -> Self {
        Self { latest: (Timestamp(0), offset_ns), ..Self::default() }
    }

    /// In nanoseconds, at this time by its own clock.
    pub fn at(&self, time: Timestamp) -> i64 {
        self.latest.1.saturating_add((difference(time, self.latest.0) as f64 * self.drift) as i64)
    }

    pub fn drift(&self) -> f64 {
        self.drift
    }

    pub fn first_time(&self) -> Timestamp {
        self.first.unwrap_or(self.latest).0
    }

    /// Takes one packet's time and TTL at this tap, and at the other.
    pub fn add(&mut self, (time, ttl): (Timestamp, u8), (other_time, other_ttl): (Timestamp, u8)) {
        if self.span.is_some_and(|[start, _]| difference(time, start) > WINDOW_NS) {
            self.measure();
        }
        let error = difference(time, other_time).saturating_sub(self.at(time));
        let errors = match ttl.cmp(&other_ttl) {
            Ordering::Less => &mut self.errors[0],
            Ordering::Equal => &mut self.errors[1],
            Ordering::Greater => &mut self.errors[2],
        };
        if errors.len() < MAX_PACKETS {
            errors.push(error);
            self.span = Some([self.span.map_or(time, |[start, _]| start), time]);
        }
    }

    /// Goes back to the first measurement, and keeps the drift, for the same packets to be read again.
    pub fn rewind(&mut self) {
        self.measure();
        (self.latest, self.span, self.errors) = (self.first.unwrap_or(self.latest), None, Default::default());
    }

    fn measure(&mut self) {
        let is_enough = self.errors.iter().map(Vec::len).sum::<usize>() >= MIN_PACKETS;
        let Some([start, end]) = self.span.take_if(|_| is_enough) else { return };
        let [mut downstream, mut level, mut upstream] = std::mem::take(&mut self.errors);
        // Not the very fastest, which may be a false match.
        let percentile = |errors: &mut Vec<i64>, percent: usize| {
            errors.sort_unstable();
            errors.get(errors.len() * percent / 100).copied()
        };
        let error = match (percentile(&mut downstream, 5), percentile(&mut upstream, 95)) {
            (Some(above), Some(below)) => {
                self.least_delay_ns = (above / 2 - below / 2).max(0);
                above.midpoint(below)
            }
            (Some(above), None) => above.saturating_sub(self.least_delay_ns),
            (None, Some(below)) => below.saturating_add(self.least_delay_ns),
            (None, None) => percentile(&mut level, 50).unwrap_or(0),
        };
        let time = Timestamp(start.0.midpoint(end.0));
        self.latest = (time, self.at(time).saturating_add(error));
        let (first_time, first_offset) = *self.first.get_or_insert(self.latest);
        let span = difference(time, first_time);
        if span >= self.drift_span_ns.max(MIN_DRIFT_SPAN_NS) {
            let drift = self.latest.1.saturating_sub(first_offset) as f64 / span as f64;
            (self.drift, self.drift_span_ns) = (drift.clamp(-MAX_DRIFT, MAX_DRIFT), span);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_directions_tell_offset_from_delay_and_queues_do_not_matter() {
        let truth = |time: u64| 2_000_000_000 + (time as f64 * 17e-6) as u64;
        let mut offset = Offset::near(2_001_000_000);
        for number in 0..20_000 {
            let (time, delay) = (1_000_000 + number * 250_000, 30_000 + number % 7 / 4 * 90_000);
            let (own, ttl) = if number % 3 == 0 { (time - delay, 65) } else { (time + delay, 63) };
            offset.add((Timestamp(own + truth(own)), ttl), (Timestamp(time), 64));
        }
        let later = 60_000_000_000;
        assert!(
            (offset.at(Timestamp(later + truth(later))) - truth(later) as i64).abs() < 25_000,
            "{offset:?}"
        );
        assert!((offset.drift() - 17e-6).abs() < 0.4e-6 && (offset.least_delay_ns - 30_000).abs() < 1000);
    }
}
