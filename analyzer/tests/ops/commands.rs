use std::process::Stdio;

use nix::sys::signal::Signal;
use rocemon_testkit::process::{Running, eventually, rocemon};

use crate::scene::{Outcome, Recording, Scene, assert_says, loss};

#[test]
fn the_exit_status_tells_findings_from_trouble() {
    let scene = Scene::new().with_losses(1);
    for (kinds, status) in [("stall,timeout", 0), ("stall,loss", 1), ("any", 1), ("los", 2)] {
        scene.run("replay losses.pcap --fail-on", &[kinds]).expect(status);
    }
    let missing = scene.run("replay absent.pcap --fail-on loss --format json", &[]).expect(2);
    assert_says(&missing.stderr, "absent.pcap");
    assert_eq!(missing.stdout, "");
}

#[test]
fn damage_outranks_a_finding_and_keeps_the_report() {
    let scene = Scene::new().with_losses(1);
    scene
        .write("damaged.pcap", [std::fs::read(scene.path("losses.pcap")).unwrap(), vec![0xff; 200]].concat());
    let outcome = scene.run("replay damaged.pcap --fail-on loss --format json", &[]).expect(2);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&outcome.stdout).unwrap()["totals"]["packets"], 9);
    assert_says(&outcome.stderr, "damaged.pcap");
}

#[test]
fn filters_and_the_time_range_reach_the_engine() {
    let scene = Scene::new().with_losses(3);
    let cases = [
        ("--host 10.0.0.0/24", 27),
        ("--host 10.0.0.9", 0),
        ("--qpn 0x103e,75", 9),
        ("--vlan 7", 0),
        ("--port 4792", 0),
        ("--from 850us", 18),
        ("--until 2023-11-14T22:13:20.00095Z", 9),
    ];
    for (flags, packets) in cases {
        let report = scene.run(&format!("replay losses.pcap --format json {flags}"), &[]).json();
        assert_eq!(report["totals"]["packets"], packets, "{flags}");
    }
}

#[test]
fn flags_that_cannot_work_are_refused_with_the_reason() {
    let scene = Scene::new().with_losses(1);
    let cases = [
        ("--events - --format json", "both want stdout"),
        ("--tui", "terminal"),
        ("--from 2s --until 1s", "later than"),
        ("--vlan 1,2,3,4,5,6,7,8,9", "at most 8"),
        ("--events losses.pcap", "would write into"),
        ("--events no/such/folder", "no/such/folder"),
        ("--on-alert true --hook-user no-such-user", "no user"),
        ("--config absent.toml", "absent.toml"),
    ];
    for (flags, reason) in cases {
        assert_says(&scene.run(&format!("replay losses.pcap {flags}"), &[]).expect(2).stderr, reason);
    }
}

#[test]
fn a_closed_stdout_is_no_error_and_a_full_one_is() {
    let scene = Scene::new().with_losses(1);
    for words in
        ["replay losses.pcap", "replay losses.pcap --format csv", "why losses.pcap", "man", "completions zsh"]
    {
        let (_, closed) = std::io::pipe().unwrap();
        assert_eq!(Outcome::of(scene.command(words, &[]).stdout(closed)).expect(0).stderr, "");
        let full = std::fs::File::create("/dev/full").unwrap();
        assert_says(&Outcome::of(scene.command(words, &[]).stdout(full)).expect(2).stderr, "cannot write");
    }
}

#[test]
fn a_pipe_alerts_as_it_trickles_in_and_a_signal_ends_it_with_the_report() {
    let scene = Scene::new();
    let (input, feed) = std::io::pipe().unwrap();
    let running =
        Running::start(scene.command("replay - --format json --on-alert", &["cat >> alerts"]).stdin(input));
    let mut feed = Recording::new(feed);
    feed.add(&loss(0));
    scene.wait_for_lines("alerts", 1);
    assert_eq!(running.report()["totals"]["packets"], 9);
}

