use std::os::unix::fs::MetadataExt;
use std::process::Command;

use rocemon::synth::Packet;
use serde_json::Value;

use crate::scene::{Outcome, Scene, assert_says, loss};

const RECORD: &str = "--record kept --alert-severity info --hook-jobs 1 --on-alert";

/// Replays the recording of each alert that the hook logged, and returns their paths.
fn assert_each_recording_shows_its_incident(scene: &Scene) -> Vec<String> {
    let alerts = scene.json_lines("alerts");
    assert!(!alerts.is_empty());
    let essence = |incident: &Value| {
        ["kind", "where", "src", "dst", "psn", "missing"].map(|field| incident[field].clone())
    };
    let check = |alert: &Value| {
        let path = alert["recording"].as_str().unwrap_or_else(|| panic!("no recording of {alert}"));
        assert_eq!(std::fs::metadata(path).unwrap().mode() & 0o777, 0o600);
        let report = scene.run("replay --format json", &[path]).json();
        let found: Vec<_> = report["incidents"].as_array().unwrap().iter().map(essence).collect();
        assert!(found.contains(&essence(alert)), "{:?} is not among {found:?}", essence(alert));
        path.to_owned()
    };
    alerts.iter().map(check).collect()
}

#[test]
fn replay_finds_the_same_incident_in_each_recording() {
    let samples =
        ["bad-rkey", "black-hole.sent", "cm-reject", "rnr", "tail-loss", "wrap-loss", "write-loss-random"];
    for name in samples.map(|name| format!("{name}.pcap")) {
        println!("{name}");
        let scene = Scene::new().with_sample(&name);
        scene.run(&format!("replay {name} {RECORD}"), &["cat >> alerts"]).expect(0);
        assert_each_recording_shows_its_incident(&scene);
    }
}

#[test]
fn the_folder_stays_under_its_cap() {
    let scene = Scene::new().with_losses(40);
    let report = scene.run("replay losses.pcap --format json --record kept --record-limit 20KiB", &[]).json();
    assert_eq!(report["monitor"]["alerts"]["recordings"], 40);
    let names: Vec<_> =
        std::fs::read_dir(scene.path("kept")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(names.len(), 5);
    assert!(names.iter().any(|name| name.to_str().unwrap().ends_with("-loss-40.pcapng")), "{names:?}");
}

#[test]
#[ignore = "needs root and tshark"]
fn tshark_reads_a_live_recording_with_its_verdict_and_no_payload() {
    let scene = Scene::new();
    let (running, mirror) = scene.live(RECORD, &["cat >> alerts"]);
    let with_payload = |packet: Packet| match packet.payload_len {
        0 => packet,
        _ => Packet { data: b"PAYLOAD!".repeat(8), payload_len: 0, ..packet },
    };
    mirror.send(&loss(0).into_iter().map(with_payload).collect::<Vec<_>>());
    scene.wait_for_lines("alerts", 1);
    running.report();

    let path = &assert_each_recording_shows_its_incident(&scene)[0];
    assert!(!String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains("PAYL"));
    let fields = ["-T", "fields", "-e", "infiniband.bth.psn", "-e", "frame.comment"];
    let shown = Outcome::of(Command::new("tshark").args(["-r", path]).args(fields)).expect(0).stdout;
    let psns: Vec<_> = shown.lines().map(|line| line.split('\t').next().unwrap()).collect();
    assert_eq!(psns, ["1000", "1000", "1001", "1001", "1003", "1002", "1002", "1003", "1003"], "{shown}");
    assert_says(shown.lines().nth(4).unwrap(), "warning loss (before-tap)");
    assert_eq!(shown.matches("warning loss").count(), 1);
}
