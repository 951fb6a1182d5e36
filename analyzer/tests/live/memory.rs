//! A diagnosis outlasts the process that opened it.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use nix::sys::signal::Signal;
use rocemon_testkit::host;
use rocemon_testkit::process::{Running, eventually, json_of, rocemon};
use rocemon_testkit::traffic::{Connection, send};
use rocemon_testkit::wire::{enter_namespace, mirror};
use serde_json::{Value, json};

#[test]
#[ignore = "needs root"]
fn a_fault_opens_survives_a_kill_and_resolves_under_one_id() {
    enter_namespace();
    let (wire, folder) = (mirror(0), tempfile::tempdir().unwrap());
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
    let run = |words: &str| {
        let mut command = rocemon();
        command.current_dir(&folder).env("STATE_DIRECTORY", folder.path()).args(words.split(' '));
        command
    };
    let start = |format: &str| {
        let mut command = run(&format!("live -i mirror0 --no-socket --hook-timeout 1h --format {format}"));
        let mut live = Running::start(command.args(["--on-diagnosis", "cat >> pages"]));
        live.wait_for("listening on");
        live
    };
    let pages = || {
        let lines = std::fs::read_to_string(folder.path().join("pages")).unwrap_or_default();
        Vec::from_iter(lines.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()))
    };
    let history = || json_of(&mut run("history --format json"));

    // Of four hosts that all send to each other, the first loses packets.
    let pairs = (1..=4).flat_map(|from| (1..=4).filter(move |&to| to != from).map(move |to| [from, to]));
    let mut connections =
        Vec::from_iter((1..).zip(pairs).map(|(n, [from, to])| Connection::new(host(from), host(to), 2 * n)));
    let mut round = |is_lossy: bool| {
        for connection in &mut connections {
            send(&wire, connection.exchange(8));
            if is_lossy && connection.client == host(1) {
                send(&wire, connection.loss());
            }
        }
        std::thread::sleep(Duration::from_millis(100));
    };

    let live = start("json");
    eventually("the fault is paged and stored", || {
        round(true);
        pages().last().is_some_and(|page| page["workers"] == json!(["10.0.0.1"]))
            && history()["diagnoses"][0]["workers"] == json!(["10.0.0.1"])
    });
    live.end(Signal::SIGKILL);
    let (before, id) = (pages().len(), pages()[0]["id"].clone());
    assert_eq!(
        [&history()["diagnoses"][0]["id"], &history()["diagnoses"][0]["state"]],
        [&id, &json!("open")]
    );

    let live = start("json");
    (0..30).for_each(|_| round(true));
    eventually("it resolves", || {
        round(false);
        pages().last().is_some_and(|page| page["event"] == "resolved")
    });
    let report = live.report();
    assert_eq!((pages()[0]["event"].as_str(), pages().len()), (Some("opened"), before + 1), "{:?}", pages());
    assert!(pages().iter().all(|page| page["id"] == id));
    let found = history();
    assert_eq!(found["diagnoses"].as_array().unwrap().len(), 1);
    assert_eq!([&found["diagnoses"][0]["id"], &found["diagnoses"][0]["state"]], [&id, &json!("resolved")]);
    assert_eq!([&found["offenders"][0]["worker"], &report["diagnoses"][0]["id"]], [&json!("10.0.0.1"), &id]);

    // The next run knows of it, and so does the page of the next fault.
    let live = start("html");
    eventually("the next fault is paged", || {
        round(true);
        pages().last().is_some_and(|page| page["id"] != id && page["times_before"] == 1)
    });
    assert!(live.end(Signal::SIGINT).stdout.contains("Before this run"));
}
