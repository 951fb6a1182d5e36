//! Which packets are wanted.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use rocemon_common::wire::{FlowKey, Headers};

use crate::model::{Address, Incident, Kind, Qpn, Snapshot, Timestamp, Transport};
use crate::source::TimeBound;
use crate::text::{End, plural};
use crate::why::Host;

/// How much is kept before and after an incident.
const MARGIN: Duration = Duration::from_secs(1);

/// What the user asked for. A packet must match all that is given.
pub struct Choice {
    pub host: Option<Host>,
    pub qpn: Option<Qpn>,
    pub incident: Option<u64>,
    pub from: Option<TimeBound>,
    pub until: Option<TimeBound>,
}

impl Choice {
    pub(super) fn admits(&self, ends: [End<'_>; 2]) -> bool {
        self.host.as_ref().is_none_or(|host| ends.iter().any(|end| host.is(end)))
            && self.qpn.is_none_or(|qpn| ends.iter().any(|end| end.qpn == Some(qpn)))
    }
}

pub struct Selection {
    choice: Choice,
    incident: Option<(Arc<Incident>, RangeInclusive<Timestamp>)>,
    /// The flows that match by what no single packet shows: a worker's name, or the sender's QPN.
    flows: HashSet<FlowKey>,
    /// The time and the sender of each CM message of the chosen connections.
    set_up: HashSet<(Timestamp, Address)>,
    /// Why the selection may lack packets.
    pub doubts: Vec<String>,
}

impl Selection {
    pub fn new<'a>(
        choice: Choice,
        incident: Option<Arc<Incident>>,
        snapshot: &Snapshot,
        incidents: impl Iterator<Item = &'a Arc<Incident>>,
    ) -> Self {
        let (mut flows, mut doubts) = (HashSet::default(), Vec::new());
        let chosen = snapshot.all_flows().filter(|flow| choice.admits(End::of_flow(flow)));
        let troubled =
            incidents.map(|it| (End::of_incident(it), it.vni)).filter(|&(ends, _)| choice.admits(ends));
        for ([a, b], vni) in chosen.clone().map(|flow| (End::of_flow(flow), flow.vni)).chain(troubled) {
            for (src, dst) in [(a, b), (b, a)] {
                flows.extend(dst.qpn.map(|qpn| FlowKey::new(src.address, dst.address, qpn, vni)));
            }
        }

        let is_reliable = |transport| matches!(transport, Transport::Rc | Transport::Xrc);
        let unpaired = chosen.filter(|flow| flow.peer_qpn.is_none() && is_reliable(flow.transport)).count();
        if choice.qpn.is_some() && unpaired > 0 {
            let flows = plural(unpaired as u64, "flow");
            doubts.push(format!(
                "The opposite direction of {flows} is not known; --host without --qpn keeps both."
            ));
        }
        let is_forgotten = snapshot.totals.flows > snapshot.all_flows().count() as u64
            || snapshot.monitor.untracked_packets > 0;
        if is_forgotten && (choice.qpn.is_some() || matches!(choice.host, Some(Host::Worker(_)))) {
            doubts.push(
                "The capture has more flows than are remembered, so packets may be missing; --host with an \
                 address and no --qpn keeps them all."
                    .to_owned(),
            );
        }

        let mut set_up = HashSet::default();
        for it in &snapshot.connections {
            let [client, server] = End::of_connection(it);
            let keys = [(client, server), (server, client)]
                .map(|(src, dst)| dst.qpn.map(|qpn| FlowKey::new(src.address, dst.address, qpn, it.vni)));
            let mut keys = keys.iter().flatten();
            let is_chosen = choice.admits([client, server]) || keys.clone().any(|key| flows.contains(key));
            if is_chosen && incident.as_ref().is_none_or(|incident| keys.all(|key| is_of(incident, key))) {
                set_up.extend(it.timeline.iter().map(|message| (message.time, message.from)));
            }
        }
        let incident = incident.map(|incident| (incident.clone(), period_of(&incident)));
        Self { choice, incident, flows, set_up, doubts }
    }

    /// Pause frames belong to no connection, but are the evidence of a pause storm.
    pub fn has_pause(&self, time: Timestamp) -> bool {
        self.incident
            .as_ref()
            .is_some_and(|(it, period)| it.kind == Kind::PauseStorm && period.contains(&time))
    }

    /// `origin` is the time of the capture's first frame.
    pub fn has(&self, packet: &Headers, time: Timestamp, origin: Timestamp) -> bool {
        let [from, until] = [self.choice.from, self.choice.until].map(|bound| match bound? {
            TimeBound::At(time) => Some(time),
            TimeBound::AfterStart(offset) => Some(origin.plus(offset)),
        });
        let key = &packet.key;
        if from.is_some_and(|from| time < from) || until.is_some_and(|until| time > until) {
            return false;
        } else if packet.is_management() && self.set_up.contains(&(time, key.src)) {
            return true;
        }
        let ends = [(key.src, None), (key.dst, Some(key.qpn()))];
        let is_of_incident = |(incident, period): &(Arc<Incident>, RangeInclusive<_>)| {
            let is_same_kind =
                packet.is_management() == matches!(incident.kind, Kind::Rejected | Kind::ConnectTimeout);
            period.contains(&time) && is_same_kind && is_of(incident, key)
        };
        self.incident.as_ref().is_none_or(is_of_incident)
            && (self.flows.contains(key)
                || self.choice.admits(ends.map(|(address, qpn)| End { worker: "", address, qpn })))
    }
}

/// Whether a flow is either direction of an incident's connection. Where a QPN is not known, any may be.
fn is_of(incident: &Incident, key: &FlowKey) -> bool {
    let [a, b] = End::of_incident(incident);
    let is_direction = |(src, dst): (End<'_>, End<'_>)| {
        (src.address, dst.address) == (key.src, key.dst) && dst.qpn.is_none_or(|qpn| qpn == key.qpn())
    };
    incident.vni == key.vni() && [(a, b), (b, a)].into_iter().any(is_direction)
}

/// The time lost may lie before the first evidence, as that of a timeout does, or after the last.
fn period_of(incident: &Incident) -> RangeInclusive<Timestamp> {
    let times = incident.sentences.evidence.iter().map(|evidence| evidence.time);
    let margin = MARGIN + Duration::try_from_secs_f64(incident.time_lost_s).unwrap_or_default();
    let first = times.clone().fold(incident.time, Ord::min);
    first.minus(margin)..=times.fold(incident.time, Ord::max).plus(margin)
}
