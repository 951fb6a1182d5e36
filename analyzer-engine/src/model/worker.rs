use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Address, DiagnosisKind, Estimates, Kind, Latency, Mac, Severity, SwitchMlCounters, Timestamp};

/// A worker's name, shared by every row that mentions it. It comes from the user's file: treat it as text.
pub type Name = Arc<str>;

/// What the user's file says of a worker, such as its leaf or its rank. Text too.
pub type Labels = BTreeMap<String, String>;

/// Faults are charged to the worker whose data was harmed: `violations` to its sender, and
/// `violations_received` to its receiver.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Worker {
    pub name: Name,
    pub labels: BTreeMap<String, String>,
    pub addresses: Vec<Address>,
    pub mac: Option<Mac>,
    pub pkey: Option<u16>,
    pub state: WorkerState,
    /// The kind of the first diagnosis that names it.
    pub suspected_of: Option<DiagnosisKind>,
    pub sent: Traffic,
    pub received: Traffic,
    /// On a thin mirror that shows how much has passed. Null on a whole one.
    pub inferred: Option<Box<Inferred>>,
    /// From sFlow's samples. They are no part of `sent` and `received`.
    pub estimated: Option<Box<Estimates>>,
    /// Its losses and timeouts, over the packets that it sent, `inferred` ones included. 0 on a mirror of NAKs.
    pub loss_rate: f64,
    /// Likewise, of the packets that were sent to it.
    pub loss_rate_received: f64,
    /// Flows it sends on that are tracked now.
    pub flows: u64,
    pub violations: u64,
    pub violations_received: u64,
    pub incidents: u64,
    /// Those of its incidents that are `warning` or worse.
    pub faults: BTreeMap<Kind, BTreeMap<Severity, u64>>,
    /// PSN gaps that only the tap had.
    pub capture_losses: u64,
    pub resent_packets: u64,
    pub time_lost_s: f64,
    /// The DSCP and VLAN priority of most of its bytes.
    pub dscp: Option<u8>,
    pub priority: Option<u8>,
    /// Marks on packets it sent.
    pub ce_packets: u64,
    /// CNPs that told it to slow down.
    pub cnps: u64,
    /// From its requests to their acknowledgements, as seen at the tap.
    pub latency: Option<Latency>,
    pub last_sent: Option<Timestamp>,
    /// Present for the workers of `--workers switchml`.
    pub switchml: Option<SwitchMlWorker>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WorkerState {
    #[default]
    Ok,
    /// It has sent nothing for a while.
    Quiet,
    /// It arrives late at its job's steps.
    Straggler,
    /// It had a recent incident of severity `warning`, or its link is suspected of causing one.
    Degraded,
    /// It had a recent `critical` incident, or its link is suspected of causing one.
    Failing,
    /// It retransmits and gets no response.
    Retrying,
}

impl WorkerState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Quiet => "quiet",
            Self::Straggler => "straggler",
            Self::Degraded => "degraded",
            Self::Failing => "failing",
            Self::Retrying => "retrying",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Traffic {
    pub packets: u64,
    pub bytes: u64,
    pub goodput_bytes: u64,
    pub messages: u64,
    pub rates: Rates,
}

/// What the tap saw, together with what PSNs and MSNs prove to have passed unseen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Inferred {
    pub sent: InferredTraffic,
    pub received: InferredTraffic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InferredTraffic {
    /// Retransmissions are estimated with `no-middle`, and left out with `acks`.
    pub packets: u64,
    pub messages: u64,
    /// Null where ACKs alone show the traffic. The rates of bytes are then 0.
    pub bytes: Option<u64>,
    pub rates: Rates,
}

impl Worker {
    /// What it has sent and received: `inferred` where there is that, and else as the tap saw it.
    pub fn passed(&self) -> [Traffic; 2] {
        let traffic = |InferredTraffic { packets, messages, bytes, rates }| Traffic {
            packets,
            messages,
            bytes: bytes.unwrap_or(0),
            rates,
            ..Traffic::default()
        };
        self.inferred.as_ref().map_or([self.sent, self.received], |it| [it.sent, it.received].map(traffic))
    }
}

/// Over about the last second while running; over the whole run in a final report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Rates {
    pub packets_per_s: f32,
    pub bytes_per_s: f32,
    pub goodput_bytes_per_s: f32,
    pub messages_per_s: f32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SwitchMlWorker {
    pub id: u8,
    pub counters: SwitchMlCounters,
}

/// What one worker sent to another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Pair {
    pub sender: Name,
    pub receiver: Name,
    pub packets: u64,
    pub bytes: u64,
    pub bytes_per_s: f32,
    pub violations: u64,
    pub ce_packets: u64,
}

impl Pair {
    /// No more are listed.
    pub const MAX: usize = 65_536;
}

/// Who an end of a flow is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub name: Name,
    pub labels: Labels,
    pub switchml_id: Option<u8>,
}
