//! A hang is found among any number of flows.

use rocemon::synth::{Packet, op};
use rocemon_engine::model::{DiagnosisKind, Status};
use rocemon_testkit::analysis::analyse;
use rocemon_testkit::capture::Timed;
use rocemon_testkit::fabric::worker;
use rocemon_testkit::training::MS;

const STEP_NS: u64 = 500 * MS;
const HUNG_AT_STEP: u32 = 9;

/// An NCCL ring whose rank `hung` does not join a step. Each QP has had `messages_before` when the capture begins.
fn ring(hosts: u32, qps: u32, hung: u32, messages_before: u32) -> Vec<Timed> {
    let mut frames = Vec::new();
    for step in 0..=HUNG_AT_STEP {
        let (is_there, count) = (|rank| step < HUNG_AT_STEP || rank != hung, messages_before + step);
        let mut time = (u64::from(step + 1) * STEP_NS..).step_by(100);
        for (rank, qp) in (0..hosts).flat_map(|rank| (0..qps).map(move |qp| (rank, qp))) {
            let next = (rank + 1) % hosts;
            let mut write = |[from, to]: [u32; 2], [qpn, own_qpn]: [u32; 2], payload_len: u16| {
                let write = Packet {
                    payload_len,
                    length: payload_len.into(),
                    ..Packet::new(worker(from), worker(to), op::WRITE_ONLY, qpn, count)
                };
                let ack = Packet {
                    msn: (count + 1) & 0xff_ffff,
                    ..Packet::new(worker(to), worker(from), op::ACK, own_qpn, count)
                };
                let source_port = 50_000 + qp as u16;
                frames.extend(
                    [write, ack].map(|it| (time.next().unwrap(), Packet { source_port, ..it }.headers())),
                );
            };
            let [sender_qpn, receiver_qpn] = [0x100 + qp, 0x800 + qp];
            if is_there(next) {
                write([next, rank], [sender_qpn, receiver_qpn], 64);
            }
            if is_there(next) && is_there(rank) {
                write([rank, next], [receiver_qpn, sender_qpn], 4096);
            }
        }
    }
    frames.extend((6..20).map(|second| (second * 1000 * MS, vec![0; 60])));
    frames
}

#[track_caller]
fn assert_hung(frames: Vec<Timed>, rank: u32) {
    let report = analyse(frames);
    let found = Vec::from_iter(report.diagnoses.iter().map(|it| (it.kind, it.workers.join(" "))));
    assert_eq!(found, [(DiagnosisKind::HungRank, worker(rank).to_string())], "{}", report.health.headline);
    assert_eq!(report.health.status, Status::Critical);
}

#[test]
fn in_a_ring_of_128_hosts_with_64_qps_between_neighbours() {
    assert_hung(ring(128, 64, 127, 0), 127);
}

#[test]
fn in_a_ring_of_10_000_hosts() {
    assert_hung(ring(10_000, 1, 9_876, 0), 9_876);
}

#[test]
fn after_24_000_unrelated_flows_have_taken_the_first_slots() {
    let stranger = |number: u32| {
        let packet =
            Packet::new(worker(100 + number % 100), worker(300), op::UC | op::WRITE_ONLY, 2 + number, 0);
        (u64::from(number) * 1000, packet.headers())
    };
    assert_hung((0..24_000).map(stranger).chain(ring(8, 2, 3, 0)).collect(), 3);
}

#[test]
fn in_a_capture_that_joins_just_before_the_counters_wrap() {
    assert_hung(ring(8, 2, 3, (1 << 24) - 3), 3);
}
