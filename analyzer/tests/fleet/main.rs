//! What `deploy/` ships, held against real rocemons and a real Prometheus; and `rocemon fleet`.

mod alertmanager;
mod clickhouse;
mod prometheus;
mod running;
mod verdict;

use std::collections::BTreeSet;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use rocemon_testkit::host;
use rocemon_testkit::monitor::Monitor;
use rocemon_testkit::process::{Running, eventually, json_of, rocemon};
use rocemon_testkit::traffic::{Connection, send};
use rocemon_testkit::wire::{enter_namespace, mirror};
use serde_json::{Value, json};

use crate::prometheus::Prometheus;

fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn text_of(path: &str) -> String {
    std::fs::read_to_string(shipped(path)).unwrap()
}

/// Returns all that it printed.
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}: {said}");
    said
}

/// Every `rocemon_...` word of a text.
fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let names = words.filter(|word| word.starts_with("rocemon_") && !word.ends_with('_'));
    names.map(|name| name.strip_suffix("_bucket").unwrap_or(name)).collect()
}

/// Each panel's title and query, with the dashboard's variables filled in.
fn dashboard_queries() -> Vec<(String, String)> {
    let dashboard: Value = serde_json::from_str(&text_of("deploy/grafana/dashboard.json")).unwrap();
    let variables = [("$__rate_interval", "1h"), ("$__range", "1h"), ("$collector", ".*"), ("$worker", ".*")];
    let mut queries = Vec::new();
    for panel in dashboard["panels"].as_array().unwrap() {
        for target in panel["targets"].as_array().into_iter().flatten() {
            let query = target["expr"].as_str().unwrap().to_owned();
            let query = variables.iter().fold(query, |query, (name, value)| query.replace(name, value));
            queries.push((panel["title"].as_str().unwrap().to_owned(), query));
        }
    }
    queries
}

