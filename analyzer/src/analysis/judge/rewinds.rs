//! Finds the cause of a rewind of requests.

use rocemon_common::flow::{Marks, Role};

use super::answers::learn_from_answer;
use super::conversation::Conversation;
use super::holes::{Hole, Span};
use super::recovery::{NEARBY, Recovery};
use super::runs::{OpenRun, is_before, is_covered};
use super::verdict::{Clue, Verdict};
use super::{Court, PROMPT};
use crate::model::{Kind, Side, Timestamp};

impl Conversation {
    pub fn is_clearly_resent(&self, run: &OpenRun, court: &Court) -> bool {
        let holes = &self.lanes[1].holes;
        let asks_for_a_hole = run.is_read()
            && !run.marks.has(Marks::ECHO)
            && holes.0.get(holes.first_past(run.start())).is_some_and(|hole| hole.span.holds(run.start()));
        asks_for_a_hole
            || self.owed_a_rewind(run).is_some()
            || !run.may_be_echo(self.parties.are_paired(), court)
    }

    /// A sender may go back further than the NAK asks, and the tap may miss the first packets it resends.
    fn owed_a_rewind(&self, run: &OpenRun) -> Option<usize> {
        self.recoveries.iter().rposition(|recovery| {
            recovery.rewinds_owed > 0
                && recovery.wanted.ahead_of(run.high) <= 0
                && (run.start().ahead_of(recovery.wanted) <= 0
                    || recovery.rewound.is_none()
                        && run.acked_before.is_none_or(|acked| acked.ahead_of(recovery.wanted) < 0))
        })
    }

    pub fn explain_rewind(&mut self, run: &mut OpenRun, court: &mut Court) {
        let start = run.start();
        let earlier =
            self.recoveries.iter().rposition(|it| it.rewound.is_some_and(|span| span.start == start));
        let goes_on = |at: &usize| !matches!(self.recoveries[*at].verdict.kind, Kind::Loss | Kind::Reorder);
        let refused = self.recoveries.iter().rposition(|it| it.verdict.kind == Kind::FatalNak);
        // One late packet can draw two NAKs, which a tap on one direction sees only as two rewinds.
        let reordered = self.recoveries.iter().rposition(|Recovery { verdict, last_active, .. }| {
            verdict.kind == Kind::Reorder
                && start.within(verdict.psn, verdict.missing + NEARBY + 1)
                && run.began.time.since(*last_active) < PROMPT
        });
        if let Some(at) = self.owed_a_rewind(run).or(earlier.filter(goes_on)).or(refused).or(reordered) {
            // Repeats that follow straight on from a late packet show that it was the first of a rewind.
            let verdict = &mut self.recoveries[at].verdict;
            if verdict.kind == Kind::Reorder
                && verdict.id == 0
                && verdict.psn == start
                && run.marks.has(Marks::FILLS)
            {
                (verdict.kind, verdict.side) = (Kind::Loss, Some(Side::BeforeTap));
            }
            return self.rewind(at, run, court);
        }

        let (attempts, last_active) = earlier.map_or((run.earlier_echoes, Timestamp::default()), |at| {
            (self.recoveries[at].attempts, self.recoveries[at].last_active)
        });
        let cause = self.take_hole_behind(run);
        // With one direction only, a prompt rewind shows a NAK that the tap could not.
        let was_asked =
            run.silence < PROMPT && (!self.parties.are_paired() || !self.has_seen(start, run.began.time));
        // A READ or an atomic goes back at once when a later answer comes before its own.
        let was_passed_over = run.is_read() && run.silence < court.shortest_timeout;
        let kind = match &cause {
            Some((_, hole)) if hole.filled().is_some_and(|filled| is_before(filled, run.began)) => {
                Kind::Reorder
            }
            Some(_) => Kind::Loss,
            None if (was_asked || was_passed_over) && earlier.is_none() => Kind::Loss,
            None => Kind::Timeout,
        };
        let mut verdict = Verdict::new(kind, Role::Request, run.began, start);
        verdict.side = (kind == Kind::Loss && !run.is_read() && self.has_seen(start, run.began.time))
            .then_some(Side::AfterTap);
        if let Some(skipped) = self.lanes[0].skip_at(start).filter(|_| kind == Kind::Loss && cause.is_none())
        {
            (verdict.side, verdict.missing) = (Some(Side::BeforeTap), skipped.end.since(start));
            verdict.note(run.began, Clue::SkippedInRewind(skipped));
        }
        let at = self.open(verdict, court);
        let recovery = &mut self.recoveries[at];
        recovery.since = run.began.time.minus(run.silence).max(last_active);
        if let Some((role, hole)) = cause {
            recovery.blame(role, &hole);
        }
        (recovery.attempts, recovery.rewound) = (attempts, Some(Span { start, end: run.high }));
        self.rewind(at, run, court);

        // Its answer may have come while the rewind still passed for an echo.
        let (answers, case) = (&self.lanes[1], run.owner);
        let is_its_answer =
            |answer: &&OpenRun| answer.start() == start && !is_before(answer.began, run.began);
        if let Some(answer) =
            [&answers.run, &answers.last_run].into_iter().flat_map(Option::as_deref).find(is_its_answer)
            && let Some(recovery) = self.recoveries.iter_mut().rfind(|recovery| Some(recovery.case) == case)
        {
            learn_from_answer(recovery, answer, answers.skip_at(start).is_some());
        }
    }

