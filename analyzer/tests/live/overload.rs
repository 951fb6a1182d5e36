//! Under contention and floods, counts stay exact and whatever is given up is reported.

use std::net::IpAddr;
use std::sync::Barrier;

use nix::sys::signal::Signal;
use rocemon::synth::{Packet, op};
use rocemon_testkit::host;
use rocemon_testkit::monitor::Monitor;
use rocemon_testkit::traffic::{Connection, send, send_frame};
use rocemon_testkit::wire::{RawSocket, two_cpus};
use rustix::thread::sched_setaffinity;
use serde_json::Value;

use crate::devices::lab;
use crate::{Route, connection, flow_to, incident_kinds};

const EACH: u32 = 20_000;
const TABLE: u32 = 512;
const ESTABLISHED: u32 = 16;

/// Sends both lists at once, each from a CPU of its own. Under tc the probe runs on the sender's CPU.
fn from_two_cpus(lists: [Vec<Packet>; 2]) -> Value {
    let wire = lab();
    let monitor = Route::TC.start("-i mirror0");
    // The flow is there first: a CPU stopped while adding it would leave the other's packet untracked.
    let first = Packet { ip_id: u16::MAX, ..Packet::new(host(1), host(2), op::CNP, 100, 0) };
    send_frame(&wire, &first.frame());
    let start = Barrier::new(2);
    std::thread::scope(|scope| {
        for (packets, cpu) in lists.iter().zip(two_cpus()) {
            let start = &start;
            scope.spawn(move || {
                sched_setaffinity(None, &cpu).unwrap();
                let wire = RawSocket::open("switch0").unwrap();
                let frames: Vec<Vec<u8>> = packets.iter().map(Packet::frame).collect();
                start.wait();
                frames.iter().for_each(|frame| send_frame(&wire, frame));
            });
        }
    });
    let report = monitor.report(2 * u64::from(EACH) + 1);
    let bytes: usize = lists.iter().flatten().chain([&first]).map(|packet| packet.wire_len() - 14).sum();
    let (totals, flow) = (&report["totals"], flow_to(&report, 100));
    assert_eq!([&totals["packets"], &flow["packets"]], [2 * EACH + 1; 2], "{}", report["monitor"]);
    assert_eq!([&totals["bytes"], &flow["bytes"]], [bytes; 2]);
    assert_eq!(totals["flows"], 1);
    report
}

#[test]
#[ignore = "needs root"]
fn data_on_one_cpu_and_cnps_on_another_give_exact_counts_and_no_incident() {
    let mut link = connection(100);
    let cnp = |number| Packet { ip_id: number as u16, ..Packet::new(host(1), host(2), op::CNP, 100, 0) };
    let report = from_two_cpus([(0..EACH).map(|_| link.write()).collect(), (0..EACH).map(cnp).collect()]);
    assert_eq!(incident_kinds(&report), [""; 0]);
}

#[test]
#[ignore = "needs root"]
fn data_on_two_cpus_gives_exact_counts() {
    let mut link = connection(100);
    let (even, odd) = (0..EACH).map(|_| (link.write(), link.write())).unzip();
    from_two_cpus([even, odd]);
}

/// Established connections go on through a flood of `flood(0..count)`, and each then loses a packet.
fn survive(count: u32, flood: impl Fn(u32) -> Packet) -> Value {
    const ROUNDS: u32 = 20;
    let wire = lab();
    let monitor = Route::XDP.start(&format!("-i mirror0 --max-flows {TABLE}"));
    let mut links: Vec<Connection> = (0..ESTABLISHED).map(|number| connection(100 + 2 * number)).collect();
    let mut sent = 0;
    for round in 0..ROUNDS {
        sent += send(&wire, links.iter_mut().flat_map(|link| link.exchange(4)));
        sent += send(&wire, (round * count / ROUNDS..(round + 1) * count / ROUNDS).map(&flood));
    }
    // The losses come once the flood's signals are read, so that the ring has room for theirs.
    monitor.wait_until("rocemon_frames_total", sent);
    sent += send(&wire, links.iter_mut().flat_map(Connection::loss));

    let report = monitor.report(sent);
    assert_eq!(report["totals"]["packets"], sent);
    assert_eq!(incident_kinds(&report), ["loss"; ESTABLISHED as usize]);
    for link in links {
        let flow = flow_to(&report, link.qpn);
        assert_eq!([&flow["packets"], &flow["peer_qpn"]], [4 * ROUNDS + 3, link.qpn + 1]);
    }
    let monitor = &report["monitor"];
    assert!(monitor["flows_tracked"].as_u64() <= monitor["flow_capacity"].as_u64(), "{monitor}");
    report
}

