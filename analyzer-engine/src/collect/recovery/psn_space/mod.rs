//! Everything unsettled about one PSN space: a flow's requests, and the opposite flow's responses to them.
//!
//! This file takes gaps and NAKs. `runs` follows packets with old PSNs, `retransmissions` and `responses` find the
//! episode that those belong to, and `review` decides when to settle.

mod responses;
mod retransmissions;
mod review;
mod runs;

use std::hint::black_box;
use std::time::Duration;

use review::SlotSnapshot;
use rocemon_common::flow::{Event, Role, Signal, WINDOW_DEPTH};
use rocemon_common::wire::Syndrome;
use runs::OpenRun;

use super::context::{Context, QpPair};
use super::episode::{Episode, EpisodeId, NAK_SLACK};
use super::gaps::{Gap, Gaps};
use crate::collect::verdict::rules::{Reaction, SenderFault, Sighting};
use crate::collect::verdict::{Evidence, Facts, Moment, PsnRange, Verdict, classify};
use crate::model::{Kind, Psn, Timestamp};

const MAX_EPISODES: usize = 32;
const MAX_SKIPPED_RANGES: usize = 8;
/// Loss is sustained after so many on one flow over so long, with no longer pause between two.
const SUSTAINED_LOSSES: u32 = 10;
const SUSTAINED_FOR: Duration = Duration::from_secs(3);
const MAX_PAUSE_IN_SUSTAINED_LOSS: Duration = Duration::from_secs(2);
/// RNR is sustained after so many waits that together took most of the flow's time.
const SUSTAINED_RNR_WAITS: u32 = 20;
const MAX_TRIMMED: usize = 64;

/// The packets of one [`Role`].
#[derive(Debug, Default)]
struct Direction {
    gaps: Gaps,
    run: Option<Box<OpenRun>>,
    previous_run: Option<Box<OpenRun>>,
    /// What the latest retransmission left out, as far as the tap saw.
    skipped: Vec<PsnRange>,
    /// Losses with no long pause between them: how many, the first and the last.
    loss_streak: (u32, Timestamp, Timestamp),
}

impl Direction {
    fn note_skipped(&mut self, range: PsnRange) {
        if range.end.ahead_of(range.start) > 0 {
            self.skipped.drain(..self.skipped.len().saturating_sub(MAX_SKIPPED_RANGES - 1));
            self.skipped.push(range);
        }
    }

    fn skipped_at(&self, psn: Psn) -> Option<PsnRange> {
        self.skipped.iter().copied().find(|range| range.contains(psn))
    }

    /// Returns the length of the streak, once it is sustained loss.
    fn count_loss(&mut self, time: Timestamp) -> Option<u32> {
        let (count, first, last) = &mut self.loss_streak;
        if time.since(*last) > MAX_PAUSE_IN_SUSTAINED_LOSS {
            (*count, *first) = (0, time);
        }
        (*count, *last) = (count.saturating_add(1), time);
        (*count >= SUSTAINED_LOSSES && time.since(*first) >= SUSTAINED_FOR).then_some(*count)
    }
}

#[derive(Debug)]
pub struct PsnSpace {
    pub qps: QpPair,
    /// By [`Role`]: whether the probe's window keeps the gaps, so that the lack of one here proves nothing.
    pub is_reordered: [bool; 2],
    /// Its hosts' packets are constantly reordered, so a late packet that draws no NAK is nothing to report.
    pub is_sprayed: bool,
    /// By [`Role`].
    directions: [Direction; 2],
    /// Oldest first. The newest stays after it is settled, to own the NAKs and retransmissions still to come.
    episodes: Vec<Episode>,
    last_episode_id: EpisodeId,
    /// RNR waits that have taken most of the time: how many, since when, and for how long in all.
    rnr_streak: (u32, Timestamp, Duration),
    /// The latest requests that a switch seems to have trimmed.
    trimmed: Vec<(Psn, Moment)>,
    /// The requester's first PSN, and when its flow was first seen.
    first_request: Option<(Psn, Timestamp)>,
    /// The highest PSN known to have been acknowledged.
    acked: Option<Psn>,
    slots: Option<Box<SlotSnapshot>>,
    last_signal: Timestamp,
    next_review: Timestamp,
}

impl PsnSpace {
    pub fn new(qps: QpPair, first_request: Option<(Psn, Timestamp)>) -> Self {
        Self {
            qps,
            is_reordered: [false; 2],
            is_sprayed: false,
            directions: Default::default(),
            episodes: Vec::new(),
            last_episode_id: EpisodeId::default(),
            rnr_streak: Default::default(),
            trimmed: Vec::new(),
            first_request,
            acked: None,
            slots: None,
            last_signal: Timestamp::default(),
            next_review: Timestamp::default(),
        }
    }

