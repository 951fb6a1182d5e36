//! Many flows, many holes, large numbers, and jobs of many workers.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rocemon::synth::{Packet, op};
use rocemon_testkit::host;
use rocemon_testkit::traffic::Connection;
use serde_json::{Value, json};

use crate::replay::{capture, list, paced, report};

fn pairs_are(report: &Value, expected: impl Fn(u64) -> Option<u64>) -> bool {
    list(report, "flows")
        .iter()
        .all(|flow| flow["peer_qpn"].as_u64() == expected(flow["qpn"].as_u64().unwrap()))
}

#[test]
fn thousands_of_running_connections_between_two_hosts_are_paired() {
    let mut random = SmallRng::seed_from_u64(3);
    let mut connections: Vec<_> =
        (1..=3000).map(|number| Connection::new(host(1), host(2), 2 * number)).collect();
    connections.iter_mut().for_each(|connection| connection.psn = random.random_range(0..1 << 24));
    let rounds =
        (0..3).flat_map(|_| connections.iter_mut().flat_map(|it| it.exchange(2)).collect::<Vec<_>>());
    assert!(pairs_are(&report(paced(rounds.map(|packet| packet.headers())), &[]), |qpn| Some(qpn ^ 1)));
}

#[test]
fn connections_in_step_are_paired_by_port_or_not_at_all() {
    for has_own_port in [true, false] {
        let packets = (1..=8).flat_map(|number| {
            let mut connection = Connection::new(host(1), host(2), 2 * number);
            connection.psn = 0;
            let source_port = 50_000 + u16::from(has_own_port) * number as u16;
            connection.exchange(3).into_iter().map(move |packet| Packet { source_port, ..packet }.headers())
        });
        assert!(pairs_are(&report(paced(packets), &[]), |qpn| has_own_port.then_some(qpn ^ 1)));
    }
}

#[test]
fn counters_pass_32_bits_and_psns_wrap_many_times_between_ticks() {
    // Each READ takes half a million PSNs, and each WRITE claims 60,000 bytes.
    let mut psn = 0u32;
    let mut packets =
        vec![Packet { payload_len: 4096, ..Packet::new(host(1), host(2), op::WRITE_FIRST, 5, 0xff_fffe) }];
    packets.push(Packet::new(host(1), host(2), op::WRITE_LAST, 5, 0xff_ffff));
    for _ in 0..1000 {
        packets.push(Packet { length: 1 << 31, ..Packet::new(host(1), host(2), op::READ_REQUEST, 5, psn) });
        psn += 1 << 19;
    }
    packets.extend(
        (0..80_000).map(|psn| Packet {
            payload_len: 60_000,
            ..Packet::new(host(1), host(2), op::WRITE_ONLY, 6, psn)
        }),
    );
    let totals = &report(capture(packets.iter().map(|packet| (0, packet.headers()))), &[])["totals"];
    assert_eq!((&totals["incidents"], &totals["goodput_bytes"]), (&json!(0), &json!(4_800_004_096u64)));
}

/// Workers 1 to 5 each WRITE to a server for ten seconds, in rounds that `sends` picks.
fn job(sends: impl Fn(u8, u64) -> bool) -> Value {
    let mut connections: Vec<_> =
        (1..=5).map(|number| Connection::new(host(number), host(100), 2 * u32::from(number))).collect();
    let mut frames = Vec::new();
    for round in 0..100 {
        for (number, connection) in (1..).zip(&mut connections) {
            let packets = if sends(number, round) { connection.exchange(1) } else { Vec::new() };
            frames.extend(packets.iter().map(|packet| (round * 100_000_000, packet.headers())));
        }
    }
    frames.push((10_000_000_000, vec![0; 60]));
    report(capture(frames), &[])
}

#[test]
fn a_worker_that_sends_fewer_messages_is_no_straggler() {
    assert_eq!(job(|worker, round| worker != 3 || round % 4 == 0)["health"]["status"], "healthy");
}

#[test]
fn a_job_that_stops_after_one_worker_has_never_reads_as_healthy() {
    let health = &job(|worker, round| round < if worker == 2 { 40 } else { 50 })["health"];
    assert_eq!((&health["status"], &health["stop"]["first_quiet"]), (&json!("stopped"), &json!("10.0.0.2")));
}

#[test]
fn a_job_whose_workers_end_one_after_another_blames_none() {
    let health = &job(|worker, round| round < 30 + 5 * u64::from(worker))["health"];
    assert_eq!(health["stop"]["first_quiet"], Value::Null, "{health}");
}

#[test]
fn a_job_that_stops_all_at_once_with_nothing_outstanding_has_ended() {
    let health = job(|_, round| round < 50)["health"].to_string();
    assert!(health.contains("with every request acknowledged") && !health.contains("died"), "{health}");
}

#[test]
fn a_verdict_from_just_after_the_table_overflowed_is_uncertain() {
    // A UC gap settles in 50 ms, long before the table is next walked.
    let write = |qpn, psn| Packet::new(host(1), host(2), op::UC | op::WRITE_ONLY, qpn, psn).headers();
    let verdict = |strangers: u32| {
        let flood = (100..100 + strangers).map(|qpn| write(qpn, 0));
        let frames = [write(5, 0)].into_iter().chain(flood).chain((2..200).map(|psn| write(5, psn)));
        let report = report(capture((0..).step_by(1_000_000).zip(frames)), &["--max-flows", "64"]);
        let [incident] = list(&report, "incidents") else { panic!("{}", report["incidents"]) };
        json!([incident["kind"], incident["severity"], incident["uncertain"] == true])
    };
    assert_eq!(verdict(63), json!(["gap", "warning", false]));
    assert_eq!(verdict(64), json!(["gap", "info", true]));
}
