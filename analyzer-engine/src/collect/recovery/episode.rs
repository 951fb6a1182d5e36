//! One cause, with the NAKs and retransmissions that follow from it. An episode gathers [`Facts`], and its verdict
//! is always what the rules make of them.

use std::time::Duration;

use rocemon_common::flow::{Marks, Role, Signal};
use rocemon_common::wire::{Operation, Syndrome};

use super::context::{Context, Outcome, QpPair, Tally};
use super::gaps::Gap;
use super::state::{Input, Phase, Recovery};
use crate::collect::timers::Timers;
use crate::collect::verdict::rules::{Policy, Reaction, Sighting, Stall};
use crate::collect::verdict::{Detail, Evidence, Facts, LASTING_RNR, Moment, PsnRange, Verdict, classify};
use crate::model::{Kind, Psn, Timestamp};

/// Late packets can draw NAKs for this many PSNs past their gap.
pub const NAK_SLACK: u32 = 3;
pub const REORDER_WAIT: Duration = Duration::from_secs(1);
const STALL_ATTEMPTS: u32 = 3;
/// An adaptive timer starts at a few milliseconds, so its first retries prove little. The path must stay silent this
/// long, or when the input ends, for the second time.
const STALL_SILENCE: Duration = Duration::from_secs(1);
const FINAL_STALL_SILENCE: Duration = Duration::from_millis(150);
/// The longest RNR timer is 655 ms (9.7.5.2.8).
const RNR_RETRY_WAIT: Duration = Duration::from_secs(2);

/// Tells an episode from the others of its PSN space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EpisodeId(pub u32);

/// The start of a retransmission of requests.
#[derive(Clone, Copy, Debug)]
pub struct Retransmission {
    pub began: Moment,
    /// From its first PSN to the highest that had been sent.
    pub range: PsnRange,
    pub silence: Duration,
    /// The length of its first packet's payload.
    pub payload: u16,
    /// The PSNs of the READ or atomic that it starts with, if it does.
    pub read: Option<PsnRange>,
}

#[derive(Debug)]
pub struct Episode {
    pub id: EpisodeId,
    phase: Phase,
    recovery: Recovery,
    facts: Facts,
    verdict: Verdict,
    last_active: Timestamp,
    /// The PSN of the latest NAK.
    wanted: Psn,
    /// NAKs that have not had their retransmission yet.
    open_naks: u32,
    latest: Option<Retransmission>,
    /// Retransmissions in a row that started at the same PSN as `latest`.
    attempts: u32,
    /// One of them was a timer's that fired within [`Timers::prompt`].
    has_quick_timer: bool,
    /// A mirror that leaves out Middle packets would make its gap.
    has_gap_of_middles: bool,
    /// ACKs that repeated one which had come after the latest retransmission.
    repeated_acks: u32,
    /// Not yet handed out, by [`Role`].
    tallies: [Tally; 2],
    /// Since it was last reported.
    has_changed: bool,
}

impl Episode {
    pub fn new(facts: Facts, harmed: Role, began: Moment, psn: Psn) -> Self {
        let mut verdict = Verdict::new(classify(&facts), harmed, began, psn);
        if let Reaction::Nak(syndrome) = facts.reaction {
            verdict.detail = Detail::Nak(syndrome);
        }
        Self {
            id: EpisodeId::default(),
            phase: Phase::Decided.after(verdict.rule.kind),
            recovery: Recovery::Suspected,
            facts,
            verdict,
            last_active: began.time,
            wanted: psn,
            open_naks: 0,
            latest: None,
            attempts: 0,
            tallies: Default::default(),
            has_quick_timer: false,
            has_gap_of_middles: false,
            repeated_acks: 0,
            has_changed: true,
        }
    }

