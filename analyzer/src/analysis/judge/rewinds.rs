//! Packets behind the highest PSN: late ones, the tap's own echoes, or a rewind and what caused it.

use std::time::Duration;

use rocemon_common::flow::{Event, Marks, Role, Run, Signal};
use rocemon_common::wire::{Operation, Traits};

use super::conversation::Conversation;
use super::holes::{Hole, Span};
use super::recovery::{Case, NEARBY, Recovery};
use super::verdict::{Clue, Moment, Outcome, Tally, Verdict};
use super::{Court, PROMPT};
use crate::model::{Kind, Psn, Side, Timestamp};

/// So many repeats in a row, at once and unasked, may be the tap's doing.
const MOST_ECHOES: u32 = 4;

/// A [`Run`] as far as the judge has followed it.
#[derive(Clone, Debug)]
pub struct OpenRun {
    pub began: Moment,
    role: Role,
    /// The PSNs of its first packet.
    first: Span,
    high: Psn,
    silence: Duration,
    marks: Marks,
    traits: Traits,
    payload: u16,
    acked_before: Option<Psn>,
    /// `None` while it may be harmless.
    owner: Option<Case>,
    pub seen: Run,
    /// PSNs of it that fell in holes the judge knew.
    filled: u32,
    /// Harmless runs just before it that started at the same PSN.
    earlier_echoes: u32,
}

impl OpenRun {
    fn start(&self) -> Psn {
        self.first.start
    }

    fn is_read(&self) -> bool {
        self.traits.is(Operation::Read) || self.traits.is(Operation::Atomic)
    }

    /// Its packets that had been seen before. The slot remembers few holes and the judge all, so both count.
    fn repeats(&self) -> u32 {
        u32::from(self.seen.repeats).min(self.seen.end.since(self.seen.start).saturating_sub(self.filled))
    }

    fn may_be_echo(&self, is_paired: bool, court: &Court) -> bool {
        let are_identical = self.seen.repeats == self.seen.echoes;
        self.silence < court.shortest_timeout
            && self.earlier_echoes < 2
            && (self.seen.packets == 1 || self.repeats() <= MOST_ECHOES && (are_identical || is_paired))
    }
}

impl Conversation {
    pub fn open_run(&mut self, signal: &Signal, court: &mut Court) {
        let lane = &self.lanes[signal.role as usize];
        let previous = lane.last_run.as_deref();
        let first = Span { start: signal.psn, end: signal.psn.plus(signal.span) };
        let is_echo_here =
            |run: &&OpenRun| run.owner.is_none() && run.start() == signal.psn && run.repeats() > 0;
        let mut run = OpenRun {
            began: signal.into(),
            role: signal.role,
            first,
            high: signal.high,
            silence: Duration::from_nanos(signal.silence),
            marks: signal.marks,
            traits: signal.opcode.traits(),
            payload: signal.payload,
            acked_before: self.acked,
            owner: None,
            seen: Run { start: signal.psn, end: signal.psn, number: signal.run, ..Run::default() },
            filled: 0,
            earlier_echoes: previous.filter(is_echo_here).map_or(0, |run| run.earlier_echoes + 1),
        };
        let carried_on = previous
            .filter(|_| signal.marks.has(Marks::ONWARD))
            .and_then(|run| Some((run.owner?, run.seen.end)));

        if signal.role == Role::Response {
            if let Some((_, end)) = carried_on {
                self.lanes[1].note_skip(Span { start: end, end: signal.psn });
            }
            run.owner = self.owner_of_answer(&run, court);
        } else if let Some(at) =
            self.recoveries.iter().rposition(|it| it.rewinds_owed > 0 && it.wanted == signal.psn)
        {
            self.rewind(at, &mut run, court);
        } else if let Some((case, end)) = carried_on {
            run.owner = Some(case);
            self.lanes[0].note_skip(Span { start: end, end: signal.psn });
        }
        let is_fill = signal.marks.has(Marks::FILLS);
        let progress = Run {
            end: first.end,
            packets: 1,
            repeats: (!is_fill).into(),
            echoes: (!is_fill && signal.marks.has(Marks::ECHO)).into(),
            ..run.seen
        };
        self.follow(&mut run, progress, signal.into(), court);
        self.lanes[signal.role as usize].run = Some(Box::new(run));
    }

