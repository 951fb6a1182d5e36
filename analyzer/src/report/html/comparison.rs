//! The page of `rocemon compare`: what changed, and then each run's charts on common scales.

use maud::html;

use super::blocks::blocks;
use super::document::{document, section, text};
use super::{class_of_status, diagnoses, steps, timeline};
use crate::compare::{Comparison, Run};
use crate::text::page::Page;

const MAX_CHANGES: usize = 50;

/// `runs` are the good one and the bad one.
pub fn render(comparison: &Comparison, runs: [&Run; 2]) -> String {
    let mut changes = Page::default();
    comparison.write_changes(MAX_CHANGES, &mut changes);
    let reports = runs.map(|run| &run.report);
    let body = html! {
        (blocks(&changes))
        @for (label, Run { name, report, .. }) in ["Good", "Bad"].into_iter().zip(runs) {
            (section(&text(&format!("{label}: {name}")), html! {
                p class=(class_of_status(report.health.status)) { (text(&report.health.headline)) }
                (diagnoses::render(report))
                (steps::render(report, &reports))
                (timeline::render(report, &reports))
            }))
        }
    };
    let class = if comparison.is_no_worse() { "good" } else { "warning" };
    document(class, &comparison.summary, "Figures are rates, so the runs may differ in length.", body)
}
