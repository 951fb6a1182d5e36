//! Finds the one cause of many incidents, and ranks the diagnoses. `docs/diagnoses.md` describes the method.

mod congestion;
mod faults;
pub(crate) mod health;
pub mod job_log;
pub(crate) mod jobs;
mod likelihood;
mod loss;
mod suspects;
mod unreachable;

use std::cmp::Reverse;
use std::time::Duration;

use faults::{FaultLog, Trouble};
use foldhash::HashMap;
use loss::Lossy;

use crate::collect::clock::Clock;
use crate::collect::drops::{Dropped, Drops};
use crate::collect::incidents::RECENT;
use crate::collect::statistics::{Load, Route, Routes, Statistics, WorkerId};
use crate::collect::windowed::Window;
use crate::findings::{Basis, Wording};
use crate::model::{Diagnosis, DiagnosisKind, Incident, Kind, Severity, Timestamp, Worker, WorkerState};

/// A diagnosis without its sentences, and what they are to be made from.
pub type Unworded = (Diagnosis, Basis);

/// No more are listed.
const MAX_DIAGNOSES: usize = 32;

/// Fewer make no pattern.
const MIN_FAULTS: u64 = 3;
/// With more routes than this, a running analysis keeps its diagnoses for a while.
const MANY_ROUTES: usize = 4096;
const KEPT_FOR: Duration = Duration::from_secs(2);

/// A route, what it has carried, and what has gone wrong on it.
#[derive(Clone, Debug)]
struct Row {
    route: Route,
    load: Load,
    trouble: Trouble,
    /// A diagnosis has taken it.
    is_explained: bool,
}

impl Row {
    /// The same for both directions.
    fn hosts(&self) -> [WorkerId; 2] {
        let [sender, receiver] = self.route.workers;
        [sender.min(receiver), sender.max(receiver)]
    }

    fn peer_of(&self, host: WorkerId) -> WorkerId {
        self.route.workers[usize::from(self.route.workers[0] == host)]
    }
}

/// Diagnoses the fabric: its links, its paths and its queues.
#[derive(Default)]
pub struct Diagnoser {
    pub faults: FaultLog,
    latest: Option<(Timestamp, Vec<Unworded>)>,
}

impl Diagnoser {
    /// While running, of what has shown itself in the last minute; at the end, of everything.
    pub fn diagnose(&mut self, statistics: &Statistics, drops: &Drops, clock: &Clock) -> Vec<Unworded> {
        let (now, routes, workers) = (clock.now(), statistics.routes(), statistics.workers());
        if let Some((time, found)) = &self.latest
            && routes.len() > MANY_ROUTES
            && now.since(*time) < KEPT_FOR
            && !clock.is_finished()
        {
            return found.clone();
        }
        let window = Window::at(now, clock.is_finished());
        let since = if clock.is_finished() { Timestamp(0) } else { now.minus(RECENT) };
        let mut rows = rows(self.faults.within(window, since), routes, window);
        let mut found = unreachable::diagnose(&mut rows, workers);
        let mut lossy = if rows.is_empty() { Vec::new() } else { loss::diagnose(&mut rows, workers) };
        lossy.retain(|it| it.last >= since);

        for (receiver, unworded) in congestion::diagnose(routes, window, workers) {
            for it in lossy.iter_mut().filter(|it| it.loss.main_pair[1] == workers.name(receiver)) {
                it.loss.is_congested = true;
            }
            found.push(unworded);
        }
        found.extend(
            drops.within(window, since, workers).into_iter().filter_map(|it| take_drops(it, &mut lossy)),
        );
        found.extend(lossy.into_iter().map(Lossy::unworded));
        // What parallel QPs lose at once counts once.
        let time_lost_s = statistics.totals().0.time_lost_s;
        found.iter_mut().for_each(|(it, _)| it.time_lost_s = it.time_lost_s.min(time_lost_s));
        self.latest = Some((now, found.clone()));
        found
    }
}