    pub fn last_signal(&self) -> Timestamp {
        self.last_signal
    }

    pub fn last_episode_time(&self) -> Option<Timestamp> {
        self.episodes.last().map(Episode::last_active)
    }

    pub fn gap_count(&self) -> usize {
        self.directions.iter().map(|direction| direction.gaps.0.len()).sum()
    }

    pub fn unsettled_count(&self) -> usize {
        self.gap_count() + self.episodes.iter().filter(|episode| !episode.is_settled()).count()
    }

    /// Whether a NAK has asked for this PSN, and its retransmission has not come yet.
    pub fn awaits(&self, psn: Psn) -> bool {
        self.episodes.last().is_some_and(|episode| episode.awaited() == Some(psn))
    }

    pub fn preload(&self) {
        let requests = &self.directions[Role::Request as usize];
        black_box((self.gap_count(), self.acked, requests.previous_run.as_ref().map(|run| run.episode)));
        self.episodes
            .iter()
            .rev()
            .take(4)
            .for_each(|it| _ = black_box((it.kind(), it.awaited(), it.verdict().psn)));
    }

    /// Whether the requester is retransmitting with no response.
    pub fn is_retrying(&self) -> bool {
        self.episodes.last().is_some_and(|episode| {
            matches!(episode.kind(), Kind::Stall | Kind::Timeout)
                && episode.attempts() > 1
                && !episode.recovery().has_progressed()
        })
    }

    fn requests(&mut self) -> &mut Direction {
        &mut self.directions[Role::Request as usize]
    }

    fn responses(&mut self) -> &mut Direction {
        &mut self.directions[Role::Response as usize]
    }

    /// Takes over what was gathered about the responses before the two flows were paired.
    pub fn merge(&mut self, mut unpaired: Self) {
        *self.responses() =
            Direction { run: None, previous_run: None, ..std::mem::take(unpaired.responses()) };
        unpaired.episodes.into_iter().for_each(|episode| self.push(episode));
    }

    pub fn take(&mut self, signal: &Signal, context: &mut Context<'_>) {
        (self.last_signal, self.next_review) = (Timestamp(signal.time), Timestamp::default());
        if signal.closed.packets != 0 {
            self.close_run(signal, context);
        }
        match signal.event {
            Event::Gap => self.take_gap(signal, context),
            Event::OldPsn => self.open_run(signal, context),
            Event::Nak => self.take_nak(signal, context),
            Event::OpcodeSequenceError => {
                let evidence = Evidence::OpcodeSequenceError(signal.psn, signal.opcode);
                self.report_sender_fault(
                    SenderFault::OpcodeSequence,
                    signal.into(),
                    signal.psn,
                    evidence,
                    context,
                );
            }
            Event::Trimmed => {
                self.trimmed.drain(..self.trimmed.len().saturating_sub(MAX_TRIMMED - 1));
                self.trimmed.push((signal.psn, signal.into()));
            }
            Event::None
            | Event::Sample
            | Event::Reordered
            | Event::RepeatedAck
            | Event::Timed
            | Event::Middle => {}
        }
    }

    pub fn take_repeated_ack(&mut self, ack: &Signal) {
        if let Some(episode) = self.episodes.last_mut() {
            episode.take_repeated_ack(ack.into(), ack.psn, Timestamp(ack.time.saturating_sub(ack.silence)));
        }
    }

    pub fn report_sender_fault(
        &self,
        fault: SenderFault,
        moment: Moment,
        psn: Psn,
        evidence: Evidence,
        context: &mut Context<'_>,
    ) {
        let facts = Facts { sender_fault: Some(fault), ..Facts::default() };
        let mut verdict = Verdict::new(classify(&facts), Role::Request, moment, psn);
        verdict.note(moment, evidence);
        context.settle(self.qps, &mut verdict);
    }

    fn take_gap(&mut self, signal: &Signal, context: &mut Context<'_>) {
        let range = PsnRange { start: signal.expected, end: signal.psn };
        if context.is_sampled(self.qps) {
            return context.count_unjudged(self.qps, signal.role, range);
        }
        self.settle_distant_gaps(signal.role, signal.psn, context);
        let previous_packet = Timestamp(signal.time.saturating_sub(signal.silence));
        let gaps = &mut self.directions[signal.role as usize].gaps;
        gaps.0.push_back(Gap {
            range,
            seen: signal.into(),
            is_unreliable: signal.opcode.info().is_unreliable(),
            was_unwatched: context.taps.had_outage_since(self.qps.tap, previous_packet),
            may_be_of_middles: signal.may_be_of_middles(),
            fills: None,
        });

        // The NAK for this gap may have reached the tap first, through another queue.
        let early_nak = self.episodes.last_mut().filter(|episode| {
            let verdict = episode.verdict();
            (episode.kind(), verdict.missing, verdict.retransmissions) == (Kind::Loss, 0, 0)
                && signal.role == Role::Request
                && range.contains(verdict.psn)
        });
        if let Some(episode) = early_nak
            && let Some(gap) = gaps.split_off(gaps.0.len() - 1, episode.verdict().psn)
        {
            episode.take_gap(Role::Request, &gap, false);
        }
    }

