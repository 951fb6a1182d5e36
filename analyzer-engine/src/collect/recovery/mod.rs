//! The judge: gathers PSN gaps, NAKs and retransmissions into episodes, and settles each with a verdict.
//! `docs/verdicts.md` says how each verdict is reached, and when it can be wrong.

mod context;
mod episode;
mod gaps;
mod open_messages;
mod psn_space;
mod sent_psns;
mod spaces;
mod state;
mod unanswered;
mod windows;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use context::{Context, Shared};
pub use context::{Outcome, QpPair, Shortfalls, Tally};
use open_messages::{Interruption, OpenMessages};
use psn_space::PsnSpace;
use rocemon_common::flow::{Event, Role, Signal, Slot};
use rocemon_common::probe::Expired;
use rocemon_common::wire::Syndrome;
use sent_psns::{UNSEEN_PSNS, asks_for_what_was_never_sent, may_reuse_a_reads_psn, reuses_a_reads_psn};
use spaces::{Key, Spaces};
use unanswered::Unanswered;
use windows::Windows;

use crate::bounded::RecentMap;
use crate::collect::flows::{Flows, HostPair, TrackedFlow};
use crate::collect::table::SlotId;
use crate::collect::taps::TapId;
use crate::collect::timers::Timers;
use crate::collect::verdict::rules::{Reaction, SenderFault, Sighting, UNANSWERED_WITHOUT_TIMER};
use crate::collect::verdict::{Evidence, Facts, Moment, Verdict, classify};
use crate::collect::view::View;
use crate::model::{Address, Psn, Timestamp};

/// No retransmission timer in use is shorter.
const MIN_TIMEOUT: Duration = Duration::from_millis(1);
const MAX_GAPS: usize = 200_000;
/// Past this, a PSN space is dropped as soon as it is settled.
const MANY_PSN_SPACES: usize = 16_384;
const MAX_SPRAYED_HOST_PAIRS: usize = 65_536;
const MAX_UNCLAIMED_NAKS: usize = 16_384;
const MAX_UNCLAIMED_NAKS_OF_A_PSN: usize = 8;

/// Shows that the slots have been read. A slot can show an ACK whose NAK is still in the ring, and real loss would
/// then pass for the mirror's. So [`Judge::decide`] takes the [`RingDrained`] that only a later drain can give.
#[must_use]
pub struct SlotsRead {
    pub is_any_due: bool,
    due: Vec<Key>,
}

pub struct RingDrained(Vec<Key>);

impl SlotsRead {
    /// `drain` must give the judge every signal that is in the ring.
    pub fn then_drain(self, drain: impl FnOnce()) -> RingDrained {
        drain();
        RingDrained(self.due)
    }
}

pub struct Judge {
    shared: Shared,
    spaces: Spaces,
    /// NAKs of unpaired flows, by the PSN they name, until a retransmission or a pairing shows whose they are.
    unclaimed_naks: BTreeMap<(HostPair, u32), Vec<Signal>>,
    /// The latest sequence NAK between two hosts, until a retransmission follows it.
    stray_naks: RecentMap<HostPair, (Psn, Timestamp)>,
    windows: Windows,
    /// Hosts between which some flow is constantly reordered.
    sprayed: RecentMap<HostPair, ()>,
    open_messages: OpenMessages,
    unanswered: Unanswered,
    /// They wait for the ring to be drained, since a signal may explain them.
    interruptions: Vec<(SlotId, Interruption)>,
}

