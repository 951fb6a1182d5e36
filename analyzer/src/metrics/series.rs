//! Which series there are. `docs/metrics.md` lists them, and a test holds it to that.

use std::collections::BTreeMap;
use std::fmt::{self, Result};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::registry::Registry;
use serde::Serialize;
use strum::VariantArray;

use super::Limits;
use super::page::{Labels, Page, Value, labels};
use crate::alert;
use crate::model::{
    Capture, Class, Congestion, Flow, Interface, Kind, Monitor, Severity, Snapshot, Status, Timestamp,
    Totals, Traffic, Worker, WorkerState,
};
use crate::text::{self, or_empty};

/// A series' name, its help, and how to read it from a row.
type Series<Row, V = u64> = (&'static str, &'static str, fn(&Row) -> V);

/// Nothing is kept between pages, so no series outlives its row.
pub fn render(snapshot: Snapshot, limits: Limits) -> std::result::Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("rocemon");
    registry.register_collector(Box::new(SnapshotCollector { snapshot, limits }));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}

#[derive(Debug)]
struct SnapshotCollector {
    snapshot: Snapshot,
    limits: Limits,
}

impl Collector for SnapshotCollector {
    fn encode(&self, encoder: DescriptorEncoder) -> Result {
        write(&mut Page(encoder), &self.snapshot, self.limits)
    }
}

fn write(page: &mut Page, snapshot: &Snapshot, limits: Limits) -> Result {
    process(page, snapshot)?;
    totals(page, &snapshot.totals)?;
    verdicts(page, snapshot)?;
    super::location::write(page, snapshot)?;
    page.histogram(
        "ack_latency_seconds",
        "From a sampled request to its ACK, at the tap.",
        &snapshot.latency,
    )?;
    workers(page, &snapshot.workers, limits.workers)?;
    super::collectors::write(page, snapshot.collectors.as_deref().unwrap_or_default())?;
    super::jobs::write(page, &snapshot.jobs, limits.workers)?;
    super::storage::write(page, &snapshot.storage, limits.workers)?;
    congestion(page, &snapshot.congestion)?;
    capture(page, &snapshot.capture)?;
    interfaces(page, &snapshot.source.interfaces)?;
    super::devices::write(page, &snapshot.devices)?;
    monitor(page, &snapshot.monitor)?;
    if limits.flows > 0 { flows(page, snapshot, limits.flows) } else { Ok(()) }
}

fn process(page: &mut Page, snapshot: &Snapshot) -> Result {
    page.gauges("build_info", "The version.", [(labels!("version" => env!("CARGO_PKG_VERSION")), true)])?;
    page.gauge("snapshot_timestamp_seconds", "When these values were taken.", seconds(snapshot.time))?;
    let started = snapshot.started.map(|time| (Labels::new(), seconds(time)));
    page.gauges("start_timestamp_seconds", "When the run began.", started)
}

fn totals(page: &mut Page, totals: &Totals) -> Result {
    [
        ("frames", "Frames seen, RoCE or not.", totals.frames),
        ("packets", "RoCE packets, retransmissions included.", totals.packets),
        ("bytes", "Bytes of RoCE packets, from the IP header on.", totals.bytes),
        ("goodput_bytes", "Payload bytes, each counted once.", totals.goodput_bytes),
        ("messages", "RDMA messages, each counted once.", totals.messages),
        ("resent_packets", "Retransmitted packets.", totals.resent_packets),
        ("resent_bytes", "Retransmitted bytes.", totals.resent_bytes),
        ("violations", "Incidents that are sequence violations.", totals.violations),
        ("seq_naks", "Sequence-error NAKs.", totals.seq_naks),
        ("rnr_naks", "Receiver-not-ready NAKs.", totals.rnr_naks),
        ("cnps", "Congestion notification packets.", totals.cnps),
        ("ce_packets", "Packets marked congestion experienced.", totals.ce_packets),
        ("pause_frames", "PFC and link pause frames.", totals.pause_frames),
        ("mirror_duplicates", "Second copies made by the mirror.", totals.mirror_duplicates),
        ("switchml_violations", "Packets that SwitchML's rule would discard.", totals.switchml_violations),
        ("flows_seen", "Flows ever tracked.", totals.flows),
    ]
    .into_iter()
    .try_for_each(|(name, help, count)| page.counter(name, help, count))
}

