//! One cause for many incidents.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rocemon::synth::{Packet, op};
use rocemon_engine::model::{DiagnosisKind, LinkDirection, Snapshot, WorkerState};
use rocemon_testkit::analysis::analyse;
use rocemon_testkit::fabric::{self, Route, all_to_all, ring, worker};
use rocemon_testkit::process::{json_of, rocemon};
use rocemon_testkit::traffic::Connection;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::replay::{Timed, capture, report};

fn lossy(mut routes: Vec<Route>, is_lossy: impl Fn(&Route) -> bool) -> Vec<Route> {
    routes.iter_mut().filter(|route| is_lossy(route)).for_each(|route| route.losses = 4);
    routes
}

fn timed(frames: impl Iterator<Item = Vec<u8>>) -> impl Iterator<Item = Timed> {
    (0..).step_by(1000).zip(frames)
}

fn frames(routes: &[Route]) -> impl Iterator<Item = Timed> {
    timed(fabric::packets(routes, 20).map(|(_, packet)| packet.headers()))
}

/// Each diagnosis with the numbers of its suspects.
fn diagnoses(snapshot: &Snapshot) -> Vec<(DiagnosisKind, Vec<u32>)> {
    let number = |name: &str| name.rsplit('.').next().unwrap().parse().unwrap();
    snapshot
        .diagnoses
        .iter()
        .map(|it| (it.kind, it.workers.iter().map(|name| number(name)).collect()))
        .collect()
}

#[test]
fn a_lossy_downlink_is_charged_to_its_host_and_not_to_the_senders() {
    let snapshot = analyse(frames(&lossy(all_to_all(8), |route| route.to == 5)));
    assert_eq!(diagnoses(&snapshot), [(DiagnosisKind::LossyLink, vec![5])]);
    let (diagnosis, first) = (&snapshot.diagnoses[0], &snapshot.workers[0]);
    assert_eq!((diagnosis.direction, diagnosis.incidents), (Some(LinkDirection::Downlink), 7 * 8));
    // Each route carries 20 rounds of 8 packets, and 4 more for each of its 8 losses.
    assert_eq!(diagnosis.loss_rate, Some(8.0 / 192.0));
    assert_eq!(snapshot.health.headline, "Loss on the link to 10.1.0.5 (4.2% of packets).");
    assert_eq!((&*first.name, first.suspected_of), ("10.1.0.5", Some(DiagnosisKind::LossyLink)));
    assert!(first.state >= WorkerState::Degraded && first.loss_rate == 0.0 && first.loss_rate_received > 0.0);
}

#[test]
fn two_bad_links_are_two_diagnoses() {
    let mut found =
        diagnoses(&analyse(frames(&lossy(all_to_all(10), |route| route.to == 5 || route.from == 2))));
    found.sort();
    assert_eq!(found, [(DiagnosisKind::LossyLink, vec![2]), (DiagnosisKind::LossyLink, vec![5])]);
}

#[test]
fn the_busiest_host_is_no_suspect_when_all_lose_alike() {
    let busy = |route: Route| {
        if route.from == 3 {
            Route { packets: 80, losses: 10, ..route }
        } else {
            Route { losses: 1, ..route }
        }
    };
    let snapshot = analyse(frames(&Vec::from_iter(all_to_all(6).into_iter().map(busy))));
    assert_eq!(diagnoses(&snapshot), [(DiagnosisKind::LossyPath, vec![])]);
}

#[test]
fn loss_that_falls_at_random_names_no_host() {
    for seed in 0..10 {
        let (mut random, routes) = (SmallRng::seed_from_u64(seed), all_to_all(6));
        let connect =
            |(qpn, route): (u32, &Route)| Connection::new(worker(route.from), worker(route.to), 2 * qpn);
        let mut connections = Vec::from_iter((1..).zip(&routes).map(connect));
        let turn = |turn: usize| {
            let connection = &mut connections[turn % routes.len()];
            let loss = random.random_bool(0.01 * (seed + 1) as f64).then(|| connection.loss());
            connection.exchange(4).into_iter().chain(loss.unwrap_or_default())
        };
        let snapshot = analyse(timed((0..1200).flat_map(turn).map(|packet| packet.headers())));
        assert!(
            snapshot.totals.seq_naks > 3 && snapshot.diagnoses.iter().all(|it| it.workers.is_empty()),
            "seed {seed}"
        );
    }
}

#[test]
fn one_lossy_pair_names_both_ends_and_what_would_decide() {
    let snapshot = analyse(frames(&lossy(ring(8, 2), |route| route.from == 2)));
    assert_eq!(diagnoses(&snapshot), [(DiagnosisKind::LossyLink, vec![3, 2])]);
    assert!(snapshot.diagnoses[0].next_step.contains("second tap"));
}

#[test]
fn clean_qps_between_the_same_hosts_clear_them_and_the_ports_name_the_path() {
    let routes = lossy(ring(6, 4), |route| route.qp == 1);
    let snapshot = analyse(frames(&routes));
    assert_eq!(diagnoses(&snapshot), [(DiagnosisKind::LossyPath, vec![])]);
    let mut expected = Vec::from_iter(routes.iter().filter(|it| it.losses > 0).map(Route::udp_port));
    expected.sort();
    assert_eq!(snapshot.diagnoses[0].udp_source_ports, expected);
}

