//! The store on ClickHouse.

use std::process::Command;

use rocemon_testkit::clickhouse::{ClickHouse, PASSWORD, SERVER, sql, wait_until_ready};
use rocemon_testkit::process::{Running, json_of, rocemon};
use rocemon_testkit::sample;
use rocemon_testkit::wire::enter_namespace;

use crate::verdict::{holds_for_a_lossy_link, holds_for_a_slow_rank};
use crate::{succeed, text_of};

const TABLES: [&str; 5] = ["routes", "intervals", "diagnoses", "incidents", "steps"];

fn url(database: &str) -> String {
    format!("{SERVER}/{database}")
}

fn replay(store: &str) -> Command {
    let mut command = rocemon();
    command.args(["replay", "--store", store]).arg(sample("slow-rank.pcap"));
    command
}

/// Everything that rocemon and its manual ask of a server.
fn takes_all_the_sql() {
    holds_for_a_slow_rank(&url("slow"));
    holds_for_a_lossy_link(&url("rocemon"));
    let manual = text_of("docs/fleet.md");
    let queries = manual.split("```sql").last().unwrap().split("```").next().unwrap().split_terminator(";\n");
    assert_eq!(queries.map(|query| assert!(!sql(query).is_empty(), "{query}")).count(), 3);

    let why =
        json_of(rocemon().args(["why", "--format=json", "--host=10.1.0.0", "--store", &url("rocemon")]));
    assert_eq!(why["connections"][0]["incidents"][0]["kind"], "loss");
    let running = json_of(rocemon().args([
        "fleet",
        "--no-socket",
        "--duration=3s",
        "--format=json",
        "--store",
        &url("rocemon"),
    ]));
    assert_eq!(running["source"]["notes"].to_string(), "[]");

    for (table, days) in [("routes", 2), ("intervals", 2), ("steps", 2), ("steps", 92)] {
        sql(&format!(
            "INSERT INTO slow.{table} (time, written) VALUES ({days}, toUInt64(now()) - {days} * 86400)"
        ));
    }
    succeed(&mut replay(&url("slow")));
    let left = ["routes", "intervals", "steps"]
        .map(|table| sql(&format!("SELECT time FROM slow.{table} WHERE time < 100")));
    assert_eq!(left, ["", "", "2"]);
    assert_ne!(sql("SELECT count() FROM slow.routes"), "0");
}

#[test]
#[ignore = "needs root and clickhouse-server"]
fn debians_server_gives_the_same_verdicts_and_old_rows_expire() {
    enter_namespace();
    let _server = ClickHouse::start();
    takes_all_the_sql();
}

#[test]
#[ignore = "needs root, and ROCEMON_CHDB_PYTHON"]
fn so_does_the_current_engine() {
    enter_namespace();
    let python =
        std::env::var_os("ROCEMON_CHDB_PYTHON").expect("run `cargo xtask test`, which installs chdb");
    let (folder, script) = (tempfile::tempdir().unwrap(), include_str!("chdb_server.py"));
    let _server = Running::start(Command::new(python).args(["-c", script]).current_dir(&folder));
    wait_until_ready();
    takes_all_the_sql();
}

#[test]
#[ignore = "needs root and clickhouse-server"]
fn distributed_tables_over_two_shards_give_the_same_verdict() {
    enter_namespace();
    let _server = ClickHouse::start();
    for shard in ["one", "two"] {
        succeed(rocemon().args(["fleet", "--no-socket", "--duration=1ms", "--store", &url(shard)]));
    }
    sql("CREATE DATABASE whole");
    for (table, key) in TABLES
        .into_iter()
        .zip(["batch", "batch", "collector", "collector", "collector"])
        .chain([("version", "version")])
    {
        sql(&format!(
            "CREATE TABLE whole.{table} AS one.{table} ENGINE = Distributed(two, '', {table}, cityHash64({key}))"
        ));
    }
    holds_for_a_slow_rank(&url("whole"));
    assert!(["one", "two"].iter().all(|shard| sql(&format!("SELECT count() FROM {shard}.routes")) != "0"));
}

