//! Changes in how long storage commands take, and in which part of that.

use super::{Change, Run};
use crate::model::{Histogram, StorageTarget};
use crate::text::duration;
use crate::wording::storage::protocol;

/// The least factor that is a change, and the value below which nothing counts.
const LATENCY: (f64, f64) = (1.5, 10e-6);
const MIN_SAMPLES: u32 = 20;

pub fn changes([good, bad]: [&Run; 2]) -> impl Iterator<Item = Change> {
    bad.report.storage.iter().filter_map(|target| {
        let is_same = |it: &&StorageTarget| (it.target, it.protocol) == (target.target, target.protocol);
        latency([good.report.storage.iter().find(is_same)?, target])
    })
}

fn latency(targets: [&StorageTarget; 2]) -> Option<Change> {
    let [good, bad] = targets.map(|it| it.latency.filter(|it| it.samples >= MIN_SAMPLES));
    let times = [good?, bad?].map(|it| f64::from(it.median_us) / 1e6);
    let label = format!("{} latency of {}", protocol(targets[1].protocol), targets[1].worker);
    let mut change = Change::of_quantity("storage-latency", label, times, LATENCY, duration)?;
    let median = |part: &Histogram| part.summary.map_or(0.0, |it| f64::from(it.median_us) / 1e6);
    let parts =
        [("target", targets.map(|it| &it.target_time)), ("network", targets.map(|it| &it.network_time))];
    let main =
        parts.into_iter().find(|(_, [good, bad])| (median(bad) - median(good)) / (times[1] - times[0]) > 0.6);
    change.bad.text.extend(main.map(|(part, _)| format!(" (mostly in the {part})")));
    Some(change)
}