fn assert_overflow_is_reported(report: &Value) {
    assert_ne!(report["monitor"]["untracked_packets"], 0);
    let findings = report["health"]["findings"].as_array().unwrap();
    assert!(findings.iter().any(|finding| finding["topic"] == "monitor"), "{}", report["health"]);
}

#[test]
#[ignore = "needs root"]
fn ten_times_more_flows_than_the_table_holds_leave_the_established_ones_tracked() {
    let client = |number: u32| IpAddr::from([10, 1, (number >> 8) as u8, number as u8]);
    let report =
        survive(10 * TABLE, |number| Connection::new(client(number), host(3), 1000 + number).write());
    assert_overflow_is_reported(&report);
}

#[test]
#[ignore = "needs root"]
fn made_up_qpns_between_the_same_hosts_leave_the_established_ones_tracked() {
    let report = survive(10 * TABLE, |number| {
        let mut link = connection(0x1_0000 + 2 * number);
        if number % 2 == 0 { link.write() } else { link.ack() }
    });
    assert_overflow_is_reported(&report);
}

#[test]
#[ignore = "needs root"]
fn a_flood_of_connection_requests_is_bounded_and_says_so() {
    const REQUESTS: u32 = 40 * TABLE;
    let report = survive(REQUESTS, |number| connection(0x1_0000 + 2 * number).open()[0].clone());
    assert!(report["connections"].as_array().unwrap().len() < REQUESTS as usize);
    let lost = ["connections_dropped", "signals_dropped"].map(|it| report["monitor"][it].as_u64().unwrap());
    assert_ne!(lost, [0, 0]);
}

#[test]
#[ignore = "needs root"]
fn verdicts_from_when_the_ring_overflowed_say_so() {
    let wire = lab();
    let monitor = Monitor::run(
        Monitor::command("-i mirror0").env("ROCEMON_KERNEL_LACKS", "ring-space"),
        "listening on",
    );
    let mut link = connection(10);
    monitor.process.signal(Signal::SIGSTOP);
    let sent = send(&wire, (0..400).flat_map(|_| [link.exchange(1), link.loss()].concat()));
    monitor.process.signal(Signal::SIGCONT);

    let report = monitor.report(sent);
    assert!(report["monitor"]["signals_dropped"].as_u64() > Some(0));
    assert_eq!(report["totals"]["seq_naks"], 400);
    let last = report["incidents"].as_array().unwrap().last().unwrap();
    assert_eq!(last["uncertain"], true);
}

#[test]
#[ignore = "needs root"]
fn when_most_signals_are_dropped_the_totals_stay_exact_and_the_lossy_link_is_named() {
    const ROUNDS: u32 = 100;
    let wire = lab();
    let monitor = Monitor::run(
        Monitor::command("-i mirror0").env("ROCEMON_KERNEL_LACKS", "ring-space"),
        "listening on",
    );
    let link = |(from, to): (u8, u8)| Connection::new(host(from), host(to), 2 * u32::from(from * 16 + to));
    let mut lossy = [(1, 11), (1, 12), (1, 13)].map(link);
    let mut healthy = [(2, 11), (3, 12), (4, 13)].map(link);
    let mut sent = send(&wire, lossy.iter_mut().chain(&mut healthy).flat_map(|link| link.exchange(4)));
    monitor.wait_until("rocemon_frames_total", sent);
    monitor.process.signal(Signal::SIGSTOP);
    for _ in 0..ROUNDS {
        sent += send(&wire, lossy.iter_mut().flat_map(|link| [link.loss(), link.exchange(4)].concat()));
        sent += send(&wire, healthy.iter_mut().flat_map(|link| link.exchange(7)));
    }
    monitor.process.signal(Signal::SIGCONT);

    let report = monitor.report(sent);
    let [taken, dropped] = ["signals", "signals_dropped"].map(|it| report["monitor"][it].as_u64().unwrap());
    assert!(dropped > taken, "{}", report["monitor"]);
    assert_eq!([&report["totals"]["packets"], &report["totals"]["seq_naks"]], [sent, 3 * u64::from(ROUNDS)]);
    let diagnoses = report["diagnoses"].as_array().unwrap();
    let named = Vec::from_iter(diagnoses.iter().map(|it| (it["kind"].clone(), it["workers"].clone())));
    assert_eq!(named, [("lossy-link".into(), [host(1).to_string()].into())], "{diagnoses:?}");
}
