//! RTT as seen at the tap: from a sampled request to its ACK.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Bucket, Histogram, Latency, Psn, Timestamp};

const STEPS_PER_DOUBLING: f64 = 64.0;
const KEPT_PER_FLOW: usize = 20;
/// A response further on than this belongs to a later sample.
const RESPONSE_WINDOW: u32 = 2048;
const BUCKET_BOUNDS_US: [u32; 16] =
    [2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 50_000, 100_000, 500_000, 1_000_000];

/// A duration on a logarithmic scale, to about one percent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Step(u16);

impl Step {
    fn of(duration: Duration) -> Self {
        Self(((duration.as_nanos() as f64).log2() * STEPS_PER_DOUBLING).round() as u16)
    }

    fn micros(self) -> f32 {
        ((f64::from(self.0) / STEPS_PER_DOUBLING).exp2() / 1e3) as f32
    }
}

fn summarise(sorted: impl Iterator<Item = (Step, u64)> + Clone, samples: u64) -> Option<Latency> {
    let total: u64 = sorted.clone().map(|(_, count)| count).sum();
    let percentile = |percent: u64| {
        let (rank, mut passed) = ((total * percent).div_ceil(100), 0);
        sorted.clone().find_map(|(step, count)| {
            passed += count;
            (passed >= rank).then(|| step.micros())
        })
    };
    Some(Latency {
        samples: samples.try_into().unwrap_or(u32::MAX),
        median_us: percentile(50)?,
        p99_us: percentile(99)?,
    })
}

/// A requester's sample in flight, and its latest results.
#[derive(Debug, Default)]
pub struct FlowLatency {
    /// 0 if none is in flight.
    sent: Timestamp,
    psn: Psn,
    samples: u32,
    latest: [Step; KEPT_PER_FLOW],
}

impl FlowLatency {
    /// An older sample is kept while its response may still come.
    pub fn request(&mut self, psn: Psn, time: Timestamp) {
        if !self.is_waiting() || psn.since(self.psn) > 32 * RESPONSE_WINDOW {
            (self.sent, self.psn) = (time, psn);
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.sent != Timestamp(0)
    }

    pub fn abandon(&mut self) {
        self.sent = Timestamp(0);
    }

    /// `unacked` is the first PSN that no earlier response had covered.
    pub fn response(&mut self, unacked: Psn, psn: Psn, time: Timestamp) -> Option<Duration> {
        if !self.is_waiting() || psn.ahead_of(self.psn) < 0 {
            return None;
        }
        let sent = std::mem::take(&mut self.sent);
        let is_its_response = psn.since(self.psn) < RESPONSE_WINDOW && self.psn.ahead_of(unacked) >= 0;
        let latency = (is_its_response && time > sent).then(|| time.since(sent))?;
        self.latest[self.samples as usize % KEPT_PER_FLOW] = Step::of(latency);
        self.samples = self.samples.saturating_add(1);
        Some(latency)
    }

    pub fn summary(&self) -> Option<Latency> {
        let mut latest = self.latest;
        let latest = &mut latest[..KEPT_PER_FLOW.min(self.samples as usize)];
        latest.sort_unstable();
        summarise(latest.iter().map(|&step| (step, 1)), self.samples.into())
    }
}

/// Every sample of a worker, or of the whole run.
#[derive(Debug, Default)]
pub struct Latencies {
    counts: BTreeMap<Step, u64>,
    samples: u64,
    sum: Duration,
}

impl Latencies {
    pub fn add(&mut self, latency: Duration) {
        *self.counts.entry(Step::of(latency)).or_default() += 1;
        self.samples += 1;
        self.sum = self.sum.saturating_add(latency);
    }

    pub fn summary(&self) -> Option<Latency> {
        summarise(self.counts.iter().map(|(&step, &count)| (step, count)), self.samples)
    }

    pub fn histogram(&self) -> Histogram {
        let bounds = BUCKET_BOUNDS_US.map(|micros| Duration::from_micros(micros.into()));
        let mut buckets = bounds.map(|bound| Bucket { up_to_s: bound.as_secs_f64(), count: 0 });
        for (&step, &count) in &self.counts {
            buckets[bounds.partition_point(|&bound| Step::of(bound) < step).min(bounds.len() - 1)].count +=
                count;
        }
        Histogram { summary: self.summary(), sum_s: self.sum.as_secs_f64(), buckets: buckets.to_vec() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_right_to_one_percent() {
        let mut latencies = Latencies::default();
        (1..=200).for_each(|micros| latencies.add(Duration::from_micros(micros)));
        let summary = latencies.summary().unwrap();
        assert!(
            (summary.median_us - 100.0).abs() < 1.0 && (summary.p99_us - 198.0).abs() < 2.0,
            "{summary:?}"
        );
        assert_eq!(latencies.histogram().buckets[2], Bucket { up_to_s: 1e-5, count: 5 });
    }
}
