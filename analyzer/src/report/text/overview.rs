//! The labelled lines: what was seen, and how far it can be trusted.

use std::collections::BTreeMap;

use super::page::{Page, counted, first_few, joined, known};
use crate::model::{Class, Interface, NicCounters, Pause, Snapshot, Topic};
use crate::text::{bit_rate, bytes, count, duration, micros, percent, plural};

const MOST_NOTES: usize = 10;

fn findings_on(snapshot: &Snapshot, topic: Topic) -> impl Iterator<Item = String> {
    let on_topic = snapshot.health.findings.iter().filter(move |finding| finding.topic == topic);
    on_topic.map(|finding| finding.text.clone())
}

/// Stragglers, and how the job stopped.
pub fn write_job(snapshot: &Snapshot, page: &mut Page) {
    page.gap();
    page.labelled("Job", findings_on(snapshot, Topic::Job));
}

pub fn write(snapshot: &Snapshot, page: &mut Page) {
    let findings = |topic| findings_on(snapshot, topic);
    let notes = &snapshot.source.notes;
    let further_notes =
        counted(notes.len().saturating_sub(MOST_NOTES) as u64, "more note", "in --format json");
    page.gap();
    page.labelled("Source", [source(snapshot)]);
    page.labelled("Note", notes.iter().take(MOST_NOTES).cloned().chain([further_notes]));
    page.labelled("Traffic", traffic(snapshot));
    page.labelled("Tap", tap(snapshot).into_iter().chain(findings(Topic::Capture)));
    page.labelled("Monitor", [monitor(snapshot)].into_iter().chain(findings(Topic::Monitor)));
    page.labelled("Alerts", [alerts(snapshot)]);
    page.labelled("Congestion", congestion(snapshot).into_iter().chain(findings(Topic::Congestion)));
    page.labelled("Counters", [nic_counters(snapshot)]);
}

fn source(snapshot: &Snapshot) -> String {
    let interface = |interface: &Interface| {
        let mode = interface.mode.clone().unwrap_or_else(|| "absent".to_owned());
        format!("{} ({})", interface.name, joined(", ", [mode, counted(interface.outages, "outage", "")]))
    };
    let source = &snapshot.source;
    let names = first_few(source.files.iter().cloned().chain(source.interfaces.iter().map(interface)));
    let span = known(snapshot.started, |started| {
        let length = duration(snapshot.time.since(started).as_secs_f64());
        format!("in {length} from {}Z", started.to_string().split('.').next().unwrap_or_default())
    });
    joined(": ", [names, joined(" ", [plural(snapshot.totals.frames, "frame"), span])])
}

fn traffic(snapshot: &Snapshot) -> Vec<String> {
    let Snapshot { totals, rates, .. } = snapshot;
    if totals.packets == 0 {
        return Vec::new();
    }
    let (packets, messages) = (plural(totals.packets, "RoCE packet"), plural(totals.messages, "message"));
    let volume =
        format!("{packets}, {messages}, {} in {}", bytes(totals.bytes), plural(totals.flows, "flow"));
    let speed = known(Some(rates).filter(|rates| rates.bytes_per_s > 0.0), |rates| {
        let goodput = bit_rate(rates.goodput_bytes_per_s.into());
        format!("{}, goodput {goodput}", bit_rate(rates.bytes_per_s.into()))
    });
    let latency = known(snapshot.latency.summary, |latency| {
        format!("ACK in {} (p99 {})", micros(latency.median_us), micros(latency.p99_us))
    });
    let recovery = [
        counted(totals.resent_packets, "packet", "resent"),
        counted(totals.seq_naks, "sequence NAK", ""),
        counted(totals.rnr_naks, "RNR NAK", ""),
    ];
    vec![volume, joined("; ", [speed, latency]), joined(", ", recovery)]
}

