//! A job's step time over the run, and the workers that arrive latest.

use maud::{Markup, html};

use super::chart::{Axis, Chart, round_up};
use crate::model::{Job, Snapshot};
use crate::text::{duration, percent, plural, shorten, when};
use crate::wording;

const MAX_JOBS: usize = 3;
const MAX_WORKERS: usize = 8;
const NAME_WIDTH: usize = 24;
/// As a share of a step. When nobody is later than this, a ranking would only point at innocent workers.
const MIN_LATENESS: f64 = 0.02;

/// The jobs at the same place in the lists of `runs` share a scale.
pub fn render(snapshot: &Snapshot, runs: &[&Snapshot]) -> Markup {
    let longest = |index: usize| {
        let times = runs.iter().filter_map(|run| run.jobs.get(index)).flat_map(|job| &job.step_times_s);
        times.copied().fold(0.0, f32::max).into()
    };
    html! {
        @for (index, job) in snapshot.jobs.iter().take(MAX_JOBS).enumerate() {
            (step_time(job, snapshot.jobs.len() > 1, longest(index)))
            (lateness(job))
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

/// The workers that arrive latest. A full bar stands for a whole step.
fn lateness(job: &Job) -> Markup {
    let mut workers = Vec::from_iter(job.lateness());
    workers.sort_by(|a, b| b.1.total_cmp(&a.1));
    let is_notable = |&step: &f64| workers.first().is_some_and(|latest| latest.1 > step * MIN_LATENESS);
    let Some(step) = job.step_time_s.filter(is_notable) else { return html! {} };
    html! {
        div.scroll { table.rows.lateness {
            thead { tr { th { "WORKER" } th.number { "LATE BY" } th { "OF A STEP" } } }
            @for &(name, late) in workers.iter().take(MAX_WORKERS) {
                @let share = (late / step).clamp(0.0, 1.0);
                tr {
                    td { (shorten(name, NAME_WIDTH)) }
                    td.number { (duration(late)) }
                    td { div.bar title=(percent(share)) style=(format!("--share:{:.1}%", share * 100.0)) {} }
                }
            }
        } }
    }
}
