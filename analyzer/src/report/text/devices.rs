//! The tables of endpoint mode: ports, the counters that rose, and QPs.

use crate::model::{Device, QueuePair, Snapshot, Topic};
use crate::text::page::{PLAIN, Page, left, right};
use crate::text::{bytes, count, known, qpn, when};
use crate::wording::device::{self, Risen};
use crate::wording::{findings_on, heading};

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
        left(heading::PORT, |it: &Device| it.port_name().to_string()),
        left(heading::STATE, |it: &Device| device::state(it).to_owned()),
        right(heading::BYTES, |it: &Device| known(it.sent.bytes, bytes)),
        right(heading::RATE, |it: &Device| device::rate(it.sent)),
        right(heading::RX_BYTES, |it: &Device| known(it.received.bytes, bytes)),
        right(heading::RX_RATE, |it: &Device| device::rate(it.received)),
        right(heading::QPS, |it: &Device| known(it.queue_pairs, count)),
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
        left(heading::WORKER, |qp: &QueuePair| super::traffic::name(&qp.owner.name())),
        left(heading::JOB, |qp: &QueuePair| qp.owner.job.clone().unwrap_or_default()),
        left(heading::DEVICE, |qp: &QueuePair| qp.device.to_string()),
        left(heading::QPN, |qp: &QueuePair| qpn(qp.qpn)),
        left(heading::PEER_QPN, |qp: &QueuePair| known(qp.peer_qpn, qpn)),
        left(heading::STATE, |qp: &QueuePair| qp.state.to_string()),
        left(heading::PROGRESS, device::progress),
    ];
    let listed = Vec::from_iter(all.iter().filter(|qp| !qp.is_for_management()));
    page.table(&columns, &listed[..listed.len().min(MAX_QUEUE_PAIRS)]);
    page.more(MAX_QUEUE_PAIRS, listed.len() as u64, "QP", "--format json");
}
