//! Turns verdicts into incidents: adds who was concerned, has them put into words, and keeps them.

mod log;

use std::sync::Arc;

use log::IncidentLog;

use crate::collect::clock::Clock;
use crate::collect::faults::FaultLog;
use crate::collect::recorder::Recording;
use crate::collect::recovery::QpPair;
use crate::collect::statistics::{Charged, Statistics, acknowledged_route, route_of};
use crate::collect::verdict::rules::GAP_BETWEEN_TAPS;
use crate::collect::verdict::{Verdict, severity};
use crate::collect::view::View;
use crate::collect::wording::IncidentWording;
use crate::evidence::Route;
use crate::model::{self, DiagnosisId, DropSite, Explanation, Incident, IncidentSummary, Kind, Timestamp};

/// Who a verdict is about. Of `incident`, only the fields that name the two ends and the tap are set.
pub struct Subject {
    pub incident: Incident,
    pub charged: Charged,
    pub route: Route,
}

impl Subject {
    /// `None` if the flow's slot cannot be read.
    pub fn of(
        qps: QpPair,
        verdict: &Verdict,
        statistics: &mut Statistics,
        view: &mut View<'_>,
    ) -> Option<Self> {
        // When the harmed flow is not seen, the opposite one stands in for it, turned round.
        let flow = qps.flow(verdict.harmed);
        let seen_flow = flow.or(qps.responder).or(qps.requester)?;
        let contents = view.table.read(seen_flow)?;
        let mut workers = statistics.workers_when(verdict.began.time, seen_flow, &contents, view.flows);
        let peer_qpn = view.flows[seen_flow].peer_qpn.map(|(qpn, _)| qpn);
        let mut ends = [(contents.key.src, peer_qpn), (contents.key.dst, Some(contents.key.qpn()))];
        if flow.is_none() {
            workers.reverse();
            ends.reverse();
        }
        let [(src, peer_qpn), (dst, qpn)] = ends;
        let incident = Incident {
            flow: flow.map(|slot| view.flows[slot].id),
            src,
            dst,
            qpn,
            peer_qpn,
            vni: contents.key.vni(),
            udp_source_port: Some(contents.flow.source_port).filter(|&port| port != 0 && flow.is_some()),
            seen: view.taps.describe(&contents.origin),
            ..Incident::default()
        };
        let subject = Self::new(incident, Charged { flow, workers }, statistics);
        let route = match flow {
            Some(_) => route_of(&contents),
            None if view.taps.filters.hides_requests(qps.tap) => acknowledged_route(&contents),
            None => subject.route,
        };
        Some(Self { route, ..subject })
    }

    pub fn new(incident: Incident, charged: Charged, statistics: &Statistics) -> Self {
        let [worker, peer_worker] = charged.workers.map(|id| statistics.workers().name(id));
        let [labels, peer_labels] = charged.workers.map(|id| statistics.workers().labels(id));
        let route = Route::between([incident.src, incident.dst]);
        Self { incident: Incident { worker, peer_worker, labels, peer_labels, ..incident }, charged, route }
    }

    pub fn with(self, verdict: &Verdict, clock: &Clock, wording: &dyn IncidentWording) -> Incident {
        let mut evidence: Vec<_> = verdict.evidence.iter().collect();
        evidence.sort_by_key(|(moment, _)| moment.time);
        let evidence = evidence.into_iter().map(|(moment, evidence)| model::Evidence {
            time: clock.capture_time(moment.time),
            frame: Some(moment.frame).filter(|&frame| frame != 0),
            text: wording.evidence(evidence),
        });
        let mut incident = Incident {
            id: verdict.id,
            kind: verdict.rule.kind,
            rule: verdict.rule.name.into(),
            side: verdict.rule.side,
            cause: verdict.rule.cause,
            severity: severity(verdict),
            time: clock.capture_time(verdict.began.time),
            frame: Some(verdict.began.frame).filter(|&frame| frame != 0),
            psn: verdict.psn,
            missing: verdict.missing,
            naks: verdict.naks,
            rewinds: verdict.retransmissions,
            resent_packets: verdict.retransmitted_packets,
            resent_bytes: verdict.retransmitted_bytes,
            time_lost_s: verdict.time_lost.as_secs_f64(),
            uncertain: verdict.is_uncertain,
            evidence: evidence.collect(),
            ..self.incident
        };
        wording.incident(&mut incident, verdict);
        incident
    }
}

