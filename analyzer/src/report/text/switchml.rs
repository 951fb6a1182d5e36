//! The two tables that SwitchML's operators know, with the switch's counters beside rocemon's verdicts.

use super::MAX_LISTED;
use super::traffic::{congestion_columns, name, state};
use crate::model::{Flow, Snapshot, Worker};
use crate::text::column::Column;
use crate::text::page::Page;
use crate::text::{count, heading, known, listed_up_to, qpn};

const MAX_WORKERS: usize = 144;
const MAX_QUEUE_PAIRS: usize = 32;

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
    workers.truncate(MAX_WORKERS);
    let mut columns = vec![
        Column::text(heading::WORKER, |worker: &Worker| name(&worker.name)),
        Column::text(heading::STATE, state),
        Column::mac("MAC", |worker: &Worker| worker.mac),
        Column::text("ADDRESS", |worker: &Worker| listed_up_to(MAX_LISTED, &worker.addresses)),
        Column::text("PKEY", |worker: &Worker| known(worker.pkey, |pkey| format!("{pkey:#06x}"))),
        Column::figure(heading::PACKETS, |worker: &Worker| count(worker.sent.packets)),
        Column::figure(heading::BYTES, |worker: &Worker| count(worker.sent.bytes)),
        Column::figure(heading::RX_PACKETS, |worker: &Worker| count(worker.received.packets)),
        Column::figure(heading::RX_BYTES, |worker: &Worker| count(worker.received.bytes)),
    ];
    columns.extend(congestion_columns());
    page.table(&columns, &workers);
    page.more(workers.len(), all.len() as u64, "worker", "--format csv --table workers");
}

fn write_queue_pairs(snapshot: &Snapshot, page: &mut Page) {
    let counters = |flow: &Flow| flow.switchml.as_deref().copied().unwrap_or_default();
    let mut rows: Vec<&Flow> = snapshot.all_flows().filter(|flow| flow.switchml.is_some()).collect();
    let all = rows.len() as u64;
    rows.sort_by_key(|flow| {
        (counters(flow).violations + flow.trouble().violations == 0, flow.switchml_index())
    });
    rows.truncate(MAX_QUEUE_PAIRS);
    rows.sort_by_key(|flow| flow.switchml_index());
    let columns = [
        Column::figure("INDEX", |flow: &Flow| known(flow.switchml_index(), |index| index.to_string())),
        Column::figure(heading::WORKER, |flow: &Flow| {
            known(flow.qpn.switchml(), |(worker, _)| worker.to_string())
        }),
        Column::figure("QP", |flow: &Flow| known(flow.qpn.switchml(), |(_, number)| number.to_string())),
        Column::text(heading::QPN, |flow: &Flow| qpn(flow.qpn)),
        Column::figure(heading::PACKETS, |flow| count(counters(flow).packets)),
        Column::figure(heading::MESSAGES, |flow| count(counters(flow).messages)),
        Column::figure(heading::DISCARDED, |flow| count(counters(flow).violations)),
        Column::figure(heading::VIOLATIONS, |flow: &Flow| count(flow.trouble().violations)),
    ];
    page.table(&columns, &rows);
    page.more(rows.len(), all, "queue pair", "--format csv --table flows");
}
