//! One cause, with the NAKs and rewinds that follow from it.

use std::time::Duration;

use rocemon_common::flow::Role;
use rocemon_common::wire::Syndrome;

use super::holes::{Hole, Span};
use super::verdict::{Clue, Moment, Outcome, Parties, Tally, Verdict};
use super::{Court, PROMPT};
use crate::model::{Kind, Psn, Severity, Side, Timestamp};

/// How long a verdict waits for its rewind, so that most are whole when the hook runs.
const DETAILS_WAIT: Duration = Duration::from_millis(40);
/// Late packets can draw NAKs this many PSNs past their hole.
pub const NEARBY: u32 = 3;
pub const REORDER_WAIT: Duration = Duration::from_secs(1);
const STALL_REWINDS: u32 = 3;
const BRIEF_RNR: Duration = Duration::from_secs(1);
const LASTING_RNR: Duration = Duration::from_secs(2);

/// Tells a recovery from the others of its conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Case(pub u32);

#[derive(Debug)]
pub struct Recovery {
    pub case: Case,
    pub verdict: Verdict,
    /// When useful work stopped.
    pub since: Timestamp,
    pub last_active: Timestamp,
    /// The PSN of the latest NAK.
    pub wanted: Psn,
    /// NAKs that have not had their rewind yet.
    pub rewinds_owed: u32,
    /// From the latest rewind's start to the highest PSN sent by then.
    pub rewound: Option<Span>,
    /// Rewinds in a row to that start.
    pub attempts: u32,
    /// The PSNs of the READ or atomic that the rewind started with, if it did.
    pub reissued: Option<Span>,
    pub has_caught_up: bool,
    /// Its PSN has been answered; with one direction only, the sender has gone on to new ones.
    pub has_moved_on: bool,
    /// Not yet handed out, by [`Role`].
    pub tallies: [Tally; 2],
    /// The time lost as last reported, once it has been.
    pub reported: Option<Duration>,
    pub has_changed: bool,
}

impl Recovery {
    pub fn new(case: Case, verdict: Verdict) -> Self {
        Self {
            case,
            since: verdict.began.time,
            last_active: verdict.began.time,
            wanted: verdict.psn,
            rewinds_owed: 0,
            rewound: None,
            attempts: 0,
            reissued: None,
            has_caught_up: false,
            has_moved_on: false,
            tallies: Default::default(),
            reported: None,
            has_changed: true,
            verdict,
        }
    }

    pub fn touch(&mut self, time: Timestamp) {
        self.last_active = self.last_active.max(time);
        self.verdict.time_lost = self.last_active.since(self.since);
        self.has_changed = true;
    }

    pub fn take_nak(&mut self, moment: Moment, psn: Psn, syndrome: Syndrome) {
        self.verdict.naks += 1;
        self.verdict.note(moment, Clue::Nak(psn, syndrome));
        (self.wanted, self.has_caught_up, self.has_moved_on) = (psn, false, false);
        self.rewinds_owed += 1;
        let nic = &mut self.tallies[Role::Request as usize].nic;
        if syndrome == Syndrome::SEQUENCE_ERROR {
            nic.packet_seq_err += 1;
            nic.estimated.out_of_sequence += 1;
        }
        nic.rnr_nak_retry_err += u64::from(syndrome.is_rnr());
        self.touch(moment.time);
    }

    pub fn take_rewind(&mut self, moment: Moment, span: Span, silence: Duration, is_read: bool) {
        let is_again = self.rewound.is_some_and(|before| before.start == span.start);
        self.attempts = if is_again { self.attempts + 1 } else { 1 };
        let estimated = &mut self.tallies[Role::Request as usize].nic.estimated;
        if self.rewinds_owed > 0 {
            self.rewinds_owed -= 1;
            estimated.duplicate_request += self.wanted.ahead_of(span.start).max(0) as u64;
        } else if silence < PROMPT && is_read {
            estimated.implied_nak_seq_err += 1;
        } else if silence >= PROMPT || self.verdict.kind != Kind::Loss {
            estimated.local_ack_timeout_err += 1;
        }
        (self.rewound, self.has_caught_up, self.has_moved_on) = (Some(span), false, false);
        self.verdict.rewinds += 1;
        self.verdict.note(moment, Clue::Rewind { to: span.start, silence, is_read });
        self.touch(moment.time);
    }