    pub fn close_run(&mut self, signal: &Signal, court: &mut Court) {
        let (role, closed) = (signal.role, signal.closed);
        let Some(mut run) = self.lanes[role as usize].run.take_if(|run| run.seen.number == closed.number)
        else {
            // It was counted when it was given up on, unless the ring has lost its start.
            if court.doubt_at.is_some_and(|doubt| court.now.since(doubt) < court.wait) {
                self.count_unowned(role, closed, court);
            }
            return;
        };
        let is_its_last = signal.event != Event::Back && signal.psn.ahead_of(signal.high) < 0;
        let ended = match closed.packets {
            1 => run.began,
            _ if is_its_last => signal.into(),
            _ => Moment {
                time: Timestamp(signal.time.saturating_sub(signal.silence)).max(run.began.time),
                frame: 0,
            },
        };
        self.follow(&mut run, closed, ended, court);

        let rest = Span { start: closed.end, end: run.high };
        let has_moved_on = signal.psn.ahead_of(run.high) >= 0;
        if run.owner.is_some() && has_moved_on && rest.len() <= closed.packets {
            self.lanes[role as usize].note_skip(rest);
        }
        let is_pure = run.repeats() == 0;
        match run.owner.and_then(|case| self.recovery(case)) {
            Some(recovery) if role == Role::Request => {
                recovery.tallies[0].messages += u64::from(closed.repeated_messages);
                recovery.has_caught_up |= has_moved_on;
                // It may have been the lost packet itself, only late. Then the rewind is still to come.
                if is_pure && recovery.verdict.naks >= recovery.verdict.rewinds {
                    (recovery.rewinds_owed, recovery.attempts) = (recovery.rewinds_owed + 1, 0);
                }
            }
            None if !is_pure && !run.traits.is_unreliable() => self.count_unowned(role, closed, court),
            _ => {}
        }
        self.lanes[role as usize].last_run = Some(run);
    }

    /// Follows the open run to where its slot shows it.
    pub fn glimpse_run(&mut self, role: Role, progress: Run, last_packet: Timestamp, court: &mut Court) {
        let has_grown = |run: &mut Box<OpenRun>| {
            progress.number == run.seen.number
                && progress.packets >= run.seen.packets
                && progress.bytes > run.seen.bytes
        };
        if let Some(mut run) = self.lanes[role as usize].run.take_if(has_grown) {
            let moment =
                if progress.packets == 1 { run.began } else { Moment { time: last_packet, frame: 0 } };
            self.follow(&mut run, progress, moment, court);
            self.lanes[role as usize].run = Some(run);
        }
    }

    /// Gives up on the open runs.
    pub fn drop_runs(&mut self, court: &mut Court) {
        for role in [Role::Request, Role::Response] {
            if let Some(run) = self.lanes[role as usize].run.take()
                && run.owner.is_none()
                && run.repeats() > 0
                && !run.traits.is_unreliable()
            {
                self.count_unowned(role, run.seen, court);
            }
        }
    }

    fn count_unowned(&self, role: Role, run: Run, court: &mut Court) {
        let tally =
            Tally { resent_packets: run.packets.into(), resent_bytes: run.bytes.into(), ..Tally::default() };
        court.outcomes.extend(
            self.parties.of(role).filter(|_| run.repeats > 0).map(|slot| Outcome::Count(slot, tally)),
        );
    }

