//! How the time of a storage target's commands is spread: in the target, and in the network.

use maud::{Markup, html};

use super::chart::{Axis, Chart, round_up};
use crate::model::{Histogram, Snapshot, StorageTarget};
use crate::text::{count, duration, plural, shorten};
use crate::wording::storage::protocol;

const MAX_TARGETS: usize = 4;
const NAME_WIDTH: usize = 24;

/// Suspects come first, then the busiest.
pub fn render(snapshot: &Snapshot) -> Markup {
    let mut targets = Vec::from_iter(snapshot.storage.iter().filter(|it| it.latency.is_some()));
    targets.sort_by_key(|target| !snapshot.diagnoses.iter().any(|it| it.addresses.contains(&target.target)));
    html! { @for target in targets.into_iter().take(MAX_TARGETS) { (chart(target)) } }
}

fn chart(target: &StorageTarget) -> Markup {
    let parts: [(&str, &str, &Histogram); 2] =
        [("loss", "in the target", &target.target_time), ("other", "in the network", &target.network_time)];
    let buckets = &target.target_time.buckets;
    let most = parts.iter().flat_map(|part| &part.2.buckets).map(|it| it.count).max().unwrap_or(0);
    // A bucket lies to the left of its bound.
    let bound = |place: f64| match (place as usize).checked_sub(1).and_then(|at| buckets.get(at)) {
        Some(bucket) => duration(bucket.up_to_s),
        None => "0".to_owned(),
    };
    let chart = Chart {
        x: Axis { range: 0.0..=buckets.len() as f64, label: &bound },
        y: Axis { range: 0.0..=round_up(most as f64), label: &|samples| count(samples as u64) },
    };
    let bars = html! {
        @for ((class, name, times), offset) in parts.into_iter().zip([0.1, 0.5]) {
            @for (at, bucket) in times.buckets.iter().enumerate().filter(|(_, it)| it.count > 0) {
                @let tip = format!("{} up to {} {name}", plural(bucket.count, "command"), duration(bucket.up_to_s));
                (chart.bar(class, (at as f64 + offset, 0.0), (at as f64 + offset + 0.4, bucket.count as f64), &tip))
            }
        }
    };
    let title = format!(
        "Sampled {} commands to {}, by their time",
        protocol(target.protocol),
        shorten(&target.worker, NAME_WIDTH)
    );
    chart.figure(&title, &parts.map(|(class, name, _)| (class, name)), bars)
}
