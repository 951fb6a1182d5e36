//! What to go and fix. The overview leads with it, and the Tap view has all of it.

use crate::model::{Diagnosis, Snapshot};
use crate::tui::theme::{self, ACCENT};
use crate::tui::widgets::Document;
use crate::wording::location;

const LABEL_WIDTH: u16 = 10;

/// The most useful lines come first, since the rest may not fit. The headline has the first summary.
pub fn in_brief(Snapshot { diagnoses, health, .. }: &Snapshot, width: u16) -> Document {
    let mut page = Document::new(width, LABEL_WIDTH);
    let Some((first, others)) = diagnoses.split_first() else { return page };
    if !health.headline.starts_with(&first.summary) {
        summary("Diagnosis", first, &mut page);
    }
    page.styled_fact("Next step", &first.next_step, ACCENT);
    others.iter().take(2).for_each(|other| summary("Also", other, &mut page));
    page.fact("Evidence", &first.evidence.join(" "));
    page
}

pub fn in_full(snapshot: &Snapshot, page: &mut Document) {
    let Snapshot { diagnoses, taps, drop_reports, .. } = snapshot;
    if diagnoses.len() + taps.len() + drop_reports.len() > 0 {
        page.heading("Where the fault is");
    }
    for diagnosis in diagnoses {
        summary("Diagnosis", diagnosis, page);
        page.fact("Evidence", &diagnosis.evidence.join(" "));
        page.styled_fact("Next step", &diagnosis.next_step, ACCENT);
    }
    taps.iter().for_each(|tap| page.fact("Tap", &location::tap(tap)));
    location::worst_segments(snapshot).for_each(|segment| page.fact("Segment", &location::segment(segment)));
    drop_reports.iter().for_each(|report| page.fact("Drops", &location::drop_report(report)));
}

fn summary(label: &str, diagnosis: &Diagnosis, page: &mut Document) {
    page.styled_fact(label, &diagnosis.summary, theme::severity(diagnosis.severity));
}
