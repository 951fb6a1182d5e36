//! A job's step time over the run, and the workers that it waits for.

use maud::{Markup, html};

use super::chart::{Axis, Chart, round_up};
use crate::model::{Job, Snapshot};
use crate::text::{duration, heading, known, percent, plural, shorten, when};
use crate::wording;

const MAX_JOBS: usize = 3;
const MAX_WORKERS: usize = 8;
const NAME_WIDTH: usize = 24;
/// When nobody is waited for for this share of the time, a ranking would only point at innocent workers.
const MIN_SHARE: f64 = 0.02;

/// The jobs at the same place in the lists of `runs` share a scale.
pub fn render(snapshot: &Snapshot, runs: &[&Snapshot]) -> Markup {
    let longest = |index: usize| {
        let times = runs.iter().filter_map(|run| run.jobs.get(index)).flat_map(|job| &job.step_times_s);
        times.copied().fold(0.0, f32::max).into()
    };
    html! {
        @for (index, job) in snapshot.jobs.iter().take(MAX_JOBS).enumerate() {
            (step_time(job, snapshot.jobs.len() > 1, longest(index)))
            (waiting(job))
        }
    }
}

fn step_time(job: &Job, is_one_of_several: bool, longest: f64) -> Markup {
    let times = Vec::from_iter(job.step_times_s.iter().map(|&time| f64::from(time)));
    if times.len() < 2 {
        return html! {};
    }
    // A long run is thinned out, so a point has a place among the steps but no number.
    let place = |share: f64| match share {
        0.0 => "first".to_owned(),
        1.0 => "latest".to_owned(),
        _ => plural(job.steps, "step"),
    };
    let top = round_up(longest);
    let chart =
        Chart { x: Axis { range: 0.0..=1.0, label: &place }, y: Axis { range: 0.0..=top, label: &duration } };
    let points = (0..).map(|index| f64::from(index) / (times.len() - 1) as f64).zip(times.iter().copied());
    let member = when(is_one_of_several, &format!(" with {}", shorten(job.first_worker(), NAME_WIDTH)));
    let title = format!("Step time, {}{member}", wording::job::name(job));
    chart.figure(&title, &[], chart.line("line", points))
}

/// The workers that are waited for most. A full bar stands for all of the time.
fn waiting(job: &Job) -> Markup {
    let mut workers = Vec::from_iter(job.shares_of_waiting());
    workers.sort_by(|a, b| b.1.total_cmp(&a.1));
    if workers.first().is_none_or(|&(_, share)| share <= MIN_SHARE) {
        return html! {};
    }
    let lateness = |name| known(job.lateness().find(|&(other, _)| other == name), |(_, late)| duration(late));
    html! {
        div.scroll { table.rows.lateness {
            thead { tr { th { (heading::WORKER) } th.number { "LATE BY" } th.number { (heading::WAITED_FOR) } th { "OF THE TIME" } } }
            @for &(name, share) in workers.iter().take(MAX_WORKERS) {
                tr {
                    td { (shorten(name, NAME_WIDTH)) }
                    td.number { (lateness(name)) }
                    td.number { (percent(share)) }
                    td { div.bar style=(format!("--share:{:.1}%", share.clamp(0.0, 1.0) * 100.0)) {} }
                }
            }
        } }
    }
}
