//! Two real collectors and a running `fleet`.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use nix::sys::signal::Signal;
use rocemon_testkit::clickhouse::{ClickHouse, SERVER};
use rocemon_testkit::host;
use rocemon_testkit::monitor::Monitor;
use rocemon_testkit::process::{Running, eventually, json_of, rocemon};
use rocemon_testkit::traffic::{Connection, send};
use rocemon_testkit::wire::{enter_namespace, mirror};
use serde_json::{Value, json};

#[test]
#[ignore = "needs root and clickhouse-server"]
fn one_fault_pages_once_through_an_outage_of_the_server_and_a_restart_of_the_fleet() {
    enter_namespace();
    let (mut server, store) = (ClickHouse::start(), format!("{SERVER}/rocemon"));
    let (wires, folder) = ([0, 1].map(mirror), tempfile::tempdir().unwrap());
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
    let collect =
        |name: &str| Running::live(&["--no-socket", "-i", name, "--collector", name, "--store", &store]);
    let [mut first, second] = ["mirror0", "mirror1"].map(collect);
    let start_fleet = || {
        let mut command = rocemon();
        command.args([
            "fleet",
            "--format=json",
            "--socket=socket",
            "--metrics=0",
            "--hook-timeout=1h",
            "--store",
            &store,
        ]);
        Monitor::run(command.args(["--on-diagnosis", "cat >> pages"]).current_dir(&folder), "following")
    };
    let pages = || {
        let lines = std::fs::read_to_string(folder.path().join("pages")).unwrap_or_default();
        Vec::from_iter(lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()))
    };
    let ask =
        |words: &str| json_of(rocemon().args(words.split(' ')).arg("--format=json").current_dir(&folder));

    // Four hosts all send to each other, and the first loses packets. Each mirror has the ports of two.
    let pairs = (1..=4).flat_map(|from| (1..=4).filter(move |&to| to != from).map(move |to| [from, to]));
    let mut connections =
        Vec::from_iter((1..).zip(pairs).map(|(n, [from, to])| Connection::new(host(from), host(to), 2 * n)));
    let mut losses = 0;
    let mut round = || {
        for connection in &mut connections {
            let mut packets = connection.exchange(8);
            if connection.client == host(1) {
                packets.extend(connection.loss());
                losses += 1;
            }
            for (wire, hosts) in wires.iter().zip([[1, 2].map(host), [3, 4].map(host)]) {
                if hosts.contains(&connection.client) || hosts.contains(&connection.server) {
                    send(wire, packets.clone());
                }
            }
        }
        std::thread::sleep(Duration::from_millis(200));
    };

    let mut fleet = start_fleet();
    eventually("the fault is paged and stored", || {
        round();
        !pages().is_empty()
            && ask(&format!("history --store {store}")).to_string().contains("\"collector\":\"fleet\"")
    });
    let page = pages().remove(0);
    assert_eq!(
        json!([page["event"], page["workers"], page["collector"]]),
        json!(["opened", ["10.0.0.1"], "fleet"])
    );

    server.kill();
    (0..10).for_each(|_| round());
    first.wait_for("cannot write to the store");
    fleet.process.wait_for("cannot read the store");
    server.restart();
    first.wait_for("is written again");
    fleet.process.wait_for("is read again");

    fleet.process.end(Signal::SIGKILL);
    let fleet = start_fleet();
    (0..10).for_each(|_| round());
    assert_eq!(second.report()["monitor"]["store"]["dropped"], 0);
    fleet.wait_until("rocemon_collector_silent{collector=\"mirror1\"}", 1);
    let now = ask("attach --socket=socket");
    assert_eq!(
        json!([now["diagnoses"][0]["id"], now["diagnoses"][0]["state"], now["diagnoses"][1]]),
        json!([page["id"], "open", null])
    );
    assert!(
        now["health"]["findings"].to_string().contains("missing from the collector mirror1"),
        "{}",
        now["health"]
    );
    fleet.process.report();
    assert_eq!(pages(), [page]);

    // What was seen while the server was down has arrived since.
    first.report();
    assert_eq!(ask(&format!("fleet --from=1h --store {store}"))["totals"]["violations"], losses);
}
