use std::process::Command;

use rocemon_testkit::capture::capture;
use rocemon_testkit::traffic::Connection;
use rocemon_testkit::{host, sample};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::{every_sample, list, replay, report, run, save};

const MARKUP: &str = "<img/src=x><script>alert(1)</script>\"'&amp;</title>";
const MS: u64 = 1_000_000;

/// Four hosts send to one another for 300 ms. Host 2 loses a packet to host 1 at 150 ms.
fn fabric() -> NamedTempFile {
    let pairs = (1..=4).flat_map(|from| (1..=4).filter(move |&to| to != from).map(move |to| (from, to)));
    let mut connections: Vec<_> = pairs
        .zip(1..)
        .map(|((from, to), number)| Connection::new(host(from), host(to), number * 10))
        .collect();
    let mut frames = Vec::new();
    for round in 0..300 {
        let send = |it: &mut Connection| match round == 150 && (it.client, it.server) == (host(2), host(1)) {
            true => it.loss(),
            false => it.exchange(2),
        };
        let packets = connections.iter_mut().flat_map(send).map(|packet| packet.frame());
        frames.extend((round * MS..).step_by(20_000).zip(packets));
    }
    capture(frames)
}

fn html_of_fabric(folder: &TempDir) -> String {
    let names = format!("[[worker]]\nname = {}\naddresses = \"10.0.0.2\"", json!(MARKUP));
    let names = save(folder, "names.toml", names);
    let capture = save(folder, "<u>.pcap", std::fs::read(fabric()).unwrap());
    run(replay(capture).arg("--format=html").arg("--workers").arg(names)).stdout
}

#[test]
fn it_opens_with_the_headline_and_refers_to_nothing_outside() {
    for path in every_sample() {
        let page = run(replay(&path).arg("--format=html")).stdout;
        let headline =
            report(&mut replay(&path))["health"]["headline"].as_str().unwrap().replace('"', "&quot;");
        assert!(
            page.starts_with("<!DOCTYPE html>") && page.contains(&format!("<h1>{headline}</h1>")),
            "{page}"
        );
        for part in ["://", "src=", "url(", "@import", "<script", "NaN", "inf%", "\x1b"] {
            assert!(!page.contains(part), "{part} in {page}");
        }
    }
}

#[test]
fn names_stay_text() {
    let page = html_of_fabric(&tempfile::tempdir().unwrap());
    assert!(page.contains("&lt;img/src=x&gt;&lt;script&gt;") && page.contains("&lt;u&gt;.pcap"));
    assert!(!page.contains("<img") && !page.contains("<script") && !page.contains("<u>"));
}

#[test]
fn a_capture_shorter_than_a_second_has_a_timeline_that_adds_up() {
    let report = report(&mut replay(fabric().path()));
    let timeline = list(&report["timeline"]);
    let bytes: u64 = timeline.iter().map(|it| it["bytes"].as_u64().unwrap()).sum();
    assert!(timeline.len() > 5 && bytes == report["totals"]["bytes"], "{timeline:?}");
    for it in timeline {
        let period = it["start_s"].as_f64().unwrap()..it["end_s"].as_f64().unwrap();
        assert_eq!(it["losses"], u64::from(period.contains(&0.1502)));
    }
}

#[test]
fn a_burst_is_not_spread_over_the_silence_after_it() {
    let mut link = Connection::new(host(1), host(2), 10);
    let burst = |number: u64| (number * 333 * MS..).step_by(MS as usize).zip(link.exchange(29));
    let file = capture((0..30).flat_map(burst).map(|(time, packet)| (time, packet.frame())));
    let report = report(&mut replay(file.path()));
    let busy = list(&report["timeline"]).iter().filter(|it| it["bytes"] != 0);
    let busy_s: f64 = busy.map(|it| it["end_s"].as_f64().unwrap() - it["start_s"].as_f64().unwrap()).sum();
    assert!((0.8..1.5).contains(&busy_s), "{busy_s}");
}

#[test]
fn the_trace_of_a_loss_shows_its_gap_its_nak_and_its_retransmission() {
    for report in [fabric().path(), &sample("wrap-loss.pcap")].map(|path| report(&mut replay(path))) {
        let (incident, kept) = (&report["incidents"][0], &report["incident_traces"][0]);
        let marked = list(&kept["trace"]).iter().filter(|point| point["mark"] != "progress");
        let mut marks: Vec<_> = marked.map(|point| json!([point["mark"], point["psn"]])).collect();
        marks.dedup();
        assert_eq!(kept["incident"], incident["id"]);
        assert_eq!(marks, ["hole", "nak", "rewind"].map(|mark| json!([mark, incident["psn"]])));
    }
}

/// What `measure.html` finds at the width of a phone and of a desktop.
fn in_chromium(page: &str, is_dark: bool) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    save(&folder, "report.html", page);
    let mut chromium = Command::new("chromium");
    chromium
        .args([
            "--headless",
            "--disable-gpu",
            "--no-first-run",
            "--allow-file-access-from-files",
            "--dump-dom",
        ])
        // The browser's own services stay off the network.
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-quic",
        ])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND")
        .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
        .arg(format!("--blink-settings=preferredColorScheme={}", u8::from(!is_dark)))
        .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
        .arg(save(&folder, "measure.html", include_str!("measure.html")));
    let outcome = run(&mut chromium);
    let body = outcome.stdout.split_once("<body>").and_then(|(_, rest)| rest.split_once("</body>"));
    let json = body.expect(&outcome.stderr).0.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    serde_json::from_str(&json).expect(&json)
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_shows_it_legibly_on_a_phone_and_a_desktop_in_light_and_dark() {
    let page = html_of_fabric(&tempfile::tempdir().unwrap());
    for is_dark in [false, true] {
        for seen in in_chromium(&page, is_dark) {
            let text = seen["text"].as_str().unwrap();
            for part in [
                MARKUP,
                "Rows send to columns",
                "NAK: the receiver expects",
                "infiniband.bth",
                "100% complete",
            ] {
                assert!(text.contains(part), "{part} in {text}");
            }
            assert!(!list(&seen["tags"]).iter().any(|tag| tag == "img" || tag == "script" || tag == "u"));
            assert_eq!(seen["charts"], json!(["Throughput", "Incidents", "PSN against time"]));
            assert_eq!(json!([seen["loaded"], seen["labels_cut_off"], seen["overflow"]]), json!([[], [], 0]));
            assert_eq!(seen["is_dark"], is_dark);
            assert!(seen["least_contrast"].as_f64().unwrap() >= 4.5, "{}", seen["least_contrast"]);
        }
    }
}
