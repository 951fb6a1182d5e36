//! Sorts a history into connections, and picks those that were asked about.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

use super::{History, Question, Subject, ends_of, sentences};
use crate::model::{Address, Connection, Flow, Incident, Name, Qpn, Severity, Timestamp};
use crate::text::End;

/// The stories told in full; the rest are counted.
const MOST_STORIES: usize = 5;

#[derive(Serialize)]
pub struct Answer {
    schema: u32,
    pub headline: String,
    /// Most troubled first.
    pub connections: Vec<Story>,
    pub connections_omitted: usize,
    /// What the answer may lack.
    pub notes: Vec<String>,
}

/// All that is known of one connection.
#[derive(Serialize)]
pub struct Story {
    pub ends: [Party; 2],
    pub sentences: Vec<String>,
    pub set_up: Option<Arc<Connection>>,
    pub flows: Vec<Flow>,
    pub incidents: Vec<Arc<Incident>>,
    pub pending: Vec<Incident>,
}

#[derive(Clone, Serialize)]
pub struct Party {
    pub worker: Name,
    pub address: Address,
    pub qpn: Option<Qpn>,
}

impl Party {
    pub fn end(&self) -> End<'_> {
        End { worker: &self.worker, address: self.address, qpn: self.qpn }
    }
}

impl Story {
    /// The severity of its worst incident, and the time that they all cost.
    fn trouble(&self) -> (Option<Severity>, f64) {
        let worst = self.incidents.iter().map(|incident| incident.severity).max();
        (worst, self.incidents.iter().map(|incident| incident.time_lost_s).sum())
    }

    pub fn is_troubled(&self) -> bool {
        self.trouble().0 >= Some(Severity::Warning)
    }

    fn has_qpn(&self, qpn: Qpn) -> bool {
        self.ends.iter().any(|party| party.qpn == Some(qpn))
    }

    /// QPNs repeat from host to host, so a match on the host itself is the better one.
    fn is_exactly(&self, subject: &Subject) -> bool {
        let on_host = |party: &Party| subject.host.as_ref().is_some_and(|host| host.is(&party.end()));
        subject.qpn.is_some() && self.ends.iter().any(|party| party.qpn == subject.qpn && on_host(party))
    }

    fn was_active(&self, window: &RangeInclusive<Timestamp>) -> bool {
        let overlaps = |flow: &Flow| flow.last_seen >= *window.start() && flow.first_seen <= *window.end();
        let mut timeline = self.set_up.iter().flat_map(|set_up| &set_up.timeline);
        self.flows.iter().any(overlaps)
            || timeline.any(|event| window.contains(&event.time))
            || self.incidents.iter().any(|incident| window.contains(&incident.time))
    }
}

impl Answer {
    pub fn to(question: &Question, mut history: History) -> Self {
        let Question { subject, since, until } = question;
        let window = since.map_or(Timestamp(0), |since| since.seen_from(history.now))
            ..=until.map_or(Timestamp(u64::MAX), |until| until.seen_from(history.now));
        let mut notes = std::mem::take(&mut history.notes);
        let mut stories = stories(&history);

        let lacks_qpn = subject.qpn.is_some_and(|qpn| !stories.iter().any(|story| story.has_qpn(qpn)));
        if let Some(qpn) = subject.qpn.filter(|_| !lacks_qpn) {
            stories.retain(|story| story.has_qpn(qpn));
        }
        let incidents = stories.iter().flat_map(|story| &story.incidents);
        let earlier: Vec<_> = incidents.filter(|incident| incident.time < *window.start()).collect();
        notes.extend(sentences::earlier(&earlier));
        let known = stories.len();
        stories.retain(|story| story.was_active(&window));
        for story in &mut stories {
            story.incidents.retain(|incident| window.contains(&incident.time));
        }
        let rank = |story: &Story| (story.is_exactly(subject), story.trouble(), story.incidents.len());
        stories.sort_by(|a, b| rank(b).partial_cmp(&rank(a)).unwrap_or(std::cmp::Ordering::Equal));

        let headline = sentences::headline(subject, &stories, known, lacks_qpn, &history);
        notes.extend(sentences::blind_spots(&history, since.map(|_| *window.start())));
        let found = stories.len();
        if stories.iter().any(Story::is_troubled) {
            stories.retain(|story| story.is_troubled() || story.is_exactly(subject));
        }
        stories.truncate(MOST_STORIES);
        let connections_omitted = found - stories.len();
        for story in &mut stories {
            story.sentences = sentences::story(story, &history);
        }
        Self { schema: crate::model::SCHEMA, headline, connections: stories, connections_omitted, notes }
    }
}

/// A host's queue pair, within a tenant's network.
type Place = (Option<u32>, Address, Option<Qpn>);

#[derive(Default)]
struct Stories {
    /// The QPN that each queue pair is joined to on a given host, for the rows that were made before pairing.
    peers: HashMap<(Place, Address), Qpn>,
    told: BTreeMap<[Place; 2], Story>,
}

impl Stories {
    fn learn(&mut self, vni: Option<u32>, [a, b]: [End<'_>; 2]) {
        if let (Some(a_qpn), Some(b_qpn)) = (a.qpn, b.qpn) {
            self.peers.insert(((vni, a.address, a.qpn), b.address), b_qpn);
            self.peers.insert(((vni, b.address, b.qpn), a.address), a_qpn);
        }
    }

    fn of(&mut self, vni: Option<u32>, [a, b]: [End<'_>; 2]) -> &mut Story {
        let ends = [(a, b), (b, a)].map(|(own, other)| {
            let learned = || self.peers.get(&((vni, other.address, other.qpn), own.address)).copied();
            Party { worker: own.worker.into(), address: own.address, qpn: own.qpn.or_else(learned) }
        });
        let mut key = ends.each_ref().map(|party| (vni, party.address, party.qpn));
        key.sort();
        let (sentences, flows, incidents, pending) = Default::default();
        self.told.entry(key).or_insert(Story { ends, sentences, set_up: None, flows, incidents, pending })
    }
}

fn stories(history: &History) -> Vec<Story> {
    let snapshot = history.snapshot.iter();
    let flows = snapshot.clone().flat_map(|all| all.all_flows());
    // Set-up messages are flows too, but the story of a connection tells them better.
    let flows = flows.filter(|flow| flow.qpn != Qpn::MANAGEMENT);
    let mut stories = Stories::default();
    flows.clone().for_each(|flow| stories.learn(flow.vni, End::of_flow(flow)));
    history.incidents.iter().for_each(|incident| stories.learn(incident.vni, End::of_incident(incident)));

    for incident in &history.incidents {
        stories.of(incident.vni, End::of_incident(incident)).incidents.push(Arc::clone(incident));
    }
    for flow in flows {
        stories.of(flow.vni, End::of_flow(flow)).flows.push(flow.clone());
    }
    for incident in snapshot.clone().flat_map(|all| &all.pending) {
        stories.of(incident.vni, End::of_incident(incident)).pending.push(incident.clone());
    }
    for connection in snapshot.flat_map(|all| &all.connections) {
        stories.of(connection.vni, ends_of(connection)).set_up = Some(Arc::clone(connection));
    }
    let mut stories: Vec<_> = stories.told.into_values().collect();
    for story in &mut stories {
        // Two collectors may log one incident, and so does a capture that is replayed twice.
        story
            .incidents
            .sort_by_key(|incident| (incident.time, incident.src, incident.psn.get(), incident.kind));
        story.incidents.dedup_by_key(|incident| (incident.time, incident.src, incident.psn, incident.kind));
    }
    stories
}
