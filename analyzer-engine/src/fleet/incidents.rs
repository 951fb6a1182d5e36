//! The collectors' incidents, each once. A fleet is not healthy while one of them has a fault that no diagnosis covers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use crate::News;
use crate::bounded::RecentMap;
use crate::collect::Event;
use crate::evidence::{Pair, RECENT};
use crate::model::{Explanation, Incident, IncidentSummary, Kind, KindTotal, Psn, Severity, Timestamp};
use crate::track::Tracker;

const MAX_LISTED: usize = 4096;
/// Two accounts of one incident are no further apart.
const SAME_TIME: Duration = Duration::from_secs(10);
/// A critical one waits so long for a diagnosis, which the next round may bring.
const EXPLANATION_WAIT: Duration = Duration::from_secs(15);

pub struct Incidents {
    seen: RecentMap<(Pair, Psn, Kind), Timestamp>,
    new: Vec<Incident>,
    /// Oldest first.
    pub listed: VecDeque<Arc<Incident>>,
    pub kinds: BTreeMap<Kind, KindTotal>,
    worst: Option<Arc<Incident>>,
    /// Critical ones, and until when each waits.
    waiting: Vec<(Timestamp, Arc<Incident>)>,
}

impl Default for Incidents {
    fn default() -> Self {
        let (new, listed, kinds, worst, waiting) = Default::default();
        Self { seen: RecentMap::new(1 << 17), new, listed, kinds, worst, waiting }
    }
}

fn count(kinds: &mut BTreeMap<Kind, KindTotal>, incident: &Incident) {
    let total = kinds.entry(incident.kind).or_default();
    *total.of(incident.severity) += 1;
    total.time_lost_s += incident.time_lost_s;
}

fn worst<'a>(incidents: impl Iterator<Item = &'a Arc<Incident>>) -> Option<Arc<Incident>> {
    incidents.max_by_key(|it| (it.severity, it.diagnosis.is_none(), (it.time_lost_s * 1e6) as u64)).cloned()
}

impl Incidents {
    /// Its diagnosis, and a hang, are one collector's opinion, and the fleet forms its own.
    pub fn add(&mut self, incident: Incident) {
        // A device's incident has no PSN, and only its own host knows of it.
        let psn = if incident.has_psn() { incident.psn } else { Psn::new(incident.id as u32) };
        let (key, time) = (([incident.src, incident.dst], psn, incident.kind), incident.time);
        let is_known =
            self.seen.get(&key).is_some_and(|&seen| seen.since(time).max(time.since(seen)) < SAME_TIME);
        if !is_known && incident.kind != Kind::Hang && (0.0..1e9).contains(&incident.time_lost_s) {
            self.seen.insert(key, time);
            self.new.push(Incident { diagnosis: None, ..incident });
        }
    }

    pub fn pass_on(&mut self, tracker: &Tracker, now: Timestamp, is_last: bool, news: &mut News) {
        self.new.sort_by_key(|incident| incident.time);
        for incident in self.new.drain(..) {
            count(&mut self.kinds, &incident);
            let diagnosis = tracker.explaining(&incident).cloned().map(Explanation::Whole);
            let told = Arc::new(Incident { diagnosis, ..incident.clone() });
            if incident.severity == Severity::Critical {
                self.waiting.push((now.plus(EXPLANATION_WAIT), told.clone()));
            }
            news.events.push(Event { incident: told, diagnosis: None, recording: Default::default() });
            self.listed.push_back(Arc::new(incident));
        }
        for incident in self.listed.iter_mut().chain(&mut self.worst).filter(|it| it.diagnosis.is_none()) {
            if let Some(diagnosis) = tracker.explaining(incident) {
                Arc::make_mut(incident).diagnosis = Some(Explanation::Named { id: diagnosis.id.clone() });
            }
        }
        let unlisted = Vec::from_iter(self.listed.drain(..self.listed.len().saturating_sub(MAX_LISTED)));
        self.worst = worst(unlisted.iter().chain(&self.worst));
        self.waiting.retain(|(_, incident)| tracker.explaining(incident).is_none());
        news.unexplained
            .extend(self.waiting.extract_if(.., |(until, _)| is_last || *until <= now).map(|it| it.1));
    }

    pub fn summary(&self, now: Timestamp, is_whole_run: bool) -> IncidentSummary {
        let recent = || self.listed.iter().filter(|it| now.since(it.time) <= RECENT);
        let (mut kinds, worst) = match is_whole_run {
            true => (self.kinds.clone(), worst(self.listed.iter().chain(&self.worst))),
            false => (BTreeMap::new(), worst(recent())),
        };
        recent().filter(|_| !is_whole_run).for_each(|incident| count(&mut kinds, incident));
        IncidentSummary {
            is_whole_run,
            time_lost_s: kinds.values().map(|it| it.time_lost_s).sum(),
            kinds,
            worst,
        }
    }
}
