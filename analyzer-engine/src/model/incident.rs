use std::borrow::Cow;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use super::{
    Address, DropSite, Explanation, FlowId, IncidentDevice, Labels, LazySentences, Name, Psn, Qpn, Seen,
    Sentences, Timestamp,
};

/// One cause and all that followed from it. `src` sent the harmed data and `dst` should have got it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Incident {
    /// Counts up in order of settling: in a replay from 1, and live from the microseconds since 1970 at the start, so
    /// that none comes again after a restart. 0 while pending.
    pub id: u64,
    pub kind: Kind,
    /// The rule that gave this verdict, as `docs/verdicts.md` names it.
    pub rule: Cow<'static, str>,
    pub severity: Severity,
    /// Of a `loss`, when the wire shows it.
    #[serde(rename = "where")]
    pub side: Option<Side>,
    /// The two taps between which the packets were lost, upstream first.
    pub between: Option<[String; 2]>,
    /// Where a switch has reported dropping one of its packets.
    pub dropped_at: Option<Arc<DropSite>>,
    /// The diagnosis that accounts for it. An event may be written before there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Explanation>,
    /// What lies behind it, when the wire shows that.
    pub cause: Option<Cause>,
    pub time: Timestamp,
    /// In a file, the frame that first showed it, counting from 1.
    pub frame: Option<u64>,
    pub flow: Option<FlowId>,
    pub src: Address,
    pub dst: Address,
    /// On `dst`. Null when only the responses to the flow were seen.
    pub qpn: Option<Qpn>,
    /// On `src`: the QPN that the sender's error log names.
    pub peer_qpn: Option<Qpn>,
    pub vni: Option<u32>,
    pub worker: Name,
    pub peer_worker: Name,
    /// Of `worker`, as they were when the incident was settled.
    pub labels: Arc<Labels>,
    pub peer_labels: Arc<Labels>,
    pub seen: Arc<Seen>,
    /// Present if one of this host's RDMA devices showed it, and not a tap. The other end is then often `::`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<Box<IncidentDevice>>,
    pub udp_source_port: Option<u16>,
    /// The first PSN concerned.
    pub psn: Psn,
    /// How many PSNs were skipped; 0 where no gap was seen.
    pub missing: u32,
    pub naks: u32,
    /// How many times the sender began a retransmission.
    pub rewinds: u32,
    pub resent_packets: u64,
    pub resent_bytes: u64,
    pub time_lost_s: f64,
    /// The completion status of a `fatal-nak`, such as `REM_ACCESS_ERR`, or of an `rnr` whose retries ran out.
    pub status: Option<String>,
    /// The reject code of `rejected`.
    pub reason: Option<u16>,
    /// The monitor lost something that could have changed this verdict.
    pub uncertain: bool,
    #[serde(flatten)]
    #[schemars(with = "Sentences")]
    pub sentences: LazySentences,
}

impl Incident {
    /// Whether it shows that the network dropped a packet. What a mirror dropped never does.
    pub fn is_network_fault(&self) -> bool {
        self.severity > Severity::Info
            && match self.kind {
                Kind::Loss => true,
                Kind::Gap => self.between.is_some(),
                Kind::Timeout | Kind::Stall => {
                    matches!(self.cause, None | Some(Cause::Path | Cause::PeerSilent))
                }
                _ => false,
            }
    }

    /// False where `psn` is 0 only because no one packet is meant.
    pub fn has_psn(&self) -> bool {
        self.device.is_none() && self.kind != Kind::Hang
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
pub enum Kind {
    Loss,
    Reorder,
    CaptureLoss,
    #[default]
    Gap,
    Timeout,
    Stall,
    Rnr,
    FatalNak,
    Rejected,
    Protocol,
    ConnectTimeout,
    PauseStorm,
    Hang,
    PortDown,
    QpError,
    NicError,
}

impl Kind {
    pub fn is_violation(self) -> bool {
        matches!(self, Self::Gap | Self::Loss | Self::Reorder | Self::Timeout | Self::Stall | Self::Protocol)
    }

    /// What people read; `Display` is what programs read.
    pub fn label(self) -> String {
        if self == Self::CaptureLoss { "mirror missed".to_owned() } else { self.to_string() }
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
pub enum Severity {
    Info,
    #[default]
    Warning,
    Critical,
}

#[derive(
    Clone,
    Copy,
    Debug,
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
pub enum Side {
    BeforeTap,
    AfterTap,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Cause {
    /// Of a `stall`: the peer has sent nothing to anyone since.
    PeerSilent,
    /// Of a `stall`: the peer is heard otherwise.
    Path,
    /// Of a `stall`: only large packets fail. Of `protocol`: the two ends have different path MTUs.
    Mtu,
    /// Of a `stall`: the receiver expects a PSN that the sender never used.
    PsnMismatch,
    /// Of a `timeout`: the first copy was answered.
    Spurious,
    /// Of a `loss`: a switch cut the packet's payload off.
    Trimmed,
}
