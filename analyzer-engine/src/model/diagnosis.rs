use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use super::{Address, Mac, Name, Severity, Timestamp};

/// One cause for many incidents, or for a job's timing: the thing to go and fix.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Diagnosis {
    /// It stays the same while the diagnosis is narrowed or corrected, and is never used for another.
    pub id: DiagnosisId,
    pub state: DiagnosisState,
    /// When it was made, and when recovery had been shown.
    pub opened: Option<Timestamp>,
    pub resolved: Option<Timestamp>,
    /// The fault's first sign, and once it is over its last.
    pub began: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub kind: DiagnosisKind,
    pub severity: Severity,
    /// The suspects, as few as the evidence allows. Empty when the fault follows no host.
    pub workers: Vec<Name>,
    /// Of the suspects' ports, where the fault is one port's.
    pub addresses: Vec<Address>,
    /// Of a job that waits for a rank which no tap shows: the nearest host in that direction. It may be innocent.
    pub toward: Option<Name>,
    /// Which way the link of the one suspect fails, when the wire shows that.
    pub direction: Option<LinkDirection>,
    /// The label of the workers file that the troubled workers share and the others lack.
    pub label: Option<Label>,
    /// The two taps between which packets are lost, upstream first.
    pub between: Option<[String; 2]>,
    /// Where the troubled flows were sent from the tap.
    pub next_hop: Option<Mac>,
    /// Of the troubled flows, when the fault follows the ECMP path.
    pub udp_source_ports: Vec<u16>,
    /// Of a `lossy-class`.
    pub dscp: Option<u8>,
    /// The sender of the pause frames.
    pub mac: Option<Mac>,
    /// What the workers file calls `next_hop`, `mac` or `switch`.
    pub switch_name: Option<Name>,
    /// The address of the sFlow agent that reported the drops or the pauses.
    pub switch: Option<Address>,
    /// The interface index of that switch's port.
    pub port: Option<u32>,
    /// The share of the packets crossing the suspect that were lost, from 0 to 1. Several drops that one
    /// retransmission repairs may count as one.
    pub loss_rate: Option<f64>,
    /// How many incidents it explains.
    pub incidents: u64,
    /// What it has cost. Among diagnoses of one severity, the costliest comes first.
    pub time_lost_s: f64,
    /// The share of the time that it takes while it lasts, from 0 to 1. From a quarter on it is `critical`.
    pub cost_share: Option<f64>,
    /// How many earlier diagnoses had one of its suspects, and when the last of them began.
    pub times_before: u64,
    pub last_before: Option<Timestamp>,
    /// What is wrong and where, in one sentence. That of the first diagnosis is the headline.
    pub summary: String,
    /// What points to it, a sentence each.
    pub evidence: Vec<String>,
    /// What to check, and where there are several suspects, what would decide between them.
    pub next_step: String,
}

impl Diagnosis {
    pub fn of(kind: DiagnosisKind) -> Self {
        Self { kind, ..Self::default() }
    }

    pub fn is_open(&self) -> bool {
        self.state == DiagnosisState::Open
    }

    pub fn names_a_suspect(&self) -> bool {
        !self.has_same_suspects(&Self::default())
    }

    /// UDP ports come and go with their connections, and are no suspects.
    pub fn has_same_suspects(&self, other: &Self) -> bool {
        let is_same_host = match (&self.addresses[..], &other.addresses[..]) {
            ([], _) | (_, []) => self.workers == other.workers,
            (own, others) => own.len() == others.len() && own.iter().all(|it| others.contains(it)),
        };
        let places = |it: &Self| (it.next_hop, it.dscp, it.mac, it.switch, it.port);
        is_same_host
            && (&self.label, &self.between, places(self)) == (&other.label, &other.between, places(other))
    }

    /// One of two hosts that could not be told apart is no offender.
    pub fn shares_a_suspect_with(&self, other: &Self) -> bool {
        self.names_a_suspect()
            && (self.has_same_suspects(other) || self.workers.len() == 1 && self.workers == other.workers)
    }
}

/// Ten letters and digits.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct DiagnosisId(pub Arc<str>);

impl fmt::Display for DiagnosisId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum DiagnosisState {
    #[default]
    Open,
    Resolved,
}

/// How an incident names the diagnosis that accounts for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum Explanation {
    /// In a report, which lists the diagnosis itself.
    Named { id: DiagnosisId },
    /// In events and alerts: as it stood then.
    Whole(Arc<Diagnosis>),
}

impl Explanation {
    pub fn id(&self) -> &DiagnosisId {
        match self {
            Self::Named { id } => id,
            Self::Whole(diagnosis) => &diagnosis.id,
        }
    }

    pub fn whole(&self) -> Option<&Diagnosis> {
        match self {
            Self::Named { .. } => None,
            Self::Whole(diagnosis) => Some(diagnosis),
        }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum DiagnosisKind {
    /// A host or its link is gone.
    Unreachable,
    /// A rank does not join a step, and the network is not the cause.
    HungRank,
    /// One host's cable, or one segment, drops packets.
    #[default]
    LossyLink,
    /// Loss follows the ECMP path and no host.
    LossyPath,
    /// A worker's packets leave or arrive more slowly than its peers'.
    SlowLink,
    /// A rank arrives late at each step, and the network is not the cause.
    SlowRank,
    /// Traffic converges on one receiver.
    Congestion,
    /// A host was unreachable, and has come back.
    LinkFlap,
    /// A host or a port holds its neighbour paused, for a share of the time or for good.
    Pause,
    /// Loss follows a traffic class, and no host or path.
    LossyClass,
    /// A storage target acknowledges commands, and does not complete them.
    HungTarget,
    /// A storage target acknowledges commands at once and completes them late, so the network is not the cause.
    SlowTarget,
}

impl DiagnosisKind {
    pub fn is_of_storage(self) -> bool {
        matches!(self, Self::HungTarget | Self::SlowTarget)
    }

    /// Whether it accounts for lost packets and stalls.
    pub fn is_of_packets(self) -> bool {
        matches!(
            self,
            Self::Unreachable
                | Self::LinkFlap
                | Self::Pause
                | Self::LossyLink
                | Self::LossyPath
                | Self::LossyClass
        )
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum LinkDirection {
    /// From the host to its switch.
    Uplink,
    /// From the switch to the host.
    Downlink,
    Both,
}

/// A column of the workers file and one of its values, such as `leaf` and `leaf-3`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Label {
    pub name: String,
    pub value: String,
}
