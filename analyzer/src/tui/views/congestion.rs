//! ECN marks, CNPs and pauses: which senders are told to slow down, and in which class.

use std::cmp::Reverse;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::flows::Selection;
use super::{Link, Scene, workers};
use crate::model::{Class, DiagnosisKind, Pause, Snapshot, Topic, Worker};
use crate::text::{self, heading};
use crate::tui::theme::{PLAIN, SLOW, WARNING};
use crate::tui::widgets::{Column, Document, Rows, Table, halves, span, take_bottom};
use crate::wording::{findings_on, location, traffic};

pub fn draw(table: &mut Table, scene: &Scene, mut area: Rect, buffer: &mut Buffer) -> Option<Link> {
    let (snapshot, third) = (scene.snapshot, usize::from(area.height / 3));
    summary(snapshot, area.width).draw_on_top(&mut area, third, buffer);

    let mut rows = workers::matching(scene);
    rows.sort_by_key(|worker| Reverse((worker.cnps, worker.ce_packets)));
    let (classes, pauses) = (&snapshot.congestion.classes, &snapshot.congestion.pauses);
    let spare = usize::from(area.height).saturating_sub(Table::HEADER_ROWS + rows.len().max(1));
    let wanted = Table::HEADER_ROWS + classes.len().max(pauses.len()).max(1);
    let [left, right] = halves(take_bottom(&mut area, wanted.min(third).max(spare)));
    draw_classes(classes, left, buffer);
    draw_pauses(pauses, right, buffer);

    let content = Rows { title: "Senders", rows, columns: columns(), empty: scene.empty_text("None.") };
    let name = &table.draw(content, |worker| &worker.name, area, buffer)?.name;
    Some(Link::Flows(Selection::Congested(name.clone()), name.to_string()))
}

fn summary(snapshot: &Snapshot, width: u16) -> Document {
    let mut summary = Document::new(width, 6);
    let totals = &snapshot.totals;
    let signs = traffic::congestion(totals.ce_packets, totals.cnps, totals.pause_frames);
    summary.fact("In all", if signs.is_empty() { "no CE mark, CNP or pause frame" } else { &signs });
    for diagnosis in snapshot.diagnoses.iter().filter(|it| it.kind == DiagnosisKind::Congestion) {
        summary.styled_fact("Where", &diagnosis.summary, WARNING);
    }
    for port in snapshot.congestion.switch_ports.iter().take(3) {
        summary.styled_fact("PFC", &location::switch_pauses(port), SLOW);
    }
    findings_on(snapshot, Topic::Congestion).for_each(|text| summary.styled_fact("Note", &text, SLOW));
    summary
}

fn columns<'a>() -> Vec<Column<'a, Worker>> {
    let marked = |worker: &Worker| worker.ce_packets as f64 / worker.sent.packets.max(1) as f64;
    let mut columns = vec![
        Column::name(heading::WORKER, |worker: &Worker| &worker.name),
        Column::code("DSCP", |worker: &Worker| worker.dscp).rank(1),
        Column::code("PRIO", |worker: &Worker| worker.priority).rank(1),
        Column::bit_rate(heading::RATE, |worker: &Worker| worker.passed()[0].rates.bytes_per_s).rank(2),
        Column::bit_rate(heading::RX_RATE, |worker: &Worker| worker.passed()[1].rates.bytes_per_s).rank(3),
        Column::count(heading::CE_MARKS, |worker: &Worker| worker.ce_packets).styled(SLOW),
        Column::number("MARKED", 6, marked, text::percent).styled(SLOW).rank(1),
        Column::count(heading::CNPS, |worker: &Worker| worker.cnps).styled(SLOW),
    ];
    columns.extend(Column::latency(|worker: &Worker| worker.latency).map(|column| column.rank(4)));
    columns
}

fn draw_classes(classes: &[Class], area: Rect, buffer: &mut Buffer) {
    let columns = vec![
        Column::code("DSCP", |class: &Class| Some(class.dscp)),
        Column::code("PRIO", |class: &Class| class.priority),
        Column::count("FLOWS", |class: &Class| class.flows).rank(1),
        Column::bytes(heading::BYTES, |class: &Class| class.bytes).rank(1),
        Column::count("NO ECN", |class: &Class| class.flows_without_ecn).styled(WARNING).rank(2),
        Column::count(heading::CE_MARKS, |class: &Class| class.ce_packets).styled(SLOW).rank(3),
    ];
    let content = Rows { title: "Classes", rows: classes.iter().collect(), columns, empty: "No data yet." };
    Table::preview(&content, area, buffer);
}

fn draw_pauses(pauses: &[Pause], area: Rect, buffer: &mut Buffer) {
    let priority =
        |pause: &Pause| span(pause.priority.map_or("link".to_owned(), |class| class.to_string()), PLAIN);
    let columns = vec![
        Column::mac(heading::SENDER, |pause: &Pause| Some(pause.sender)),
        Column::words("PRIO", priority, |_| 0),
        Column::count("PAUSES", |pause: &Pause| pause.pauses).styled(SLOW).rank(1),
        Column::duration("PAUSED", |pause: &Pause| pause.paused_s).styled(SLOW),
        Column::count("RESUMES", |pause: &Pause| pause.resumes).rank(3),
    ];
    let mut rows: Vec<_> = pauses.iter().collect();
    rows.sort_by_key(|pause| Reverse(pause.pauses));
    let empty = "None seen; most mirrors never pass them on.";
    Table::preview(&Rows { title: "Pauses", rows, columns, empty }, area, buffer);
}
