//! What real fabrics and busy collectors do must not change a verdict.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rocemon_testkit::spraying::Spraying;
use rocemon_testkit::traffic::send;
use rocemon_testkit::wire::two_cpus;
use rustix::thread::sched_setaffinity;
use serde_json::json;

use crate::devices::lab;
use crate::{Route, connection, incident_kinds};

#[test]
#[ignore = "needs root"]
fn sprayed_traffic_is_counted_exactly_and_stays_in_the_kernel() {
    let wire = lab();
    let monitor = Route::TC.start("-i mirror0");
    // A NIC's receive queue stays on one CPU.
    sched_setaffinity(None, &two_cpus()[0]).unwrap();
    let run = Spraying { qps: 4, messages: 1024, depth: 200, loss: 0.0, is_segmented: true }.simulate(1);
    let started = Instant::now();
    let sent = send(&wire, run.packets.into_iter().map(|(_, packet)| packet));
    // On a slow machine the sender pauses, and each of the eight flows may signal a pause of 8 ms.
    let pauses = started.elapsed().as_millis() as u64;

    let report = monitor.report(sent);
    let totals = &report["totals"];
    assert_eq!(
        json!([totals["packets"], totals["messages"], totals["resent_packets"], report["health"]["status"]]),
        json!([sent, run.messages, 0, "healthy"])
    );
    let signals = report["monitor"]["signals"].as_u64().unwrap();
    println!("{signals} signals for {sent} packets in {pauses} ms");
    assert!(signals < sent / 100 + pauses);
}

#[test]
#[ignore = "needs root"]
fn a_process_that_is_stopped_during_a_retransmission_invents_no_timeout() {
    let wire = lab();
    let monitor = Route::XDP.start("-i mirror0");
    let mut link = connection(100);
    let mut sent = send(&wire, link.exchange(10));
    monitor.wait_until("rocemon_frames_total", sent);

    // The gap and its NAK come before the stop, and the retransmission during it.
    let loss = link.loss();
    sent += send(&wire, loss[..3].to_vec());
    monitor.process.signal(Signal::SIGSTOP);
    sent += send(&wire, loss[3..].to_vec());
    // With a clock that had stopped too, this busy time would seem to be a silence before the second loss.
    for _ in 0..300 {
        sent += send(&wire, link.exchange(2));
        std::thread::sleep(Duration::from_millis(1));
    }
    sent += send(&wire, [link.exchange(2), link.loss()].concat());
    monitor.process.signal(Signal::SIGCONT);

    let report = monitor.report(sent);
    assert_eq!(incident_kinds(&report), ["loss", "loss"]);
    let counters = &crate::flow_to(&report, 100)["nic_counters"];
    assert_eq!(counters["estimated"]["local_ack_timeout_err"], 0, "{counters}");
}
