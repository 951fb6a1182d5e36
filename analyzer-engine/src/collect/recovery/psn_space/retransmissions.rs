//! Finds the episode that a retransmission of requests belongs to, or opens one for it.

use rocemon_common::flow::{Marks, Role};

use super::PsnSpace;
use super::responses::learn_from_response;
use super::runs::OpenRun;
use crate::collect::recovery::context::Context;
use crate::collect::recovery::episode::{Episode, NAK_SLACK};
use crate::collect::recovery::gaps::Gap;
use crate::collect::recovery::state::Phase;
use crate::collect::verdict::rules::{Reaction, Sighting};
use crate::collect::verdict::{Facts, PsnRange};
use crate::model::{Kind, Timestamp};

impl PsnSpace {
    /// False while a run with repeats could still be the mirror's duplicates.
    pub(super) fn is_retransmission(&self, run: &OpenRun, context: &Context<'_>) -> bool {
        let gaps = &self.directions[Role::Response as usize].gaps;
        let reads_a_missing_response = run.is_read()
            && !run.marks.has(Marks::SUSPECTED_DUPLICATE)
            && gaps.0.get(gaps.first_past(run.start())).is_some_and(|gap| gap.range.contains(run.start()));
        reads_a_missing_response
            || self.episode_awaiting(run).is_some()
            || !run.may_be_duplicates(self.qps.is_paired(), context)
    }

    /// A sender may go back further than the NAK asks, and the tap may miss the first packets that it retransmits.
    fn episode_awaiting(&self, run: &OpenRun) -> Option<usize> {
        self.episodes.iter().rposition(|episode| {
            episode.awaited().is_some_and(|wanted| {
                let is_first_try = episode.latest().is_none()
                    && run.acked_before.is_none_or(|acked| acked.ahead_of(wanted) < 0);
                wanted.ahead_of(run.expected) <= 0 && (run.start().ahead_of(wanted) <= 0 || is_first_try)
            })
        })
    }

    /// The latest episode that went back to the same PSN.
    fn earlier_attempt(&self, run: &OpenRun) -> Option<usize> {
        self.episodes
            .iter()
            .rposition(|it| it.latest().is_some_and(|latest| latest.range.start == run.start()))
    }

    /// The open episode that explains a retransmission.
    fn episode_of(&self, run: &OpenRun) -> Option<usize> {
        let find = |is_wanted: &dyn Fn(&Episode) -> bool| self.episodes.iter().rposition(is_wanted);
        // After a loss has been repaired once, going back to the same PSN is a new event.
        let goes_on = |&at: &usize| !matches!(self.episodes[at].kind(), Kind::Loss | Kind::Reorder);
        // One late packet can draw two NAKs, which a tap on one direction sees only as two retransmissions.
        let is_same_reordering = |episode: &Episode| {
            episode.kind() == Kind::Reorder
                && run.start().within(episode.verdict().psn, episode.verdict().missing + NAK_SLACK + 1)
                && run.began.time.since(episode.last_active()) < self.qps.timers.prompt()
        };
        self.episode_awaiting(run)
            .or_else(|| self.earlier_attempt(run).filter(goes_on))
            .or_else(|| find(&|episode| episode.kind() == Kind::FatalNak))
            .or_else(|| find(&is_same_reordering))
    }

    /// A run of a reordered flow that no NAK has asked for.
    pub(super) fn explain_reordered(&mut self, run: &mut OpenRun, context: &mut Context<'_>) {
        let fills = run.marks.has(Marks::FILLS_GAP);
        if run.silence >= context.shared.min_timeout {
            // The probe signals a packet that fills a gap only if it looks like a timer's selective repeat.
            return if fills {
                self.explain_retransmission(run, context)
            };
        }
        // A go-back-N is reordered like the rest, and so comes as many runs.
        let is_part_of = |episode: &&Episode| {
            let (first, latest) = (episode.verdict().psn, episode.latest());
            latest.is_some_and(|it| {
                run.start() != it.range.start && PsnRange { start: first, ..it.range }.contains(run.start())
            }) && (!fills || run.start() == first)
                && run.began.time.since(episode.last_active()) < self.qps.timers.prompt()
        };
        run.episode = self.episodes.iter().rfind(is_part_of).map(|episode| episode.id);
    }

    /// Whether a run that nobody asked for lies behind a reordered flow's window, and so may well be late packets.
    pub(super) fn is_too_late_to_tell(&self, run: &OpenRun, context: &Context<'_>) -> bool {
        self.is_reordered[run.role as usize]
            && run.marks.has(Marks::MAY_FILL_GAP)
            && run.silence < context.shared.min_timeout
            && self.episode_awaiting(run).is_none()
    }

