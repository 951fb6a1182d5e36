//! Follows runs of packets with old PSNs, until each shows itself as late packets, the mirror's duplicates, or a
//! retransmission.

use std::time::Duration;

use rocemon_common::flow::{Event, Marks, Role, Run, Signal};
use rocemon_common::wire::{OpcodeInfo, Operation};

use super::PsnSpace;
use crate::collect::recovery::context::{Context, Outcome, Tally};
use crate::collect::recovery::episode::{EpisodeId, Retransmission};
use crate::collect::recovery::gaps::Gap;
use crate::collect::recovery::state::Input;
use crate::collect::verdict::rules::SenderFault;
use crate::collect::verdict::{Evidence, Moment, PsnRange};
use crate::model::{Psn, Timestamp};

/// So many repeats in a row, at once and with no NAK, may be the mirror's duplicates.
pub const MAX_SUSPECTED_DUPLICATES: u32 = 4;

/// A [`Run`] as far as the judge has followed it.
#[derive(Clone, Debug)]
pub struct OpenRun {
    pub began: Moment,
    pub role: Role,
    /// The PSNs of its first packet.
    pub first: PsnRange,
    /// The flow's next new PSN when the run began.
    pub expected: Psn,
    pub silence: Duration,
    pub marks: Marks,
    pub info: OpcodeInfo,
    pub payload: u16,
    pub acked_before: Option<Psn>,
    /// `None` while it may be harmless.
    pub episode: Option<EpisodeId>,
    pub seen: Run,
    /// How many of its PSNs filled gaps that the judge knew.
    pub filled: u32,
    /// How many runs just before it started at the same PSN, and passed for duplicates.
    pub earlier_duplicates: u32,
}

impl OpenRun {
    pub fn start(&self) -> Psn {
        self.first.start
    }

    /// Whether it starts with a request that needs a response of its own.
    pub fn is_read(&self) -> bool {
        self.info.is(Operation::Read) || self.info.is(Operation::Atomic)
    }

    /// Its packets that had been seen before. The slot remembers few gaps and the judge all, so both have a say.
    pub fn repeats(&self) -> u32 {
        u32::from(self.seen.repeats).min(self.seen.end.since(self.seen.start).saturating_sub(self.filled))
    }

    pub fn repeats_are_identical(&self) -> bool {
        self.seen.repeats == self.seen.suspected_duplicates
    }

    pub fn may_be_duplicates(&self, is_paired: bool, context: &Context<'_>) -> bool {
        let are_few =
            self.repeats() <= MAX_SUSPECTED_DUPLICATES && (self.repeats_are_identical() || is_paired);
        self.silence < context.shared.min_timeout
            && self.earlier_duplicates < 2
            && (self.seen.packets == 1 || are_few)
    }

    pub fn as_retransmission(&self) -> Retransmission {
        Retransmission {
            began: self.began,
            range: PsnRange { start: self.start(), end: self.expected },
            silence: self.silence,
            payload: self.payload,
            read: self.is_read().then_some(self.first),
        }
    }
}