/// Sorted by route. None at all if no route is troubled.
fn rows(mut troubled: HashMap<Route, Trouble>, routes: &Routes, window: Window) -> Vec<Row> {
    if troubled.is_empty() {
        return Vec::new();
    }
    let row = |route, load, trouble| Row { route, load, trouble, is_explained: false };
    let with_trouble = |(route, load)| row(route, load, troubled.remove(&route).unwrap_or_default());
    let mut rows: Vec<_> = routes.loads(window).map(with_trouble).collect();
    // Of these, the tap sees only the responses.
    rows.extend(troubled.into_iter().map(|(route, trouble)| row(route, Load::default(), trouble)));
    rows.sort_unstable_by_key(|row| row.route);
    rows
}

/// Adds a switch's reports to the diagnosis of the loss that they account for, or else makes them one of their own.
fn take_drops(Dropped { report, by_pair }: Dropped, lossy: &mut [Lossy]) -> Option<Unworded> {
    let (switch, port) = (Some(report.site.switch), report.site.port);
    let accounts_for = |it: &&mut Lossy| {
        let is_troubled =
            |&&([a, b], _): &&([WorkerId; 2], u64)| it.pairs.contains(&[a, b]) || it.pairs.contains(&[b, a]);
        let shared: u64 = by_pair.iter().filter(is_troubled).map(|(_, packets)| packets).sum();
        // Switches limit the rate of their reports.
        it.loss.drops.is_none() && shared * 2 > report.packets && shared * 4 >= it.diagnosis.incidents
    };
    if let Some(it) = lossy.iter_mut().find(accounts_for) {
        (it.diagnosis.switch, it.diagnosis.port, it.loss.drops) = (switch, port, Some(report));
        return None;
    }
    let (kind, severity) = (DiagnosisKind::LossyLink, Severity::Warning);
    Some((Diagnosis { kind, severity, switch, port, ..Diagnosis::default() }, Basis::Drops(report)))
}

/// Worst first, and put into words.
pub fn ranked(mut found: Vec<Unworded>, wording: &dyn Wording) -> Vec<Diagnosis> {
    found.sort_by_key(|(it, _)| (Reverse((it.severity, (it.time_lost_s * 1e6) as u64)), it.kind));
    found.into_iter().take(MAX_DIAGNOSES).map(|it| worded(it, wording)).collect()
}

pub fn worded((mut diagnosis, basis): Unworded, wording: &dyn Wording) -> Diagnosis {
    wording.diagnosis(&mut diagnosis, &basis);
    diagnosis
}

/// Whether this diagnosis accounts for this incident.
pub fn explains((diagnosis, basis): &Unworded, incident: &Incident) -> bool {
    let pair = [incident.worker.clone(), incident.peer_worker.clone()];
    let names_an_end = pair.iter().any(|worker| diagnosis.workers.contains(worker));
    match basis {
        Basis::Loss(loss) => faults::faults_in(incident).is_some() && loss.troubled.contains(&pair),
        Basis::Drops(report) => incident.dropped_at.as_deref() == Some(&report.site),
        Basis::Unreachable { .. } => faults::faults_in(incident).is_some() && names_an_end,
        Basis::Job(_) => {
            (incident.kind, diagnosis.kind) == (Kind::Hang, DiagnosisKind::HungRank) && names_an_end
        }
        Basis::Congestion { .. } => false,
    }
}

/// Marks the suspects, moves them to the top in the order of their diagnoses, and keeps the order of the others.
pub fn put_suspects_first(workers: &mut [Worker], diagnoses: &[Diagnosis]) {
    let ranks = diagnoses.iter().enumerate().rev();
    let ranks: HashMap<_, _> =
        ranks.flat_map(|(rank, it)| it.workers.iter().map(move |name| (name, rank))).collect();
    if ranks.is_empty() {
        return;
    }
    workers.sort_by_cached_key(|worker| ranks.get(&worker.name).copied().unwrap_or(usize::MAX));
    for worker in workers {
        let Some(diagnosis) = ranks.get(&worker.name).map(|&rank| &diagnoses[rank]) else { break };
        worker.suspected_of = Some(diagnosis.kind);
        // Incidents are charged to senders, so a host whose downlink drops has had none.
        if matches!(diagnosis.kind, DiagnosisKind::Unreachable | DiagnosisKind::LossyLink) {
            let is_critical = diagnosis.severity == Severity::Critical;
            worker.state =
                worker.state.max(if is_critical { WorkerState::Failing } else { WorkerState::Degraded });
        }
    }
}
