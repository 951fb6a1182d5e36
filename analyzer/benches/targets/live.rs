//! Live on veth, with the sender on one core and the whole receiving side on the other.

use std::fs;
use std::process::Command;
use std::time::Duration;

use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde_json::Value;

use crate::row;
use crate::support::process::{Running, rocemon};
use crate::support::wire::{enter_namespace, ip, mirror};
use crate::traffic::{packets, script, send};

const TRIAL_S: f64 = 1.0;
/// veth's ring holds 256 frames, so a virtual machine's smallest hiccup loses some at any rate.
const TOLERATED_LOSS: f64 = 0.01;

struct Trial {
    sent: u64,
    rate: f64,
    counted: u64,
    dropped_by_veth: u64,
    signals_dropped: u64,
}

fn pin(pid: i32, cpu: usize) {
    let mut cpus = CpuSet::new();
    cpus.set(cpu).unwrap();
    sched_setaffinity(Pid::from_raw(pid), &cpus).unwrap();
}

fn shell(script: &str) {
    assert!(
        Command::new("unshare").args(["--mount", "sh", "-ec", script]).status().unwrap().success(),
        "{script}"
    );
}

/// Otherwise the receiver would run on the sender's core, and merely slow it.
fn thread_the_receiver() {
    shell("mount -t sysfs sysfs /sys; echo 1 > /sys/class/net/mirror9/threaded");
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let ours = processes.filter(|it| {
        fs::read_to_string(it.path().join("comm")).is_ok_and(|name| name.starts_with("napi/mirror9"))
    });
    ours.for_each(|thread| pin(thread.file_name().to_string_lossy().parse().unwrap(), 1));
}

fn dropped_by_veth() -> u64 {
    let links: Value = serde_json::from_str(&ip("-json -stats link show dev switch9")).unwrap();
    links[0]["stats64"]["tx"]["dropped"].as_u64().unwrap()
}

fn trial(receiver: &[&str], is_lossy: bool, rate: Option<f64>) -> Trial {
    let is_ours = receiver[0] == "live";
    let mut command = Command::new("taskset");
    command
        .args(["--cpu-list", "1"])
        .args(is_ours.then(|| rocemon().get_program().to_owned()))
        .args(receiver);
    let mut process = Running::start(&mut command);
    process.wait_for(if receiver[0] == "tshark" { "Capture started" } else { "listening on" });
    thread_the_receiver();

    let (sent, before) = ((rate.unwrap_or(1e6) * TRIAL_S) as u64, dropped_by_veth());
    let rate = send("switch9", packets(sent as u32, 1024, &script(is_lossy)), rate);
    // tcpdump hands over its last frames after a second.
    std::thread::sleep(Duration::from_millis(if is_ours { 100 } else { 1200 }));
    let ended = process.end(Signal::SIGINT);
    let report: Value = serde_json::from_str(&ended.stdout).unwrap_or_default();
    let captured =
        || ended.stderr.lines().find_map(|line| line.trim().strip_suffix(" packets captured")?.parse().ok());
    let counted = report["totals"]["frames"].as_u64().or_else(captured).unwrap();
    let signals_dropped = report["monitor"]["signals_dropped"].as_u64().unwrap_or(0);
    Trial { sent, rate, counted, dropped_by_veth: dropped_by_veth() - before, signals_dropped }
}

/// The highest rate at which next to nothing is lost, found by halving.
fn loss_free_rate(receiver: &[&str], is_lossy: bool, top: f64) -> f64 {
    let (mut low, mut high, mut best) = (top / 8.0, top * 1.4, 0.0f64);
    for _ in 0..4 {
        let rate = (low * high).sqrt();
        let is_kept = |it: &Trial| {
            it.counted as f64 >= it.sent as f64 * (1.0 - TOLERATED_LOSS) && it.signals_dropped == 0
        };
        match (0..2).map(|_| trial(receiver, is_lossy, Some(rate))).find(is_kept) {
            Some(trial) => (low, best) = (rate, best.max(trial.rate)),
            None => high = rate,
        }
    }
    best
}

pub fn run() {
    enter_namespace();
    mirror(9);
    // Without an XDP program, veth uses its receiver's own thread only for frames that GRO could merge.
    shell("ethtool -K mirror9 gro on; ethtool -K switch9 tso off");
    pin(0, 0);
    let ours = ["live", "-i", "mirror9", "--consume", "--no-socket", "--format", "json"];
    let flat_out = trial(&ours, false, None);
    let millions = |rate: f64| format!("{:.2} M/s", rate / 1e6);
    let sum = format!("{} counted + {} dropped by veth", flat_out.counted, flat_out.dropped_by_veth);
    let is_equal = flat_out.counted + flat_out.dropped_by_veth == flat_out.sent;
    let work = format!("Live, the sender flat out at {}", millions(flat_out.rate));
    row(
        &work,
        &sum,
        &format!("{} sent", flat_out.sent),
        if is_equal { "equal" } else { "not equal" },
        "equal",
    );

    let healthy = loss_free_rate(&ours, false, flat_out.rate);
    for (tool, target) in [("tcpdump", "at least 3x"), ("tshark", "")] {
        let theirs = loss_free_rate(
            &[tool, "-q", "-i", "mirror9", "-s", "128", "-w", "/dev/null"],
            false,
            flat_out.rate,
        );
        let against = format!("{tool}, {}", millions(theirs));
        row(
            "Live with `--consume`, loss-free rate",
            &millions(healthy),
            &against,
            &format!("{:.1}x", healthy / theirs),
            target,
        );
    }
    let lossy = loss_free_rate(&ours, true, flat_out.rate);
    let against = format!("healthy, {}", millions(healthy));
    row(
        "Live with 1% loss, no signal dropped",
        &millions(lossy),
        &against,
        &format!("{:.2}x", lossy / healthy),
        "at least 0.8x",
    );
}
