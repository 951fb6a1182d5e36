//! The series of jobs. Prometheus has a label `job` of its own, so a job goes by its first worker.

use std::fmt::Result;

use super::page::{Page, labels};
use crate::model::Job;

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

    let mut workers = Vec::new();
    for job in jobs {
        let first = job.first_worker();
        workers.extend(job.lateness().map(|(worker, late)| (worker, first, late)));
    }
    workers.sort_by(|a, b| b.2.total_cmp(&a.2));
    let lateness = workers.iter().take(max_workers);
    let lateness =
        lateness.map(|&(worker, first, late)| (labels!("worker" => worker, "first_worker" => first), late));
    page.gauges("worker_lateness_seconds", "How long after its peers it arrives at a step.", lateness)
}
