//! The labelled lines: what was seen, and how far it can be trusted.

use super::MAX_LISTED;
use crate::model::{Class, NicCounters, Pause, Snapshot, Topic};
use crate::text::page::Page;
use crate::text::{bytes, counted, duration, joined, known, listed, listed_up_to, plural, prefixed, when};
use crate::wording::{findings_on, location, monitor, tap, traffic, verdict};

const MAX_NOTES: usize = 10;
const MAX_ROWS: usize = 8;

pub fn write(snapshot: &Snapshot, page: &mut Page) {
    let findings = |topic| findings_on(snapshot, topic);
    let (notes, alerts) = (&snapshot.source.notes, &snapshot.monitor.alerts);
    let further_notes =
        counted(notes.len().saturating_sub(MAX_NOTES) as u64, "more note", "in --format json");
    let losses = Some(monitor::losses(snapshot)).filter(|losses| !losses.is_empty());
    let losses = losses.unwrap_or_else(|| monitor::NO_LOSSES.to_owned());
    page.blank_line();
    page.labelled("Source", [source(snapshot)]);
    page.labelled("Note", notes.iter().take(MAX_NOTES).cloned().chain([further_notes]));
    if snapshot.totals.packets > 0 {
        page.labelled("Traffic", traffic(snapshot));
    }
    page.labelled("Tap", tap(snapshot).into_iter().chain(findings(Topic::Capture)));
    if !snapshot.is_of_devices_only() {
        page.labelled("Taps", snapshot.taps.iter().take(MAX_ROWS).map(location::tap));
        page.labelled("Segments", location::worst_segments(snapshot).take(MAX_ROWS).map(location::segment));
        page.labelled("sFlow", [location::sflow(&snapshot.sflow)]);
        page.labelled("Drops", snapshot.drop_reports.iter().take(MAX_ROWS).map(location::drop_report));
        page.labelled("Monitor", [losses].into_iter().chain(findings(Topic::Monitor)));
    }
    page.labelled("Alerts", [listed([monitor::alert_deliveries(alerts), monitor::alert_failures(alerts)])]);
    page.labelled("Congestion", congestion(snapshot).into_iter().chain(findings(Topic::Congestion)));
    page.labelled("Counters", [nic_counters(snapshot)]);
}

pub fn source(snapshot: &Snapshot) -> String {
    let interfaces = snapshot.source.interfaces.iter().map(monitor::interface);
    let ports = snapshot.devices.iter().map(|device| device.port_name().to_string());
    let names = listed_up_to(
        MAX_LISTED,
        snapshot
            .source
            .files
            .iter()
            .cloned()
            .chain(interfaces)
            .chain(snapshot.source.sflow.iter().map(|at| format!("sFlow at {at}")))
            .chain(ports),
    );
    let read = if snapshot.is_of_devices_only() {
        "counters read".to_owned()
    } else {
        plural(snapshot.totals.frames, "frame")
    };
    let span = known(snapshot.started, |started| {
        let length = duration(snapshot.time.since(started).as_secs_f64());
        format!("in {length} from {}Z", started.to_string().split('.').next().unwrap_or_default())
    });
    joined(": ", [names, joined(" ", [read, span])])
}

fn traffic(Snapshot { totals, rates, latency, capture, .. }: &Snapshot) -> [String; 3] {
    let speed = match capture.filter {
        None => traffic::speed(*rates),
        Some(filter) => when(!filter.hides_requests(), &format!("{}, inferred", traffic::speed(*rates))),
    };
    let (packets, messages) = (plural(totals.packets, "RoCE packet"), plural(totals.messages, "message"));
    let recovery = [
        verdict::cost(0, totals.resent_packets, 0.0),
        counted(totals.seq_naks, "sequence NAK", ""),
        counted(totals.rnr_naks, "RNR NAK", ""),
    ];
    [
        format!("{packets}, {messages}, {} in {}", bytes(totals.bytes), plural(totals.flows, "flow")),
        joined("; ", [speed, traffic::rtt(latency.summary)]),
        listed(recovery),
    ]
}

fn tap(snapshot: &Snapshot) -> [String; 4] {
    let capture = &snapshot.capture;
    let other = prefixed("not RoCE: ", &tap::frames_by_kind(&capture.other));
    let malformed = prefixed("malformed: ", &tap::frames_by_kind(&capture.malformed));
    [
        joined("; ", [tap::quality(snapshot), other, malformed]),
        prefixed("ERSPAN ", &listed_up_to(MAX_LISTED, capture.erspan.iter().map(tap::erspan))),
        prefixed("ICRC: ", &known(capture.icrc, tap::icrc)),
        prefixed("one direction only: ", &listed_up_to(MAX_LISTED, tap::one_way(capture))),
    ]
}

fn congestion(Snapshot { totals, congestion, .. }: &Snapshot) -> [String; 4] {
    let signs = traffic::congestion(totals.ce_packets, totals.cnps, totals.pause_frames);
    let class = |class: &Class| {
        let load =
            [plural(class.flows, "flow"), bytes(class.bytes), counted(class.ce_packets, "CE mark", "")];
        format!("{} ({})", traffic::class_name(class), listed(load))
    };
    let pause = |pause: &Pause| {
        let what = pause.priority.map_or("the link".to_owned(), |priority| format!("priority {priority}"));
        let time = when(pause.paused_s > 0.0, &format!(" for {} in all", duration(pause.paused_s)));
        format!("{} paused {what} {}{time}", pause.sender, plural(pause.pauses, "time"))
    };
    let is_notable = !signs.is_empty() || congestion.classes.len() > 1;
    let classes = listed_up_to(MAX_LISTED, congestion.classes.iter().filter(|_| is_notable).map(class));
    [
        signs,
        classes,
        listed_up_to(MAX_LISTED, congestion.pauses.iter().map(pause)),
        joined("; ", congestion.switch_ports.iter().take(MAX_LISTED).map(location::switch_pauses)),
    ]
}

/// Summed over the listed flows; the JSON report and CSV have each flow's own.
fn nic_counters(snapshot: &Snapshot) -> String {
    let mut all = NicCounters::default();
    snapshot.all_flows().for_each(|flow| all += flow.trouble().nic_counters);
    traffic::nic_counters(all)
}
