//! What one line of a job's log says, whichever library wrote it.

use serde::Serialize;

use super::{LogTime, WcStatus};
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

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The writer's address for NCCL's TCP sockets.
    Bootstrap(Address),
    /// The writer's rank in one of NCCL's communicators.
    Communicator {
        rank: u32,
        size: u32,
    },
    Failure(Cause, Ends),
    /// NCCL and UCX give a failure's QPNs on a line of their own.
    QueuePair(Ends),
    Port {
        device: Option<Name>,
        is_up: bool,
    },
    /// PyTorch's watchdog gave up on a collective.
    Timeout(Timeout),
    Progress(Progress),
    /// A warning of NCCL's that is none of the above.
    Warning(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// A work request completed with this error.
    Status(WcStatus),
    /// `ibv_modify_qp` could not resolve the peer's address.
    NoRoute,
    /// The peer closed NCCL's TCP socket.
    PeerClosed,
}

impl Cause {
    /// Whether it only ever follows from another failure.
    pub fn is_after_effect(self) -> bool {
        matches!(self, Self::Status(WcStatus::FLUSH) | Self::PeerClosed)
    }

    /// Whether it means that the peer gave no response at all.
    pub fn is_silence(self) -> bool {
        matches!(self, Self::Status(WcStatus::RETRY_EXCEEDED) | Self::NoRoute)
    }
}

/// The two ends of a failed connection, from the writer's side.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ends {
    pub device: Option<Name>,
    pub gid: Option<Address>,
    pub qpn: Option<Qpn>,
    /// The other end of NCCL's TCP socket, which need not be on the RoCE network.
    pub peer: Option<Peer>,
    pub peer_gid: Option<Address>,
    pub peer_qpn: Option<Qpn>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Peer {
    Address(Address),
    Host(Name),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Timeout {
    /// Within the process group, which the line does not name.
    pub group_rank: u32,
    pub sequence: i64,
    pub operation: Name,
    pub waited_s: f64,
}

/// How far one rank had got in one process group. Sequence numbers count that group's collectives.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub group: Name,
    pub group_rank: u32,
    pub enqueued: i64,
    pub completed: i64,
}

impl Progress {
    /// The group of all ranks.
    pub const WORLD: &str = "0";
}
