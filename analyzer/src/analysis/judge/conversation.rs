//! Everything unsettled about one PSN space: a flow's requests, and the opposite flow's answers to them.
//!
//! This file takes holes and NAKs; `runs`, `rewinds` and `answers` take what is sent again, and `review` decides
//! when to settle.

use rocemon_common::flow::{Event, Role, Signal};
use rocemon_common::wire::Syndrome;

use super::Court;
use super::holes::{Hole, Holes, Span};
use super::recovery::{Case, NEARBY, Recovery};
use super::review::Glimpse;
use super::runs::OpenRun;
use super::verdict::{Clue, Moment, Parties, Verdict};
use crate::model::{Kind, Psn, Side, Timestamp};

const MOST_RECOVERIES: usize = 32;
const MOST_SKIPS: usize = 8;

/// The packets of one [`Role`].
#[derive(Debug, Default)]
pub struct Lane {
    pub holes: Holes,
    pub run: Option<Box<OpenRun>>,
    /// The run before it.
    pub last_run: Option<Box<OpenRun>>,
    /// What the latest resends left out, as far as the tap saw.
    pub skipped: Vec<Span>,
}

impl Lane {
    pub fn note_skip(&mut self, span: Span) {
        if span.end.ahead_of(span.start) > 0 {
            self.skipped.drain(..self.skipped.len().saturating_sub(MOST_SKIPS - 1));
            self.skipped.push(span);
        }
    }

    pub fn skip_at(&self, psn: Psn) -> Option<Span> {
        self.skipped.iter().copied().find(|span| span.holds(psn))
    }
}

#[derive(Debug)]
pub struct Conversation {
    pub parties: Parties,
    pub lanes: [Lane; 2],
    /// Oldest first. The newest stays after it is settled, to own the NAKs and rewinds that are still to come.
    pub recoveries: Vec<Recovery>,
    /// The requester's first PSN, and when its flow was first seen.
    first_request: Option<(Psn, Timestamp)>,
    /// The highest PSN known to have been answered.
    pub acked: Option<Psn>,
    pub glimpse: Option<Box<Glimpse>>,
    pub last_signal: Timestamp,
    pub due: Timestamp,
    cases: u32,
}

impl Conversation {
    pub fn new(parties: Parties, first_request: Option<(Psn, Timestamp)>) -> Self {
        Self {
            parties,
            lanes: Default::default(),
            recoveries: Vec::new(),
            first_request,
            acked: None,
            glimpse: None,
            last_signal: Timestamp::default(),
            due: Timestamp::default(),
            cases: 0,
        }
    }

    pub fn hole_count(&self) -> usize {
        self.lanes.iter().map(|lane| lane.holes.0.len()).sum()
    }

    /// Takes over what was gathered about the answers before the two flows were paired.
    pub fn join(&mut self, mut answers: Self) {
        self.lanes[1] = std::mem::take(&mut answers.lanes[1]);
        (self.lanes[1].run, self.lanes[1].last_run) = (None, None);
        for mut recovery in answers.recoveries {
            self.cases += 1;
            recovery.case = Case(self.cases);
            self.recoveries.push(recovery);
        }
    }

    pub fn take(&mut self, signal: &Signal, court: &mut Court) {
        (self.last_signal, self.due) = (Timestamp(signal.time), Timestamp::default());
        if signal.closed.packets != 0 {
            self.close_run(signal, court);
        }
        match signal.event {
            Event::Hole => self.take_hole(signal, court),
            Event::Back => self.open_run(signal, court),
            Event::Nak => self.take_nak(signal, court),
            Event::Breach => {
                let mut verdict = Verdict::new(Kind::Protocol, signal.role, signal.into(), signal.psn);
                verdict.note(signal.into(), Clue::OpcodeOutOfOrder(signal.psn, signal.opcode.get()));
                court.settle(self.parties, verdict);
            }
            Event::None | Event::Sample => {}
        }
    }

    fn take_hole(&mut self, signal: &Signal, court: &mut Court) {
        if court.is_sampled {
            court.unjudged_holes += 1;
            return;
        }
        self.settle_distant_holes(signal.role, signal.psn, court);
        let hole = Hole {
            span: Span { start: signal.high, end: signal.psn },
            seen: signal.into(),
            is_unreliable: signal.opcode.traits().is_unreliable(),
            is_blind: Timestamp(signal.time.saturating_sub(signal.silence)) < court.blind_until,
            fills: None,
        };
        let holes = &mut self.lanes[signal.role as usize].holes;
        holes.0.push_back(hole);

        // Its NAK may have overtaken it on the way to the tap.
        let early_nak = self.recoveries.last_mut().filter(|recovery| {
            let verdict = &recovery.verdict;
            (verdict.kind, verdict.missing, verdict.rewinds, signal.role) == (Kind::Loss, 0, 0, Role::Request)
                && verdict.psn.within(signal.high, signal.psn.since(signal.high))
        });
        if let Some(recovery) = early_nak
            && let Some(hole) = holes.split_off(holes.0.len() - 1, recovery.verdict.psn)
        {
            recovery.blame(Role::Request, &hole);
        }
    }

