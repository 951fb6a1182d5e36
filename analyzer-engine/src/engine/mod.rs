//! Joins the stages: what is collected becomes evidence, and that is diagnosed and tracked.

mod diagnoser;
mod report;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

pub use diagnoser::Diagnoser;

use crate::collect::table::FlowTable;
use crate::collect::verdict::HangFacts;
use crate::collect::{self, Collector, Event, IncidentWording};
use crate::diagnose::Basis;
use crate::diagnose::coverage::Doubt;
use crate::diagnose::health::Headline;
use crate::evidence::Evidence;
use crate::model::{Diagnosis, DiagnosisId, Incident, Job, Kind, Name, Note, Severity, Snapshot, Timestamp};
use crate::track::{DiagnosisWording, Memory, Open, Page};

/// A critical incident waits this long for a diagnosis, before it is told of as one that has none.
const EXPLANATION_WAIT: Duration = Duration::from_secs(15);
const MAX_UNEXPLAINED: usize = 1024;

/// All the sentences that the engine asks the program for.
pub trait Wording: IncidentWording + DiagnosisWording {
    fn headline(&self, headline: &Headline, snapshot: &Snapshot) -> String;
    fn note(&self, note: &Note) -> String;
    /// Of one collector in a fleet.
    fn doubt(&self, doubt: &Doubt) -> String;
}

pub struct Settings {
    pub collect: collect::Settings,
    pub wording: &'static dyn Wording,
    /// Makes the IDs of diagnoses this collector's own.
    pub collector: Name,
    /// Hand out evidence and the state of diagnoses, for a store.
    pub is_stored: bool,
}

/// What has happened since it was last taken.
#[derive(Default)]
pub struct News {
    /// The incidents that have been settled.
    pub events: Vec<Event>,
    /// The critical ones among them, or among earlier ones, that no diagnosis accounts for.
    pub unexplained: Vec<Arc<Incident>>,
    pub pages: Vec<Page>,
    /// The diagnoses that are open after those pages, each as it was last paged, in this run or an earlier one.
    /// `None` if they have not been looked at meanwhile.
    pub open: Option<Vec<Arc<Diagnosis>>>,
    /// Only for a store. Times are those on the wall.
    pub evidence: Vec<Evidence>,
    pub diagnoses: BTreeMap<DiagnosisId, Open>,
    pub amended: BTreeMap<u64, Arc<Incident>>,
    /// Those whose steps are timed, once an interval.
    pub jobs: Vec<Job>,
}

/// Give its collector observations, [`Engine::tick`] it, and take its [`Engine::news`] and [`Engine::snapshot`].
pub struct Engine {
    pub collector: Collector,
    diagnoser: Diagnoser,
    name: Name,
    wording: &'static dyn Wording,
    is_stored: bool,
    news: News,
    /// Critical incidents, and until when each waits for a diagnosis.
    waiting: VecDeque<(Timestamp, Arc<Incident>)>,
    /// The incident of each hang.
    hangs: BTreeMap<DiagnosisId, u64>,
    unexplained: BTreeMap<Kind, u64>,
}

impl Engine {
    pub fn new(Settings { collect, wording, collector: name, is_stored }: Settings) -> Self {
        let (collector, diagnoser) = (Collector::new(collect, wording), Diagnoser::new(name.clone()));
        let (news, waiting, hangs, unexplained) = Default::default();
        Self { collector, diagnoser, name, wording, is_stored, news, waiting, hangs, unexplained }
    }

    /// Goes on with the diagnoses of an earlier run.
    pub fn remember(&mut self, memory: Memory) {
        self.diagnoser.remember(memory, self.collector.clock().now());
    }

    /// Call it every [`collect::TICK`]. `frames` have come since the last; a live source, which does not know, gives
    /// `None`.
    pub fn tick(&mut self, now: Timestamp, frames: Option<u64>, table: &mut dyn FlowTable) {
        self.collector.tick(now, frames, table);
        // The first alerts of a fault should say where to look, too.
        let is_urgent = self.diagnoser.is_worth_hurrying(now)
            && self
                .collector
                .events()
                .iter()
                .any(|it| it.incident.is_network_fault() && !self.is_explained(&it.incident));
        if self.collector.is_evidence_due() || is_urgent {
            self.take_evidence(table);
            if self.diagnoser.is_due(now) || is_urgent {
                self.assess(false);
            }
        }
        self.pass_on_events();
    }