#[test]
fn a_tap_that_shows_next_hops_names_the_spine() {
    let routes = lossy(ring(6, 4), |route| route.qp == 1);
    let by_spine = |(index, packet): (usize, Packet)| {
        [&[2, 0, 0xaa, 0, 0, routes[index].qp as u8], &packet.headers()[6..]].concat()
    };
    let snapshot = analyse(timed(fabric::packets(&routes, 20).map(by_spine)));
    assert_eq!(diagnoses(&snapshot), [(DiagnosisKind::LossyPath, vec![])]);
    assert_eq!(snapshot.diagnoses[0].next_hop.unwrap().to_string(), "02:00:aa:00:00:01");
}

#[test]
fn a_label_that_the_troubled_senders_share_is_named_in_their_place() {
    let file = capture(frames(&lossy(all_to_all(9), |route| route.from / 3 == 1 && route.to / 3 != 1)));
    let (workers, line) = (NamedTempFile::new().unwrap(), |it| {
        format!("{} gpu-{it} leaf={} rail={}\n", worker(it), it / 3, it % 3)
    });
    std::fs::write(&workers, String::from_iter((0..9).map(line))).unwrap();
    let diagnoses = &report(&file, &["--workers", workers.path().to_str().unwrap()])["diagnoses"];
    let first =
        json!([diagnoses[0]["label"], diagnoses[0]["direction"], diagnoses[0]["workers"], diagnoses[1]]);
    assert_eq!(first, json!([{ "name": "leaf", "value": "1" }, "uplink", [], null]));
}

#[test]
fn what_the_mirror_drops_is_no_evidence() {
    let routes = all_to_all(4);
    let is_mirrored = |(index, packet): &(usize, Packet)| {
        routes[*index].to != 2 || packet.psn.get() % 8 != 3 || packet.opcode == op::ACK
    };
    let snapshot =
        analyse(timed(fabric::packets(&routes, 20).filter(is_mirrored).map(|(_, packet)| packet.headers())));
    assert!(
        snapshot.capture.missed_psns > 30 && snapshot.diagnoses.is_empty(),
        "{}",
        snapshot.health.headline
    );
}

#[test]
fn a_host_that_stops_answering_is_unreachable() {
    let mut connections = [1, 2, 3].map(|from| Connection::new(worker(from), worker(0), 2 * from));
    let mut frames =
        Vec::from_iter(timed(connections.iter_mut().flat_map(|it| it.exchange(4)).map(|it| it.headers())));
    for attempt in 1..8 {
        for connection in &mut connections {
            frames.push((attempt * 500_000_000, connection.write().headers()));
            connection.psn -= 1;
        }
    }
    assert_eq!(diagnoses(&analyse(frames)), [(DiagnosisKind::Unreachable, vec![0])]);
}

#[test]
fn marks_name_a_receiver_only_where_they_gather() {
    let routes = all_to_all(6);
    let marked = |is_marked: fn(&Route) -> bool| {
        let mark = |(index, packet): (usize, Packet)| {
            let mark = u8::from(
                is_marked(&routes[index]) && packet.psn.get().is_multiple_of(4) && packet.opcode != op::ACK,
            );
            Packet { tos: packet.tos | mark, ..packet }.headers()
        };
        diagnoses(&analyse(timed(fabric::packets(&routes, 20).map(mark))))
    };
    assert_eq!(marked(|route| route.to == 4), [(DiagnosisKind::Congestion, vec![4])]);
    assert_eq!(marked(|_| true), []);
}

#[test]
fn the_diagnosis_reaches_the_text_report_events_hooks_and_why() {
    let file = capture(frames(&lossy(all_to_all(5), |route| route.from == 1)));
    let (folder, summary) = (tempfile::tempdir().unwrap(), "Loss on the link from 10.1.0.1");
    let mut replay = rocemon();
    replay.current_dir(&folder).arg("replay").arg(file.path());
    let output = replay
        .args(["--events", "events", "--on-alert", "echo \"$ROCEMON_DIAGNOSIS\" >> told"])
        .output()
        .unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.starts_with(summary) && text.contains("\nNext step") && text.contains(" LOSS"), "{text}");
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    assert!(read("told").contains(summary));
    let last: Value = serde_json::from_str(read("events").lines().last().unwrap()).unwrap();
    assert_eq!(last["diagnosis"]["workers"], json!(["10.1.0.1"]));
    for source in [file.path(), &folder.path().join("events")] {
        let why = json_of(rocemon().args(["why", "--format", "json", "--host", "10.1.0.1"]).arg(source));
        assert_eq!(why["diagnoses"][0]["workers"], json!(["10.1.0.1"]));
    }
}

#[test]
fn the_time_paused_runs_from_each_pause_to_its_resume() {
    let pfc = |quanta: u8| {
        let header = [1, 0x80, 0xc2, 0, 0, 1, 2, 0, 0, 0, 0, 9, 0x88, 8, 1, 1, 0, 1 << 3];
        [&header[..], &[0; 6], &[quanta; 2], &[0; 34]].concat()
    };
    // The last pause runs out by itself.
    let frames = [(0, 255), (100, 255), (300, 0), (9000, 255), (9200, 0), (20_000, 255), (90_000, 0)];
    let pauses = analyse(frames.map(|(micros, quanta)| (micros * 1000, pfc(quanta)))).congestion.pauses;
    assert_eq!((pauses[0].pauses, pauses[0].paused_s), (4, 500e-6));
}
