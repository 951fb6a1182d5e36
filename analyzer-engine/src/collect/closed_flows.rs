//! The flows of connections that RDMA CM has closed. They stay for the report until the table is nearly full, and
//! then make room before any new flow is refused.

use std::collections::VecDeque;
use std::time::Duration;

use crate::collect::flows::Flows;
use crate::collect::table::SlotId;
use crate::model::{FlowId, Timestamp};

/// Packets in flight can follow a disconnect request. Later ones show that the flow is in use after all.
pub const LINGER: Duration = Duration::from_millis(100);
/// Each eviction is a system call, and the judge must not wait long.
const MAX_BATCH: usize = 4096;

#[derive(Clone, Copy)]
pub struct ClosedFlow {
    pub slot: SlotId,
    pub time: Timestamp,
    id: FlowId,
}

impl ClosedFlow {
    fn is_still_closed(&self, flows: &Flows) -> bool {
        flows.get(self.slot).is_some_and(|flow| flow.id == self.id && flow.is_closed)
    }
}

/// Oldest first.
#[derive(Default)]
pub struct ClosedFlows(VecDeque<ClosedFlow>);

impl ClosedFlows {
    pub fn add(&mut self, slot: SlotId, time: Timestamp, flows: &mut Flows) {
        if self.0.len() > 2 * flows.len() {
            // A QPN is listed each time that it is closed, and only its last entry counts.
            let mut listed = foldhash::HashSet::default();
            let newest_first = std::mem::take(&mut self.0).into_iter().rev();
            let current = newest_first.filter(|it| it.is_still_closed(flows) && listed.insert(it.slot));
            current.for_each(|it| self.0.push_front(it));
        }
        flows.close(slot);
        self.0.push_back(ClosedFlow { slot, time, id: flows[slot].id });
    }

    /// Those to evict now: none while a quarter of the table is free.
    pub fn take_due(&mut self, flows: &Flows, capacity: u32) -> Vec<ClosedFlow> {
        let capacity = capacity as usize;
        if flows.len() < capacity - capacity / 4 {
            return Vec::new();
        }
        let current = std::iter::from_fn(|| self.0.pop_front()).filter(|it| it.is_still_closed(flows));
        current.take((capacity / 8).min(MAX_BATCH)).collect()
    }
}
