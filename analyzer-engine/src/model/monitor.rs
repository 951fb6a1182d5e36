use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    pub store: StoreCounters,
}

/// A record is an interval of evidence, an incident, or the state of a diagnosis or a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StoreCounters {
    pub written: u64,
    pub waiting: u64,
    /// Never stored, because incidents came too fast, the queue was full or the run ended.
    pub dropped: u64,
    /// Tries to write that failed.
    pub failures: u64,
    /// Rows that a fleet has read, and that made no sense.
    pub skipped: u64,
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