    fn take_nak(&mut self, signal: &Signal, context: &mut Context<'_>) {
        let (psn, syndrome) = (signal.psn, signal.syndrome);
        // A NAK acknowledges everything before the PSN that it names.
        if self.acked.is_none_or(|acked| psn.ahead_of(acked) > 1) {
            self.acked = Some(psn.minus(1));
        }
        let known = self.episodes.iter().rposition(|episode| owns_nak(episode, psn, syndrome));
        let at = known.unwrap_or_else(|| {
            let episode = self.episode_for_nak(signal, context);
            self.open(episode, context)
        });
        self.episodes[at].take_nak(signal.into(), psn, syndrome);
    }

    /// Finds out what the tap saw of the PSN that a NAK asks for.
    fn episode_for_nak(&mut self, nak: &Signal, context: &Context<'_>) -> Episode {
        let (psn, moment) = (nak.psn, Moment::from(nak));
        let was_seen =
            self.was_watching(psn, moment.time) && !context.is_sampled(self.qps) && !self.is_reordered[0];
        let sighting = if was_seen { Sighting::Seen } else { Sighting::Unknown };
        let mut episode =
            Episode::new(Facts::new(sighting, Reaction::Nak(nak.syndrome)), Role::Request, moment, psn);
        if nak.syndrome != Syndrome::SEQUENCE_ERROR {
            return episode;
        } else if let Some(at) = self.trimmed.iter().position(|&(trimmed, _)| trimmed == psn) {
            episode.note(self.trimmed.remove(at).1, Evidence::Trimmed(psn));
            episode.learn(|facts| facts.sighting = Sighting::Trimmed);
            return episode;
        }

        let requests = self.requests();
        let gaps = &mut requests.gaps;
        let at = gaps.first_past(psn);
        let is_missing =
            gaps.0.get(at).is_some_and(|gap| gap.missing().iter().any(|part| part.contains(psn)));
        let came_late = |&at: &usize| {
            let is_near = |gap: &Gap| psn.within(gap.range.start, gap.range.count() + NAK_SLACK + 1);
            gaps.0.get(at).is_some_and(|gap| gap.fills.is_some() && is_near(gap))
        };
        let gap_start = if is_missing { gaps.0.get(at).map(|gap| gap.range.start) } else { None };
        let gap = match [at, at.wrapping_sub(1)].into_iter().find(came_late) {
            _ if is_missing => gaps.split_off(at, psn),
            late => late.and_then(|at| gaps.0.remove(at)),
        };
        if let Some(gap) = gap {
            episode.take_gap(Role::Request, &gap, !is_missing);
        } else if let Some(skipped) = requests.skipped_at(psn) {
            episode.take_skipped(skipped);
        }
        // The receiver has the packets before the one that it asks for, so those are what the mirror missed.
        let start = gap_start.or(requests.skipped_at(psn).map(|skipped| skipped.start));
        if episode.facts().sighting == Sighting::Missing && start.is_some_and(|start| psn.ahead_of(start) > 1)
        {
            episode.learn(|facts| facts.sighting = Sighting::AmongMirrorMisses);
        }
        episode
    }

    /// Whether the tap was watching the requests when `psn`, which is asked for at `time`, was first sent.
    fn was_watching(&self, psn: Psn, time: Timestamp) -> bool {
        // Only the PSNs just before the first request are ruled out, since a long flow wraps round to them.
        let is_later =
            |(first, since): (Psn, Timestamp)| time >= since && !psn.within(first.minus(4096), 4096);
        self.qps.requester.is_some() && self.first_request.is_none_or(is_later)
    }

    /// Returns the episode's index.
    fn open(&mut self, episode: Episode, context: &mut Context<'_>) -> usize {
        if self.episodes.len() >= MAX_EPISODES {
            self.report_episode(0, true, context);
            self.episodes.remove(0);
        }
        self.push(episode);
        self.episodes.len() - 1
    }

    fn push(&mut self, mut episode: Episode) {
        self.last_episode_id.0 = self.last_episode_id.0.wrapping_add(1);
        episode.id = self.last_episode_id;
        self.episodes.push(episode);
    }

    fn episode(&mut self, id: EpisodeId) -> Option<&mut Episode> {
        self.episodes.iter_mut().rfind(|episode| episode.id == id)
    }