impl Judge {
    /// `clock_resolution` is that of the probe's coarse clock.
    pub fn new(gap_wait: Duration, clock_resolution: Duration) -> Self {
        let shared = Shared { gap_wait, min_timeout: MIN_TIMEOUT + clock_resolution, ..Shared::default() };
        let (spaces, unclaimed_naks, windows, open_messages, interruptions) = Default::default();
        let (stray_naks, sprayed) =
            (RecentMap::new(MAX_UNCLAIMED_NAKS), RecentMap::new(MAX_SPRAYED_HOST_PAIRS));
        Self {
            shared,
            spaces,
            unclaimed_naks,
            stray_naks,
            windows,
            sprayed,
            open_messages,
            unanswered: Unanswered::default(),
            interruptions,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.spaces.is_idle() && self.unclaimed_naks.is_empty() && self.interruptions.is_empty()
    }

    pub fn shortfalls(&self) -> Shortfalls {
        self.shared.shortfalls
    }

    pub fn take_outcomes(&mut self) -> Vec<Outcome> {
        std::mem::take(&mut self.shared.outcomes)
    }

    pub fn number_from(&mut self, last_id: u64) {
        self.shared.settled = last_id;
    }

    /// For an incident that was reached elsewhere.
    pub fn next_id(&mut self) -> u64 {
        self.shared.next_id()
    }

    pub fn note_ring_overflow(&mut self, now: Timestamp) {
        self.shared.last_ring_overflow = Some(now);
    }

    pub fn note_table_overflow(&mut self, now: Timestamp) {
        self.shared.last_table_overflow = Some(now);
    }

    pub fn note_pause(&mut self, now: Timestamp) {
        self.shared.last_pause = Some(now);
    }

    /// Takes a flow that has had packets since the scan at `last_scan`.
    pub fn note_progress(&mut self, slot: SlotId, contents: &Slot, timers: Timers, last_scan: Timestamp) {
        if timers.has_no_timeout() {
            self.unanswered.watch(slot);
        }
        self.interruptions.extend(self.open_messages.take(slot, contents, last_scan).map(|it| (slot, it)));
    }

    pub fn settle_unanswered(&mut self, view: &mut View<'_>) {
        for (slot, psn, since) in self.unanswered.take_due(view) {
            let context = &mut Context { now: view.clock.now(), shared: &mut self.shared, taps: view.taps };
            let mut verdict = Verdict::new(&UNANSWERED_WITHOUT_TIMER, Role::Request, Moment::at(since), psn);
            verdict.lasted_until(context.now);
            context.settle(QpPair::of(slot, Role::Request, view.flows), &mut verdict);
        }
    }

    /// Gaps at these taps since `time` may be the monitor's own.
    pub fn note_outage(&mut self, is_affected: impl Fn(TapId) -> bool, time: Timestamp) {
        let affected = self.spaces.iter_mut().filter(|space| is_affected(space.qps.tap));
        affected.for_each(|space| space.mark_unwatched_since(time));
    }

    pub fn preload(&self, requester: SlotId) {
        self.spaces.get((requester, Role::Request)).into_iter().for_each(PsnSpace::preload);
    }

    pub fn take(&mut self, signal: &Signal, view: &mut View<'_>) {
        let slot = SlotId(signal.slot);
        let flow = &view.flows[slot];
        if signal.event == Event::Gap {
            let first_psn =
                || view.table.read(slot)?.flow.first_request().filter(|_| signal.role == Role::Request);
            view.taps.sampling.take_gap(flow.tap, signal, first_psn);
        }
        let qps = QpPair::of(slot, signal.role, view.flows);
        qps.requester.into_iter().for_each(|requester| self.forget_open_message(requester));
        if signal.event == Event::Nak && signal.syndrome == Syndrome::SEQUENCE_ERROR {
            self.stray_naks.insert(flow.hosts, (signal.psn, Timestamp(signal.time)));
        } else if signal.event == Event::OldPsn
            && self.stray_naks.get(&flow.hosts).is_some_and(|nak| nak.0 == signal.psn)
        {
            self.stray_naks.remove(&flow.hosts);
        }
        if flow.peer.is_none() {
            let key = (flow.hosts, signal.psn.get());
            if signal.event == Event::Nak && !signal.syndrome.is_fatal() && !is_without_requester(flow, view)
            {
                return self.keep_unclaimed(key, signal);
            }
            if signal.event == Event::OldPsn && signal.role == Role::Request {
                for nak in self.unclaimed_naks.remove(&key).unwrap_or_default() {
                    self.deliver(&nak, qps, view);
                }
            }
        }
        self.deliver(signal, qps, view);
    }

    pub fn take_repeated_ack(&mut self, ack: &Signal, flows: &Flows) {
        if let Some(space) =
            flows[SlotId(ack.slot)].peer.and_then(|peer| self.spaces.get_mut((peer, Role::Request)))
        {
            space.take_repeated_ack(ack);
        }
    }

    fn forget_open_message(&mut self, slot: SlotId) {
        self.open_messages.forget(slot);
        self.interruptions.retain(|&(other, _)| other != slot);
    }

    /// Takes the gaps that have left a reordered flow's window.
    pub fn take_expired(&mut self, Expired { window, signal }: &Expired, view: &mut View<'_>) {
        let slot = SlotId(signal.slot);
        for gap in
            view.table.read(slot).map_or(Vec::new(), |contents| self.windows.gaps(window, signal, &contents))
        {
            self.deliver(&gap, QpPair::of(slot, Role::Request, view.flows), view);
        }
    }

    /// Takes the gaps that idle flows have left in their windows. At the end of the input, all flows are idle.
    pub fn read_windows(&mut self, view: &mut View<'_>) {
        for slot in self.windows.requesters() {
            self.read_window(slot, view.clock.is_finished(), view);
        }
    }

    fn read_window(&mut self, slot: SlotId, has_ended: bool, view: &mut View<'_>) {
        for gap in self.windows.gaps_left(slot, view.clock.now(), has_ended, view.table) {
            self.deliver(&gap, QpPair::of(slot, Role::Request, view.flows), view);
        }
    }

    fn keep_unclaimed(&mut self, key: (HostPair, u32), nak: &Signal) {
        self.shared.shortfalls.has_dropped_unclaimed_naks |= self.unclaimed_naks.len() >= MAX_UNCLAIMED_NAKS;
        if self.unclaimed_naks.len() < MAX_UNCLAIMED_NAKS {
            let naks = self.unclaimed_naks.entry(key).or_default();
            if naks.len() < MAX_UNCLAIMED_NAKS_OF_A_PSN {
                naks.push(*nak);
            }
        }
    }

    fn deliver(&mut self, signal: &Signal, qps: QpPair, view: &mut View<'_>) {
        // A window cannot tell the Middle packets that a mirror leaves out from those that are missing.
        let may_be_middles = signal.event == Event::Gap
            && self.windows.is_reordered(qps.requester, Role::Request)
            && view.taps.filters.may_lack_middles(qps.tap, view.clock.now());
        let key = match (qps.requester, qps.responder) {
            (Some(requester), _) => (requester, Role::Request),
            (None, _) => (SlotId(signal.slot), Role::Response),
        };
        let is_near_latest =
            || self.spaces.get(key).is_some_and(|it| it.has_sent_near(signal.psn, UNSEEN_PSNS));
        let is_sequence_nak = signal.event == Event::Nak && signal.syndrome == Syndrome::SEQUENCE_ERROR;
        if may_be_middles
            || is_sequence_nak && !is_near_latest() && asks_for_what_was_never_sent(signal, qps, view)
        {
            return;
        }
        let from_before_pairing = qps
            .responder
            .filter(|_| qps.is_paired())
            .and_then(|slot| self.spaces.remove((slot, Role::Response)));
        let is_asked_for = || self.spaces.get(key).is_some_and(|space| space.awaits(signal.psn));
        let is_reused =
            may_reuse_a_reads_psn(signal) && !is_asked_for() && reuses_a_reads_psn(signal, qps, view);
        let is_full = self.spaces.gap_count() >= MAX_GAPS;
        let context = &mut Context { now: view.clock.now(), shared: &mut self.shared, taps: view.taps };
        let first = |slot: Slot| Some((slot.flow.first_request()?, Timestamp(slot.origin.first_seen)));
        let new = || PsnSpace::new(qps, qps.requester.and_then(|slot| view.table.read(slot)).and_then(first));
        self.spaces.change(key, new, |space| {
            space.qps = qps;
            space.is_reordered =
                [Role::Request, Role::Response].map(|role| self.windows.is_reordered(qps.flow(role), role));
            if let Some(unpaired) = from_before_pairing {
                space.merge(unpaired);
            }
            if is_reused {
                let (fault, evidence) = (SenderFault::PsnReused, Evidence::PsnReused(signal.psn));
                return space.report_sender_fault(fault, signal.into(), signal.psn, evidence, context);
            }
            let gaps_before = space.gap_count();
            space.take(signal, context);
            if signal.event == Event::Reordered {
                self.windows.watch(SlotId(signal.slot), signal.role, space.give_gaps_to_window(signal));
                self.sprayed.insert(view.flows[SlotId(signal.slot)].hosts, ());
                context.taps.sampling.take_back(qps.tap, SlotId(signal.slot));
            }
            if is_full && space.gap_count() > gaps_before {
                space.settle_oldest_gap(context);
            }
        });
    }

    /// Settles all that concerns a flow whose connection is over. `restart` is the restart that the probe reported,
    /// if it reported one.
    pub fn end_connection(&mut self, slot: SlotId, restart: Option<&Signal>, view: &mut View<'_>) {
        let peer = view.flows[slot].peer;
        if self.windows.is_reordered(Some(slot), Role::Request) {
            self.read_window(slot, true, view);
        }
        self.windows.forget(slot);
        self.forget_open_message(slot);
        if let Some(signal) = restart.filter(|it| it.role == Role::Response) {
            self.restart_requesters(signal, view);
        }
        let context = &mut Context { now: view.clock.now(), shared: &mut self.shared, taps: view.taps };
        for key in keys_of(slot, peer) {
            if let Some(mut space) = self.spaces.remove(key) {
                // The slot of a flow that has restarted no longer shows the old connection.
                let read = |other| view.table.read(other).filter(|_| restart.is_none() || other != slot);
                space.read_slots(read, &|_| None, None);
                space.review(true, false, context);
            }
        }
        context.taps.sampling.forget(slot);
    }

    /// When only the responses show a restart, the new connection's requests have passed for retransmissions. Unpaired,
    /// they are those of the flows between the same hosts that went back after the same silence.
    fn restart_requesters(&mut self, restart: &Signal, view: &View<'_>) {
        let responder = &view.flows[SlotId(restart.slot)];
        let amid_silence = Timestamp(restart.time.saturating_sub(restart.silence / 2));
        let all =
            self.spaces.iter().filter(|&((_, role), _)| role == Role::Request).map(|((slot, _), _)| slot);
        let mut candidates = responder.peer.map_or_else(|| Vec::from_iter(all), |peer| vec![peer]);
        candidates.sort_unstable();
        for slot in candidates {
            let Some(space) = self.spaces.get_mut((slot, Role::Request)) else { continue };
            let flow = &view.flows[slot];
            let is_its_requester = responder.peer.is_some()
                || flow.peer.is_none()
                    && flow.hosts == responder.hosts
                    && space.has_gone_back_after(amid_silence, restart.psn);
            if is_its_requester && let Some(messages) = space.discard_after(amid_silence) {
                self.shared.outcomes.extend([
                    Outcome::Count(slot, Tally { messages, ..Tally::default() }),
                    Outcome::Reset(slot),
                ]);
            }
        }
    }

    pub fn is_waiting_on(&self, slot: SlotId, peer: Option<SlotId>) -> bool {
        keys_of(slot, peer).filter_map(|key| self.spaces.get(key)).any(|space| space.unsettled_count() > 0)
    }

    /// Whether there has been a NAK or a retransmission.
    pub fn has_seen_recovery_since(&self, time: Timestamp) -> bool {
        self.spaces.iter().any(|(_, space)| space.last_episode_time() >= Some(time))
    }

    /// Whether a verdict is about to depend on which hosts have been heard lately. A stall does not outlast a
    /// review unsettled, so only a space that has changed can have one.
    pub fn has_unsettled_stall(&self) -> bool {
        self.spaces.changed().any(PsnSpace::has_unsettled_stall)
    }

    /// The first step of a review. `last_heard` gives the time of a host's latest packet to anyone.
    pub fn read_slots(
        &mut self,
        last_heard: &dyn Fn(Address) -> Option<Timestamp>,
        view: &mut View<'_>,
    ) -> SlotsRead {
        self.release_unclaimed_naks(view);
        let (now, is_final) = (view.clock.now(), view.clock.is_finished());
        let (due, mut is_any_due) = (self.spaces.take_due(now, is_final), false);
        for &key @ (slot, role) in &due {
            if let Some(space) = self.spaces.get_mut(key).filter(|it| is_final || it.next_review() <= now) {
                space.qps = QpPair::of(slot, role, view.flows);
                space.is_sprayed = self.sprayed.get(&view.flows[slot].hosts).is_some();
                let stray_nak = self.stray_naks.get(&view.flows[slot].hosts).copied();
                let last_heard = |host| last_heard(host).max(view.taps.other_traffic.last_heard(host));
                space.read_slots(|slot| view.table.read(slot), &last_heard, stray_nak);
                is_any_due = true;
            }
        }
        SlotsRead { is_any_due: is_any_due || !self.interruptions.is_empty(), due }
    }

    /// A NAK is judged once its flow is paired, or is known to have no requester at this tap. One that several
    /// flows could own is left to the retransmission that shows which, and is only counted if none comes.
    fn release_unclaimed_naks(&mut self, view: &mut View<'_>) {
        let wait = if view.clock.is_finished() { Duration::ZERO } else { self.shared.gap_wait };
        let (flows, oldest) = (view.flows, view.clock.now().minus(wait));
        let flow_of = |nak: &Signal| flows.get(SlotId(nak.slot)).filter(|flow| flow.is_current(nak));
        let is_decided =
            |flow: &TrackedFlow, view: &View<'_>| flow.peer.is_some() || is_without_requester(flow, view);
        let is_due = |_: &(HostPair, u32), naks: &mut Vec<Signal>| {
            naks.iter().any(|nak| {
                flow_of(nak).is_none_or(|it| is_decided(it, view)) || Timestamp(nak.time) <= oldest
            })
        };
        let due: Vec<_> = self.unclaimed_naks.extract_if(.., is_due).flat_map(|(_, naks)| naks).collect();
        for nak in &due {
            if flow_of(nak).is_some_and(|it| is_decided(it, view)) {
                self.deliver(nak, QpPair::of(SlotId(nak.slot), Role::Response, flows), view);
            } else if nak.syndrome == Syndrome::SEQUENCE_ERROR {
                self.shared.shortfalls.unmatched_naks += 1;
            }
        }
    }

    /// The last step of a review: settles what is due.
    pub fn decide(&mut self, RingDrained(due): RingDrained, view: &mut View<'_>) {
        let is_final = view.clock.is_finished();
        let context = &mut Context { now: view.clock.now(), shared: &mut self.shared, taps: view.taps };
        for (slot, interruption) in
            self.interruptions.drain(..).filter(|(slot, _)| view.flows.get(*slot).is_some())
        {
            settle_interruption(QpPair::of(slot, Role::Request, view.flows), interruption, context);
        }
        let is_crowded = self.spaces.len() > MANY_PSN_SPACES;
        for key in due {
            // After the final review they stay, to tell who was still retransmitting.
            self.spaces.review(key, |space| space.review(is_final, is_crowded, context) || is_final);
        }
    }

    /// The newest of what awaits a verdict, and how many there are in all.
    pub fn pending(&self, limit: usize) -> (Vec<(QpPair, Verdict)>, u64) {
        let mut waiting: Vec<_> = self.spaces.iter().filter(|(_, it)| it.unsettled_count() > 0).collect();
        let total = waiting.iter().map(|(_, space)| space.unsettled_count() as u64).sum();
        waiting.sort_by_key(|&(key, space)| (Reverse(space.last_signal()), key));
        let each = (limit / waiting.len().max(1)).max(1);
        let verdicts =
            waiting.iter().flat_map(|(_, space)| space.pending().take(each).map(|it| (space.qps, it)));
        (verdicts.take(limit).collect(), total)
    }

    /// The flows that are retransmitting with no response.
    pub fn retrying(&self) -> impl Iterator<Item = SlotId> {
        let retrying = self.spaces.iter().filter(|(_, space)| space.is_retrying());
        BTreeSet::from_iter(retrying.filter_map(|(_, space)| space.qps.requester)).into_iter()
    }
}

/// A sender also stops inside a message when it is paused, or when the monitor is not watching.
fn settle_interruption(
    qps: QpPair,
    Interruption { psn, since, until }: Interruption,
    context: &mut Context<'_>,
) {
    if context.shared.last_pause < Some(since) && !context.taps.had_outage_since(qps.tap, since) {
        let rule = classify(&Facts::new(Sighting::AfterSilence, Reaction::TimerRetransmission));
        let mut verdict = Verdict::new(rule, Role::Request, Moment::at(since), psn);
        verdict.note(verdict.began, Evidence::StoppedInMessage(psn));
        verdict.lasted_until(until);
        context.settle(qps, &mut verdict);
    }
}

fn is_without_requester(flow: &TrackedFlow, view: &View<'_>) -> bool {
    flow.has_no_requester || view.taps.filters.hides_requests(flow.tap)
}

/// Of every PSN space that a flow takes part in.
fn keys_of(slot: SlotId, peer: Option<SlotId>) -> impl Iterator<Item = Key> {
    [(slot, Role::Request), (slot, Role::Response)].into_iter().chain(peer.map(|peer| (peer, Role::Request)))
}
