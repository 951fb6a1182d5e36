//! What the reader should know besides the headline, as types. The program puts them into words.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rocemon_common::wire::FlowKey;

use super::{
    Address, Class, Incident, Kind, KindTotal, MirrorFilter, Mrc, Name, PortName, Stop, Timestamp, Topic,
};

/// After this long without a packet, a worker is quiet and a job has stopped.
pub const SILENCE: Duration = Duration::from_secs(3);

/// The incidents of some period, and the worst of them.
#[derive(Clone, Debug, Default)]
pub struct IncidentSummary {
    /// Otherwise it is the last minute.
    pub is_whole_run: bool,
    pub kinds: BTreeMap<Kind, KindTotal>,
    pub time_lost_s: f64,
    pub worst: Option<Arc<Incident>>,
}

/// What the connections had come to when traffic stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Closed,
    /// Every request had been acknowledged.
    NothingOutstanding,
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DeviceHeadline {
    /// No two readings have been compared yet.
    Starting,
    /// No error counter rose, but that proves little.
    Unsure(DeviceFinding),
    NoTraffic {
        since: Option<Timestamp>,
    },
    /// Of a whole run. A program may fail and end between two readings, with no counter to show it.
    Stopped(Timestamp),
    Healthy {
        is_whole_run: bool,
        has_rnr_waits: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum DeviceFinding {
    Absent(Vec<PortName>),
    NotActive(Vec<PortName>),
    NoErrorCounters(Vec<PortName>),
    Saturated(PortName, Vec<Name>),
    Unreadable(PortName, Vec<Name>),
    /// Past their limits.
    Omitted {
        port: PortName,
        counters: u64,
        addresses: u64,
    },
    QueuePairsInError(u64),
    QueuePairsUnknown {
        device: Name,
        reason: String,
    },
    QueuePairsOmitted(u64),
}

/// A table that was full, and has no counter of its own in the report.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Workers,
    AddressesOfAWorker,
    AddressPairs,
    MulticastGroups,
    Taps,
    Segments,
    DropReports,
    UnclaimedNaks,
    FaultyRoutes,
    ClockSteps,
    Diagnoses,
    Jobs,
    StorageTargets,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    Stopped {
        stop: Stop,
        ending: Ending,
    },
    Retrying(Vec<String>),
    Quiet(Vec<String>),
    /// Storage commands wait for this target, and no diagnosis says why.
    Unanswered {
        target: Name,
        commands: u64,
    },
    Devices(DeviceFinding),
    /// Beside devices, which then decide the health.
    NoRoceAtTap {
        frames: u64,
    },
    LimitsReached(Vec<Limit>),
    SilentCollectors(Vec<Name>),
    ClockOff {
        collector: Name,
        ahead_s: f64,
        is_corrected: bool,
    },
    TableOverflow,
    RingOverflow,
    DeviceDrops,
    UnjudgedGaps,
    /// Nearly every ICRC fails.
    HeadersRewritten,
    CorruptPackets,
    OneDirection,
    Filtered(MirrorFilter),
    /// Packets by transport.
    NotSequenced(BTreeMap<String, u64>, Option<Mrc>),
    /// Frames by the header's name.
    UnknownEncapsulation(BTreeMap<String, u64>),
    /// So many frames end too soon to be judged.
    ShortSnapLength(u64),
    ClockSteps(u64),
    AbsurdTimestamps(u64),
    Reordered {
        depth: u16,
    },
    ReorderedTooDeep,
    UnmatchedNaks(u64),
    MarksWithoutCnps(Vec<Name>),
    OddClass {
        class: Class,
        usual: Class,
        first_flow: FlowKey,
    },
    SharedSourcePort {
        hosts: [Address; 2],
        port: u16,
        qps: u32,
    },
    NotEcnCapable {
        flows: u64,
        of: u64,
    },
}

impl Note {
    pub fn topic(&self) -> Topic {
        match self {
            Self::Devices(_) => Topic::Device,
            Self::Stopped { .. } | Self::Retrying(_) | Self::Quiet(_) | Self::Unanswered { .. } => Topic::Job,
            Self::LimitsReached(_)
            | Self::SilentCollectors(_)
            | Self::ClockOff { .. }
            | Self::TableOverflow
            | Self::RingOverflow
            | Self::DeviceDrops
            | Self::UnjudgedGaps
            | Self::ReorderedTooDeep => Topic::Monitor,
            Self::NoRoceAtTap { .. }
            | Self::HeadersRewritten
            | Self::CorruptPackets
            | Self::OneDirection
            | Self::Filtered(_)
            | Self::UnmatchedNaks(_)
            | Self::NotSequenced(..)
            | Self::UnknownEncapsulation(_)
            | Self::ShortSnapLength(_)
            | Self::ClockSteps(_)
            | Self::AbsurdTimestamps(_) => Topic::Capture,
            Self::MarksWithoutCnps(_)
            | Self::Reordered { .. }
            | Self::OddClass { .. }
            | Self::SharedSourcePort { .. }
            | Self::NotEcnCapable { .. } => Topic::Congestion,
        }
    }
}
