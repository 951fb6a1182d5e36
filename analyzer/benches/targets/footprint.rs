//! Start-up, memory and idle CPU of `live`.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use rocemon::synth::{op, syndrome};
use rocemon_engine::evidence::INTERVAL;
use rocemon_testkit::process::Running;
use rocemon_testkit::wire::{enter_namespace, mirror};

use crate::traffic::{packets, send};
use crate::{median, row};

/// The process's own pages, and its BPF maps whether it has touched them or not.
fn megabytes(process: &Running) -> f64 {
    let field = |text: &str, name: &str| {
        text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<u64>().ok())
    };
    let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", process.pid())).unwrap();
    let infos = descriptors.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
    let maps: BTreeMap<u64, u64> =
        infos.filter_map(|info| Some((field(&info, "map_id:")?, field(&info, "memlock:")?))).collect();
    let mappings = fs::read_to_string(format!("/proc/{}/smaps", process.pid())).unwrap();
    let own: u64 = mappings
        .split("VmFlags")
        .filter(|it| !it.contains("bpf-map"))
        .filter_map(|it| field(it, "Rss:"))
        .sum();
    (own * 1024 + maps.values().sum::<u64>()) as f64 / 1e6
}

pub fn cpu_seconds(pid: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let nanos = |path| fs::read_to_string(path).ok()?.split(' ').next()?.parse::<f64>().ok();
    threads.filter_map(|thread| nanos(thread.ok()?.path().join("schedstat"))).sum::<f64>() / 1e9
}

/// Starts `live` and gives it about `connections` connections.
fn filled(max_flows: &str, connections: u32) -> Running {
    let process =
        Running::live(&["-i", "mirror0", "--no-socket", "--metrics", "0", "--max-flows", max_flows]);
    // A connection's packets come seconds apart, which inside a longer WRITE would be an incident.
    let script = [(op::WRITE_ONLY, 0, 0), (op::ACK, 0, syndrome::ACK.into())];
    send("switch0", packets(6 * connections, connections, &script), Some(300_000.0));
    std::thread::sleep(Duration::from_secs(4));
    process
}

/// Ends the process. Incidents would add to its memory.
fn healthy_flows(process: Running) -> u64 {
    let report = process.report();
    let (totals, store) = (&report["totals"], &report["monitor"]["store"]);
    assert!(store["written"].as_u64() > Some(0) && store["dropped"] == 0, "{store}");
    assert!(totals["incidents"].as_u64() <= Some(1000), "{totals}");
    totals["flows"].as_u64().unwrap()
}

pub fn run() {
    enter_namespace();
    mirror(0);
    let start = || {
        let started = Instant::now();
        let _process = Running::live(&["-i", "mirror0", "--no-socket"]);
        started.elapsed().as_secs_f64()
    };
    row("Start-up to `listening on`", &format!("{:.0} ms", median(5, start) * 1e3), "", "", "under 500 ms");

    let process = filled("131072", 50_021);
    // By then the last interval with traffic is stored. Two idle ones are measured.
    std::thread::sleep(INTERVAL);
    let (before, length) = (cpu_seconds(process.pid()), 2 * INTERVAL);
    std::thread::sleep(length);
    let (share, memory) = ((cpu_seconds(process.pid()) - before) / length.as_secs_f64(), megabytes(&process));
    assert!(healthy_flows(process) >= 99_000);
    row(
        "Idle at 100,000 flows, with `--metrics` and the store",
        &format!("{:.1}% of a core", share * 100.0),
        "",
        "",
        "under 3%",
    );
    row("Its memory, maps included", &format!("{memory:.0} MB"), "", "", "under 100 MB");

    let process = filled("2000000", 1_000_000);
    let memory = megabytes(&process);
    let flows = healthy_flows(process);
    row(
        &format!("`--max-flows 2000000`, {flows} in use"),
        &format!("{:.0} bytes a flow", memory * 1e6 / flows as f64),
        "",
        "",
        "under 600",
    );
}
