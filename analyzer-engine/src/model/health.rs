use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Timestamp;

/// The answer to "is it well, and if not, who and why". Live it judges the last minute; in replay, everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Health {
    pub status: Status,
    /// One line. With no traffic it says what was seen instead, and why that may be.
    pub headline: String,
    /// The tap or the monitor saw too little, so there may be faults besides any that were found.
    pub incomplete: bool,
    /// Further observations, most important first. None of them is an alert.
    pub findings: Vec<Finding>,
    /// Present when traffic has ceased.
    pub stop: Option<Stop>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// No RoCE has been seen.
    #[default]
    NoTraffic,
    Healthy,
    /// No fault was found, but the tap or the monitor saw too little to vouch for the fabric.
    Unsure,
    /// Traffic ceased without an orderly close.
    Stopped,
    Degraded,
    Critical,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub topic: Topic,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    /// Workers that are quiet, and how a job stopped.
    Job,
    /// How complete the tap is.
    Capture,
    /// What rocemon itself missed.
    Monitor,
    Congestion,
    /// This host's RDMA devices.
    Device,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Stop {
    pub time: Timestamp,
    /// The worker that stopped sending clearly before the others.
    pub first_quiet: Option<String>,
    /// Workers that retransmit and get no response.
    pub retrying: Vec<String>,
}
