//! One open diagnosis: what it says now, and what was last said of it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::recovery::Course;
use super::{Page, PageEvent, Round};
use crate::diagnose::{Assessment, Basis, Finding, Scope};
use crate::evidence::{Evidence, Pair, RECENT, Window};
use crate::model::{Diagnosis, DiagnosisId, DiagnosisKind, DiagnosisState, Name, Severity, Timestamp};

/// Other suspects must fit better for this long before they replace those that have been named.
const CORRECTION_WAIT: Duration = Duration::from_secs(20);
/// Changes that follow a page so soon are told together, unless the fault has become worse.
const PAGE_SPACING: Duration = Duration::from_secs(20);
/// A fault that takes this share of the time is as bad as one that stops the job for a quarter of its run.
const CRITICAL_SHARE: f64 = 0.25;
/// The stored form keeps so many hosts of a scope. Their traffic stands for the rest.
const MAX_HOSTS: usize = 16_384;

/// It is stored, so that it goes on after a restart.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Open {
    diagnosis: Arc<Diagnosis>,
    scope: Scope,
    course: Course,
    /// As of the last page, and when that was.
    paged: Option<(Arc<Diagnosis>, Timestamp)>,
    #[serde(skip)]
    basis: Option<Basis>,
    /// The incidents of the last finding that named its suspects, and since when findings have named others.
    #[serde(skip)]
    support: u64,
    #[serde(skip)]
    contested_since: Option<Timestamp>,
}

impl Open {
    pub(super) fn new(finding: &Finding, id: DiagnosisId, opened: Timestamp) -> Self {
        Self {
            diagnosis: Arc::new(Diagnosis { id, opened: Some(opened), ..finding.diagnosis.clone() }),
            scope: finding.scope.clone(),
            course: Course::new(finding),
            paged: None,
            basis: None,
            support: 0,
            contested_since: None,
        }
    }

    pub(super) fn restored(mut self, now: Timestamp) -> Self {
        self.course.note_restart(now);
        self
    }

    pub fn diagnosis(&self) -> &Arc<Diagnosis> {
        &self.diagnosis
    }

    pub fn basis(&self) -> Option<&Basis> {
        self.basis.as_ref()
    }

    /// By the engine's clock.
    pub fn period(&self) -> [Timestamp; 2] {
        self.course.period()
    }

    pub(super) fn paged(&self) -> Option<&Arc<Diagnosis>> {
        self.paged.as_ref().map(|(diagnosis, _)| diagnosis)
    }

    pub(super) fn scope(&self) -> &Scope {
        &self.scope
    }

    pub(super) fn last_sign(&self) -> Timestamp {
        self.period()[1]
    }

    pub(super) fn has_host_at_fault(&self) -> bool {
        self.diagnosis.kind.is_of_packets() && !self.diagnosis.addresses.is_empty()
    }

    /// The workers of a job that has come back from a hang by itself, and how long that took.
    pub(super) fn pause(&self) -> Option<(BTreeSet<Name>, Duration)> {
        let (Some(Basis::Hang(hang)), [began, ended]) = (&self.basis, self.period()) else { return None };
        let workers = hang.waiting.iter().chain(&self.diagnosis.workers).cloned();
        self.course.has_resumed().then(|| (workers.collect(), ended.since(began)))
    }

    pub(super) fn has_same_suspects(&self, finding: &Finding) -> bool {
        let (own, found) = (&self.diagnosis, &finding.diagnosis);
        let is_same_kind = own.kind == found.kind
            || (own.kind, found.kind) == (DiagnosisKind::LinkFlap, DiagnosisKind::Unreachable);
        // Two paths, or two jobs, may both have no suspect.
        let is_same_place = own.names_a_suspect() || self.scope.overlaps(&finding.scope);
        is_same_kind && own.has_same_suspects(found) && is_same_place
    }

    /// Whether a finding with other suspects is of the same fault.
    pub(super) fn may_be_corrected_by(&self, finding: &Finding, window: &Window, now: Timestamp) -> bool {
        let (own, found) = (self.diagnosis.kind, finding.diagnosis.kind);
        // A pulled cable may show as a hang first.
        if let (Some(Basis::Hang(hang)), DiagnosisKind::Unreachable) = (&self.basis, found) {
            let is_of_the_job = |name| hang.waiting.contains(name) || self.diagnosis.workers.contains(name);
            return finding.began <= self.period()[0].plus(CORRECTION_WAIT)
                && finding.diagnosis.workers.iter().any(is_of_the_job);
        }
        let is_related = own == found
            || own.is_of_packets() && found.is_of_packets()
            || own.is_of_storage() && found.is_of_storage()
            || (own, found) == (DiagnosisKind::HungTarget, DiagnosisKind::Unreachable);
        let is_same_job = match (&self.basis, &finding.basis) {
            (Some(Basis::Hang(own)), Basis::Hang(found)) => {
                found.waiting.iter().any(|it| own.waiting.contains(it))
            }
            _ => false,
        };
        // A path's senders and a host's downlink have no host in common, but they have the faults.
        let has_same_faults = || {
            let mut routes = window.periods().iter().flat_map(|period| period.faults.keys());
            own.is_of_packets()
                && !self.has_host_at_fault()
                && routes
                    .any(|it| self.scope.is_crossed_by(&it.ends) && finding.scope.is_crossed_by(&it.ends))
        };
        let is_one_of_own =
            finding.diagnosis.addresses.iter().any(|it| self.diagnosis.addresses.contains(it));
        is_related
            && self.course.was_active_since(now.minus(2 * RECENT))
            && (is_same_job || is_one_of_own || self.scope.overlaps(&finding.scope) || has_same_faults())
    }