    fn report_episode(&mut self, at: usize, must_settle: bool, context: &mut Context<'_>) {
        let episode = &mut self.episodes[at];
        if episode.is_settled() || !(must_settle || episode.is_due(self.qps.timers, context)) {
            return episode.report_changes(self.qps, context);
        }
        if context.taps.filters.may_lack_middles(self.qps.tap, context.now) {
            episode.allow_for_middles();
        }
        let verdict = episode.verdict();
        let is_loss = matches!(episode.kind(), Kind::Loss | Kind::Timeout) && !verdict.is_uncertain;
        let direction = &mut self.directions[verdict.harmed as usize];
        let sustained = is_loss.then(|| direction.count_loss(verdict.began.time)).flatten();
        let sustained_rnr =
            (episode.kind() == Kind::Rnr).then(|| count_rnr(&mut self.rnr_streak, verdict)).flatten();
        episode.settle(self.qps, sustained.or(sustained_rnr), context);
    }

    /// The gaps since `time` may be the monitor's own, because it was not watching the interface.
    pub fn mark_unwatched_since(&mut self, time: Timestamp) {
        for direction in &mut self.directions {
            let recent = direction.gaps.0.iter_mut().rev().take_while(|gap| gap.seen.time >= time);
            recent.for_each(|gap| gap.was_unwatched = true);
        }
    }

    /// Hands the recent gaps over to the flow's window, and returns the PSN from which on that must tell of them.
    pub fn give_gaps_to_window(&mut self, signal: &Signal) -> Psn {
        let gaps = &mut self.directions[signal.role as usize].gaps;
        let first = gaps.first_past(signal.expected.minus(WINDOW_DEPTH));
        gaps.0.drain(first..).next().map_or(signal.expected, |gap| gap.range.start)
    }

    /// Whether the requests went back to `psn`, or before it, after a silence that began before `time`.
    pub fn has_gone_back_after(&self, time: Timestamp, psn: Psn) -> bool {
        let requests = &self.directions[Role::Request as usize];
        let mut runs = [&requests.run, &requests.previous_run].into_iter().flatten();
        runs.any(|run| {
            run.began.time > time
                && run.began.time.minus(run.silence) < time
                && psn.ahead_of(run.start()) >= 0
        })
    }

    /// Drops what began after `time`, because it belongs to a new connection. Returns the number of messages that
    /// were taken for repeats, or `None` if there was nothing to drop.
    pub fn discard_after(&mut self, time: Timestamp) -> Option<u64> {
        let requests = self.requests();
        let mut found_any = requests.run.take_if(|run| run.began.time > time).is_some();
        while requests.gaps.0.pop_back_if(|gap| gap.seen.time > time).is_some() {
            found_any = true;
        }
        let is_mistaken =
            |episode: &mut Episode| !episode.is_settled() && episode.verdict().began.time > time;
        let messages =
            self.episodes.extract_if(.., is_mistaken).map(|mut episode| *episode.repeated_messages());
        messages.reduce(|a, b| a + b).or(found_any.then_some(0))
    }
}

/// Returns the length of the streak, once it is sustained.
fn count_rnr((count, since, waited): &mut (u32, Timestamp, Duration), verdict: &Verdict) -> Option<u32> {
    let [start, end] = verdict.period();
    (*count, *waited) = (count.saturating_add(1), *waited + verdict.time_lost);
    if *waited < end.since(*since).mul_f32(0.75) {
        (*count, *since, *waited) = (1, start, verdict.time_lost);
    }
    (*count >= SUSTAINED_RNR_WAITS).then_some(*count)
}

/// Whether a NAK is a further detail of this episode.
fn owns_nak(episode: &Episode, psn: Psn, syndrome: Syndrome) -> bool {
    let verdict = episode.verdict();
    match episode.kind() {
        Kind::Rnr if syndrome.is_rnr() => psn == verdict.psn,
        Kind::FatalNak if syndrome.is_fatal() => psn == verdict.psn,
        _ if syndrome != Syndrome::SEQUENCE_ERROR => false,
        // A receiver that has refused a packet also sends a sequence NAK for those that follow it.
        Kind::Rnr | Kind::FatalNak | Kind::Stall => psn == verdict.psn,
        // Where everything is reordered, so is the retransmission.
        Kind::Reorder if verdict.missing == 0 => episode.latest().is_some_and(|it| it.range.contains(psn)),
        Kind::Reorder => psn.within(verdict.psn, verdict.missing + NAK_SLACK + 1),
        Kind::Loss if verdict.harmed == Role::Request => {
            // Reordering beyond the tap draws a second NAK before anything has been retransmitted.
            let may_be_reordering = verdict.retransmissions == 0 && verdict.missing == 0;
            psn.within(verdict.psn, if may_be_reordering { NAK_SLACK + 1 } else { verdict.missing.max(1) })
        }
        _ => false,
    }
}
