//! One verdict from captures that several collectors have stored. Each `holds_*` takes any store.

use std::net::IpAddr;

use rocemon::synth::Packet;
use rocemon_testkit::capture::{EPOCH_NS, capture};
use rocemon_testkit::fabric::{self, worker};
use rocemon_testkit::host;
use rocemon_testkit::process::{json_of, rocemon};
use rocemon_testkit::storage::{Commands, Fate, Queue};
use rocemon_testkit::training::{self, MS, Training};
use serde_json::{Value, json};

use crate::succeed;

type Packets = Vec<(u64, Packet)>;

/// The ring's ranks, two for each collector.
const LEAVES: [(&str, [u8; 2]); 3] = [("a", [1, 4]), ("b", [2, 6]), ("c", [3, 5])];

/// Stores what a mirror of these hosts' ports shows, by a clock that is so far ahead.
fn collect(store: &str, name: &str, hosts: &[IpAddr], packets: &[(u64, Packet)], ahead_ns: u64) {
    let own = packets.iter().filter(|(_, it)| hosts.contains(&it.src) || hosts.contains(&it.dst));
    let file = capture(training::frames(own.map(|(time, packet)| (time + ahead_ns, packet.clone()))));
    succeed(
        rocemon()
            .args(["replay", "--max-flows=1024", "--store", store, "--collector", name])
            .arg(file.path()),
    );
}

pub fn report(store: &str) -> Value {
    json_of(rocemon().args(["fleet", "--from", "2020-01-01", "--format", "json", "--store", store]))
}

fn file_store() -> (String, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (folder.path().join("store").display().to_string(), folder)
}

fn suspects(report: &Value) -> Value {
    report["diagnoses"].as_array().unwrap().iter().map(|it| json!([it["kind"], it["workers"]])).collect()
}

fn ring(slow_rank: Option<usize>) -> Packets {
    let compute = move |_, rank| Some(if Some(rank) == slow_rank { 2600 } else { 2000 });
    Training { steps: 30, ..Training::ring(0) }.computing(compute).packets()
}

pub fn holds_for_a_slow_rank(store: &str) {
    let packets = ring(Some(1));
    for ((name, hosts), ahead_ms) in LEAVES.into_iter().zip([0, 30, 10]).chain([(LEAVES[0], 0)]) {
        collect(store, name, &hosts.map(host), &packets, ahead_ms * MS);
    }
    let report = report(store);
    assert_eq!(suspects(&report), json!([["slow-rank", ["10.0.0.4"]]]));
    assert_eq!([&report["totals"]["packets"], &report["monitor"]["store"]["skipped"]], [packets.len(), 0]);
    assert_eq!(report["jobs"][0]["workers"].as_array().unwrap().len(), 6);
    let clocks =
        report["collectors"].as_array().unwrap().iter().map(|it| it["clock_ahead_s"].as_f64().unwrap());
    assert_eq!(Vec::from_iter(clocks.map(|ahead_s| (ahead_s * 1e3).round())), [-10.0, 20.0, 0.0]);
    let history = json_of(rocemon().args(["history", "--format", "json", "--store", store]));
    assert!(history["jobs"][0]["step_times"][0]["step_time_s"].as_f64() > Some(2.0), "{history}");
}

/// Worker 0's uplink loses packets, so no tap sees them.
pub fn holds_for_a_lossy_link(store: &str) {
    let routes = fabric::all_to_all(6)
        .into_iter()
        .map(|it| fabric::Route { losses: u32::from(it.from == 0) * 2, ..it });
    let (routes, mut packets) = (Vec::from_iter(routes), Packets::new());
    for (time, (_, packet)) in (0..).step_by(2 * MS as usize).zip(fabric::packets(&routes, 50)) {
        // The one before the packet that draws a NAK.
        if packet.syndrome == rocemon::synth::syndrome::SEQUENCE {
            packets.remove(packets.len() - 2);
        }
        packets.push((time, packet));
    }
    // Its name must stay text.
    for (name, first, ahead_ms) in [("a'\\", 0, 0), ("b", 2, 40), ("c", 4, 15)] {
        collect(store, name, &[first, first + 1].map(worker), &packets, ahead_ms * MS);
    }
    let report = report(store);
    assert_eq!(suspects(&report), json!([["lossy-link", ["10.1.0.0"]]]));
    let counts =
        [&report["diagnoses"][0]["incidents"], &report["totals"]["violations"], &report["totals"]["packets"]];
    assert_eq!(counts, [50, 50, packets.len()]);
    assert_eq!(
        [&report["kinds"]["loss"]["warning"], &report["collectors"][0]["name"]],
        [&json!(50), &json!("a'\\")]
    );
}

#[test]
fn a_slow_rank_is_named_and_what_is_seen_or_stored_twice_counts_once() {
    holds_for_a_slow_rank(&file_store().0);
}

