//! Reads the start of an input, and keeps a sample of its packets. Every input keeps the same ones, since the
//! fingerprint decides.

use std::hash::BuildHasher;
use std::path::PathBuf;
use std::time::Duration;

use foldhash::HashSet;
use foldhash::quality::FixedState;
use rocemon_common::tap::Rules;

use super::packet::Packet;
use crate::model::Timestamp;
use crate::source::file::{Captures, Frame, Status};

/// Reading on ends once it has found so many packets.
const ENOUGH_MATCHES: usize = 4096;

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

fn sample(frame: &Frame<'_>, rules: &Rules) -> Option<Sample> {
    let (time, Packet { fingerprint, flow, ttl, .. }) = (frame.time?, Packet::of(frame, rules)?);
    Some(Sample { fingerprint, time, flow: FixedState::default().hash_one(flow) as u32, ttl })
}

/// Passes `visit` the frames until it returns false. Returns the share of the input that was read, or `None` for all.
/// What is wrong with an input is told when it is read in earnest.
fn read(captures: &mut Captures, mut visit: impl FnMut(&Frame<'_>) -> bool) -> Option<f64> {
    let mut goes_on = true;
    while goes_on {
        let status = captures.read(Duration::from_secs(1), |frames| {
            goes_on = frames.iter().all(|frame| visit(&frame));
            frames.count()
        });
        status.ok().filter(|&status| status != Status::Ended)?;
    }
    let (read, size) = captures.progress();
    Some(read as f64 / size?.max(1) as f64)
}

impl Scan {
    /// `None` if no file can be read.
    pub fn of(files: &[PathBuf], rules: &Rules, max_frames: usize, max_samples: usize) -> Option<Self> {
        let (mut scan, mut frames) = (Self::default(), 0);
        let share = read(&mut Captures::open(files).ok()?, |frame| {
            sample(frame, rules).into_iter().for_each(|sample| scan.add(sample, max_samples));
            frames += 1;
            frames < max_frames
        });
        let length = scan.reached.since(scan.start).as_secs_f64() / share.unwrap_or(1.0);
        scan.end = scan.start.plus(Duration::try_from_secs_f64(length).unwrap_or_default());
        Some(Self { is_whole: share.is_none(), ..scan })
    }

    fn add(&mut self, sample: Sample, max_samples: usize) {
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

    /// Reads on to the time `until`, for the `wanted` fingerprints only.
    pub fn read_on(&mut self, files: &[PathBuf], rules: &Rules, until: Timestamp, wanted: &HashSet<u64>) {
        let (Ok(mut captures), enough) = (Captures::open(files), self.samples.len() + ENOUGH_MATCHES) else {
            return;
        };
        read(&mut captures, |frame| {
            if frame.time > Some(self.reached) {
                self.samples
                    .extend(sample(frame, rules).filter(|sample| wanted.contains(&sample.fingerprint)));
            }
            frame.time <= Some(until) && self.samples.len() < enough
        });
    }

    /// Whether `later` starts about where this ends, or after, as the next of some rotated files does.
    pub fn is_followed_by(&self, later: &Self) -> bool {
        let slack = if self.is_whole { Duration::from_millis(1) } else { self.end.since(self.start) / 4 };
        later.start > self.start && later.start >= self.end.minus(slack)
    }
}
