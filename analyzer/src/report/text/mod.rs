//! The report for people: the conclusion, then what it rests on. What has nothing to say is left out.

mod connections;
mod incidents;
mod overview;
mod page;
mod switchml;
mod traffic;

use crate::model::{Snapshot, Status};
use page::{BAD, DOUBTFUL, GOOD, Page};

pub fn render(snapshot: &Snapshot) -> String {
    let mut page = Page::default();
    let style = match snapshot.health.status {
        Status::Healthy => GOOD,
        Status::Critical => BAD,
        Status::NoTraffic | Status::Unsure | Status::Stopped | Status::Degraded => DOUBTFUL,
    };
    page.line(style.bold(), &snapshot.health.headline);
    overview::write_job(snapshot, &mut page);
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
