//! One table, safe to open in a spreadsheet. Numbers are plain, in the units and under the names of the JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

use super::Table;
use crate::model::{Flow, Incident, Snapshot, Worker};
use crate::text::column::Column;
use crate::text::safe;

fn workers() -> Vec<Column<'static, Worker>> {
    vec![
        Column::text("name", |it: &Worker| cell(&it.name)),
        Column::text("state", |it: &Worker| cell(it.state)),
        Column::text("addresses", |it: &Worker| cell(&it.addresses)),
        Column::text("mac", |it: &Worker| cell(it.mac)),
        Column::text("pkey", |it: &Worker| cell(it.pkey)),
        Column::text("sent_packets", |it: &Worker| cell(it.sent.packets)),
        Column::text("sent_bytes", |it: &Worker| cell(it.sent.bytes)),
        Column::text("sent_goodput_bytes", |it: &Worker| cell(it.sent.goodput_bytes)),
        Column::text("sent_messages", |it: &Worker| cell(it.sent.messages)),
        Column::text("sent_bytes_per_s", |it: &Worker| cell(it.sent.rates.bytes_per_s)),
        Column::text("sent_messages_per_s", |it: &Worker| cell(it.sent.rates.messages_per_s)),
        Column::text("received_packets", |it: &Worker| cell(it.received.packets)),
        Column::text("received_bytes", |it: &Worker| cell(it.received.bytes)),
        Column::text("received_messages", |it: &Worker| cell(it.received.messages)),
        Column::text("flows", |it: &Worker| cell(it.flows)),
        Column::text("violations", |it: &Worker| cell(it.violations)),
        Column::text("violations_received", |it: &Worker| cell(it.violations_received)),
        Column::text("incidents", |it: &Worker| cell(it.incidents)),
        Column::text("capture_losses", |it: &Worker| cell(it.capture_losses)),
        Column::text("resent_packets", |it: &Worker| cell(it.resent_packets)),
        Column::text("time_lost_s", |it: &Worker| cell(it.time_lost_s)),
        Column::text("dscp", |it: &Worker| cell(it.dscp)),
        Column::text("priority", |it: &Worker| cell(it.priority)),
        Column::text("ce_packets", |it: &Worker| cell(it.ce_packets)),
        Column::text("cnps", |it: &Worker| cell(it.cnps)),
        Column::text("latency_median_us", |it: &Worker| cell(it.latency.map(|latency| latency.median_us))),
        Column::text("latency_p99_us", |it: &Worker| cell(it.latency.map(|latency| latency.p99_us))),
        Column::text("last_sent", |it: &Worker| cell(it.last_sent)),
        Column::text("switchml_id", |it: &Worker| cell(it.switchml.map(|own| own.id))),
        Column::text("switchml_packets", |it: &Worker| cell(it.switchml.map(|own| own.counters.packets))),
        Column::text("switchml_messages", |it: &Worker| cell(it.switchml.map(|own| own.counters.messages))),
        Column::text("switchml_violations", |it: &Worker| {
            cell(it.switchml.map(|own| own.counters.violations))
        }),
        Column::text("inferred_sent_packets", |it: &Worker| {
            cell(it.inferred.as_ref().map(|it| it.sent.packets))
        }),
        Column::text("inferred_sent_bytes", |it: &Worker| {
            cell(it.inferred.as_ref().and_then(|it| it.sent.bytes))
        }),
        Column::text("inferred_sent_messages", |it: &Worker| {
            cell(it.inferred.as_ref().map(|it| it.sent.messages))
        }),
        Column::text("inferred_received_packets", |it: &Worker| {
            cell(it.inferred.as_ref().map(|it| it.received.packets))
        }),
        Column::text("inferred_received_bytes", |it: &Worker| {
            cell(it.inferred.as_ref().and_then(|it| it.received.bytes))
        }),
        Column::text("inferred_received_messages", |it: &Worker| {
            cell(it.inferred.as_ref().map(|it| it.received.messages))
        }),
    ]
}

