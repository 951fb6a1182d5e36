//! Live on veth, with the sender on one core and the whole receiving side on the other.

use std::fs;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;
use rocemon_testkit::process::{Running, rocemon};
use rocemon_testkit::wire::{enter_namespace, ip, mirror, two_cpus};
use rustix::thread::sched_setaffinity;
use serde_json::Value;

use crate::footprint::cpu_seconds;
use crate::traffic::{Script, packets, send};
use crate::{Rounds, row};

const OURS: &[&str] = &["live", "-i", "mirror9", "--consume", "--no-socket", "--format", "json"];
const TCPDUMP: &[&str] = &["tcpdump", "-q", "-i", "mirror9", "-s", "128", "-w", "/dev/null"];
const TSHARK: &[&str] = &["tshark", "-q", "-i", "mirror9", "-s", "128", "-w", "/dev/null"];
const PACKETS: u32 = 1_000_000;
const ROUNDS: usize = 3;
/// veth's ring holds 256 frames, so a virtual machine's smallest hiccup loses some at any rate.
const TOLERATED_LOSS: f64 = 0.01;

struct Trial {
    rate: f64,
    counted: u64,
    dropped_by_veth: u64,
    signals_dropped: u64,
    /// Of veth's receiving thread and the program together.
    cpu_ns_a_packet: f64,
}

fn shell(script: &str) {
    assert!(
        Command::new("unshare").args(["--mount", "sh", "-ec", script]).status().unwrap().success(),
        "{script}"
    );
}

/// Gives veth's receiving side a thread on the second core, and returns its ID. Otherwise it would run on the
/// sender's core, and merely slow it. Like an interrupt, the thread goes before any process.
fn thread_the_receiver() -> u32 {
    shell("mount -t sysfs sysfs /sys; echo 1 > /sys/class/net/mirror9/threaded");
    let is_ours = |id: &u32| {
        fs::read_to_string(format!("/proc/{id}/comm")).is_ok_and(|name| name.starts_with("napi/mirror9"))
    };
    let mut ids =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let id = ids.find(is_ours).unwrap();
    shell(&format!("taskset --cpu-list --pid 1 {id} >/dev/null; chrt --fifo --pid 1 {id}"));
    id
}

fn dropped_by_veth() -> u64 {
    let links: Value = serde_json::from_str(&ip("-json -stats link show dev switch9")).unwrap();
    links[0]["stats64"]["tx"]["dropped"].as_u64().unwrap()
}

fn trial(receiver: &[&str], is_lossy: bool, rate: Option<f64>) -> Trial {
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", "1"]).args((receiver == OURS).then(|| rocemon().get_program().to_owned()));
    let mut process = Running::start(command.args(receiver));
    process.wait_for(if receiver == TSHARK { "Capture started" } else { "listening on" });
    let busy = [thread_the_receiver(), process.pid()];
    let cpu = || busy.into_iter().map(cpu_seconds).sum::<f64>();

    let (dropped_before, cpu_before) = (dropped_by_veth(), cpu());
    let rate = send(
        "switch9",
        packets(PACKETS, 1024, &if is_lossy { Script::Lossy } else { Script::Writes }.steps()),
        rate,
    );
    // tcpdump hands over its last frames after a second.
    std::thread::sleep(Duration::from_millis(if receiver == OURS { 100 } else { 1200 }));
    let cpu = cpu() - cpu_before;
    let ended = process.end(Signal::SIGINT);
    let report: Value = serde_json::from_str(&ended.stdout).unwrap_or_default();
    let captured =
        || ended.stderr.lines().find_map(|line| line.trim().strip_suffix(" packets captured")?.parse().ok());
    let counted = report["totals"]["frames"].as_u64().or_else(captured).unwrap();
    Trial {
        rate,
        counted,
        dropped_by_veth: dropped_by_veth() - dropped_before,
        signals_dropped: report["monitor"]["signals_dropped"].as_u64().unwrap_or(0),
        cpu_ns_a_packet: cpu * 1e9 / counted as f64,
    }
}

/// The highest rate at which next to nothing is lost, from the sender's top rate down in steps of a fifth.
fn loss_free_rate(receiver: &[&str], is_lossy: bool) -> f64 {
    let mut limit = None;
    loop {
        let Trial { rate, counted, signals_dropped, .. } = trial(receiver, is_lossy, limit);
        if counted as f64 >= f64::from(PACKETS) * (1.0 - TOLERATED_LOSS) && signals_dropped == 0 {
            return rate;
        }
        assert!(rate > 50_000.0, "{} loses frames at any rate: is the machine busy?", receiver[0]);
        limit = Some(rate * 0.8);
    }
}

pub fn run() {
    enter_namespace();
    mirror(9);
    // Without an XDP program, veth uses its receiver's own thread only for frames that GRO could merge.
    shell("ethtool -K mirror9 gro on; ethtool -K switch9 tso off");
    sched_setaffinity(None, &two_cpus()[0]).unwrap();
    let millions = |rate: f64| format!("{:.2} M/s", rate / 1e6);

    let Trial { rate, counted, dropped_by_veth, .. } = trial(OURS, false, None);
    row(
        &format!("Live, the sender flat out at {}", millions(rate)),
        &format!("{counted} counted + {dropped_by_veth} dropped by veth"),
        &format!("{PACKETS} sent"),
        if counted + dropped_by_veth == u64::from(PACKETS) { "equal" } else { "not equal" },
        "equal",
    );

    let rounds = Rounds::of(
        ROUNDS,
        [
            &mut || loss_free_rate(OURS, false),
            &mut || loss_free_rate(TCPDUMP, false),
            &mut || loss_free_rate(TSHARK, false),
            &mut || loss_free_rate(OURS, true),
        ],
    );
    let compare = |work, (ours, theirs): (f64, f64), name, target| {
        row(
            work,
            &millions(ours),
            &format!("{name}, {}", millions(theirs)),
            &format!("{:.2}x", ours / theirs),
            target,
        );
    };
    compare("Live with `--consume`, loss-free rate", rounds.pair(0, 1), "tcpdump", "at least 3x");
    compare("Live with `--consume`, loss-free rate", rounds.pair(0, 2), "tshark", "");
    compare("Live with 1% loss, no signal dropped", rounds.pair(3, 0), "healthy", "at least 0.8x");

    let cpu = |receiver| trial(receiver, false, None).cpu_ns_a_packet;
    let (ours, theirs) = Rounds::of(ROUNDS, [&mut || cpu(OURS), &mut || cpu(TCPDUMP)]).pair(0, 1);
    let (against, ratio) = (format!("tcpdump, {theirs:.0} ns"), format!("{:.2}x", ours / theirs));
    row(
        "Live, the receiving core's time a packet, veth included",
        &format!("{ours:.0} ns"),
        &against,
        &ratio,
        "",
    );
}
