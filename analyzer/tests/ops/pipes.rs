//! A pipe is live or a recording, according to the times of its frames.

use std::io::PipeWriter;

use rocemon_testkit::monitor::Monitor;
use rocemon_testkit::process::{Running, eventually};
use serde_json::Value;

use crate::scene::{Recording, Scene, after_a_gap, assert_says, loss, now_ns};

const HOOK: &str = "--alert-flow-limit 3 --events log --on-alert";

fn start(scene: &Scene, flags: &str, whole: &[&str]) -> (Monitor, PipeWriter) {
    let (input, feed) = std::io::pipe().unwrap();
    let mut command = scene.command(&format!("replay - -v --format json --metrics 0 {flags}"), whole);
    let mut process = Running::start(command.stdin(input));
    let address = process.wait_for("/metrics").split('/').nth(2).unwrap().to_owned();
    process.wait_for("the source is open");
    (Monitor { process, address }, feed)
}

/// Fifty PSN gaps on one flow.
fn storm(feed: &mut Recording<PipeWriter>) {
    feed.add(&(0..=50).flat_map(|round| after_a_gap(0, round)).collect::<Vec<_>>());
}

#[test]
fn a_live_pipe_has_metrics_the_socket_and_rate_limits() {
    let scene = Scene::new();
    let (monitor, feed) = start(&scene, HOOK, &["cat >> alerts"]);
    let mut feed = Recording::starting_at(feed, now_ns());
    storm(&mut feed);
    monitor.wait_until("rocemon_violations_total", 50);
    assert_eq!(scene.run("attach --format json", &[]).json()["totals"]["violations"], 50);
    let counters = monitor.process.report()["monitor"]["alerts"].take();

    let alerts = scene.json_lines("alerts");
    let folded: u64 = alerts.iter().map(|alert| alert["folded"].as_u64().unwrap()).sum();
    assert!(folded > 0 && alerts.len() as u64 + folded == 50, "{alerts:?}");
    assert_eq!([&counters["raised"], &counters["folded"]], [50, folded]);
    assert_eq!(scene.json_lines("log").len(), 50);
    assert_eq!(scene.path("run").read_dir().unwrap().count(), 0);
}

#[test]
fn a_piped_recording_delivers_every_alert_however_recent_it_is() {
    for age_s in [1, 86_400, -86_400] {
        let scene = Scene::new();
        let start_ns = now_ns().saturating_add_signed(-age_s * 1_000_000_000);
        let (monitor, feed) = start(&scene, HOOK, &["cat >> alerts"]);
        let mut feed = Recording::starting_at(feed, start_ns);
        storm(&mut feed);
        monitor.wait_until("rocemon_violations_total", 50);
        assert_says(&scene.run("attach", &[]).expect(2).stderr, "no running");
        assert_eq!(monitor.process.report()["monitor"]["alerts"]["folded"], 0);
        assert_eq!(scene.json_lines("alerts").len(), 50, "{age_s} s old");
    }
}

#[test]
fn why_knows_a_connection_that_has_expired() {
    let scene = Scene::new();
    // The flows of a capture expire only once they fill half the table.
    let (_monitor, feed) = start(&scene, "--flow-expiry 100ms --max-flows 16 --socket sock", &[]);
    let mut feed = Recording::new(feed);
    feed.add(&(0..6).flat_map(loss).collect::<Vec<_>>());
    let report = || -> Value { scene.run("attach --socket sock --format json", &[]).json() };
    eventually("the flows expire", || report()["monitor"]["flows_expired"] == 12);

    let answer = scene.run("why --socket sock --host 10.0.0.2 --qpn 0x4c --since 30m", &[]).expect(0).stdout;
    for part in [
        "1 connection, which had trouble",
        "10.0.0.2 QP 0x4c (76) <-> 10.0.0.1 QP 0x103f",
        "sent 5 packets",
        "loss (warning)",
    ] {
        assert_says(&answer, part);
    }
}
