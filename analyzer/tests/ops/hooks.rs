use nix::sys::signal::Signal;
use rocemon_testkit::process::{Running, eventually, rocemon};
use serde_json::Value;

use crate::scene::{Recording, Scene, after_a_gap, assert_says, is_running, loss};

fn counters(scene: &Scene, flags: &str, hook: &str) -> (Value, String) {
    let outcome = scene.run(&format!("replay losses.pcap --format json {flags} --on-alert"), &[hook]);
    (outcome.json()["monitor"]["alerts"].take(), outcome.stderr)
}

#[test]
fn the_hook_gets_the_incident_on_stdin_and_in_its_environment() {
    let scene = Scene::new().with_losses(1);
    let report = scene.run("replay losses.pcap --format json --on-alert", &["cat > alert; env > env"]).json();
    let alert = &scene.json_lines("alert")[0];
    for (field, value) in report["incidents"][0].as_object().unwrap() {
        assert_eq!(&alert[field], value, "{field}");
    }
    let expected = "KIND=loss SEVERITY=warning WHERE=before-tap SRC=10.0.0.2 DST=10.0.0.1 QPN=4158 PEER_QPN=75 \
                    PSN=1002 MISSING=1 WORKER=10.0.0.2 PEER_WORKER=10.0.0.1 FOLDED=0 RECORDING=";
    for variable in expected.split(' ') {
        assert_says(&scene.read("env"), &format!("ROCEMON_{variable}\n"));
    }
}

#[test]
fn each_fault_is_paged_when_it_opens_and_resolves_and_the_second_names_the_first() {
    let scene = Scene::new().with_two_faults();
    // Were hooks to run side by side, the resolution would overtake the opening.
    scene.write(
        "settings.toml",
        "on-diagnosis = '[ $ROCEMON_EVENT = opened ] && sleep 0.3; cat >> pages; env > env'\nhook-timeout = '1h'",
    );
    let report = scene.run("replay spells.pcap --format json --config settings.toml", &[]).json();
    let pages = scene.json_lines("pages");
    let events = Vec::from_iter(pages.iter().map(|page| page["event"].as_str().unwrap()));
    assert_eq!(events, ["opened", "resolved", "opened", "resolved"]);
    assert!(pages[0]["id"] == pages[1]["id"] && pages[1]["id"] != pages[2]["id"]);
    assert_eq!([&pages[0]["time"], &pages[1]["time"]], [&pages[1]["opened"], &pages[1]["resolved"]]);
    let is_repeat = |page: &Value| page["text"].as_str().unwrap().contains("named 1 time before");
    assert_eq!(Vec::from_iter(pages.iter().map(is_repeat)), [false, false, true, true]);

    let (last, host) = (&pages[3], rustix::system::uname().nodename().to_str().unwrap().to_owned());
    let reported = report["diagnoses"].as_array().unwrap().iter().find(|it| it["id"] == last["id"]).unwrap();
    reported
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(field, value)| assert_eq!(&last[field], value, "{field}"));
    assert_eq!(last["collector"], host);
    for variable in ["EVENT=resolved", "KIND=lossy-link", "SEVERITY=warning", "WORKERS=10.1.0.2"] {
        assert_says(&scene.read("env"), &format!("ROCEMON_{variable}\n"));
    }
}

#[test]
fn a_slow_rank_is_paged_though_it_has_no_incident() {
    let scene = Scene::new().with_sample("slow-rank.pcap");
    scene.run("replay slow-rank.pcap --on-diagnosis", &["cat >> pages"]).expect(0);
    let page = &scene.json_lines("pages")[0];
    assert_eq!([&page["event"], &page["kind"]], ["opened", "slow-rank"]);
}

#[test]
fn a_workers_name_stays_text() {
    let scene = Scene::new().with_losses(1);
    let name = "a b; $(touch made) `touch made` 'c'";
    scene.write("names.csv", format!("10.0.0.2,\"{name}\"\n"));
    counters(&scene, "--workers names.csv", "printf %s \"$ROCEMON_WORKER\" > name");
    assert_eq!(scene.read("name"), name);
    assert!(!scene.path("made").exists());
}

#[test]
fn replay_delivers_every_alert_with_no_rate_limit() {
    let scene = Scene::new().with_losses(300);
    let (counters, _) = counters(&scene, "--hook-jobs 1", "echo $ROCEMON_PEER_QPN >> order");
    assert_eq!(scene.json_lines("order"), (75..375).collect::<Vec<_>>());
    assert_eq!([&counters["raised"], &counters["hook_runs"], &counters["folded"]], [300, 300, 0]);
}

#[test]
fn kinds_and_severity_choose_the_alerts() {
    let scene = Scene::new().with_losses(2);
    for (flags, runs) in
        [("--alert-on stall,loss", 2), ("--alert-on stall", 0), ("--alert-severity critical", 0)]
    {
        assert_eq!(counters(&scene, flags, "true").0["hook_runs"], runs, "{flags}");
    }
}

