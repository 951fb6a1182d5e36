use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::scene::{Scene, after_a_gap, is_running, status_field};
use crate::support::process::eventually;

const FLOWS: u32 = 1000;
const ROUNDS: u32 = 100;

/// `--nocapture` shows the memory.
#[test]
#[ignore = "needs root"]
fn a_hundred_thousand_gaps_and_a_hung_hook_leave_totals_exact_and_memory_flat() {
    let scene = Scene::new();
    // With no rate limit every gap is an alert, which is the worst case for the queue.
    let flags = "--alert-limit 0 --alert-flow-limit 0 --hook-timeout 1h --on-alert";
    let (running, mirror) = scene.live(flags, &["echo $$ >> pids; exec sleep 1000"]);
    let status = PathBuf::from(format!("/proc/{}/status", running.pid()));
    let megabytes =
        || status_field(&status, "VmRSS").trim_end_matches(" kB").parse::<f64>().unwrap() / 1000.0;

    let (started, mut memory) = (Instant::now(), Vec::new());
    for round in 0..=ROUNDS {
        std::thread::sleep(
            (started + round * Duration::from_millis(100)).saturating_duration_since(Instant::now()),
        );
        (0..FLOWS).for_each(|flow| mirror.send(&after_a_gap(flow, round)));
        if round % 25 == 0 {
            memory.push(megabytes());
        }
    }
    println!("resident MB after each 25,000 gaps: {memory:?}, in {:.1?}", started.elapsed());
    let report = running.report();

    assert_eq!(report["totals"]["packets"], 4 * FLOWS * (ROUNDS + 1));
    let (alerts, dropped_signals) = (&report["monitor"]["alerts"], &report["monitor"]["signals_dropped"]);
    println!("{alerts}, {dropped_signals} signals dropped");
    // On a machine too busy to keep up, the ring overflows, and says so.
    assert!(
        report["totals"]["violations"] == FLOWS * ROUNDS || *dropped_signals != 0,
        "{}",
        report["totals"]
    );
    assert_eq!([&alerts["hook_runs"], &alerts["hook_timeouts"]], [4, 4]);
    assert_eq!(alerts["raised"], alerts["dropped"].as_u64().unwrap() + 4);
    // Keeping the second half's incidents would take about 50 MB.
    assert!(memory[4] - memory[2] < 20.0, "{memory:?}");
    eventually("the hooks are gone", || !scene.read("pids").lines().any(is_running));
}
