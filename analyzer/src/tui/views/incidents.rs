//! Lists of incidents: repeats folded by flow, or one by one. Pending ones come first.

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::{Link, Scene};
use crate::model::{Incident, Kind, Severity, Snapshot};
use crate::text::{self, Repeats, fold_key, heading, listed, when};
use crate::tui::theme::{self, ACCENT, PLAIN, WARNING};
use crate::tui::widgets::{Column, Document, Rows, Table, span, take_bottom};
use crate::wording;

/// Only this many pending PSN gaps are listed first, since most turn out to be the mirror's.
const MAX_LEADING_GAPS: usize = 1;

pub fn draw(table: &mut Table, scene: &Scene, mut area: Rect, buffer: &mut Buffer) -> Option<Link> {
    let quarter = usize::from(area.height / 4);
    totals(scene.snapshot, area.width).draw_on_top(&mut area, quarter, buffer);
    let summary_area = take_bottom(&mut area, quarter.min(6));

    let entries = folded(scene);
    let identify = |entry: &Repeats| (fold_key(entry.worst), is_pending(entry.worst));
    let selected = table.draw(rows("Incidents by flow", &entries, scene), identify, area, buffer)?;
    let mut summary = Document::new(area.width, 0);
    summary.heading(if selected.count > 1 && !selected.is_of_tap() {
        "The worst of these"
    } else {
        "What happened"
    });
    summary.prose(&wording::repeats::summary(selected), PLAIN);
    summary.draw(summary_area, buffer);
    Some(link(selected))
}

pub fn link(row: &Repeats) -> Link {
    let worst = Arc::new(row.worst.clone());
    if row.count > 1 { Link::Repeats(worst) } else { Link::Incident(worst) }
}

/// The incidents behind one folded row.
pub fn draw_repeats(
    like: &Arc<Incident>,
    table: &mut Table,
    scene: &Scene,
    mut area: Rect,
    buffer: &mut Buffer,
) -> Option<Link> {
    let [sender, receiver] = text::End::of_incident(like);
    let mut ends = Document::new(area.width, 0);
    let place = if like.kind == Kind::CaptureLoss {
        wording::repeats::tap(like)
    } else {
        format!("{sender} → {receiver}")
    };
    ends.prose(&place, theme::STRONG);
    ends.draw_on_top(&mut area, usize::MAX, buffer);
    let entries = unfolded(scene, |incident| fold_key(incident) == fold_key(like));
    draw_each(table, &entries, scene, area, buffer)
}

pub fn is_pending(incident: &Incident) -> bool {
    incident.id == 0
}

/// `loss before tap`, `mirror missed`; with a question mark while it is pending or uncertain.
pub fn verdict(incident: &Incident) -> String {
    wording::verdict::label(incident) + &when(is_pending(incident) || incident.uncertain, "?")
}

pub fn severity(incident: &Incident) -> (&'static str, Style) {
    let word = incident.severity.into();
    if is_pending(incident) { ("pending", ACCENT) } else { (word, theme::severity(incident.severity)) }
}

/// A few pending ones, then the faults by cost, and then the rest: a lossy mirror would otherwise fill the list.
pub fn folded<'a>(scene: &Scene<'a>) -> Vec<Repeats<'a>> {
    let mut entries = text::fold_repeats(matching(scene, scene.snapshot.pending.iter()));
    entries.extend(text::fold_repeats(matching(scene, scene.snapshot.incidents.iter().map(Arc::as_ref))));
    let mut pending_gaps = 0;
    entries.sort_by_cached_key(|entry| match (is_pending(entry.worst), entry.worst.kind) {
        (true, Kind::Gap | Kind::CaptureLoss) => {
            pending_gaps += 1;
            u8::from(pending_gaps > MAX_LEADING_GAPS)
        }
        (true, _) => 0,
        (false, Kind::CaptureLoss) => 3,
        (false, _) => 2 * u8::from(entry.worst.severity == Severity::Info),
    });
    entries
}

/// Pending first, then the newest. What the mirror missed comes last.
pub fn unfolded<'a>(scene: &Scene<'a>, is_wanted: impl Fn(&Incident) -> bool) -> Vec<&'a Incident> {
    let Snapshot { pending, incidents, .. } = scene.snapshot;
    let all = pending.iter().chain(incidents.iter().rev().map(Arc::as_ref));
    let mut wanted = Vec::from_iter(matching(scene, all.filter(|incident| is_wanted(incident))));
    wanted.sort_by_key(|incident| incident.kind == Kind::CaptureLoss);
    wanted
}