#[test]
#[ignore = "needs root, clickhouse-server and systemd-analyze"]
fn the_unit_and_the_deployment_start_a_fleet() {
    enter_namespace();
    let (_server, folder) = (ClickHouse::start(), tempfile::tempdir().unwrap());
    let between = |text: &str, start: &str, end: &str| -> String {
        text.split_once(start).and_then(|(_, rest)| rest.split_once(end)).unwrap().0.to_owned()
    };
    let (unit, manifest) =
        (text_of("deploy/systemd/rocemon-fleet.service"), text_of("deploy/kubernetes/fleet.yaml"));
    let write = |name: &str, text: String| std::fs::write(folder.path().join(name), text).unwrap();
    write(
        "fleet.toml",
        between(&manifest, "fleet.toml: |", "#").replace("https://clickhouse.example:8443", SERVER),
    );
    write("workers.hosts", between(&manifest, "workers.hosts: |", "---"));
    for arguments in
        [between(&unit, "ExecStart=rocemon", "\n"), between(&manifest, "args: [", "]").replace(',', "")]
    {
        let arguments = arguments.replace("/etc/rocemon", ".") + " --no-socket --duration 1s";
        let said = succeed(rocemon().args(arguments.split_whitespace()).current_dir(&folder));
        assert!(said.contains(":9792/metrics") && said.contains("No collector"), "{said}");
    }
    write(
        "a.service",
        unit.replace("ExecStart=rocemon", &format!("ExecStart={}", rocemon().get_program().display())),
    );
    for check in [["verify", "--man=no", "--no-pager"], ["security", "--offline=true", "--threshold=30"]] {
        succeed(Command::new("systemd-analyze").args(check).arg(folder.path().join("a.service")));
    }
}

#[test]
#[ignore = "needs root and clickhouse-server"]
fn a_refusal_is_a_clear_error_that_does_not_show_the_password() {
    enter_namespace();
    let mut server = ClickHouse::start();
    let with = |credentials: &str| url("a").replace("//", &format!("//{credentials}@"));
    let refuses = |command: &mut Command, expected: &str| {
        let output = command.arg("-vv").output().unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(
            output.status.code() == Some(2) && said.contains(expected) && !said.contains("s3cret"),
            "{said}"
        );
    };
    let folder = tempfile::tempdir().unwrap();
    let settings = folder.path().join("rocemon.toml");
    std::fs::write(&settings, format!("store = '{}'", with("writer:s3cret%2Fp%40ss"))).unwrap();
    refuses(rocemon().args(["history", "--config"]).arg(&settings), "none of rocemon's tables");

    let mut hooked = replay(&url("a"));
    hooked.envs([("CLICKHOUSE_USER", "writer"), ("CLICKHOUSE_PASSWORD", PASSWORD)]);
    let said = succeed(hooked.args(["--hook-timeout=1h", "--on-diagnosis", "env | grep CLICKHOUSE"]));
    assert!(said.contains("CLICKHOUSE_USER") && !said.contains("s3cret"), "{said}");
    let said = succeed(rocemon().args(["history", "--config"]).arg(&settings));
    assert!(said.contains("slow-rank") && !said.contains("s3cret"), "{said}");
    succeed(rocemon().args(["fleet", "--from=2020-01-01", "--store", &with("reader")]));

    refuses(&mut replay(&with("writer:s3cret")), "refuses the user or the password");
    refuses(&mut replay(&with("reader")), "lacks a right");
    sql("INSERT INTO a.version VALUES (2)");
    refuses(&mut replay(&url("a")), "a later release");
    server.kill();
    refuses(&mut replay(&with("writer:s3cret")), "not stored in http://127.0.0.1:8123/a");
}
