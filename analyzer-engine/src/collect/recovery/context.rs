//! What every PSN space shares: the time, what the monitor and the taps have missed, and the way out.

use std::time::Duration;

use rocemon_common::flow::Role;

use crate::collect::flows::Flows;
use crate::collect::table::SlotId;
use crate::collect::taps::{TapId, Taps};
use crate::collect::timers::Timers;
use crate::collect::verdict::{PsnRange, Verdict};
use crate::model::{Kind, NicCounters, Timestamp};

/// The two flows that carry one PSN space, of which at least one is known, and the tap that shows them.
#[derive(Clone, Copy, Debug)]
pub struct QpPair {
    pub requester: Option<SlotId>,
    pub responder: Option<SlotId>,
    pub tap: TapId,
    pub timers: Timers,
}

impl QpPair {
    pub fn of(slot: SlotId, role: Role, flows: &Flows) -> Self {
        let peer = flows[slot].peer;
        let (requester, responder) =
            if role == Role::Request { (Some(slot), peer) } else { (peer, Some(slot)) };
        let flow = &flows[requester.unwrap_or(slot)];
        Self { requester, responder, tap: flow.tap, timers: flow.timers }
    }

    pub fn is_paired(self) -> bool {
        self.requester.is_some() && self.responder.is_some()
    }

    /// The flows that are known, beginning with the one in this role.
    pub fn flows_from(self, role: Role) -> Vec<SlotId> {
        let other =
            [self.responder, self.requester][role as usize].filter(|&other| Some(other) != self.flow(role));
        self.flow(role).into_iter().chain(other).collect()
    }

    pub fn flow(self, role: Role) -> Option<SlotId> {
        if role == Role::Request { self.requester } else { self.responder }
    }
}

/// What is to be added to a flow's counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub retransmitted_packets: u64,
    pub retransmitted_bytes: u64,
    /// Messages of a new connection, whose first packets were taken for a retransmission.
    pub messages: u64,
    pub nic: NicCounters,
}

pub enum Outcome {
    Settled(QpPair, Verdict),
    /// A settled verdict whose recovery has gone on.
    Amended(QpPair, Verdict),
    Count(SlotId, Tally),
    /// The flow belongs to a new connection, and its slot must drop its sequence state.
    Reset(SlotId),
}

/// What the judge could not judge.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shortfalls {
    pub gaps_settled_early: u64,
    /// Sequence NAKs for which no requests were found.
    pub unmatched_naks: u64,
    /// A late packet filled a gap that its slot had forgotten.
    pub has_missed_messages: bool,
    pub has_dropped_unclaimed_naks: bool,
    /// So often, a packet was overtaken by more than a reorder window holds.
    pub reordered_too_deep: u64,
}

#[derive(Default)]
pub struct Shared {
    /// How long a gap waits for evidence.
    pub gap_wait: Duration,
    /// No retransmission timer fires sooner, by the probe's coarse clock.
    pub min_timeout: Duration,
    pub last_ring_overflow: Option<Timestamp>,
    pub last_table_overflow: Option<Timestamp>,
    pub last_pause: Option<Timestamp>,
    pub shortfalls: Shortfalls,
    pub outcomes: Vec<Outcome>,
    pub settled: u64,
}

pub struct Context<'a> {
    pub now: Timestamp,
    pub shared: &'a mut Shared,
    pub taps: &'a mut Taps,
}

impl Context<'_> {
    pub fn emit(&mut self, outcome: Outcome) {
        self.shared.outcomes.push(outcome);
    }

    pub fn is_sampled(&self, qps: QpPair) -> bool {
        [qps.requester, qps.responder]
            .into_iter()
            .flatten()
            .any(|slot| self.taps.sampling.is_sampled(qps.tap, slot, self.now))
    }

    pub fn count_unjudged(&mut self, qps: QpPair, role: Role, gap: PsnRange) {
        qps.flow(role).into_iter().for_each(|slot| self.taps.sampling.count_unjudged(slot, gap.count()));
    }

    /// Numbers a verdict, weighs it against what the tap and the monitor have missed, and hands it out.
    pub fn settle(&mut self, qps: QpPair, verdict: &mut Verdict) {
        let (kind, began) = (verdict.rule.kind, verdict.began.time);
        let is_near =
            |time: Option<Timestamp>| time.is_some_and(|time| began.since(time) <= self.shared.gap_wait);
        // A full table may hold one direction of a connection and not the other.
        let is_in_doubt = is_near(self.shared.last_ring_overflow.max(self.taps.last_device_drop(qps.tap)))
            || !qps.is_paired() && is_near(self.shared.last_table_overflow);
        verdict.is_uncertain |= is_in_doubt && kind != Kind::FatalNak;
        if kind == Kind::CaptureLoss {
            self.taps.note_miss(qps.tap, began);
        }
        verdict.is_tap_lossy = self.taps.is_lossy_at(qps.tap, began);
        verdict.id = self.shared.next_id();
        self.emit(Outcome::Settled(qps, verdict.clone()));
    }
}

impl Shared {
    pub fn next_id(&mut self) -> u64 {
        self.settled += 1;
        self.settled
    }
}
