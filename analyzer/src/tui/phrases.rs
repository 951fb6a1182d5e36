//! Facts in words, for the several places that tell them.

use std::collections::BTreeMap;

use crate::model::{AlertCounters, Latency, Monitor, Rates, Seen, Traffic};
use crate::text;

/// A list of facts, without those that are absent.
pub fn listed(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// `3 holes`, unless there are none.
pub fn some(count: u64, noun: &str) -> Option<String> {
    (count > 0).then(|| text::plural(count, noun))
}

pub fn traffic(traffic: &Traffic) -> String {
    let Rates { bytes_per_s, goodput_bytes_per_s, .. } = traffic.rates;
    listed([
        Some(text::plural(traffic.packets, "packet")),
        Some(text::plural(traffic.messages, "message")),
        Some(text::bytes(traffic.bytes)),
        (bytes_per_s > 0.0).then(|| {
            let [all, good] = [bytes_per_s, goodput_bytes_per_s].map(|rate| text::bit_rate(rate.into()));
            format!("{all} (goodput {good})")
        }),
    ])
}

pub fn cost(resent_packets: u64, time_lost_s: f64) -> Option<String> {
    let parts = [
        some(resent_packets, "packet").map(|packets| packets + " resent"),
        (time_lost_s > 0.0).then(|| text::duration(time_lost_s) + " lost"),
    ];
    Some(listed(parts)).filter(|cost| !cost.is_empty())
}

pub fn path(latency: Option<Latency>, ce_packets: u64, cnps: u64, capture_losses: u64) -> String {
    let latency = latency.map(|Latency { median_us, p99_us, .. }| {
        format!("ACK latency {} median, {} p99", text::micros(median_us), text::micros(p99_us))
    });
    let missed = some(capture_losses, "hole").map(|holes| holes + " only in the mirror");
    listed([latency, some(ce_packets, "CE mark"), some(cnps, "CNP"), missed])
}

/// Where it was seen, for tracing its path.
pub fn seen(seen: &Seen, udp_source_port: Option<u16>, vni: Option<u32>) -> String {
    listed([
        seen.priority.map(|priority| format!("priority {priority}")),
        seen.vlan.map(|vlan| format!("VLAN {vlan}")),
        vni.map(|vni| format!("VNI {vni}")),
        udp_source_port.map(|port| format!("UDP port {port}")),
        seen.erspan_source.map(|source| format!("mirrored by {source}")),
        seen.erspan_session.map(|session| format!("ERSPAN session {session}")),
        seen.interface.as_ref().map(|interface| format!("on {interface}")),
    ])
}

pub fn tally(counts: &BTreeMap<String, u64>) -> String {
    listed(counts.iter().map(|(what, &count)| Some(format!("{} {what}", text::count(count)))))
}

/// Each reads on from "monitor lost".
pub fn monitor_losses(monitor: &Monitor) -> Vec<String> {
    let losses = [
        (monitor.signals_dropped, "signal", "ring full"),
        (monitor.untracked_packets, "packet", "table full"),
        (monitor.device_drops, "frame", "device drops"),
        (monitor.contended_packets, "packet", "flow busy"),
        (monitor.connections_dropped, "connection", "too many"),
        (monitor.holes_settled_early, "verdict", "too many holes"),
    ];
    losses
        .iter()
        .filter_map(|&(count, noun, cause)| Some(format!("{} ({cause})", some(count, noun)?)))
        .collect()
}

pub fn alert_failures(alerts: &AlertCounters) -> [(u64, &'static str); 6] {
    [
        (alerts.hook_failures, "failed hook"),
        (alerts.hook_timeouts, "hung hook"),
        (alerts.webhook_failures, "failed webhook post"),
        (alerts.dropped, "dropped alert"),
        (alerts.event_write_failures, "unwritten event"),
        (alerts.recording_failures, "failed recording"),
    ]
}
