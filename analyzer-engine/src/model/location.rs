use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Address, MirrorFilter, Name, Rates};

/// One of several places at which the same packets were seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tap {
    /// As `--tap` gave it, or else that of its first file, its interface or its ERSPAN session.
    pub name: String,
    /// The RoCE packets that it delivered. Null for interfaces and ERSPAN sessions.
    pub packets: Option<u64>,
    /// As `capture.filter`.
    pub filter: Option<MirrorFilter>,
    /// How far its clock is ahead of the report's, where its packets first matched another tap's.
    pub clock_offset_s: f64,
    /// How much faster its clock runs than the report's.
    pub clock_drift_ppm: f64,
}

/// The part of the fabric from one tap to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Segment {
    /// Upstream first.
    pub between: [String; 2],
    /// Seen at the first tap, on their way to the second. Null for interfaces and ERSPAN sessions.
    pub packets: Option<u64>,
    /// Seen at the first tap and not after it. The second's mirror may have dropped them.
    pub missing: u64,
    /// Of those, the ones that the receiver asked for again, so that the network lost them.
    pub lost: u64,
    /// `lost` over `packets`.
    pub loss_rate: Option<f64>,
    /// The mean. Where packets cross in one direction only, their least delay cannot be told from the clocks'
    /// offset, and is left out.
    pub delay_s: Option<f64>,
    pub max_delay_s: Option<f64>,
}

/// Where a switch says that it dropped a packet, and why.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DropSite {
    /// The address of its sFlow agent, or the source of its ERSPAN session.
    pub switch: Address,
    /// What the workers file calls it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub switch_name: Option<Name>,
    /// The interface index of the egress port if the switch names one, and else of the ingress port.
    pub port: Option<u32>,
    /// sFlow's name for it, such as `no-buffer`, `acl` or `ttl-exceeded`.
    pub reason: String,
}

/// The RoCE packets that one port of a switch has reported dropping for one reason. Switches limit the rate of
/// such reports, so they may have dropped more.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DropReport {
    #[serde(flatten)]
    pub site: DropSite,
    pub packets: u64,
    /// Whose packets they were, most first. At most 16.
    pub senders: Vec<Name>,
    pub receivers: Vec<Name>,
}

/// What has come by sFlow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sflow {
    pub datagrams: u64,
    /// Of those, the ones that are not sFlow version 5, or are cut short. The samples before the cut count.
    pub bad_datagrams: u64,
    pub flow_samples: u64,
    /// Flow samples that hold a RoCE packet.
    pub roce_samples: u64,
    pub counter_samples: u64,
    /// Drop notifications, of RoCE or not.
    pub discards: u64,
    /// Not counted, because the table of estimates or of PFC ports was full. A flow sample counts for each of its ends.
    pub samples_omitted: u64,
}

/// A worker's traffic as sFlow's samples suggest it, by the switch that sees most of it. It is never sequenced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Estimate {
    /// The error is about one over the square root of this.
    pub samples: u64,
    pub packets: u64,
    pub bytes: u64,
    /// Over the last one or two minutes while running. Samples show neither goodput nor messages.
    pub rates: Rates,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Estimates {
    pub sent: Estimate,
    pub received: Estimate,
}

/// What a switch port's PFC counters rose by, as its sFlow agent reports them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SwitchPauses {
    pub switch: Address,
    /// Its interface index.
    pub port: u32,
    pub port_name: Option<String>,
    pub sent: u64,
    pub received: u64,
    pub paused_s: f64,
    pub storms: u64,
}