/// An incident that has just got its verdict.
pub struct Event {
    pub incident: Arc<Incident>,
    pub recording: Recording,
}

pub struct Incidents {
    pub wording: &'static dyn IncidentWording,
    pub faults: FaultLog,
    pub events: Vec<Event>,
    /// The IDs of those that have changed since their event.
    amended: Vec<u64>,
    log: IncidentLog,
    missed_psns: u64,
    unexplained_psns: u64,
}

impl Incidents {
    pub fn new(wording: &'static dyn IncidentWording) -> Self {
        let (faults, events, amended, log) = Default::default();
        Self { wording, faults, events, amended, log, missed_psns: 0, unexplained_psns: 0 }
    }

    pub fn add(&mut self, event: Event, period: [Timestamp; 2], now: Timestamp) {
        let incident = event.incident.clone();
        self.events.push(event);
        match incident.kind {
            Kind::CaptureLoss => self.missed_psns += u64::from(incident.missing),
            Kind::Gap if incident.rule != GAP_BETWEEN_TAPS.name => {
                self.unexplained_psns += u64::from(incident.missing)
            }
            _ => {}
        }
        self.log.add(incident, period, now);
    }

    /// Replaces an incident with a later account of it.
    pub fn amend(&mut self, incident: Incident, period: [Timestamp; 2], now: Timestamp) {
        self.amended.push(incident.id);
        self.log.amend(incident, period, now);
    }

    pub fn take_amended(&mut self) -> Vec<Arc<Incident>> {
        self.amended.drain(..).filter_map(|id| self.log.get_mut(id).cloned()).collect()
    }

    pub fn name_diagnosis(&mut self, incident: u64, id: DiagnosisId) {
        if let Some(incident) = self.log.get_mut(incident) {
            Arc::make_mut(incident).diagnosis = Some(Explanation::Named { id });
        }
    }

    pub fn name_diagnoses(&mut self, explaining: impl Fn(&Incident) -> Option<DiagnosisId>) {
        for incident in
            self.log.all_mut().filter(|it| it.diagnosis.is_none() && it.severity > model::Severity::Info)
        {
            if let Some(id) = explaining(incident) {
                Arc::make_mut(incident).diagnosis = Some(Explanation::Named { id });
                self.amended.push(incident.id);
            }
        }
    }

    /// A switch has reported the drop that caused this incident.
    pub fn note_drop(&mut self, id: u64, site: Arc<DropSite>) {
        self.log
            .get_mut(id)
            .into_iter()
            .for_each(|incident| Arc::make_mut(incident).dropped_at = Some(site.clone()));
    }

    /// PSNs that reached their receiver and not the tap.
    pub fn missed_psns(&self) -> u64 {
        self.missed_psns
    }

    /// PSNs that the network or the tap has lost.
    pub fn unexplained_psns(&self) -> u64 {
        self.unexplained_psns
    }

    /// Those that are kept, in order of time, and how many are not.
    pub fn list(&self) -> (Vec<Arc<Incident>>, u64) {
        (self.log.in_order_of_time(), self.log.omitted)
    }

    /// While running they are by the severity that each was raised with, since no counter may go back.
    pub fn kinds(&self, clock: &Clock) -> std::collections::BTreeMap<Kind, model::KindTotal> {
        self.log.kinds(clock.is_finished())
    }

    /// What health is judged by: the last minute while running, and everything at the end.
    pub fn current(&self, clock: &Clock) -> IncidentSummary {
        if clock.is_finished() { self.log.whole_run() } else { self.log.recent(clock.now()) }
    }
}
