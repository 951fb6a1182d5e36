//! The CPU time of endpoint mode, on a made-up host with eight ports and 1,000 busy QPs.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use rocemon_testkit::process::Running;
use serde_json::json;

use crate::footprint::cpu_seconds;
use crate::row;

const PORTS: u32 = 8;
const QPS: u32 = 1000;
/// As many as mlx5 has.
const COUNTERS: u32 = 50;

fn write(root: &Path, path: &str, text: &str) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join("draft"), text)
        .and_then(|()| fs::rename(root.join("draft"), root.join(path)))
        .unwrap();
}

fn write_qps(root: &Path, psn: u32) {
    let qp = |index| {
        json!({"ifname": format!("mlx5_{}", index % PORTS), "port": 1, "lqpn": 100 + index, "rqpn": 5000 + index,
               "type": "RC", "state": "RTS", "rq-psn": psn, "sq-psn": psn, "pid": 800 + index % PORTS})
    };
    write(root, "rdma-qp.json", &json!(Vec::from_iter((0..QPS).map(qp))).to_string());
}

pub fn run() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    for device in 0..PORTS {
        let port = format!("sys/class/infiniband/mlx5_{device}/ports/1");
        write(root, &format!("{port}/state"), "4: ACTIVE");
        (0..COUNTERS).for_each(|index| write(root, &format!("{port}/hw_counters/err_{index}"), "0"));
    }
    write_qps(root, 0);
    let process = Running::live(&["--root", root.to_str().unwrap(), "--no-socket", "--metrics", "0"]);
    std::thread::sleep(Duration::from_secs(3));
    let (before, started) = (cpu_seconds(process.pid()), Instant::now());
    for second in 1..=30 {
        write_qps(root, second);
        std::thread::sleep(Duration::from_secs(1));
    }
    let share = (cpu_seconds(process.pid()) - before) / started.elapsed().as_secs_f64();
    let report = process.report();
    let has_moved = |qp: &&serde_json::Value| qp["last_progress"].is_string();
    assert_eq!(report["queue_pairs"].as_array().unwrap().iter().filter(has_moved).count(), QPS as usize);
    row(
        "Endpoint mode, 8 made-up ports and 1,000 QPs",
        &format!("{:.1}% of a core", share * 100.0),
        "",
        "",
        "under 2%",
    );
}
