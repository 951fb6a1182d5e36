//! Decides, tick by tick, which gaps and episodes can be settled.

use std::time::Duration;

use rocemon_common::flow::{FlowState, Role, Run, Slot};

use super::PsnSpace;
use crate::collect::recovery::context::Context;
use crate::collect::recovery::episode::{Episode, REORDER_WAIT};
use crate::collect::recovery::gaps::Gap;
use crate::collect::recovery::state::{Input, Recovery};
use crate::collect::table::SlotId;
use crate::collect::verdict::rules::{Reaction, SenderFault, Sighting, Stall};
use crate::collect::verdict::{Detail, Evidence, Facts, Moment, Verdict, classify};
use crate::model::{Address, Kind, MirrorFilter, Psn, Timestamp};

/// How long a UC gap waits for a late packet.
const UNRELIABLE_WAIT: Duration = Duration::from_millis(50);
/// No sender goes back this far, and gaps further apart could not be kept in order.
const MAX_PSN_DISTANCE: u32 = 1 << 22;
/// A requester that has accepted this many responses after a gap has not missed those in the gap.
const RESPONSES_PAST_GAP: i32 = 4;
/// How long a settled episode is remembered: if its PSN got through, and if it may still be stalling.
const MEMORY: Duration = Duration::from_secs(10);
const LONG_MEMORY: Duration = Duration::from_secs(120);
/// Every link that carries RoCE takes a smaller payload than this.
const LARGE_PAYLOAD: u32 = 1024;

/// What the two slots showed just before the ring was drained, so every signal from before it has been taken.
#[derive(Debug, Default)]
pub struct SlotSnapshot {
    next_request: Option<Psn>,
    acked: Option<Psn>,
    /// As of the review before. That gives a packet which its ACK overtook one tick to reach the tap.
    acked_earlier: Option<Psn>,
    /// By [`Role`].
    last_seen: [Timestamp; 2],
    runs: [Run; 2],
    /// Those of the two ends, if their difference explains the latest NAK.
    path_mtus: Option<[u32; 2]>,
    is_unreviewed: bool,
}

impl PsnSpace {
    pub fn next_review(&self) -> Timestamp {
        self.next_review
    }

    /// Whether the requester had come to less than `distance` from `psn` at its latest gap, or when its slot was
    /// last read.
    pub fn has_sent_near(&self, psn: Psn, distance: u32) -> bool {
        let latest_gap = self.directions[Role::Request as usize].gaps.0.back().map(|gap| gap.range.end);
        let next = latest_gap.or_else(|| self.slots.as_ref()?.next_request);
        next.is_some_and(|next| psn.ahead_of(next).unsigned_abs() < distance)
    }

    pub fn has_unsettled_stall(&self) -> bool {
        self.episodes.iter().any(|episode| episode.kind() == Kind::Stall && !episode.is_settled())
    }

    /// `last_heard` gives the time of a host's latest packet to anyone. `stray_nak` is the latest NAK between the two
    /// hosts that no sender has acted on.
    pub fn read_slots(
        &mut self,
        read: impl Fn(SlotId) -> Option<Slot>,
        last_heard: &dyn Fn(Address) -> Option<Timestamp>,
        stray_nak: Option<(Psn, Timestamp)>,
    ) {
        let slots = [self.qps.requester, self.qps.responder].map(|slot| read(slot?));
        let [requester, responder] = slots.each_ref().map(|slot| slot.as_ref().map(|slot| &slot.flow));
        let flows = [(Role::Request, requester), (Role::Response, responder)];
        let snapshot = self.slots.get_or_insert_default();
        **snapshot = SlotSnapshot {
            next_request: requester.and_then(FlowState::next_request),
            acked: responder.and_then(FlowState::acked),
            acked_earlier: snapshot.acked,
            last_seen: flows
                .map(|(role, flow)| Timestamp(flow.map_or(0, |flow| flow.last_seen[role as usize]))),
            runs: flows.map(|(role, flow)| flow.map_or_else(Run::default, |flow| flow.open_run(role))),
            path_mtus: None,
            is_unreviewed: true,
        };
        let Some(requester) = &slots[0] else { return };
        for episode in self.episodes.iter_mut().filter(|episode| episode.recovery() == Recovery::Stalled) {
            // A peer that is heard again much later may have been restarted.
            let heard =
                last_heard(requester.key.dst).filter(|heard| heard.since(episode.last_active()) < MEMORY);
            let mut stall = describe_stall(episode.verdict(), &requester.flow, heard);
            let before = episode.facts().stall.unwrap_or_default();
            stall.is_peer_heard = stall.is_peer_heard.max(before.is_peer_heard);
            let expected = stray_nak.filter(|&nak| is_for_another_psn(nak, episode.verdict(), requester));
            expected.into_iter().for_each(|(psn, _)| episode.explain(Detail::Expected(psn)));
            stall.expects_another_psn = expected.is_some() || before.expects_another_psn;
            episode.learn(|facts| facts.stall = Some(stall));
        }
        if let Some(episode) = self.episodes.last()
            && let Some(mtus) =
                responder.and_then(|responder| path_mtu_mismatch(episode, &requester.flow, responder))
        {
            self.slots.get_or_insert_default().path_mtus = Some(mtus);
        }
    }

