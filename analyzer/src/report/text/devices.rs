//! The tables of endpoint mode: ports, the counters that rose, and QPs.

use crate::model::{Device, QueuePair, Snapshot, Topic};
use crate::text::column::Column;
use crate::text::page::{PLAIN, Page};
use crate::text::{bytes, count, heading, known, qpn, when};
use crate::wording::device::{self, Risen};
use crate::wording::findings_on;

const MAX_COUNTERS: usize = 16;
const MAX_QUEUE_PAIRS: usize = 16;

pub fn write(snapshot: &Snapshot, page: &mut Page) {
    if snapshot.devices.is_empty() {
        return;
    }
    page.labelled("Devices", findings_on(snapshot, Topic::Device).chain([device::LIMITS.to_owned()]));
    write_ports(&snapshot.devices, page);
    write_counters(&device::risen(&snapshot.devices), page);
    write_queue_pairs(&snapshot.queue_pairs, page);
}

fn write_ports(devices: &[Device], page: &mut Page) {
    let columns = [
        Column::text(heading::PORT, |it: &Device| it.port_name().to_string()),
        Column::text(heading::STATE, |it: &Device| device::state(it).to_owned()),
        Column::figure(heading::BYTES, |it: &Device| known(it.sent.bytes, bytes)),
        Column::figure(heading::RATE, |it: &Device| device::rate(it.sent)),
        Column::figure(heading::RX_BYTES, |it: &Device| known(it.received.bytes, bytes)),
        Column::figure(heading::RX_RATE, |it: &Device| device::rate(it.received)),
        Column::figure(heading::QPS, |it: &Device| known(it.queue_pairs, count)),
    ];
    page.table(&columns, &Vec::from_iter(devices));
}

fn write_counters(risen: &[Risen<'_>], page: &mut Page) {
    page.blank_line();
    for Risen { port, name, rise, per_s, .. } in risen.iter().take(MAX_COUNTERS) {
        let rate = when(*per_s > 0.0, &format!(", {}", device::per_second(*per_s)));
        page.line(PLAIN, &format!("{port} {name} +{}{rate}", count(*rise)));
        page.paragraph(4, device::explanation(name));
    }
    page.more(MAX_COUNTERS, risen.len() as u64, "counter", "--format json");
}

fn write_queue_pairs(all: &[QueuePair], page: &mut Page) {
    let columns = [
        Column::text(heading::WORKER, |qp: &QueuePair| super::traffic::name(&qp.owner.name())),
        Column::text(heading::JOB, |qp: &QueuePair| qp.owner.job.clone().unwrap_or_default()),
        Column::text(heading::DEVICE, |qp: &QueuePair| qp.device.to_string()),
        Column::text(heading::QPN, |qp: &QueuePair| qpn(qp.qpn)),
        Column::text(heading::PEER_QPN, |qp: &QueuePair| known(qp.peer_qpn, qpn)),
        Column::text(heading::STATE, |qp: &QueuePair| qp.state.to_string()),
        Column::text(heading::PROGRESS, device::progress),
    ];
    let listed = Vec::from_iter(all.iter().filter(|qp| !qp.is_for_management()));
    page.table(&columns, &listed[..listed.len().min(MAX_QUEUE_PAIRS)]);
    page.more(MAX_QUEUE_PAIRS, listed.len() as u64, "QP", "--format json");
}
