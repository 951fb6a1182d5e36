//! From a window of evidence, and who is who, to findings. It is a pure function: it has no state, and knows nothing
//! of slots, clocks or where the evidence came from. `docs/diagnoses.md` describes the methods.

mod basis;
mod congestion;
pub mod coverage;
pub mod drops;
pub mod health;
pub mod job_log;
mod jobs;
mod labels;
mod loss;
mod pause;
mod scope;
pub mod storage;
pub mod summary;
mod unreachable;

use std::collections::BTreeSet;

pub use basis::{Basis, Hang, Loss, LossPattern, Pause, Silence, SlowRank};
pub use jobs::{Job, median};
pub use scope::{Impact, Scope};

use crate::evidence::{Faults, Route, Table, Window};
use crate::model::{Address, Diagnosis, DiagnosisKind, Identity, Mac, Name, Timestamp};

/// Who is who.
pub trait Directory {
    fn identity(&self, address: Address) -> Identity;

    /// Of a switch that the user has named: by its MAC, and by the address of its sFlow agent.
    fn name_of_mac(&self, mac: Mac) -> Option<Name>;
    fn name_of_switch(&self, agent: Address) -> Option<Name>;

    /// Each once, in the order given.
    fn names(&self, addresses: &[Address]) -> Vec<Name> {
        let mut seen = BTreeSet::new();
        addresses.iter().map(|&it| self.identity(it).name).filter(|name| seen.insert(name.clone())).collect()
    }
}

/// A fault as one window shows it.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// Its kind, its suspects and the figures of this window. It has no ID, state or words yet.
    pub diagnosis: Diagnosis,
    pub basis: Basis,
    pub scope: Scope,
    /// Its first sign, and its latest.
    pub began: Timestamp,
    pub last: Timestamp,
}

impl Finding {
    fn new(diagnosis: Diagnosis, basis: Basis, scope: Scope, [began, last]: [Timestamp; 2]) -> Self {
        Self { diagnosis, basis, scope, began, last }
    }
}

/// All that one window shows.
#[derive(Default)]
pub struct Assessment {
    pub findings: Vec<Finding>,
    pub jobs: Vec<Job>,
}

pub fn diagnose(window: &Window, directory: &dyn Directory) -> Assessment {
    let recent = window.recent();
    let mut faults = Table::<Route, Faults>::default();
    window.periods().iter().for_each(|period| crate::evidence::Sum::add(&mut faults, &period.faults));

    // Each takes the faults that it explains, so that one cause is one finding.
    let mut findings = pause::diagnose(&recent, window, &mut faults, directory);
    findings.extend(unreachable::diagnose(&mut faults, window, directory));
    let is_stop = |it: &&Finding| {
        it.diagnosis.kind == DiagnosisKind::Unreachable || it.diagnosis.cost_share >= Some(0.5)
    };
    let stalled = faults.iter().filter(|(_, it)| it.stall.get().is_some_and(|stall| !stall.is_over));
    let mut stopped = BTreeSet::from_iter(stalled.flat_map(|(route, _)| route.ends));
    stopped.extend(
        findings
            .iter()
            .filter(is_stop)
            .flat_map(|it| &it.scope.receivers)
            .filter(|&&host| !unreachable::has_returned(host, &findings, window)),
    );

    let mut lossy = loss::diagnose(faults, window, directory);
    let congested = congestion::diagnose(&recent, window.has_lately(|it| it.has_only_naks), directory);
    for finding in &mut lossy {
        if let Basis::Loss(loss) = &mut finding.basis {
            loss.is_congested = congested.iter().any(|it| it.diagnosis.workers.contains(&loss.main_pair[1]));
        }
    }
    let dropping = drops::diagnose(window, &mut lossy, directory);
    let (jobs, mut of_jobs) = jobs::diagnose(window, &recent, &stopped, directory);
    // ACKs do not show what the messages are, so only a rank among its peers is sure to be part of a job.
    of_jobs.retain(|it| !it.diagnosis.workers.is_empty() || !window.has_lately(|it| it.has_only_acks));
    findings.extend([lossy, congested, dropping, of_jobs].into_iter().flatten());
    findings.extend(storage::diagnose(window, &findings, directory));
    Assessment { findings, jobs }
}