#[test]
#[ignore = "needs root and Prometheus"]
fn prometheus_joins_two_collectors_and_each_diagnosis_is_one_alert() {
    enter_namespace();
    let wires = [mirror(0), mirror(1)];
    let monitors = [0, 1].map(|number| Monitor::start(&format!("-i mirror{number}")));
    let prometheus = Prometheus::start(
        &monitors.each_ref().map(|it| &*it.address),
        &shipped("deploy/prometheus/rules.yml"),
    );
    // Both collectors see worker 10.0.0.1, each on its way to another server.
    let mut links = [2, 3].map(|server| Connection::new(host(1), host(server), 100));
    let mut sent = 0;
    let mut send_all = |packets: fn(&mut Connection) -> Vec<_>| {
        sent += wires.iter().zip(&mut links).map(|(wire, link)| send(wire, packets(link))).sum::<u64>();
        sent as f64
    };

    for _ in 0..2 {
        let sent = send_all(|link| (0..1100).flat_map(|_| link.exchange(1)).collect());
        eventually("both are scraped", || prometheus.values("sum(rocemon_packets_total)") == [sent]);
    }
    assert_eq!(prometheus.values(r#"ALERTS{alertstate="firing"}"#), [0.0; 0]);

    send_all(|link| (0..20).flat_map(|_| [link.loss(), link.exchange(3)].concat()).collect());
    let violations = r#"sum by (worker) (rocemon_worker_violations_total{direction="sent"}) > 0"#;
    eventually("the losses are summed", || prometheus.values(violations) == [40.0]);
    eventually("each collector's diagnosis fires", || {
        let named = r#"ALERTS{alertname="RoceDiagnosis",alertstate="firing"}"#;
        prometheus.values(&format!("count by (instance) ({named})")) == [1.0, 1.0]
    });
    assert_eq!(prometheus.values(r#"ALERTS{alertname!="RoceDiagnosis",alertstate="firing"}"#), [0.0; 0]);

    let queries = dashboard_queries();
    assert!(queries.len() >= 20);
    for (title, query) in queries {
        // There was no pause frame, no job and no device, so only their panels have nothing to show. A scrape that times out
        // blanks the others until the next.
        let is_empty = [
            "Pauses",
            "Step time",
            "Latest ranks",
            "Waited for",
            "Ports down",
            "Port throughput",
            "NIC counters",
            "QPs in error",
        ]
        .contains(&&*title);
        eventually(&format!("{title} shows what it should: {query}"), || {
            prometheus.values(&query).iter().any(|value| value.is_finite()) != is_empty
        });
    }
}

#[test]
#[ignore = "needs root and Prometheus"]
fn the_page_passes_promtool_and_has_what_the_manual_the_rules_and_the_dashboard_name() {
    enter_namespace();
    let wire = mirror(0);
    let monitor = Monitor::start("-i mirror0 --metrics-flows 1");
    let mut link = Connection::new(host(1), host(2), 100);
    monitor.wait_until("rocemon_frames_total", send(&wire, [link.exchange(3), link.loss()].concat()));
    let page = monitor.page();
    assert_eq!(page.lines().filter(|line| line.starts_with("rocemon_flow_packets_total")).count(), 1);

    let mut file = tempfile::tempfile().unwrap();
    file.write_all(page.as_bytes()).and_then(|()| file.rewind()).unwrap();
    assert_eq!(succeed(Command::new("promtool").args(["check", "metrics"]).stdin(file)), "");

    let declared: String =
        page.lines().filter(|line| line.starts_with("# TYPE")).collect::<Vec<_>>().join("\n");
    let served = metric_names(&declared);
    assert_eq!(metric_names(&text_of("docs/metrics.md")), served);
    for path in ["deploy/prometheus/rules.yml", "deploy/grafana/dashboard.json"] {
        let text = text_of(path);
        assert_eq!(&metric_names(&text) - &served, BTreeSet::new(), "{path}");
    }
}

#[test]
#[ignore = "needs root"]
fn no_counter_goes_back_when_flows_expire() {
    enter_namespace();
    let wire = mirror(0);
    let monitor = Monitor::start("-i mirror0 --flow-expiry 2s");
    let counters = || -> Vec<(String, f64)> {
        let page = monitor.page();
        let samples = page.lines().filter(|line| !line.starts_with('#') && line.contains("_total"));
        let parse = |line: &str| {
            line.rsplit_once(' ').map(|(series, value)| (series.to_owned(), value.parse().unwrap()))
        };
        samples.filter_map(parse).collect()
    };
    let mut link = Connection::new(host(1), host(2), 100);
    monitor.wait_until("rocemon_frames_total", send(&wire, [link.exchange(3), link.loss()].concat()));
    let before = counters();
    assert!(
        before.contains(&(r#"rocemon_worker_packets_total{worker="10.0.0.1",direction="sent"}"#.into(), 6.0))
    );

    monitor.wait_until("rocemon_flows_expired_total", 2);
    let after = counters();
    for (series, value) in before {
        assert!(after.iter().any(|later| later.0 == series && later.1 >= value), "{series} was {value}");
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn the_alert_rules_pass_their_tests() {
    succeed(
        Command::new("promtool").args(["test", "rules"]).arg(shipped("deploy/prometheus/rules.test.yml")),
    );
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_unit_and_rates_it_hardened() {
    let folder = tempfile::tempdir().unwrap();
    let unit = folder.path().join("rocemon.service");
    let program = format!("ExecStart={}", rocemon().get_program().display());
    std::fs::write(&unit, text_of("deploy/systemd/rocemon.service").replace("ExecStart=rocemon", &program))
        .unwrap();
    let said = succeed(Command::new("systemd-analyze").args(["verify", "--man=no"]).arg(&unit));
    assert!(!said.contains("rocemon"), "{said}");
    succeed(
        Command::new("systemd-analyze").args(["security", "--offline=true", "--threshold=30"]).arg(&unit),
    );
}

#[test]
#[ignore = "needs root"]
fn the_unit_and_the_daemonset_start_rocemon_with_flags_and_settings_that_it_takes() {
    enter_namespace();
    let folder = tempfile::tempdir().unwrap();
    let between = |text: &str, start: &str, end: &str| -> String {
        text.split_once(start).and_then(|(_, rest)| rest.split_once(end)).unwrap().0.to_owned()
    };
    let (unit, manifest) =
        (text_of("deploy/systemd/rocemon.service"), text_of("deploy/kubernetes/daemonset.yaml"));
    std::fs::write(folder.path().join("workers.hosts"), between(&manifest, "workers.hosts: |", "---"))
        .unwrap();
    for (arguments, settings) in [
        (
            between(&unit, "ExecStart=rocemon", "\n"),
            text_of("deploy/systemd/rocemon.toml").replace("#interface", "interface"),
        ),
        (
            between(&manifest, "args: [", "]").replace([',', '"'], ""),
            between(&manifest, "rocemon.toml: |", "#"),
        ),
    ] {
        std::fs::write(folder.path().join("rocemon.toml"), settings).unwrap();
        let arguments = arguments.replace("/etc/rocemon", ".") + " --no-socket --duration 1s";
        let said = succeed(rocemon().args(arguments.split_whitespace()).current_dir(&folder));
        assert!(said.contains(":9791/metrics") && said.contains("waiting for eth1"), "{said}");
    }
}

#[test]
#[ignore = "needs root"]
fn the_unit_and_the_daemonset_let_rocemon_name_another_users_process() {
    let (unit, manifest) =
        (text_of("deploy/systemd/rocemon.service"), text_of("deploy/kubernetes/daemonset.yaml"));
    assert!(
        !unit.contains("ProtectProc=")
            && !unit.contains("PrivateUsers=")
            && manifest.contains("hostPID: true")
    );
    let value = |text: &str, key| text.split_once(key).unwrap().1.lines().next().unwrap().to_lowercase();
    let of_unit = value(&unit, "AmbientCapabilities=").replace("cap_", "+").replace(' ', ",");
    assert_eq!(of_unit, value(&manifest, "add: ").replace(['[', ' '], "+").replace(']', ""));

    let as_user = |id: u32| {
        let mut command = Command::new("setpriv");
        command.args([format!("--reuid={id}"), format!("--regid={id}")]).arg("--clear-groups");
        command
    };
    let mut rank =
        Running::start(as_user(65533).args(["sh", "-c", "echo started >&2; exec sleep 60"]).env("RANK", "3"));
    rank.wait_for("started");
    let host = tempfile::tempdir().unwrap();
    let port = host.path().join("sys/class/infiniband/mlx5_0/ports/1");
    std::fs::create_dir_all(&port).and_then(|()| std::fs::write(port.join("state"), "4: ACTIVE")).unwrap();
    std::os::unix::fs::symlink("/proc", host.path().join("proc")).unwrap();
    let qp =
        json!({"ifname": "mlx5_0", "port": 1, "lqpn": 17, "type": "RC", "state": "RTS", "pid": rank.pid()});
    std::fs::write(host.path().join("rdma-qp.json"), json!([qp]).to_string()).unwrap();

    let mut service = as_user(65534);
    service.args(["inh-caps", "ambient-caps", "bounding-set"].map(|set| format!("--{set}=-all,{of_unit}")));
    rocemon_testkit::process::own_state(&mut service)
        .arg(rocemon().get_program())
        .args("live --device mlx5_0 --duration 100ms --no-socket --format json".split(' '));
    let report = json_of(service.arg("--root").arg(host.path()));
    assert_eq!(report["workers"][0]["name"], format!("sleep[{}] rank 3", rank.pid()));
}
