//! How rocemon itself is doing: where it listens, what it missed, and what became of its alerts.

use crate::alert::{Failure, failures};
use crate::model::{AlertCounters, Interface, Snapshot};
use crate::text::{counted, listed, when};

/// `eth1 (native XDP, 2 outages)`.
pub fn interface(interface: &Interface) -> String {
    let state = [
        interface.mode.as_deref().unwrap_or("absent").to_owned(),
        when(interface.mode.is_some() && !interface.up, "down"),
        counted(interface.outages, "outage", ""),
    ];
    format!("{} ({})", interface.name, listed(state))
}

/// Everything that rocemon missed, through no fault of the tap or the fabric.
pub fn losses(Snapshot { monitor, source, .. }: &Snapshot) -> String {
    listed([
        counted(monitor.signals_dropped, "signal", "lost (ring buffer full)"),
        counted(monitor.untracked_packets, "packet", "not analysed (flow table full)"),
        counted(monitor.device_drops, "frame", "dropped by the device"),
        counted(monitor.contended_packets, "packet", "not sequenced (flow busy on another CPU)"),
        counted(monitor.connections_dropped, "connection set-up", "forgotten"),
        counted(monitor.holes_settled_early, "PSN gap", "judged early"),
        counted(source.interfaces.iter().map(|interface| interface.outages).sum(), "outage", ""),
        counted(monitor.store.dropped, "record", "not stored"),
        counted(monitor.store.failures, "write", "to the store failed"),
        when(monitor.messages_may_be_short, "message counts may be too low"),
    ])
}

/// Said in place of [`losses`] when there are none.
pub const NO_LOSSES: &str = "missed nothing";

pub fn alert_deliveries(alerts: &AlertCounters) -> String {
    listed([
        counted(alerts.hook_runs, "hook run", ""),
        counted(alerts.webhook_deliveries, "webhook post", ""),
        counted(alerts.recordings, "recording", ""),
        counted(alerts.folded, "alert", "folded into later ones"),
    ])
}

/// `3 hooks failed, 1 event not written`. Empty if nothing failed.
pub fn alert_failures(counters: &AlertCounters) -> String {
    listed(failures(counters).map(|(failure, count)| {
        let (noun, outcome) = match failure {
            Failure::Hook => ("hook", "failed"),
            Failure::HookTimeout => ("hook", "timed out"),
            Failure::Webhook => ("webhook post", "failed"),
            Failure::QueueFull => ("alert", "not delivered"),
            Failure::Events => ("event", "not written"),
            Failure::Recording => ("recording", "not written"),
        };
        counted(count, noun, outcome)
    }))
}
