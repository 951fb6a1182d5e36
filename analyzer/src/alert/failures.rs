//! The ways in which a delivery can fail, with their counters and metric labels.

use strum::VariantArray;

use crate::model::AlertCounters;

/// As a string, each is the `cause` label of `rocemon_alert_failures_total`.
#[derive(Clone, Copy, strum::Display, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Failure {
    Hook,
    HookTimeout,
    Webhook,
    QueueFull,
    Events,
    Recording,
}

impl Failure {
    pub(super) fn counter(self, counters: &mut AlertCounters) -> &mut u64 {
        match self {
            Self::Hook => &mut counters.hook_failures,
            Self::HookTimeout => &mut counters.hook_timeouts,
            Self::Webhook => &mut counters.webhook_failures,
            Self::QueueFull => &mut counters.dropped,
            Self::Events => &mut counters.event_write_failures,
            Self::Recording => &mut counters.recording_failures,
        }
    }
}

/// Every kind of failure with its count, zeros included.
pub fn failures(&(mut counters): &AlertCounters) -> impl Iterator<Item = (Failure, u64)> + use<> {
    Failure::VARIANTS.iter().map(move |&failure| (failure, *failure.counter(&mut counters)))
}
