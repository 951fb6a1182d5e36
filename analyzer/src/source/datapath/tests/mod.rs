//! What the datapath leaves in its slots and on its ring, with no engine behind it.

mod neighbours;
mod sampling;

use rocemon_common::flow::{Signal, Slot};
use rocemon_common::wire::Link;
use rocemon_engine::collect::table::{FlowTable, Record, SlotId};

use super::{FlowHint, Numbered, ReplayTable, Userspace};
use crate::model::Timestamp;
use crate::source::AnalysisOptions;
use crate::synth::Packet;

pub fn packet(opcode: u8, qpn: u32, psn: u32) -> Packet {
    Packet::new([10, 0, 0, 1].into(), [10, 0, 0, 2].into(), opcode, qpn, psn)
}

pub fn numbered(data: &[u8], number: u64) -> Numbered<'_> {
    Numbered { data, link: Link::Ethernet, interface: 0, time: Timestamp((1 << 60) + 1000 * number), number }
}

/// Replay's datapath, fed a packet each microsecond.
struct Replayed {
    table: Userspace,
    frames: u64,
    slow_frames: u64,
}

impl Replayed {
    fn new() -> Self {
        Self { table: Userspace::new(&AnalysisOptions::default()).unwrap(), frames: 0, slow_frames: 0 }
    }

    fn feed(&mut self, packets: impl IntoIterator<Item = Packet>) {
        for data in packets.into_iter().map(|packet| packet.cut(128)) {
            self.frames += 1;
            let frame = numbered(&data, self.frames);
            if !self.table.feed_if_predicted(&frame, FlowHint::of(&data)) {
                self.slow_frames += 1;
                self.table.feed(&frame).unwrap();
            }
        }
    }

    fn slot(&self, slot: u32) -> Slot {
        self.table.read(SlotId(slot)).unwrap()
    }
}

pub fn signals(table: &mut dyn FlowTable) -> Vec<Signal> {
    table
        .drain()
        .into_iter()
        .filter_map(|it| if let Record::Signal(it) = it { Some(it) } else { None })
        .collect()
}
