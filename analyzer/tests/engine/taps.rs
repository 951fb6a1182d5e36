//! Several taps on one path.

use std::path::Path;

use rocemon::synth::{Packet, op};
use rocemon_testkit::process::{json_of, rocemon};
use rocemon_testkit::traffic::Connection;
use rocemon_testkit::{host, tunnel};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::replay::{Timed, assert_engines_agree, capture, list, report};

/// From one tap to the next.
const DELAY_NS: u64 = 20_000;

/// A packet, when it passes the first tap on its way, and how many taps it gets past.
type Sent = (u64, Packet, u8);

/// A round each 20 ms, of which every tenth loses a packet once that has passed `taps` taps.
fn traffic(rounds: u64, taps: u8) -> Vec<Sent> {
    let (mut connection, mut sent) = (Connection::new(host(1), host(2), 100), Vec::new());
    for round in 0..rounds {
        let mut packets = Vec::from_iter(connection.exchange(8).into_iter().map(|packet| (packet, u8::MAX)));
        if round % 10 == 5 {
            let mut reach = std::iter::once(taps).chain(std::iter::repeat(u8::MAX));
            packets.extend(connection.loss_after_tap().into_iter().zip(&mut reach));
        }
        let times = (0..).map(|number| round * 20_000_000 + number * 100_000);
        sent.extend(times.zip(packets).map(|(time, (packet, reach))| (time, packet, reach)));
    }
    sent
}

/// What the tap at `position` sees, of `count` routers from host 1 to host 2.
fn seen_at(sent: &[Sent], position: u8, count: u8) -> Vec<Timed> {
    let see = |(time, packet, reach): &Sent| {
        let hops = if packet.src == host(1) { position } else { count - 1 - position };
        (hops < *reach)
            .then(|| (time + u64::from(hops) * DELAY_NS, Packet { ttl: 64 - hops, ..packet.clone() }.frame()))
    };
    sent.iter().filter_map(see).collect()
}

fn clocked(frames: Vec<Timed>, offset_ns: u64, drift_ppm: u64) -> Vec<Timed> {
    frames.into_iter().map(|(time, frame)| (time + offset_ns + time * drift_ppm / 1_000_000, frame)).collect()
}

fn save(files: &[(&str, &[Timed])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, frames) in files {
        std::fs::copy(capture(frames.to_vec()), folder.path().join(name)).unwrap();
    }
    folder
}

