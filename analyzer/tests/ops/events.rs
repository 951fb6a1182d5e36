use serde_json::Value;

use crate::scene::{Outcome, Scene, assert_says, loss};

#[test]
fn events_are_the_reports_incidents_and_are_appended() {
    let scene = Scene::new().with_losses(3);
    let report = scene.run("replay losses.pcap --format json --events log", &[]).json();
    let mut events = scene.json_lines("log");
    for event in &mut events {
        event.as_object_mut().unwrap().remove("diagnosis");
        let collector = event.as_object_mut().unwrap().remove("collector").unwrap();
        assert_eq!(collector.as_str(), rustix::system::uname().nodename().to_str().ok());
    }
    let mut incidents = report["incidents"].clone();
    for incident in incidents.as_array_mut().unwrap() {
        assert_eq!(
            incident.as_object_mut().unwrap().remove("diagnosis").unwrap()["id"],
            report["diagnoses"][0]["id"]
        );
    }
    assert_eq!(Value::from(events), incidents);
    scene.run("replay losses.pcap --events log", &[]).expect(0);
    assert_eq!(scene.json_lines("log").len(), 6);
}

#[test]
fn on_stdout_they_are_all_that_is_there() {
    let outcome = Scene::new().with_losses(3).run("replay losses.pcap --events -", &[]).expect(0);
    let kinds: Vec<_> = outcome
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["kind"].take())
        .collect();
    assert_eq!(kinds, ["loss"; 3]);
}

#[test]
fn a_full_disk_is_reported_and_stops_nothing() {
    let scene = Scene::new().with_losses(3);
    let outcome = scene
        .run("replay losses.pcap --format json --events /dev/full --on-alert", &["cat >> alerts"])
        .expect(2);
    assert_says(&outcome.stderr, "cannot write events to /dev/full");
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(report["monitor"]["alerts"]["event_write_failures"], 3);
    assert_eq!(scene.json_lines("alerts").len(), 3);
}

#[test]
fn a_write_that_only_partly_fits_leaves_no_half_line() {
    let scene = Scene::new().with_losses(30);
    let limited = "ulimit -f 16; exec \"$0\" replay losses.pcap --events log";
    let program = scene.command("", &[]).get_program().to_owned();
    Outcome::of(scene.set_up(&mut std::process::Command::new("sh")).args(["-c", limited]).arg(program))
        .expect(2);
    assert!((1..30).contains(&scene.json_lines("log").len()));
}

#[test]
fn a_closed_pipe_is_reported_and_stops_nothing() {
    let scene = Scene::new().with_losses(3);
    let (_, closed) = std::io::pipe().unwrap();
    let mut command = scene.command("replay losses.pcap --events - --on-alert", &["cat >> alerts"]);
    assert_says(&Outcome::of(command.stdout(closed)).expect(0).stderr, "cannot write events to stdout");
    assert_eq!(scene.json_lines("alerts").len(), 3);
}

#[test]
#[ignore = "needs root"]
fn a_fifo_that_nobody_reads_holds_up_neither_capture_nor_the_end() {
    let scene = Scene::new();
    nix::unistd::mkfifo(&scene.path("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let (running, mirror) = scene.live("--events fifo --on-alert", &["cat >> alerts"]);
    mirror.send(&loss(0));
    scene.wait_for_lines("alerts", 1);
    let report = running.report();
    assert_eq!(report["totals"]["packets"], 9);
    assert_eq!(report["monitor"]["alerts"]["event_write_failures"], 1);
}
