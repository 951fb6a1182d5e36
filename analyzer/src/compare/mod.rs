//! What changed between two runs. Everything is compared as a rate, so their lengths may differ.

mod jobs;
mod network;
mod run;
mod settings;
mod storage;

use serde::Serialize;

pub use run::Run;

use crate::model::{SCHEMA, Status};
use crate::text::page::{GOOD, Page, STRONG, WARNING, cell, plain};
use crate::text::{duration, plural};
use crate::wording::compare as wording;

/// How many changes the text lists.
const MAX_LISTED: usize = 10;

#[derive(Serialize)]
pub struct Comparison {
    schema: u32,
    pub summary: String,
    good: Extent,
    bad: Extent,
    /// Largest first.
    changes: Vec<Change>,
    /// What could not be compared, or not be trusted.
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Extent {
    name: String,
    duration_s: f64,
    packets: u64,
}

#[derive(Serialize)]
struct Change {
    /// A fixed name for programs, such as `step-time`.
    kind: String,
    /// The same for people, with the worker or job that it is about.
    label: String,
    good: Figure,
    bad: Figure,
    /// Null for a setting, which is neither better nor worse, and for a diagnosis that the other run did not look for.
    worse: Option<bool>,
    /// In multiples of the least change of its kind that is reported.
    #[serde(skip)]
    size: f64,
}

#[derive(Serialize)]
struct Figure {
    /// Seconds for a time, a share from 0 to 1 for a rate by packets. Null if it is not a number.
    value: Option<f64>,
    text: String,
}

impl Change {
    /// The change in a quantity of which more is worse, if it is by `factor` or more. A value below `floor` counts as
    /// `floor`.
    fn of_quantity(
        kind: &str,
        label: String,
        values: [f64; 2],
        (factor, floor): (f64, f64),
        show: fn(f64) -> String,
    ) -> Option<Self> {
        let size = (values[1].max(floor) / values[0].max(floor)).ln().abs() / factor.ln();
        let [good, bad] = values.map(|value| Figure { value: Some(value), text: show(value) });
        (size >= 1.0).then(|| Self {
            kind: kind.to_owned(),
            label,
            good,
            bad,
            worse: Some(values[1] > values[0]),
            size,
        })
    }

    fn of_text(kind: &str, label: String, texts: [String; 2], size: f64) -> Option<Self> {
        let [good, bad] = texts.map(|text| Figure { value: None, text });
        (good.text != bad.text).then(|| Self { kind: kind.to_owned(), label, good, bad, worse: None, size })
    }
}

impl Comparison {
    pub fn of(runs: [&Run; 2]) -> Self {
        let mut notes = Vec::from_iter(runs.iter().flat_map(|run| run.notes.clone()));
        for run in runs.iter().filter(|run| run.report.health.status == Status::Unsure) {
            notes.push(wording::unsure(&run.name, &run.report.health.headline));
        }
        let mut changes = jobs::changes(runs, &mut notes);
        changes.extend(
            network::changes(runs).into_iter().chain(storage::changes(runs)).chain(settings::changes(runs)),
        );
        changes.sort_by(|a, b| b.size.total_cmp(&a.size));
        let [good, bad] = runs.map(|run| Extent {
            name: run.name.clone(),
            duration_s: run.duration_s(),
            packets: run.report.totals.packets,
        });
        let summary = wording::summary(changes.len(), &good.name, &bad.name);
        Self { schema: SCHEMA, summary, good, bad, changes, notes }
    }

    /// The text holds colour codes.
    pub fn text(&self) -> String {
        let mut page = Page::default();
        page.line(if self.is_no_worse() { GOOD } else { WARNING }, &self.summary);
        self.write_changes(MAX_LISTED, &mut page);
        page.into_text()
    }

    /// Whatever has changed has got better.
    pub fn is_no_worse(&self) -> bool {
        self.changes.iter().all(|it| it.worse == Some(false))
    }

    /// The largest changes, the two runs, and the notes.
    pub fn write_changes(&self, limit: usize, page: &mut Page) {
        let row = |change: &Change| {
            let verdict = match change.worse {
                Some(true) => cell(WARNING, "worse"),
                Some(false) => cell(GOOD, "better"),
                None => plain("changed"),
            };
            vec![
                verdict,
                cell(STRONG, &change.label),
                plain(format!("{} -> {}", change.good.text, change.bad.text)),
            ]
        };
        page.blank_line();
        if !self.changes.is_empty() {
            page.grid(0, &Vec::from_iter(self.changes.iter().take(limit).map(row)));
            page.more(limit, self.changes.len() as u64, "change", "--format json");
            page.blank_line();
        }
        for (label, run) in [("Good", &self.good), ("Bad", &self.bad)] {
            page.labelled(
                label,
                [format!(
                    "{}: {} in {}",
                    run.name,
                    plural(run.packets, "RoCE packet"),
                    duration(run.duration_s)
                )],
            );
        }
        page.labelled("Note", self.notes.iter().cloned());
    }
}
