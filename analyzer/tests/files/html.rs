use std::process::Command;

use rocemon_testkit::capture::capture;
use rocemon_testkit::process::rocemon;
use rocemon_testkit::traffic::Connection;
use rocemon_testkit::training::{MS, Training};
use rocemon_testkit::{host, sample};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::{every_sample, fixture, list, replay, report, run, save};

const MARKUP: &str = "<img/src=x><script>alert(1)</script>\"'&amp;</title>";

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
    assert!((0.8..1.6).contains(&busy_s), "{busy_s}");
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

/// Returns the pages of a run in which 10.0.0.6 is late, and of its comparison with a healthy one.
fn pages_of_a_slow_job() -> [String; 2] {
    let job = |late| Training::ring(0).computing(move |_, rank| Some(if rank == 3 { late } else { 430 }));
    let [good, bad] = [430, 740].map(|late| capture(job(late).frames()));
    let compared = run(rocemon().args(["compare", "--format=html"]).args([good.path(), bad.path()]));
    [run(replay(bad.path()).arg("--format=html")).stdout, compared.stdout]
}

#[test]
fn a_slow_job_has_its_diagnosis_its_step_time_and_its_latest_worker_first() {
    let [report, comparison] = pages_of_a_slow_job();
    let (good, bad) = comparison.split_once("<h2>Bad: ").unwrap();
    for page in [&report, bad] {
        let in_order =
            ["slow-rank (critical)", "Next: ", "Step time, ring of 6", "WAITED FOR", "<td>10.0.0.6</td>"];
        assert!(in_order.map(|part| page.find(part).expect(part)).is_sorted(), "{page}");
        assert!(page.split_once("LATE BY").unwrap().1.split_once("<td>").unwrap().1.starts_with("10.0.0.6"));
    }
    // The healthy run points at nobody, and its steps of 430 ms are drawn on the other's scale.
    assert!(
        good.contains(">slow-rank 10.0.0.6<") && !good.contains("LATE BY") && good.contains(">800 ms<"),
        "{good}"
    );
}

#[test]
fn a_saved_report_of_the_first_release_can_be_compared_as_html() {
    let mut command = rocemon();
    command
        .args(["compare", "--format=html"])
        .arg(sample("write-4qp.pcap"))
        .arg(fixture("reports/black-hole.json"));
    let page = run(&mut command).stdout;
    assert!(page.contains("10.0.0.2 is stalled") && page.ends_with("</html>\n"), "{page}");
}

/// Checks the page in light and dark and at each width, and returns its text.
fn legible_text(page: &str, charts: &[&str]) -> String {
    let mut text = String::new();
    for is_dark in [false, true] {
        for seen in in_chromium(page, is_dark) {
            assert!(!list(&seen["tags"]).iter().any(|tag| tag == "img" || tag == "script" || tag == "u"));
            let titles =
                list(&seen["charts"]).iter().map(|title| title.as_str().unwrap().split(',').next().unwrap());
            assert_eq!(Vec::from_iter(titles), charts);
            assert_eq!(json!([seen["loaded"], seen["labels_cut_off"], seen["overflow"]]), json!([[], [], 0]));
            assert_eq!(seen["is_dark"], is_dark);
            assert!(seen["least_contrast"].as_f64().unwrap() >= 4.5, "{}", seen["least_contrast"]);
            text = seen["text"].as_str().unwrap().to_owned();
        }
    }
    text
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_shows_a_report_legibly_on_a_phone_and_a_desktop_in_light_and_dark() {
    let page = html_of_fabric(&tempfile::tempdir().unwrap());
    let text = legible_text(&page, &["Throughput", "Incidents", "PSN against time"]);
    for part in
        [MARKUP, "Rows send to columns", "NAK: the receiver expects", "infiniband.bth", "100% complete"]
    {
        assert!(text.contains(part), "{part} in {text}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn chromium_shows_a_comparison_legibly_too() {
    let [_, page] = pages_of_a_slow_job();
    assert!(legible_text(&page, &["Step time", "Throughput"].repeat(2)).contains("slow-rank 10.0.0.6"));
}
