//! Sorts a history into connections, and picks those that were asked about.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use rocemon_engine::diagnose::job_log::{Clue, Explanation};
use serde::Serialize;

use super::ports::{self, PortHistory};
use super::{History, Question, Subject};
use crate::model::{
    Address, Connection, Diagnosis, Flow, Incident, Kind, Name, Qpn, Severity, Snapshot, Timestamp, Topic,
};
use crate::text::End;

/// The connections that are described in full; the rest are counted.
const MAX_CONNECTIONS: usize = 5;
const MAX_DIAGNOSES: usize = 3;

pub struct Report {
    pub subject: Subject,
    pub found: Found,
    /// Whether any of it is the failure in a job's log.
    pub explanation: Option<Explanation>,
    /// Those of the whole fabric, not only of the subject. Worst first.
    pub diagnoses: Vec<Diagnosis>,
    /// Most troubled first.
    pub connections: Vec<ConnectionHistory>,
    pub connections_omitted: usize,
    /// Those of the monitors' own hosts, most troubled first.
    pub ports: Vec<PortHistory>,
    pub notes: Vec<Note>,
    /// The time at which the history ends.
    pub now: Timestamp,
}

/// How many connections the subject has.
pub struct Found {
    pub at_any_time: usize,
    pub in_window: usize,
    pub troubled: usize,
    /// The QPN is unknown, so these are all of the host's.
    pub lacks_qpn: bool,
    /// From events files, which hold no healthy traffic.
    pub is_of_incidents_only: bool,
    pub is_of_devices_only: bool,
}

/// What the report may lack.
pub enum Note {
    IncidentsForgotten(u64),
    OnlyLastIncidents(usize),
    FlowsNotSearched(u64),
    LinesSkipped {
        path: PathBuf,
        lines: u64,
        first: u64,
    },
    EventsAreAsRaised,
    EventsHoldOnlyIncidents,
    StoreHoldsOnlyIncidents,
    StoreUnread(String),
    /// So many incidents came before `--since`, and this was the latest.
    Earlier {
        incidents: usize,
        kind: Kind,
        time: Timestamp,
    },
    SubjectUnknown,
    NothingBefore(Timestamp),
    /// So many of a monitor's diagnoses are not known to concern the log.
    OtherDiagnoses(usize),
    /// In the words of the capture's own report.
    OfCapture(String),
}

/// All that is known of one connection.
#[derive(Serialize)]
pub struct ConnectionHistory {
    pub ends: [Endpoint; 2],
    pub set_up: Option<Arc<Connection>>,
    pub flows: Vec<Flow>,
    pub incidents: Vec<Arc<Incident>>,
    pub pending: Vec<Incident>,
}

#[derive(Clone, Serialize)]
pub struct Endpoint {
    pub worker: Name,
    pub address: Address,
    pub qpn: Option<Qpn>,
}

impl Endpoint {
    pub fn end(&self) -> End<'_> {
        End { worker: &self.worker, address: self.address, qpn: self.qpn }
    }
}

impl ConnectionHistory {
    /// The severity of its worst incident, and the time that they all cost.
    fn trouble(&self) -> (Option<Severity>, f64) {
        let worst = self.incidents.iter().map(|incident| incident.severity).max();
        (worst, self.incidents.iter().map(|incident| incident.time_lost_s).sum())
    }

    pub fn is_troubled(&self) -> bool {
        self.trouble().0 >= Some(Severity::Warning)
    }

    fn has_qpn(&self, qpn: Qpn) -> bool {
        self.ends.iter().any(|end| end.qpn == Some(qpn))
    }

    /// QPNs repeat from host to host, so a match on the host itself is the better one.
    fn is_exactly(&self, subject: &Subject) -> bool {
        let on_host = |end: &Endpoint| subject.host.as_ref().is_some_and(|host| host.is(&end.end()));
        subject.qpn.is_some() && self.ends.iter().any(|end| end.qpn == subject.qpn && on_host(end))
    }

    fn was_active(&self, window: &RangeInclusive<Timestamp>) -> bool {
        let overlaps = |flow: &Flow| flow.last_seen >= *window.start() && flow.first_seen <= *window.end();
        let mut timeline = self.set_up.iter().flat_map(|set_up| &set_up.timeline);
        self.flows.iter().any(overlaps)
            || timeline.any(|event| window.contains(&event.time))
            || self.incidents.iter().any(|incident| window.contains(&incident.time))
    }
}

