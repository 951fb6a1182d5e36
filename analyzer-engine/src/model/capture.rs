use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Address;

/// How complete the capture is. Every frame is one of: a RoCE packet, a mirror duplicate, a pause frame,
/// `filtered`, `other` or `malformed`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Capture {
    /// The share of sequenced packets that the tap delivered, as far as the wire shows. Gaps that nothing explains
    /// count against it. Null without any. What a `filter` leaves out does not count.
    pub completeness: Option<f64>,
    /// What the switch is found to let through; of several taps, the thinnest. Null on a whole mirror.
    pub filter: Option<MirrorFilter>,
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
    /// How often the capture's clock stepped back or, live, the wall clock was stepped either way.
    pub clock_steps: u64,
    /// Frames whose time was ignored, being far from that of the frames around them.
    pub absurd_timestamps: u64,
    pub erspan: Vec<ErspanSession>,
    /// Present with `--icrc`.
    pub icrc: Option<Icrc>,
}

/// The kinds of packet that a thin mirror's ACL lets through, from most to fewest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MirrorFilter {
    /// All but the Middle packets of SENDs, WRITEs and READ responses.
    NoMiddle,
    /// Only ACKs, NAKs and CNPs, and perhaps CM.
    Acks,
    /// Only NAKs and CNPs, and perhaps CM.
    Naks,
}

impl MirrorFilter {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoMiddle => "no-middle",
            Self::Acks => "acks",
            Self::Naks => "naks",
        }
    }

    pub fn hides_requests(self) -> bool {
        self != Self::NoMiddle
    }
}

impl Capture {
    pub fn hides_requests(&self) -> bool {
        self.filter.is_some_and(MirrorFilter::hides_requests)
    }

    /// How many frames end too soon to be judged.
    pub fn too_short(&self) -> u64 {
        self.truncated_acks + self.malformed.get("cut-inside-headers").unwrap_or(&0)
    }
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