fn flows() -> Vec<Column<'static, Flow>> {
    vec![
        Column::text("worker", |it: &Flow| cell(&it.worker)),
        Column::text("src", |it: &Flow| cell(it.src)),
        Column::text("peer_qpn", |it: &Flow| cell(it.peer_qpn)),
        Column::text("peer_worker", |it: &Flow| cell(&it.peer_worker)),
        Column::text("dst", |it: &Flow| cell(it.dst)),
        Column::text("qpn", |it: &Flow| cell(it.qpn)),
        Column::text("transport", |it: &Flow| cell(it.transport)),
        Column::text("paired_by", |it: &Flow| cell(it.paired_by)),
        Column::text("first_seen", |it: &Flow| cell(it.first_seen)),
        Column::text("last_seen", |it: &Flow| cell(it.last_seen)),
        Column::text("packets", |it: &Flow| cell(it.packets)),
        Column::text("bytes", |it: &Flow| cell(it.bytes)),
        Column::text("goodput_bytes", |it: &Flow| cell(it.goodput_bytes)),
        Column::text("messages", |it: &Flow| cell(it.messages)),
        Column::text("bytes_per_s", |it: &Flow| cell(it.rates.bytes_per_s)),
        Column::text("goodput_bytes_per_s", |it: &Flow| cell(it.rates.goodput_bytes_per_s)),
        Column::text("violations", |it: &Flow| cell(it.trouble().violations)),
        Column::text("incidents", |it: &Flow| cell(it.trouble().incidents)),
        Column::text("capture_losses", |it: &Flow| cell(it.trouble().capture_losses)),
        Column::text("resent_packets", |it: &Flow| cell(it.trouble().resent_packets)),
        Column::text("resent_bytes", |it: &Flow| cell(it.trouble().resent_bytes)),
        Column::text("time_lost_s", |it: &Flow| cell(it.trouble().time_lost_s)),
        Column::text("mirror_duplicates", |it: &Flow| cell(it.trouble().mirror_duplicates)),
        Column::text("ce_packets", |it: &Flow| cell(it.trouble().ce_packets)),
        Column::text("cnps", |it: &Flow| cell(it.trouble().cnps)),
        Column::text("latency_median_us", |it: &Flow| cell(it.latency.map(|latency| latency.median_us))),
        Column::text("latency_p99_us", |it: &Flow| cell(it.latency.map(|latency| latency.p99_us))),
        Column::text("path_mtu", |it: &Flow| cell(it.path_mtu)),
        Column::text("dscp", |it: &Flow| cell(it.dscp)),
        Column::text("priority", |it: &Flow| cell(it.seen.priority)),
        Column::text("ecn_capable", |it: &Flow| cell(it.ecn_capable)),
        Column::text("udp_source_port", |it: &Flow| cell(it.udp_source_port)),
        Column::text("interface", |it: &Flow| cell(&it.seen.interface)),
        Column::text("vlan", |it: &Flow| cell(it.seen.vlan)),
        Column::text("vni", |it: &Flow| cell(it.vni)),
        Column::text("erspan_source", |it: &Flow| cell(it.seen.erspan_source)),
        Column::text("erspan_session", |it: &Flow| cell(it.seen.erspan_session)),
        Column::text("packet_seq_err", |it: &Flow| cell(it.trouble().nic_counters.packet_seq_err)),
        Column::text("rnr_nak_retry_err", |it: &Flow| cell(it.trouble().nic_counters.rnr_nak_retry_err)),
        Column::text("estimated_out_of_sequence", |it: &Flow| {
            cell(it.trouble().nic_counters.estimated.out_of_sequence)
        }),
        Column::text("estimated_duplicate_request", |it: &Flow| {
            cell(it.trouble().nic_counters.estimated.duplicate_request)
        }),
        Column::text("estimated_local_ack_timeout_err", |it: &Flow| {
            cell(it.trouble().nic_counters.estimated.local_ack_timeout_err)
        }),
        Column::text("estimated_implied_nak_seq_err", |it: &Flow| {
            cell(it.trouble().nic_counters.estimated.implied_nak_seq_err)
        }),
        Column::text("switchml_packets", |it: &Flow| cell(it.switchml.as_ref().map(|own| own.packets))),
        Column::text("switchml_messages", |it: &Flow| cell(it.switchml.as_ref().map(|own| own.messages))),
        Column::text("switchml_violations", |it: &Flow| cell(it.switchml.as_ref().map(|own| own.violations))),
    ]
}

