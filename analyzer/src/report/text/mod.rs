//! The text report: the conclusion first, then the evidence. Empty sections are left out.

mod connections;
mod incidents;
mod overview;
mod switchml;
mod traffic;

use crate::model::{Snapshot, Status, Topic};
use crate::text::page::{BAD, GOOD, Page, WARNING};
use crate::wording::findings_on;

/// How many items a list within a line shows.
const MAX_LISTED: usize = 3;

pub fn render(snapshot: &Snapshot) -> String {
    let mut page = Page::default();
    let style = match snapshot.health.status {
        Status::Healthy => GOOD,
        Status::Critical => BAD,
        Status::NoTraffic | Status::Unsure | Status::Stopped | Status::Degraded => WARNING,
    };
    page.line(style, &snapshot.health.headline);
    page.blank_line();
    page.labelled("Job", findings_on(snapshot, Topic::Job));
    incidents::write(snapshot, &mut page);
    overview::write(snapshot, &mut page);
    if snapshot.workers.iter().any(|worker| worker.switchml.is_some()) {
        switchml::write(snapshot, &mut page);
    } else {
        traffic::write(snapshot, &mut page);
    }
    connections::write(snapshot, &mut page);
    page.into_text()
}
