//! How far to trust the rest: what the tap delivered, and what the monitor itself lost. Never reset.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Link, Scene, View};
use crate::model::{Snapshot, Topic};
use crate::text;
use crate::tui::keys::Action;
use crate::tui::phrases::{alert_failures, listed, monitor_losses, some, tally};
use crate::tui::theme::{CRITICAL, GOOD, PLAIN, WARNING};
use crate::tui::widgets::{Document, Scroll};

#[derive(Default)]
pub struct Tap {
    scroll: Scroll,
}

impl View for Tap {
    fn draw(&mut self, scene: &Scene, area: Rect, buffer: &mut Buffer) -> Option<Link> {
        let mut page = Document::new(area.width, 10);
        describe_monitor(scene.snapshot, &mut page);
        describe_capture(scene.snapshot, &mut page);
        let findings = scene.snapshot.health.findings.iter().filter(|finding| finding.topic == Topic::Job);
        let notes = &scene.snapshot.source.notes;
        let notices = scene.notices.iter().rev().filter(|notice| !notes.contains(notice));
        let mut remarks = findings.map(|finding| &finding.text).chain(notices).chain(notes).peekable();
        if remarks.peek().is_some() {
            page.heading("Notes", "");
            remarks.for_each(|remark| page.prose(&format!("● {remark}"), PLAIN));
        }
        self.scroll.draw(page, area, buffer);
        None
    }

    fn act(&mut self, action: Action) {
        self.scroll.act(action);
    }

    fn actions(&self) -> &'static [Action] {
        &[Action::Down]
    }
}

fn describe_monitor(snapshot: &Snapshot, page: &mut Document) {
    let Snapshot { monitor, source, .. } = snapshot;
    page.heading("Monitor", "");
    for interface in &source.interfaces {
        let facts = [
            Some(format!("{}: {}", interface.name, interface.mode.as_deref().unwrap_or("absent"))),
            interface.reason.clone(),
            (!interface.up).then(|| "down".to_owned()),
            some(interface.device_drops, "device drop"),
            some(interface.outages, "outage"),
        ];
        page.styled_fact("Watching", &listed(facts), if interface.up { PLAIN } else { CRITICAL });
    }
    page.fact("Reading", &source.files.join(", "));
    match monitor_losses(monitor).as_slice() {
        [] => page.styled_fact("Lost", "nothing", GOOD),
        losses => page.styled_fact("Lost", &losses.join(", "), CRITICAL),
    }
    let [tracked, capacity, expired] =
        [monitor.flows_tracked, monitor.flow_capacity, monitor.flows_expired].map(text::count);
    page.fact("Flows", &format!("{tracked} tracked of {capacity} at most, {expired} expired"));
    let alerts = &monitor.alerts;
    let sent = [
        some(alerts.raised, "alert"),
        (alerts.folded > 0).then(|| format!("{} folded into later ones", text::count(alerts.folded))),
        some(alerts.hook_runs, "hook run"),
        some(alerts.webhook_deliveries, "webhook post"),
        some(alerts.recordings, "recording"),
    ];
    page.fact("Alerts", &listed(sent));
    page.styled_fact(
        "Failures",
        &listed(alert_failures(alerts).map(|(count, noun)| some(count, noun))),
        CRITICAL,
    );
    add_findings(snapshot, Topic::Monitor, page);
}

fn describe_capture(snapshot: &Snapshot, page: &mut Document) {
    let Snapshot { capture, totals, .. } = snapshot;
    page.heading("Tap", "");
    let frames = [
        Some(text::plural(totals.packets, "RoCE packet")),
        some(totals.mirror_duplicates, "mirror duplicate"),
        some(totals.pause_frames, "pause frame"),
        (capture.filtered > 0).then(|| format!("{} filtered out", text::count(capture.filtered))),
    ];
    page.fact("Frames", &format!("{}: {}", text::count(totals.frames), listed(frames)));
    page.fact("Not RoCE", &tally(&capture.other));
    page.styled_fact("Malformed", &tally(&capture.malformed), WARNING);
    let completeness = [
        capture.completeness.map(|share| format!("{} of sequenced packets", text::percent(share))),
        some(capture.missed_psns, "PSN").map(|psns| psns + " reached the receiver but not the tap"),
        some(capture.unjudged_holes, "hole").map(|holes| holes + " not judged"),
    ];
    page.fact("Saw", &listed(completeness));
    page.fact(
        "Cut short",
        &listed([some(capture.truncated_packets, "packet").map(|cut| cut + ", which does no harm")]),
    );
    let one_way = capture.one_way.iter().map(|[from, to]| Some(format!("{from} → {to}")));
    page.styled_fact("One way", &listed(one_way), WARNING);
    for mirror in &capture.erspan {
        let (frames, missed) = (text::plural(mirror.frames, "frame"), text::count(mirror.missed));
        page.fact(
            "ERSPAN",
            &format!("{} session {}: {frames}, {missed} missed", mirror.source, mirror.session),
        );
    }
    if let Some(icrc) = capture.icrc {
        let [good, bad, unverifiable] = [icrc.good, icrc.bad, icrc.unverifiable].map(text::count);
        page.fact("ICRC", &format!("{good} good, {bad} bad, {unverifiable} unverifiable"));
    }
    add_findings(snapshot, Topic::Capture, page);
}

fn add_findings(snapshot: &Snapshot, topic: Topic, page: &mut Document) {
    for finding in snapshot.health.findings.iter().filter(|finding| finding.topic == topic) {
        page.styled_fact("Note", &finding.text, WARNING);
    }
}
