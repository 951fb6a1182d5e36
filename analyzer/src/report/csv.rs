//! One table, safe to open in a spreadsheet. Numbers are plain, in the units and under the names of the JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

use super::Table;
use crate::model::{Flow, Incident, Snapshot, Worker};
use crate::text::safe;

type Column<T> = (&'static str, fn(&T) -> String);

const WORKERS: &[Column<Worker>] = &[
    ("name", |worker| cell(&worker.name)),
    ("state", |worker| cell(worker.state)),
    ("addresses", |worker| cell(&worker.addresses)),
    ("mac", |worker| cell(worker.mac)),
    ("pkey", |worker| cell(worker.pkey)),
    ("sent_packets", |worker| cell(worker.sent.packets)),
    ("sent_bytes", |worker| cell(worker.sent.bytes)),
    ("sent_goodput_bytes", |worker| cell(worker.sent.goodput_bytes)),
    ("sent_messages", |worker| cell(worker.sent.messages)),
    ("sent_bytes_per_s", |worker| cell(worker.sent.rates.bytes_per_s)),
    ("sent_messages_per_s", |worker| cell(worker.sent.rates.messages_per_s)),
    ("received_packets", |worker| cell(worker.received.packets)),
    ("received_bytes", |worker| cell(worker.received.bytes)),
    ("received_messages", |worker| cell(worker.received.messages)),
    ("flows", |worker| cell(worker.flows)),
    ("violations", |worker| cell(worker.violations)),
    ("violations_received", |worker| cell(worker.violations_received)),
    ("incidents", |worker| cell(worker.incidents)),
    ("capture_losses", |worker| cell(worker.capture_losses)),
    ("resent_packets", |worker| cell(worker.resent_packets)),
    ("time_lost_s", |worker| cell(worker.time_lost_s)),
    ("dscp", |worker| cell(worker.dscp)),
    ("priority", |worker| cell(worker.priority)),
    ("ce_packets", |worker| cell(worker.ce_packets)),
    ("cnps", |worker| cell(worker.cnps)),
    ("latency_median_us", |worker| cell(worker.latency.map(|latency| latency.median_us))),
    ("latency_p99_us", |worker| cell(worker.latency.map(|latency| latency.p99_us))),
    ("last_sent", |worker| cell(worker.last_sent)),
    ("switchml_id", |worker| cell(worker.switchml.map(|own| own.id))),
    ("switchml_packets", |worker| cell(worker.switchml.map(|own| own.counters.packets))),
    ("switchml_messages", |worker| cell(worker.switchml.map(|own| own.counters.messages))),
    ("switchml_violations", |worker| cell(worker.switchml.map(|own| own.counters.violations))),
    ("inferred_sent_packets", |worker| cell(worker.inferred.as_ref().map(|it| it.sent.packets))),
    ("inferred_sent_bytes", |worker| cell(worker.inferred.as_ref().and_then(|it| it.sent.bytes))),
    ("inferred_sent_messages", |worker| cell(worker.inferred.as_ref().map(|it| it.sent.messages))),
    ("inferred_received_packets", |worker| cell(worker.inferred.as_ref().map(|it| it.received.packets))),
    ("inferred_received_bytes", |worker| cell(worker.inferred.as_ref().and_then(|it| it.received.bytes))),
    ("inferred_received_messages", |worker| cell(worker.inferred.as_ref().map(|it| it.received.messages))),
];

const FLOWS: &[Column<Flow>] = &[
    ("worker", |flow| cell(&flow.worker)),
    ("src", |flow| cell(flow.src)),
    ("peer_qpn", |flow| cell(flow.peer_qpn)),
    ("peer_worker", |flow| cell(&flow.peer_worker)),
    ("dst", |flow| cell(flow.dst)),
    ("qpn", |flow| cell(flow.qpn)),
    ("transport", |flow| cell(flow.transport)),
    ("paired_by", |flow| cell(flow.paired_by)),
    ("first_seen", |flow| cell(flow.first_seen)),
    ("last_seen", |flow| cell(flow.last_seen)),
    ("packets", |flow| cell(flow.packets)),
    ("bytes", |flow| cell(flow.bytes)),
    ("goodput_bytes", |flow| cell(flow.goodput_bytes)),
    ("messages", |flow| cell(flow.messages)),
    ("bytes_per_s", |flow| cell(flow.rates.bytes_per_s)),
    ("goodput_bytes_per_s", |flow| cell(flow.rates.goodput_bytes_per_s)),
    ("violations", |flow| cell(flow.trouble().violations)),
    ("incidents", |flow| cell(flow.trouble().incidents)),
    ("capture_losses", |flow| cell(flow.trouble().capture_losses)),
    ("resent_packets", |flow| cell(flow.trouble().resent_packets)),
    ("resent_bytes", |flow| cell(flow.trouble().resent_bytes)),
    ("time_lost_s", |flow| cell(flow.trouble().time_lost_s)),
    ("mirror_duplicates", |flow| cell(flow.trouble().mirror_duplicates)),
    ("ce_packets", |flow| cell(flow.trouble().ce_packets)),
    ("cnps", |flow| cell(flow.trouble().cnps)),
    ("latency_median_us", |flow| cell(flow.latency.map(|latency| latency.median_us))),
    ("latency_p99_us", |flow| cell(flow.latency.map(|latency| latency.p99_us))),
    ("path_mtu", |flow| cell(flow.path_mtu)),
    ("dscp", |flow| cell(flow.dscp)),
    ("priority", |flow| cell(flow.seen.priority)),
    ("ecn_capable", |flow| cell(flow.ecn_capable)),
    ("udp_source_port", |flow| cell(flow.udp_source_port)),
    ("interface", |flow| cell(&flow.seen.interface)),
    ("vlan", |flow| cell(flow.seen.vlan)),
    ("vni", |flow| cell(flow.vni)),
    ("erspan_source", |flow| cell(flow.seen.erspan_source)),
    ("erspan_session", |flow| cell(flow.seen.erspan_session)),
    ("packet_seq_err", |flow| cell(flow.trouble().nic_counters.packet_seq_err)),
    ("rnr_nak_retry_err", |flow| cell(flow.trouble().nic_counters.rnr_nak_retry_err)),
    ("estimated_out_of_sequence", |flow| cell(flow.trouble().nic_counters.estimated.out_of_sequence)),
    ("estimated_duplicate_request", |flow| cell(flow.trouble().nic_counters.estimated.duplicate_request)),
    ("estimated_local_ack_timeout_err", |flow| {
        cell(flow.trouble().nic_counters.estimated.local_ack_timeout_err)
    }),
    ("estimated_implied_nak_seq_err", |flow| cell(flow.trouble().nic_counters.estimated.implied_nak_seq_err)),
    ("switchml_packets", |flow| cell(flow.switchml.as_ref().map(|own| own.packets))),
    ("switchml_messages", |flow| cell(flow.switchml.as_ref().map(|own| own.messages))),
    ("switchml_violations", |flow| cell(flow.switchml.as_ref().map(|own| own.violations))),
];

const INCIDENTS: &[Column<Incident>] = &[
    ("id", |incident| cell(incident.id)),
    ("time", |incident| cell(incident.time)),
    ("frame", |incident| cell(incident.frame)),
    ("kind", |incident| cell(incident.kind)),
    ("where", |incident| cell(incident.side)),
    ("severity", |incident| cell(incident.severity)),
    ("worker", |incident| cell(&incident.worker)),
    ("src", |incident| cell(incident.src)),
    ("peer_qpn", |incident| cell(incident.peer_qpn)),
    ("peer_worker", |incident| cell(&incident.peer_worker)),
    ("dst", |incident| cell(incident.dst)),
    ("qpn", |incident| cell(incident.qpn)),
    ("psn", |incident| cell(incident.psn)),
    ("missing", |incident| cell(incident.missing)),
    ("naks", |incident| cell(incident.naks)),
    ("rewinds", |incident| cell(incident.rewinds)),
    ("resent_packets", |incident| cell(incident.resent_packets)),
    ("resent_bytes", |incident| cell(incident.resent_bytes)),
    ("time_lost_s", |incident| cell(incident.time_lost_s)),
    ("status", |incident| cell(&incident.status)),
    ("reason", |incident| cell(incident.reason)),
    ("uncertain", |incident| cell(incident.uncertain)),
    ("udp_source_port", |incident| cell(incident.udp_source_port)),
    ("interface", |incident| cell(&incident.seen.interface)),
    ("vlan", |incident| cell(incident.seen.vlan)),
    ("vni", |incident| cell(incident.vni)),
    ("erspan_source", |incident| cell(incident.seen.erspan_source)),
    ("erspan_session", |incident| cell(incident.seen.erspan_session)),
    ("application_error", |incident| cell(&incident.application_error)),
    ("summary", |incident| cell(&incident.summary)),
];

pub fn write(snapshot: &Snapshot, table: Table, out: impl Write) -> io::Result<()> {
    let written = match table {
        Table::Workers => write_table(WORKERS, snapshot.workers.iter(), |worker| Some(&worker.labels), out),
        Table::Flows => write_table(FLOWS, snapshot.all_flows(), |_| None, out),
        Table::Incidents => {
            write_table(INCIDENTS, snapshot.incidents.iter().map(|row| &**row), |_| None, out)
        }
    };
    // The crate's own conversion would hide that a pipe was closed.
    written.map_err(|error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    })
}

