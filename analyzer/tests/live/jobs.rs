//! A job in real time, through the probe and its coarse clock.

use std::time::{Duration, Instant};

use rocemon_testkit::capture::Timed;
use rocemon_testkit::monitor::Monitor;
use rocemon_testkit::overlapped::{self, Shape};
use rocemon_testkit::process::eventually;
use rocemon_testkit::traffic::send_frame;
use rocemon_testkit::training::{Collective, Training};
use rocemon_testkit::wire::{enter_namespace, mirror};
use serde_json::json;

fn play(frames: &[Timed], send: impl Fn(&[u8])) {
    let started = Instant::now();
    for (time, frame) in frames {
        let early = Duration::from_nanos(*time).saturating_sub(started.elapsed());
        std::thread::sleep(if early > Duration::from_millis(1) { early } else { Duration::ZERO });
        send(frame);
    }
}

/// The kind and the suspects of each diagnosis that has paged, once one has.
fn pages_of(frames: &[Timed]) -> String {
    enter_namespace();
    let (wire, folder) = (mirror(0), tempfile::tempdir().unwrap());
    let mut command = Monitor::command("-i mirror0");
    command.args(["--on-diagnosis", "cat >> pages"]);
    let _monitor = Monitor::run(command.current_dir(&folder), "listening on");
    play(frames, |frame| send_frame(&wire, frame));
    let pages = || std::fs::read_to_string(folder.path().join("pages")).unwrap_or_default();
    eventually("the hook has run", || pages().ends_with('\n'));
    let brief = |line| {
        serde_json::from_str(line)
            .map(|it: serde_json::Value| format!("{} {}", it["kind"], it["workers"]))
            .unwrap()
    };
    String::from_iter(std::collections::BTreeSet::from_iter(pages().lines().map(brief)))
}

#[test]
#[ignore = "needs root"]
fn the_hung_rank_of_a_ddp_job_pages() {
    let frames = overlapped::job(Shape::Ddp, 21, |step, host| (step < 20 || host != 4).then_some(1.0));
    assert_eq!(pages_of(&frames), r#""hung-rank" ["10.0.0.4"]"#);
}

#[test]
#[ignore = "needs root"]
fn the_slow_rank_of_an_fsdp_job_pages() {
    let frames = overlapped::job(Shape::Fsdp, 16, |_, host| Some(if host == 2 { 2.0 } else { 1.0 }));
    assert_eq!(pages_of(&frames), r#""slow-rank" ["10.0.0.2"]"#);
}

#[test]
#[ignore = "needs root"]
fn a_late_rank_is_named_and_a_hung_one_raises_an_alert() {
    enter_namespace();
    let (wire, folder) = (mirror(0), tempfile::tempdir().unwrap());
    let mut command = Monitor::command("-i mirror0");
    command.args(["--on-alert", r#"echo "$ROCEMON_SEVERITY $ROCEMON_KIND $ROCEMON_WORKER" >> alerts"#]);
    let monitor = Monitor::run(command.current_dir(&folder), "listening on");
    // Host 6 is late at each step, and host 4 does not join the eleventh.
    let job = Training { steps: 11, collective: Collective::Ring(5), ..Training::ring(0) };
    let job =
        job.computing(|step, rank| ((step, rank) != (10, 1)).then_some(if rank == 3 { 740 } else { 430 }));
    let frames = job.frames();
    play(&frames, |frame| send_frame(&wire, frame));

    monitor.wait_until(r#"rocemon_worker_state{worker="10.0.0.6",state="straggler"}"#, 1);
    assert!(
        monitor.metric(r#"rocemon_worker_lateness_seconds{worker="10.0.0.6",first_worker="10.0.0.1"}"#) > 0.1
    );
    let alerts = || std::fs::read_to_string(folder.path().join("alerts")).unwrap_or_default();
    eventually("the hook has run", || alerts().ends_with('\n'));
    assert_eq!(alerts(), "critical hang 10.0.0.4\n");
    let report = monitor.report(frames.len() as u64);
    let diagnoses =
        report["diagnoses"].as_array().unwrap().iter().map(|it| json!([it["kind"], it["workers"]]));
    assert_eq!(
        Vec::from_iter(diagnoses),
        [json!(["hung-rank", ["10.0.0.4"]]), json!(["slow-rank", ["10.0.0.6"]])]
    );
}
