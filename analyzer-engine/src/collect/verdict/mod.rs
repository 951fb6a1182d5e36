//! From the facts of an episode to its verdict: [`rules`] picks the kind, and [`severity`] weighs it.

pub mod rules;
mod severity;

use std::time::Duration;

use rocemon_common::flow::{Role, Signal};
use rocemon_common::wire::{Opcode, Syndrome};
pub use rules::{Facts, Rule, classify};
pub use severity::{LASTING_RNR, severity};

use crate::model::{Address, Mac, Psn, Severity, Timestamp};

/// When a packet was seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    pub time: Timestamp,
    /// Its number in the capture; 0 when live, and when no one packet is meant.
    pub frame: u64,
}

impl Moment {
    pub fn at(time: Timestamp) -> Self {
        Self { time, frame: 0 }
    }

    pub fn known_frame(self) -> Option<u64> {
        Some(self.frame).filter(|&frame| frame != 0)
    }

    /// Frame numbers order packets whose times are equal.
    pub fn is_before(self, other: Self) -> bool {
        self.time < other.time || (self.time == other.time && self.frame != 0 && self.frame < other.frame)
    }
}

impl From<&Signal> for Moment {
    fn from(signal: &Signal) -> Self {
        Self { time: Timestamp(signal.time), frame: signal.frame }
    }
}

/// The PSNs from `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PsnRange {
    pub start: Psn,
    pub end: Psn,
}

impl PsnRange {
    pub fn count(self) -> u32 {
        self.end.since(self.start)
    }

    pub fn contains(self, psn: Psn) -> bool {
        psn.within(self.start, self.count())
    }
}

/// One thing seen on the wire, for the incident's timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Evidence {
    Gap(PsnRange),
    /// A further gap, which the same retransmission filled.
    FurtherGap(PsnRange),
    /// The tap did not see these PSNs in a retransmission that should have held them.
    MissingFromRetransmission(PsnRange),
    LateArrival,
    Nak(Psn, Syndrome),
    Retransmission {
        from: Psn,
        silence: Duration,
        is_read: bool,
    },
    ResponseRetransmitted(Psn),
    /// The retransmission has reached the highest PSN that had been sent.
    CaughtUp,
    Acknowledged(Psn),
    TrafficWentOn,
    /// The wait or the input ended with no evidence.
    NothingMore,
    OpcodeSequenceError(Psn, Opcode),
    PsnReused(Psn),
    /// The packet was truncated, and had a DSCP of its own.
    Trimmed(Psn),
    /// The receiver answered a packet twice.
    AnsweredTwice(Psn),
    /// The sender stopped inside a message, before this PSN.
    StoppedInMessage(Psn),
    /// A connection manager message, such as `REQ`, and its sender.
    Cm(String, Address),
}

/// What the wording of some kinds needs besides the incident's own fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Detail {
    #[default]
    None,
    Nak(Syndrome),
    /// The payload length of the packet that a stall is stuck on.
    Payload(u16),
    /// The path MTU of the requester, and that of the responder.
    PathMtus([u32; 2]),
    /// The PSN that the receiver expects.
    Expected(Psn),
    Pause {
        sender: Mac,
        priority: Option<u8>,
    },
    Hang(HangFacts),
    Connect {
        service_port: Option<u16>,
        reject_reason: Option<String>,
    },
}

/// What the diagnosis of a hang says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HangFacts {
    /// How many workers wait.
    pub peers: u64,
    pub severity: Severity,
    pub is_over: bool,
}

/// What the engine concludes, before names and words are put to it.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// 0 until it is settled.
    pub id: u64,
    pub rule: &'static Rule,
    /// Whether requests or READ responses were harmed.
    pub harmed: Role,
    pub began: Moment,
    pub psn: Psn,
    pub missing: u32,
    pub naks: u32,
    pub retransmissions: u32,
    pub retransmitted_packets: u64,
    pub retransmitted_bytes: u64,
    /// When useful work stopped, and for how long.
    pub stopped: Timestamp,
    pub time_lost: Duration,
    /// The monitor lost something that could have changed the verdict.
    pub is_uncertain: bool,
    /// What was missing has been acknowledged.
    pub has_recovered: bool,
    /// The tap is known to have missed packets around this time.
    pub is_tap_lossy: bool,
    /// How many losses or RNR waits the flow has had in a row, once that is sustained.
    pub sustained: Option<u32>,
    pub detail: Detail,
    pub evidence: Vec<(Moment, Evidence)>,
}

impl Verdict {
    const MAX_EVIDENCE: usize = 8;

    pub fn new(rule: &'static Rule, harmed: Role, began: Moment, psn: Psn) -> Self {
        Self {
            id: 0,
            rule,
            harmed,
            began,
            psn,
            missing: 0,
            naks: 0,
            retransmissions: 0,
            retransmitted_packets: 0,
            retransmitted_bytes: 0,
            stopped: began.time,
            time_lost: Duration::ZERO,
            is_uncertain: false,
            has_recovered: false,
            is_tap_lossy: false,
            sustained: None,
            detail: Detail::None,
            evidence: Vec::new(),
        }
    }

    pub fn lasted_until(&mut self, time: Timestamp) {
        self.time_lost = time.since(self.stopped);
    }

    /// The start and the end of the time lost.
    pub fn period(&self) -> [Timestamp; 2] {
        [self.stopped, self.stopped.plus(self.time_lost)]
    }

    /// Keeps the first few pieces of evidence and the last.
    pub fn note(&mut self, moment: Moment, evidence: Evidence) {
        self.evidence.truncate(Self::MAX_EVIDENCE - 1);
        self.evidence.push((moment, evidence));
    }
}