    /// Settles what can be settled; with `is_final`, everything. False once there is nothing left to remember.
    pub fn review(&mut self, is_final: bool, is_crowded: bool, context: &mut Context<'_>) -> bool {
        let Some(mut slots) = self.slots.take_if(|slots| slots.is_unreviewed).or(is_final.then(Box::default))
        else {
            return true;
        };
        slots.is_unreviewed = false;
        // A NAK taken since the slots were read may be newer, but one from long ago must not outlive a PSN wrap.
        let is_newer =
            |nak: &Psn| slots.acked.is_none_or(|acked| (1..1 << 16).contains(&nak.ahead_of(acked)));
        self.acked = self.acked.filter(is_newer).or(slots.acked);
        for (role, highest) in [(Role::Request, slots.next_request), (Role::Response, slots.acked)] {
            self.update_run(role, slots.runs[role as usize], slots.last_seen[role as usize], context);
            if let Some(highest) = highest {
                self.settle_distant_gaps(role, highest, context);
            }
            self.settle_gaps(role, &slots, is_final, context);
        }
        for at in 0..self.episodes.len() {
            if self.has_progressed(&self.episodes[at], &slots) {
                self.episodes[at].step(Input::Progress);
            }
        }
        self.review_latest_episode(&slots, is_final, context);
        for at in 0..self.episodes.len() {
            self.report_episode(at, is_final, context);
        }

        let memory = match self.episodes.last() {
            _ if is_crowded => Duration::ZERO,
            Some(episode) if episode.recovery().has_progressed() => MEMORY,
            Some(_) => LONG_MEMORY,
            None => REORDER_WAIT,
        };
        self.forget_old_episodes(&slots, context.now);
        let last_active =
            self.episodes.iter().map(Episode::last_active).fold(self.last_signal, Timestamp::max);
        let idle = context.now.since(last_active);
        if is_final || self.unsettled_count() == 0 && idle >= memory {
            self.drop_runs(context);
            return false;
        }
        self.schedule_review(idle, context);
        self.slots = Some(slots);
        true
    }

    /// Draws the conclusions that follow from nothing more having happened.
    fn review_latest_episode(&mut self, slots: &SlotSnapshot, is_final: bool, context: &mut Context<'_>) {
        let Some(episode) = self.episodes.last_mut() else { return };
        if self.qps.requester.is_some() {
            episode.check_rnr_retries(slots.last_seen[Role::Request as usize], context.now);
        }
        // Lost requests would look the same, but their sender would retransmit them.
        let is_ignored = episode.latest().is_none()
            && !episode.is_settled()
            && (is_final || episode.is_due(self.qps.timers, context));
        if let Some(mtus) = slots.path_mtus.filter(|_| is_ignored) {
            episode.explain(Detail::PathMtus(mtus));
            episode.learn(|facts| facts.sender_fault = Some(SenderFault::PathMtu));
        }
        self.check_for_stall(self.episodes.len() - 1, context.now, is_final, context);
    }

    fn has_progressed(&self, episode: &Episode, slots: &SlotSnapshot) -> bool {
        let has_reached = |psn: Option<Psn>, mark: Psn| psn.is_some_and(|psn| psn.ahead_of(mark) >= 0);
        match episode.latest() {
            _ if self.qps.responder.is_some() => has_reached(self.acked, episode.wanted()),
            latest => latest.is_some_and(|latest| has_reached(slots.next_request, latest.range.end.plus(1))),
        }
    }

    fn forget_old_episodes(&mut self, slots: &SlotSnapshot, now: Timestamp) {
        let newest = self.episodes.last().map(|episode| episode.id);
        // A sender that has recovered from one loss has all before it acknowledged, and never goes back there. One
        // more is kept for what a mirror's queues deliver out of order.
        let is_repaired = |it: &Episode| it.kind() == Kind::Loss && it.recovery() == Recovery::Recovered;
        let mut repaired = self.episodes.iter().filter(|it| is_repaired(it)).count();
        let is_in_order = self.is_reordered == [false; 2];
        self.episodes.retain(|episode| {
            let is_outdated = is_in_order && is_repaired(episode) && repaired > 2;
            repaired -= usize::from(is_outdated);
            let is_recent = now.since(episode.last_active()) < REORDER_WAIT && !is_outdated;
            let is_distant = |next: Psn| next.ahead_of(episode.wanted()).unsigned_abs() > MAX_PSN_DISTANCE;
            !episode.is_settled()
                || !slots.next_request.is_some_and(is_distant) && (is_recent || Some(episode.id) == newest)
        });
    }

