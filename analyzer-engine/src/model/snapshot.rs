use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use super::{
    Capture, Collector, Congestion, Connection, Device, Diagnosis, DropReport, Flow, FlowDetail, FlowId,
    Health, Histogram, Incident, IncidentTrace, Interval, Job, Kind, Monitor, MulticastGroup, Pair,
    QueuePair, Rates, Segment, Severity, Sflow, StorageTarget, Tap, Timestamp, Worker,
};

/// The version of the JSON report and events. Fields are added without changing it, never removed.
pub const SCHEMA: u32 = 1;

/// Everything known at one moment. Every counter runs from the start and never goes back, whatever expires.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Snapshot {
    pub schema: u32,
    pub source: Source,
    /// The first frame's time in replay, the start of the run live. Null before either.
    pub started: Option<Timestamp>,
    pub time: Timestamp,
    pub health: Health,
    /// What to go and fix: the open ones, worst first, and then those that have resolved during the run.
    pub diagnoses: Vec<Diagnosis>,
    /// From the store: those that had resolved before the run, the latest first.
    pub earlier_diagnoses: Vec<Arc<Diagnosis>>,
    /// The largest first.
    pub jobs: Vec<Job>,
    /// NVMe and NFS targets, the busiest first.
    pub storage: Vec<StorageTarget>,
    /// Only of a fleet, by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collectors: Option<Vec<Collector>>,
    pub totals: Totals,
    /// On a thin mirror they include what is inferred.
    pub rates: Rates,
    /// Exact, even when `incidents` is capped. Kinds that never occurred are absent.
    pub kinds: BTreeMap<Kind, KindTotal>,
    pub latency: Histogram,
    pub capture: Capture,
    /// Empty unless several taps see the same packets.
    pub taps: Vec<Tap>,
    pub segments: Vec<Segment>,
    /// Most packets first.
    pub drop_reports: Vec<DropReport>,
    pub sflow: Sflow,
    pub monitor: Monitor,
    pub congestion: Congestion,
    /// Worst first.
    pub workers: Vec<Worker>,
    /// Traffic between each sender and receiver.
    pub pairs: Vec<Pair>,
    /// In order of first appearance. When there are more than asked for, troubled ones are kept first.
    pub flows: Vec<Flow>,
    pub flows_omitted: u64,
    /// The latest flows to leave the table, oldest first. Empty when the scope asks for no flows.
    pub expired_flows: Vec<Arc<Flow>>,
    /// Those whose set-up was seen, oldest first.
    pub connections: Vec<Arc<Connection>>,
    pub multicast_groups: Vec<MulticastGroup>,
    /// The watched ports of this host's RDMA devices.
    pub devices: Vec<Device>,
    /// Their QPs: those that have failed, the other open ones, and the latest to be closed. Capped as `flows` is.
    pub queue_pairs: Vec<QueuePair>,
    /// Settled, in order of time. When capped, the least severe and oldest make room.
    pub incidents: Vec<Arc<Incident>>,
    pub incidents_omitted: u64,
    /// The newest PSN gaps and episodes that still await a verdict, each with the kind it would get now.
    pub pending: Vec<Incident>,
    pub pending_total: u64,
    /// One point a second, oldest first, for the last ten minutes.
    pub history: Vec<HistoryPoint>,
    /// The whole run in at most 200 intervals. Empty when the scope asks for no flows.
    pub timeline: Vec<Interval>,
    /// Of the worst incident of each kind on a flow, for the worst 20 of those. Likewise.
    pub incident_traces: Vec<Arc<IncidentTrace>>,
    /// The flow that [`Scope::focus`] asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub focus: Option<FlowDetail>,
}

impl Snapshot {
    /// Whether it comes from RDMA devices alone, and so holds no packets or flows.
    pub fn is_of_devices_only(&self) -> bool {
        !self.devices.is_empty() && self.source.interfaces.is_empty()
    }

    /// Those that have expired, then those still tracked.
    pub fn all_flows(&self) -> impl Iterator<Item = &Flow> + Clone {
        self.expired_flows.iter().map(Arc::as_ref).chain(&self.flows)
    }
}

/// How much of the per-flow detail a snapshot should hold. Rows cost memory, and most readers need none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Scope {
    pub max_flows: usize,
    pub focus: Option<FlowId>,
}

impl Scope {
    /// Workers, totals and incidents only.
    pub const SUMMARY: Self = Self { max_flows: 0, focus: None };
    pub const FULL: Self = Self { max_flows: 131_072, focus: None };
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Source {
    pub engine: EngineKind,
    pub files: Vec<String>,
    pub interfaces: Vec<Interface>,
    /// The address and port at which sFlow is taken.
    pub sflow: Option<String>,
    /// Where its history is kept.
    pub store: Option<String>,
    /// What the reader should know about the source: a truncated file, a fallback, a demo without root.
    pub notes: Vec<String>,
    /// Present while a capture is played on screen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub playback: Option<Playback>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum EngineKind {
    #[default]
    Userspace,
    Kernel,
}

/// A watched interface.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Interface {
    pub name: String,
    /// How the probe is attached: `native XDP`, `tc`. Null while the interface is absent.
    pub mode: Option<String>,
    /// Why the mode is not native XDP.
    pub reason: Option<String>,
    pub up: bool,
    /// Frames the device dropped before the probe could see them, since the run began.
    pub device_drops: u64,
    /// How often it went down or away.
    pub outages: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Playback {
    pub paused: bool,
    /// Capture seconds played each second; null is as fast as the input comes.
    pub speed: Option<f64>,
    /// From 0 to 1; null for a pipe.
    pub progress: Option<f64>,
    pub ended: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Totals {
    pub frames: u64,
    pub packets: u64,
    pub bytes: u64,
    /// Payload bytes, each counted once however often it was sent.
    pub goodput_bytes: u64,
    pub messages: u64,
    pub resent_packets: u64,
    pub resent_bytes: u64,
    pub violations: u64,
    pub incidents: u64,
    pub time_lost_s: f64,
    pub mirror_duplicates: u64,
    pub seq_naks: u64,
    pub rnr_naks: u64,
    pub cnps: u64,
    pub ce_packets: u64,
    pub pause_frames: u64,
    pub bad_icrc: u64,
    pub switchml_violations: u64,
    /// Flows ever tracked, expired ones included.
    pub flows: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KindTotal {
    pub info: u64,
    pub warning: u64,
    pub critical: u64,
    /// The critical ones that no diagnosis accounted for.
    pub unexplained: u64,
    pub time_lost_s: f64,
}

impl KindTotal {
    pub fn count(&self) -> u64 {
        self.info + self.warning + self.critical
    }

    pub fn of(&mut self, severity: Severity) -> &mut u64 {
        match severity {
            Severity::Info => &mut self.info,
            Severity::Warning => &mut self.warning,
            Severity::Critical => &mut self.critical,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HistoryPoint {
    pub time: Timestamp,
    pub bytes_per_s: f64,
    pub packets_per_s: f64,
    /// Of severity `warning` or worse.
    pub incidents_per_s: f64,
}
