//! What one line of a job's log says, whichever program wrote it.

use std::time::Duration;

use serde::Serialize;

use super::{Cause, LogTime};
use crate::model::{Address, Name, Qpn};

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub place: Place,
    pub writer: Writer,
    pub event: Event,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Place {
    pub file: Name,
    pub line: u64,
    pub time: Option<LogTime>,
    /// The kernel's stamp, which says nothing of another host's lines.
    #[serde(skip)]
    pub uptime: Option<Duration>,
    /// What brings `time` into the zone of the other lines, if its writer is found to be in another.
    #[serde(skip)]
    pub zone_shift_s: i64,
}

/// The thread that wrote a line, as far as the line tells.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Writer {
    pub host: Option<Name>,
    pub pid: Option<u32>,
    pub thread: Option<u32>,
    /// In the whole job.
    pub rank: Option<u32>,
}

/// A host's name and a PID.
pub(super) type Process = (Name, u32);

impl Writer {
    pub(super) fn process(&self) -> Option<Process> {
        self.host.clone().zip(self.pid)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    /// The writer's address for NCCL's TCP sockets.
    Bootstrap(Address),
    /// The writer's rank in one of NCCL's communicators.
    Communicator(Communicator),
    /// The writer has connected to its peers, so it outlived whatever it logged before.
    Connected,
    /// With the program's own words, where the cause leaves much unsaid.
    Failure(Cause, Ends, Option<Name>),
    /// NCCL and UCX give a failure's QPNs on a line of their own.
    QueuePair(Ends),
    Port {
        device: Option<Name>,
        is_up: bool,
    },
    /// PyTorch's watchdog gave up on a collective.
    Timeout(Timeout),
    Progress(Progress),
    /// What PyTorch's flight recorder found, from the traces of all ranks.
    Analysis(Analysis),
    /// A call failed, and is about to be tried again.
    Retry(Name),
    /// It may be harmless.
    Warning(Name),
}

impl Event {
    pub(super) fn shows_failure(&self) -> bool {
        matches!(self, Self::Failure(..) | Self::Timeout(_) | Self::Progress(_) | Self::Analysis(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Communicator {
    pub rank: u32,
    pub size: u32,
    /// Its PCI address.
    pub gpu: Option<Name>,
}

/// The two ends of a failed connection, from the writer's side.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ends {
    pub device: Option<Name>,
    pub gid: Option<Address>,
    pub qpn: Option<Qpn>,
    /// The peer's name, or the other end of a TCP socket, which need not be on the RoCE network.
    pub peer: Option<Peer>,
    /// Or its LID.
    pub peer_gid: Option<Address>,
    pub peer_qpn: Option<Qpn>,
}

impl Ends {
    /// With what it lacks taken from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            device: self.device.or(other.device),
            gid: self.gid.or(other.gid),
            qpn: self.qpn.or(other.qpn),
            peer: self.peer.or(other.peer),
            peer_gid: self.peer_gid.or(other.peer_gid),
            peer_qpn: self.peer_qpn.or(other.peer_qpn),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Peer {
    Address(Address),
    Host(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Timeout {
    /// Within the process group, which the line does not name.
    pub group_rank: u32,
    pub sequence: i64,
    pub operation: Name,
    pub waited: Duration,
}

/// How far one rank had got in one process group. Sequence numbers count that group's collectives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Progress {
    pub group: Name,
    pub group_rank: u32,
    pub enqueued: i64,
    pub completed: i64,
    /// The rank whose timeout made every rank report.
    pub signalled_by: Option<u32>,
}

impl Progress {
    /// The group of all ranks.
    pub const WORLD: &str = "0";
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Analysis {
    pub sequence: i64,
    pub operation: Name,
    /// In the whole job, sorted.
    pub ranks: Vec<u32>,
    /// They joined, but with another operation, size or type. Otherwise they did not join.
    pub is_mismatch: bool,
}
