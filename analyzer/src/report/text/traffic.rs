//! The tables of workers and flows.

use std::cmp::Reverse;

use crate::model::{Flow, Snapshot, Transport, Worker, WorkerState};
use crate::text::column::Column;
use crate::text::page::Page;
use crate::text::{bytes, count, heading, known, loss_rate, micros, qpn, shorten, when};
use crate::wording::location;

const MAX_WORKERS: usize = 16;
const MAX_FLOWS: usize = 8;
/// Wide enough for any IPv6 address.
const NAME_WIDTH: usize = 39;

pub fn write(snapshot: &Snapshot, page: &mut Page) {
    write_workers(&snapshot.workers, snapshot.diagnoses.iter().any(|it| it.loss_rate.is_some()), page);
    write_flows(snapshot, page);
}

pub fn name(name: &str) -> String {
    shorten(name, NAME_WIDTH).into_owned()
}

/// Empty when all is well.
pub fn state(worker: &Worker) -> String {
    when(worker.state != WorkerState::Ok, worker.state.name())
}

/// Each column is left out unless some worker has a count in it.
pub fn congestion_columns<'a>() -> [Column<'a, Worker>; 2] {
    [
        Column::exact(heading::CE_MARKS, |worker: &Worker| worker.ce_packets),
        Column::exact(heading::CNPS, |worker: &Worker| worker.cnps),
    ]
}

fn write_workers(workers: &[Worker], shows_loss: bool, page: &mut Page) {
    let mut columns = vec![
        Column::text(heading::WORKER, |worker: &Worker| name(&worker.name)),
        Column::text(heading::STATE, state),
        Column::figure(heading::PACKETS, |worker: &Worker| marked(worker, worker.passed()[0].packets)),
        Column::figure(heading::MESSAGES, |worker: &Worker| marked(worker, worker.passed()[0].messages)),
        Column::bit_rate(heading::RATE, |worker: &Worker| worker.passed()[0].rates.bytes_per_s),
        Column::bit_rate(heading::GOODPUT, |worker: &Worker| worker.passed()[0].rates.goodput_bytes_per_s),
        Column::figure(heading::VIOLATIONS, |worker: &Worker| count(worker.violations)),
        Column::duration(heading::TIME_LOST, |worker: &Worker| worker.time_lost_s),
    ];
    if shows_loss {
        // There is no room for these and the goodput.
        columns.splice(
            5..6,
            [
                Column::number(heading::LOSS, 0, |worker: &Worker| worker.loss_rate, loss_rate),
                Column::number(heading::RX_LOSS, 0, |worker: &Worker| worker.loss_rate_received, loss_rate),
            ],
        );
    }
    columns.extend(congestion_columns());
    if workers.iter().all(|worker| worker.sent.packets == 0 && worker.estimated.is_some()) {
        columns.truncate(2);
    }
    columns.extend([
        Column::figure(heading::ESTIMATED_RATE, |it: &Worker| {
            location::estimated_rate(it.estimated.as_ref().map(|it| it.sent))
        }),
        Column::figure(heading::ESTIMATED_RX_RATE, |it: &Worker| {
            location::estimated_rate(it.estimated.as_ref().map(|it| it.received))
        }),
    ]);
    let shown: Vec<&Worker> = workers.iter().take(MAX_WORKERS).collect();
    page.table(&columns, &shown);
    if shown.iter().any(|worker| worker.inferred.is_some()) {
        page.paragraph(0, "~ The mirror is thin, so these counts and their rates are inferred.");
    }
    page.more(shown.len(), workers.len() as u64, "worker", "--format csv --table workers");
}

fn marked(worker: &Worker, figure: u64) -> String {
    when(worker.inferred.is_some(), "~") + &count(figure)
}

/// Whether it carries nothing but the ACKs of another flow, which has its own row.
fn is_only_responses(flow: &Flow) -> bool {
    flow.peer_qpn.is_some() && flow.messages == 0 && flow.goodput_bytes == 0 && flow.trouble().incidents == 0
}

fn write_flows(snapshot: &Snapshot, page: &mut Page) {
    let mut flows: Vec<&Flow> = snapshot.all_flows().collect();
    if flows.len() > 2 {
        flows.retain(|flow| !is_only_responses(flow));
    }
    flows.sort_by_cached_key(|flow| {
        let trouble = flow.trouble();
        Reverse(((trouble.time_lost_s * 1e9) as u64, trouble.violations, flow.bytes))
    });
    flows.truncate(MAX_FLOWS);
    let all_rc = flows.iter().all(|flow| flow.transport == Transport::Rc);
    let columns = [
        Column::text(heading::SENDER, |flow: &Flow| name(&flow.worker)),
        Column::text(heading::QPN, |flow: &Flow| known(flow.peer_qpn, qpn)),
        Column::text(heading::RECEIVER, |flow: &Flow| name(&flow.peer_worker)),
        Column::text(heading::QPN, |flow: &Flow| qpn(flow.qpn)),
        Column::code("VNI", |flow: &Flow| flow.vni),
        Column::text(heading::TRANSPORT, |flow: &Flow| when(!all_rc, &flow.transport.to_string())),
        Column::figure(heading::PACKETS, |flow: &Flow| count(flow.packets)),
        Column::figure(heading::BYTES, |flow: &Flow| bytes(flow.bytes)),
        Column::exact(heading::RETRANSMITS, |flow: &Flow| flow.trouble().resent_packets),
        Column::figure(heading::RTT, |flow: &Flow| known(flow.latency, |latency| micros(latency.median_us))),
    ];
    page.table(&columns, &flows);
    page.more(flows.len(), snapshot.totals.flows, "flow", "--format csv --table flows");
}
