//! What storage targets were asked, and how they answered.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::sum::{Earliest, Latest, Sum, Table, summed};
use crate::model::{Address, Bucket, CommandKind, Histogram, Latency, StorageProtocol, Timestamp, nanos};

/// A command counts as unanswered after this long. It is beyond the error recovery of a working drive, and well
/// before Linux gives a command up after 30 s.
pub const UNANSWERED_AFTER: Duration = Duration::from_secs(5);

const STEPS_PER_DOUBLING: f64 = 16.0;
const BUCKET_BOUNDS_US: [u64; 18] = [
    20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000, 100_000, 200_000, 500_000, 1_000_000,
    2_000_000, 5_000_000, 60_000_000,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Service {
    pub target: Address,
    pub protocol: StorageProtocol,
}

summed! {
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct Served {
        pub commands: u64,
        /// Payload, both ways.
        pub bytes: u64,
        pub errors: u64,
        /// The commands that have passed [`UNANSWERED_AFTER`].
        pub unanswered: u64,
        pub last_completion: Timestamp,
        pub timings: Table<CommandKind, Timings>,
        pub initiators: Table<Address, Initiator>,
    }
}

impl Served {
    pub fn convert_times(&mut self, to: impl Fn(Timestamp) -> Timestamp) {
        let to = |time| if time == Timestamp(0) { time } else { to(time) };
        self.last_completion = to(self.last_completion);
        for it in self.timings.values_mut() {
            (it.first, it.last) = (it.first.get().map_or(it.first, |first| to(first).into()), to(it.last));
        }
        for it in self.initiators.values_mut() {
            it.last_acknowledged = to(it.last_acknowledged);
            if let Some(&waiting @ Waiting { at, since, .. }) = it.waiting.get() {
                it.waiting = Latest::at(to(at), Waiting { at: to(at), since: to(since), ..waiting });
            }
        }
    }
}

summed! {
    /// Of sampled commands. Each one's `latency` is its time in the `target` plus that in the `network`.
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct Timings {
        pub latency: Durations,
        pub target: Durations,
        pub network: Durations,
        /// Of their completions.
        pub first: Earliest,
        pub last: Timestamp,
    }
}

summed! {
    /// One initiator's connections to one target.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct Initiator {
        /// The target's latest ACK on any of them.
        pub last_acknowledged: Timestamp,
        /// One is an NVMe admin queue, on which a target that is alive answers keep-alives.
        pub has_admin_queue: bool,
        pub waiting: Latest<Waiting>,
    }
}

/// The commands that are unanswered `at` some time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Waiting {
    pub at: Timestamp,
    pub commands: u64,
    /// Those that the target is known to have, with nothing on its way in either direction.
    pub in_target: u64,
    /// The oldest was sent no later than this.
    pub since: Timestamp,
}

summed! {
    /// A histogram on a logarithmic scale, to about two percent.
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct Durations {
        counts: Table<u16, u64>,
        sum_ns: u64,
    }
}

fn step_of(duration: Duration) -> u16 {
    ((duration.as_nanos() as f64).log2() * STEPS_PER_DOUBLING).round() as u16
}

impl Durations {
    pub fn note(&mut self, duration: Duration) {
        *self.counts.at(step_of(duration)) += 1;
        self.sum_ns.add(&nanos(duration));
    }

    pub fn count(&self) -> u64 {
        Sum::of(self.counts.values())
    }

    pub fn median(&self) -> Duration {
        self.percentile(50)
    }

    /// Zero if it is empty.
    pub fn percentile(&self, percent: u64) -> Duration {
        let (rank, mut passed) = (self.count().saturating_mul(percent).div_ceil(100), 0);
        let step = self.counts.iter().find(|(_, count)| {
            passed.add(*count);
            passed >= rank
        });
        let length = |step: u16| (f64::from(step) / STEPS_PER_DOUBLING).exp2() as u64;
        Duration::from_nanos(step.filter(|(step, _)| **step > 0).map_or(0, |(&step, _)| length(step)))
    }

    pub fn summary(&self) -> Option<Latency> {
        let micros = |percent| self.percentile(percent).as_nanos() as f32 / 1e3;
        let samples = self.count().try_into().unwrap_or(u32::MAX);
        (samples > 0).then(|| Latency { samples, median_us: micros(50), p99_us: micros(99) })
    }

    pub fn histogram(&self) -> Histogram {
        let bounds = BUCKET_BOUNDS_US.map(Duration::from_micros);
        let mut buckets = bounds.map(|bound| Bucket { up_to_s: bound.as_secs_f64(), count: 0 });
        for (&step, count) in self.counts.iter() {
            let at = bounds.partition_point(|&bound| step_of(bound) < step);
            buckets[at.min(bounds.len() - 1)].count.add(count);
        }
        Histogram { summary: self.summary(), sum_s: self.sum_ns as f64 / 1e9, buckets: buckets.to_vec() }
    }
}
