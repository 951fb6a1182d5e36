//! Deciding, tick by tick, which holes and recoveries can be settled.

use std::time::Duration;

use rocemon_common::flow::{FlowState, Role, Run, Slot};

use super::Court;
use super::conversation::Conversation;
use super::holes::Hole;
use super::recovery::REORDER_WAIT;
use super::runs::is_covered;
use super::verdict::{Clue, Moment, Verdict};
use crate::analysis::table::SlotId;
use crate::model::{Kind, Psn, Severity, Timestamp};

/// How long a UC hole waits for a late packet.
const UNRELIABLE_WAIT: Duration = Duration::from_millis(50);
/// No sender goes back this far, and holes further apart could not be kept in order.
const OUT_OF_REACH: u32 = 1 << 22;
/// A requester that has let this many answers pass has missed none before them.
const ANSWERS_PASSED: i32 = 4;
/// How long a settled recovery is remembered: if its PSN got through, and if it may still be stalling.
const MEMORY: Duration = Duration::from_secs(10);
const LONG_MEMORY: Duration = Duration::from_secs(120);

/// What the slots showed just before the ring was drained, so that every signal before it has been taken.
#[derive(Debug, Default)]
pub struct Glimpse {
    next_request: Option<Psn>,
    acked: Option<Psn>,
    /// As of the review before, which leaves a packet that its ACK overtook one tick to arrive.
    acked_earlier: Option<Psn>,
    last_seen: [Timestamp; 2],
    runs: [Run; 2],
    is_fresh: bool,
}

impl Conversation {
    pub fn look(&mut self, read: impl Fn(SlotId) -> Option<Slot>) {
        let slots = [self.parties.requester, self.parties.responder].map(|party| read(party?));
        let [requester, responder] = slots.each_ref().map(|slot| slot.as_ref().map(|slot| &slot.flow));
        let states = [(Role::Request, requester), (Role::Response, responder)];
        let glimpse = self.glimpse.get_or_insert_default();
        **glimpse = Glimpse {
            next_request: requester.and_then(FlowState::next_request),
            acked: responder.and_then(FlowState::acked),
            acked_earlier: glimpse.acked,
            last_seen: states
                .map(|(role, state)| Timestamp(state.map_or(0, |state| state.last_seen[role as usize]))),
            runs: states.map(|(role, state)| state.map_or_else(Run::default, |state| state.open_run(role))),
            is_fresh: true,
        };
    }

    /// Settles what can be settled; with `is_final`, everything. False once there is nothing left to remember.
    pub fn review(&mut self, is_final: bool, is_crowded: bool, court: &mut Court) -> bool {
        let Some(mut glimpse) =
            self.glimpse.take_if(|glimpse| glimpse.is_fresh).or(is_final.then(Box::default))
        else {
            return true;
        };
        glimpse.is_fresh = false;
        // A NAK taken since may be newer, but one from long ago must not outlive a wrap.
        let is_newer =
            |nak: &Psn| glimpse.acked.is_none_or(|acked| (1..1 << 16).contains(&nak.ahead_of(acked)));
        self.acked = self.acked.filter(is_newer).or(glimpse.acked);
        for role in [Role::Request, Role::Response] {
            self.glimpse_run(role, glimpse.runs[role as usize], glimpse.last_seen[role as usize], court);
            let high = if role == Role::Request { glimpse.next_request } else { glimpse.acked };
            if let Some(high) = high {
                self.settle_distant_holes(role, high, court);
            }
            self.settle_holes(role, &glimpse, is_final, court);
        }

        let mut is_unsettled = self.hole_count() > 0;
        let mut memory = Duration::ZERO;
        for recovery in &mut self.recoveries {
            let beyond = |psn: Option<Psn>, mark: Psn| psn.is_some_and(|psn| psn.ahead_of(mark) >= 0);
            recovery.has_moved_on |= match recovery.rewound {
                _ if self.parties.responder.is_some() => beyond(self.acked, recovery.wanted),
                rewound => rewound.is_some_and(|span| beyond(glimpse.next_request, span.end.plus(1))),
            };
            recovery.report(self.parties, is_final || recovery.is_ripe(court), court);
            is_unsettled |= recovery.reported.is_none();
            memory = if recovery.has_moved_on { MEMORY } else { LONG_MEMORY };
        }
        let newest = self.recoveries.last().map(|recovery| recovery.case);
        self.recoveries.retain(|recovery| {
            let is_recent = court.now.since(recovery.last_active) < REORDER_WAIT;
            let has_wrapped = glimpse
                .next_request
                .is_some_and(|next| next.ahead_of(recovery.wanted).unsigned_abs() > OUT_OF_REACH);
            recovery.reported.is_none() || !has_wrapped && (is_recent || Some(recovery.case) == newest)
        });

        let idle = court
            .now
            .since(self.recoveries.iter().map(|it| it.last_active).fold(self.last_signal, Timestamp::max));
        let memory = if is_crowded { Duration::ZERO } else { memory.max(REORDER_WAIT) };
        if is_final || !is_unsettled && idle >= memory {
            self.drop_runs(court);
            return false;
        }
        // ACKs are awaited tick by tick at first. Nothing else needs the slots often.
        let awaits_acks =
            is_unsettled && (self.parties.are_paired() || idle < REORDER_WAIT || !self.recoveries.is_empty());
        let pause = if awaits_acks {
            (idle / 8).min(Duration::from_millis(30))
        } else {
            (idle / 2).min(Duration::from_millis(250))
        };
        let deadlines =
            self.lanes.iter().filter_map(|lane| Some(lane.holes.0.front()?.seen.time.plus(court.wait)));
        self.due = deadlines.fold(court.now.plus(pause), Timestamp::min);
        self.glimpse = Some(glimpse);
        true
    }

