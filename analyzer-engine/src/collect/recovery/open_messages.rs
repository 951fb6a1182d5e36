//! Finds the loss of a message's tail before the tap. No later packet shows a gap, and what the sender's timer
//! retransmits is new to the tap. All that shows is a sender that stops inside a message, and then goes on. A pause or
//! a step of the clock looks the same, but stops all that the sender sends, and uses up no IP IDs.

use std::time::Duration;

use foldhash::HashMap;
use rocemon_common::flow::{Role, Slot};

use crate::bounded::RecentMap;
use crate::collect::table::SlotId;
use crate::model::{Address, Psn, Timestamp};

/// No NIC pauses inside a message for this long by itself.
const SILENCE: Duration = Duration::from_secs(1);
const MAX_SENDERS: usize = 32_768;

/// A sender stopped before `psn` at `since`, and had not gone on by `until`.
#[derive(Clone, Copy)]
pub struct Interruption {
    pub psn: Psn,
    pub since: Timestamp,
    pub until: Timestamp,
}

#[derive(Clone, Copy)]
struct Open {
    next: Psn,
    since: Timestamp,
    /// Its IP ID less its packets, which stays as it is while the tap sees every packet that takes an ID.
    id_offset: u16,
}

pub struct OpenMessages {
    flows: HashMap<SlotId, Open>,
    /// Each host's latest packet, and the latest as of the scan before.
    heard: RecentMap<Address, [Timestamp; 2]>,
}

impl Default for OpenMessages {
    fn default() -> Self {
        Self { flows: HashMap::default(), heard: RecentMap::new(MAX_SENDERS) }
    }
}

impl OpenMessages {
    /// Takes a flow that has had packets since the scan at `last_scan`.
    pub fn take(
        &mut self,
        slot: SlotId,
        Slot { key, flow, .. }: &Slot,
        last_scan: Timestamp,
    ) -> Option<Interruption> {
        let mut heard_before = Timestamp(0);
        if !self.flows.is_empty() {
            let [latest, before] = self.heard.entry(key.src);
            heard_before = if *latest <= last_scan { *latest } else { *before };
            (*latest, *before) = (Timestamp(flow.last_seen()).max(*latest), heard_before);
        }
        let now = Open {
            next: flow.next_request()?,
            since: Timestamp(flow.last_seen[Role::Request as usize]),
            id_offset: flow.ip_id().wrapping_sub(flow.packets as u16),
        };
        let is_open = flow.has_open_message()
            && !flow.opcode.info().is_unreliable()
            && !flow.is_reordered(Role::Request);
        let before = if is_open { self.flows.insert(slot, now) } else { self.flows.remove(&slot) }?;
        let is_loss = now.next.ahead_of(before.next) > 0
            && heard_before.since(before.since) >= SILENCE
            && now.id_offset != before.id_offset;
        is_loss.then_some(Interruption { psn: before.next, since: before.since, until: last_scan })
    }

    /// A gap or a retransmission explains the silence better, and is judged in its own right.
    pub fn forget(&mut self, slot: SlotId) {
        self.flows.remove(&slot);
    }
}
