//! The series of storage targets.

use std::fmt::Result;

use super::page::{Page, labels};
use crate::model::StorageTarget;

/// A target has about 100 series, as many as four workers.
const WORKERS_A_TARGET: usize = 4;

pub fn write(page: &mut Page, targets: &[StorageTarget], max_workers: usize) -> Result {
    let mut targets = Vec::from_iter(targets);
    targets.sort_by_key(|it| it.unanswered == 0);
    targets.truncate(max_workers.div_ceil(WORKERS_A_TARGET));
    let named = || {
        targets
            .iter()
            .map(|&it| (labels!("worker" => it.worker, "target" => it.target, "protocol" => it.protocol), it))
    };
    let each = |value: fn(&StorageTarget) -> u64| named().map(move |(labels, it)| (labels, value(it)));
    page.counters("storage_commands", "I/O commands sent to the target.", each(|it| it.commands))?;
    page.counters("storage_errors", "Sampled commands that failed.", each(|it| it.errors))?;
    page.counters("storage_unanswered", "Commands that have waited for over 5 s.", each(|it| it.unanswered))?;
    page.gauges("storage_waiting", "Those that still wait.", each(|it| it.waiting))?;
    let by_kind = named().flat_map(|(labels, it)| {
        it.by_kind
            .iter()
            .map(move |(kind, times)| ([labels.clone(), labels!("command" => kind)].concat(), times))
    });
    page.histograms("storage_latency_seconds", "From a sampled command to its completion.", by_kind)?;
    let by_part = named().flat_map(|(labels, it)| {
        let parts = [("target", &it.target_time), ("network", &it.network_time)];
        parts.map(|(part, times)| ([labels.clone(), labels!("part" => part)].concat(), times))
    });
    page.histograms("storage_part_seconds", "The parts of that time.", by_part)
}