    fn settle_holes(&mut self, role: Role, glimpse: &Glimpse, is_final: bool, court: &mut Court) {
        while let Some(hole) = self.lanes[role as usize].holes.0.front() {
            let age = court.now.since(hole.seen.time);
            let is_over = |wait: Duration| is_final || age >= wait.min(court.wait);
            let acked = if is_over(Duration::MAX) { self.acked } else { glimpse.acked_earlier };
            let acked = acked.filter(|_| role == Role::Request && !hole.is_unreliable);
            let (kind, clue) = if hole.filled().is_some() {
                // Only once the packet after it is acknowledged can no NAK follow.
                match acked.filter(|acked| acked.ahead_of(hole.span.end) >= 0) {
                    Some(acked) => (Kind::Reorder, Some(Clue::Acknowledged(acked))),
                    None if is_over(if hole.is_unreliable { UNRELIABLE_WAIT } else { REORDER_WAIT }) => {
                        (Kind::Reorder, None)
                    }
                    None => return,
                }
            } else if is_covered(hole, acked) {
                (Kind::CaptureLoss, acked.map(Clue::Acknowledged))
            } else if !is_over(if hole.is_unreliable { UNRELIABLE_WAIT } else { Duration::MAX })
                && !court.is_sampled
            {
                return;
            } else if self.went_on_without(role, hole, glimpse, court) {
                (Kind::CaptureLoss, Some(Clue::SenderWentOn))
            } else {
                (Kind::Gap, Some(Clue::NothingMore))
            };
            self.settle_first_hole(role, kind, clue, court);
        }
    }

    /// Whether the traffic since a hole shows that its receiver did not miss it.
    fn went_on_without(&self, role: Role, hole: &Hole, glimpse: &Glimpse, court: &Court) -> bool {
        let kept_sending = glimpse.last_seen[role as usize].since(hole.seen.time) >= court.wait.mul_f32(0.8);
        let was_not_asked_again = role == Role::Response
            && self.parties.are_paired()
            && (court.now.since(hole.seen.time) >= REORDER_WAIT.min(court.wait)
                || glimpse.acked.is_some_and(|acked| acked.ahead_of(hole.span.end) >= ANSWERS_PASSED));
        let is_stuck = self.recoveries.last().is_some_and(|recovery| recovery.verdict.kind == Kind::Stall);
        !hole.is_unreliable && !is_stuck && (kept_sending || was_not_asked_again)
    }

    pub fn settle_distant_holes(&mut self, role: Role, high: Psn, court: &mut Court) {
        let is_distant = |hole: &&Hole| high.ahead_of(hole.span.end).unsigned_abs() > OUT_OF_REACH;
        while let Some(hole) = self.lanes[role as usize].holes.0.front().filter(is_distant) {
            let (kind, clue) = match provisional_kind(hole) {
                Kind::Gap if !hole.is_unreliable => (Kind::CaptureLoss, Some(Clue::SenderWentOn)),
                kind => (kind, None),
            };
            self.settle_first_hole(role, kind, clue, court);
        }
    }

    /// Makes room by settling the oldest hole on what is known now.
    pub fn settle_oldest_hole(&mut self, court: &mut Court) {
        for role in [Role::Request, Role::Response] {
            if let Some(hole) = self.lanes[role as usize].holes.0.front_mut() {
                let mut verdict = verdict_of(role, provisional_kind(hole), hole);
                verdict.uncertain = true;
                self.lanes[role as usize].holes.0.pop_front();
                court.holes_settled_early += 1;
                court.settle(self.parties, verdict);
                return;
            }
        }
    }

    fn settle_first_hole(&mut self, role: Role, kind: Kind, clue: Option<Clue>, court: &mut Court) {
        let Some(hole) = self.lanes[role as usize].holes.0.pop_front() else { return };
        if hole.is_blind || court.is_sampled {
            court.unjudged_holes += 1;
            return;
        }
        let mut verdict = verdict_of(role, kind, &hole);
        if let Some(clue) = clue {
            verdict.note(Moment { time: court.now.max(hole.seen.time), frame: 0 }, clue);
        }
        court.settle(self.parties, verdict);
    }

    /// What is unsettled, newest first, each with the kind it would get now.
    pub fn pending(&self) -> impl Iterator<Item = Verdict> {
        let holes = [Role::Request, Role::Response].into_iter().flat_map(|role| {
            self.lanes[role as usize]
                .holes
                .0
                .iter()
                .rev()
                .map(move |hole| verdict_of(role, provisional_kind(hole), hole))
        });
        let recoveries = self.recoveries.iter().rev().filter(|recovery| recovery.reported.is_none());
        recoveries
            .map(|recovery| Verdict { severity: recovery.severity(), ..recovery.verdict.clone() })
            .chain(holes)
    }
}

fn provisional_kind(hole: &Hole) -> Kind {
    if hole.filled().is_some() { Kind::Reorder } else { Kind::Gap }
}

fn verdict_of(role: Role, kind: Kind, hole: &Hole) -> Verdict {
    let missing = if kind == Kind::Reorder { std::slice::from_ref(&hole.span) } else { hole.open() };
    let mut verdict = Verdict::new(kind, role, hole.seen, missing.first().unwrap_or(&hole.span).start);
    verdict.missing = missing.iter().map(|piece| piece.len()).sum();
    verdict.severity = if kind == Kind::Gap { Severity::Warning } else { Severity::Info };
    verdict.note(hole.seen, Clue::Hole(hole.span));
    if let Some(filled) = hole.filled() {
        verdict.note(filled, Clue::Filled);
    }
    verdict
}
