//! The tables of workers and flows.

use std::cmp::Reverse;

use crate::model::{Flow, Snapshot, Transport, Worker, WorkerState};
use crate::text::page::{Column, Page, left, right};
use crate::text::{bit_rate, bytes, count, duration, known, loss_rate, micros, qpn, shorten, tallied, when};
use crate::wording::{heading, location};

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
        right(heading::CE_MARKS, |worker: &Worker| tallied(worker.ce_packets, "")),
        right(heading::CNPS, |worker: &Worker| tallied(worker.cnps, "")),
    ]
}

fn write_workers(workers: &[Worker], shows_loss: bool, page: &mut Page) {
    let mut columns = vec![
        left(heading::WORKER, |worker: &Worker| name(&worker.name)),
        left(heading::STATE, state),
        right(heading::PACKETS, |worker: &Worker| marked(worker, count(worker.passed()[0].packets))),
        right(heading::MESSAGES, |worker: &Worker| marked(worker, count(worker.passed()[0].messages))),
        right(heading::RATE, |worker: &Worker| marked(worker, rate(worker.passed()[0].rates.bytes_per_s))),
        right(heading::GOODPUT, |worker: &Worker| {
            marked(worker, rate(worker.passed()[0].rates.goodput_bytes_per_s))
        }),
        right(heading::VIOLATIONS, |worker: &Worker| count(worker.violations)),
        right(heading::TIME_LOST, |worker: &Worker| {
            when(worker.time_lost_s > 0.0, &duration(worker.time_lost_s))
        }),
    ];
    if shows_loss {
        // There is no room for these and the goodput.
        columns.splice(
            5..6,
            [
                right(heading::LOSS, |worker: &Worker| {
                    when(worker.loss_rate > 0.0, &loss_rate(worker.loss_rate))
                }),
                right(heading::RX_LOSS, |it: &Worker| {
                    when(it.loss_rate_received > 0.0, &loss_rate(it.loss_rate_received))
                }),
            ],
        );
    }
    columns.extend(congestion_columns());
    if workers.iter().all(|worker| worker.sent.packets == 0 && worker.estimated.is_some()) {
        columns.truncate(2);
    }
    columns.extend([
        right(heading::ESTIMATED_RATE, |it: &Worker| {
            location::estimated_rate(it.estimated.as_ref().map(|it| it.sent))
        }),
        right(heading::ESTIMATED_RX_RATE, |it: &Worker| {
            location::estimated_rate(it.estimated.as_ref().map(|it| it.received))
        }),
    ]);
    let shown: Vec<&Worker> = workers.iter().take(MAX_WORKERS).collect();
    page.table(&columns, &shown);
    if shown.iter().any(|worker| worker.inferred.is_some()) {
        page.paragraph(0, "~ inferred from PSNs and MSNs, since the mirror is thin");
    }
    page.more(shown.len(), workers.len() as u64, "worker", "--format csv --table workers");
}

fn marked(worker: &Worker, figure: String) -> String {
    when(worker.inferred.is_some() && !figure.is_empty(), "~") + &figure
}

fn rate(bytes_per_s: f32) -> String {
    when(bytes_per_s > 0.0, &bit_rate(bytes_per_s.into()))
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
        left(heading::SENDER, |flow: &Flow| name(&flow.worker)),
        left(heading::QPN, |flow: &Flow| known(flow.peer_qpn, qpn)),
        left(heading::RECEIVER, |flow: &Flow| name(&flow.peer_worker)),
        left(heading::QPN, |flow: &Flow| qpn(flow.qpn)),
        right("VNI", |flow: &Flow| known(flow.vni, |vni| vni.to_string())),
        left(heading::TRANSPORT, |flow: &Flow| when(!all_rc, &flow.transport.to_string())),
        right(heading::PACKETS, |flow: &Flow| count(flow.packets)),
        right(heading::BYTES, |flow: &Flow| bytes(flow.bytes)),
        right(heading::RETRANSMITS, |flow: &Flow| tallied(flow.trouble().resent_packets, "")),
        right(heading::RTT, |flow: &Flow| known(flow.latency, |latency| micros(latency.median_us))),
    ];
    page.table(&columns, &flows);
    page.more(flows.len(), snapshot.totals.flows, "flow", "--format csv --table flows");
}