impl Report {
    pub fn new(question: &Question, mut history: History) -> Self {
        let (Question { subject, since, until, .. }, clue) = (question, question.clue.as_ref());
        let window = since.map_or(Timestamp(0), |since| since.seen_from(history.now))
            ..=until.map_or(Timestamp(u64::MAX), |until| until.seen_from(history.now));
        let mut notes = std::mem::take(&mut history.notes);
        let mut connections = connections(&history);

        let lacks_qpn =
            subject.qpn.is_some_and(|qpn| !connections.iter().any(|connection| connection.has_qpn(qpn)));
        if let Some(qpn) = subject.qpn.filter(|_| !lacks_qpn) {
            connections.retain(|connection| connection.has_qpn(qpn));
        }
        let incidents = connections.iter().flat_map(|connection| &connection.incidents);
        let earlier: Vec<_> = incidents.filter(|incident| incident.time < *window.start()).collect();
        let latest = earlier.iter().max_by_key(|incident| incident.time);
        notes.extend(latest.map(|it| Note::Earlier {
            incidents: earlier.len(),
            kind: it.kind,
            time: it.time,
        }));
        let known = connections.len();
        connections.retain(|connection| connection.was_active(&window));
        for connection in &mut connections {
            connection.incidents.retain(|incident| window.contains(&incident.time));
        }
        let rank = |connection: &ConnectionHistory| {
            let fits = clue.is_some_and(|clue| connection.incidents.iter().any(|it| clue.fit(it).is_some()));
            (connection.is_exactly(subject), fits, connection.trouble(), connection.incidents.len())
        };
        connections.sort_by(|a, b| rank(b).partial_cmp(&rank(a)).unwrap_or(std::cmp::Ordering::Equal));

        let found = Found {
            at_any_time: known,
            in_window: connections.len(),
            troubled: connections.iter().filter(|connection| connection.is_troubled()).count(),
            lacks_qpn,
            is_of_incidents_only: history.snapshot.is_none(),
            is_of_devices_only: history.snapshot.as_ref().is_some_and(Snapshot::is_of_devices_only),
        };
        let ports = ports::histories(subject, &history, &window);
        let explanation = clue.filter(|_| !connections.is_empty() || !ports.is_empty()).map(|clue| {
            let incidents = connections.iter().flat_map(|connection| &connection.incidents);
            clue.explain(incidents.chain(ports.iter().flat_map(|port| &port.incidents)))
        });
        notes.extend((known == 0 && ports.is_empty()).then_some(Note::SubjectUnknown));
        notes.extend(caveats(&history, since.map(|_| *window.start())));
        if found.troubled > 0 {
            connections.retain(|connection| connection.is_troubled() || connection.is_exactly(subject));
        }
        connections.truncate(MAX_CONNECTIONS);
        let (diagnoses, others) = diagnoses(&history, &connections, clue);
        notes.extend((others > 0).then_some(Note::OtherDiagnoses(others)));
        Self {
            subject: subject.clone(),
            connections_omitted: found.in_window - connections.len(),
            found,
            explanation,
            diagnoses,
            connections,
            ports,
            notes,
            now: history.now,
        }
    }
}

/// Why "no fault" might not be the whole truth, and what else is known of the job.
fn caveats(history: &History, since: Option<Timestamp>) -> Vec<Note> {
    let has_store = history.stored_diagnoses.is_some();
    let Some(snapshot) = &history.snapshot else {
        return vec![if has_store { Note::StoreHoldsOnlyIncidents } else { Note::EventsHoldOnlyIncidents }];
    };
    let late_start =
        snapshot.started.filter(|&started| !has_store && since.is_some_and(|since| since < started));
    let silence =
        (snapshot.totals.packets == 0 && snapshot.devices.is_empty()).then_some(&snapshot.health.headline);
    let findings = snapshot.health.findings.iter().filter(|finding| finding.topic != Topic::Congestion);
    let texts = silence.into_iter().chain(findings.map(|finding| &finding.text));
    late_start.map(Note::NothingBefore).into_iter().chain(texts.cloned().map(Note::OfCapture)).collect()
}

