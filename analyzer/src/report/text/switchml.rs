//! The two tables that SwitchML's operators know, with its counters beside our verdicts.

use super::page::{Page, first_few, known, left, right};
use super::traffic::{congestion_columns, name, state};
use crate::model::{Flow, Snapshot, SwitchMlCounters, Worker};
use crate::text::{count, qpn};

const MOST_WORKERS: usize = 144;
const MOST_QUEUE_PAIRS: usize = 32;

struct QueuePair<'a> {
    index: u32,
    worker: u8,
    number: u16,
    counters: SwitchMlCounters,
    flow: &'a Flow,
}

pub fn write(snapshot: &Snapshot, page: &mut Page) {
    write_workers(&snapshot.workers, page);
    write_queue_pairs(snapshot, page);
    page.paragraph(
        0,
        "PACKETS, MESSAGES and DISCARDED (its sequence violations) count as the switch does. VIOLATIONS are \
         rocemon's own: one for each cause.",
    );
}

fn write_workers(all: &[Worker], page: &mut Page) {
    let mut workers: Vec<&Worker> = all.iter().collect();
    workers.sort_by_key(|worker| worker.switchml.map_or(u8::MAX, |own| own.id));
    workers.truncate(MOST_WORKERS);
    let mut columns = vec![
        left("WORKER", |worker: &Worker| name(&worker.name)),
        left("STATE", state),
        left("MAC", |worker: &Worker| known(worker.mac, |mac| mac.to_string())),
        left("ADDRESS", |worker: &Worker| first_few(worker.addresses.iter().map(ToString::to_string))),
        left("PKEY", |worker: &Worker| known(worker.pkey, |pkey| format!("{pkey:#06x}"))),
        right("SENT", |worker: &Worker| count(worker.sent.packets)),
        right("BYTES", |worker: &Worker| count(worker.sent.bytes)),
        right("RECEIVED", |worker: &Worker| count(worker.received.packets)),
        right("BYTES", |worker: &Worker| count(worker.received.bytes)),
    ];
    columns.extend(congestion_columns());
    page.table(&columns, &workers);
    page.more(workers.len(), all.len() as u64, "worker", "--format csv --table workers");
}

fn write_queue_pairs(snapshot: &Snapshot, page: &mut Page) {
    let mut rows: Vec<QueuePair<'_>> = snapshot.all_flows().filter_map(QueuePair::of).collect();
    let all = rows.len() as u64;
    rows.sort_by_key(|row| (row.counters.violations + row.flow.trouble().violations == 0, row.index));
    rows.truncate(MOST_QUEUE_PAIRS);
    rows.sort_by_key(|row| row.index);
    let columns = [
        right("INDEX", |row: &QueuePair<'_>| row.index.to_string()),
        right("WORKER", |row: &QueuePair<'_>| row.worker.to_string()),
        right("QP", |row: &QueuePair<'_>| row.number.to_string()),
        left("SWITCH QPN", |row: &QueuePair<'_>| qpn(row.flow.qpn)),
        right("PACKETS", |row: &QueuePair<'_>| count(row.counters.packets)),
        right("MESSAGES", |row: &QueuePair<'_>| count(row.counters.messages)),
        right("DISCARDED", |row: &QueuePair<'_>| count(row.counters.violations)),
        right("VIOLATIONS", |row: &QueuePair<'_>| count(row.flow.trouble().violations)),
    ];
    page.table(&columns, &Vec::from_iter(&rows));
    page.more(rows.len(), all, "queue pair", "--format csv --table flows");
}

impl<'a> QueuePair<'a> {
    fn of(flow: &'a Flow) -> Option<Self> {
        let (worker, number) = flow.qpn.switchml()?;
        Some(Self {
            index: flow.switchml_index()?,
            worker,
            number,
            counters: *flow.switchml.as_deref()?,
            flow,
        })
    }
}
