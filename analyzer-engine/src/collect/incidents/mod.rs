//! Keeps the incidents that verdicts have become, and hands out the new ones.

mod kept;
mod log;
mod subject;

use std::sync::Arc;

use log::IncidentLog;
pub use subject::Subject;

use crate::collect::clock::Clock;
use crate::collect::faults::FaultLog;
use crate::collect::recorder::Recording;
use crate::collect::verdict::Verdict;
use crate::collect::verdict::rules::GAP_BETWEEN_TAPS;
use crate::collect::wording::IncidentWording;
use crate::model::{
    self, Diagnosis, DiagnosisId, DropSite, Explanation, Incident, IncidentSummary, Kind, LazySentences,
    Timestamp,
};

/// An incident that has just got its verdict.
pub struct Event {
    pub incident: Arc<Incident>,
    /// As [`model::Settled::diagnosis`].
    pub diagnosis: Option<Arc<Diagnosis>>,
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

    /// Gives the incident its status, and its verdict to be worded from.
    pub fn word(&self, incident: &mut Incident, mut verdict: Verdict, clock: &Clock) {
        let (wording, workers) = (self.wording, [incident.worker.clone(), incident.peer_worker.clone()]);
        verdict.evidence.sort_by_key(|(moment, _)| moment.time);
        verdict.evidence.iter_mut().for_each(|(moment, _)| moment.time = clock.capture_time(moment.time));
        incident.status = wording.status(&verdict).map(str::to_owned);
        incident.sentences = LazySentences::new(move || wording.incident(&verdict, &workers));
    }

    pub fn add(&mut self, incident: Incident, recording: Recording, period: [Timestamp; 2], now: Timestamp) {
        let incident = Arc::new(incident);
        self.events.push(Event { incident: incident.clone(), diagnosis: None, recording });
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

    /// Names the diagnosis in the event, and in the list.
    pub fn explain(
        &mut self,
        Event { mut incident, recording, .. }: Event,
        diagnosis: &Arc<Diagnosis>,
    ) -> Event {
        let name = |incident: &mut Arc<Incident>| {
            Arc::make_mut(incident).diagnosis = Some(Explanation::Named { id: diagnosis.id.clone() });
        };
        match self.log.get_mut(incident.id) {
            // With one owner it is changed in place.
            Some(listed) if Arc::ptr_eq(listed, &incident) => {
                drop(incident);
                name(listed);
                incident = listed.clone();
            }
            amended => amended.into_iter().chain([&mut incident]).for_each(name),
        }
        Event { incident, diagnosis: Some(diagnosis.clone()), recording }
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
