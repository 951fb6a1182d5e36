//! Faults that look like others: pauses, a traffic class, a pulled cable, and fabrics past the limits of a report.

use rocemon::synth::{Packet, op};
use rocemon_engine::model::{ConnectionState, DiagnosisKind, Snapshot, Status};
use rocemon_testkit::analysis::analyse;
use rocemon_testkit::capture::Timed;
use rocemon_testkit::fabric::{self, Route, all_to_all, worker};
use rocemon_testkit::traffic::Connection;
use rocemon_testkit::training::MS;
use rocemon_testkit::{host, tunnel};

use crate::replay::{assert_engines_agree, capture, report};

fn diagnoses(report: &Snapshot) -> Vec<(DiagnosisKind, String)> {
    report.diagnoses.iter().map(|it| (it.kind, it.workers.join(" "))).collect()
}

fn sorted(mut frames: Vec<Timed>) -> Vec<Timed> {
    frames.sort_by_key(|&(time, _)| time);
    frames
}

/// Host 1 writes to host 2 every 10 ms, and each has a MAC of its own.
fn writes(connection: &mut Connection, milliseconds: u64) -> Vec<Timed> {
    let exchange = |time| (time..).step_by(1000).zip(connection.exchange(2));
    (0..milliseconds * MS)
        .step_by(10 * MS as usize)
        .flat_map(exchange)
        .map(|(time, it)| (time, with_mac(&it)))
        .collect()
}

fn with_mac(packet: &Packet) -> Vec<u8> {
    let mut frame = packet.headers();
    frame[6..12].copy_from_slice(&[2, 0, 0, 0, 0, if packet.src == host(1) { 1 } else { 2 }]);
    frame
}

/// From host 2, for priority 3.
fn pfc(quanta: u8) -> Vec<u8> {
    let header = [1, 0x80, 0xc2, 0, 0, 1, 2, 0, 0, 0, 0, 2, 0x88, 8, 1, 1, 0, 1 << 3];
    [&header[..], &[0; 6], &[quanta; 2], &[0; 34]].concat()
}

#[test]
fn a_receiver_is_named_by_the_time_that_it_pauses_and_not_by_its_frames() {
    let pausing = |micros: u64| {
        let mut frames = writes(&mut Connection::new(host(1), host(2), 10), 3000);
        frames.extend(
            (0..3000).flat_map(|at| [(at * MS + 5000, pfc(255)), (at * MS + 5000 + micros * 1000, pfc(0))]),
        );
        analyse(sorted(frames))
    };
    let often = pausing(220);
    assert_eq!(diagnoses(&often), [(DiagnosisKind::Pause, "10.0.0.2".to_owned())]);
    assert!((0.21..0.23).contains(&often.diagnoses[0].cost_share.unwrap()), "{}", often.health.headline);
    assert_eq!(pausing(5).health.status, Status::Healthy);
}

#[test]
fn a_host_that_holds_its_link_paused_is_not_unreachable() {
    let mut connection = Connection::new(host(1), host(2), 10);
    let mut frames = writes(&mut connection, 500);
    frames.extend((500 * MS..2500 * MS).step_by(300_000).map(|time| (time, pfc(255))));
    let retry = connection.write();
    frames.extend((2..10).map(|number| {
        (number * 268 * MS, with_mac(&Packet { ip_id: 9000 + number as u16, ..retry.clone() }))
    }));
    let report = analyse(sorted(frames));
    assert_eq!(diagnoses(&report), [(DiagnosisKind::Pause, "10.0.0.2".to_owned())]);
    assert!(report.incidents.iter().all(|it| !it.sentences.summary.contains("sent nothing")));
}

#[test]
fn loss_that_follows_a_dscp_blames_no_host() {
    let in_class = |route: &Route| [*route, Route { qp: 1, losses: 4, ..*route }];
    let routes = Vec::from_iter(all_to_all(4).iter().flat_map(in_class));
    let frame = |(index, packet): (usize, Packet)| {
        Packet { tos: if routes[index].qp == 1 { 2 } else { 106 }, ..packet }.headers()
    };
    let report = analyse((0..).step_by(1000).zip(fabric::packets(&routes, 20).map(frame)));
    assert_eq!(diagnoses(&report), [(DiagnosisKind::LossyClass, String::new())]);
    assert_eq!(report.diagnoses[0].dscp, Some(0));
}

