//! The flight recorder: keeps the headers around each signal until its verdict is in.

use std::collections::BTreeMap;

use rocemon_common::flow::{HeaderRing, RecordedHeader, Slot};
use rocemon_common::probe::SetupHeader;

use crate::bounded::RecentMap;
use crate::collect::table::{FlowTable, SlotId};
use crate::model::Timestamp;

const MAX_FLOWS: usize = 256;
const KEPT_PER_FLOW: usize = 1024;
/// Of each flow, a recording holds so many headers from before the incident, and so many in all.
const BEFORE: usize = 32;
const IN_ALL: usize = 640;

/// What the packets of an incident can be built again from.
#[derive(Default)]
pub enum Recording {
    #[default]
    None,
    /// Each flow of the connection with its headers, in order.
    Flows { began: Timestamp, flows: Vec<(Slot, Vec<RecordedHeader>)> },
    /// A CM REJ, of which only the reason is kept.
    Rejection { header: Box<SetupHeader>, datagram: Vec<u8> },
}

pub(crate) struct Recorder {
    /// By slot and generation, then by number.
    flows: RecentMap<(SlotId, u32), BTreeMap<u32, RecordedHeader>>,
}

impl Recorder {
    pub fn new() -> Self {
        Self { flows: RecentMap::new(MAX_FLOWS) }
    }

    pub fn take(&mut self, ring: &HeaderRing) {
        let headers = self.flows.entry((SlotId(ring.slot), ring.generation));
        headers
            .extend(ring.headers.iter().filter(|it| it.number != 0).map(|&header| (header.number, header)));
        while headers.len() > KEPT_PER_FLOW {
            headers.pop_first();
        }
    }

    /// The headers of a connection's flows around the time it `began`. The harmed flow comes first in `slots`.
    pub fn around(&mut self, began: Timestamp, slots: &[SlotId], table: &dyn FlowTable) -> Recording {
        slots.iter().filter_map(|&slot| table.header_ring(slot)).for_each(|ring| self.take(&ring));
        let mut flows: Vec<(Slot, Vec<RecordedHeader>)> = Vec::new();
        for (slot, contents) in slots.iter().filter_map(|&slot| Some((slot, table.read(slot)?))) {
            let kept = self.flows.get(&(slot, contents.generation));
            let headers: Vec<_> = kept.into_iter().flat_map(BTreeMap::values).copied().collect();
            let at =
                headers.partition_point(|header| header.time < began.0).min(headers.len().saturating_sub(1));
            // A break in what was kept would replay as a PSN gap.
            let pairs = headers[..(at + 1).min(headers.len())].windows(2).rev();
            let unbroken = pairs.take_while(|pair| pair[0].number + 1 == pair[1].number).take(BEFORE).count();
            // NAKs from before the harmed flow's part would replay as incidents with no retransmission.
            let earliest =
                flows.first().and_then(|(_, headers)| headers.first()).map_or(0, |header| header.time);
            let headers =
                headers[at - unbroken..].iter().filter(|header| header.time >= earliest).take(IN_ALL);
            flows.push((contents, headers.copied().collect()));
        }
        Recording::Flows { began, flows }
    }
}
