//! The labelled lines: what was seen, and how far it can be trusted.

use crate::model::{Snapshot, Topic};
use crate::text::page::Page;
use crate::text::{counted, listed};
use crate::wording::overview::{congestion, nic_counters, source, tap, traffic};
use crate::wording::{findings_on, location, monitor};

const MAX_NOTES: usize = 10;
const MAX_ROWS: usize = 8;

pub fn write(snapshot: &Snapshot, page: &mut Page) {
    let findings = |topic| findings_on(snapshot, topic);
    let (notes, alerts) = (&snapshot.source.notes, &snapshot.monitor.alerts);
    let further_notes =
        counted(notes.len().saturating_sub(MAX_NOTES) as u64, "more note", "in --format json");
    let losses = Some(monitor::losses(snapshot)).filter(|losses| !losses.is_empty());
    let losses = losses.unwrap_or_else(|| monitor::NO_LOSSES.to_owned());
    page.blank_line();
    page.labelled("Source", [source(snapshot)]);
    page.labelled("Note", notes.iter().take(MAX_NOTES).cloned().chain([further_notes]));
    if snapshot.totals.packets > 0 {
        page.labelled("Traffic", traffic(snapshot));
    }
    if snapshot.collectors.is_some() {
        page.labelled("Collectors", findings(Topic::Monitor).take(MAX_ROWS));
    } else {
        page.labelled("Tap", tap(snapshot).into_iter().chain(findings(Topic::Capture)));
    }
    if !snapshot.is_of_devices_only() && snapshot.collectors.is_none() {
        page.labelled("Taps", snapshot.taps.iter().take(MAX_ROWS).map(location::tap));
        page.labelled("Segments", location::worst_segments(snapshot).take(MAX_ROWS).map(location::segment));
        page.labelled("sFlow", [location::sflow(&snapshot.sflow)]);
        page.labelled("Drops", snapshot.drop_reports.iter().take(MAX_ROWS).map(location::drop_report));
        page.labelled("Monitor", [losses].into_iter().chain(findings(Topic::Monitor)));
    }
    page.labelled("Alerts", [listed([monitor::alert_deliveries(alerts), monitor::alert_failures(alerts)])]);
    page.labelled("Congestion", congestion(snapshot).into_iter().chain(findings(Topic::Congestion)));
    page.labelled("Counters", [nic_counters(snapshot)]);
}
