//! What the tap delivered and what the monitor itself missed. The `r` key does not reset these losses.

use super::Scene;
use crate::model::{Snapshot, Topic};
use crate::text::{self, counted, known, listed};
use crate::tui::theme::{CRITICAL, GOOD, PLAIN, WARNING};
use crate::tui::widgets::Document;
use crate::wording::{findings_on, location, monitor, tap};

pub fn describe(scene: &Scene, width: u16) -> Document {
    let mut page = Document::new(width, 10);
    describe_places(scene.snapshot, &mut page);
    describe_monitor(scene.snapshot, &mut page);
    describe_capture(scene.snapshot, &mut page);
    let findings = scene.snapshot.health.findings.iter().filter(|finding| finding.topic == Topic::Job);
    let notes = &scene.snapshot.source.notes;
    let notices = scene.notices.iter().rev().filter(|notice| !notes.contains(notice));
    let mut remarks = findings.map(|finding| &finding.text).chain(notices).chain(notes).peekable();
    if remarks.peek().is_some() {
        page.heading("Notes");
        remarks.for_each(|remark| page.prose(&format!("● {remark}"), PLAIN));
    }
    page
}

fn describe_places(snapshot: &Snapshot, page: &mut Document) {
    let Snapshot { taps, drop_reports, .. } = snapshot;
    if taps.len() + drop_reports.len() > 0 {
        page.heading("Where packets are lost");
    }
    taps.iter().for_each(|tap| page.fact("Tap", &location::tap(tap)));
    location::worst_segments(snapshot).for_each(|segment| page.fact("Segment", &location::segment(segment)));
    drop_reports.iter().for_each(|report| page.fact("Drops", &location::drop_report(report)));
}

fn describe_monitor(snapshot: &Snapshot, page: &mut Document) {
    let Snapshot { monitor: counters, source, .. } = snapshot;
    page.heading("Monitor");
    for interface in &source.interfaces {
        let facts = [
            monitor::interface(interface),
            interface.reason.clone().unwrap_or_default(),
            counted(interface.device_drops, "device drop", ""),
        ];
        page.styled_fact("Watching", &listed(facts), if interface.up { PLAIN } else { CRITICAL });
    }
    page.fact("Reading", &source.files.join(", "));
    match monitor::losses(snapshot).as_str() {
        "" => page.styled_fact("Missed", "nothing", GOOD),
        losses => page.styled_fact("Missed", losses, CRITICAL),
    }
    let [tracked, capacity, expired] =
        [counters.flows_tracked, counters.flow_capacity, counters.flows_expired].map(text::count);
    page.fact("Flows", &format!("{tracked} tracked of {capacity} at most, {expired} expired"));
    let alerts = &counters.alerts;
    page.fact("Alerts", &listed([counted(alerts.raised, "alert", ""), monitor::alert_deliveries(alerts)]));
    page.styled_fact("Failures", &monitor::alert_failures(alerts), CRITICAL);
    findings_on(snapshot, Topic::Monitor).for_each(|text| page.styled_fact("Note", &text, WARNING));
}

fn describe_capture(snapshot: &Snapshot, page: &mut Document) {
    let Snapshot { capture, totals, .. } = snapshot;
    page.heading("Tap");
    let frames =
        [text::plural(totals.packets, "RoCE packet"), counted(totals.pause_frames, "pause frame", "")];
    page.fact("Frames", &format!("{}: {}", text::count(totals.frames), listed(frames)));
    page.fact("Not RoCE", &tap::frames_by_kind(&capture.other));
    page.styled_fact("Malformed", &tap::frames_by_kind(&capture.malformed), WARNING);
    page.fact("Quality", &tap::quality(snapshot));
    page.styled_fact("One way", &listed(tap::one_way(capture)), WARNING);
    capture.erspan.iter().for_each(|session| page.fact("ERSPAN", &tap::erspan(session)));
    page.fact("sFlow", &location::sflow(&snapshot.sflow));
    page.fact("ICRC", &known(capture.icrc, tap::icrc));
    findings_on(snapshot, Topic::Capture).for_each(|text| page.styled_fact("Note", &text, WARNING));
}
