//! The demo shows its faults, and no others, through either engine.

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::unistd::Uid;
use rocemon_testkit::process::{Running, json_of, rocemon};
use rustix::thread::CapabilitySet as Capabilities;
use serde_json::{Value, json};

use crate::terminal::Terminal;

const NOBODY: u32 = 65534;

fn assert_faults(command: &mut Command, engine: &str, note: &str) {
    let report = json_of(command.args(["demo", "--duration", "6s", "--format", "json"]));
    let list = |name: &str| report[name].as_array().unwrap();
    assert_eq!(report["source"]["engine"], engine);
    assert!(report["source"]["notes"].to_string().contains(note), "{}", report["source"]);
    assert_eq!(list("workers").len(), 9);
    let ring = Vec::from_iter((0..8).map(|rank| format!("gpu-{rank}")));
    assert_eq!((list("jobs").len(), &report["jobs"][0]["workers"]), (1, &json!(ring)));
    let slow = list("diagnoses").iter().filter(|it| it["kind"].as_str().unwrap().starts_with("slow-"));
    assert_eq!(
        Vec::from_iter(slow.map(|it| json!([it["kind"], it["workers"]]))),
        [json!(["slow-rank", ["gpu-6"]])]
    );
    assert!(list("flows").iter().all(|flow| flow["seen"]["interface"] == "demo0"));
    assert_eq!(report["totals"]["mirror_duplicates"], 0);
    assert!(list("workers").iter().all(|worker| worker["labels"]["leaf"].is_string()));
    assert!(
        list("connections").iter().filter(|connection| connection["state"] == "established").count() >= 16
    );

    let is_on_lossy_link =
        |incident: &Value| incident["worker"] == "gpu-3" && incident["peer_worker"] == "gpu-4";
    assert!(list("incidents").iter().any(|incident| incident["where"] == "before-tap"));
    for incident in list("incidents").iter().filter(|incident| incident["kind"] != "capture-loss") {
        assert!(
            is_on_lossy_link(incident) && ["loss", "timeout"].contains(&incident["kind"].as_str().unwrap()),
            "{incident}"
        );
    }
}

#[test]
#[ignore = "slow"]
fn without_root_it_uses_the_userspace_engine_and_says_so() {
    // Nobody may be unable to reach the build folder, so it runs a copy.
    let folder = tempfile::tempdir().unwrap();
    let mut command = rocemon();
    if Uid::effective().is_root() {
        let copy = folder.path().join("rocemon");
        assert!(Command::new("cp").arg(command.get_program()).arg(&copy).status().unwrap().success());
        nix::unistd::chown(folder.path(), Some(NOBODY.into()), None).unwrap();
        command = Command::new(copy);
        command.uid(NOBODY).gid(NOBODY);
    }
    assert_faults(&mut command, "userspace", "userspace engine");
}

#[test]
#[ignore = "needs root"]
fn with_root_it_uses_the_probe_and_needs_no_other_program() {
    assert_faults(rocemon().env("PATH", ""), "kernel", "real probe");
}

/// The name and permitted capabilities of each thread that has any.
fn privileged_threads(demo: &Running) -> Vec<(String, u64)> {
    let tasks = std::fs::read_dir(format!("/proc/{}/task", demo.pid())).unwrap();
    let threads = tasks.filter_map(|task| {
        let status = std::fs::read_to_string(task.ok()?.path().join("status")).ok()?;
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
        Some((field("Name:").to_owned(), u64::from_str_radix(field("CapPrm:"), 16).unwrap()))
    });
    threads.filter(|&(_, held)| held != 0).collect()
}

#[test]
#[ignore = "needs root"]
fn only_the_probes_thread_keeps_capabilities() {
    let four = Capabilities::BPF | Capabilities::PERFMON | Capabilities::NET_ADMIN | Capabilities::NET_RAW;
    let mut demo = Running::start(rocemon().args(["demo", "--format", "json"]));
    demo.wait_for("real probe");
    assert_eq!(privileged_threads(&demo), [("rocemon".to_owned(), four.bits())]);

    let mut without_namespaces = Command::new("setpriv");
    without_namespaces.args(["--inh-caps=-all", "--bounding-set=-sys_admin"]).arg(rocemon().get_program());
    let mut demo = Running::start(without_namespaces.args(["demo", "--format", "json"]));
    demo.wait_for("userspace engine");
    assert_eq!(privileged_threads(&demo), []);
}

#[test]
fn every_part_of_the_demo_reaches_the_screen() {
    let mut terminal = Terminal::run(rocemon().arg("demo"));
    terminal.shows("straggler").shows("gpu-6 ");
    terminal.types("8").shows("ring of 8 workers").shows("›gpu-0").types("4").shows("loss before tap");
    terminal
        .types("0")
        .shows("lossy-link")
        .types("/lossy\r\r")
        .shows("Its incidents")
        .types("0\x1b")
        .shows("slow-rank");
    terminal.types("1").shows("Next step").types("/gpu-3\r").shows("›gpu-3");
    terminal.types("\r").shows("leaf=leaf-1").types("\r").shows("PSN against time").shows("WRITE");
    terminal.types("\r").shows("Evidence").types("\x1b").shows("PSN against time");
    terminal.types("1\x1b").shows("gpu-0").types("3").shows("established").types("4").shows("mirror missed");
    terminal.types("5").shows("02:00:00:00:1e:01").types("6").shows("gpu-3 → gpu-4: ");
    terminal.types("1b").shows("Workers by leaf").types("r").shows("reset ").types(" ").shows("FROZEN");
}
