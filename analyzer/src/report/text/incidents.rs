//! Incidents, folded by flow and ranked by what they cost.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::MAX_LISTED;
use crate::model::{Incident, Kind, Seen, Severity, Snapshot};
use crate::text::page::{BAD, PLAIN, Page, STRONG, WARNING};
use crate::text::{
    End, Repeats, count, counted, fold_repeats, joined, known, listed_up_to, when, wireshark_filter,
};
use crate::wording::{device, location, traffic, verdict};

const MAX_ROWS: usize = 8;
/// How many of those rows may have severity `info`.
const MAX_HARMLESS_ROWS: usize = 2;
const INDENT: usize = 4;

pub fn write(snapshot: &Snapshot, page: &mut Page) {
    page.blank_line();
    page.labelled("Incidents", [totals(snapshot)]);
    let rows = shown_rows(fold_repeats(snapshot.incidents.iter().map(Arc::as_ref)), MAX_ROWS);
    let mut explained = BTreeSet::new();
    for row in &rows {
        write_row(row, snapshot, page);
        // Only its summary says what a device counted, and it has no packets to filter.
        if row.worst.device.is_some() {
            explain(row, page);
            continue;
        }
        if explained.insert((row.worst.kind, row.worst.side, &row.worst.status)) {
            explain(row, page);
        }
        // On one line, so that it can be pasted.
        page.line(PLAIN, &format!("{:INDENT$}Wireshark: {}", "", wireshark_filter(row.worst)));
    }
    write_omissions(&rows, snapshot, page);
}

pub fn totals(snapshot: &Snapshot) -> String {
    let totals = [
        verdict::totals(snapshot),
        verdict::cost(0, 0, snapshot.totals.time_lost_s),
        counted(snapshot.pending_total, "PSN gap", "still without a verdict"),
    ];
    joined("; ", totals)
}

pub fn shown_rows(mut rows: Vec<Repeats<'_>>, limit: usize) -> Vec<Repeats<'_>> {
    let mut harmless = 0;
    rows.retain(|row| {
        harmless += usize::from(row.worst.severity == Severity::Info);
        row.worst.severity > Severity::Info || harmless <= MAX_HARMLESS_ROWS
    });
    rows.truncate(limit);
    rows
}

pub fn write_omissions(shown: &[Repeats<'_>], snapshot: &Snapshot, page: &mut Page) {
    let covered = shown.iter().map(|row| row.count as usize).sum();
    page.more(covered, snapshot.incidents.len() as u64, "incident", "--format csv --table incidents");
    page.paragraph(0, &verdict::omitted(snapshot.incidents_omitted));
}

fn write_row(row: &Repeats<'_>, snapshot: &Snapshot, page: &mut Page) {
    let style = match row.worst.severity {
        Severity::Critical => BAD,
        Severity::Warning => WARNING,
        Severity::Info => STRONG,
    };
    page.line(style, &format!("  {}", title(row)));
    if row.worst.device.is_none() {
        let [sender, receiver] = End::of_incident(row.worst);
        page.line(PLAIN, &format!("{:INDENT$}{sender} -> {receiver}", ""));
    }
    whereabouts(row, snapshot).iter().for_each(|text| page.paragraph(INDENT, text));
}

/// `3 x loss before tap (warning): 3 PSNs missing`.
pub fn title(row: &Repeats<'_>) -> String {
    let worst = row.worst;
    let title = [
        when(row.count > 1, &format!("{} x", count(row.count))),
        verdict::label(worst),
        worst.status.clone().unwrap_or_default(),
        format!("({})", worst.severity),
    ];
    joined(": ", [joined(" ", title), verdict::cost(row.missing, row.resent_packets, row.time_lost_s)])
}

/// Where its incidents are to be found, and how many of their verdicts are uncertain.
pub fn whereabouts(row: &Repeats<'_>, snapshot: &Snapshot) -> [String; 2] {
    let members = snapshot.incidents.iter().map(Arc::as_ref).filter(|incident| row.holds(incident));
    let worst = row.worst;
    let place = |incident: &Incident| match incident.frame {
        Some(frame) => format!("frame {frame}"),
        None => incident.time.time_of_day(),
    };
    if let Some(port) = &worst.device {
        return [device::place(port), listed_up_to(MAX_LISTED, members.map(place))];
    }
    let with_psn = |incident: &Incident| format!("{} ({})", incident.psn, place(incident));
    let places = match worst.kind {
        Kind::Rejected | Kind::ConnectTimeout => listed_up_to(MAX_LISTED, members.clone().map(place)),
        _ if !worst.has_psn() => format!("At {}", listed_up_to(MAX_LISTED, members.clone().map(place))),
        _ => format!("PSN {}", listed_up_to(MAX_LISTED, members.clone().map(with_psn))),
    };
    let uncertain = members.filter(|incident| incident.uncertain).count() as u64;
    [
        joined("; ", [places, path(worst, &snapshot.source.files)]),
        counted(uncertain, "verdict", verdict::UNCERTAIN),
    ]
}

/// Where it was seen. When only one file was read, its name is left out.
fn path(incident: &Incident, files: &[String]) -> String {
    let mut seen = Seen::clone(&incident.seen);
    seen.interface.take_if(|name| files == [&**name]);
    traffic::seen(&seen, incident.udp_source_port, incident.vni)
}

fn explain(row: &Repeats<'_>, page: &mut Page) {
    let worst = row.worst;
    let sentence = |lead: &str, text: &String| format!("{lead}{}.", text.trim_end_matches('.'));
    let sentences = [
        sentence(if row.count > 1 { "The worst: " } else { "" }, &worst.summary),
        location::of_incident(worst),
        known(worst.application_error.as_ref(), |error| sentence("Application error: ", error)),
        known(worst.usual_causes.as_ref(), |causes| sentence("Usual causes: ", causes)),
    ];
    page.paragraph(INDENT, &joined(" ", sentences));
}
