//! A job's row in the report, and its diagnoses.

use super::job::{Job, Times};
use super::rhythm::{Span, median};
use super::slow_rank::MAX_STEPS_ON_TIME;
use super::troubles::Troubles;
use crate::collect::clock::Clock;
use crate::collect::incidents::RECENT;
use crate::collect::statistics::{WorkerId, Workers};
use crate::diagnose::Unworded;
use crate::findings::{Basis, JobBasis};
use crate::model::{self, Diagnosis, DiagnosisKind, Pattern, Severity};

/// While running, a job's times are those of so many steps.
const CURRENT_STEPS: usize = 9;
const LISTED_STEPS: usize = 64;
/// Fewer steps are listed for a job so large that they would hold more figures than this.
const MAX_LISTED_FIGURES: usize = 16_384;

pub fn row(job: &Job, workers: &Workers, clock: &Clock) -> Option<model::Job> {
    let (span, topology) = (job.span()?, &job.topology);
    let times: Vec<_> = match clock.is_finished() {
        true => job.sampled_times().collect(),
        false => job.recent_times(CURRENT_STEPS).collect(),
    };
    let steps = job.latest_steps(CURRENT_STEPS);
    let typical = |part: fn(Times) -> f64| job.rhythm.and(median(times.iter().copied().map(part)));
    let mut order = topology.workers.clone();
    if topology.pattern == Pattern::Ring && !topology.is_partial {
        let first = (0..order.len()).min_by_key(|&at| workers.name(order[at]))?;
        order.rotate_left(first);
    } else if !topology.is_partial {
        order.sort_by_cached_key(|&worker| (workers.name(worker).len(), workers.name(worker)));
    }
    let timed = order.iter().filter(|_| job.rhythm.is_some() && !topology.takes_turns);
    let ranks: Vec<_> = timed.filter_map(|worker| job.workers.binary_search(worker).ok()).collect();
    let lateness =
        |&rank: &usize| median(steps.iter().filter_map(|step| step.lateness_s[rank]).map(f64::from));
    let listed = job.latest_steps(LISTED_STEPS.min(MAX_LISTED_FIGURES / job.workers.len()).max(1));
    let step_row = |step: &super::step::Step| model::Step {
        ended: clock.capture_time(step.span.end),
        step_time_s: step.time_s().map(|time| time as f32),
        waiting_s: step.waiting_s as f32,
        communication_s: step.communication_s as f32,
        lateness_s: ranks.iter().map(|&rank| step.lateness_s[rank]).collect(),
    };
    let absent = job.hang.iter().filter(|hang| !hang.is_over).flat_map(|hang| &hang.step.absent);
    Some(model::Job {
        pattern: topology.pattern,
        partial: topology.is_partial,
        workers: order.iter().map(|&worker| workers.name(worker)).collect(),
        steps: job.step_count(),
        step_time_s: typical(|it| it.step),
        compute_s: typical(Times::compute),
        waiting_s: typical(|it| it.waiting),
        communication_s: typical(|it| it.communication),
        lateness_s: ranks.iter().map(lateness).collect(),
        began: clock.capture_time(span.start),
        ended: clock.capture_time(span.end),
        waiting_for: absent.map(|&worker| workers.name(worker)).collect(),
        recent_steps: listed.iter().map(step_row).collect(),
        step_times_s: job.sampled_times().map(|it| it.step as f32).collect(),
    })
}

/// While running, only what is still so. At the end, all that has been.
pub fn diagnoses(job: &Job, troubles: &Troubles, workers: &Workers, clock: &Clock) -> Vec<Unworded> {
    let is_final = clock.is_finished();
    let is_running = !job.is_over && clock.now().since(job.last_request) < RECENT.max(3 * job.period());
    let diagnosis = |kind, severity, suspects: &[WorkerId], time_lost_s, basis| {
        let workers = suspects.iter().map(|&worker| workers.name(worker)).collect();
        (Diagnosis { kind, severity, workers, time_lost_s, ..Diagnosis::default() }, Basis::Job(basis))
    };
    let period = |span: Span, is_current: bool| {
        (clock.capture_time(span.start), (!is_current).then(|| clock.capture_time(span.end)))
    };
    let mut found = Vec::new();

    if let Some(hang) = job.hang.as_ref().filter(|hang| is_final || !hang.is_over) {
        let waited = hang.until.since(hang.step.began);
        let basis = JobBasis::Hang(super::hang_facts(hang, clock));
        let (mut hung, basis) = diagnosis(
            DiagnosisKind::HungRank,
            Severity::Critical,
            &hang.step.absent,
            waited.as_secs_f64(),
            basis,
        );
        hung.incidents = 1;
        found.push((hung, basis));
    }
    let latest = job.latest_steps(MAX_STEPS_ON_TIME + 1).first().map(|step| step.span.end);
    for slow in job.slow_ranks(troubles) {
        let is_current = Some(slow.span.end) >= latest;
        if is_final || is_current && is_running {
            let suspects: Vec<_> = [slow.worker].into_iter().chain(slow.or_else).collect();
            let (since, until) = period(slow.span, is_current);
            let basis = JobBasis::SlowRank {
                lateness_s: slow.lateness_s,
                step_time_s: slow.step_time_s,
                steps: slow.steps,
                late_steps: slow.late_steps,
                since,
                until,
                is_network_clean: slow.is_network_clean,
            };
            let cost = slow.lateness_s * slow.late_steps as f64;
            found.push(diagnosis(DiagnosisKind::SlowRank, Severity::Warning, &suspects, cost, basis));
        }
    }
    for (link, _, is_current) in job.slow_links.iter().filter(|it| is_final || it.2 && is_running) {
        let (since, until) = period(link.span, *is_current);
        let (bytes_per_s, peers_bytes_per_s) = (link.bytes_per_s, link.peers_bytes_per_s);
        let basis =
            JobBasis::SlowLink { bytes_per_s, peers_bytes_per_s, messages: link.messages, since, until };
        // A ring goes at the pace of its slowest link.
        let slowed = job
            .steps
            .iter()
            .filter(|step| step.span.end >= link.span.start && step.span.start <= link.span.end);
        let cost =
            slowed.map(|step| step.communication_s).sum::<f64>() * (1.0 - bytes_per_s / peers_bytes_per_s);
        found.push(diagnosis(DiagnosisKind::SlowLink, Severity::Warning, &link.suspects, cost, basis));
    }
    found
}
