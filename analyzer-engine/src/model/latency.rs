use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// From a sampled request to its acknowledgement, at the tap: the round trip beyond the tap only.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Latency {
    pub samples: u32,
    pub median_us: f32,
    pub p99_us: f32,
}

/// Every latency sample so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Histogram {
    pub summary: Option<Latency>,
    pub sum_s: f64,
    /// Fixed, rising bounds; the last bucket also holds everything above its bound. Not cumulative.
    pub buckets: Vec<Bucket>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bucket {
    pub up_to_s: f64,
    pub count: u64,
}
