//! A report in words.

use std::fmt;
use std::sync::Arc;

use super::report::{ConnectionHistory, Endpoint, Report};
use super::{History, Host, Subject};
use crate::model::{
    Connection, ConnectionEvent, ConnectionState, Flow, Incident, PairedBy, Severity, Timestamp, Topic,
};
use crate::text::{self, Repeats, plural, safe};

/// Kinds of incident listed for one connection.
const MAX_ROWS: usize = 4;

const OWN_QPN: &str = "a sender's own QPN shows only in the responses it gets";

/// `2026-03-01 14:05:00.123 UTC`: the date too, as the question may come days later.
pub fn moment(time: Timestamp) -> String {
    format!("{:.10} {} UTC", time.to_string(), time.time_of_day())
}

fn name_of(subject: &Subject) -> String {
    let host = subject.host.as_ref().map(|host| match subject.peer {
        Some(peer) => format!("{host} with {peer}"),
        None => host.to_string(),
    });
    match (host, subject.qpn.map(text::qpn)) {
        (Some(host), Some(qpn)) => format!("QP {qpn} to or from {host}"),
        (Some(host), None) => host,
        (None, Some(qpn)) => format!("QP {qpn}"),
        (None, None) => "any host".to_owned(),
    }
}

/// `known` counts the connections that match at any time, and `connections` are those within the window.
pub fn headline(
    subject: &Subject,
    connections: &[ConnectionHistory],
    known: usize,
    lacks_qpn: bool,
    history: &History,
) -> String {
    let name = name_of(subject);
    if connections.is_empty() {
        let when = if known > 0 { " in that time" } else { "" };
        return match history.snapshot {
            Some(_) if known == 0 && subject.host.is_none() && subject.qpn.is_some() => {
                format!("Nothing is known of {name}; {OWN_QPN}. Add --host.")
            }
            Some(_) => format!("No traffic of {name} was seen{when}."),
            None => format!("No incident of {name} was logged{when}."),
        };
    }
    let troubled = connections.iter().filter(|connection| connection.is_troubled()).count();
    let found = match (connections.len(), troubled) {
        (1, 0) => "1 connection, with no fault".to_owned(),
        (1, _) => "1 connection, which had trouble".to_owned(),
        (all, 0) => format!("{}, none with a fault", plural(all as u64, "connection")),
        (all, troubled) => format!("{}, {troubled} with trouble", plural(all as u64, "connection")),
    };
    match &subject.host {
        Some(_) if lacks_qpn => {
            let host = name_of(&Subject { qpn: None, ..subject.clone() });
            format!("Nothing is known of {name}; {OWN_QPN}. {host} had {found}.")
        }
        None if subject.qpn.is_none() => format!("Found {found}."),
        _ => format!("Found for {name}: {found}."),
    }
}

pub fn not_on_this_host(subject: &Subject) -> String {
    format!(
        "Nothing is known of {}: the monitor watches only the ports and QPs of its own host.",
        name_of(subject)
    )
}

/// Why a host that the user is sure of may be unknown here.
pub fn not_found(subject: &Subject) -> Option<String> {
    let hint = match subject.host.as_ref()? {
        Host::Address(_) if subject.peer.is_none() => {
            "The `peer` in an NCCL error is a TCP bootstrap address, often on another network. If this is one, \
             give the line's remoteGid instead, or the whole log: rocemon why job.log"
        }
        Host::AnyOf(_) => {
            "The log has no GID, and a bootstrap address is often on another network. Give the host's RoCE \
             address with --host, or name the hosts with --workers."
        }
        Host::Label(..) => "Labels come from the file given to --workers.",
        _ => return None,
    };
    Some(hint.to_owned())
}

pub fn earlier(incidents: &[&Arc<Incident>]) -> Option<String> {
    let latest = incidents.iter().max_by_key(|incident| incident.time)?;
    let count = plural(incidents.len() as u64, "incident");
    Some(format!(
        "{count} came before --since, the latest ({}) at {}.",
        latest.kind.label(),
        moment(latest.time)
    ))
}

/// Why "no fault" might not be the whole truth, and what else is known of the job.
pub fn caveats(history: &History, since: Option<Timestamp>) -> Vec<String> {
    let Some(snapshot) = &history.snapshot else {
        return vec!["An events file holds only incidents, so healthy connections do not show.".to_owned()];
    };
    let late_start = snapshot.started.filter(|&started| since.is_some_and(|since| since < started));
    let late_start = late_start.map(|started| format!("Nothing is known from before {}.", moment(started)));
    let findings = snapshot.health.findings.iter().filter(|finding| finding.topic != Topic::Congestion);
    let silence = (snapshot.totals.packets == 0 && snapshot.devices.is_empty())
        .then(|| snapshot.health.headline.clone());
    late_start.into_iter().chain(silence).chain(findings.map(|finding| finding.text.clone())).collect()
}

pub fn connection(connection: &ConnectionHistory, history: &History) -> Vec<String> {
    let mut sentences: Vec<String> =
        connection.set_up.iter().map(|set_up| describe_set_up(set_up, &connection.ends)).collect();
    sentences.extend(traffic(connection, history.now));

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
        let parts =
            [("The application gets", &worst.application_error), ("Usual causes", &worst.usual_causes)];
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
    let Incident { time, severity, kind, summary, .. } = row.worst;
    let mut sentence = format!("At {}, {} ({severity}): {summary}", moment(*time), kind.label());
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

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", safe(&self.headline))?;
        if let Some(log) = &self.log {
            log.sentences.iter().try_for_each(|sentence| writeln!(f, "  {}", safe(sentence)))?;
            log.wire.iter().try_for_each(|wire| writeln!(f, "\nOn the wire: {}", safe(wire)))?;
        }
        for diagnosis in &self.diagnoses {
            writeln!(f, "\nDiagnosis: {}", safe(&diagnosis.summary))?;
            let mut sentences = diagnosis.evidence.iter().chain([&diagnosis.next_step]);
            sentences.try_for_each(|sentence| writeln!(f, "  {}", safe(sentence)))?;
        }
        for connection in &self.connections {
            writeln!(f, "\n{} <-> {}", connection.ends[0].end(), connection.ends[1].end())?;
            connection.sentences.iter().try_for_each(|sentence| writeln!(f, "  {}", safe(sentence)))?;
        }
        for port in &self.ports {
            writeln!(f, "\n{}", safe(&port.name().to_string()))?;
            port.sentences.iter().try_for_each(|sentence| writeln!(f, "  {}", safe(sentence)))?;
        }
        if self.connections_omitted > 0 {
            let more = plural(self.connections_omitted as u64, "more connection");
            writeln!(f, "\nNot shown: {more}, none worse than these. --host and --qpn pick one.")?;
        }
        if !self.notes.is_empty() {
            writeln!(f)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "{}", safe(note)))
    }
}