#[test]
fn a_run_whose_only_reader_has_gone_ends() {
    let (_, closed) = std::io::pipe().unwrap();
    let scene = Scene::new();
    let mut demo = scene.command("demo", &[]).stdout(closed).stderr(Stdio::null()).spawn().unwrap();
    eventually("the demo ends", || demo.try_wait().unwrap().is_some());
    assert!(demo.wait().unwrap().success());
}

#[test]
#[ignore = "needs root"]
fn live_prints_the_report_when_it_is_stopped() {
    let scene = Scene::new();
    let (running, mirror) = scene.live("--on-alert", &["cat >> alerts"]);
    mirror.send(&loss(0));
    scene.wait_for_lines("alerts", 1);
    let ended = running.end(Signal::SIGTERM);
    assert!(ended.status.success());
    assert_eq!(serde_json::from_str::<serde_json::Value>(&ended.stdout).unwrap()["totals"]["packets"], 9);
}

#[test]
fn a_line_a_second_is_printed_unless_quiet() {
    let scene = Scene::new();
    let start = |name: &str, flags: &str| {
        let mut shell = std::process::Command::new("sh");
        let script = format!("exec \"$0\" demo {flags} > {name}");
        Running::start(scene.set_up(&mut shell).args(["-c", &script]).arg(rocemon().get_program()))
    };
    let status_lines = |name| scene.read(name).lines().filter(|line| line.contains(" messages/s  ")).count();
    let mut quiet = start("quiet", "--quiet --metrics 0");
    quiet.wait_for("/metrics");
    let _usual = start("usual", "");
    eventually("two lines are printed", || status_lines("usual") >= 2);
    assert!(quiet.end(Signal::SIGTERM).status.success());
    assert_eq!(status_lines("quiet"), 0);
}

#[test]
fn verbose_logs_to_stderr_as_text_and_more_with_each_v() {
    let scene = Scene::new().with_losses(1);
    let run =
        |flags| scene.run(&format!("replay losses.pcap --format json {flags} --record"), &["a\x1b[2J\nb"]);
    let [plain, once, twice] = ["", "-v", "-vv"].map(run);
    assert_eq!((&plain.json(), plain.stderr.as_str()), (&twice.json(), ""));
    assert!(once.stderr.contains(" INFO ") && !once.stderr.contains(" DEBUG "), "{}", once.stderr);
    assert_says(&twice.stderr, "incident 1, loss from 10.0.0.2 to 10.0.0.1");
    // The recorder's thread logs this one.
    assert_says(&twice.stderr, r"a\u{1b}[2J\nb/rocemon-");
}

#[test]
#[ignore = "slow"]
fn a_log_that_nobody_reads_holds_up_nothing() {
    let scene = Scene::new().with_losses(6000);
    let (_unread, stderr) = std::io::pipe().unwrap();
    let report =
        Outcome::of(scene.command("replay losses.pcap -vv --format json", &[]).stderr(stderr)).json();
    assert_eq!(report["totals"]["packets"], 9 * 6000);
}

#[test]
fn fail_on_takes_kinds_of_diagnosis_even_if_they_have_resolved() {
    let scene = Scene::new().with_two_faults().with_sample("slow-rank.pcap");
    scene.run("replay slow-rank.pcap --fail-on loss,slow-rank", &[]).expect(1);
    scene.run("replay slow-rank.pcap --fail-on loss,hung-rank,lossy-link", &[]).expect(0);
    scene.run("replay spells.pcap --fail-on lossy-link", &[]).expect(1);
}

#[test]
fn the_text_report_has_the_id_that_extract_takes() {
    let scene = Scene::new().with_losses(2);
    let report = scene.run("replay losses.pcap", &[]).expect(0).stdout;
    let (before, _) = report.split_once("Incident 2; PSN 5098").expect(&report);
    assert!(before.contains("0x103f"), "{report}");
    scene.run("extract losses.pcap --incident 2 -w part.pcapng", &[]).expect(0);
    assert_eq!(scene.run("replay part.pcapng --format json", &[]).json()["incidents"][0]["psn"], 5098);
}
