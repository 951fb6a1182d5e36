//! Finds the requests that wait for ever. With no ACK timeout nothing is retransmitted, so no packet shows the fault.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::collect::table::SlotId;
use crate::collect::view::View;
use crate::model::{Psn, Timestamp};

/// Longer than any pause that a PFC watchdog allows.
const WAIT: Duration = Duration::from_secs(10);

/// The flows with no timeout, each with the PSN that was last reported.
#[derive(Default)]
pub struct Unanswered(BTreeMap<SlotId, Option<Psn>>);

impl Unanswered {
    pub fn watch(&mut self, slot: SlotId) {
        self.0.entry(slot).or_default();
    }

    /// Each once: the flow, its first PSN with no ACK, and when it last sent.
    pub fn take_due(&mut self, view: &View<'_>) -> Vec<(SlotId, Psn, Timestamp)> {
        self.0.retain(|&slot, _| {
            view.flows.get(slot).is_some_and(|it| it.timers.has_no_timeout() && !it.is_closed)
        });
        let check = |(&slot, reported): (&SlotId, &mut Option<Psn>)| {
            let (requester, responder) =
                (view.table.read(slot)?.flow, view.table.read(view.flows[slot].peer?)?.flow);
            let (psn, since) = (responder.acked()?.plus(1), Timestamp(requester.last_seen[0]));
            let (tap, now) = (view.flows[slot].tap, view.clock.now());
            // A mirror that drops packets may have dropped the ACK.
            let is_due = requester.next_request()?.ahead_of(psn) > 0
                && now.since(since) >= WAIT
                && reported.replace(psn) != Some(psn)
                && !view.taps.is_lossy_at(tap, since)
                && !view.taps.had_outage_since(tap, since);
            is_due.then_some((slot, psn, since))
        };
        self.0.iter_mut().filter_map(check).collect()
    }
}
