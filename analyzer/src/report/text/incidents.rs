//! Incidents, folded by flow and ranked by what they cost.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::{Severity, Snapshot};
use crate::text::page::{BAD, PLAIN, Page, STRONG, WARNING};
use crate::text::{End, Repeats, fold_repeats, wireshark_filter};
use crate::wording::repeats::{explanation, title, totals, whereabouts};
use crate::wording::verdict;

const MAX_ROWS: usize = 8;
/// How many of those rows may have severity `info`.
const MAX_HARMLESS_ROWS: usize = 2;
/// The rows of what the mirrors missed come on top of those.
const MAX_TAP_ROWS: usize = 8;
const INDENT: usize = 4;

pub fn write(snapshot: &Snapshot, page: &mut Page) {
    page.blank_line();
    page.labelled("Incidents", [totals(snapshot)]);
    let rows = shown_rows(fold_repeats(snapshot.incidents.iter().map(Arc::as_ref)), MAX_ROWS);
    let mut explained = BTreeSet::new();
    for row in &rows {
        write_row(row, snapshot, page);
        // Only its summary says what a device counted, and it has no packets to filter.
        let is_of_device = row.worst.device.is_some();
        if is_of_device || explained.insert((row.worst.kind, row.worst.side, &row.worst.status)) {
            page.paragraph(INDENT, &explanation(row));
        }
        if !is_of_device && !row.is_of_tap() {
            // On one line, so that it can be pasted.
            page.line(PLAIN, &format!("{:INDENT$}Wireshark: {}", "", wireshark_filter(row.worst)));
        }
    }
    write_omissions(&rows, snapshot, page);
}

pub fn shown_rows(mut rows: Vec<Repeats<'_>>, limit: usize) -> Vec<Repeats<'_>> {
    let of_taps = rows.split_off(rows.partition_point(|row| !row.is_of_tap()));
    let mut harmless = 0;
    rows.retain(|row| {
        harmless += usize::from(row.worst.severity == Severity::Info);
        row.worst.severity > Severity::Info || harmless <= MAX_HARMLESS_ROWS
    });
    rows.truncate(limit);
    rows.extend(of_taps.into_iter().take(MAX_TAP_ROWS));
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
    if row.worst.device.is_none() && !row.is_of_tap() {
        let [sender, receiver] = End::of_incident(row.worst);
        page.line(PLAIN, &format!("{:INDENT$}{sender} -> {receiver}", ""));
    }
    whereabouts(row, snapshot).iter().for_each(|text| page.paragraph(INDENT, text));
}
