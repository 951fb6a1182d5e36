//! Posts to an Alertmanager of the test's own, on the loopback of the test's network namespace.

use std::path::Path;
use std::process::Command;
use std::time::UNIX_EPOCH;

use rocemon_testkit::capture::{PcapWriter, Timed, capture};
use rocemon_testkit::fabric::lossy_spells;
use rocemon_testkit::monitor::http_get;
use rocemon_testkit::process::{Running, eventually, json_of, rocemon};
use rocemon_testkit::sample;
use rocemon_testkit::training::Training;
use rocemon_testkit::wire::enter_namespace;
use serde_json::{Value, json};

const ADDRESS: &str = "127.0.0.1:9093";

fn alerts() -> Option<Vec<Value>> {
    serde_json::from_str(&http_get(&format!("http://{ADDRESS}/api/v2/alerts"), &[]).ok()?).ok()
}

fn start(settings: &Value, folder: &Path) -> Running {
    std::fs::write(folder.join("settings.yml"), settings.to_string()).unwrap();
    let alertmanager = Running::start(
        Command::new("prometheus-alertmanager")
            .args(["--config.file=settings.yml", "--storage.path=data", "--cluster.listen-address="])
            .args(["--web.listen-address", ADDRESS])
            .current_dir(folder),
    );
    eventually("Alertmanager is ready", || alerts().is_some());
    alertmanager
}

#[test]
#[ignore = "needs root and Alertmanager"]
fn an_open_diagnosis_is_sent_again_and_ends_when_it_resolves() {
    enter_namespace();
    let folder = tempfile::tempdir().unwrap();
    let settings = json!({
        "global": { "resolve_timeout": "1s" },
        "route": { "receiver": "anyone" },
        "receivers": [{ "name": "anyone" }],
    });
    let alertmanager = start(&settings, folder.path());
    let (input, feed) = std::io::pipe().unwrap();
    let flags =
        ["--webhook-format=alertmanager", "--webhook-timeout=2m", "--webhook", &format!("http://{ADDRESS}")];
    let _replay = Running::start(rocemon().args(["replay", "-"]).args(flags).stdin(input));
    let (mut feed, frames) =
        (PcapWriter::new(feed).unwrap(), lossy_spells(std::slice::from_ref(&(5..30)), 150));
    let an_hour_ago = (UNIX_EPOCH.elapsed().unwrap().as_secs() - 3600) * 1_000_000_000;
    let mut play = |frames: &[Timed]| {
        frames.iter().for_each(|(time, frame)| feed.write(an_hour_ago + time, frame).unwrap())
    };
    let (fault, recovery) = frames.split_at(frames.len() / 5);

    play(fault);
    eventually("it fires", || alerts().is_some_and(|it| it.len() == 1));
    let labels = alerts().unwrap()[0]["labels"].take();
    assert_eq!(
        [&labels["alertname"], &labels["kind"], &labels["suspects"]],
        ["RoceDiagnosis", "lossy-link", "10.1.0.2"]
    );

    // Alertmanager keeps its alerts in memory only.
    drop(alertmanager);
    let _alertmanager = start(&settings, folder.path());
    eventually("it is sent again", || alerts().is_some_and(|it| it.len() == 1 && it[0]["labels"] == labels));
    play(recovery);
    eventually("it ends", || alerts().is_some_and(|it| it.is_empty()));
}

#[test]
#[ignore = "needs root and Alertmanager"]
fn a_diagnosis_that_changes_is_one_alert_at_a_time() {
    enter_namespace();
    let folder = tempfile::tempdir().unwrap();
    let _alertmanager = start(
        &json!({ "route": { "receiver": "anyone" }, "receivers": [{ "name": "anyone" }] }),
        folder.path(),
    );
    let mut replay = rocemon();
    let capture = capture(worsening_rank());
    replay.arg("replay").arg(capture.path()).args([
        "--format=json",
        "--webhook-format=alertmanager",
        "--webhook-timeout=2m",
    ]);
    let report = json_of(replay.args(["--webhook", &format!("http://{ADDRESS}")]));
    assert_eq!(report["monitor"]["alerts"]["webhook_deliveries"], 2);
    let alerts = alerts().unwrap();
    let [alert] = &alerts[..] else { panic!("{alerts:?}") };
    assert_eq!(
        [&alert["labels"]["id"], &alert["labels"]["severity"]],
        [&report["diagnoses"][0]["id"], &json!("critical")]
    );
}

/// One rank of a ring is a little late, and then very late.
fn worsening_rank() -> Vec<Timed> {
    let compute = |step, rank| {
        Some(if rank != 3 {
            430
        } else if step < 40 {
            510
        } else {
            1200
        })
    };
    Training { steps: 110, ..Training::ring(0) }.computing(compute).frames()
}

#[test]
#[ignore = "needs root and Alertmanager"]
fn alertmanager_routes_an_alert_by_its_workers_label() {
    enter_namespace();
    let folder = tempfile::tempdir().unwrap();
    let settings = json!({
        "route": { "receiver": "anyone", "routes": [{ "matchers": ["label_leaf_switch=7"], "receiver": "leaf-7" }] },
        "receivers": [{ "name": "anyone" }, { "name": "leaf-7" }],
    });
    std::fs::write(
        folder.path().join("names"),
        "ip,name,Leaf switch\n10.0.0.2,gpu-2,7\n10.0.0.1,<!channel>,8",
    )
    .unwrap();
    let _alertmanager = start(&settings, folder.path());
    let url = format!("http://{ADDRESS}/api/v2/alerts");

    for webhook in [&url, &format!("http://{ADDRESS}")] {
        let flags =
            ["--format=json", "--workers=names", "--webhook-format=alertmanager", "--webhook-timeout=2m"];
        let mut replay = rocemon();
        replay.arg("replay").arg(sample("bad-rkey.pcap")).args(flags).args(["--webhook", webhook]);
        assert_eq!(json_of(replay.current_dir(&folder))["monitor"]["alerts"]["webhook_deliveries"], 1);
    }
    let alerts = alerts().unwrap();
    let [alert] = &alerts[..] else { panic!("{alerts:?}") };
    assert_eq!(alert["receivers"], json!([{ "name": "leaf-7" }]));
    let labels = json!({
        "alertname": "RoceIncident",
        "kind": "fatal-nak",
        "severity": "critical",
        "collector": rustix::system::uname().nodename().to_str().unwrap(),
        "worker": "gpu-2",
        "peer_worker": "&lt;!channel&gt;",
        "label_leaf_switch": "7",
        "peer_label_leaf_switch": "8",
    });
    assert_eq!(alert["labels"], labels);
    assert!(alert["annotations"]["summary"].as_str().unwrap().starts_with("critical fatal-nak, gpu-2"));
}
