//! Gives findings a life. A diagnosis opens, is narrowed or corrected under one ID, and resolves only on evidence of
//! recovery. This stage knows which are open and what was last said of them, and not how they were found.

mod id;
mod jobs;
mod open;
mod recovery;
mod storage;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

pub use jobs::JobHistories;
pub use open::Open;
use serde::Serialize;

use crate::diagnose::{Assessment, Basis, Finding, Scope};
use crate::evidence::{Evidence, Pair, Window};
use crate::model::{Diagnosis, DiagnosisKind, DiagnosisState, Incident, Kind, Name, Timestamp};

/// With more, the one that has shown no sign for longest makes room.
const MAX_OPEN: usize = 128;
/// So many resolved ones are kept, to tell who has done it before; and so many of them are listed.
const MAX_RESOLVED: usize = 4096;
const MAX_LISTED: usize = 128;
/// A pause is taken for a habit of its job only up to this length. PyTorch gives a hung job up after ten minutes, and
/// the next hang must be raised before that.
const MAX_USUAL_PAUSE: Duration = Duration::from_secs(5 * 60);
const PAUSE_REMEMBERED_FOR: Duration = Duration::from_secs(24 * 3600);

/// Puts a diagnosis into words.
pub trait DiagnosisWording {
    /// Fills in the summary, the evidence and the next step. One that was open before a restart has no `basis`, and
    /// keeps its evidence and its next step.
    fn diagnosis(&self, diagnosis: &mut Diagnosis, basis: Option<&Basis>);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum PageEvent {
    Opened,
    /// Its kind, its suspects or its severity have changed.
    Updated,
    Resolved,
}

/// What someone should be told.
#[derive(Clone, Debug)]
pub struct Page {
    pub event: PageEvent,
    pub time: Timestamp,
    pub diagnosis: Arc<Diagnosis>,
}

/// What one round of tracking is given, besides the findings.
pub struct Round<'a> {
    pub now: Timestamp,
    /// The evidence that has come since the last round.
    pub fresh: &'a Evidence,
    /// A recording has ended, so nothing more will happen.
    pub is_last: bool,
    /// Turns the engine's time into the one that people read.
    pub wall_time: &'a dyn Fn(Timestamp) -> Timestamp,
    pub wording: &'a dyn DiagnosisWording,
}

/// What an earlier run has left.
#[derive(Default)]
pub struct Memory {
    pub open: Vec<Open>,
    /// Oldest first.
    pub resolved: Vec<Diagnosis>,
}

#[derive(Default)]
pub struct Tracker {
    /// Tells this collector's IDs from those of any other.
    salt: Name,
    open: Vec<Open>,
    /// Oldest first. The first `earlier` are from before this run.
    resolved: VecDeque<Arc<Diagnosis>>,
    earlier: usize,
    /// Those that have resolved in the last round.
    just_resolved: Vec<Open>,
    /// The pauses that jobs have come back from: their workers, their length, and when they ended.
    pauses: VecDeque<(BTreeSet<Name>, Duration, Timestamp)>,
}

impl Tracker {
    pub fn new(salt: Name) -> Self {
        Self { salt, ..Self::default() }
    }

    pub fn remember(&mut self, Memory { open, resolved }: Memory, now: Timestamp) {
        self.open = open.into_iter().take(MAX_OPEN).map(|it| it.restored(now)).collect();
        self.resolved = resolved.into_iter().rev().take(MAX_RESOLVED).rev().map(Arc::new).collect();
        self.earlier = self.resolved.len();
    }

    pub fn update(
        &mut self,
        assessment: &mut Assessment,
        window: &mut Window,
        round: &Round<'_>,
    ) -> Vec<Page> {
        let mut findings = std::mem::take(&mut assessment.findings);
        findings.retain(|finding| !self.is_usual_pause(finding, round.now));
        let mut matched = self.match_findings(&mut findings, window, round.now);
        let known = self.open.len();
        for finding in findings {
            self.open.push(Open::new(&finding, id::of(&self.salt, &finding), (round.wall_time)(round.now)));
            matched.push(Some(finding));
        }

        // A fault on a suspect's own link is not also the fault of a path.
        let hosts =
            Vec::from_iter(self.open.iter().filter(|it| it.has_host_at_fault()).map(|it| it.scope().clone()));
        let is_taken = |ends: &Pair| hosts.iter().any(|scope| scope.is_crossed_by(ends));
        for (at, (open, finding)) in self.open.iter_mut().zip(matched).enumerate() {
            let is_found = finding.is_some();
            finding.into_iter().for_each(|finding| open.take(finding, round));
            let evidence = if at < known { std::slice::from_ref(round.fresh) } else { window.periods() };
            let is_wide = !open.has_host_at_fault();
            open.follow(evidence, &|ends| is_wide && is_taken(ends), is_found, assessment, window, round);
        }

        let mut pages = Vec::new();
        for open in &mut self.open {
            open.publish(&self.resolved, round);
            pages.extend(open.take_page(round));
        }
        self.close(window, round.now);
        pages
    }