impl PsnSpace {
    pub(super) fn open_run(&mut self, signal: &Signal, context: &mut Context<'_>) {
        let previous = self.directions[signal.role as usize].previous_run.as_deref();
        let first = PsnRange { start: signal.psn, end: signal.psn.plus(signal.span) };
        let was_duplicate =
            |run: &&OpenRun| run.episode.is_none() && run.start() == signal.psn && run.repeats() > 0;
        let mut run = OpenRun {
            began: signal.into(),
            role: signal.role,
            first,
            expected: signal.expected,
            silence: Duration::from_nanos(signal.silence),
            marks: signal.marks,
            info: signal.opcode.info(),
            payload: signal.payload,
            acked_before: self.acked,
            episode: None,
            seen: Run { start: signal.psn, end: signal.psn, number: signal.run, ..Run::default() },
            filled: 0,
            earlier_duplicates: previous.filter(was_duplicate).map_or(0, |run| run.earlier_duplicates + 1),
        };
        // A retransmission that skips ahead goes on as a new run.
        let continued = previous
            .filter(|_| signal.marks.has(Marks::SKIPS_AHEAD) && !self.is_reordered[0])
            .and_then(|run| Some((run.episode?, PsnRange { start: run.seen.end, end: signal.psn })));

        if signal.role == Role::Response {
            if let Some((_, skipped)) = continued {
                self.responses().note_skipped(skipped);
            }
            run.episode = self.episode_of_response(&run, context);
        } else if let Some(at) = self.episodes.iter().rposition(|it| it.awaited() == Some(signal.psn)) {
            self.add_retransmission(at, &mut run, context);
        } else if let Some((episode, skipped)) = continued {
            run.episode = Some(episode);
            self.requests().note_skipped(skipped);
        } else if self.is_reordered[0] {
            self.explain_reordered(&mut run, context);
        }
        let is_repeat = !signal.marks.has(Marks::FILLS_GAP);
        let progress = Run {
            end: first.end,
            packets: 1,
            repeats: is_repeat.into(),
            suspected_duplicates: (is_repeat && signal.marks.has(Marks::SUSPECTED_DUPLICATE)).into(),
            ..run.seen
        };
        self.follow(&mut run, progress, signal.into(), context);
        if self.is_reordered[0]
            && signal.role == Role::Request
            && let Some(episode) = run.episode.and_then(|id| self.episode(id))
        {
            episode.take_sighting(signal);
        }
        self.directions[signal.role as usize].run = Some(Box::new(run));
    }

    pub(super) fn close_run(&mut self, signal: &Signal, context: &mut Context<'_>) {
        let (role, closed) = (signal.role, signal.closed);
        let open = &mut self.directions[role as usize].run;
        let Some(mut run) = open.take_if(|run| run.seen.number == closed.number) else {
            // The run was counted when it was given up on, unless its first signal was lost to a full ring.
            let overflow = context.shared.last_ring_overflow;
            if overflow.is_some_and(|time| context.now.since(time) < context.shared.gap_wait) {
                self.count_without_episode(role, closed, context);
            }
            return;
        };
        let is_its_last_packet = signal.event != Event::OldPsn && signal.psn.ahead_of(signal.expected) < 0;
        let ended = match closed.packets {
            1 => run.began,
            _ if is_its_last_packet => signal.into(),
            _ => Moment::at(Timestamp(signal.time.saturating_sub(signal.silence)).max(run.began.time)),
        };
        self.follow(&mut run, closed, ended, context);

        let rest = PsnRange { start: closed.end, end: run.expected };
        let is_at_new_psns = signal.psn.ahead_of(run.expected) >= 0;
        if run.episode.is_some()
            && is_at_new_psns
            && rest.count() <= closed.packets
            && !self.is_reordered[role as usize]
        {
            self.directions[role as usize].note_skipped(rest);
        }
        match run.episode.and_then(|id| self.episode(id)) {
            Some(episode) if role == Role::Request => {
                *episode.repeated_messages() += u64::from(closed.repeated_messages);
                if is_at_new_psns {
                    episode.step(Input::CaughtUp);
                }
                if run.repeats() == 0 {
                    episode.await_retransmission_again();
                }
            }
            None if run.repeats() > 0 && !run.info.is_unreliable() => {
                self.count_without_episode(role, closed, context);
            }
            _ => {}
        }
        self.directions[role as usize].previous_run = Some(run);
    }

    /// Follows the open run to where its slot shows it.
    pub(super) fn update_run(
        &mut self,
        role: Role,
        progress: Run,
        last_packet: Timestamp,
        context: &mut Context<'_>,
    ) {
        let has_grown = |run: &mut Box<OpenRun>| {
            progress.number == run.seen.number
                && progress.packets >= run.seen.packets
                && progress.bytes > run.seen.bytes
        };
        if let Some(mut run) = self.directions[role as usize].run.take_if(has_grown) {
            let moment = if progress.packets == 1 { run.began } else { Moment::at(last_packet) };
            self.follow(&mut run, progress, moment, context);
            self.directions[role as usize].run = Some(run);
        }
    }

