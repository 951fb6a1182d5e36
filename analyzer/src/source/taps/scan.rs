//! Reads an input ahead of the analysis, for a sample of its packets.

use std::path::PathBuf;
use std::time::Duration;

use foldhash::HashSet;
use rocemon_common::tap::Rules;
use rocemon_engine::collect::matching::{Packet, Sample, Scan};

use crate::model::Timestamp;
use crate::source::file::{Captures, Frame, Status};

/// Reading on ends once it has found so many packets.
const ENOUGH_MATCHES: usize = 4096;

fn sample(frame: &Frame<'_>, rules: &Rules) -> Option<Sample> {
    Some(Sample::of(Packet::of(frame.data, frame.link?, rules)?, frame.time?))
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

/// `None` if no file can be read.
pub fn start_of(files: &[PathBuf], rules: &Rules, max_frames: usize, max_samples: usize) -> Option<Scan> {
    let (mut scan, mut frames) = (Scan::default(), 0);
    let share = read(&mut Captures::open(files).ok()?, |frame| {
        sample(frame, rules).into_iter().for_each(|sample| scan.add(sample, max_samples));
        frames += 1;
        frames < max_frames
    });
    Some(scan.ended(share))
}

/// Reads on to the time `until`, for the `wanted` fingerprints only.
pub fn read_on(scan: &mut Scan, files: &[PathBuf], rules: &Rules, until: Timestamp, wanted: &HashSet<u64>) {
    let (Ok(mut captures), enough) = (Captures::open(files), scan.samples.len() + ENOUGH_MATCHES) else {
        return;
    };
    read(&mut captures, |frame| {
        if frame.time > Some(scan.reached) {
            scan.samples.extend(sample(frame, rules).filter(|sample| wanted.contains(&sample.fingerprint)));
        }
        frame.time <= Some(until) && scan.samples.len() < enough
    });
}
