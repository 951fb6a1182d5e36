//! The storage targets: what they were asked, and where the time went.

use crate::model::{CommandKind, Snapshot, StorageTarget};
use crate::text::column::Column;
use crate::text::page::Page;
use crate::text::{count, known, micros};
use crate::wording::storage::{median, median_of, protocol};

const MAX_TARGETS: usize = 20;

pub fn write(Snapshot { storage, .. }: &Snapshot, page: &mut Page) {
    if storage.is_empty() {
        return;
    }
    let mut rows = Vec::from_iter(storage);
    rows.sort_by_key(|it| it.unanswered == 0);
    rows.truncate(MAX_TARGETS);
    let columns = [
        Column::text("STORAGE TARGET", |it: &StorageTarget| {
            format!("{} {}", it.worker, protocol(it.protocol))
        }),
        Column::figure("COMMANDS", |it: &StorageTarget| count(it.commands)),
        Column::figure("MEDIAN", |it: &StorageTarget| median(it.latency)),
        Column::figure("P99", |it: &StorageTarget| known(it.latency, |it| micros(it.p99_us))),
        Column::figure("IN TARGET", |it: &StorageTarget| median(it.target_time.summary)),
        Column::figure("NETWORK", |it: &StorageTarget| median(it.network_time.summary)),
        Column::figure("READ", |it| median_of(it, CommandKind::Read)),
        Column::figure("WRITE", |it| median_of(it, CommandKind::Write)),
        Column::figure("ERRORS", |it: &StorageTarget| count(it.errors)),
        Column::figure("UNANSWERED", |it: &StorageTarget| count(it.unanswered)),
    ];
    page.table(&columns, &rows);
    page.more(rows.len(), storage.len() as u64, "target", "--format json");
}
