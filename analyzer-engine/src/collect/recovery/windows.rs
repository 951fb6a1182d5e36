//! The flows that are constantly reordered. Their gaps stay in the probe's reorder windows, and reach the judge only
//! when they leave the window unfilled, or the flow falls idle.

use std::collections::BTreeMap;
use std::time::Duration;

use rocemon_common::flow::{Event, Marks, Role, Signal, Slot, WindowCopy};
use zerocopy::FromZeros;

use crate::collect::table::{FlowTable, SlotId};
use crate::model::{Psn, Timestamp};

/// No packet is overtaken by this much.
const IDLE: Duration = Duration::from_secs(1);
/// In a flow of more packets than this, PSNs may have come round to its first again.
const YOUNG_PACKETS: u64 = 1 << 20;

#[derive(Default)]
pub struct Windows {
    /// With the PSN before which the judge has been told of all gaps.
    flows: BTreeMap<(SlotId, Role), Psn>,
}

impl Windows {
    pub fn watch(&mut self, slot: SlotId, role: Role, from: Psn) {
        self.flows.insert((slot, role), from);
    }

    pub fn forget(&mut self, slot: SlotId) {
        for role in [Role::Request, Role::Response] {
            self.flows.remove(&(slot, role));
        }
    }

    pub fn is_reordered(&self, slot: Option<SlotId>, role: Role) -> bool {
        slot.is_some_and(|slot| self.flows.contains_key(&(slot, role)))
    }

    pub fn requesters(&self) -> Vec<SlotId> {
        self.flows.keys().filter(|(_, role)| *role == Role::Request).map(|&(slot, _)| slot).collect()
    }

    /// A signal like `template` for each gap of `window` that is news.
    pub fn gaps(&mut self, window: &WindowCopy, template: &Signal, contents: &Slot) -> Vec<Signal> {
        let Some(told) = self.flows.get_mut(&(SlotId(template.slot), Role::Request)) else {
            return Vec::new();
        };
        // The packets that overtook the flow's first may have passed before the capture began.
        let flow = &contents.flow;
        let first = flow.first_request().filter(|_| flow.packets < YOUNG_PACKETS);
        let first_certain = first.map(|first| first.plus(flow.reorder_depth().unwrap_or(0).into()));
        let offset_of = |psn: Psn| psn.ahead_of(window.start).max(0) as u32;
        let is_near = |told: &Psn| told.ahead_of(window.start) < 1 << 16;
        let skipped =
            Some(*told).filter(is_near).map(offset_of).max(first_certain.map(offset_of)).unwrap_or(0);
        *told = window.start.plus(skipped.max(offset_of(window.end)));

        let news = window.gaps().filter_map(|(start, len)| {
            let (expected, psn) = (window.start.plus(offset_of(start).max(skipped)), start.plus(len));
            let mut signal = *template;
            (signal.event, signal.marks, signal.closed.packets) = (Event::Gap, Marks::NONE, 0);
            (signal.expected, signal.psn, signal.silence) = (expected, psn, 0);
            (psn.ahead_of(expected) > 0).then_some(signal)
        });
        news.collect()
    }

    /// The gaps that a flow has left in its window, if it is idle or `has_ended`.
    pub fn gaps_left(
        &mut self,
        slot: SlotId,
        now: Timestamp,
        has_ended: bool,
        table: &dyn FlowTable,
    ) -> Vec<Signal> {
        let Some(contents) = table.read(slot).filter(|it| it.flow.is_reordered(Role::Request)) else {
            return Vec::new();
        };
        let last_request = contents.flow.last_seen[Role::Request as usize];
        let is_idle = now.since(Timestamp(last_request)) >= IDLE;
        let is_told = self.flows.get(&(slot, Role::Request)).copied() == contents.flow.next_request();
        let is_due = (is_idle || has_ended) && !is_told;
        let Some(mut window) = is_due.then(|| table.window(slot)).flatten() else { return Vec::new() };
        if !is_idle {
            // The last few were still on their way.
            window.end = window.end.minus(
                u32::from(contents.flow.reorder_depth().unwrap_or(0)).min(window.end.since(window.start)),
            );
        }
        let mut template = Signal::new_zeroed();
        (template.slot, template.time) = (slot.0, last_request);
        self.gaps(&window, &template, &contents)
    }
}
