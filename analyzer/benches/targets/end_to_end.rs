//! The probe, the ring and the engine together: one core drives the probe that `live` has attached, and `live` runs
//! with its store on the other.

use std::net::Ipv4Addr;
use std::time::Instant;

use aya::maps::Array;
use aya::programs::{TestRun, TestRunOptions, Xdp, loaded_programs};
use rocemon::synth::op;
use rocemon_testkit::process::Running;
use rocemon_testkit::wire::{enter_namespace, ip, mirror, two_cpus};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde_json::Value;
use zerocopy::IntoBytes;

use crate::driver::{Driver, Form};
use crate::row;
use crate::traffic::{Script, packet};

const CONNECTIONS: u64 = 1024;
/// Ten seconds of a 400G link, which is one interval of the store.
const PACKETS: u32 = 120_000_000;
/// The packets of one run of the yardsticks' `flood`.
const BURST: u32 = 32;
/// From full speed down: the turns of an empty loop after each burst.
const DELAYS: [u32; 8] = [0, 256, 512, 1024, 2048, 4096, 8192, 16_384];
const LOSSY_SENDER: Ipv4Addr = Ipv4Addr::new(10, 0, 1, 1);

pub fn run() {
    enter_namespace();
    mirror(0);
    let (allowed, cpus) = (sched_getaffinity(None).unwrap(), &two_cpus());
    let highest =
        DELAYS.into_iter().find_map(|delay| rate_if_whole(delay, cpus)).expect("no rate was low enough");
    let work = "End to end, 1% loss: no signal dropped, every loss counted";
    row(work, &format!("{:.1} M/s", highest / 1e6), "", "", "at least 12");
    past_the_limit(cpus);
    sched_setaffinity(None, &allowed).unwrap();
}

fn rate_if_whole(delay: u32, cpus: &[CpuSet; 2]) -> Option<f64> {
    let live = start_live(cpus);
    let driver = driver(Script::Lossy, None, delay);
    let started = Instant::now();
    drive(&driver, PACKETS);
    let (rate, report) = (f64::from(PACKETS) / started.elapsed().as_secs_f64(), live.report());
    let (totals, monitor) = (&report["totals"], &report["monitor"]);
    assert!(totals["packets"] == PACKETS && count(&monitor["store"]["written"]) > 0, "{totals} {monitor}");
    let naks = count(&totals["seq_naks"]);
    assert!(
        naks.abs_diff(u64::from(PACKETS) / Script::Lossy.steps().len() as u64) <= CONNECTIONS,
        "{totals}"
    );
    let losses = &report["kinds"]["loss"];
    let losses = count(&losses["warning"]) + count(&losses["critical"]);
    eprintln!(
        "{:.1} M/s: {losses} of {naks} losses, {} signals dropped",
        rate / 1e6,
        monitor["signals_dropped"]
    );
    (monitor["signals_dropped"] == 0 && losses == naks).then_some(rate)
}

/// One sender loses a packet of each message, and others lose none on their way to the same receivers.
fn past_the_limit(cpus: &[CpuSet; 2]) {
    let live = start_live(cpus);
    let drivers = [driver(Script::VeryLossy, Some(LOSSY_SENDER), 0), driver(Script::Writes, None, 0)];
    let started = Instant::now();
    std::thread::scope(|scope| {
        drivers.iter().for_each(|driver| drop(scope.spawn(|| drive(driver, PACKETS / 3))));
    });
    let (seconds, report) = (started.elapsed().as_secs_f64(), live.report());
    let (totals, monitor, diagnoses) = (&report["totals"], &report["monitor"], &report["diagnoses"]);
    let (naks, dropped) = (count(&totals["seq_naks"]), count(&monitor["signals_dropped"]));
    assert_eq!(totals["packets"], 2 * (PACKETS / 3));
    assert!(naks.abs_diff(u64::from(PACKETS / 3) / Script::VeryLossy.steps().len() as u64) <= CONNECTIONS);
    let named = Vec::from_iter(diagnoses.as_array().unwrap().iter().map(|it| (&it["kind"], &it["workers"])));
    assert_eq!(named, [(&"lossy-link".into(), &[LOSSY_SENDER.to_string()].into())], "{diagnoses}");
    let work = format!("Past that, {:.0} losses a second on one link", naks as f64 / seconds);
    let share = 100.0 * dropped as f64 / (dropped + count(&monitor["signals"])) as f64;
    row(
        &work,
        &format!("{share:.0}% of signals dropped"),
        "",
        "",
        "packets and NAKs counted, the link named",
    );
}

/// Leaves this thread on the other core.
fn start_live([theirs, ours]: &[CpuSet; 2]) -> Running {
    sched_setaffinity(None, theirs).unwrap();
    let live = Running::live(&["-i", "mirror0", "--no-socket"]);
    sched_setaffinity(None, ours).unwrap();
    live
}

fn mirror_link() -> Value {
    serde_json::from_str::<Value>(&ip("-json link show mirror0")).unwrap()[0].take()
}

/// The connections are between 32 pairs of hosts, or from one `sender` to the same receivers.
fn driver(script: Script, sender: Option<Ipv4Addr>, delay: u32) -> Driver {
    let (id, steps) = (count(&mirror_link()["xdp"]["prog"]["id"]), script.steps());
    let probe = loaded_programs().flatten().find(|it| u64::from(it.id()) == id).unwrap();
    let mut driver = Driver::new(CONNECTIONS, &steps, Form::Bare);
    driver.aim_at(&probe.fd().unwrap());
    let mut flood = Array::<_, [u32; 3]>::try_from(driver.object.map_mut("FLOOD").unwrap()).unwrap();
    flood.set(0, [0, steps.len() as u32, delay], 0).unwrap();
    let mut connections = Array::<_, [u32; 4]>::try_from(driver.object.map_mut("FLOODING").unwrap()).unwrap();
    // Each starts at a step of its own, but before the script's last message, which has the loss.
    let first_steps = steps.iter().rposition(|step| step.0 == op::WRITE_FIRST).unwrap() as u32 + 1;
    for number in 0..CONNECTIONS as u32 {
        let host = u32::from(Ipv4Addr::new(10, 0, 0, 0)) + number % 32 * 2;
        let step = number % first_steps;
        let connection = [sender.map_or(host, u32::from), host + 1, step, number.wrapping_mul(0x9e_3779)];
        connections.set(number, connection, 0).unwrap();
    }
    driver
}

fn drive(driver: &Driver, packets: u32) {
    let program: &Xdp = driver.object.program("flood").unwrap().try_into().unwrap();
    let frame = packet((op::WRITE_MIDDLE, 0, 0)).cut(128);
    // The kernel's `xdp_md`, by which the frames arrive on the mirror.
    let context = [0, frame.len() as u32, 0, count(&mirror_link()["ifindex"]) as u32, 0, 0];
    let (data_in, ctx_in) = (Some(&frame[..]), Some(context.as_bytes()));
    program
        .test_run(TestRunOptions { data_in, ctx_in, repeat: packets / BURST, ..TestRunOptions::new() })
        .unwrap();
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap()
}