    fn take_nak(&mut self, signal: &Signal, court: &mut Court) {
        let (psn, syndrome) = (signal.psn, signal.syndrome);
        self.note_acked(psn.minus(1));
        let kind = match syndrome {
            Syndrome::SEQUENCE_ERROR => Kind::Loss,
            _ if syndrome.is_rnr() => Kind::Rnr,
            _ => Kind::FatalNak,
        };
        let owns_it = |recovery: &Recovery| {
            let verdict = &recovery.verdict;
            match (kind, verdict.kind) {
                // A receiver that has refused a packet also complains of those that follow it.
                (Kind::Loss, Kind::Rnr | Kind::FatalNak | Kind::Stall) => psn == verdict.psn,
                (Kind::Loss, Kind::Reorder) => psn.within(verdict.psn, verdict.missing + NEARBY + 1),
                // Reordering beyond the tap draws a second NAK before anything has been resent.
                (Kind::Loss, Kind::Loss) if verdict.harmed == Role::Request => {
                    let may_be_reordering = verdict.rewinds == 0 && verdict.missing == 0;
                    psn.within(
                        verdict.psn,
                        if may_be_reordering { NEARBY + 1 } else { verdict.missing.max(1) },
                    )
                }
                _ => kind == verdict.kind && psn == verdict.psn && kind != Kind::Loss,
            }
        };
        let at = match self.recoveries.iter().rposition(owns_it) {
            Some(at) => at,
            None if kind == Kind::Loss => self.open_for_sequence_nak(signal, court),
            None => self
                .open(Verdict { syndrome, ..Verdict::new(kind, Role::Request, signal.into(), psn) }, court),
        };
        self.recoveries[at].take_nak(signal.into(), psn, syndrome);
    }

    fn open_for_sequence_nak(&mut self, signal: &Signal, court: &mut Court) -> usize {
        let psn = signal.psn;
        let holes = &mut self.lanes[0].holes;
        let at = holes.first_past(psn);
        let is_missing = holes.0.get(at).is_some_and(|hole| hole.open().iter().any(|piece| piece.holds(psn)));
        let came_late = |at: usize| {
            holes.0.get(at).is_some_and(|hole| {
                hole.fills.is_some() && psn.within(hole.span.start, hole.span.len() + NEARBY + 1)
            })
        };
        let (kind, hole) = if is_missing {
            (Kind::Loss, holes.split_off(at, psn))
        } else if let Some(at) = [at, at.wrapping_sub(1)].into_iter().find(|&at| came_late(at)) {
            (Kind::Reorder, holes.0.remove(at))
        } else {
            (Kind::Loss, None)
        };

        let mut verdict = Verdict::new(kind, Role::Request, signal.into(), psn);
        if let Some(skipped) = self.lanes[0].skip_at(psn).filter(|_| hole.is_none()) {
            (verdict.side, verdict.missing) = (Some(Side::BeforeTap), skipped.end.since(psn));
            verdict.note(signal.into(), Clue::SkippedInRewind(skipped));
        } else if self.has_seen(psn, Timestamp(signal.time)) && !court.is_sampled {
            verdict.side = Some(Side::AfterTap);
        }
        let at = self.open(verdict, court);
        if let Some(hole) = hole {
            self.recoveries[at].blame(Role::Request, &hole);
        }
        at
    }

    /// Whether the tap was watching the requests when `psn`, which is asked for at `time`, was first sent.
    pub fn has_seen(&self, psn: Psn, time: Timestamp) -> bool {
        // Only the stretch just before the first request is ruled out, since a long flow comes round to it again.
        let is_later =
            |(first, since): (Psn, Timestamp)| time >= since && !psn.within(first.minus(4096), 4096);
        self.parties.requester.is_some() && self.first_request.is_none_or(is_later)
    }

    pub fn note_acked(&mut self, psn: Psn) {
        if self.acked.is_none_or(|acked| psn.ahead_of(acked) > 0) {
            self.acked = Some(psn);
        }
    }

    /// Starts a recovery, and returns its place.
    pub fn open(&mut self, verdict: Verdict, court: &mut Court) -> usize {
        if self.recoveries.len() >= MOST_RECOVERIES {
            self.recoveries.remove(0).report(self.parties, true, court);
        }
        self.cases = self.cases.wrapping_add(1);
        self.recoveries.push(Recovery::new(Case(self.cases), verdict));
        self.recoveries.len() - 1
    }

    pub fn recovery(&mut self, case: Case) -> Option<&mut Recovery> {
        self.recoveries.iter_mut().rfind(|recovery| recovery.case == case)
    }

    /// Marks the holes since `time` as the monitor's own.
    pub fn blind_since(&mut self, time: Timestamp) {
        for lane in &mut self.lanes {
            lane.holes
                .0
                .iter_mut()
                .rev()
                .take_while(|hole| hole.seen.time >= time)
                .for_each(|hole| hole.is_blind = true);
        }
    }

    /// Drops what began after `moment`, because it belongs to a new connection. Returns the messages that its
    /// runs took for repeats, or `None` if there was nothing to drop.
    pub fn discard_after(&mut self, moment: Moment) -> Option<u64> {
        let is_later = |other: Moment| other.time > moment.time;
        let mut messages = None;
        let mut found = |count: u64| *messages.get_or_insert(0) += count;
        let lane = &mut self.lanes[0];
        while lane.holes.0.pop_back_if(|hole| is_later(hole.seen)).is_some() {
            found(0);
        }
        if lane.run.take_if(|run| is_later(run.began)).is_some() {
            found(0);
        }
        let is_mistaken =
            |recovery: &mut Recovery| recovery.reported.is_none() && is_later(recovery.verdict.began);
        self.recoveries.extract_if(.., is_mistaken).for_each(|recovery| found(recovery.tallies[0].messages));
        messages
    }
}
