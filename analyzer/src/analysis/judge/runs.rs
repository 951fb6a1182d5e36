//! Follows runs of packets behind the highest PSN, until each shows itself as late packets, the tap's own
//! echoes, or a resend.

use std::time::Duration;

use rocemon_common::flow::{Event, Marks, Role, Run, Signal};
use rocemon_common::wire::{Operation, Traits};

use super::Court;
use super::conversation::Conversation;
use super::holes::{Hole, Span};
use super::recovery::Case;
use super::verdict::{Clue, Moment, Outcome, Tally, Verdict};
use crate::model::{Kind, Psn, Timestamp};

/// So many repeats in a row, at once and unasked, may be the tap's doing.
pub const MOST_ECHOES: u32 = 4;

/// A [`Run`] as far as the judge has followed it.
#[derive(Clone, Debug)]
pub struct OpenRun {
    pub began: Moment,
    pub role: Role,
    /// The PSNs of its first packet.
    pub first: Span,
    pub high: Psn,
    pub silence: Duration,
    pub marks: Marks,
    pub traits: Traits,
    pub payload: u16,
    pub acked_before: Option<Psn>,
    /// `None` while it may be harmless.
    pub owner: Option<Case>,
    pub seen: Run,
    /// PSNs of it that fell in holes the judge knew.
    pub filled: u32,
    /// Harmless runs just before it that started at the same PSN.
    pub earlier_echoes: u32,
}

impl OpenRun {
    pub fn start(&self) -> Psn {
        self.first.start
    }

    pub fn is_read(&self) -> bool {
        self.traits.is(Operation::Read) || self.traits.is(Operation::Atomic)
    }

    /// Its packets that had been seen before. The slot remembers few holes and the judge all, so both count.
    pub fn repeats(&self) -> u32 {
        u32::from(self.seen.repeats).min(self.seen.end.since(self.seen.start).saturating_sub(self.filled))
    }

    pub fn may_be_echo(&self, is_paired: bool, court: &Court) -> bool {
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
    pub fn follow(&mut self, run: &mut OpenRun, progress: Run, moment: Moment, court: &mut Court) {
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
}

/// Frames order packets whose times are equal.
pub fn is_before(first: Moment, second: Moment) -> bool {
    first.time < second.time || (first.time == second.time && first.frame != 0 && first.frame < second.frame)
}

pub fn is_covered(hole: &Hole, acked: Option<Psn>) -> bool {
    acked.is_some_and(|acked| acked.ahead_of(hole.span.end) >= -1)
}