/// The snapshot's and the store's, or from an events file the latest that an incident of these connections carries. Also
/// returns how many were left out because they have nothing to do with the log.
fn diagnoses(
    history: &History,
    connections: &[ConnectionHistory],
    clue: Option<&Clue>,
) -> (Vec<Diagnosis>, usize) {
    if history.snapshot.is_none() && history.stored_diagnoses.is_none() {
        let explained = connections.iter().flat_map(|it| &it.incidents).filter(|it| it.diagnosis.is_some());
        let latest =
            explained.max_by_key(|it| it.time).and_then(|it| it.diagnosis.as_ref()?.whole().cloned());
        return (Vec::from_iter(latest), 0);
    }
    let without_process = Snapshot { time: history.now, ..Snapshot::default() };
    let snapshot = history.snapshot.as_ref().unwrap_or(&without_process);
    // The store's concern the subject, so they go before the process's resolved ones, which may not.
    let (open, resolved): (Vec<_>, Vec<_>) = snapshot.diagnoses.iter().partition(|it| it.is_open());
    let mut ids = BTreeSet::new();
    let all = open.into_iter().chain(history.stored_diagnoses.iter().flatten()).chain(resolved);
    let incidents = Vec::from_iter(history.incidents.iter().map(|it| it.incident.clone()));
    let clue = clue.filter(|_| history.is_of_a_monitor);
    let (shown, others): (Vec<_>, Vec<_>) = all
        .filter(|it| ids.insert(&it.id))
        .partition(|it| clue.is_none_or(|clue| clue.concerns(it, snapshot, &incidents)));
    (shown.into_iter().take(MAX_DIAGNOSES).cloned().collect(), others.len())
}

/// A host's queue pair, within a tenant's network.
type QueuePair = (Option<u32>, Address, Option<Qpn>);

#[derive(Default)]
struct Grouping {
    /// The QPN that each queue pair is joined to on a given host, for the rows that were made before pairing.
    peers: HashMap<(QueuePair, Address), Qpn>,
    connections: BTreeMap<[QueuePair; 2], ConnectionHistory>,
}

impl Grouping {
    fn learn(&mut self, vni: Option<u32>, [a, b]: [End<'_>; 2]) {
        if let (Some(a_qpn), Some(b_qpn)) = (a.qpn, b.qpn) {
            self.peers.insert(((vni, a.address, a.qpn), b.address), b_qpn);
            self.peers.insert(((vni, b.address, b.qpn), a.address), a_qpn);
        }
    }

    fn of(&mut self, vni: Option<u32>, [a, b]: [End<'_>; 2]) -> &mut ConnectionHistory {
        let ends = [(a, b), (b, a)].map(|(own, other)| {
            let learned = || self.peers.get(&((vni, other.address, other.qpn), own.address)).copied();
            Endpoint { worker: own.worker.into(), address: own.address, qpn: own.qpn.or_else(learned) }
        });
        let mut key = ends.each_ref().map(|end| (vni, end.address, end.qpn));
        key.sort();
        let (flows, incidents, pending) = Default::default();
        self.connections.entry(key).or_insert(ConnectionHistory {
            ends,
            set_up: None,
            flows,
            incidents,
            pending,
        })
    }
}

fn connections(history: &History) -> Vec<ConnectionHistory> {
    let snapshot = history.snapshot.iter();
    let flows = snapshot.clone().flat_map(|all| all.all_flows());
    // Set-up messages are flows too, but the connection's own timeline describes them better.
    let flows = flows.filter(|flow| flow.qpn != Qpn::MANAGEMENT);
    let mut connections = Grouping::default();
    flows.clone().for_each(|flow| connections.learn(flow.vni, End::of_flow(flow)));
    let incidents =
        history.incidents.iter().map(|it| &it.incident).filter(|incident| incident.device.is_none());
    incidents.clone().for_each(|incident| connections.learn(incident.vni, End::of_incident(incident)));

    for incident in incidents {
        connections.of(incident.vni, End::of_incident(incident)).incidents.push(Arc::clone(incident));
    }
    for flow in flows {
        connections.of(flow.vni, End::of_flow(flow)).flows.push(flow.clone());
    }
    for incident in snapshot.clone().flat_map(|all| &all.pending) {
        connections.of(incident.vni, End::of_incident(incident)).pending.push(incident.clone());
    }
    for connection in snapshot.flat_map(|all| &all.connections) {
        connections.of(connection.vni, End::of_connection(connection)).set_up = Some(Arc::clone(connection));
    }
    let mut connections: Vec<_> = connections.connections.into_values().collect();
    for connection in &mut connections {
        // Two collectors may log one incident, and so does a capture that is replayed twice.
        connection
            .incidents
            .sort_by_key(|incident| (incident.time, incident.src, incident.psn.get(), incident.kind));
        connection
            .incidents
            .dedup_by_key(|incident| (incident.time, incident.src, incident.psn, incident.kind));
    }
    connections
}