    /// Gives up on the open runs.
    pub(super) fn drop_runs(&mut self, context: &mut Context<'_>) {
        for role in [Role::Request, Role::Response] {
            if let Some(run) = self.directions[role as usize].run.take()
                && run.episode.is_none()
                && run.repeats() > 0
                && !run.info.is_unreliable()
            {
                self.count_without_episode(role, run.seen, context);
            }
        }
    }

    fn count_without_episode(&self, role: Role, run: Run, context: &mut Context<'_>) {
        if let Some(slot) = self.qps.flow(role).filter(|_| run.repeats > 0) {
            let (retransmitted_packets, retransmitted_bytes) = (run.packets.into(), run.bytes.into());
            context.emit(Outcome::Count(
                slot,
                Tally { retransmitted_packets, retransmitted_bytes, ..Tally::default() },
            ));
        }
    }

    /// Takes a run up to `progress`, and finds its episode once it is clearly a retransmission.
    pub(super) fn follow(
        &mut self,
        run: &mut OpenRun,
        progress: Run,
        moment: Moment,
        context: &mut Context<'_>,
    ) {
        let mut before = std::mem::replace(&mut run.seen, progress);
        if run.episode.is_none() {
            let gaps = &mut self.directions[run.role as usize].gaps;
            run.filled += gaps.fill(PsnRange { start: before.end, end: progress.end }, moment);
            if self.is_too_late_to_tell(run, context) {
                run.filled = u32::MAX / 2;
                context.shared.shortfalls.reordered_too_deep += 1;
            }
            context.shared.shortfalls.has_missed_messages |=
                run.role == Role::Request && u32::from(progress.repeats) > run.repeats();
            if run.repeats() == 0 || context.is_sampled(self.qps) && self.episodes.is_empty() {
                return;
            }
            match run.role {
                // UC never retransmits. One report for each run is enough.
                _ if run.info.is_unreliable() && before.packets > 0 && before.repeats > 0 => {}
                _ if run.info.is_unreliable() => {
                    let evidence = Evidence::PsnReused(run.start());
                    self.report_sender_fault(
                        SenderFault::PsnReused,
                        run.began,
                        run.start(),
                        evidence,
                        context,
                    );
                }
                Role::Request if self.is_retransmission(run, context) => {
                    self.explain_retransmission(run, context)
                }
                Role::Request => {}
                Role::Response => self.explain_retransmitted_response(run, context),
            }
            before = Run { end: progress.start, ..Run::default() };
        }
        let Some(id) = run.episode else { return };

        let was_acknowledged = |gap: &Gap| run.role == Role::Request && gap.is_covered_by(run.acked_before);
        let range = PsnRange { start: before.end, end: progress.end };
        let filled = self.directions[run.role as usize].gaps.absorb(range, moment, was_acknowledged);
        let is_paired = self.qps.is_paired();
        let Some(episode) = self.episode(id) else { return };
        for gap in filled {
            episode.note(gap.seen, Evidence::FurtherGap(gap.range));
        }
        let (packets, bytes) =
            (progress.packets - before.packets, progress.bytes.saturating_sub(before.bytes));
        episode.count_retransmitted(run.role, packets, bytes);
        episode.touch(moment.time);
        // After a READ is issued again, the recovery lasts until its responses have caught up.
        let awaits_responses =
            run.role == Role::Request && is_paired && episode.latest().is_some_and(|it| it.read.is_some());
        if progress.end == run.expected && !awaits_responses && !episode.recovery().has_caught_up() {
            episode.step(Input::CaughtUp);
            if progress.packets > 1 {
                episode.note(moment, Evidence::CaughtUp);
            }
        }
    }
}