    /// An ACK is looked for at every tick at first. Nothing else needs the slots often.
    fn schedule_review(&mut self, idle: Duration, context: &Context<'_>) {
        let awaits_ack = self.unsettled_count() > 0
            && (self.qps.is_paired() || idle < REORDER_WAIT || !self.episodes.is_empty());
        let pause = match awaits_ack {
            true => (idle / 8).min(Duration::from_millis(30)),
            false => (idle / 2).min(Duration::from_millis(250)),
        };
        let oldest_gaps = self.directions.iter().filter_map(|direction| direction.gaps.0.front());
        let deadlines = oldest_gaps.map(|gap| gap.seen.time.plus(context.shared.gap_wait));
        self.next_review = deadlines.fold(context.now.plus(pause), Timestamp::min);
    }

    fn settle_gaps(&mut self, role: Role, slots: &SlotSnapshot, is_final: bool, context: &mut Context<'_>) {
        while let Some(gap) = self.directions[role as usize].gaps.0.front() {
            let age = context.now.since(gap.seen.time);
            let has_waited = |wait: Duration| {
                let wait = if gap.is_unreliable { UNRELIABLE_WAIT } else { wait };
                is_final || age >= wait.min(context.shared.gap_wait)
            };
            // The tap's next Middle packet shows that it is no thin mirror. Until then, it may turn out to be one.
            let filters = &context.taps.filters;
            let is_suspected = gap.may_be_of_middles
                && age < filters.wait_for_middles(self.qps.tap, context.shared.gap_wait);
            let is_filtered = filters.of(self.qps.tap) == Some(MirrorFilter::NoMiddle);
            if gap.may_be_of_middles && is_filtered {
                self.directions[role as usize].gaps.0.pop_front();
                continue;
            } else if is_suspected && gap.fills.is_none() && !is_final {
                return;
            }
            let acked = if has_waited(Duration::MAX) { self.acked } else { slots.acked_earlier };
            let acked = acked.filter(|_| role == Role::Request && !gap.is_unreliable);
            let evidence = if gap.filled().is_some() {
                // A NAK can still follow until the packet after the gap is acknowledged.
                match acked.filter(|acked| acked.ahead_of(gap.range.end) >= 0) {
                    None if !has_waited(REORDER_WAIT) => return,
                    acked => acked.map(Evidence::Acknowledged),
                }
            } else if gap.is_covered_by(acked) {
                acked.map(Evidence::Acknowledged)
            } else if !has_waited(Duration::MAX) && !context.is_sampled(self.qps) {
                return;
            } else if self.has_gone_on_without(role, gap, slots, context) {
                Some(Evidence::TrafficWentOn)
            } else {
                Some(Evidence::NothingMore)
            };
            self.settle_first_gap(role, evidence, context);
        }
    }

    /// Whether the traffic since a gap shows that the receiver did get those packets.
    fn has_gone_on_without(
        &self,
        role: Role,
        gap: &Gap,
        slots: &SlotSnapshot,
        context: &Context<'_>,
    ) -> bool {
        let wait = context.shared.gap_wait;
        let kept_sending = slots.last_seen[role as usize].since(gap.seen.time) >= wait.mul_f32(0.8);
        let read_was_not_reissued = role == Role::Response
            && self.qps.is_paired()
            && (context.now.since(gap.seen.time) >= REORDER_WAIT.min(wait)
                || slots.acked.is_some_and(|acked| acked.ahead_of(gap.range.end) >= RESPONSES_PAST_GAP));
        let is_stalled = self.episodes.last().is_some_and(|episode| episode.kind() == Kind::Stall);
        !gap.is_unreliable && !is_stalled && (kept_sending || read_was_not_reissued)
    }

    pub(super) fn settle_distant_gaps(&mut self, role: Role, highest: Psn, context: &mut Context<'_>) {
        let is_distant = |gap: &&Gap| highest.ahead_of(gap.range.end).unsigned_abs() > MAX_PSN_DISTANCE;
        while let Some(gap) = self.directions[role as usize].gaps.0.front().filter(is_distant) {
            let evidence = (gap.filled().is_none() && !gap.is_unreliable).then_some(Evidence::TrafficWentOn);
            self.settle_first_gap(role, evidence, context);
        }
    }