fn tap(snapshot: &Snapshot) -> [String; 4] {
    let capture = &snapshot.capture;
    let fidelity = [
        known(capture.completeness, |share| format!("{} complete", percent(share))),
        counted(capture.missed_psns, "PSN", "missed"),
        counted(capture.unjudged_holes, "hole", "not judged"),
        counted(capture.truncated_packets, "packet", "truncated"),
        counted(snapshot.totals.mirror_duplicates, "mirror duplicate", "removed"),
        counted(capture.filtered, "frame", "filtered out"),
    ];
    let by_reason = |what, counts: &BTreeMap<String, u64>| {
        let counts =
            joined(", ", counts.iter().map(|(reason, &frames)| format!("{} {reason}", count(frames))));
        if counts.is_empty() { counts } else { format!("{what}: {counts}") }
    };
    let others = [by_reason("not RoCE", &capture.other), by_reason("malformed", &capture.malformed)];
    let erspan = capture.erspan.iter().map(|session| {
        let frames =
            [plural(session.frames, "frame"), counted(session.missed, "frame", "lost on the way here")];
        format!("ERSPAN {} session {} ({})", session.source, session.session, joined(", ", frames))
    });
    let one_way = first_few(capture.one_way.iter().map(|[from, to]| format!("{from} -> {to}")));
    [
        joined("; ", [joined(", ", fidelity)].into_iter().chain(others)),
        first_few(erspan),
        known(capture.icrc, |icrc| {
            let [good, bad, cut] = [icrc.good, icrc.bad, icrc.unverifiable].map(count);
            format!("ICRC: {good} good, {bad} bad, {cut} unverifiable")
        }),
        if one_way.is_empty() { one_way } else { format!("one direction only: {one_way}") },
    ]
}

fn monitor(snapshot: &Snapshot) -> String {
    let monitor = &snapshot.monitor;
    let losses = [
        counted(monitor.device_drops, "frame", "dropped by the device"),
        counted(monitor.untracked_packets, "packet", "not analysed (flow table full)"),
        counted(monitor.contended_packets, "packet", "not sequenced (flow busy on another CPU)"),
        counted(monitor.signals_dropped, "signal", "lost (ring buffer full)"),
        counted(monitor.connections_dropped, "connection set-up", "forgotten"),
        counted(monitor.holes_settled_early, "hole", "settled early"),
        counted(snapshot.source.interfaces.iter().map(|interface| interface.outages).sum(), "outage", ""),
        if monitor.messages_may_be_short {
            "message counts may fall short".to_owned()
        } else {
            String::new()
        },
    ];
    let losses = joined("; ", losses);
    if losses.is_empty() { "missed nothing".to_owned() } else { losses }
}

fn alerts(snapshot: &Snapshot) -> String {
    let alerts = &snapshot.monitor.alerts;
    let outcomes = [
        counted(alerts.hook_runs, "hook run", ""),
        counted(alerts.hook_failures, "hook failure", ""),
        counted(alerts.hook_timeouts, "hook timeout", ""),
        counted(alerts.webhook_deliveries, "webhook post", ""),
        counted(alerts.webhook_failures, "webhook failure", ""),
        counted(alerts.recordings, "recording", ""),
        counted(alerts.recording_failures, "recording failure", ""),
        counted(alerts.event_write_failures, "event", "not written"),
        counted(alerts.folded, "alert", "folded into later ones"),
        counted(alerts.dropped, "alert", "dropped"),
    ];
    joined(", ", outcomes)
}

fn congestion(snapshot: &Snapshot) -> [String; 3] {
    let Snapshot { totals, congestion, .. } = snapshot;
    let signs = joined(
        ", ",
        [
            counted(totals.ce_packets, "packet", "marked CE"),
            counted(totals.cnps, "CNP", ""),
            counted(totals.pause_frames, "pause frame", ""),
        ],
    );
    let class = |class: &Class| {
        let priority = known(class.priority, |priority| format!(" priority {priority}"));
        let load =
            [plural(class.flows, "flow"), bytes(class.bytes), counted(class.ce_packets, "CE mark", "")];
        format!("DSCP {}{priority} ({})", class.dscp, joined(", ", load))
    };
    let pause = |pause: &Pause| {
        let what = pause.priority.map_or("the link".to_owned(), |priority| format!("priority {priority}"));
        format!("{} paused {what} {}", pause.sender, plural(pause.pauses, "time"))
    };
    let is_notable = !signs.is_empty() || congestion.classes.len() > 1;
    let classes = first_few(congestion.classes.iter().filter(|_| is_notable).map(class));
    [signs, classes, first_few(congestion.pauses.iter().map(pause))]
}

/// Summed over the listed flows; the JSON report and CSV have each flow's own.
fn nic_counters(snapshot: &Snapshot) -> String {
    let mut all = NicCounters::default();
    for flow in snapshot.all_flows() {
        all += flow.trouble().nic_counters;
    }
    let sums = all.named().into_iter().filter(|&(_, sum, _)| sum > 0).map(|(name, sum, is_estimate)| {
        format!("{name} {}{}", if is_estimate { "~" } else { "" }, count(sum))
    });
    let sums = joined(", ", sums);
    if sums.contains('~') { sums + " (~ is estimated)" } else { sums }
}
