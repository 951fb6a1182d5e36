use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use super::{Address, Mac, Name, Severity};

/// One cause for many incidents, or for a job's timing: the thing to go and fix.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Diagnosis {
    pub kind: DiagnosisKind,
    pub severity: Severity,
    /// The suspects, as few as the evidence allows. Empty when the fault follows no host.
    pub workers: Vec<Name>,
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
    /// The address of the sFlow agent that reported the drops.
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
    /// What is wrong and where, in one sentence. That of the first diagnosis is the headline.
    pub summary: String,
    /// What points to it, a sentence each.
    pub evidence: Vec<String>,
    /// What to check, and where there are several suspects, what would decide between them.
    pub next_step: String,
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
