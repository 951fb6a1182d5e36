//! What the engine has to say, as types. The program puts them into words through [`Wording`].

use std::collections::BTreeMap;
use std::sync::Arc;

use rocemon_common::wire::FlowKey;

use crate::devices::{DeviceFinding, DeviceHeadline, DeviceVerdict};
use crate::model::{
    Address, Class, Diagnosis, Incident, Kind, KindTotal, Mrc, Name, Snapshot, Stop, Timestamp, Topic,
};
pub use crate::verdict::HangFacts;
use crate::verdict::{Evidence, Verdict};

pub trait Wording {
    /// Fills in the incident's sentences. Its numbers and names are already there.
    fn incident(&self, incident: &mut Incident, verdict: &Verdict);
    fn device_incident(&self, incident: &mut Incident, verdict: &DeviceVerdict);
    fn evidence(&self, evidence: &Evidence) -> String;
    /// Fills in the summary, the evidence and the next step. The other fields are already there.
    fn diagnosis(&self, diagnosis: &mut Diagnosis, basis: &Basis);
    fn headline(&self, headline: &Headline, snapshot: &Snapshot) -> String;
    fn finding(&self, finding: &Finding) -> String;
}

/// The incidents that health is judged by.
#[derive(Clone, Debug, Default)]
pub struct Period {
    /// Otherwise it is the last minute.
    pub is_whole_run: bool,
    pub kinds: BTreeMap<Kind, KindTotal>,
    pub time_lost_s: f64,
}

#[derive(Clone, Debug)]
pub enum Headline {
    NoRoce {
        is_live: bool,
        is_final: bool,
    },
    Healthy(Period),
    /// No fault was found, but that proves little.
    Unsure(Doubt),
    Finding(Finding),
    Devices(DeviceHeadline),
    /// The first of the snapshot's diagnoses.
    Diagnosis {
        has_traffic_stopped: bool,
    },
    Incident {
        worst: Arc<Incident>,
        period: Period,
        has_traffic_stopped: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// Much of the traffic could not be judged, for this reason.
    Unjudged(Finding),
    /// There were only datagrams or CNPs.
    NothingSequenced,
    NeverAcknowledged,
    Sampled {
        one_in: u32,
    },
    UntrackedPackets(u64),
    SignalsDropped(u64),
    Incomplete {
        share: f64,
    },
}

/// What a diagnosis rests on, beyond its own fields.
#[derive(Clone, Debug, PartialEq)]
pub enum Basis {
    Job(JobBasis),
    Unreachable { peers: u64 },
}

/// `until` is `None` while it lasts.
#[derive(Clone, Debug, PartialEq)]
pub enum JobBasis {
    Hang(HangFacts),
    SlowRank {
        lateness_s: f64,
        step_time_s: f64,
        steps: u64,
        late_steps: u64,
        since: Timestamp,
        until: Option<Timestamp>,
        is_network_clean: bool,
    },
    SlowLink {
        bytes_per_s: f64,
        peers_bytes_per_s: f64,
        messages: u64,
        since: Timestamp,
        until: Option<Timestamp>,
    },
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
pub enum Finding {
    Stopped {
        stop: Stop,
        ending: Ending,
    },
    Retrying(Vec<String>),
    Quiet(Vec<String>),
    Devices(DeviceFinding),
    TableOverflow,
    RingOverflow,
    DeviceDrops,
    UnjudgedGaps,
    /// Nearly every ICRC fails.
    HeadersRewritten,
    CorruptPackets,
    OneDirection,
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

impl Finding {
    pub fn topic(&self) -> Topic {
        match self {
            Self::Devices(_) => Topic::Device,
            Self::Stopped { .. } | Self::Retrying(_) | Self::Quiet(_) => Topic::Job,
            Self::TableOverflow
            | Self::RingOverflow
            | Self::DeviceDrops
            | Self::UnjudgedGaps
            | Self::ReorderedTooDeep => Topic::Monitor,
            Self::HeadersRewritten
            | Self::CorruptPackets
            | Self::OneDirection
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
