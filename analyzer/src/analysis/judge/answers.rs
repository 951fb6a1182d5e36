//! Finds the cause of answers that are sent again, and what they tell of the READ that asked for them.

use rocemon_common::flow::{Marks, Role};

use super::Court;
use super::conversation::Conversation;
use super::holes::Span;
use super::recovery::{Case, Recovery};
use super::runs::{MOST_ECHOES, OpenRun};
use super::verdict::{Clue, Verdict};
use crate::model::{Kind, Side};

impl Conversation {
    /// Finds the rewind of requests that a run of answers follows from, and learns from it what was lost.
    pub fn owner_of_answer(&mut self, run: &OpenRun, court: &mut Court) -> Option<Case> {
        self.take_echo_as_reissue(run, false, court);
        let recovery = self.recoveries.iter_mut().rfind(|recovery| asks_for(recovery, run, court))?;
        learn_from_answer(recovery, run, self.lanes[1].skip_at(run.start()).is_some());
        // The answers should start again where the requests did.
        if let Some(read) = recovery.reissued.filter(|_| !run.marks.has(Marks::ONWARD)) {
            self.lanes[1].note_skip(Span { start: read.start, end: run.start() });
        }
        Some(recovery.case)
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
    pub fn explain_resent_answer(&mut self, run: &mut OpenRun, court: &mut Court) {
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
pub fn learn_from_answer(recovery: &mut Recovery, answer: &OpenRun, was_skipped: bool) {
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
