//! The store, and the commands that read it.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use nix::sys::signal::Signal;
use rocemon_testkit::capture::capture;
use rocemon_testkit::process::Running;
use rocemon_testkit::training::Training;
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::scene::{Outcome, Scene, assert_says};

/// It needs no privilege, and hears nothing.
const LIVE: &str = "live --sflow 0 --format json";

fn row_counts(scene: &Scene) -> [u64; 5] {
    let store = Connection::open(scene.path("store")).unwrap();
    let count =
        |table| store.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap();
    ["routes", "intervals", "diagnoses", "incidents", "steps"].map(count)
}

fn history(scene: &Scene, flags: &[&str]) -> Value {
    scene.run("history --store store --format json", flags).json()
}

#[test]
fn an_old_capture_is_stored_once_and_its_owner_alone_can_read_it() {
    let scene = Scene::new().with_losses(30);
    std::fs::copy(capture(Training::with_a_slow_rank().frames()), scene.path("slow-rank.pcap")).unwrap();
    let replay = || {
        ["slow-rank.pcap", "losses.pcap"]
            .map(|it| scene.run("replay --store store --format json", &[it]).json())
    };
    let (reports, rows) = (replay(), row_counts(&scene));
    assert!(rows.iter().all(|&count| count > 0), "{rows:?}");
    assert_eq!((&replay()[0]["diagnoses"], row_counts(&scene)), (&reports[0]["diagnoses"], rows));
    assert_eq!(scene.path("store").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let slow = &reports[0]["diagnoses"][0];
    let worker = slow["workers"][0].as_str().unwrap();
    let found = history(&scene, &["--host", worker, "--from", slow["began"].as_str().unwrap()]);
    assert_eq!([&found["diagnoses"][0]["id"], &found["diagnoses"][1]], [&slow["id"], &Value::Null]);
    assert_eq!(
        [&found["offenders"][0]["worker"], &found["offenders"][0]["times"]],
        [&json!(worker), &json!(1)]
    );
    assert_eq!(found["jobs"][0]["workers"], reports[0]["jobs"][0]["workers"]);
    assert!(found["jobs"][0]["step_times"][0]["step_time_s"].as_f64() > Some(0.0));
    for elsewhere in [["--host", "192.0.2.1"], ["--until", "2001-01-01"], ["--since", "2040-01-01"]] {
        let found = history(&scene, &elsewhere);
        assert_eq!([&found["diagnoses"], &found["jobs"]], [&json!([]); 2], "{elsewhere:?}");
    }
    let text = scene.run("history --store store", &[]).expect(0).stdout;
    ["slow-rank", slow["id"].as_str().unwrap(), "OFFENDER", "STEPS"]
        .iter()
        .for_each(|it| assert_says(&text, it));
}

#[test]
fn names_stay_text() {
    const NAME: &str = "x'); DROP TABLE diagnoses; --";
    let scene = Scene::new().with_sample("slow-rank.pcap");
    let report = scene.run("replay slow-rank.pcap --format json", &[]).json();
    scene.write(
        "workers.toml",
        format!("[[worker]]\nname = \"{NAME}\"\naddress = {}", report["diagnoses"][0]["workers"][0]),
    );
    scene.run("replay slow-rank.pcap --store store --workers workers.toml --collector", &[NAME]).expect(0);
    let found = history(&scene, &["--host", NAME]);
    assert_eq!([&found["diagnoses"][0]["collector"], &found["offenders"][0]["worker"]], [NAME; 2]);
    assert_eq!(history(&scene, &["--host", "' OR ''='"])["diagnoses"], json!([]));
}

#[test]
fn processes_share_a_store_and_one_fault_seen_by_all_is_one_offence() {
    let scene = Scene::new().with_sample("slow-rank.pcap");
    let start =
        |name| Running::start(&mut scene.command("replay slow-rank.pcap --store store --collector", &[name]));
    for ended in ["a", "b", "c", "d"].map(start).map(Running::wait) {
        assert!(ended.status.success(), "{}", ended.stderr);
    }
    let found = history(&scene, &[]);
    let ids = found["diagnoses"].as_array().unwrap().iter().map(|it| it["id"].as_str());
    assert_eq!(
        (std::collections::BTreeSet::from_iter(ids).len(), &found["offenders"][0]["times"]),
        (4, &json!(1))
    );
}

#[test]
fn a_file_that_is_damaged_foreign_or_later_is_left_as_it_is() {
    let scene = Scene::new().with_losses(30);
    scene.run("replay losses.pcap --store good", &[]).expect(0);
    let good = std::fs::read(scene.path("good")).unwrap();
    let changed_by = |start: &[u8], sql: &str| {
        scene.write("changed", start);
        Connection::open(scene.path("changed")).unwrap().execute_batch(sql).unwrap();
        std::fs::read(scene.path("changed")).unwrap()
    };
    let cases = [
        (b"my notes".to_vec(), "no store of rocemon's"),
        (changed_by(b"", "CREATE TABLE mine (a)"), "no store of rocemon's"),
        (changed_by(&good, "PRAGMA user_version = 2"), "a later release"),
        (good[..good.len() / 2].to_vec(), "damaged"),
        ([&good[..8192], &vec![0xa5; good.len() - 8192][..]].concat(), "damaged"),
    ];
    for (content, expected) in cases {
        scene.write("history.db", &content);
        for command in ["replay losses.pcap", "history", "why", LIVE] {
            let stderr = scene.run(command, &["--store", "history.db"]).expect(2).stderr;
            [expected, "history.db"].iter().for_each(|part| assert_says(&stderr, part));
        }
        let live =
            Outcome::of(scene.command(LIVE, &["--duration=10ms"]).env("STATE_DIRECTORY", scene.path("")));
        ["Keeping no history", expected].iter().for_each(|part| assert_says(&live.stderr, part));
        assert_eq!(live.json()["source"]["store"], Value::Null);
        assert!(std::fs::read(scene.path("history.db")).unwrap() == content, "{expected}");
    }
}

#[test]
fn live_has_a_store_in_the_users_state_folder_unless_told_not_to() {
    let scene = Scene::new();
    let at_home = |words: &str| {
        let mut command = scene.command(words, &[]);
        Outcome::of(
            command.env_remove("STATE_DIRECTORY").env_remove("XDG_STATE_HOME").env("HOME", scene.path("")),
        )
    };
    at_home(&format!("{LIVE} --duration 10ms --no-store")).expect(0);
    assert!(!scene.path(".local").exists());
    let (report, file) =
        (at_home(&format!("{LIVE} --duration 10ms")).json(), scene.path(".local/state/rocemon/history.db"));
    assert_eq!(
        [&report["source"]["store"], &report["monitor"]["store"]["dropped"]],
        [&json!(file), &json!(0)]
    );
    assert_says(&at_home("history").expect(0).stdout, "No diagnosis is stored.");
}

#[test]
#[ignore = "slow"]
fn a_locked_store_stops_nothing_and_what_it_missed_is_counted() {
    let scene = Scene::new();
    let mut live = Running::start(&mut scene.command(LIVE, &["--store", "store"]));
    live.wait_for("listening on");
    let other = Connection::open(scene.path("store")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_says(&live.wait_for("cannot write to the store"), "locked");
    assert!(scene.run("attach --format json", &[]).json()["monitor"]["store"]["waiting"].as_u64() > Some(0));
    other.execute_batch("COMMIT").unwrap();
    live.wait_for("is written again");

    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let ended = live.end(Signal::SIGINT);
    assert_says(&ended.stderr, "not stored in");
    let counters = &serde_json::from_str::<Value>(&ended.stdout).unwrap()["monitor"]["store"];
    assert!(
        ["written", "dropped", "failures"].iter().all(|it| counters[it].as_u64() > Some(0)),
        "{counters}"
    );
}

#[test]
fn with_no_room_a_replay_reports_in_full_and_the_file_stays_whole() {
    let scene = Scene::new().with_losses(1000);
    let (limited, program) =
        ("ulimit -f 400; exec \"$0\" replay losses.pcap --store store", scene.command("", &[]));
    let ended =
        Outcome::of(scene.set_up(&mut Command::new("sh")).args(["-c", limited]).arg(program.get_program()));
    let ended = ended.expect(2);
    assert_says(&ended.stderr, "cannot write to the store");
    ["1,000", "stored"].iter().for_each(|part| assert_says(&ended.stdout, part));
    assert_eq!(history(&scene, &[])["rows_skipped"], 0);
}

#[test]
fn why_reaches_back_with_and_without_a_running_live() {
    let scene = Scene::new().with_losses(30);
    let report = scene.run("replay losses.pcap --store store --format json", &[]).json();
    let ask = |flags: &str| {
        let answer = scene.run(&format!("why --host 10.0.0.2 --qpn 0x4b --format json {flags}"), &[]).json();
        (answer["connections"][0]["incidents"][0]["kind"].clone(), answer["diagnoses"][0]["id"].clone())
    };
    let expected = (json!("loss"), report["diagnoses"][0]["id"].clone());
    assert!(expected.1.is_string());
    assert_eq!(ask("--store store"), expected);

    let mut live = Running::start(&mut scene.command(LIVE, &["--store", "store"]));
    live.wait_for("listening on");
    assert_eq!([ask("--since 2020-01-01"), ask("")], [expected, Default::default()]);
    assert_eq!(live.report()["diagnoses"], json!([]), "what a replay left open is not live's");
}
