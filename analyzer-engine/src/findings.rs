//! What the engine has to say, as types. The program puts them into words through [`Wording`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rocemon_common::wire::FlowKey;

use crate::collect::devices::{DeviceFinding, DeviceHeadline, DeviceVerdict};
pub use crate::collect::taps::Place;
pub use crate::collect::verdict::HangFacts;
use crate::collect::verdict::{Evidence, Verdict};
use crate::model::{
    Address, Class, Diagnosis, DropReport, Incident, Kind, KindTotal, Label, LinkDirection, Mrc, Name, Side,
    Snapshot, Stop, Timestamp, Topic,
};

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
        /// The worst incident, if it has cost far more than all that the diagnosis accounts for.
        costlier: Option<Arc<Incident>>,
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
    /// There is no mirror, and only samples of the traffic.
    OnlySflow,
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
    Unreachable {
        silence: Silence,
        peers: Vec<Name>,
        /// How many routes have stalled.
        stalls: u64,
    },
    Loss(Box<Loss>),
    /// A switch reports drops that no loss on the wire accounts for.
    Drops(DropReport),
    Congestion {
        senders: u64,
        marks: u64,
        cnps: u64,
        packets: u64,
        /// Marks or CNPs for each packet, at the median receiver.
        usual_share: f64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Silence {
    /// The suspects have sent nothing since.
    OfHost,
    /// The first suspect still sends, and all the others are silent.
    OfAllPeers,
    /// The suspect is still heard, but its connections make no progress.
    OfPath,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    pub pattern: LossPattern,
    pub losses: u64,
    /// Of UC packets, between two taps.
    pub gaps: u64,
    pub timeouts: u64,
    /// That crossed the suspect.
    pub packets: u64,
    /// How many pairs of workers suffer, and the sender and the receiver that suffer most.
    pub pairs: usize,
    pub main_pair: [Name; 2],
    /// Nearly all the faults are of `main_pair`.
    pub is_one_way: bool,
    /// Each sender and receiver that suffers.
    pub troubled: Arc<BTreeSet<[Name; 2]>>,
    /// The faults and the packets of the traffic that crosses no suspect, if there is any.
    pub elsewhere: Option<(u64, u64)>,
    /// Of most losses.
    pub side: Option<Side>,
    /// Where several taps place most losses, and how many.
    pub place: Option<(Place, u64)>,
    /// How many other pairs of workers have a diagnosis like this one.
    pub alike: usize,
    /// The receiver is diagnosed with congestion too.
    pub is_congested: bool,
    pub drops: Option<DropReport>,
}

/// What the troubled connections share.
#[derive(Clone, Debug, PartialEq)]
pub enum LossPattern {
    Host,
    /// One pair of hosts, of which the wire shows neither to be the one at fault.
    EitherEnd,
    /// Only the two taps between which they lose.
    Segment,
    /// A label. `rivals` fit about as well.
    Group {
        rivals: Vec<(Label, LinkDirection)>,
    },
    NextHop {
        rivals: Vec<(Label, LinkDirection)>,
    },
    /// So many routes lose, and so many do not, between the `same_hosts` or others.
    Ports {
        lossy: u64,
        clean: u64,
        same_hosts: bool,
    },
    /// They share nothing.
    Spread,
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
