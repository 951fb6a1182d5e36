//! The largest jobs: their pattern, steps and workers.

use super::MAX_LISTED;
use crate::model::{Job, Snapshot, Topic};
use crate::text::page::Page;
use crate::text::{counted, joined};
use crate::wording::{findings_on, job};

const MAX_WORKERS: usize = 16;

pub fn write(snapshot @ Snapshot { jobs, .. }: &Snapshot, page: &mut Page) {
    let describe = |it: &Job| {
        [
            format!("{}: {}", job::name(it), job::workers(it, MAX_WORKERS)),
            joined(": ", [job::steps(it), job::split(it)]),
        ]
    };
    let more = counted(jobs.len().saturating_sub(MAX_LISTED) as u64, "more job", "in --format json");
    let listed = jobs.iter().take(MAX_LISTED).flat_map(describe).chain([more]);
    page.labelled("Job", listed.chain(findings_on(snapshot, Topic::Job)));
}
