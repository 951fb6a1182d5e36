//! A fleet's collectors: when each was last heard, how well it sees, and its clock.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Link, Scene};
use crate::model::Collector;
use crate::text::clock;
use crate::tui::theme::{CRITICAL, GOOD, PLAIN, WARNING};
use crate::tui::widgets::{Column, Rows, Table, span};
use crate::wording::fleet;

pub fn draw(table: &mut Table, scene: &Scene, area: Rect, buffer: &mut Buffer) -> Option<Link> {
    let matches = |it: &&Collector| scene.filter.keeps(|word| word.is_in(&it.name));
    let mut rows = Vec::from_iter(scene.snapshot.collectors.iter().flatten().filter(matches));
    rows.sort_by_key(|it| rank(it));
    let content = Rows {
        title: "Collectors",
        rows,
        columns: columns(),
        empty: scene.empty_text("None has stored evidence."),
    };
    table.draw(content, |it| it.name.clone(), area, buffer);
    None
}

/// The worst first.
fn rank(collector: &Collector) -> usize {
    if collector.silent { 0 } else { 1 + usize::from(collector.doubt.is_none()) }
}

fn columns<'a>() -> Vec<Column<'a, Collector>> {
    let coverage = |it: &Collector| span(fleet::coverage(it), [CRITICAL, WARNING, GOOD][rank(it)]);
    let offset = |it: &Collector| !((it.clock_ahead_s.unwrap_or(0.0).abs() * 1e6) as u128);
    vec![
        Column::name("COLLECTOR", |it: &Collector| &it.name),
        Column::words(
            "LAST HEARD",
            |it: &Collector| span(clock(it.last_heard), PLAIN),
            |it| it.last_heard.0.into(),
        ),
        Column::count("PACKETS", |it: &Collector| it.packets).rank(2),
        Column::words("CLOCK", |it: &Collector| span(fleet::clock(it), PLAIN), offset).rank(1),
        Column::name("FILTER", fleet::filter).rank(1),
        Column::words("COVERAGE", coverage, |it| rank(it) as u128).prose(12),
    ]
}
