use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Mac, SwitchPauses};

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
    /// For how long this sender has held any priority paused: from each pause to its resume or renewal. A pause
    /// that runs out by itself is left out, since its length depends on the link's speed.
    pub paused_s: f64,
}
