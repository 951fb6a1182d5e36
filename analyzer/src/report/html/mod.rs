//! The report as one HTML file, with no scripts and nothing to load. It says what the text report says, with charts.

mod blocks;
mod chart;
mod diagnoses;
mod document;
mod incidents;
mod map;
mod psn_plot;
mod timeline;

use maud::{Markup, html};

pub use self::blocks::blocks;
pub use self::document::{document, section};
use super::text::{self, connections, jobs, overview};
use crate::model::{Snapshot, Status};
use crate::text::page::Page;

pub fn render(snapshot: &Snapshot) -> String {
    let of_text = |write: fn(&Snapshot, &mut Page)| -> Markup {
        let mut page = Page::default();
        write(snapshot, &mut page);
        blocks(&page)
    };
    let class = match snapshot.health.status {
        Status::Healthy => "good",
        Status::Critical => "bad",
        Status::NoTraffic | Status::Unsure | Status::Stopped | Status::Degraded => "warning",
    };
    let body = html! {
        (of_text(jobs::write))
        (section("Diagnosis", diagnoses::render(snapshot)))
        (section("Over time", timeline::render(snapshot)))
        (section("Who sends to whom", map::render(&snapshot.pairs)))
        (section("Incidents", incidents::render(snapshot)))
        (section("What was seen, and how far to trust it", of_text(overview::write)))
        (section("Workers and flows", of_text(text::write_tables)))
        (section("Connections", of_text(connections::write)))
    };
    document(class, &snapshot.health.headline, &overview::source(snapshot), body)
}
