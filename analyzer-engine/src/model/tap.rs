use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Address, Mac, SwitchPauses};

/// How complete the capture is. Every frame is one of: a RoCE packet, a mirror duplicate, a pause frame,
/// `filtered`, `other` or `malformed`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Capture {
    /// The share of sequenced packets that the tap delivered, as far as the wire shows. Gaps that nothing explains
    /// count against it. Null without any.
    pub completeness: Option<f64>,
    /// PSNs that reached their receiver and not the tap.
    pub missed_psns: u64,
    /// RoCE packets truncated by the switch or a snapshot length; harmless to the analysis.
    pub truncated_packets: u64,
    /// Left out by a filter, or from the `--drop-session`.
    pub filtered: u64,
    /// Frames that are not RoCE: `tcp`, `tcp-setup` (port 18515), `udp`, `sflow`, `ip`, `fragment`, `non-ip`,
    /// `unknown-link`, `tunnel-too-deep`. Zeros are absent.
    pub other: BTreeMap<String, u64>,
    /// By reason. Zeros are absent.
    pub malformed: BTreeMap<String, u64>,
    /// Reliable traffic is seen from the first address to the second and none back. At most 256.
    pub one_way: Vec<[Address; 2]>,
    /// The mirror seems to keep one packet in this many, so PSN gaps are counted but not judged.
    pub sampled_one_in: Option<u32>,
    pub unjudged_holes: u64,
    /// Sequence NAKs for requests that this tap does not show, as on a spine. They raise no incident.
    pub unmatched_naks: u64,
    /// Packets that are counted and not sequenced, by transport: `mrc`, `dc`, `ultra-ethernet`, `unknown-opcode`.
    pub not_sequenced: BTreeMap<String, u64>,
    /// Present when there is MRC traffic.
    pub mrc: Option<Mrc>,
    /// Frames with a header that rocemon does not enter, by its name, such as `GRE protocol 0x1234`.
    pub unknown_encapsulations: BTreeMap<String, u64>,
    /// Responses that were truncated before the byte that tells an ACK from a NAK.
    pub truncated_acks: u64,
    /// How often the capture's clock stepped back.
    pub clock_steps: u64,
    /// Frames whose time was ignored, being far from that of the frames around them.
    pub absurd_timestamps: u64,
    pub erspan: Vec<ErspanSession>,
    /// Present with `--icrc`.
    pub icrc: Option<Icrc>,
}

/// What MRC's own headers say of its trouble.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Mrc {
    pub retransmissions: u64,
    /// By reason: `trimmed`, `no-bitmap`, `no-buffer`, `no-resource`, `outside-window`, `other`.
    pub nacks: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ErspanSession {
    pub source: Address,
    pub session: u16,
    pub frames: u64,
    /// Gaps in its sequence numbers: frames lost between the switch and here.
    pub missed: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Icrc {
    pub good: u64,
    pub bad: u64,
    /// Truncated, so neither.
    pub unverifiable: u64,
}

/// What rocemon itself lost or could not do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Monitor {
    pub flows_tracked: u64,
    pub flow_capacity: u64,
    pub flows_expired: u64,
    /// Counted in the totals but not analysed, because the flow table was full.
    pub untracked_packets: u64,
    /// Counted but not sequenced, because another CPU held their flow for too long.
    pub contended_packets: u64,
    pub signals: u64,
    /// Lost because the ring buffer was full.
    pub signals_dropped: u64,
    /// Set-up messages and connections dropped to keep memory bounded.
    pub connections_dropped: u64,
    /// PSN gaps settled before their wait was over, to keep memory bounded.
    pub holes_settled_early: u64,
    /// A flow had more open PSN gaps than its slot remembers, so `messages` may fall short.
    pub messages_may_be_short: bool,
    /// Packets were overtaken by more than 1,536 others, so `messages` and `resent_packets` are not exact.
    pub reordering_too_deep: bool,
    /// Frames the devices dropped before the probe ran.
    pub device_drops: u64,
    pub alerts: AlertCounters,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AlertCounters {
    pub raised: u64,
    /// Held back by the rate limit, and reported as a count in a later alert.
    pub folded: u64,
    pub hook_runs: u64,
    pub hook_failures: u64,
    pub hook_timeouts: u64,
    pub webhook_deliveries: u64,
    pub webhook_failures: u64,
    /// Not delivered because a queue was full.
    pub dropped: u64,
    pub event_write_failures: u64,
    pub recordings: u64,
    pub recording_failures: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Congestion {
    /// Data traffic by DSCP and VLAN priority, most bytes first.
    pub classes: Vec<Class>,
    pub pauses: Vec<Pause>,
    /// From sFlow's PFC counters, the longest paused first.
    pub switch_ports: Vec<SwitchPauses>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Class {
    pub dscp: u8,
    pub priority: Option<u8>,
    pub flows: u64,
    pub bytes: u64,
    pub ce_packets: u64,
    /// Flows whose packets are not ECN-capable.
    pub flows_without_ecn: u64,
}

/// Pause frames of one sender for one priority; a null priority pauses the whole link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Pause {
    pub sender: Mac,
    pub priority: Option<u8>,
    pub pauses: u64,
    pub resumes: u64,
    /// For how long this sender has held any priority paused: from each pause to its resume, and in storms. A pause
    /// that runs out by itself is left out, since its length depends on the link's speed.
    pub paused_s: f64,
}
