//! The tables of workers and flows.

use std::cmp::Reverse;

use super::page::{Column, Page, any, any_time, known, left, right};
use crate::model::{Flow, Snapshot, Transport, Worker, WorkerState};
use crate::text::{bit_rate, bytes, count, micros, qpn, shorten};

const MOST_WORKERS: usize = 16;
const MOST_FLOWS: usize = 8;
/// Holds any IPv6 address.
const NAME_WIDTH: usize = 39;

pub fn write(snapshot: &Snapshot, page: &mut Page) {
    write_workers(&snapshot.workers, page);
    write_flows(snapshot, page);
}

pub fn name(name: &str) -> String {
    shorten(name, NAME_WIDTH).into_owned()
}

/// Empty when all is well.
pub fn state(worker: &Worker) -> String {
    if worker.state == WorkerState::Ok { String::new() } else { worker.state.name().to_owned() }
}

/// Each shows only if some worker has any.
pub fn congestion_columns<'a>() -> [Column<'a, Worker>; 2] {
    [right("CE", |worker: &Worker| any(worker.ce_packets)), right("CNPS", |worker: &Worker| any(worker.cnps))]
}

fn write_workers(workers: &[Worker], page: &mut Page) {
    let mut columns = vec![
        left("WORKER", |worker: &Worker| name(&worker.name)),
        left("STATE", state),
        right("SENT", |worker: &Worker| count(worker.sent.packets)),
        right("MESSAGES", |worker: &Worker| count(worker.sent.messages)),
        right("RATE", |worker: &Worker| rate(worker.sent.rates.bytes_per_s)),
        right("GOODPUT", |worker: &Worker| rate(worker.sent.rates.goodput_bytes_per_s)),
        right("VIOLATIONS", |worker: &Worker| count(worker.violations)),
        right("LOST", |worker: &Worker| any_time(worker.time_lost_s)),
    ];
    columns.extend(congestion_columns());
    let shown: Vec<&Worker> = workers.iter().take(MOST_WORKERS).collect();
    page.table(&columns, &shown);
    page.more(shown.len(), workers.len() as u64, "worker", "--format csv --table workers");
}

fn rate(bytes_per_s: f32) -> String {
    if bytes_per_s > 0.0 { bit_rate(bytes_per_s.into()) } else { String::new() }
}

/// It carries nothing but the acknowledgements of a flow that has its own row.
fn only_answers(flow: &Flow) -> bool {
    flow.peer_qpn.is_some() && flow.messages == 0 && flow.goodput_bytes == 0 && flow.trouble().incidents == 0
}

fn write_flows(snapshot: &Snapshot, page: &mut Page) {
    let mut flows: Vec<&Flow> = snapshot.all_flows().collect();
    if flows.len() > 2 {
        flows.retain(|flow| !only_answers(flow));
    }
    flows.sort_by_cached_key(|flow| {
        let trouble = flow.trouble();
        Reverse(((trouble.time_lost_s * 1e9) as u64, trouble.violations, flow.bytes))
    });
    flows.truncate(MOST_FLOWS);
    let all_rc = flows.iter().all(|flow| flow.transport == Transport::Rc);
    let columns = [
        left("SENDER", |flow: &Flow| name(&flow.worker)),
        left("ITS QP", |flow: &Flow| known(flow.peer_qpn, qpn)),
        left("RECEIVER", |flow: &Flow| name(&flow.peer_worker)),
        left("ITS QP", |flow: &Flow| qpn(flow.qpn)),
        right("VNI", |flow: &Flow| known(flow.vni, |vni| vni.to_string())),
        left("TYPE", |flow: &Flow| if all_rc { String::new() } else { flow.transport.to_string() }),
        right("PACKETS", |flow: &Flow| count(flow.packets)),
        right("BYTES", |flow: &Flow| bytes(flow.bytes)),
        right("RESENT", |flow: &Flow| any(flow.trouble().resent_packets)),
        right("ACK IN", |flow: &Flow| known(flow.latency, |latency| micros(latency.median_us))),
    ];
    page.table(&columns, &flows);
    page.more(flows.len(), snapshot.totals.flows, "flow", "--format csv --table flows");
}