    pub(super) fn explain_retransmission(&mut self, run: &mut OpenRun, context: &mut Context<'_>) {
        if let Some(at) = self.earlier_attempt(run) {
            self.episodes[at]
                .check_for_backoff(run.silence, context.shared.min_timeout..self.qps.timers.prompt());
        }
        if let Some(at) = self.episode_of(run) {
            // Repeats that follow straight on from a late packet show that it was the start of a go-back-N.
            let episode = &mut self.episodes[at];
            let was_not_late = episode.verdict().psn == run.start() && run.marks.has(Marks::FILLS_GAP);
            if episode.phase() == Phase::AwaitsAck && was_not_late {
                episode.learn(|facts| facts.sighting = Sighting::Missing);
            }
            return self.add_retransmission(at, run, context);
        }
        let episode = self.episode_for_retransmission(run, context);
        let at = self.open(episode, context);
        self.add_retransmission(at, run, context);

        // The response may have come while the retransmission still passed for a duplicate.
        let responses = &self.directions[Role::Response as usize];
        let is_its_response =
            |other: &&OpenRun| other.start() == run.start() && !other.began.is_before(run.began);
        let runs = [&responses.run, &responses.previous_run];
        if let Some(response) = runs.into_iter().flat_map(Option::as_deref).find(is_its_response)
            && let Some(episode) = self.episodes.iter_mut().rfind(|episode| Some(episode.id) == run.episode)
        {
            learn_from_response(episode, response, responses.skipped_at(run.start()).is_some());
        }
    }

    /// For a retransmission that the tap saw no NAK for.
    fn episode_for_retransmission(&mut self, run: &OpenRun, context: &Context<'_>) -> Episode {
        let earlier = self.earlier_attempt(run).map(|at| &self.episodes[at]);
        let was_watching = self.was_watching(run.start(), run.began.time);
        // Where the tap could not have seen a NAK, a prompt retransmission shows that there was one.
        let follows_unseen_nak =
            run.silence < self.qps.timers.prompt() && !(self.qps.is_paired() && was_watching);
        // An implied NAK: a READ or atomic is issued again at once when a later response comes before its own.
        let follows_implied_nak = run.is_read() && run.silence < context.shared.min_timeout;
        let is_prompt = (follows_unseen_nak || follows_implied_nak) && earlier.is_none();
        let facts = Facts::new(
            // For a READ, it may be the response that was lost.
            if was_watching && !run.is_read() && !self.is_reordered[0] {
                Sighting::Seen
            } else {
                Sighting::Unknown
            },
            if is_prompt { Reaction::PromptRetransmission } else { Reaction::TimerRetransmission },
        );

        let mut episode = Episode::new(facts, Role::Request, run.began, run.start());
        let attempts = earlier.map_or(run.earlier_duplicates, Episode::attempts);
        episode.continue_attempts(attempts, run.as_retransmission());
        let earlier_end = earlier.map_or(Timestamp::default(), Episode::last_active);
        episode.backdate(run.began.time.minus(run.silence).max(earlier_end));
        if let Some((role, gap)) = self.take_gap_behind(run) {
            episode.take_gap(role, &gap, gap.was_filled_before(run.began));
        } else if let Some(skipped) = self.requests().skipped_at(run.start()).filter(|_| is_prompt) {
            episode.take_skipped(skipped);
        }
        episode
    }

    /// Removes the first gap, in either direction, that a run goes back over and that no ACK had covered.
    pub(super) fn take_gap_behind(&mut self, run: &OpenRun) -> Option<(Role, Gap)> {
        let candidate = |role: Role| {
            let gaps = &self.directions[role as usize].gaps;
            let first = gaps.first_past(run.start().minus(NAK_SLACK + 1));
            let explains = |gap: &Gap| match gap.was_filled_before(run.began) {
                true => run.silence < self.qps.timers.prompt() && gap.range.start.ahead_of(run.start()) <= 0,
                false => {
                    gap.range.end.ahead_of(run.start()) > 0
                        && !(role == Role::Request && gap.is_covered_by(run.acked_before))
                }
            };
            (first..)
                .zip(gaps.0.range(first..))
                .take_while(|(_, gap)| gap.range.start.ahead_of(run.expected) < 0 || role == Role::Response)
                .find(|(_, gap)| explains(gap))
                .map(|(at, gap)| (gap.range.start.ahead_of(run.start()), role, at))
        };
        let (_, role, at) = [Role::Request, Role::Response].into_iter().filter_map(candidate).min()?;
        let gaps = &mut self.directions[role as usize].gaps;
        let mut gap =
            if gaps.0[at].fills.is_some() { gaps.0.remove(at) } else { gaps.split_off(at, run.start()) }?;
        // What this very run has filled was still missing when the run began.
        gap.fills.take_if(|fills| !fills.last.is_before(run.began));
        Some((role, gap))
    }

    /// Returns the index of the episode that goes on.
    pub(super) fn check_for_stall(
        &mut self,
        mut at: usize,
        now: Timestamp,
        is_final: bool,
        context: &mut Context<'_>,
    ) -> usize {
        let episode = &self.episodes[at];
        if let Some(latest) = episode.latest().filter(|_| episode.is_stalling(now, is_final)) {
            if episode.is_settled() {
                at = self.open(episode.continuation(latest), context);
            }
            self.episodes[at].stall(latest);
        }
        at
    }

    pub(super) fn add_retransmission(&mut self, at: usize, run: &mut OpenRun, context: &mut Context<'_>) {
        self.requests().skipped.clear();
        self.episodes[at].take_retransmission(run.as_retransmission(), self.qps.timers);
        let at = self.check_for_stall(at, run.began.time, false, context);
        run.episode = Some(self.episodes[at].id);
    }
}
