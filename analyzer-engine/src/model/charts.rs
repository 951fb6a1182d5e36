use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TracePoint;

/// A part of the run. Its times count from `started`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Interval {
    pub start_s: f64,
    pub end_s: f64,
    /// Of the flows in the table.
    pub bytes: u64,
    /// Incidents of kind `loss` that began in it.
    pub losses: u64,
    /// Of other kinds, and of severity `warning` or worse.
    pub other_incidents: u64,
}

/// The PSNs of an incident's flow, around its time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct IncidentTrace {
    /// Its `id`.
    pub incident: u64,
    /// Oldest first. Empty if its signals had been pushed out by the time of its verdict.
    pub trace: Vec<TracePoint>,
}