    /// Settles everything. Snapshots are final from here on.
    pub fn finish(&mut self, now: Timestamp, table: &mut dyn FlowTable) {
        self.collector.finish(now, table);
        self.take_evidence(table);
        // A live run may be started again, and its open diagnoses with it.
        self.assess(!self.collector.clock().is_live());
        self.pass_on_events();
    }

    pub fn news(&mut self) -> News {
        self.pass_on_events();
        std::mem::take(&mut self.news)
    }

    pub fn event_count(&self) -> usize {
        self.news.events.len() + self.collector.events().len()
    }

    fn take_evidence(&mut self, table: &mut dyn FlowTable) {
        let mut evidence = self.collector.take_evidence(table);
        self.diagnoser.add(&self.name, &evidence);
        if self.is_stored {
            evidence.convert_times(|time| self.collector.clock().capture_time(time));
            self.news.evidence.push(evidence);
        }
    }

    fn assess(&mut self, is_last: bool) {
        let clock = self.collector.clock();
        let wall_time = |time| clock.capture_time(time);
        let has_new_interval = self.diagnoser.is_in_a_new_interval(clock.now());
        let pages = self.diagnoser.assess(clock.now(), is_last, &self.collector, &wall_time, self.wording);
        if self.is_stored && (has_new_interval || clock.is_finished()) {
            self.news.jobs.extend(self.diagnoser.timed_jobs(&wall_time));
        }
        self.report_hangs();
        if !pages.is_empty() {
            self.collector
                .name_diagnoses(|incident| Some(self.diagnoser.tracker().explaining(incident)?.id.clone()));
        }
        self.news.pages.extend(pages);
        self.news.open = Some(self.diagnoser.tracker().paged());
        let stored = self.diagnoser.tracker().current().filter(|_| self.is_stored);
        self.news.diagnoses.extend(stored.map(|open| (open.diagnosis().id.clone(), open.clone())));
    }

    /// A hang is an incident too, though no packet shows it.
    fn report_hangs(&mut self) {
        let mut known = std::mem::take(&mut self.hangs);
        for open in self.diagnoser.tracker().current().filter(|it| !it.diagnosis().workers.is_empty()) {
            let (Some(Basis::Hang(hang)), diagnosis, [began, _]) =
                (open.basis(), open.diagnosis(), open.period())
            else {
                continue;
            };
            let facts = HangFacts {
                peers: hang.waiting_count,
                severity: diagnosis.severity,
                is_over: !diagnosis.is_open(),
            };
            let period = [began, began.plus(Duration::from_secs_f64(diagnosis.time_lost_s))];
            let id = self.collector.report_hang(known.remove(&diagnosis.id), hang.ends, period, facts);
            self.hangs.insert(diagnosis.id.clone(), id);
        }
    }

    fn is_explained(&self, incident: &Incident) -> bool {
        self.diagnoser.tracker().explaining(incident).is_some()
    }

    fn pass_on_events(&mut self) {
        let (tracker, clock) = (self.diagnoser.tracker(), self.collector.clock());
        let (now, is_final) = (clock.now(), clock.is_finished());
        let counted = self.news.unexplained.len();
        for mut event in self.collector.take_events() {
            let incident = &event.incident;
            if let Some(diagnosis) = tracker.explaining(incident) {
                event = self.collector.explain(event, diagnosis);
            } else if incident.severity == Severity::Critical {
                let may_be_explained =
                    incident.is_network_fault() || matches!(incident.kind, Kind::PauseStorm | Kind::PortDown);
                match may_be_explained && self.waiting.len() < MAX_UNEXPLAINED {
                    true => self.waiting.push_back((now.plus(EXPLANATION_WAIT), incident.clone())),
                    false => self.news.unexplained.push(incident.clone()),
                }
            }
            self.news.events.push(event);
        }
        self.waiting.retain(|(_, incident)| tracker.explaining(incident).is_none());
        let due = self.waiting.iter().take_while(|&&(until, _)| is_final || until <= now).count();
        self.news.unexplained.extend(self.waiting.drain(..due).map(|(_, incident)| incident));
        for incident in &self.news.unexplained[counted..] {
            *self.unexplained.entry(incident.kind).or_default() += 1;
        }
        let amended = self.collector.take_amended().into_iter().filter(|_| self.is_stored);
        self.news.amended.extend(amended.map(|incident| (incident.id, incident)));
    }
}
