//! The series of jobs. Prometheus has a label `job` of its own, so a job goes by its first worker.

use std::fmt::Result;

use super::page::{Labels, Page, labels};
use crate::model::{Job, Name};

pub fn write(page: &mut Page, jobs: &[Job], max_workers: usize) -> Result {
    let named = || jobs.iter().map(|job| (labels!("first_worker" => job.first_worker()), job));
    page.counters("job_steps", "Steps of the job.", named().map(|(labels, job)| (labels, job.steps)))?;
    let step_times = named().filter_map(|(labels, job)| Some((labels, job.step_time_s?)));
    page.gauges("job_step_seconds", "Its step time.", step_times)?;
    let phases = named().flat_map(|(labels, job)| {
        let phases =
            [("compute", job.compute_s), ("waiting", job.waiting_s), ("communication", job.communication_s)];
        let sample = move |(phase, time): (&str, Option<f64>)| {
            Some(([labels.clone(), labels!("phase" => phase)].concat(), time?))
        };
        phases.into_iter().filter_map(sample)
    });
    page.gauges("job_phase_seconds", "The parts of its step time.", phases)?;
    let sizes = named().map(|(labels, job)| {
        ([labels, labels!("pattern" => job.pattern)].concat(), job.workers.len() as u64)
    });
    page.gauges("job_workers", "How many workers it has.", sizes)?;

    let lateness = highest(jobs, Job::lateness, max_workers);
    page.gauges("worker_lateness_seconds", "How long after its peers it arrives at a step.", lateness)?;
    let shares = highest(jobs, Job::shares_of_waiting, max_workers);
    page.gauges("worker_waited_for_ratio", "The share of the time for which its job waits for it.", shares)
}

/// A value for each worker of each job. Past the cap, the highest are kept.
fn highest<'a, I: Iterator<Item = (&'a Name, f64)>>(
    jobs: &'a [Job],
    values: impl Fn(&'a Job) -> I,
    max_workers: usize,
) -> Vec<(Labels, f64)> {
    let mut all = Vec::new();
    for job in jobs {
        let first = job.first_worker();
        all.extend(values(job).map(|(worker, value)| (worker, first, value)));
    }
    all.sort_by(|a, b| b.2.total_cmp(&a.2));
    let labelled = |&(worker, first, value): &(&Name, &str, f64)| {
        (labels!("worker" => worker, "first_worker" => first), value)
    };
    all.iter().take(max_workers).map(labelled).collect()
}