#[test]
fn a_failing_hook_is_reported_and_its_output_stays_off_stdout() {
    let scene = Scene::new().with_losses(3);
    let (counters, stderr) = counters(&scene, "", r"printf 'out\033[2J\n'; echo err >&2; exit 3");
    assert_eq!(counters["hook_failures"], 3);
    for part in ["hook: out", "hook: err", "exit status: 3", "3 hooks failed"] {
        assert_says(&stderr, part);
    }
    assert!(!stderr.contains('\x1b'));
}

#[test]
fn a_hung_hook_is_killed_when_its_time_is_up() {
    let scene = Scene::new().with_losses(2);
    let (counters, stderr) = counters(&scene, "--hook-timeout 200ms", "yes");
    assert_eq!(counters["hook_timeouts"], 2);
    assert_says(&stderr, "timed out");
}

#[test]
fn a_hook_is_killed_with_its_children() {
    let scene = Scene::new();
    let hook = "sleep 1000 & echo $! > pid; wait";
    let running = Running::start(&mut scene.command("alert-test --hook-timeout 1h --on-alert", &[hook]));
    scene.wait_for_lines("pid", 1);
    assert!(is_running(&scene.read("pid")));
    assert_eq!(running.end(Signal::SIGINT).stdout, "hook: FAILED\n");
    eventually("its child is gone", || !is_running(&scene.read("pid")));
}

#[test]
fn as_many_hooks_run_at_once_as_are_allowed() {
    let scene = Scene::new().with_losses(9);
    let hook =
        "echo 1 >> log; until [ $(wc -l < log) -ge 3 ]; do sleep 0.02; done; sleep 0.1; echo -1 >> log";
    counters(&scene, "--hook-jobs 3 --hook-timeout 2m", hook);
    let running = scene.json_lines("log").into_iter().scan(0, |running, step| {
        *running += step.as_i64().unwrap();
        Some(*running)
    });
    assert_eq!(running.max(), Some(3));
}

#[test]
fn alert_test_tries_each_destination_and_fails_if_one_does() {
    let scene = Scene::new();
    let outcome = scene
        .run("alert-test --alert-on gap --events log --record kept --on-alert", &["cat > alert"])
        .expect(0);
    assert_eq!(outcome.stdout, "events: delivered\nrecording: delivered\nhook: delivered\n");
    let alert = &scene.json_lines("alert")[0];
    assert_says(alert["text"].as_str().unwrap(), "This is a test");
    assert!(std::path::Path::new(alert["recording"].as_str().unwrap()).is_file());

    assert_eq!(scene.run("alert-test --on-alert false", &[]).expect(2).stdout, "hook: FAILED\n");
    let outcome =
        scene.run("alert-test --on-alert false --on-diagnosis", &["echo $ROCEMON_EVENT >> pages"]).expect(2);
    assert_eq!(
        [outcome.stdout, scene.read("pages")],
        ["hook: FAILED\ndiagnosis hook: delivered\n", "opened\nresolved\n"]
    );
    assert_says(&scene.run("alert-test --on-diagnosis", &[" "]).expect(2).stderr, "empty command");
    assert_says(&scene.run("alert-test", &[]).expect(2).stderr, "nothing to test");
}

#[test]
#[ignore = "needs root"]
fn as_a_containers_first_process_it_reaps_what_hooks_leave_behind() {
    let scene = Scene::new();
    let (input, feed) = std::io::pipe().unwrap();
    let mut command = std::process::Command::new("unshare");
    scene.set_up(&mut command).args(["--pid", "--kill-child"]).arg(rocemon().get_program()).stdin(input);
    command.args(["replay", "-", "--hook-timeout", "1s", "--on-alert", "sleep 1000 & sleep 1000"]);
    let mut running = Running::start(&mut command);
    let mut feed = Recording::new(feed);
    feed.add(&loss(0));
    running.wait_for("timed out");
    let first_process = children(running.pid())[0];
    eventually("no zombie is left", || children(first_process).is_empty());
}

fn children(parent: u32) -> Vec<u32> {
    let pids = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let line = format!("PPid:\t{parent}\n");
    pids.filter(|pid| {
        std::fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| status.contains(&line))
    })
    .collect()
}

#[test]
#[ignore = "needs root"]
fn live_alerts_are_folded_and_all_accounted_for() {
    let scene = Scene::new();
    let (running, mirror) = scene.live("--alert-flow-limit 3 --events log --on-alert", &["cat >> alerts"]);
    (0..=50).for_each(|round| mirror.send(&after_a_gap(0, round)));
    scene.wait_for_lines("log", 50);
    scene.wait_for_lines("alerts", 3);
    eventually("no hook is left as a zombie", || children(running.pid()).is_empty());
    let counters = running.report()["monitor"]["alerts"].take();

    let alerts = scene.json_lines("alerts");
    let folded: u64 = alerts.iter().map(|alert| alert["folded"].as_u64().unwrap()).sum();
    assert!(alerts.len() < 10);
    assert_eq!(alerts.len() as u64 + folded, 50);
    assert_eq!([&counters["raised"], &counters["folded"]], [50, folded]);
}
