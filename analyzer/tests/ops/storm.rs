use rocemon_testkit::monitor::Monitor;
use rocemon_testkit::process::eventually;

use crate::scene::{Mirror, Scene, after_a_gap, is_running, status_field};

const FLOWS: u32 = 1000;
const ROUNDS: u32 = 100;
/// So many rounds fit in the signal ring, however late rocemon gets to read it.
const ROUNDS_A_BURST: u32 = 10;

/// `--nocapture` shows the memory.
#[test]
#[ignore = "needs root"]
fn a_hundred_thousand_gaps_and_a_hung_hook_leave_totals_exact_and_memory_flat() {
    let (scene, mirror) = (Scene::new(), Mirror::new());
    // With no rate limit every gap is an alert, which is the worst case for the queue.
    let mut command = Monitor::command("-i mirror0 --alert-limit 0 --alert-flow-limit 0 --hook-timeout 1h");
    scene.set_up(&mut command).args(["--on-alert", "echo $$ >> pids; exec sleep 1000"]);
    let monitor = Monitor::run(&mut command, "listening on");
    let megabytes = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", monitor.process.pid())).unwrap();
        status_field(&status, "VmRSS").trim_end_matches(" kB").parse::<f64>().unwrap() / 1000.0
    };

    let mut memory = Vec::new();
    for round in 0..=ROUNDS {
        (0..FLOWS).for_each(|flow| mirror.send(&after_a_gap(flow, round)));
        if round % ROUNDS_A_BURST == 0 {
            monitor.wait_until("rocemon_violations_total", (FLOWS * round).into());
            memory.push(megabytes());
        }
    }
    println!("resident MB after each 10,000 gaps: {memory:?}");
    scene.wait_for_lines("pids", 4);
    let report = monitor.process.report();

    assert_eq!(report["totals"]["packets"], 4 * FLOWS * (ROUNDS + 1));
    assert_eq!(report["totals"]["violations"], FLOWS * ROUNDS);
    let alerts = &report["monitor"]["alerts"];
    assert_eq!([&alerts["hook_runs"], &alerts["hook_timeouts"]], [4, 4]);
    assert_eq!(alerts["raised"], alerts["dropped"].as_u64().unwrap() + 4);
    // Keeping the second half's incidents would take about 50 MB.
    assert!(memory[10] - memory[5] < 20.0, "{memory:?}");
    eventually("the hooks are gone", || !scene.read("pids").lines().any(is_running));
}