fn replay(folder: impl AsRef<Path>, arguments: &str) -> Value {
    json_of(rocemon().current_dir(&folder).args(["replay", "--format", "json"]).args(arguments.split(' ')))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn two_taps_with_clocks_seconds_apart_place_the_loss_and_count_each_packet_once() {
    let sent = traffic(200, 1);
    let [leaf, spine] = [seen_at(&sent, 0, 2), clocked(seen_at(&sent, 1, 2), 9_000_000_000, 30)];
    let folder = save(&[("leaf", &leaf), ("spine", &spine)]);
    for (order, sign) in [("leaf spine", 1.0), ("spine leaf", -1.0)] {
        let report = replay(&folder, order);
        let totals = ["packets", "frames", "incidents"].map(|name| report["totals"][name].clone());
        assert_eq!(totals, [sent.len(), leaf.len() + spine.len(), 20].map(Value::from));
        assert_eq!(report["diagnoses"][0]["between"], json!(["leaf", "spine"]));
        assert!(list(&report, "incidents").iter().all(|it| it["between"] == json!(["leaf", "spine"])));
        let tap = &report["taps"][1];
        assert!((number(&tap["clock_offset_s"]) - sign * 9.0).abs() < 1e-5, "{tap}");
        assert!((number(&tap["clock_drift_ppm"]) - sign * 30.0).abs() < 1.0, "{tap}");
        let segment = list(&report, "segments").iter().find(|it| it["between"][0] == "leaf").unwrap();
        assert_eq!((&segment["packets"], &segment["lost"]), (&json!(200 * 8 + 20 * 4), &json!(20)));
        assert!((number(&segment["delay_s"]) - 20e-6).abs() < 2e-6, "{segment}");
    }
}

#[test]
fn an_incident_of_two_taps_with_different_clocks_is_extracted_with_each_packet_once() {
    let sent = traffic(50, 1);
    let folder =
        save(&[("leaf", &seen_at(&sent, 0, 2)), ("spine", &clocked(seen_at(&sent, 1, 2), 9_000_000_000, 0))]);
    for taps in [["leaf", "spine"], ["spine", "leaf"]] {
        let mut extract = rocemon();
        extract.current_dir(&folder).arg("extract").args(taps).args(["--incident=3", "-w", "out"]);
        assert!(extract.output().unwrap().status.success());
        let (whole, part) = (replay(&folder, &taps.join(" ")), replay(&folder, "out"));
        assert_eq!(part["totals"]["frames"], sent.len());
        for field in ["time", "psn", "frame"] {
            assert_eq!(part["incidents"][2][field], whole["incidents"][2][field]);
        }
    }
}

#[test]
fn loss_outside_the_taps_leaves_one_host_to_suspect() {
    for (reach, suspect, direction) in [(0, "10.0.0.1", "uplink"), (2, "10.0.0.2", "downlink")] {
        let sent = traffic(50, reach);
        let report = replay(save(&[("a", &seen_at(&sent, 0, 2)), ("b", &seen_at(&sent, 1, 2))]), "a b");
        let first = &report["diagnoses"][0];
        assert_eq!(
            json!([first["workers"], first["direction"], first["between"]]),
            json!([[suspect], direction, null])
        );
    }
}

#[test]
fn a_lossy_mirror_does_not_outvote_the_fault() {
    let sent = traffic(100, 2);
    let [a, b, c] = [0, 1, 2].map(|position| seen_at(&sent, position, 3));
    let b = Vec::from_iter((0..).zip(b).filter(|(number, _)| number % 11 != 0).map(|(_, frame)| frame));
    let report = replay(save(&[("a", &a), ("b", &b), ("c", &c)]), "a b c");
    assert_eq!(report["diagnoses"][0]["between"], json!(["b", "c"]));
}

#[test]
fn packets_that_only_a_mirror_lost_are_missing_and_not_lost() {
    let sent = traffic(5, 0);
    let (a, mut b) = (seen_at(&sent, 0, 2), seen_at(&sent, 1, 2));
    b.drain(10..14);
    let report = replay(save(&[("a", &a), ("b", &b)]), "a b");
    let segment = &report["segments"][0];
    assert_eq!(
        json!([report["health"]["status"], segment["missing"], segment["lost"]]),
        json!(["healthy", 4, 0])
    );
}

#[test]
fn uc_packets_that_the_second_tap_lacks_are_a_gap_between_the_two() {
    let packet = |psn| Packet {
        ip_id: psn as u16 + 1,
        ..Packet::new(host(1), host(2), op::UC | op::WRITE_ONLY, 7, psn)
    };
    let sent = Vec::from_iter(
        (0..100).map(|psn| (u64::from(psn) * 100_000, packet(psn), 2 - u8::from(psn / 3 == 10))),
    );
    let report = replay(save(&[("a", &seen_at(&sent, 0, 2)), ("b", &seen_at(&sent, 1, 2))]), "b a");
    let [gap] = list(&report, "incidents") else { panic!("{}", report["incidents"]) };
    assert_eq!(
        json!([gap["kind"], gap["psn"], gap["missing"], gap["between"]]),
        json!(["gap", 30, 3, ["a", "b"]])
    );
    assert!(report["diagnoses"][0]["next_step"].as_str().unwrap().contains("mirror may have dropped"));
}

#[test]
fn rotated_files_and_the_halves_of_a_tap_are_one_tap() {
    // With no IP IDs, the second file starts with packets that the first ends with.
    let mut connection = Connection::new(host(1), host(2), 100);
    let packets = connection.exchange(200);
    let again = packets[160..200].iter().cloned();
    let all = packets[..200].iter().cloned().chain(again).chain(connection.exchange(200));
    let frames =
        Vec::from_iter((0..).step_by(1000).zip(all.map(|packet| Packet { ip_id: 0, ..packet }.frame())));
    let (out, back): (Vec<_>, Vec<_>) = frames.iter().cloned().partition(|(_, frame)| frame[29] == 1);
    let folder = save(&[
        ("all", &frames),
        ("1", &frames[..200]),
        ("2", &frames[200..]),
        ("out", &out),
        ("back", &back),
    ]);
    let [all, rotated, halves] = ["all", "2 1", "out back"].map(|files| replay(&folder, files));
    assert_eq!(json!([rotated["taps"], halves["taps"]]), json!([[], []]));
    assert_eq!((&halves["totals"], &rotated["totals"]["messages"]), (&all["totals"], &json!(400)));
}

#[test]
fn the_rotated_files_of_each_tap_are_grouped_by_their_names_or_by_the_flag() {
    let sent = traffic(100, 1);
    let [leaf, spine] = [seen_at(&sent, 0, 2), clocked(seen_at(&sent, 1, 2), 2_000_000_000, 0)];
    let folder =
        save(&[("l0", &leaf[..300]), ("l1", &leaf[300..]), ("s0", &spine[..600]), ("s1", &spine[600..])]);
    for (arguments, names) in
        [("l0 l1 s0 s1", ["l0", "s0"]), ("--tap leaf=l0 l1 --tap spine=s1 --tap spine=s0", ["leaf", "spine"])]
    {
        let report = replay(&folder, arguments);
        assert_eq!(
            (&report["totals"]["packets"], &report["totals"]["incidents"]),
            (&json!(sent.len()), &json!(10))
        );
        assert_eq!(report["diagnoses"][0]["between"], json!(names));
    }
    for (arguments, advice) in
        [(["--tap", "l0"], "starts with a name"), (["--tap", "a=-"], "save it to a file")]
    {
        let output = rocemon().current_dir(&folder).arg("replay").args(arguments).output().unwrap();
        assert!(output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains(advice));
    }
}

#[test]
fn a_flow_goes_on_at_another_tap_when_its_own_ends() {
    let sent = Vec::from_iter(traffic(100, u8::MAX).into_iter().take(5 * 9));
    let (a, b) = (seen_at(&sent, 0, 2), seen_at(&sent, 1, 2));
    let report = replay(save(&[("a", &a[..31]), ("b", &b[15..])]), "a b");
    assert_eq!(
        json!([report["totals"]["packets"], report["totals"]["messages"], report["totals"]["incidents"]]),
        json!([45, 40, 0])
    );
}

/// Two switches mirror to one collector.
fn two_sessions(reach: u8) -> tempfile::NamedTempFile {
    let sent = traffic(50, reach);
    let session = |position: u8| {
        let wrap = move |(sequence, (time, frame)): (u32, Timed)| {
            (time, tunnel::erspan2((host(200 + position), host(99)), 7, sequence, &frame))
        };
        (0..).zip(seen_at(&sent, position, 2)).map(wrap)
    };
    let mut frames = Vec::from_iter(session(0).chain(session(1)));
    frames.sort();
    capture(frames)
}

#[test]
fn erspan_sessions_in_one_capture_place_each_loss() {
    let report = report(two_sessions(1), &[]);
    assert_eq!(
        report["diagnoses"][0]["between"],
        json!(["ERSPAN 7 from 10.0.0.200", "ERSPAN 7 from 10.0.0.201"])
    );
    assert_eq!(report["segments"][0]["lost"], 5);
    for (reach, suspect) in [(0, "10.0.0.1"), (2, "10.0.0.2")] {
        assert_eq!(
            crate::replay::report(two_sessions(reach), &[])["diagnoses"][0]["workers"],
            json!([suspect])
        );
    }
}

#[test]
#[ignore = "needs root"]
fn the_probe_places_losses_as_replay_does() {
    assert_engines_agree(two_sessions(1), &[], "");
}
