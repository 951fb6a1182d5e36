//! `rocemon compare`.

use std::path::Path;

use rocemon::synth::Packet;
use rocemon_testkit::capture::capture;
use rocemon_testkit::process::{json_of, rocemon};
use rocemon_testkit::sample;
use rocemon_testkit::training::{MS, Training};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::fixture;

fn compare(good: impl AsRef<Path>, bad: impl AsRef<Path>) -> Value {
    json_of(rocemon().args(["compare", "--format", "json"]).args([good.as_ref(), bad.as_ref()]))
}

fn kinds(comparison: &Value) -> Vec<&str> {
    comparison["changes"].as_array().unwrap().iter().map(|change| change["kind"].as_str().unwrap()).collect()
}

fn healthy() -> NamedTempFile {
    capture(Training::ring(430 * MS).frames())
}

fn file_of(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

#[test]
fn two_runs_of_a_healthy_job_do_not_differ_whatever_their_lengths() {
    let again = capture(Training { seed: 2, steps: 4, ..Training::ring(430 * MS) }.frames());
    let output = rocemon().arg("compare").args([healthy().path(), again.path()]).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && text.starts_with("There is no significant change"), "{text}");
}

#[test]
fn a_late_rank_comes_first_and_then_the_step_time_it_costs() {
    let slow =
        capture(Training::ring(0).computing(|_, rank| Some(if rank == 3 { 740 } else { 430 })).frames());
    let worse = compare(healthy(), &slow);
    assert_eq!(kinds(&worse), ["slow-rank", "step-time"]);
    let (rank, step) = (&worse["changes"][0], &worse["changes"][1]);
    assert_eq!(
        (&rank["label"], &rank["worse"], &step["worse"]),
        (&"slow-rank 10.0.0.6".into(), &true.into(), &true.into())
    );
    assert!(step["bad"]["text"].as_str().unwrap().ends_with("mostly in waiting for a late rank)"), "{step}");
    let better = compare(&slow, healthy());
    assert_eq!(
        (&better["changes"][0]["worse"], &better["changes"][0]["bad"]["text"]),
        (&false.into(), &"not found".into())
    );
    assert_eq!(kinds(&compare(&slow, &slow)), [""; 0]);
}

#[test]
fn settings_and_congestion_are_read_from_the_wire() {
    let changed = |change: fn(&mut Packet)| {
        compare(healthy(), capture(Training { change, ..Training::ring(430 * MS) }.frames()))
    };
    let class = changed(|packet| packet.tos = 10 << 2);
    assert_eq!(kinds(&class), ["dscp", "ecn"]);
    assert_eq!([&class["changes"][0]["good"]["text"], &class["changes"][0]["bad"]["text"]], ["26", "10"]);
    assert_eq!(kinds(&changed(|packet| packet.payload_len = packet.payload_len.min(1024))), ["mtu"]);
    assert!(
        kinds(&changed(|packet| packet.tos |= u8::from(packet.payload_len == 4096))).contains(&"ce-marks")
    );
    assert!(kinds(&compare(sample("write-4qp.pcap"), sample("tail-loss.pcap"))).contains(&"qps"));
}

#[test]
fn loss_is_given_as_a_rate() {
    let comparison = compare(sample("write-4qp.pcap"), sample("write-loss-random.pcap"));
    let loss = comparison["changes"].as_array().unwrap().iter().find(|it| it["kind"] == "loss-rate").unwrap();
    assert_eq!((&loss["good"]["value"], &loss["worse"]), (&0.0.into(), &true.into()));
    assert!((0.001..0.02).contains(&loss["bad"]["value"].as_f64().unwrap()), "{loss}");
}

#[test]
fn a_saved_report_stands_for_its_capture_however_it_was_saved() {
    let run = healthy();
    let report = json_of(rocemon().args(["replay", "--format", "json"]).arg(run.path()));
    let windows = format!("\u{feff}{report:#}\n").replace('\n', "\r\n");
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for saved in [file_of(report.to_string()), file_of(&windows), file_of(utf16)] {
        let comparison = compare(&saved, &run);
        assert_eq!((kinds(&comparison), &comparison["notes"]), (vec![], &Value::Array(Vec::new())));
    }
}

#[test]
fn a_report_of_the_first_release_is_compared_as_far_as_it_goes() {
    let same = compare(fixture("report.json"), sample("wrap-loss.pcap"));
    assert!(
        same["changes"].as_array().unwrap().iter().all(|it| it["good"]["text"] == "not looked for"),
        "{same}"
    );
    assert!(compare(fixture("report.json"), healthy())["notes"].to_string().contains("timed no jobs"));
}

#[test]
fn what_cannot_be_compared_is_named() {
    let cases = [
        (r#"{"schema": 1, "totals": {"pack"#, "is not one whole JSON report"),
        (r#"{"schema": 1, "kind": "loss"}"#, "is not one whole JSON report"),
        (r#"{"schema": 2, "totals": {}}"#, "has schema 2"),
        (r#"{"schema": 1, "totals": {}}"#, "has nothing to compare"),
    ];
    for (text, complaint) in cases {
        let file = file_of(text);
        let output = rocemon().arg("compare").arg(sample("rnr.pcap")).arg(file.path()).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(said.contains(&format!("{} {complaint}", file.path().display())), "{said}");
    }
}