    /// Takes what a window says now. As evidence ages it says less, and that changes nothing.
    pub(super) fn take(&mut self, finding: Finding, round: &Round<'_>) {
        let is_news = self.course.note_sign(&finding) || self.basis.is_none();
        if self.has_same_suspects(&finding) {
            self.contested_since = None;
        } else if !self.is_corrected_by(&finding, round) {
            return;
        } else {
            (self.scope, self.contested_since) = (finding.scope.clone(), None);
            Arc::make_mut(&mut self.diagnosis).kind = finding.diagnosis.kind;
            self.basis = None;
        }
        if !is_news && self.basis.is_some() {
            return;
        }
        if self.scope.senders.len() < MAX_HOSTS {
            self.scope.senders.extend(finding.scope.senders);
        }
        let Diagnosis { id, kind, severity, opened, .. } = Diagnosis::clone(&self.diagnosis);
        self.support = finding.diagnosis.incidents;
        self.diagnosis = Arc::new(Diagnosis { id, kind, severity, opened, ..finding.diagnosis });
        self.basis = Some(finding.basis);
    }

    fn is_corrected_by(&mut self, finding: &Finding, round: &Round<'_>) -> bool {
        let (own, found) = (&self.diagnosis, &finding.diagnosis);
        let is_outage = |kind| {
            matches!(kind, DiagnosisKind::Unreachable | DiagnosisKind::LinkFlap | DiagnosisKind::Pause)
        };
        let is_among_own =
            !found.workers.is_empty() && found.workers.iter().all(|it| own.workers.contains(it));
        let is_narrower =
            found.names_a_suspect() && (is_among_own || !own.names_a_suspect() || found.switch > own.switch);
        if is_outage(own.kind) != is_outage(found.kind) {
            return is_outage(found.kind);
        } else if found.incidents < self.support && !is_narrower {
            self.contested_since = None;
            return false;
        }
        is_narrower
            || round.is_last
            || round.now.since(*self.contested_since.get_or_insert(round.now)) >= CORRECTION_WAIT
    }

    pub(super) fn follow(
        &mut self,
        evidence: &[Evidence],
        is_taken: &dyn Fn(&Pair) -> bool,
        is_found: bool,
        assessment: &Assessment,
        window: &Window,
        round: &Round<'_>,
    ) {
        let diagnosis = Arc::make_mut(&mut self.diagnosis);
        let impact = crate::evidence::Sum::of(&Vec::from_iter(
            evidence.iter().map(|it| self.scope.impact(it, is_taken)),
        ));
        if self.course.follow(diagnosis, &self.scope, impact, is_found, assessment, window, round) {
            (diagnosis.state, diagnosis.resolved) =
                (DiagnosisState::Resolved, Some((round.wall_time)(round.now)));
        }
    }

    /// Brings the figures, the severity and the words up to date.
    pub(super) fn publish(&mut self, resolved: &VecDeque<Arc<Diagnosis>>, round: &Round<'_>) {
        let (diagnosis, [began, last]) = (Arc::make_mut(&mut self.diagnosis), self.course.period());
        let is_over =
            diagnosis.state == DiagnosisState::Resolved || diagnosis.kind == DiagnosisKind::LinkFlap;
        (diagnosis.began, diagnosis.ended) =
            (Some((round.wall_time)(began)), is_over.then(|| (round.wall_time)(last)));
        self.course.add_cost(diagnosis, round.now);
        diagnosis.severity = match diagnosis.kind {
            DiagnosisKind::Unreachable | DiagnosisKind::HungRank | DiagnosisKind::HungTarget if !is_over => {
                Severity::Critical
            }
            // The job went on.
            DiagnosisKind::HungRank if self.course.has_resumed() => Severity::Warning,
            DiagnosisKind::LinkFlap => Severity::Warning,
            // It does not fall again, so that a cost near the limit sends no page after page.
            _ if diagnosis.cost_share >= Some(CRITICAL_SHARE) => Severity::Critical,
            _ => diagnosis.severity,
        };
        let before = Vec::from_iter(resolved.iter().filter(|it| it.shares_a_suspect_with(diagnosis)));
        (diagnosis.times_before, diagnosis.last_before) =
            (before.len() as u64, before.last().and_then(|it| it.began));
        round.wording.diagnosis(diagnosis, self.basis.as_ref());
    }

    pub(super) fn take_page(&mut self, round: &Round<'_>) -> Vec<Page> {
        let (now, mut events) = (&self.diagnosis, Vec::new());
        let is_due = |(last, at): &(Arc<Diagnosis>, Timestamp)| {
            let has_changed =
                (last.kind, last.severity) != (now.kind, now.severity) || !last.has_same_suspects(now);
            has_changed
                && (now.severity > last.severity || round.is_last || round.now.since(*at) >= PAGE_SPACING)
        };
        events.extend(self.paged.is_none().then_some(PageEvent::Opened));
        match now.state {
            DiagnosisState::Resolved => events.push(PageEvent::Resolved),
            DiagnosisState::Open => {
                events.extend(self.paged.as_ref().is_some_and(is_due).then_some(PageEvent::Updated))
            }
        }
        if !events.is_empty() {
            self.paged = Some((now.clone(), round.now));
        }
        let time = (round.wall_time)(round.now);
        events.into_iter().map(|event| Page { event, time, diagnosis: now.clone() }).collect()
    }
}
