//! Finds the loss of a message's tail before the tap. No later packet shows a gap, and what the sender's timer
//! retransmits is new to the tap. All that shows is a sender that stops inside a message, and then goes on.

use std::time::Duration;

use foldhash::HashMap;
use rocemon_common::flow::{Role, Slot};

use crate::collect::table::SlotId;
use crate::model::{Psn, Timestamp};

/// No NIC pauses inside a message for this long by itself.
const SILENCE: Duration = Duration::from_secs(1);

/// A sender stopped before `psn` at `since`, and had not gone on by `until`.
#[derive(Clone, Copy)]
pub struct Interruption {
    pub psn: Psn,
    pub since: Timestamp,
    pub until: Timestamp,
}

#[derive(Default)]
pub struct OpenMessages {
    /// The next PSN, and the time of the last packet.
    flows: HashMap<SlotId, (Psn, Timestamp)>,
}

impl OpenMessages {
    /// Takes a flow that has had packets since the scan at `last_scan`.
    pub fn take(
        &mut self,
        slot: SlotId,
        Slot { flow, .. }: &Slot,
        last_scan: Timestamp,
    ) -> Option<Interruption> {
        let (next, last_request) = (flow.next_request()?, Timestamp(flow.last_seen[Role::Request as usize]));
        let is_open = flow.has_open_message()
            && !flow.opcode.info().is_unreliable()
            && !flow.is_reordered(Role::Request);
        let before =
            if is_open { self.flows.insert(slot, (next, last_request)) } else { self.flows.remove(&slot) };
        let (psn, since) =
            before.filter(|&(psn, since)| next.ahead_of(psn) > 0 && last_scan.since(since) >= SILENCE)?;
        Some(Interruption { psn, since, until: last_scan })
    }

    /// A gap or a retransmission explains the silence better, and is judged in its own right.
    pub fn forget(&mut self, slot: SlotId) {
        self.flows.remove(&slot);
    }
}
