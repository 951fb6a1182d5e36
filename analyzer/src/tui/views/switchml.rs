//! SwitchML's two tables. Packets, messages and discards are counted as the switch does; the last two columns
//! are rocemon's own.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Link, Scene, View, flows, workers};
use crate::model::{Flow, SwitchMlCounters, SwitchMlWorker, Worker};
use crate::text::heading;
use crate::tui::keys::Action;
use crate::tui::theme::{PLAIN, WARNING};
use crate::tui::widgets::{Column, Rows, Table, span, take_top};

#[derive(Default)]
pub struct SwitchMl {
    workers: Table,
    queue_pairs: Table,
    by_queue_pair: bool,
    /// True with `by_queue_pair`, and also while the filter is a range of indexes.
    shows_queue_pairs: bool,
}

impl View for SwitchMl {
    fn draw(&mut self, scene: &Scene, mut area: Rect, buffer: &mut Buffer) -> Option<Link> {
        self.shows_queue_pairs = self.by_queue_pair || scene.filter.has_range();
        if self.shows_queue_pairs {
            return draw_queue_pairs(&None, &mut self.queue_pairs, scene, area, buffer);
        }
        let mut rows = workers::matching(scene);
        rows.retain(|worker| worker.switchml.is_some());
        rows.sort_by_key(|worker| identity(worker).id);
        let height = (Table::HEADER_ROWS + rows.len().max(1)).min(usize::from(area.height) * 3 / 5);
        let content =
            Rows { title: "Workers", rows, columns: worker_columns(), empty: scene.empty_text("None.") };
        let selected =
            self.workers.draw(content, |worker| &worker.name, take_top(&mut area, height), buffer)?;
        let id = identity(selected).id;
        let title = format!("Queue pairs of {}", selected.name);
        Table::preview(&queue_pairs(&title, Some(id), scene), area, buffer);
        Some(Link::QueuePairs(id))
    }

    fn act(&mut self, action: Action) {
        self.by_queue_pair ^= action == Action::Group;
        if self.shows_queue_pairs { self.queue_pairs.act(action) } else { self.workers.act(action) }
    }

    fn actions(&self) -> &'static [Action] {
        &[Action::Open, Action::Filter, Action::Group, Action::Sort]
    }
}

pub fn draw_queue_pairs(
    &worker: &Option<u8>,
    table: &mut Table,
    scene: &Scene,
    area: Rect,
    buffer: &mut Buffer,
) -> Option<Link> {
    let title = if scene.filter.has_range() { "Queue pairs" } else { "Queue pairs (/0-7 shows a range)" };
    table.draw(queue_pairs(title, worker, scene), |flow| flow.id, area, buffer).map(flows::link)
}

fn identity(worker: &Worker) -> SwitchMlWorker {
    worker.switchml.unwrap_or_default()
}

fn worker_columns<'a>() -> Vec<Column<'a, Worker>> {
    let pkey =
        |worker: &Worker| span(worker.pkey.map(|pkey| format!("{pkey:04x}")).unwrap_or_default(), PLAIN);
    let mut columns = vec![
        Column::code("ID", |worker: &Worker| Some(identity(worker).id)),
        Column::mac("MAC", |worker: &Worker| worker.mac).rank(2),
        Column::address("ADDRESS", |worker: &Worker| worker.addresses.first().copied()).rank(1),
        Column::words("PKEY", pkey, |worker| worker.pkey.unwrap_or(0).into()).rank(2),
        Column::bytes(heading::BYTES, |worker: &Worker| worker.sent.bytes).rank(2),
        Column::exact(heading::RX_PACKETS, |worker: &Worker| worker.received.packets).rank(4),
        Column::bytes(heading::RX_BYTES, |worker: &Worker| worker.received.bytes).rank(4),
    ];
    columns.extend(counter_columns(|worker: &Worker| identity(worker).counters));
    columns.extend([
        Column::exact("OUR MESSAGES", |worker: &Worker| worker.sent.messages).rank(5),
        Column::exact(heading::VIOLATIONS, |worker: &Worker| worker.violations).styled(WARNING),
    ]);
    columns
}

fn counter_columns<'a, R: 'a>(counters: impl Fn(&R) -> SwitchMlCounters + Copy + 'a) -> [Column<'a, R>; 3] {
    [
        Column::exact(heading::PACKETS, move |row| counters(row).packets),
        Column::exact(heading::MESSAGES, move |row| counters(row).messages),
        Column::exact(heading::DISCARDED, move |row| counters(row).violations).styled(WARNING),
    ]
}

fn queue_pairs<'a>(title: &'a str, worker: Option<u8>, scene: &Scene<'a>) -> Rows<'a, Flow> {
    let worker_of = |flow: &Flow| flow.qpn.switchml().map(|(worker, _)| worker);
    let is_wanted = |flow: &&Flow| {
        flow.switchml.is_some()
            && (worker.is_none() || worker == worker_of(flow))
            && scene.filter.keeps(|word| {
                flow.switchml_index().is_some_and(|index| word.covers(index)) || flows::matches(flow, word)
            })
    };
    let mut rows: Vec<&Flow> = scene.whole.flows.iter().filter(is_wanted).collect();
    rows.sort_by_cached_key(|flow| flow.switchml_index());
    let mut columns = vec![
        Column::code("INDEX", Flow::switchml_index),
        Column::code(heading::WORKER, worker_of),
        Column::code("QP", |flow: &Flow| flow.qpn.switchml().map(|(_, own)| own)).rank(1),
        Column::qpn(heading::QPN, |flow: &Flow| Some(flow.qpn)).rank(2),
    ];
    let baseline = scene.baseline;
    columns.extend(counter_columns(move |flow: &Flow| baseline.switchml(flow)));
    columns.extend([
        Column::exact("OUR MESSAGES", move |flow| baseline.traffic(flow).messages).rank(3),
        Column::exact(heading::VIOLATIONS, move |flow| baseline.trouble(flow).violations).styled(WARNING),
    ]);
    Rows { title, rows, columns, empty: scene.empty_text("None.") }
}
