//! The storage targets: what they were asked, and where the time went.

use crate::model::{CommandKind, Snapshot, StorageTarget};
use crate::text::page::{Page, left, right};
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
        left("STORAGE TARGET", |it: &StorageTarget| format!("{} {}", it.worker, protocol(it.protocol))),
        right("COMMANDS", |it: &StorageTarget| count(it.commands)),
        right("MEDIAN", |it: &StorageTarget| median(it.latency)),
        right("P99", |it: &StorageTarget| known(it.latency, |it| micros(it.p99_us))),
        right("IN TARGET", |it: &StorageTarget| median(it.target_time.summary)),
        right("NETWORK", |it: &StorageTarget| median(it.network_time.summary)),
        right("READ", |it| median_of(it, CommandKind::Read)),
        right("WRITE", |it| median_of(it, CommandKind::Write)),
        right("ERRORS", |it: &StorageTarget| count(it.errors)),
        right("UNANSWERED", |it: &StorageTarget| count(it.unanswered)),
    ];
    page.table(&columns, &rows);
    page.more(rows.len(), storage.len() as u64, "target", "--format json");
}
