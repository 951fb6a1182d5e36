//! From signals and flow slots to verdicts and snapshots. No I/O and no clock: the caller brings the time.

pub mod workers;