    /// For each open diagnosis, takes the finding that continues it.
    fn match_findings(
        &self,
        findings: &mut Vec<Finding>,
        window: &Window,
        now: Timestamp,
    ) -> Vec<Option<Finding>> {
        let mut take = |is_wanted: &dyn Fn(&Finding) -> bool| {
            Some(findings.remove(findings.iter().position(is_wanted)?))
        };
        let mut matched = Vec::from_iter(self.open.iter().map(|open| take(&|it| open.has_same_suspects(it))));
        for (open, finding) in self.open.iter().zip(&mut matched).filter(|(_, finding)| finding.is_none()) {
            *finding = take(&|it| open.may_be_corrected_by(it, window, now));
        }
        matched
    }

    fn close(&mut self, window: &mut Window, now: Timestamp) {
        self.just_resolved =
            self.open.extract_if(.., |it| it.diagnosis().state == DiagnosisState::Resolved).collect();
        for open in &self.just_resolved {
            if open.diagnosis().kind.is_of_packets() {
                window.forget_faults(|ends| open.scope().is_touched_by(ends));
            }
            self.pauses
                .extend(open.pause().map(|(workers, length)| (workers, length.min(MAX_USUAL_PAUSE), now)));
            self.resolved.push_back(open.diagnosis().clone());
        }
        self.pauses.retain(|&(.., ended)| now.since(ended) < PAUSE_REMEMBERED_FOR);
        self.pauses.drain(..self.pauses.len().saturating_sub(MAX_OPEN));
        let excess = self.resolved.len().saturating_sub(MAX_RESOLVED);
        self.resolved.drain(..excess);
        self.earlier = self.earlier.saturating_sub(excess);
        if self.open.len() > MAX_OPEN {
            self.open.sort_by_key(|it| std::cmp::Reverse(it.last_sign()));
            self.open.truncate(MAX_OPEN);
        }
    }

    /// A job that has once come back from such a pause writes checkpoints out of sight.
    fn is_usual_pause(&self, finding: &Finding, now: Timestamp) -> bool {
        let Basis::Hang(hang) = &finding.basis else { return false };
        let is_usual = |(workers, length, _): &(BTreeSet<Name>, Duration, Timestamp)| {
            now.since(finding.began) < length.mul_f64(1.5)
                && hang.waiting.iter().any(|it| workers.contains(it))
        };
        self.pauses.iter().any(is_usual)
    }

    /// The open ones, and those that have resolved in the last round.
    pub fn current(&self) -> impl Iterator<Item = &Open> {
        self.open.iter().chain(&self.just_resolved)
    }

    /// The open ones, worst first, and then those that have resolved during this run, likewise.
    pub fn diagnoses(&self) -> Vec<Diagnosis> {
        let resolved = self.resolved.iter().skip(self.earlier).rev().take(MAX_LISTED);
        let mut all = Vec::from_iter(
            self.open.iter().map(Open::diagnosis).chain(resolved).map(|it| Diagnosis::clone(it)),
        );
        all.sort_by_key(|it| {
            (it.state, std::cmp::Reverse((it.severity, (it.time_lost_s * 1e6) as u64)), it.kind)
        });
        all
    }

    /// The open ones, each as it was last paged.
    pub fn paged(&self) -> Vec<Arc<Diagnosis>> {
        self.open.iter().filter_map(Open::paged).cloned().collect()
    }

    /// Whether some have had to make room, or are not listed.
    pub fn is_full(&self) -> bool {
        self.open.len() >= MAX_OPEN || self.resolved.len() - self.earlier > MAX_LISTED
    }

    /// Those that had resolved before this run, the latest first.
    pub fn earlier(&self) -> Vec<Arc<Diagnosis>> {
        self.resolved.iter().take(self.earlier).rev().take(MAX_LISTED).cloned().collect()
    }

    /// The diagnosis that accounts for an incident. A named host comes before a path.
    pub fn explaining(&self, incident: &Incident) -> Option<&Arc<Diagnosis>> {
        let explaining = self.current().filter(|open| explains(open.diagnosis(), open.scope(), incident));
        explaining.min_by_key(|open| !open.has_host_at_fault()).map(Open::diagnosis)
    }
}

fn explains(diagnosis: &Diagnosis, scope: &Scope, incident: &Incident) -> bool {
    let ends = [incident.src, incident.dst];
    let is_on_suspect =
        || scope.is_crossed_by(&ends) || incident.kind != Kind::Loss && scope.is_touched_by(&ends);
    let fits = match diagnosis.kind {
        DiagnosisKind::HungRank => incident.kind == Kind::Hang && is_on_suspect(),
        DiagnosisKind::Pause => {
            incident.kind == Kind::PauseStorm
                || incident.kind != Kind::Loss && incident.is_network_fault() && is_on_suspect()
        }
        DiagnosisKind::Unreachable | DiagnosisKind::LinkFlap if incident.kind == Kind::PortDown => {
            is_on_suspect()
        }
        kind => kind.is_of_packets() && incident.is_network_fault() && is_on_suspect(),
    };
    // An incident's time is that of its first sign, and a timeout shows some seconds after its loss.
    fits && Some(incident.time.plus(crate::evidence::INTERVAL)) >= diagnosis.began
}