    /// Takes a run up to `progress`, and finds it an owner once it is clearly a resend.
    fn follow(&mut self, run: &mut OpenRun, progress: Run, moment: Moment, court: &mut Court) {
        let mut before = std::mem::replace(&mut run.seen, progress);
        let had_repeats = before.packets > 0 && before.repeats > 0;
        if run.owner.is_none() {
            let holes = &mut self.lanes[run.role as usize].holes;
            run.filled += holes.fill(Span { start: before.end, end: progress.end }, moment);
            court.has_missed_messages |=
                run.role == Role::Request && u32::from(progress.repeats) > run.repeats();
            if run.repeats() == 0 || court.is_sampled && self.recoveries.is_empty() {
                return;
            }
            if run.traits.is_unreliable() {
                if !had_repeats {
                    let mut verdict = Verdict::new(Kind::Protocol, run.role, run.began, run.start());
                    verdict.note(run.began, Clue::PsnUsedAgain(run.start()));
                    court.settle(self.parties, verdict);
                }
                return;
            }
            match run.role {
                Role::Request if self.is_clearly_resent(run, court) => self.explain_rewind(run, court),
                Role::Request => {}
                Role::Response => self.explain_resent_answer(run, court),
            }
            before = Run { end: progress.start, ..Run::default() };
        }
        let Some(case) = run.owner else { return };

        let was_answered = |hole: &Hole| run.role == Role::Request && is_covered(hole, run.acked_before);
        let span = Span { start: before.end, end: progress.end };
        let absorbed = self.lanes[run.role as usize].holes.absorb(span, moment, was_answered);
        let is_paired = self.parties.are_paired();
        let Some(recovery) = self.recovery(case) else { return };
        for hole in absorbed {
            recovery.verdict.note(hole.seen, Clue::AlsoRefilled(hole.span));
        }
        recovery.count_resent(
            run.role,
            progress.packets - before.packets,
            progress.bytes.saturating_sub(before.bytes),
        );
        recovery.touch(moment.time);
        let is_last_to_finish = run.role == Role::Response || recovery.reissued.is_none() || !is_paired;
        if progress.end == run.high
            && is_last_to_finish
            && !std::mem::replace(&mut recovery.has_caught_up, true)
            && progress.packets > 1
        {
            recovery.verdict.note(moment, Clue::CaughtUp);
        }
    }