fn verdicts(page: &mut Page, snapshot: &Snapshot) -> Result {
    let kinds =
        Kind::VARIANTS.iter().map(|kind| (kind, snapshot.kinds.get(kind).copied().unwrap_or_default()));
    let by_severity = kinds.clone().flat_map(|(kind, mut total)| {
        let severities = Severity::VARIANTS.iter();
        severities
            .map(move |&severity| (labels!("kind" => kind, "severity" => severity), *total.of(severity)))
    });
    page.counters("incidents", "Settled incidents.", by_severity)?;
    let unexplained = kinds.clone().map(|(kind, total)| (labels!("kind" => kind), total.unexplained));
    page.counters(
        "unexplained_incidents",
        "Critical incidents that no diagnosis accounted for.",
        unexplained,
    )?;
    let time_lost = kinds.map(|(kind, total)| (labels!("kind" => kind), total.time_lost_s));
    page.counters("time_lost_seconds", "Time that connections spent recovering.", time_lost)?;
    page.gauge("pending_incidents", "PSN gaps and recoveries that await a verdict.", snapshot.pending_total)?;

    use Status::{Critical, Degraded, Healthy, NoTraffic, Stopped, Unsure};
    let statuses = [NoTraffic, Healthy, Unsure, Stopped, Degraded, Critical]
        .map(|status| (labels!("status" => json_name(status)), status == snapshot.health.status));
    page.gauges("health", "1 for the present verdict on the last minute.", statuses)
}

fn workers(page: &mut Page, worst_first: &[Worker], max: usize) -> Result {
    let mut workers: Vec<&Worker> = worst_first.iter().collect();
    // Quiet ones go last, so that the workers of finished jobs do not displace those of the present one.
    workers.sort_by_key(|worker| worker.state == WorkerState::Quiet);
    workers.truncate(max);
    let left_out = (worst_first.len() - workers.len()) as u64;
    page.gauge("workers_without_series", "Workers past the cap on per-worker series.", left_out)?;

    let named = || workers.iter().map(|worker| (labels!("worker" => worker.name), worker));
    let both_ways = |worker: &Worker, sent: u64, received: u64| {
        [("sent", sent), ("received", received)]
            .map(|(direction, count)| (labels!("worker" => worker.name, "direction" => direction), count))
    };
    let traffic: [Series<Traffic>; _] = [
        ("worker_packets", "RoCE packets.", |it| it.packets),
        ("worker_bytes", "Bytes of RoCE packets.", |it| it.bytes),
        ("worker_goodput_bytes", "Payload bytes, each counted once.", |it| it.goodput_bytes),
        ("worker_messages", "RDMA messages.", |it| it.messages),
    ];
    for (name, help, read) in traffic {
        let samples = workers.iter().flat_map(|it| both_ways(it, read(&it.sent), read(&it.received)));
        page.counters(name, help, samples)?;
    }
    let violations = workers.iter().flat_map(|it| both_ways(it, it.violations, it.violations_received));
    page.counters("worker_violations", "Sequence violations in its data.", violations)?;
    let faults = workers.iter().flat_map(|worker| {
        worker.faults.iter().flat_map(move |(kind, severities)| {
            severities.iter().map(move |(severity, &count)| {
                (labels!("worker" => worker.name, "kind" => kind, "severity" => severity), count)
            })
        })
    });
    page.counters("worker_faults", "Incidents in data it sent, of severity warning or worse.", faults)?;

    let counters: [Series<Worker, Value>; _] = [
        ("worker_incidents", "Incidents in data it sent.", |it| it.incidents.into()),
        ("worker_capture_losses", "PSN gaps that only the tap saw.", |it| it.capture_losses.into()),
        ("worker_resent_packets", "Packets that it retransmitted.", |it| it.resent_packets.into()),
        ("worker_time_lost_seconds", "Time its connections spent recovering.", |it| it.time_lost_s.into()),
        ("worker_ce_packets", "Its packets that were marked congestion experienced.", |it| {
            it.ce_packets.into()
        }),
        ("worker_cnps", "CNPs that told it to slow down.", |it| it.cnps.into()),
    ];
    for (name, help, read) in counters {
        page.counters(name, help, named().map(|(labels, worker)| (labels, read(worker))))?;
    }
    let gauges: [Series<Worker, Option<Value>>; _] = [
        ("worker_flows", "Tracked flows that it sends on.", |it| Some(it.flows.into())),
        ("worker_last_sent_timestamp_seconds", "When it last sent.", |it| {
            Some(seconds(it.last_sent?).into())
        }),
        ("worker_ack_latency_median_seconds", "Its median ACK latency.", |it| {
            Some((f64::from(it.latency?.median_us) / 1e6).into())
        }),
        ("worker_ack_latency_p99_seconds", "Its 99th percentile of ACK latency.", |it| {
            Some((f64::from(it.latency?.p99_us) / 1e6).into())
        }),
    ];
    for (name, help, read) in gauges {
        page.gauges(name, help, named().filter_map(|(labels, worker)| Some((labels, read(worker)?))))?;
    }
    let states =
        workers.iter().map(|it| (labels!("worker" => it.name, "state" => json_name(it.state)), true));
    page.gauges("worker_state", "Its present state.", states)?;
    let described =
        named().map(|(labels, worker)| ([labels, free_labels("label", &worker.labels)].concat(), true));
    page.gauges("worker_info", "Its labels from the workers file.", described)
}