#[test]
fn a_host_that_is_asked_for_in_vain_is_unreachable() {
    let asked_at = |seconds: [u64; 3]| {
        let request = [
            &[0xff; 12][..],
            &[8, 6, 0, 1, 8, 0, 6, 4, 0, 1],
            &[2; 6],
            &[10, 0, 0, 1],
            &[0; 6],
            &[10, 0, 0, 2],
        ]
        .concat();
        let mut frames = writes(&mut Connection::new(host(1), host(2), 10), 2000);
        frames.extend(seconds.map(|second| (second * 1000 * MS, request.clone())));
        diagnoses(&analyse(frames))
    };
    assert_eq!(asked_at([5, 6, 7]), [(DiagnosisKind::Unreachable, "10.0.0.2".to_owned())]);
    // The tap need not see the replies.
    assert_eq!(asked_at([5, 35, 65]), []);
}

#[test]
fn a_host_past_the_limit_of_listed_workers_is_named() {
    const HOSTS: u32 = 20_000;
    let mut routes =
        Vec::from_iter((0..HOSTS).step_by(2).map(|from| Route { packets: 1, ..Route::new(from, from + 1) }));
    routes.extend((1..6).map(|peer| Route { losses: 10, ..Route::new(HOSTS - 10 * peer, HOSTS - 1) }));
    let report =
        analyse((0..).step_by(100).zip(fabric::packets(&routes, 4).map(|(_, packet)| packet.headers())));
    assert_eq!(diagnoses(&report), [(DiagnosisKind::LossyLink, worker(HOSTS - 1).to_string())]);
    assert!(report.health.findings.iter().any(|it| it.text.contains("its limit on workers")));
}

#[test]
fn one_qp_that_expires_and_returns_is_not_many_on_one_port() {
    let mut connection = Connection::new(host(1), host(2), 10);
    // Flows expire in a replay only once the table is half full, so others keep it so.
    let others = |round: u64| {
        (0..9).map(move |qpn| Packet::new(host(3), host(4), op::UD_SEND, 100 + qpn, round as u32))
    };
    let mut frames = Vec::new();
    for second in 0..60 {
        let own = if second % 6 == 0 { connection.exchange(2) } else { Vec::new() };
        let packets =
            own.into_iter().chain(others(second).map(|it| Packet { source_port: it.qpn.get() as u16, ..it }));
        frames.extend(packets.map(|it| (second * 1000 * MS, it.headers())));
    }
    let report = report(capture(frames), &["--max-flows", "16", "--flow-expiry", "2s"]);
    assert!(report["monitor"]["flows_expired"].as_u64() > Some(10), "{}", report["monitor"]);
    assert!(!report["health"].to_string().contains("QPs"), "{}", report["health"]);
}

/// Two hosts swap one QPN each in messages of this form, write, and close the socket.
fn set_up_over_tcp(message: fn(u32) -> String) -> Vec<Timed> {
    let segment = |ends, [from, to]: [u16; 2], flags: u8, text: &str| {
        let header =
            [&from.to_be_bytes()[..], &to.to_be_bytes(), &[0; 8], &[5 << 4, flags], &[0; 6]].concat();
        tunnel::ip(ends, 6, &[&header, text.as_bytes()])
    };
    let (there, back) = ((host(1), host(2)), (host(2), host(1)));
    let set_up = [
        segment(there, [40_000, 18_515], 0x18, &message(11)),
        segment(back, [18_515, 40_000], 0x18, &message(10)),
    ];
    let traffic = Connection::new(host(1), host(2), 10).exchange(4).into_iter().map(|it| it.headers());
    let frames = set_up.into_iter().chain(traffic).chain([segment(there, [40_000, 18_515], 0x11, "")]);
    (0..).step_by(MS as usize).zip(frames).collect()
}

fn perftest(qpn: u32) -> String {
    format!("{:0<107}\0", format!("0000:0001:{qpn:06x}:000001:"))
}

#[test]
fn perftests_qps_end_with_its_socket_and_pingpongs_outlive_theirs() {
    let state = |message| analyse(set_up_over_tcp(message)).connections[0].state;
    assert_eq!(state(perftest), ConnectionState::Closed);
    assert_eq!(state(|qpn| format!("0000:{qpn:06x}:000001:{:032}\0", 0)), ConnectionState::Established);
}

#[test]
#[ignore = "needs root"]
fn the_probe_passes_up_the_end_of_a_socket() {
    assert_engines_agree(capture(set_up_over_tcp(perftest)), &[], "");
}
