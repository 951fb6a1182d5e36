//! The storage targets, and where the time of their commands goes. Figures are of the whole run.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Link, Scene};
use crate::model::{CommandKind, Latency, StorageTarget};
use crate::tui::theme::{CRITICAL, PLAIN, WARNING};
use crate::tui::widgets::{Column, Document, Rows, Table, span};
use crate::wording::storage::protocol;

pub fn draw(table: &mut Table, scene: &Scene, mut area: Rect, buffer: &mut Buffer) -> Option<Link> {
    let open = || scene.snapshot.diagnoses.iter().filter(|it| it.is_open() && it.kind.is_of_storage());
    let mut notes = Document::new(area.width, 0);
    open().for_each(|it| notes.prose(&format!("● {}", it.summary), WARNING));
    let height = usize::from(area.height);
    notes.draw_on_top(&mut area, height / 3, buffer);

    let matches = |it: &&StorageTarget| {
        scene
            .filter
            .keeps(|word| word.names_end(&it.worker, it.target, None) || word.is_in(protocol(it.protocol)))
    };
    let mut rows = Vec::from_iter(scene.snapshot.storage.iter().filter(matches));
    rows.sort_by_cached_key(|target| !open().any(|it| it.addresses.contains(&target.target)));
    let content =
        Rows { title: "Storage targets", rows, columns: columns(), empty: scene.empty_text("None.") };
    let selected = table.draw(content, |it| (it.target, it.protocol), area, buffer)?;
    Some(Link::Worker(selected.worker.clone()))
}

fn columns<'a>() -> Vec<Column<'a, StorageTarget>> {
    let median = |title, of: fn(&StorageTarget) -> Option<Latency>| {
        Column::duration(title, move |it: &StorageTarget| {
            of(it).map_or(0.0, |it| f64::from(it.median_us) / 1e6)
        })
    };
    let p99 = |it: &StorageTarget| it.latency.map_or(0.0, |it| f64::from(it.p99_us) / 1e6);
    vec![
        Column::name("TARGET", |it: &StorageTarget| &it.worker),
        Column::words(
            "BY",
            |it: &StorageTarget| span(protocol(it.protocol), PLAIN),
            |it| it.protocol as u128,
        ),
        Column::address("ADDRESS", |it: &StorageTarget| Some(it.target)).rank(6),
        Column::count("INITIATORS", |it: &StorageTarget| it.initiators.len() as u64).rank(5),
        Column::count("COMMANDS", |it: &StorageTarget| it.commands).rank(1),
        median("MEDIAN", |it| it.latency),
        Column::duration("P99", p99).rank(2),
        median("IN TARGET", |it| it.target_time.summary),
        median("NETWORK", |it| it.network_time.summary),
        median("READ", |it| it.by_kind.get(&CommandKind::Read)?.summary).rank(4),
        median("WRITE", |it| it.by_kind.get(&CommandKind::Write)?.summary).rank(4),
        Column::count("ERRORS", |it: &StorageTarget| it.errors).styled(WARNING).rank(3),
        Column::count("UNANSWERED", |it: &StorageTarget| it.unanswered).styled(CRITICAL),
    ]
}
