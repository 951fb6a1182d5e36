//! Times sampled messages from their First packet to their Last. Parallel QPs are sampled at the same PSNs and share
//! their link, so messages that overlap are timed together.

use std::time::Duration;

use foldhash::HashMap;
use rocemon_common::flow::{Event, Role, Signal};

use super::EdgeId;
use crate::collect::table::SlotId;
use crate::model::{Psn, Timestamp};

/// A shorter message says little of the rate at which it was sent.
const MIN_PACKETS: i32 = 8;
/// Many captures have times in microseconds.
const MIN_TIME: Duration = Duration::from_micros(2);
/// After this long, the tap has missed a Last packet.
const MAX_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Overlapping {
    since: Timestamp,
    /// By flow: the PSN and the payload of its First packet.
    open: HashMap<SlotId, (Psn, u16)>,
    bytes: u64,
    /// One was too short, or had a gap or a retransmission.
    is_spoilt: bool,
}

#[derive(Default)]
pub struct Rates(HashMap<EdgeId, Overlapping>);

impl Rates {
    /// Returns the bytes a second of the messages that this signal completes.
    pub fn take(&mut self, edge: EdgeId, signal: &Signal) -> Option<f64> {
        let (slot, time, info) = (SlotId(signal.slot), Timestamp(signal.time), signal.opcode.info());
        if signal.role != Role::Request {
            return None;
        } else if signal.event == Event::Timed && info.starts() {
            let all = self.0.entry(edge).or_default();
            if time.since(all.since) > MAX_TIME || all.open.contains_key(&slot) {
                *all = Overlapping { since: time, ..Overlapping::default() };
            }
            all.open.insert(slot, (signal.psn, signal.payload));
            return None;
        }
        let all = self.0.get_mut(&edge).filter(|_| info.ends() || signal.is_for_the_judge())?;
        let (first, payload) = all.open.remove(&slot)?;
        all.is_spoilt |= signal.is_for_the_judge() || signal.psn.ahead_of(first) < MIN_PACKETS - 1;
        // A packet is stamped when it has passed, so the First is not part of the time.
        all.bytes += u64::from(signal.psn.since(first).saturating_sub(1)) * u64::from(payload)
            + u64::from(signal.payload);
        let all = if all.open.is_empty() { self.0.remove(&edge) } else { None }?;
        let length = time.since(all.since);
        (!all.is_spoilt && length >= MIN_TIME).then(|| all.bytes as f64 / length.as_secs_f64())
    }

    pub fn forget(&mut self, edge: EdgeId) {
        self.0.remove(&edge);
    }
}
