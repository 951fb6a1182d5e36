//! Does memory grow? Run by `cargo xtask soak`, as root, in a network namespace of its own.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rocemon::synth::Packet;
use rocemon_testkit::host;
use rocemon_testkit::monitor::Monitor;
use rocemon_testkit::traffic::{Connection, send};
use rocemon_testkit::wire::{RawSocket, enter_namespace, mirror};

const TICK: Duration = Duration::from_millis(20);
/// Each tick one connection opens, one closes and one loses a packet.
const OPEN_AT_ONCE: usize = 256;
const WORKERS: u32 = 64;
const SAMPLES: u32 = 20;
/// What the allocator may wander by.
const TOLERANCE_MB: f64 = 2.0;

const SETTLING: Duration = Duration::from_secs(3);
const FLOOD_TABLE: u32 = 131_072;

fn main() -> Result<()> {
    let minutes: f64 = std::env::args().nth(1).context("run this by `cargo xtask soak`")?.parse()?;
    enter_namespace();
    let wire = mirror(0);
    let churned = churn(&wire, Duration::from_secs_f64(60.0 * minutes));
    println!("\nflood of 10 x {FLOOD_TABLE}        MB at half  MB at end  given up");
    let stranger = |number: u32| IpAddr::from((10 << 24 | 1 << 23 | number).to_be_bytes());
    let link = |number: u32| Connection::new(host(1), host(2), 0x1000 + 2 * number);
    [
        flood(&wire, "made-up QPNs", |number| link(number).write()),
        flood(&wire, "made-up senders", |number| Packet { src: stranger(number), ..link(0).write() }),
        flood(&wire, "CM requests", |number| link(number).open()[0].clone()),
        churned,
    ]
    .into_iter()
    .collect()
}

fn churn(wire: &RawSocket, length: Duration) -> Result<()> {
    let monitor = Monitor::start("-i mirror0 --flow-expiry 5s --metrics-flows 100");
    let (mut open, mut sizes) = (VecDeque::<Connection>::new(), Vec::new());
    let (start, mut opened, mut sent) = (Instant::now(), 0, 0);
    println!("minute  connections  flows tracked  resident MB  descriptors");
    for sample in 1..=SAMPLES {
        while start.elapsed() < length * sample / SAMPLES {
            let worker = |number: u32| host(1 + (number % WORKERS) as u8);
            let mut link =
                Connection::new(worker(opened), worker(opened + 1 + opened / WORKERS % 7), 100 + 2 * opened);
            sent += send(wire, link.open().into_iter().chain(link.exchange(4)).chain(link.loss()));
            open.push_back(link);
            sent += send(wire, open.iter_mut().step_by(16).flat_map(|link| link.exchange(4)));
            if open.len() > OPEN_AT_ONCE {
                sent += send(wire, open.pop_front().iter_mut().flat_map(Connection::close));
            }
            opened += 1;
            std::thread::sleep((start + TICK * opened).saturating_duration_since(Instant::now()));
        }
        let (minute, tracked) =
            (start.elapsed().as_secs_f64() / 60.0, monitor.metric("rocemon_flows_tracked"));
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", monitor.process.pid()))?.count();
        let size = resident_mb(&monitor)?;
        println!("{minute:6.1}  {opened:11}  {tracked:13}  {size:11.1}  {descriptors:11}");
        sizes.push(size);
    }

    let report = monitor.report(sent);
    let (losses, incidents) = (&report["totals"]["seq_naks"], &report["totals"]["incidents"]);
    println!("{sent} frames, {opened} losses made, {incidents} incidents");
    println!("{}", given_up(&report));
    ensure!(*losses == opened && *incidents == opened, "the verdicts are {}", report["kinds"]);
    // The first half is for the bounded histories to fill.
    let (middle, end) = (sizes[sizes.len() / 2], sizes[sizes.len() - 1]);
    ensure!(
        end <= middle + TOLERANCE_MB,
        "memory grew from {middle:.1} MB to {end:.1} MB in the second half"
    );
    Ok(())
}

fn flood(wire: &RawSocket, name: &str, packet: impl Fn(u32) -> Packet) -> Result<()> {
    let monitor = Monitor::start(&format!("-i mirror0 --max-flows {FLOOD_TABLE}"));
    let (mut sent, mut sizes) = (0, [0.0; 2]);
    for (half, size) in (0..).zip(&mut sizes) {
        sent += send(wire, (half * 5 * FLOOD_TABLE..(half + 1) * 5 * FLOOD_TABLE).map(&packet));
        // Not by a scrape, whose page for thousands of workers would outweigh what is measured.
        std::thread::sleep(SETTLING);
        *size = resident_mb(&monitor)?;
    }
    let report = monitor.process.report();
    ensure!(
        report["totals"]["frames"] == sent,
        "of {sent} frames, {} were counted",
        report["totals"]["frames"]
    );
    let [middle, end] = sizes;
    println!("{name:26}  {middle:10.1}  {end:9.1}  {}", given_up(&report));
    ensure!(end <= 1.1 * middle, "under {name}, memory grew from {middle:.1} MB to {end:.1} MB");
    Ok(())
}

fn given_up(report: &serde_json::Value) -> String {
    ["untracked_packets", "signals_dropped", "connections_dropped"]
        .map(|counter| format!("{counter} {}", report["monitor"][counter]))
        .join(", ")
}

/// With the flow table, which the process maps.
fn resident_mb(monitor: &Monitor) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", monitor.process.pid()))?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
    Ok(kib.context("rocemon has ended")?.parse::<f64>()? * 1024.0 / 1e6)
}
