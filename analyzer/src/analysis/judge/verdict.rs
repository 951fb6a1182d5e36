//! What the judge concludes, before names and words are put to it.

use std::time::Duration;

use rocemon_common::flow::{Role, Signal};
use rocemon_common::wire::Syndrome;

use super::holes::Span;
use crate::analysis::table::SlotId;
use crate::model::{Kind, NicCounters, Psn, Severity, Side, Timestamp};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    pub time: Timestamp,
    /// 0 when live.
    pub frame: u64,
}

impl From<&Signal> for Moment {
    fn from(signal: &Signal) -> Self {
        Self { time: Timestamp(signal.time), frame: signal.frame }
    }
}

/// The two flows that carry one PSN space. At least one is known.
#[derive(Clone, Copy, Debug)]
pub struct Parties {
    pub requester: Option<SlotId>,
    pub responder: Option<SlotId>,
}

impl Parties {
    pub fn are_paired(self) -> bool {
        self.requester.is_some() && self.responder.is_some()
    }

    pub fn of(self, role: Role) -> Option<SlotId> {
        if role == Role::Request { self.requester } else { self.responder }
    }
}

/// One thing seen on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clue {
    Hole(Span),
    /// A further hole, which the same rewind closed.
    AlsoRefilled(Span),
    /// The tap did not see these resent.
    SkippedInRewind(Span),
    Filled,
    Nak(Psn, Syndrome),
    Rewind {
        to: Psn,
        silence: Duration,
        is_read: bool,
    },
    AnswerResent(Psn),
    CaughtUp,
    Acknowledged(Psn),
    SenderWentOn,
    /// The wait or the input ended with no evidence.
    NothingMore,
    OpcodeOutOfOrder(Psn, u8),
    PsnUsedAgain(Psn),
}

#[derive(Clone, Debug)]
pub struct Verdict {
    /// 0 until it is settled.
    pub id: u64,
    pub kind: Kind,
    pub severity: Severity,
    pub side: Option<Side>,
    /// Whose packets were harmed.
    pub harmed: Role,
    pub began: Moment,
    pub psn: Psn,
    pub missing: u32,
    pub naks: u32,
    pub rewinds: u32,
    pub resent_packets: u64,
    pub resent_bytes: u64,
    pub time_lost: Duration,
    /// Of a fatal NAK.
    pub syndrome: Syndrome,
    /// The payload of the packet that a stall is stuck on.
    pub payload: u16,
    pub uncertain: bool,
    pub clues: Vec<(Moment, Clue)>,
}

impl Verdict {
    const MOST_CLUES: usize = 8;

    pub fn new(kind: Kind, harmed: Role, began: Moment, psn: Psn) -> Self {
        Self {
            id: 0,
            kind,
            severity: Severity::Warning,
            side: None,
            harmed,
            began,
            psn,
            missing: 0,
            naks: 0,
            rewinds: 0,
            resent_packets: 0,
            resent_bytes: 0,
            time_lost: Duration::ZERO,
            syndrome: Syndrome::default(),
            payload: 0,
            uncertain: false,
            clues: Vec::new(),
        }
    }

    /// Keeps the first few and the last.
    pub fn note(&mut self, moment: Moment, clue: Clue) {
        self.clues.truncate(Self::MOST_CLUES - 1);
        self.clues.push((moment, clue));
    }
}

/// What is to be added to a flow's counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub resent_packets: u64,
    pub resent_bytes: u64,
    /// Of a new connection, whose first packets passed for a rewind.
    pub messages: u64,
    pub nic: NicCounters,
}

pub enum Outcome {
    Settled(Parties, Verdict),
    /// A settled verdict whose recovery has gone on, and how much more time that has cost.
    Amended(Parties, Verdict, Duration),
    Count(SlotId, Tally),
    /// The flow belongs to a new connection, and does not know it.
    Forget(SlotId),
}