/// The prefix keeps them apart from ours and from Prometheus's `job` and `instance`.
pub fn free_labels(prefix: &str, given: &BTreeMap<String, String>) -> Labels {
    let mut labels = BTreeMap::new();
    for (key, value) in given {
        let key = key.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        labels.entry(format!("{prefix}_{key}")).or_insert_with(|| text::safe(value).into_owned());
    }
    labels.into_iter().collect()
}

fn congestion(page: &mut Page, congestion: &Congestion) -> Result {
    let classes = |read: fn(&Class) -> u64| {
        let classes = congestion.classes.iter();
        classes.map(move |it| (labels!("dscp" => it.dscp, "priority" => or_empty(it.priority)), read(it)))
    };
    page.counters("class_bytes", "Data bytes by DSCP and VLAN priority.", classes(|it| it.bytes))?;
    page.counters("class_ce_packets", "CE marks by DSCP and VLAN priority.", classes(|it| it.ce_packets))?;
    page.gauges(
        "class_flows_without_ecn",
        "Flows that are not ECN-capable.",
        classes(|it| it.flows_without_ecn),
    )?;
    let pauses = congestion.pauses.iter().map(|it| {
        let priority = it.priority.map_or("link".to_owned(), |priority| priority.to_string());
        (labels!("sender" => it.sender, "priority" => priority), it.pauses)
    });
    page.counters("pauses", "Requests to pause a priority, or the whole link.", pauses)?;
    // Each of a sender's priorities has the time of them all.
    let mut paused = BTreeMap::new();
    for it in &congestion.pauses {
        let longest = paused.entry(labels!("sender" => it.sender)).or_insert(0.0);
        *longest = it.paused_s.max(*longest);
    }
    page.counters("paused_seconds", "Time for which the sender held its neighbour paused.", paused)
}

fn capture(page: &mut Page, capture: &Capture) -> Result {
    page.counter(
        "capture_missed_packets",
        "Packets that their receiver got and the tap did not.",
        capture.missed_psns,
    )?;
    page.counter("capture_filtered_frames", "Frames that the filters left out.", capture.filtered)?;
    let other = capture.other.iter().map(|(kind, &count)| (labels!("kind" => kind), count));
    page.counters("capture_other_frames", "Frames that are not RoCE.", other)?;
    let malformed = capture.malformed.iter().map(|(reason, &count)| (labels!("reason" => reason), count));
    page.counters("capture_malformed_frames", "Frames that could not be parsed.", malformed)?;
    let erspan =
        capture.erspan.iter().map(|it| (labels!("source" => it.source, "session" => it.session), it.missed));
    page.counters("capture_erspan_missed_frames", "Frames lost between the switch and here.", erspan)?;
    page.gauge(
        "capture_one_way_pairs",
        "Pairs of hosts seen in one direction only.",
        capture.one_way.len() as u64,
    )?;
    let one_in = u64::from(capture.sampled_one_in.unwrap_or(1));
    page.gauge(
        "capture_sampled_one_in",
        "Above 1 if the mirror samples, so that PSN gaps are not judged.",
        one_in,
    )
}

