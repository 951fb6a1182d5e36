//! One connection's history in words.

use std::sync::Arc;

use super::moment;
use crate::model::{
    Connection, ConnectionEvent, ConnectionState, Flow, Incident, PairedBy, Severity, Timestamp,
};
use crate::text::{self, Repeats, plural};
use crate::why::{ConnectionHistory, Endpoint};

/// Kinds of incident listed for one connection.
const MAX_ROWS: usize = 4;

pub fn sentences(connection: &ConnectionHistory, now: Timestamp) -> Vec<String> {
    let mut sentences: Vec<String> =
        connection.set_up.iter().map(|set_up| describe_set_up(set_up, &connection.ends)).collect();
    sentences.extend(traffic(connection, now));

    sentences.extend(incidents(&connection.incidents));
    if !connection.pending.is_empty() {
        sentences.push(format!(
            "A verdict is still awaited on {}.",
            plural(connection.pending.len() as u64, "PSN gap")
        ));
    } else if connection.incidents.is_empty() {
        sentences.push("No loss, retransmission or error was seen on it in that time.".to_owned());
    }
    sentences
}

pub fn incidents(all: &[Arc<Incident>]) -> Vec<String> {
    let mut rows = text::fold_repeats(all.iter().map(|incident| &**incident));
    let worst = rows.first().map(|row| row.worst).filter(|worst| worst.severity > Severity::Info);
    let omitted: u64 = rows.iter().skip(MAX_ROWS).map(|row| row.count).sum();
    rows.truncate(MAX_ROWS);
    rows.sort_by_key(|row| row.worst.time);
    let mut sentences = Vec::from_iter(rows.iter().map(incident));
    if omitted > 0 {
        sentences.push(format!("It had {} besides.", plural(omitted, "lesser incident")));
    }
    if let Some(worst) = worst {
        let parts = [
            ("The application gets", &worst.sentences.application_error),
            ("Usual causes", &worst.sentences.usual_causes),
        ];
        let told = parts.into_iter().filter_map(|(label, text)| Some((label, text.as_deref()?)));
        sentences.extend(told.map(|(label, text)| format!("{label}: {}.", text.trim_end_matches('.'))));
        if worst.device.is_none() {
            sentences.push(format!("Wireshark filter: {}", text::wireshark_filter(worst)));
        }
    }
    sentences
}

fn describe_set_up(connection: &Connection, ends: &[Endpoint]) -> String {
    let how = if connection.set_up_by == PairedBy::Tcp { "TCP" } else { "RDMA CM" };
    let at = |event: Option<&ConnectionEvent>| {
        event.map(|event| format!(" at {}", moment(event.time))).unwrap_or_default()
    };
    let (first, last) = (at(connection.timeline.first()), at(connection.timeline.last()));
    let name = ends.iter().find(|end| end.address == connection.client).map(|end| &*end.worker);
    let client = text::host(name.unwrap_or_default(), connection.client);
    match connection.state {
        ConnectionState::Requested => {
            format!("{client} asked for it over {how}{first}, and no acceptance was seen.")
        }
        ConnectionState::Established => format!("{client} set it up over {how}{first}."),
        ConnectionState::Closed => format!("{client} set it up over {how}{first}, and it was closed{last}."),
        ConnectionState::Rejected => {
            let reason = connection.reject_reason.as_deref().unwrap_or("no reason given");
            format!("{client} asked for it over {how}{first}, and was refused: {reason}.")
        }
    }
}

fn traffic(connection: &ConnectionHistory, now: Timestamp) -> Vec<String> {
    let mut sentences = Vec::new();
    for (from, to) in [(&connection.ends[0], &connection.ends[1]), (&connection.ends[1], &connection.ends[0])]
    {
        let flows = connection.flows.iter().filter(|flow| flow.dst == to.address && Some(flow.qpn) == to.qpn);
        let sender = text::host(&from.worker, from.address);
        let Some(last) = flows.clone().map(|flow| flow.last_seen).max() else {
            sentences.extend(
                connection
                    .flows
                    .first()
                    .map(|_| format!("No packets from {sender} are known to belong to it.")),
            );
            continue;
        };
        let sum = |field: fn(&Flow) -> u64| flows.clone().map(field).sum();
        let silence = now.since(last);
        let silence = match silence.as_secs() {
            0..5 => String::new(),
            _ => format!(", and nothing in the {} since", text::duration(silence.as_secs_f64())),
        };
        sentences.push(format!(
            "{sender} sent {} ({}, {}), the last at {}{silence}.",
            plural(sum(|flow| flow.packets), "packet"),
            text::bytes(sum(|flow| flow.bytes)),
            plural(sum(|flow| flow.messages), "message"),
            moment(last),
        ));
    }
    sentences
}

fn incident(row: &Repeats<'_>) -> String {
    let Incident { time, severity, kind, sentences, .. } = row.worst;
    let mut sentence = format!("At {}, {} ({severity}): {}", moment(*time), kind.label(), sentences.summary);
    sentence += &text::prefixed(" ", &crate::wording::location::of_incident(row.worst));
    if row.count > 1 {
        let (first, last) = (moment(row.first), moment(row.last));
        sentence += &format!(" This was the worst of {}, from {first} to {last}", text::count(row.count));
        if row.time_lost_s > 0.0 {
            sentence += &format!(", which cost {} in all", text::duration(row.time_lost_s));
        }
        sentence.push('.');
    }
    sentence
}
