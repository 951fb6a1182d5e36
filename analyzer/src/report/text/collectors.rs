//! A fleet's collectors, those in trouble first.

use crate::model::{Collector, Snapshot};
use crate::text::column::Column;
use crate::text::page::Page;
use crate::text::{count, date_and_time, shorten};
use crate::wording::fleet;

const MAX_ROWS: usize = 16;

pub fn write(snapshot: &Snapshot, page: &mut Page) {
    let mut collectors = Vec::from_iter(snapshot.collectors.iter().flatten());
    collectors.sort_by_key(|it| (!it.silent, it.doubt.is_none()));
    let columns = [
        Column::text("COLLECTOR", |it: &Collector| shorten(&it.name, 24).into_owned()),
        Column::text("LAST HEARD", |it: &Collector| date_and_time(it.last_heard)),
        Column::figure("PACKETS", |it: &Collector| count(it.packets)),
        Column::figure("CLOCK", fleet::clock),
        Column::name("FILTER", fleet::filter),
        Column::text("COVERAGE", fleet::coverage),
    ];
    page.table(&columns, &collectors[..collectors.len().min(MAX_ROWS)]);
    page.more(MAX_ROWS, collectors.len() as u64, "collector", "--format json");
}