    fn is_clearly_resent(&self, run: &OpenRun, court: &Court) -> bool {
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

    /// Finds the cause of a rewind of requests.
    fn explain_rewind(&mut self, run: &mut OpenRun, court: &mut Court) {
        let start = run.start();
        let earlier =
            self.recoveries.iter().rposition(|it| it.rewound.is_some_and(|span| span.start == start));
        let goes_on = |at: &usize| !matches!(self.recoveries[*at].verdict.kind, Kind::Loss | Kind::Reorder);
        let refused = self.recoveries.iter().rposition(|it| it.verdict.kind == Kind::FatalNak);
        if let Some(at) = self.owed_a_rewind(run).or(earlier.filter(goes_on)).or(refused) {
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
        let was_asked = run.silence < PROMPT && (!self.parties.are_paired() || !self.has_seen(start));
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
        verdict.side =
            (kind == Kind::Loss && !run.is_read() && self.has_seen(start)).then_some(Side::AfterTap);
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
    fn take_hole_behind(&mut self, run: &OpenRun) -> Option<(Role, Hole)> {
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

    fn rewind(&mut self, mut at: usize, run: &mut OpenRun, court: &mut Court) {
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

    /// Finds the rewind of requests that a run of answers follows from, and learns from it what was lost.
    fn owner_of_answer(&mut self, run: &OpenRun, court: &mut Court) -> Option<Case> {
        self.take_echo_as_reissue(run, false, court);
        let recovery = self.recoveries.iter_mut().rfind(|recovery| asks_for(recovery, run, court))?;
        learn_from_answer(recovery, run, self.lanes[1].skip_at(run.start()).is_some());
        // The answers should start again where the requests did.
        let first_missed = recovery.reissued.filter(|_| !run.marks.has(Marks::ONWARD)).map(|read| read.start);
        let case = recovery.case;
        first_missed.into_iter().for_each(|start| self.lanes[1].note_skip(Span { start, end: run.start() }));
        Some(case)
    }

    /// A READ sent again at once passes for an echo until its answer comes again too.
    fn take_echo_as_reissue(&mut self, answer: &OpenRun, even_if_identical: bool, court: &mut Court) {
        let is_its_request = |run: &mut Box<OpenRun>| {
            run.owner.is_none()
                && run.is_read()
                && run.repeats() > 0
                && run.start() == answer.start()
                && (even_if_identical || run.seen.repeats > run.seen.echoes)
        };
        if let Some(mut run) = self.lanes[0].run.take_if(is_its_request) {
            self.explain_rewind(&mut run, court);
            let progress = std::mem::take(&mut run.seen);
            run.seen.end = progress.start;
            let began = run.began;
            self.follow(&mut run, progress, began, court);
            self.lanes[0].run = Some(run);
        } else if let Some(mut run) = self.lanes[0].last_run.take_if(is_its_request) {
            self.explain_rewind(&mut run, court);
            self.lanes[0].last_run = Some(run);
        }
    }

    /// Finds the cause of resent answers whose request the tap did not show as resent.
    fn explain_resent_answer(&mut self, run: &mut OpenRun, court: &mut Court) {
        let are_identical = run.seen.repeats == run.seen.echoes && run.filled == 0;
        if run.silence < court.shortest_timeout
            && (run.seen.packets == 1 || run.repeats() <= MOST_ECHOES && are_identical)
        {
            return;
        }
        if self.parties.are_paired() {
            self.take_echo_as_reissue(run, true, court);
            run.owner = self.owner_of_answer(run, court);
            return;
        }
        if run.may_be_echo(false, court) {
            return;
        }
        let verdict = Verdict {
            side: Some(Side::AfterTap),
            ..Verdict::new(Kind::Loss, Role::Response, run.began, run.start())
        };
        let cause = self.take_hole_behind(run);
        let at = self.open(verdict, court);
        let recovery = &mut self.recoveries[at];
        recovery.since = run.began.time.minus(run.silence);
        if let Some((role, hole)) = cause {
            recovery.blame(role, &hole);
        }
        recovery.verdict.note(run.began, Clue::AnswerResent(run.start()));
        run.owner = Some(recovery.case);
    }
}

/// Learns from a resent answer on which side of the tap it was lost. `was_skipped` is about the last resend.
fn learn_from_answer(recovery: &mut Recovery, answer: &OpenRun, was_skipped: bool) {
    let was_missing = was_skipped || answer.marks.has(Marks::FILLS);
    // An answer that stops short was cut off before the tap, with nothing after it to show a hole.
    let was_whole = recovery
        .reissued
        .is_some_and(|read| read.start == answer.start() && read.end.ahead_of(answer.high) <= 0);
    let verdict = &mut recovery.verdict;
    let is_unexplained =
        verdict.kind == Kind::Timeout || (verdict.kind, verdict.side, verdict.naks) == (Kind::Loss, None, 0);
    if is_unexplained && verdict.id == 0 && (was_whole || was_missing) {
        (verdict.kind, verdict.harmed, verdict.psn) = (Kind::Loss, Role::Response, answer.start());
        verdict.side = match was_missing {
            true => Some(Side::BeforeTap),
            false => (!answer.marks.has(Marks::MAY_FILL)).then_some(Side::AfterTap),
        };
        verdict.note(answer.began, Clue::AnswerResent(answer.start()));
        recovery.since = recovery.since.max(answer.began.time.minus(answer.silence)).min(verdict.began.time);
    }
}

/// Whether the answers of `run` are to requests that `recovery` has just sent again.
fn asks_for(recovery: &Recovery, run: &OpenRun, court: &Court) -> bool {
    let is_skip = run.marks.has(Marks::ONWARD) && recovery.verdict.harmed == Role::Response;
    // The highest request may be a READ, whose PSNs the request lane only knows the least of.
    let is_rewound = recovery
        .rewound
        .is_some_and(|span| run.start().ahead_of(span.start) >= 0 && (span.holds(run.start()) || is_skip));
    (is_rewound || is_skip && recovery.rewound.is_none())
        && run.began.time.since(recovery.last_active) < court.wait
}

/// Frames order packets whose times are equal.
fn is_before(first: Moment, second: Moment) -> bool {
    first.time < second.time || (first.time == second.time && first.frame != 0 && first.frame < second.frame)
}

pub fn is_covered(hole: &Hole, acked: Option<Psn>) -> bool {
    acked.is_some_and(|acked| acked.ahead_of(hole.span.end) >= -1)
}