pub fn rows<'a>(title: &'a str, entries: &'a [Repeats<'a>], scene: &Scene) -> Rows<'a, Repeats<'a>> {
    let [severity, verdict, summary] = verdict_columns(|entry: &Repeats| entry.worst);
    // A tap's row is of many flows, and names the tap in their place.
    let sender = |entry: &Repeats| match entry.is_of_tap() {
        true => wording::repeats::tap(entry.worst),
        false => entry.worst.worker.to_string(),
    };
    let receiver = |entry: &Repeats| when(!entry.is_of_tap(), &entry.worst.peer_worker);
    let columns = vec![
        Column::time("LAST", |entry: &Repeats| entry.last).rank(2),
        severity.rank(1),
        verdict,
        Column::count("COUNT", |entry: &Repeats| entry.count),
        Column::name(heading::SENDER, |entry: &Repeats| &entry.worst.worker).shown_as(sender),
        Column::qpn(heading::QPN, |entry: &Repeats| entry.worst.peer_qpn.filter(|_| !entry.is_of_tap()))
            .rank(4),
        Column::name(heading::RECEIVER, |entry: &Repeats| &entry.worst.peer_worker).shown_as(receiver),
        Column::qpn(heading::QPN, |entry: &Repeats| entry.worst.qpn.filter(|_| !entry.is_of_tap())).rank(3),
        Column::count(heading::MISSING, |entry: &Repeats| entry.missing).rank(5),
        Column::count(heading::RETRANSMITS, |entry: &Repeats| entry.resent_packets).rank(5),
        Column::duration(heading::TIME_LOST, |entry: &Repeats| entry.time_lost_s).rank(1),
        summary.shown_as(wording::repeats::summary),
    ];
    Rows { title, rows: entries.iter().collect(), columns, empty: scene.empty_text("None.") }
}

/// The incidents of one flow, a row each.
pub fn draw_each(
    table: &mut Table,
    entries: &[&Incident],
    scene: &Scene,
    area: Rect,
    buffer: &mut Buffer,
) -> Option<Link> {
    let [severity, verdict, summary] = verdict_columns(|incident: &Incident| incident);
    let time = |incident: &Incident| span(incident.time.time_of_day(), PLAIN);
    let columns = vec![
        Column::words("TIME", time, |incident| (!incident.time.0).into()),
        severity.rank(1),
        verdict,
        Column::code("PSN", |incident: &Incident| incident.has_psn().then(|| incident.psn.get())).rank(2),
        Column::count(heading::MISSING, |incident: &Incident| incident.missing.into()).rank(3),
        Column::count(heading::RETRANSMITS, |incident: &Incident| incident.resent_packets).rank(3),
        Column::duration(heading::TIME_LOST, |incident: &Incident| incident.time_lost_s).rank(1),
        summary,
    ];
    let content =
        Rows { title: "Incidents", rows: entries.to_vec(), columns, empty: scene.empty_text("None.") };
    let selected =
        table.draw(content, |incident| (incident.time, incident.psn, incident.flow), area, buffer)?;
    Some(Link::Incident(Arc::new(selected.clone())))
}

fn verdict_columns<'a, R: 'a>(of: fn(&R) -> &Incident) -> [Column<'a, R>; 3] {
    let severity_cell = move |row: &R| span(severity(of(row)).0, severity(of(row)).1);
    let verdict_cell = move |row: &R| span(verdict(of(row)), severity(of(row)).1);
    [
        Column::words("SEVERITY", severity_cell, move |row| !(of(row).severity as u128)),
        Column::words("VERDICT", verdict_cell, move |row| of(row).kind as u128).prose(20),
        Column::name("WHAT HAPPENED", move |row| &of(row).sentences.summary).prose(48).rank(6),
    ]
}

pub fn matching<'a>(
    scene: &Scene,
    incidents: impl Iterator<Item = &'a Incident>,
) -> impl Iterator<Item = &'a Incident> {
    incidents.filter(|incident| {
        scene.filter.keeps(|word| {
            word.names_end(&incident.worker, incident.src, incident.peer_qpn)
                || word.names_end(&incident.peer_worker, incident.dst, incident.qpn)
                || word.is_in(severity(incident).0)
                || word.names_verdict(incident.kind, incident.side)
        })
    })
}

fn totals(snapshot: &Snapshot, width: u16) -> Document {
    let mut totals = Document::new(width, 6);
    let cost = wording::verdict::cost(0, snapshot.totals.resent_packets, snapshot.totals.time_lost_s);
    totals.fact("In all", &listed([wording::verdict::totals(snapshot), cost]));
    let unlisted =
        snapshot.incidents_omitted + snapshot.pending_total.saturating_sub(snapshot.pending.len() as u64);
    totals.styled_fact("Capped", &wording::verdict::omitted(unlisted), WARNING);
    totals
}