    pub fn recovery(&self) -> Recovery {
        self.recovery
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    pub fn kind(&self) -> Kind {
        self.verdict.rule.kind
    }

    pub fn is_settled(&self) -> bool {
        self.phase == Phase::Settled
    }

    pub fn last_active(&self) -> Timestamp {
        self.last_active
    }

    pub fn wanted(&self) -> Psn {
        self.wanted
    }

    /// The PSN that a NAK has asked for and the sender has not yet retransmitted.
    pub fn awaited(&self) -> Option<Psn> {
        (self.open_naks > 0).then_some(self.wanted)
    }

    pub fn latest(&self) -> Option<Retransmission> {
        self.latest
    }

    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// The only way in which a verdict's kind changes.
    pub fn learn(&mut self, change: impl FnOnce(&mut Facts)) {
        change(&mut self.facts);
        let before = std::mem::replace(&mut self.verdict.rule, classify(&self.facts));
        self.phase = self.phase.after(self.kind());
        self.has_changed |= before.name != self.verdict.rule.name;
    }

    pub fn step(&mut self, input: Input) {
        let was_stalled = self.recovery == Recovery::Stalled;
        self.recovery = self.recovery.after(input);
        self.verdict.has_recovered = self.recovery.has_progressed();
        self.has_changed |= was_stalled && self.verdict.has_recovered;
    }

    pub fn note(&mut self, moment: Moment, evidence: Evidence) {
        self.verdict.note(moment, evidence);
    }

    /// Useful work stopped at `time`, before the episode showed.
    pub fn backdate(&mut self, time: Timestamp) {
        self.verdict.stopped = time;
    }

    /// Counts on from an earlier episode, or from suspected duplicates, that went back to the same PSN.
    pub fn continue_attempts(&mut self, attempts: u32, latest: Retransmission) {
        (self.attempts, self.latest) = (attempts, Some(latest));
    }

    pub fn touch(&mut self, time: Timestamp) {
        self.last_active = self.last_active.max(time);
        self.verdict.lasted_until(self.last_active);
        self.has_changed = true;
    }

    /// Makes `gap` the cause.
    pub fn take_gap(&mut self, harmed: Role, gap: &Gap, is_late: bool) {
        let range = gap.missing().first().copied().unwrap_or(gap.range);
        (self.verdict.harmed, self.verdict.psn, self.verdict.missing) = (harmed, range.start, range.count());
        self.verdict.is_uncertain |= gap.was_unwatched;
        self.has_gap_of_middles = gap.may_be_of_middles;
        self.note(gap.seen, Evidence::Gap(gap.range));
        if let Some(filled) = gap.filled().filter(|_| is_late) {
            self.note(filled, Evidence::LateArrival);
        }
        if gap.seen.time <= self.verdict.began.time {
            (self.verdict.began, self.verdict.stopped) = (gap.seen, gap.seen.time);
        }
        self.learn(|facts| {
            facts.sighting = match (is_late, gap.was_unwatched) {
                (true, _) => Sighting::Late,
                (false, true) => Sighting::Unwatched,
                (false, false) => Sighting::Missing,
            }
        });
    }

    /// The PSN in question is one of those that the tap did not see in the last retransmission.
    pub fn take_skipped(&mut self, skipped: PsnRange) {
        self.verdict.missing = skipped.end.since(self.verdict.psn);
        self.note(self.verdict.began, Evidence::MissingFromRetransmission(skipped));
        self.learn(|facts| facts.sighting = Sighting::Missing);
    }

    /// Where the mirror leaves out Middle packets, only a gap at a First or a Last packet shows the side of a loss.
    pub fn allow_for_middles(&mut self) {
        if std::mem::take(&mut self.has_gap_of_middles) {
            self.verdict.missing = 0;
            self.verdict.evidence.retain(|(_, it)| !matches!(it, Evidence::Gap(_)));
        }
        let has_gap = self.verdict.evidence.iter().any(|(_, it)| matches!(it, Evidence::Gap(_)));
        if !has_gap
            && matches!(self.facts.sighting, Sighting::Seen | Sighting::Missing | Sighting::AmongMirrorMisses)
        {
            self.learn(|facts| facts.sighting = Sighting::Unknown);
        }
    }

    /// On a reordered flow, only the retransmission shows what the tap had seen of the PSN.
    pub fn take_sighting(&mut self, retransmitted: &Signal) {
        let Signal { psn, marks, .. } = *retransmitted;
        if psn != self.verdict.psn || self.facts.sighting != Sighting::Unknown || self.is_settled() {
            return;
        }
        if marks.has(Marks::FILLS_GAP) {
            self.verdict.missing = 1;
            self.note(self.verdict.began, Evidence::Gap(PsnRange { start: psn, end: psn.plus(1) }));
            self.learn(|facts| facts.sighting = Sighting::Missing);
        } else if !marks.has(Marks::MAY_FILL_GAP) && !retransmitted.opcode.info().is(Operation::Read) {
            let sighting = if marks.has(Marks::WAS_LATE) { Sighting::Overtaken } else { Sighting::Seen };
            self.learn(|facts| facts.sighting = sighting);
        }
    }

    /// It is a READ response that was lost, and not the request. `since` is the time of the response before.
    pub fn take_lost_response(&mut self, began: Moment, psn: Psn, since: Timestamp, sighting: Sighting) {
        (self.verdict.harmed, self.verdict.psn) = (Role::Response, psn);
        self.note(began, Evidence::ResponseRetransmitted(psn));
        self.verdict.stopped = self.verdict.stopped.max(since).min(self.verdict.began.time);
        self.learn(|facts| (facts.sighting, facts.reaction) = (sighting, Reaction::ReadReissued));
    }

    pub fn take_nak(&mut self, moment: Moment, psn: Psn, syndrome: Syndrome) {
        self.step(Input::Nak);
        self.note(moment, Evidence::Nak(psn, syndrome));
        self.verdict.naks += 1;
        (self.wanted, self.open_naks) = (psn, self.open_naks + 1);
        let nic = &mut self.tallies[Role::Request as usize].nic;
        if syndrome == Syndrome::SEQUENCE_ERROR {
            nic.packet_seq_err += 1;
            nic.estimated.out_of_sequence += 1;
        }
        nic.rnr_nak_retry_err += u64::from(syndrome.is_rnr());
        self.touch(moment.time);
    }

    pub fn take_retransmission(&mut self, new: Retransmission, timers: Timers) {
        let Retransmission { began, range, silence, read, .. } = new;
        let is_again = self.latest.replace(new).is_some_and(|before| before.range.start == range.start);
        self.attempts = if is_again { self.attempts + 1 } else { 1 };
        let (is_loss, is_prompt) = (self.kind() == Kind::Loss, silence < timers.prompt());
        let estimated = &mut self.tallies[Role::Request as usize].nic.estimated;
        self.has_quick_timer |= self.open_naks == 0 && is_prompt && !is_loss;
        if self.open_naks > 0 {
            self.open_naks -= 1;
            estimated.duplicate_request += self.wanted.ahead_of(range.start).max(0) as u64;
        } else if is_prompt && read.is_some() && is_loss {
            estimated.implied_nak_seq_err += 1;
        } else if !is_prompt || !is_loss {
            estimated.local_ack_timeout_err += 1;
        }
        self.step(Input::Retransmission);
        self.note(began, Evidence::Retransmission { from: range.start, silence, is_read: read.is_some() });
        self.verdict.retransmissions += 1;
        self.touch(began.time);
    }

    /// Its retransmission seemed to answer a NAK that the tap did not see. If the next comes after a longer `silence`,
    /// both were those of a quick timer that backs off.
    pub fn check_for_backoff(&mut self, silence: Duration, quick: std::ops::Range<Duration>) {
        let is_inferred = self.facts.reaction == Reaction::PromptRetransmission && self.verdict.missing == 0;
        let is_longer = |first: Retransmission| {
            first.silence >= quick.start && silence >= first.silence.mul_f32(1.5) && silence < quick.end
        };
        if is_inferred && !self.is_settled() && self.latest.is_some_and(is_longer) {
            self.learn(|facts| facts.reaction = Reaction::TimerRetransmission);
        }
    }

    /// What passed for the retransmission only filled gaps. It may have been the lost packet itself, arriving late,
    /// and then the real retransmission is still to come.
    pub fn await_retransmission_again(&mut self) {
        if self.verdict.naks >= self.verdict.retransmissions {
            (self.open_naks, self.attempts) = (self.open_naks + 1, 0);
        }
    }

    /// Whether it has had no progress for so long by `now` that it is on the road to "retry exceeded".
    pub fn is_stalling(&self, now: Timestamp, is_final: bool) -> bool {
        let silence = if is_final { FINAL_STALL_SILENCE } else { STALL_SILENCE };
        self.attempts >= STALL_ATTEMPTS
            && matches!(self.kind(), Kind::Loss | Kind::Timeout)
            && !self.recovery.has_progressed()
            && (!self.has_quick_timer || now.since(self.verdict.stopped) >= silence)
    }

    /// An ACK has come again. The one that it repeats came at `first`.
    pub fn take_repeated_ack(&mut self, moment: Moment, psn: Psn, first: Timestamp) {
        if self
            .latest
            .is_some_and(|latest| first >= latest.began.time && psn.ahead_of(latest.range.start) >= 0)
        {
            self.repeated_acks += 1;
            // A packet and its retransmission are answered as far apart as they were sent. The duplicates of one
            // go-back-N also draw the same ACK, but at once.
            let is_spaced = self.latest.is_some_and(|latest| moment.time.since(first) >= latest.silence / 2);
            if self.repeated_acks == self.verdict.retransmissions && is_spaced {
                self.take_second_answer(moment, psn);
            }
        }
    }

    pub fn take_second_answer(&mut self, moment: Moment, psn: Psn) {
        if self.kind() == Kind::Timeout && !self.facts.was_answered_twice {
            self.note(moment, Evidence::AnsweredTwice(psn));
            self.learn(|facts| facts.was_answered_twice = true);
        }
    }

    /// `last_request` is the time of the sender's latest request.
    pub fn check_rnr_retries(&mut self, last_request: Timestamp, now: Timestamp) {
        let is_waiting = self.kind() == Kind::Rnr && self.open_naks > 0 && !self.recovery.has_progressed();
        if is_waiting && now.since(self.last_active.max(last_request)) >= RNR_RETRY_WAIT {
            self.learn(|facts| facts.has_given_up = true);
        }
    }

    pub fn explain(&mut self, detail: Detail) {
        self.verdict.detail = detail;
    }

    /// A settled verdict keeps its kind, so when its retransmissions go on, the stall is an episode of its own.
    pub fn continuation(&self, latest: Retransmission) -> Self {
        let mut next = Self::new(self.facts, Role::Request, latest.began, latest.range.start);
        let retransmissions =
            self.verdict.evidence.iter().filter(|it| matches!(it.1, Evidence::Retransmission { .. }));
        (next.verdict.evidence, next.verdict.retransmissions) =
            (retransmissions.cloned().collect(), self.attempts);
        next.continue_attempts(self.attempts, latest);
        next.backdate(self.last_active);
        next
    }

    pub fn stall(&mut self, on: Retransmission) {
        (self.verdict.harmed, self.verdict.psn, self.verdict.detail) =
            (Role::Request, on.range.start, Detail::Payload(on.payload));
        self.step(Input::NoResponse);
        self.learn(|facts| facts.stall = facts.stall.or(Some(Stall::default())));
    }

    pub fn count_retransmitted(&mut self, role: Role, packets: u32, bytes: u32) {
        let tally = &mut self.tallies[role as usize];
        tally.retransmitted_packets += u64::from(packets);
        tally.retransmitted_bytes += u64::from(bytes);
        // With neither a NAK nor a gap, the receiver may have had them all.
        let has_request_gap = self.verdict.harmed == Role::Request && self.verdict.missing > 0;
        if role == Role::Request && self.verdict.naks == 0 && !has_request_gap {
            tally.nic.estimated.duplicate_request += u64::from(packets);
        }
        self.verdict.retransmitted_packets += u64::from(packets);
        self.verdict.retransmitted_bytes += u64::from(bytes);
        let asked_for = self.verdict.missing.max(self.verdict.retransmissions);
        if self.verdict.retransmitted_packets > u64::from(asked_for + NAK_SLACK) && !self.is_settled() {
            self.learn(|facts| facts.policy = Policy::GoBackN);
        }
        self.has_changed = true;
    }

    /// Messages that its retransmissions repeated. They count after all if those were a new connection's.
    pub fn repeated_messages(&mut self) -> &mut u64 {
        &mut self.tallies[Role::Request as usize].messages
    }

    /// Whether nothing that is still to come can change its kind.
    pub fn is_due(&self, timers: Timers, context: &Context<'_>) -> bool {
        let (age, idle) = (context.now.since(self.verdict.began.time), context.now.since(self.last_active));
        let (wait, has_progressed) = (context.shared.gap_wait, self.recovery.has_progressed());
        match self.phase {
            Phase::AwaitsRetransmission => {
                self.recovery.has_caught_up() || age >= timers.retransmission_wait()
            }
            Phase::AwaitsAck => self.recovery == Recovery::Recovered || age >= REORDER_WAIT.min(wait),
            // Without progress it may yet become a stall, so it waits for its timer, which may double, to fire again.
            Phase::AwaitsTimer => {
                let timer = self.latest.map_or(Duration::ZERO, |latest| latest.silence);
                (has_progressed && idle >= timers.retransmission_wait())
                    || idle >= wait.max(timer.mul_f32(2.2))
            }
            Phase::AwaitsReceiveBuffer => {
                has_progressed
                    || self.facts.has_given_up
                    || self.verdict.time_lost >= LASTING_RNR
                    || idle >= wait
            }
            Phase::Decided | Phase::Settled => true,
        }
    }

    pub fn settle(&mut self, qps: QpPair, sustained: Option<u32>, context: &mut Context<'_>) {
        self.report_counts(qps, context);
        self.verdict.sustained = sustained;
        context.settle(qps, &mut self.verdict);
        (self.phase, self.has_changed) = (Phase::Settled, false);
    }

    /// Hands out its new counts and, once it is settled, any change to its cost.
    pub fn report_changes(&mut self, qps: QpPair, context: &mut Context<'_>) {
        if self.is_settled() && !self.has_changed {
            return;
        }
        // One retransmission after a long silence may yet turn out to be a new connection's first packets.
        if self.phase != Phase::AwaitsTimer || self.verdict.retransmissions > 1 {
            self.report_counts(qps, context);
        }
        if self.is_settled() {
            self.has_changed = false;
            context.emit(Outcome::Amended(qps, self.verdict.clone()));
        }
    }

    fn report_counts(&mut self, qps: QpPair, context: &mut Context<'_>) {
        for role in [Role::Request, Role::Response] {
            let tally = Tally { messages: 0, ..std::mem::take(&mut self.tallies[role as usize]) };
            if let Some(slot) = qps.flow(role).filter(|_| tally != Tally::default()) {
                context.emit(Outcome::Count(slot, tally));
            }
        }
    }
}