/// Each label that any row has gets a column after the fixed ones.
fn write_table<'a, T: 'a>(
    columns: &[Column<T>],
    rows: impl Iterator<Item = &'a T> + Clone,
    labels_of: fn(&T) -> Option<&BTreeMap<String, String>>,
    out: impl Write,
) -> csv::Result<()> {
    let mut out = csv::Writer::from_writer(out);
    let labels: BTreeSet<&String> = rows.clone().filter_map(labels_of).flat_map(BTreeMap::keys).collect();
    let headings = columns.iter().map(|(heading, _)| (*heading).to_owned());
    out.write_record(headings.chain(labels.iter().map(|label| cell(format!("label_{label}")))))?;
    for row in rows {
        let values = labels.iter().map(|&label| cell(labels_of(row).and_then(|own| own.get(label))));
        out.write_record(columns.iter().map(|(_, value)| value(row)).chain(values))?;
    }
    Ok(out.flush()?)
}

/// A value as the JSON report spells it.
fn cell(value: impl Serialize) -> String {
    let json = serde_json::to_string(&value).unwrap_or_default();
    match serde_json::from_str(&json).unwrap_or_default() {
        Value::Null => String::new(),
        Value::String(text) => escape_formula(&text),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(" "),
        _ => json,
    }
}

/// A leading apostrophe keeps a spreadsheet from running the text as a formula.
fn escape_formula(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    format!("{}{}", if is_formula { "'" } else { "" }, safe(text))
}