#[test]
fn a_lossy_link_is_named_and_each_loss_counts_once() {
    let (store, _folder) = file_store();
    holds_for_a_lossy_link(&store);
    let text = succeed(rocemon().args(["fleet", "--until", "2030-01-01", "--store", &store]));
    assert!(["10.1.0.0", "COLLECTOR", "enough"].iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn a_clock_that_is_far_off_is_named_and_makes_no_rank_slow() {
    let ((store, _folder), packets) = (file_store(), ring(None));
    for ((name, hosts), ahead_ms) in LEAVES.into_iter().zip([0, 700, 0]) {
        collect(&store, name, &hosts.map(host), &packets, ahead_ms * MS);
    }
    let report = report(&store);
    assert_eq!([&suspects(&report), &report["health"]["status"]], [&json!([]), &json!("healthy")]);
    assert!(
        report["health"]["findings"].to_string().contains("collector b is 700 ms ahead"),
        "{}",
        report["health"]
    );
}

#[test]
fn a_collector_that_falls_silent_is_named_and_its_hosts_are_not_blamed() {
    let ((store, _folder), packets) = (file_store(), ring(None));
    for (name, hosts) in LEAVES {
        let seen = if name == "b" { packets.len() / 4 } else { packets.len() };
        collect(&store, name, &hosts.map(host), &packets[..seen], 0);
    }
    let later = rocemon_engine::model::Timestamp(EPOCH_NS + 40_000 * MS).to_string();
    for report in [
        report(&store),
        json_of(rocemon().args(["fleet", "--format=json", "--store", &store, "--from", &later])),
    ] {
        assert_eq!([&suspects(&report), &report["health"]["status"]], [&json!([]), &json!("unsure")]);
        assert!(
            report["health"]["headline"].as_str().unwrap().contains("collector b"),
            "{}",
            report["health"]
        );
        assert_eq!([0, 1, 2].map(|at| report["collectors"][at]["silent"] == true), [false, true, false]);
    }
}

#[test]
fn a_thin_mirror_beside_a_whole_one_has_its_filter_shown_and_adds_no_traffic() {
    let ((store, _folder), packets, hosts) = (file_store(), ring(None), [1, 2, 3, 4, 5, 6].map(host));
    let acks = Vec::from_iter(packets.iter().filter(|(_, it)| it.payload_len == 0).cloned());
    collect(&store, "thin", &hosts, &acks, 0);
    collect(&store, "whole", &hosts, &packets, 0);
    let report = report(&store);
    assert_eq!(json!([0, 1].map(|at| &report["collectors"][at]["filter"])), json!(["acks", null]));
    assert_eq!([&report["totals"]["packets"], &suspects(&report)], [&json!(packets.len()), &json!([])]);
}

#[test]
fn a_slow_target_that_two_collectors_see_is_named_and_its_commands_count_once() {
    let ((store, _folder), queue) =
        (file_store(), Queue { initiator: 2, target: 1, commands: Commands::Nvme });
    let file = capture(queue.frames(0..25_000 * MS, 50 * MS, |_| Fate::after(320 * MS)));
    let replay = |name| {
        json_of(
            rocemon()
                .args(["replay", "--format=json", "--store", &store, "--collector", name])
                .arg(file.path()),
        )
    };
    let ([alone, _], report) = (["a", "b"].map(replay), report(&store));
    assert_eq!(suspects(&report), json!([["slow-target", ["10.0.0.1"]]]));
    assert_eq!(report["storage"][0]["commands"], alone["storage"][0]["commands"]);
}

#[test]
fn a_fault_that_no_diagnosis_covers_is_not_called_healthy() {
    let (store, _folder) = file_store();
    succeed(rocemon().args(["replay", "--store", &store]).arg(rocemon_testkit::sample("bad-rkey.pcap")));
    let report = report(&store);
    assert_eq!([&report["health"]["status"], &report["incidents"][0]["kind"]], ["critical", "fatal-nak"]);
}

#[test]
fn rows_that_make_no_sense_are_skipped_and_counted() {
    let ((store, _folder), packets) = (file_store(), ring(None));
    collect(&store, "a", &[1, 2, 3, 4, 5, 6].map(host), &packets, 0);
    let spoil = "CREATE TEMP VIEW times AS SELECT time, row_number() OVER (ORDER BY time) AS number FROM intervals;
        UPDATE intervals SET evidence = x'00ff' WHERE time = (SELECT time FROM times WHERE number = 2);
        UPDATE intervals SET version = 99 WHERE time = (SELECT time FROM times WHERE number = 3);
        INSERT INTO intervals SELECT time + 10000000000, batch, collector, version, 0, packets, evidence, written FROM intervals LIMIT 1;
        INSERT INTO routes SELECT time, batch, 'nobody', receiver, port, dscp, next_hop, 1, 1, 1, 1, 0 FROM routes LIMIT 1;
        INSERT INTO routes SELECT time, batch, sender, receiver, 7, dscp, next_hop, 1e18, -1, 1, 1, 0 FROM routes LIMIT 1";
    rusqlite::Connection::open(&store).unwrap().execute_batch(spoil).unwrap();
    let report = report(&store);
    assert_eq!(
        [&report["monitor"]["store"]["skipped"], &report["health"]["status"]],
        [&json!(5), &json!("unsure")]
    );
    assert_eq!(suspects(&report), json!([]));
}

#[test]
fn a_store_that_is_not_named_or_has_nothing_of_the_span_is_a_clear_error() {
    let (store, _folder) = file_store();
    succeed(rocemon().args(["replay", "--store", &store]).arg(rocemon_testkit::sample("rnr.pcap")));
    let cases = [
        (&["--from=1h"][..], "with --store"),
        (&["--until=2001-01-01", "--store", &store], "no evidence of that time"),
        (&["--from=1h", "--store=http://me:secret@127.0.0.1:1/a;b"], "letters, digits"),
        (&["--from=1h", "--store=ftp://me:secret@127.0.0.1:1/a"], "a URL such as"),
    ];
    for (flags, expected) in cases {
        let output = rocemon().arg("fleet").args(flags).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && said.contains(expected) && !said.contains("secret"),
            "{said}"
        );
    }
}
