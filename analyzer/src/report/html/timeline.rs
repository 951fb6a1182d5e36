//! Throughput and incidents over the whole run.

use maud::{Markup, html};

use super::chart::{Axis, Chart, round_up};
use crate::model::{Interval, Snapshot};
use crate::text::{bit_rate, count, duration, plural};

/// The charts of `runs` share a scale of throughput.
pub fn render(snapshot: &Snapshot, runs: &[&Snapshot]) -> Markup {
    let timeline = &snapshot.timeline;
    let Some(last) = timeline.last().filter(|_| timeline.len() > 1 && snapshot.totals.packets > 0) else {
        return html! {};
    };
    let x = || Axis { range: 0.0..=last.end_s, label: &duration };
    let highest = runs.iter().flat_map(|run| &run.timeline).map(bits).fold(2.0, f64::max);
    html! {
        (throughput(timeline, x(), round_up(highest)))
        @if timeline.iter().any(|it| it.losses + it.other_incidents > 0) { (incidents(timeline, x())) }
    }
}

/// Bits a second.
fn bits(interval: &Interval) -> f64 {
    interval.bytes as f64 * 8.0 / (interval.end_s - interval.start_s)
}

fn throughput(timeline: &[Interval], x: Axis<'_>, top: f64) -> Markup {
    let end = *x.range.end();
    let chart = Chart { x, y: Axis { range: 0.0..=top, label: &|bits| bit_rate(bits / 8.0) } };
    let steps = timeline.iter().flat_map(|it| [(it.start_s, bits(it)), (it.end_s, bits(it))]);
    chart.figure(
        "Throughput",
        &[],
        chart.line("area", [(0.0, 0.0)].into_iter().chain(steps).chain([(end, 0.0)])),
    )
}

fn incidents(timeline: &[Interval], x: Axis<'_>) -> Markup {
    let most = timeline.iter().map(|it| it.losses + it.other_incidents).max().unwrap_or_default();
    let chart =
        Chart { x, y: Axis { range: 0.0..=round_up(most as f64), label: &|value| count(value as u64) } };
    let bars = html! {
        @for it in timeline {
            @let series = [("loss", 0, it.losses, "loss"), ("other", it.losses, it.other_incidents, "other incident")];
            @for (class, below, number, noun) in series.into_iter().filter(|series| series.2 > 0) {
                @let tip = format!("{} from {} to {}", plural(number, noun), duration(it.start_s), duration(it.end_s));
                (chart.bar(class, (it.start_s, below as f64), (it.end_s, (below + number) as f64), &tip))
            }
        }
    };
    chart.figure("Incidents", &[("loss", "loss"), ("other", "other, warning or worse")], bars)
}