    pub fn is_stalling(&self) -> bool {
        self.attempts >= STALL_REWINDS && matches!(self.verdict.kind, Kind::Loss | Kind::Timeout)
    }

    /// Makes `hole` the cause.
    pub fn blame(&mut self, harmed: Role, hole: &Hole) {
        let span = hole.open().first().copied().unwrap_or(hole.span);
        let verdict = &mut self.verdict;
        (verdict.harmed, verdict.psn, verdict.missing) = (harmed, span.start, span.len());
        verdict.side = (verdict.kind == Kind::Loss && !hole.is_blind).then_some(Side::BeforeTap);
        verdict.uncertain |= hole.is_blind;
        verdict.note(hole.seen, Clue::Hole(hole.span));
        if let Some(filled) = hole.filled().filter(|_| verdict.kind == Kind::Reorder) {
            verdict.note(filled, Clue::Filled);
        }
        if hole.seen.time <= verdict.began.time {
            (verdict.began, self.since) = (hole.seen, hole.seen.time);
        }
    }

    pub fn count_resent(&mut self, role: Role, packets: u32, bytes: u32) {
        let tally = &mut self.tallies[role as usize];
        tally.resent_packets += u64::from(packets);
        tally.resent_bytes += u64::from(bytes);
        // Without a NAK the receiver may have had them all.
        let has_request_hole = self.verdict.harmed == Role::Request && self.verdict.missing > 0;
        if role == Role::Request && self.verdict.naks == 0 && !has_request_hole {
            tally.nic.estimated.duplicate_request += u64::from(packets);
        }
        self.verdict.resent_packets += u64::from(packets);
        self.verdict.resent_bytes += u64::from(bytes);
        self.has_changed = true;
    }

    /// Whether nothing that is still to come can change its kind.
    pub fn is_ripe(&self, court: &Court) -> bool {
        let has_moved_on = self.has_moved_on;
        let (age, idle) = (court.now.since(self.verdict.began.time), court.now.since(self.last_active));
        match self.verdict.kind {
            Kind::Loss => self.has_caught_up || age >= DETAILS_WAIT,
            Kind::Reorder => (has_moved_on && self.has_caught_up) || age >= REORDER_WAIT.min(court.wait),
            // Without progress it may yet become a stall.
            Kind::Timeout => (has_moved_on && idle >= DETAILS_WAIT) || idle >= court.wait,
            Kind::Rnr => has_moved_on || self.verdict.time_lost >= LASTING_RNR || idle >= court.wait,
            _ => true,
        }
    }

    /// Hands out what is new: counts always, the verdict once `is_ripe`, and after that its amendments.
    pub fn report(&mut self, parties: Parties, is_ripe: bool, court: &mut Court) {
        // Resends after a long silence may yet turn out to be a new connection's first packets.
        if !is_ripe
            && self.reported.is_none()
            && self.verdict.kind == Kind::Timeout
            && self.verdict.rewinds < 2
        {
            return;
        }
        for role in [Role::Request, Role::Response] {
            let tally = Tally { messages: 0, ..std::mem::take(&mut self.tallies[role as usize]) };
            if let Some(slot) = parties.of(role).filter(|_| tally != Tally::default()) {
                court.outcomes.push(Outcome::Count(slot, tally));
            }
        }
        match self.reported {
            None if is_ripe => {
                self.verdict.severity = self.severity();
                court.seal(parties, &mut self.verdict);
                court.outcomes.push(Outcome::Settled(parties, self.verdict.clone()));
            }
            Some(before) if self.has_changed => {
                let more = self.verdict.time_lost.saturating_sub(before);
                court.outcomes.push(Outcome::Amended(parties, self.verdict.clone(), more));
            }
            _ => return,
        }
        (self.reported, self.has_changed) =
            (Some(self.verdict.time_lost.max(self.reported.unwrap_or_default())), false);
    }

    pub fn severity(&self) -> Severity {
        match self.verdict.kind {
            Kind::Stall | Kind::FatalNak => Severity::Critical,
            Kind::Rnr if self.verdict.time_lost >= LASTING_RNR => Severity::Critical,
            Kind::Rnr if self.verdict.time_lost < BRIEF_RNR => Severity::Info,
            Kind::Reorder if self.verdict.resent_packets == 0 => Severity::Info,
            _ => Severity::Warning,
        }
    }
}