    /// Makes room by settling the oldest gap on what is known now.
    pub fn settle_oldest_gap(&mut self, context: &mut Context<'_>) {
        let oldest = |role: Role| Some((role, self.directions[role as usize].gaps.0.pop_front()?));
        if let Some((role, gap)) = [Role::Request, Role::Response].into_iter().find_map(oldest) {
            context.shared.shortfalls.gaps_settled_early += 1;
            context.settle(
                self.qps,
                &mut Verdict { is_uncertain: true, ..verdict_of(role, &gap, Reaction::None) },
            );
        }
    }

    fn settle_first_gap(&mut self, role: Role, evidence: Option<Evidence>, context: &mut Context<'_>) {
        let Some(gap) = self.directions[role as usize].gaps.0.pop_front() else { return };
        if gap.was_unwatched || context.is_sampled(self.qps) {
            return context.count_unjudged(self.qps, role, gap.range);
        } else if (self.is_reordered[role as usize] || self.is_sprayed) && gap.filled().is_some() {
            return;
        }
        let reaction = match evidence {
            Some(Evidence::Acknowledged(_)) => Reaction::Acknowledged,
            Some(Evidence::TrafficWentOn) => Reaction::TrafficWentOn,
            _ => Reaction::None,
        };
        let mut verdict = verdict_of(role, &gap, reaction);
        if let Some(evidence) = evidence {
            verdict.note(Moment::at(context.now.max(gap.seen.time)), evidence);
        }
        context.settle(self.qps, &mut verdict);
    }

    /// What is unsettled, newest first, each with the verdict that it would get now.
    pub fn pending(&self) -> impl Iterator<Item = Verdict> {
        let gaps = [Role::Request, Role::Response].into_iter().flat_map(|role| {
            let gaps = self.directions[role as usize].gaps.0.iter().rev();
            gaps.map(move |gap| verdict_of(role, gap, Reaction::None))
        });
        let episodes = self.episodes.iter().rev().filter(|episode| !episode.is_settled());
        episodes.map(|episode| episode.verdict().clone()).chain(gaps)
    }
}

/// For a gap that drew no NAK and no retransmission, and so never became an episode.
fn verdict_of(role: Role, gap: &Gap, reaction: Reaction) -> Verdict {
    let (sighting, ranges) = match gap.filled() {
        Some(_) => (Sighting::Late, std::slice::from_ref(&gap.range)),
        None => (Sighting::Missing, gap.missing()),
    };
    let first = ranges.first().unwrap_or(&gap.range).start;
    let mut verdict = Verdict::new(classify(&Facts::new(sighting, reaction)), role, gap.seen, first);
    verdict.missing = ranges.iter().map(|range| range.count()).sum();
    verdict.note(gap.seen, Evidence::Gap(gap.range));
    if let Some(filled) = gap.filled() {
        verdict.note(filled, Evidence::LateArrival);
    }
    verdict
}

/// Whether a NAK shows that a requester which has never had a packet acknowledged starts at the wrong PSN.
fn is_for_another_psn((psn, time): (Psn, Timestamp), stall: &Verdict, requester: &Slot) -> bool {
    let sent = requester.flow.next_request().map_or(0, |next| next.since(stall.psn));
    requester.flow.first_request() == Some(stall.psn)
        && time >= Timestamp(requester.origin.first_seen)
        && !psn.within(stall.psn, sent + 1)
}

/// A responder with the larger path MTU is done with a READ's PSNs sooner, and asks for one that the requester skips.
fn path_mtu_mismatch(episode: &Episode, requester: &FlowState, responder: &FlowState) -> Option<[u32; 2]> {
    let mtus = [requester.read_mtu()?, responder.path_mtu()?];
    (episode.kind() == Kind::Loss && episode.verdict().missing == 0 && mtus[0] < mtus[1]).then_some(mtus)
}

fn describe_stall(verdict: &Verdict, requester: &FlowState, peer_last_heard: Option<Timestamp>) -> Stall {
    let first_try = verdict.evidence.iter().find(|(_, it)| matches!(it, Evidence::Retransmission { .. }));
    let since = first_try.map_or(verdict.began.time, |(moment, _)| moment.time);
    let (largest, first_of_that_size) = requester.largest_payload();
    let is_first_large =
        largest >= LARGE_PAYLOAD && (0..64).contains(&first_of_that_size.ahead_of(verdict.psn));
    let had_small = requester.first_request().is_some_and(|first| verdict.psn.ahead_of(first) > 0);
    Stall {
        is_peer_heard: peer_last_heard.map(|heard| heard > since),
        expects_another_psn: false,
        only_large_packets_fail: is_first_large && (had_small || verdict.naks > 0),
    }
}
