//! A run as a whole: its source, its traffic, its tap and its congestion.

use super::{MAX_LISTED, location, monitor, tap, traffic, verdict};
use crate::model::{Class, NicCounters, Pause, Snapshot};
use crate::text::{bytes, counted, duration, joined, known, listed, listed_up_to, plural, prefixed, when};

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
            .chain(ports)
            .chain(snapshot.source.store.clone().filter(|_| snapshot.collectors.is_some())),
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

pub fn traffic(Snapshot { totals, rates, latency, capture, .. }: &Snapshot) -> [String; 3] {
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

pub fn tap(snapshot: &Snapshot) -> [String; 4] {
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

pub fn congestion(Snapshot { totals, congestion, .. }: &Snapshot) -> [String; 4] {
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
pub fn nic_counters(snapshot: &Snapshot) -> String {
    let mut all = NicCounters::default();
    snapshot.all_flows().for_each(|flow| all += flow.trouble().nic_counters);
    traffic::nic_counters(all)
}
