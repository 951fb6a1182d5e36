//! The text report: the conclusion first, then the evidence. Empty sections are left out.

mod collectors;
pub(super) mod connections;
mod devices;
mod diagnoses;
pub(super) mod incidents;
pub(super) mod jobs;
pub(super) mod overview;
pub(super) mod storage;
mod switchml;
mod traffic;

use crate::model::{Snapshot, Status};
use crate::text::page::{BAD, GOOD, Page, WARNING};
use crate::wording::MAX_LISTED;

pub fn render(snapshot: &Snapshot) -> String {
    let mut page = Page::default();
    let style = match snapshot.health.status {
        Status::Healthy => GOOD,
        Status::Critical => BAD,
        Status::NoTraffic | Status::Unsure | Status::Stopped | Status::Degraded => WARNING,
    };
    page.line(style, &snapshot.health.headline);
    page.blank_line();
    diagnoses::write(snapshot, &mut page);
    jobs::write(snapshot, &mut page);
    storage::write(snapshot, &mut page);
    incidents::write(snapshot, &mut page);
    overview::write(snapshot, &mut page);
    write_tables(snapshot, &mut page);
    connections::write(snapshot, &mut page);
    page.into_text()
}

pub(super) fn write_tables(snapshot: &Snapshot, page: &mut Page) {
    collectors::write(snapshot, page);
    devices::write(snapshot, page);
    if !snapshot.devices.is_empty() && snapshot.totals.packets == 0 {
        return;
    }
    if snapshot.workers.iter().any(|worker| worker.switchml.is_some()) {
        switchml::write(snapshot, page);
    } else {
        traffic::write(snapshot, page);
    }
}
