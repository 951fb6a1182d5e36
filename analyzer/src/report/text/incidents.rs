//! Incidents, folded by flow and ranked by what they cost.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::page::{BAD, DOUBTFUL, PLAIN, Page, STRONG, counted, first_few, joined, known};
use crate::model::{Incident, Kind, Severity, Side, Snapshot};
use crate::text::{End, Repeats, count, duration, fold_repeats, plural};

const MOST_ROWS: usize = 8;
/// Of those, how many may be of the sort that cost nothing.
const MOST_HARMLESS_ROWS: usize = 2;
const INDENT: usize = 4;

pub fn write(snapshot: &Snapshot, page: &mut Page) {
    if snapshot.kinds.is_empty() && snapshot.pending_total == 0 {
        return;
    }
    let kinds =
        snapshot.kinds.iter().map(|(kind, total)| format!("{} {}", count(total.count()), kind.label()));
    let totals = [
        joined(", ", kinds),
        time_lost(snapshot.totals.time_lost_s),
        counted(snapshot.pending_total, "hole", "still without a verdict"),
    ];
    page.gap();
    page.labelled("Incidents", [joined("; ", totals)]);

    let rows = fold_repeats(snapshot.incidents.iter().map(Arc::as_ref));
    let (mut explained, mut harmless) = (BTreeSet::new(), 0);
    let shown = rows.iter().filter(|row| {
        harmless += usize::from(row.worst.severity == Severity::Info);
        row.worst.severity > Severity::Info || harmless <= MOST_HARMLESS_ROWS
    });
    let mut covered = 0;
    for row in shown.take(MOST_ROWS) {
        write_row(row, snapshot, page);
        if explained.insert((row.worst.kind, row.worst.side, &row.worst.status)) {
            explain(row, page);
        }
        covered += row.count as usize;
    }
    page.more(covered, snapshot.incidents.len() as u64, "incident", "--format csv --table incidents");
    if snapshot.incidents_omitted > 0 {
        let omitted = plural(snapshot.incidents_omitted, "further incident");
        page.paragraph(
            0,
            &format!("The list is capped: the totals are exact, but the rows leave out {omitted}."),
        );
    }
}

fn write_row(row: &Repeats<'_>, snapshot: &Snapshot, page: &mut Page) {
    let members = snapshot.incidents.iter().map(Arc::as_ref).filter(|incident| row.holds(incident));
    let worst = row.worst;
    let style = match worst.severity {
        Severity::Critical => BAD.bold(),
        Severity::Warning => DOUBTFUL,
        Severity::Info => STRONG,
    };
    let verdict = [
        if row.count > 1 { format!("{} x", count(row.count)) } else { String::new() },
        worst.kind.label(),
        known(worst.side, |side| {
            format!("{} the tap", if side == Side::BeforeTap { "before" } else { "after" })
        }),
        worst.status.clone().unwrap_or_default(),
        format!("({})", worst.severity),
    ];
    let cost =
        [time_lost(row.time_lost_s), tally(row.missing, "missing"), tally(row.resent_packets, "resent")];
    page.line(style, &format!("  {}", joined(": ", [joined(" ", verdict), joined(", ", cost)])));

    let [sender, receiver] = End::of_incident(worst);
    page.line(PLAIN, &format!("{:INDENT$}{sender} -> {receiver}", ""));
    let place = |incident: &Incident| match incident.frame {
        Some(frame) => format!("frame {frame}"),
        None => incident.time.time_of_day(),
    };
    let with_psn = |incident: &Incident| format!("{} ({})", incident.psn, place(incident));
    let places = match worst.kind {
        Kind::Rejected => first_few(members.clone().map(place)),
        _ => format!("PSN {}", first_few(members.clone().map(with_psn))),
    };
    page.paragraph(INDENT, &joined("; ", [places, path(worst, &snapshot.source.files)]));
    let uncertain = members.filter(|incident| incident.uncertain).count() as u64;
    page.paragraph(INDENT, &counted(uncertain, "verdict", "uncertain, as the monitor itself lost evidence"));
}

/// What it takes to trace the path. The name of the only file is no news.
fn path(incident: &Incident, files: &[String]) -> String {
    let seen = &incident.seen;
    let interface = seen.interface.as_deref().filter(|&name| files != [name]);
    let parts = [
        known(interface, |name| format!("on {name}")),
        known(seen.erspan_source, |source| format!("ERSPAN from {source}")),
        known(seen.erspan_session, |session| format!("session {session}")),
        known(seen.vlan, |vlan| format!("VLAN {vlan}")),
        known(incident.vni, |vni| format!("VNI {vni}")),
        known(incident.udp_source_port, |port| format!("UDP source port {port}")),
    ];
    joined(", ", parts)
}

fn explain(row: &Repeats<'_>, page: &mut Page) {
    let worst = row.worst;
    let sentence = |lead: &str, text: &String| format!("{lead}{}.", text.trim_end_matches('.'));
    let sentences = [
        sentence(if row.count > 1 { "The worst: " } else { "" }, &worst.summary),
        known(worst.application_error.as_ref(), |error| sentence("Application error: ", error)),
        known(worst.usual_causes.as_ref(), |causes| sentence("Usual causes: ", causes)),
    ];
    page.paragraph(INDENT, &joined(" ", sentences));
}

fn tally(number: u64, what: &str) -> String {
    if number == 0 { String::new() } else { format!("{} {what}", count(number)) }
}

fn time_lost(seconds: f64) -> String {
    if seconds > 0.0 { duration(seconds) + " lost" } else { String::new() }
}
