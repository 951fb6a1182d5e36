use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Address, Latency, Name, Psn, Qpn, Rates, Timestamp};

/// Names a flow for the length of a run; never used again for another.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct FlowId(pub u64);

/// The packets from one address to one queue pair. `qpn` is on `dst`, and `peer_qpn` on `src`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Flow {
    pub id: FlowId,
    pub src: Address,
    pub dst: Address,
    pub qpn: Qpn,
    pub peer_qpn: Option<Qpn>,
    pub paired_by: Option<PairedBy>,
    pub vni: Option<u32>,
    pub transport: Transport,
    pub worker: Name,
    pub peer_worker: Name,
    pub seen: Arc<Seen>,
    pub udp_source_port: Option<u16>,
    pub dscp: u8,
    pub ecn_capable: bool,
    pub path_mtu: Option<u16>,
    /// The most PSNs by which a packet was overtaken, if the flow is constantly reordered, as spraying makes it.
    pub reorder_depth: Option<u16>,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    pub packets: u64,
    pub bytes: u64,
    pub goodput_bytes: u64,
    pub messages: u64,
    pub rates: Rates,
    pub latency: Option<Latency>,
    /// Boxed, and `None` when all zero, so that 100,000 healthy rows stay small. Read it with [`Flow::trouble`].
    #[serde(flatten, with = "zero_when_absent")]
    #[schemars(with = "FlowTrouble")]
    pub trouble: Option<Box<FlowTrouble>>,
    /// Present on UC WRITE flows to a QPN of SwitchML's shape.
    pub switchml: Option<Box<SwitchMlCounters>>,
}

impl Flow {
    pub fn trouble(&self) -> FlowTrouble {
        self.trouble.as_deref().copied().unwrap_or_default()
    }

    /// Its row in a SwitchML switch's table of queue pairs, which sets 512 aside for each worker.
    pub fn switchml_index(&self) -> Option<u32> {
        self.qpn.switchml().map(|(worker, own)| u32::from(worker) * 512 + u32::from(own))
    }
}

mod zero_when_absent {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::FlowTrouble;

    pub fn serialize<S: Serializer>(trouble: &Option<Box<FlowTrouble>>, out: S) -> Result<S::Ok, S::Error> {
        trouble.as_deref().copied().unwrap_or_default().serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Box<FlowTrouble>>, D::Error> {
        FlowTrouble::deserialize(input).map(FlowTrouble::boxed_unless_zero)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FlowTrouble {
    pub violations: u64,
    pub incidents: u64,
    pub capture_losses: u64,
    pub time_lost_s: f64,
    pub resent_packets: u64,
    pub resent_bytes: u64,
    pub mirror_duplicates: u64,
    pub ce_packets: u64,
    /// CNPs that told this flow to slow down. They travel in the opposite flow, and stay there while unpaired.
    pub cnps: u64,
    pub nic_counters: NicCounters,
}

impl FlowTrouble {
    pub fn boxed_unless_zero(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }
}

/// The mlx5 port counters that this flow's requests would have raised, rebuilt from the wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NicCounters {
    /// On `src`: sequence NAKs seen.
    pub packet_seq_err: u64,
    /// On `src`: RNR NAKs seen.
    pub rnr_nak_retry_err: u64,
    pub estimated: EstimatedNicCounters,
}

impl NicCounters {
    /// Each one's name on the NIC, its value, and whether that is an estimate.
    pub fn named(self) -> [(&'static str, u64, bool); 6] {
        [
            ("packet_seq_err", self.packet_seq_err, false),
            ("rnr_nak_retry_err", self.rnr_nak_retry_err, false),
            ("out_of_sequence", self.estimated.out_of_sequence, true),
            ("duplicate_request", self.estimated.duplicate_request, true),
            ("local_ack_timeout_err", self.estimated.local_ack_timeout_err, true),
            ("implied_nak_seq_err", self.estimated.implied_nak_seq_err, true),
        ]
    }
}

impl std::ops::AddAssign for NicCounters {
    fn add_assign(&mut self, more: Self) {
        self.packet_seq_err += more.packet_seq_err;
        self.rnr_nak_retry_err += more.rnr_nak_retry_err;
        self.estimated.out_of_sequence += more.estimated.out_of_sequence;
        self.estimated.duplicate_request += more.estimated.duplicate_request;
        self.estimated.local_ack_timeout_err += more.estimated.local_ack_timeout_err;
        self.estimated.implied_nak_seq_err += more.estimated.implied_nak_seq_err;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EstimatedNicCounters {
    /// On `dst`.
    pub out_of_sequence: u64,
    /// On `dst`.
    pub duplicate_request: u64,
    /// On `src`.
    pub local_ack_timeout_err: u64,
    /// On `src`.
    pub implied_nak_seq_err: u64,
}

/// What a SwitchML switch would count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SwitchMlCounters {
    pub packets: u64,
    pub messages: u64,
    pub violations: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Transport {
    Rc,
    Uc,
    /// Also Mellanox DC, which borrows its opcodes.
    Rd,
    Ud,
    Xrc,
    /// Only CNPs, or reserved and vendor opcodes, so far.
    #[default]
    #[serde(rename = "other")]
    Other,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["RC", "UC", "RD", "UD", "XRC", "other"][*self as usize])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PairedBy {
    Cm,
    Tcp,
    Psn,
}

/// Where a flow's first packet was seen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Seen {
    /// The interface live; in replay the capture's name for it, or else the file.
    pub interface: Option<Arc<str>>,
    /// The switch that sent the mirror tunnel.
    pub erspan_source: Option<Address>,
    pub erspan_session: Option<u16>,
    pub vlan: Option<u16>,
    pub priority: Option<u8>,
}

/// What a flow's own page shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FlowDetail {
    pub flow: Flow,
    /// Shares of its packets by operation, adding up to 1. In a long flow, recent packets weigh more.
    pub operations: Vec<Share>,
    /// Shares of its messages by size, likewise, smallest first.
    pub message_sizes: Vec<Share>,
    /// Oldest first, thinned to a few hundred points.
    pub trace: Vec<TracePoint>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Share {
    pub label: String,
    pub share: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TracePoint {
    pub time: Timestamp,
    pub psn: Psn,
    pub mark: Mark,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mark {
    Progress,
    #[serde(rename = "hole")]
    Gap,
    Nak,
    /// A retransmission, or a late packet.
    #[serde(rename = "rewind")]
    Retransmission,
}
