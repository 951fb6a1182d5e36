//! Taps, segments, and what switches report of themselves.

use crate::model::{
    Address, DropReport, DropSite, Estimate, Incident, Label, Mac, Name, Segment, Sflow, Snapshot,
    SwitchPauses, Tap,
};
use crate::text::{
    bit_rate, count, counted, duration, joined, known, listed, listed_up_to, loss_rate, plural, tallied, when,
};

/// `leaf 3`.
pub fn label(label: &Label) -> String {
    format!("{} {}", label.name, label.value)
}

/// By the name that the workers file gives it, if any.
pub fn switch_port(switch: Address, name: Option<&Name>, port: Option<u32>) -> String {
    let switch = name.map_or_else(|| switch.to_string(), ToString::to_string);
    format!("switch {switch}{}", known(port, |port| format!(" port {port}")))
}

pub fn switch_at(mac: Mac, name: Option<&Name>) -> String {
    name.map_or_else(|| format!("the switch {mac}"), |name| format!("the switch {name} ({mac})"))
}

/// `switch 10.9.0.1 port 9 (no-buffer)`.
pub fn drop_site(site: &DropSite) -> String {
    switch_port(site.switch, site.switch_name.as_ref(), site.port)
        + &when(site.reason != "unknown", &format!(" ({})", site.reason))
}

pub fn drop_report(report: &DropReport) -> String {
    let [senders, receivers] = [&report.senders, &report.receivers].map(|names| listed_up_to(2, names));
    format!(
        "S{} dropped {} from {senders} to {receivers}",
        &drop_site(&report.site)[1..],
        plural(report.packets, "packet")
    )
}

/// Where further taps or a switch place an incident, as sentences. Empty if none does.
pub fn of_incident(incident: &Incident) -> String {
    let between =
        known(incident.between.as_ref(), |[first, second]| format!("Seen at {first} and not at {second}."));
    joined(
        " ",
        [between, known(incident.dropped_at.as_deref(), |site| format!("Dropped by {}.", drop_site(site)))],
    )
}

pub fn tap(tap: &Tap) -> String {
    let way = if tap.clock_offset_s < 0.0 { "behind" } else { "ahead" };
    let details = listed([
        known(tap.packets, |packets| plural(packets, "packet")),
        when(tap.clock_offset_s != 0.0, &format!("clock {} {way}", duration(tap.clock_offset_s.abs()))),
        when(tap.clock_drift_ppm.abs() >= 0.05, &format!("drift {:+.1} ppm", tap.clock_drift_ppm)),
    ]);
    joined(": ", [tap.name.clone(), details])
}

/// The one that loses most comes first.
pub fn worst_segments(snapshot: &Snapshot) -> impl Iterator<Item = &Segment> {
    let mut segments = Vec::from_iter(&snapshot.segments);
    segments.sort_by_key(|segment| std::cmp::Reverse((segment.lost, segment.packets)));
    segments.into_iter()
}

/// `about 12.4 Gb/s`; empty without samples.
pub fn estimated_rate(estimate: Option<Estimate>) -> String {
    let rate = estimate.map(|it| f64::from(it.rates.bytes_per_s)).filter(|&rate| rate > 0.0);
    known(rate, |rate| format!("about {}", bit_rate(rate)))
}

pub fn segment(segment: &Segment) -> String {
    let [first, second] = &segment.between;
    let rate = known(segment.loss_rate.filter(|&rate| rate > 0.0), |rate| format!(" ({})", loss_rate(rate)));
    let delay = |(mean, max)| format!("delay {}, at most {}", duration(mean), duration(max));
    let details = listed([
        known(segment.packets, |packets| plural(packets, "packet")),
        format!("{} lost{rate}", count(segment.lost)),
        tallied(segment.missing.saturating_sub(segment.lost), "missing with no NAK"),
        known(segment.delay_s.zip(segment.max_delay_s), delay),
    ]);
    format!("{first} to {second}: {details}")
}

/// Empty if no datagram has come.
pub fn sflow(sflow: &Sflow) -> String {
    let samples =
        counted(sflow.flow_samples, "flow sample", &format!("({} RoCE)", count(sflow.roce_samples)));
    listed([
        counted(sflow.datagrams, "datagram", ""),
        tallied(sflow.bad_datagrams, "bad"),
        samples,
        counted(sflow.counter_samples, "counter sample", ""),
        counted(sflow.discards, "drop notification", ""),
        counted(sflow.samples_omitted, "sample", "left out (table full)"),
    ])
}

pub fn switch_pauses(port: &SwitchPauses) -> String {
    let name = known(port.port_name.as_ref(), |name| format!(" ({name})"));
    let details = listed([
        when(port.paused_s > 0.0, &format!("paused for {}", duration(port.paused_s))),
        counted(port.sent, "PFC frame", "sent"),
        counted(port.received, "PFC frame", "received"),
        counted(port.storms, "storm", ""),
    ]);
    format!("{}{name}: {details}", switch_port(port.switch, None, Some(port.port)))
}