fn incidents() -> Vec<Column<'static, Incident>> {
    vec![
        Column::text("id", |it: &Incident| cell(it.id)),
        Column::text("time", |it: &Incident| cell(it.time)),
        Column::text("frame", |it: &Incident| cell(it.frame)),
        Column::text("kind", |it: &Incident| cell(it.kind)),
        Column::text("where", |it: &Incident| cell(it.side)),
        Column::text("severity", |it: &Incident| cell(it.severity)),
        Column::text("worker", |it: &Incident| cell(&it.worker)),
        Column::text("src", |it: &Incident| cell(it.src)),
        Column::text("peer_qpn", |it: &Incident| cell(it.peer_qpn)),
        Column::text("peer_worker", |it: &Incident| cell(&it.peer_worker)),
        Column::text("dst", |it: &Incident| cell(it.dst)),
        Column::text("qpn", |it: &Incident| cell(it.qpn)),
        Column::text("psn", |it: &Incident| cell(it.psn)),
        Column::text("missing", |it: &Incident| cell(it.missing)),
        Column::text("naks", |it: &Incident| cell(it.naks)),
        Column::text("rewinds", |it: &Incident| cell(it.rewinds)),
        Column::text("resent_packets", |it: &Incident| cell(it.resent_packets)),
        Column::text("resent_bytes", |it: &Incident| cell(it.resent_bytes)),
        Column::text("time_lost_s", |it: &Incident| cell(it.time_lost_s)),
        Column::text("status", |it: &Incident| cell(&it.status)),
        Column::text("reason", |it: &Incident| cell(it.reason)),
        Column::text("uncertain", |it: &Incident| cell(it.uncertain)),
        Column::text("udp_source_port", |it: &Incident| cell(it.udp_source_port)),
        Column::text("interface", |it: &Incident| cell(&it.seen.interface)),
        Column::text("vlan", |it: &Incident| cell(it.seen.vlan)),
        Column::text("vni", |it: &Incident| cell(it.vni)),
        Column::text("erspan_source", |it: &Incident| cell(it.seen.erspan_source)),
        Column::text("erspan_session", |it: &Incident| cell(it.seen.erspan_session)),
        Column::text("application_error", |it: &Incident| cell(&it.sentences.application_error)),
        Column::text("summary", |it: &Incident| cell(&it.sentences.summary)),
    ]
}

pub fn write(snapshot: &Snapshot, table: Table, out: impl Write) -> io::Result<()> {
    let written = match table {
        Table::Workers => {
            write_table(&workers(), snapshot.workers.iter(), |worker| Some(&worker.labels), out)
        }
        Table::Flows => write_table(&flows(), snapshot.all_flows(), |_| None, out),
        Table::Incidents => {
            write_table(&incidents(), snapshot.incidents.iter().map(|row| &**row), |_| None, out)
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
    columns: &[Column<'_, T>],
    rows: impl Iterator<Item = &'a T> + Clone,
    labels_of: fn(&T) -> Option<&BTreeMap<String, String>>,
    out: impl Write,
) -> csv::Result<()> {
    let mut out = csv::Writer::from_writer(out);
    let labels: BTreeSet<&String> = rows.clone().filter_map(labels_of).flat_map(BTreeMap::keys).collect();
    let headings = columns.iter().map(|column| column.title.to_owned());
    out.write_record(headings.chain(labels.iter().map(|label| cell(format!("label_{label}")))))?;
    for row in rows {
        let values = labels.iter().map(|&label| cell(labels_of(row).and_then(|own| own.get(label))));
        out.write_record(
            columns.iter().map(|column| (column.cell)(row).unwrap_or_default().0).chain(values),
        )?;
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
