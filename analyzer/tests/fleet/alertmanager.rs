//! Posts to an Alertmanager of the test's own, on the loopback of the test's network namespace.

use std::process::Command;

use rocemon_testkit::monitor::http_get;
use rocemon_testkit::process::{Running, eventually, json_of, rocemon};
use rocemon_testkit::sample;
use rocemon_testkit::wire::enter_namespace;
use serde_json::{Value, json};

const ADDRESS: &str = "127.0.0.1:9093";

#[test]
#[ignore = "needs root and Alertmanager"]
fn alertmanager_routes_an_alert_by_its_workers_label() {
    enter_namespace();
    let folder = tempfile::tempdir().unwrap();
    let settings = json!({
        "route": { "receiver": "anyone", "routes": [{ "matchers": ["label_leaf_switch=7"], "receiver": "leaf-7" }] },
        "receivers": [{ "name": "anyone" }, { "name": "leaf-7" }],
    });
    std::fs::write(folder.path().join("settings.yml"), settings.to_string()).unwrap();
    std::fs::write(
        folder.path().join("names"),
        "ip,name,Leaf switch\n10.0.0.2,gpu-2,7\n10.0.0.1,<!channel>,8",
    )
    .unwrap();
    let _alertmanager = Running::start(
        Command::new("prometheus-alertmanager")
            .args(["--config.file=settings.yml", "--storage.path=data", "--cluster.listen-address="])
            .args(["--web.listen-address", ADDRESS])
            .current_dir(&folder),
    );
    let url = format!("http://{ADDRESS}/api/v2/alerts");
    eventually("Alertmanager is ready", || http_get(&url, &[]).is_ok_and(|alerts| alerts.starts_with('[')));

    for webhook in [&url, &format!("http://{ADDRESS}")] {
        let flags =
            ["--format=json", "--workers=names", "--webhook-format=alertmanager", "--webhook-timeout=2m"];
        let mut replay = rocemon();
        replay.arg("replay").arg(sample("bad-rkey.pcap")).args(flags).args(["--webhook", webhook]);
        assert_eq!(json_of(replay.current_dir(&folder))["monitor"]["alerts"]["webhook_deliveries"], 1);
    }
    let alerts: Vec<Value> = serde_json::from_str(&http_get(&url, &[]).unwrap()).unwrap();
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
