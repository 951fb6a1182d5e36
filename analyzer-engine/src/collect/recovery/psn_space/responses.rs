//! Finds the episode that retransmitted READ responses belong to, and what they tell of the loss.

use rocemon_common::flow::{Marks, Role, Run};

use super::PsnSpace;
use super::runs::{MAX_SUSPECTED_DUPLICATES, OpenRun};
use crate::collect::recovery::context::Context;
use crate::collect::recovery::episode::{Episode, EpisodeId};
use crate::collect::verdict::rules::{Reaction, Sighting};
use crate::collect::verdict::{Evidence, Facts, PsnRange};
use crate::model::Kind;

impl PsnSpace {
    /// Finds the retransmission of requests that a run of responses follows from, and learns what was lost.
    pub(super) fn episode_of_response(
        &mut self,
        run: &OpenRun,
        context: &mut Context<'_>,
    ) -> Option<EpisodeId> {
        self.confirm_reissued_read(run, false, context);
        let was_skipped = self.responses().skipped_at(run.start()).is_some();
        let episode = self.episodes.iter_mut().rfind(|episode| asked_for(episode, run, context))?;
        learn_from_response(episode, run, was_skipped);
        let (id, read) = (episode.id, episode.latest().and_then(|latest| latest.read));
        // The responses should start again where the requests did.
        if let Some(read) = read.filter(|_| !run.marks.has(Marks::SKIPS_AHEAD)) {
            self.responses().note_skipped(PsnRange { start: read.start, end: run.start() });
        }
        Some(id)
    }

    /// A READ that is issued again at once passes for the mirror's duplicate, until its response comes again too.
    fn confirm_reissued_read(
        &mut self,
        response: &OpenRun,
        even_if_identical: bool,
        context: &mut Context<'_>,
    ) {
        let is_its_request = |run: &mut Box<OpenRun>| {
            run.episode.is_none()
                && run.is_read()
                && run.repeats() > 0
                && run.start() == response.start()
                && (even_if_identical || !run.repeats_are_identical())
        };
        if let Some(mut run) = self.requests().run.take_if(is_its_request) {
            self.explain_retransmission(&mut run, context);
            // Count the run from its start, now that it has an episode.
            let (progress, began) = (run.seen, run.began);
            run.seen = Run { end: progress.start, ..Run::default() };
            self.follow(&mut run, progress, began, context);
            self.requests().run = Some(run);
        } else if let Some(mut run) = self.requests().previous_run.take_if(is_its_request) {
            self.explain_retransmission(&mut run, context);
            self.requests().previous_run = Some(run);
        }
    }

    /// For retransmitted responses whose request the tap did not show as retransmitted.
    pub(super) fn explain_retransmitted_response(&mut self, run: &mut OpenRun, context: &mut Context<'_>) {
        let are_few_and_identical =
            run.repeats() <= MAX_SUSPECTED_DUPLICATES && run.repeats_are_identical() && run.filled == 0;
        if run.silence < context.shared.min_timeout && (run.seen.packets == 1 || are_few_and_identical) {
            return;
        }
        if self.qps.is_paired() {
            self.confirm_reissued_read(run, true, context);
            run.episode = self.episode_of_response(run, context);
        } else if !run.may_be_duplicates(false, context) {
            let facts = Facts::new(Sighting::Seen, Reaction::ReadReissued);
            let mut episode = Episode::new(facts, Role::Response, run.began, run.start());
            episode.backdate(run.began.time.minus(run.silence));
            if let Some((role, gap)) = self.take_gap_behind(run) {
                episode.take_gap(role, &gap, false);
            }
            episode.note(run.began, Evidence::ResponseRetransmitted(run.start()));
            let at = self.open(episode, context);
            run.episode = Some(self.episodes[at].id);
        }
    }
}

/// Learns from a retransmitted response on which side of the tap it was lost. `was_skipped` says that the tap did
/// not see it in the retransmission before.
pub fn learn_from_response(episode: &mut Episode, response: &OpenRun, was_skipped: bool) {
    let was_missing = was_skipped || response.marks.has(Marks::FILLS_GAP);
    // If the first responses stopped short, the rest were lost before the tap, with nothing after them to show a gap.
    let read = episode.latest().and_then(|latest| latest.read);
    let was_whole =
        read.is_some_and(|read| read.start == response.start() && read.end.ahead_of(response.expected) <= 0);
    // Two responses since the last time that the READ was issued: it was only slow, and nothing was lost.
    let previous_response = response.began.time.minus(response.silence);
    let is_second = episode.latest().is_some_and(|latest| previous_response > latest.began.time);
    if episode.kind() == Kind::Timeout && was_whole && !was_missing && is_second {
        return episode.take_second_answer(response.began, response.start());
    }
    let verdict = episode.verdict();
    let is_unexplained = episode.kind() == Kind::Timeout
        || (episode.kind(), verdict.rule.side, verdict.naks) == (Kind::Loss, None, 0);
    if is_unexplained && !episode.is_settled() && (was_whole || was_missing) {
        let sighting = match (was_missing, response.marks.has(Marks::MAY_FILL_GAP)) {
            (true, _) => Sighting::Missing,
            (false, true) => Sighting::Unknown,
            (false, false) => Sighting::Seen,
        };
        episode.take_lost_response(response.began, response.start(), previous_response, sighting);
    }
}

/// Whether the responses of `run` are to requests that `episode` has just retransmitted.
fn asked_for(episode: &Episode, run: &OpenRun, context: &Context<'_>) -> bool {
    let continues = run.marks.has(Marks::SKIPS_AHEAD) && episode.verdict().harmed == Role::Response;
    // The highest request may be a READ, of which only the least number of PSNs is known.
    let is_covered = episode.latest().map_or(continues, |latest| {
        run.start().ahead_of(latest.range.start) >= 0 && (latest.range.contains(run.start()) || continues)
    });
    is_covered && run.began.time.since(episode.last_active()) < context.shared.gap_wait
}