    /// Removes the first hole, in either lane, that a rewind goes back over and no ACK had covered.
    pub fn take_hole_behind(&mut self, run: &OpenRun) -> Option<(Role, Hole)> {
        let candidate = |role: Role| {
            let holes = &self.lanes[role as usize].holes;
            let first = holes.first_past(run.start().minus(NEARBY + 1));
            let explains = |hole: &Hole| match hole.filled().filter(|&filled| is_before(filled, run.began)) {
                Some(_) => run.silence < PROMPT && hole.span.start.ahead_of(run.start()) <= 0,
                None => {
                    hole.span.end.ahead_of(run.start()) > 0
                        && !(role == Role::Request && is_covered(hole, run.acked_before))
                }
            };
            let mut within = (first..)
                .zip(holes.0.range(first..))
                .take_while(|(_, hole)| hole.span.start.ahead_of(run.high) < 0 || role == Role::Response);
            within
                .find(|(_, hole)| explains(hole))
                .map(|(at, hole)| (hole.span.start.ahead_of(run.start()), role, at))
        };
        let (_, role, at) = [Role::Request, Role::Response].into_iter().filter_map(candidate).min()?;
        let holes = &mut self.lanes[role as usize].holes;
        let hole =
            if holes.0[at].fills.is_some() { holes.0.remove(at) } else { holes.split_off(at, run.start()) };
        // What this very run has filled was missing when it began.
        let unfilled = |hole: Hole| match &hole.fills {
            Some(fills) if !is_before(fills.last, run.began) => Hole { fills: None, ..hole },
            _ => hole,
        };
        Some((role, unfilled(hole?)))
    }

    pub fn rewind(&mut self, mut at: usize, run: &mut OpenRun, court: &mut Court) {
        let span = Span { start: run.start(), end: run.high };
        self.lanes[0].skipped.clear();
        let recovery = &mut self.recoveries[at];
        recovery.take_rewind(run.began, span, run.silence, run.is_read());
        recovery.reissued = run.is_read().then_some(run.first);
        if recovery.is_stalling() {
            if recovery.reported.is_some() {
                let (attempts, since) = (recovery.attempts, recovery.last_active);
                let mut verdict = Verdict {
                    rewinds: attempts,
                    ..Verdict::new(Kind::Stall, Role::Request, run.began, span.start)
                };
                verdict.clues.extend(
                    recovery.verdict.clues.iter().filter(|(_, clue)| matches!(clue, Clue::Rewind { .. })),
                );
                at = self.open(verdict, court);
                let stall = &mut self.recoveries[at];
                (stall.attempts, stall.since, stall.rewound) = (attempts, since, Some(span));
            }
            let verdict = &mut self.recoveries[at].verdict;
            (verdict.kind, verdict.side, verdict.harmed) = (Kind::Stall, None, Role::Request);
            (verdict.psn, verdict.payload) = (span.start, run.payload);
        }
        run.owner = Some(self.recoveries[at].case);
    }
}
