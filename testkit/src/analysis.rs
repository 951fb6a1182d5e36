//! Runs frames through the parser, the flow table and the engine, all in this process.

use rocemon::internal::{AnalysisOptions, Batch, Feeder, Frame, ReplayOptions, Userspace};
use rocemon_common::wire::Link;
use rocemon_engine::model::{Scope, Snapshot, Timestamp};

use crate::capture::{EPOCH_NS, Timed};

/// The final report, as `rocemon replay` would give it for a capture of these frames.
pub fn analyse(frames: impl IntoIterator<Item = Timed>) -> Snapshot {
    analyse_with(true, frames)
}

pub fn analyse_with(uses_fast_path: bool, frames: impl IntoIterator<Item = Timed>) -> Snapshot {
    let options = AnalysisOptions::default();
    let mut table = Userspace::new(&options).unwrap();
    table.uses_fast_path = uses_fast_path;
    let mut feeder = Feeder::new(table, &options, &ReplayOptions::default()).unwrap();
    for (time, data) in frames {
        let time = Some(Timestamp(EPOCH_NS + time));
        feeder
            .feed(Batch::Listed(&[Frame { time, link: Some(Link::Ethernet), data: &data, interface: 0 }]))
            .unwrap();
    }
    feeder.finish();
    feeder.snapshot(Scope::FULL)
}
