//! The report as one HTML file, with no scripts and nothing to load. It says what the text report says, with charts.

mod blocks;
mod chart;
pub mod comparison;
mod diagnoses;
mod document;
mod incidents;
mod map;
mod psn_plot;
mod steps;
mod storage;
mod timeline;

use maud::{Markup, html};

use self::blocks::blocks;
use self::document::{document, section};
use super::text::{self, connections, jobs, overview};
use crate::model::{Snapshot, Status};
use crate::text::page::Page;

pub fn render(snapshot: &Snapshot) -> String {
    let of_text = |write: fn(&Snapshot, &mut Page)| -> Markup {
        let mut page = Page::default();
        write(snapshot, &mut page);
        blocks(&page)
    };
    let body = html! {
        (section("Diagnosis", diagnoses::render(snapshot)))
        (section("Before this run", diagnoses::earlier(snapshot)))
        (section("Jobs", html! { (of_text(jobs::write)) (steps::render(snapshot, &[snapshot])) }))
        (section("Storage", html! { (of_text(text::storage::write)) (storage::render(snapshot)) }))
        (section("Over time", timeline::render(snapshot, &[snapshot])))
        (section("Who sends to whom", map::render(&snapshot.pairs)))
        (section("What was seen, and how far to trust it", of_text(overview::write)))
        (section("Incidents", incidents::render(snapshot)))
        (section("Workers and flows", of_text(text::write_tables)))
        (section("Connections", of_text(connections::write)))
    };
    document(
        class_of_status(snapshot.health.status),
        &snapshot.health.headline,
        &crate::wording::overview::source(snapshot),
        body,
    )
}

fn class_of_status(status: Status) -> &'static str {
    match status {
        Status::Healthy => "good",
        Status::Critical => "bad",
        Status::NoTraffic | Status::Unsure | Status::Stopped | Status::Degraded => "warning",
    }
}