fn interfaces(page: &mut Page, interfaces: &[Interface]) -> Result {
    let each = |read: fn(&Interface) -> u64| {
        interfaces.iter().map(move |it| (labels!("interface" => it.name), read(it)))
    };
    page.gauges("interface_up", "1 while it is up and the probe is on it.", each(|it| it.up.into()))?;
    page.counters("interface_outages", "Times it went down or away.", each(|it| it.outages))?;
    page.counters("interface_drops", "Frames it dropped before the probe ran.", each(|it| it.device_drops))?;
    let modes = interfaces
        .iter()
        .map(|it| (labels!("interface" => it.name, "mode" => or_empty(it.mode.as_ref())), true));
    page.gauges("interface_info", "How the probe is attached.", modes)
}

fn monitor(page: &mut Page, monitor: &Monitor) -> Result {
    page.gauge("flows_tracked", "Flows in the table.", monitor.flows_tracked)?;
    page.gauge("flows_capacity", "Flows that the table holds.", monitor.flow_capacity)?;
    page.counter("flows_expired", "Idle flows that left the table.", monitor.flows_expired)?;
    page.counter("signals", "Records that the probe passed up.", monitor.signals)?;
    let by_cause = |(cause, count): (&str, u64)| (labels!("cause" => cause), count);
    let losses = [
        ("table-full", monitor.untracked_packets),
        ("ring-full", monitor.signals_dropped),
        ("contended", monitor.contended_packets),
        ("device", monitor.device_drops),
        ("connections-full", monitor.connections_dropped),
        ("holes-full", monitor.holes_settled_early),
    ];
    page.counters("monitor_losses", "What rocemon itself missed.", losses.map(by_cause))?;

    page.counter("store_records_dropped", "Records that were never stored.", monitor.store.dropped)?;
    page.counter("store_failures", "Tries to write to the store that failed.", monitor.store.failures)?;
    let alerts = &monitor.alerts;
    page.counter("alerts", "Alerts raised.", alerts.raised)?;
    page.counter("alerts_folded", "Alerts that the rate limit folded into later ones.", alerts.folded)?;
    page.counter("hook_runs", "Runs of the hooks.", alerts.hook_runs)?;
    page.counter("webhook_deliveries", "Posts that the webhook took.", alerts.webhook_deliveries)?;
    page.counter("recordings", "Files that the flight recorder wrote.", alerts.recordings)?;
    let failures = alert::failures(alerts).map(|(cause, count)| (labels!("cause" => cause), count));
    page.counters("alert_failures", "Alerts, events and recordings that did not arrive.", failures)
}

fn flows(page: &mut Page, snapshot: &Snapshot, max: usize) -> Result {
    let (troubled, healthy): (Vec<&Flow>, Vec<&Flow>) =
        snapshot.flows.iter().partition(|flow| flow.trouble().violations > 0);
    let chosen: Vec<(Labels, &Flow)> =
        troubled.into_iter().chain(healthy).take(max).map(|flow| (flow_labels(flow), flow)).collect();
    let counters: [Series<Flow, Value>; _] = [
        ("flow_packets", "RoCE packets.", |it| it.packets.into()),
        ("flow_bytes", "Bytes of RoCE packets.", |it| it.bytes.into()),
        ("flow_messages", "RDMA messages.", |it| it.messages.into()),
        ("flow_violations", "Sequence violations.", |it| it.trouble().violations.into()),
        ("flow_resent_packets", "Retransmitted packets.", |it| it.trouble().resent_packets.into()),
        ("flow_time_lost_seconds", "Time spent recovering.", |it| it.trouble().time_lost_s.into()),
    ];
    for (name, help, read) in counters {
        page.counters(name, help, chosen.iter().map(|(labels, flow)| (labels.clone(), read(flow))))?;
    }
    let left_out = (snapshot.flows.len() - chosen.len()) as u64 + snapshot.flows_omitted;
    page.gauge("flows_without_series", "Flows past the cap on per-flow series.", left_out)
}

/// With the id among them, a QPN that is used again starts a new series and resets none.
fn flow_labels(flow: &Flow) -> Labels {
    let Flow { id, src, dst, qpn, worker, .. } = flow;
    labels!("flow" => id.0, "src" => src, "dst" => dst, "qpn" => qpn.get(), "worker" => worker)
}

fn seconds(time: Timestamp) -> f64 {
    time.since(Timestamp::default()).as_secs_f64()
}

/// A variant's name as the JSON report spells it.
fn json_name(variant: impl Serialize) -> String {
    or_empty(serde_json::to_value(variant).unwrap_or_default().as_str())
}
