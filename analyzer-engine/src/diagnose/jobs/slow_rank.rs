//! Finds the ranks that are late in step after step.

use std::collections::BTreeMap;

use super::rhythm::{Span, median};
use super::step::{Culprit, Step};
use super::timeline::Rank;
use super::troubles::Troubles;
use crate::collect::statistics::WorkerId;

/// It takes so many late steps, or all steps of a job that has had three.
const MIN_LATE_STEPS: usize = 4;
/// A rank that is on time for more steps in a row has recovered.
pub const MAX_STEPS_ON_TIME: usize = 2;

#[derive(Clone, Debug)]
pub struct SlowRank {
    pub worker: WorkerId,
    /// The tap cannot tell whether it is this one that keeps the other waiting.
    pub or_else: Option<WorkerId>,
    /// From the first late step to the last.
    pub span: Span,
    pub steps: u64,
    pub late_steps: u64,
    pub lateness_s: f64,
    pub step_time_s: f64,
    /// No connection of the job had a fault in that time.
    pub is_network_clean: bool,
}

/// The latest run of late steps of each rank that has had one.
pub fn find(steps: &[Step], workers: &[WorkerId], troubles: &Troubles) -> Vec<SlowRank> {
    let mut late = BTreeMap::<Rank, Vec<(usize, Culprit)>>::new();
    for (at, step) in steps.iter().enumerate() {
        let within = Span { start: step.previous.unwrap_or(step.span).start, end: step.span.end };
        for &culprit in &step.culprits {
            let lost = troubles.time_lost(workers[culprit.rank], within).unwrap_or_default();
            if lost.as_secs_f32() < step.lateness_s[culprit.rank].unwrap_or(0.0) / 2.0 {
                late.entry(culprit.rank).or_default().push((at, culprit));
            }
        }
    }
    let describe = |(rank, late): (Rank, Vec<(usize, Culprit)>)| {
        let length = |run: &[(usize, Culprit)]| run[run.len() - 1].0 - run[0].0 + 1;
        let run = late.chunk_by(|one, next| next.0 - one.0 <= MAX_STEPS_ON_TIME + 1).rfind(|run| {
            run.len() >= steps.len().clamp(3, MIN_LATE_STEPS) && 3 * run.len() >= 2 * length(run)
        })?;
        let late_steps = || run.iter().map(|&(at, _)| &steps[at]);
        let span = Span { start: late_steps().next()?.span.start, end: late_steps().next_back()?.span.end };
        let is_in_doubt = 2 * run.iter().filter(|(_, it)| it.or_else.is_some()).count() > run.len();
        Some(SlowRank {
            worker: workers[rank],
            or_else: run
                .iter()
                .find_map(|(_, it)| it.or_else)
                .filter(|_| is_in_doubt)
                .map(|rank| workers[rank]),
            span,
            steps: length(run) as u64,
            late_steps: run.len() as u64,
            lateness_s: median(late_steps().filter_map(|step| step.lateness_s[rank]).map(f64::from))?,
            step_time_s: median(late_steps().filter_map(Step::time_s))?,
            is_network_clean: workers.iter().all(|&worker| troubles.time_lost(worker, span).is_none()),
        })
    };
    late.into_iter().filter_map(describe).collect()
}
