//! A sample of the packets at the start of an input. Every input keeps the same ones, since the fingerprint decides.

use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::quality::FixedState;

use super::packet::Packet;
use crate::model::Timestamp;

#[derive(Clone, Copy)]
pub struct Sample {
    pub fingerprint: u64,
    pub time: Timestamp,
    /// A hash of its key.
    pub flow: u32,
    pub ttl: u8,
}

#[derive(Default)]
pub struct Scan {
    pub samples: Vec<Sample>,
    /// It keeps the fingerprints that end in so many zero bits.
    pub shift: u32,
    pub packets: u64,
    /// The times of its first RoCE packet, and of the last that has been read.
    pub start: Timestamp,
    pub reached: Timestamp,
    /// A guess, unless it `is_whole`.
    pub end: Timestamp,
    pub is_whole: bool,
}

impl Sample {
    pub fn of(Packet { fingerprint, flow, ttl, .. }: Packet, time: Timestamp) -> Self {
        Self { fingerprint, time, flow: FixedState::default().hash_one(flow) as u32, ttl }
    }
}

impl Scan {
    pub fn add(&mut self, sample: Sample, max_samples: usize) {
        if self.packets == 0 {
            self.start = sample.time;
        }
        (self.packets, self.reached) = (self.packets + 1, sample.time);
        if sample.fingerprint.trailing_zeros() >= self.shift {
            self.samples.push(sample);
        }
        if self.samples.len() > max_samples {
            self.shift += 1;
            self.samples.retain(|sample| sample.fingerprint.trailing_zeros() >= self.shift);
        }
    }

    /// `share` of the input has been read, or with `None` all of it.
    pub fn ended(self, share: Option<f64>) -> Self {
        let length = self.reached.since(self.start).as_secs_f64() / share.unwrap_or(1.0);
        let end = self.start.plus(Duration::try_from_secs_f64(length).unwrap_or_default());
        Self { end, is_whole: share.is_none(), ..self }
    }

    /// Whether `later` starts about where this ends, or after, as the next of some rotated files does.
    pub fn is_followed_by(&self, later: &Self) -> bool {
        let slack = if self.is_whole { Duration::from_millis(1) } else { self.end.since(self.start) / 4 };
        later.start > self.start && later.start >= self.end.minus(slack)
    }
}
