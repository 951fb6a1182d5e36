//! The probe against a plain counter, by `BPF_PROG_TEST_RUN` with PSNs and QPNs that advance.

use rocemon::bench::LoadedProbe;
use rocemon::synth::{op, tunnel};

use crate::driver::Driver;
use crate::support::host;
use crate::traffic::{packet, script};
use crate::{medians, row};

const PACKETS: u32 = 1_000_000;
const WARM_UP_ROUNDS: usize = 5;

#[derive(Clone, Default)]
struct Case {
    connections: u64,
    frame: Vec<u8>,
    inner: u64,
    is_copied: bool,
    is_recorded: bool,
    is_roce: bool,
}

pub fn run() {
    let frame = packet((op::WRITE_MIDDLE, 0, 0)).cut(128);
    let plain = Case { connections: 1024, frame: frame.clone(), is_roce: true, ..Case::default() };
    let ends = (host(100), host(101));
    let cases = [
        ("Probe, 1,024 connections", "at most 0.5x", plain.clone()),
        ("Probe, 100,000 flows", "at most 1.0x", Case { connections: 50_021, ..plain.clone() }),
        (
            "Probe, inside ERSPAN III",
            "at most 1.0x",
            Case { frame: tunnel::erspan3(ends, 1, 0, &frame), inner: 54, ..plain.clone() },
        ),
        (
            "Probe, headers outside the first buffer",
            "at most 1.0x",
            Case { is_copied: true, ..plain.clone() },
        ),
        ("Probe, with `--record`", "", Case { is_recorded: true, ..plain.clone() }),
    ];
    for (work, target, case) in cases {
        let [probe, counter] = above_empty(&case);
        row(
            work,
            &format!("{probe:.0} ns"),
            &format!("hash-map counter, {counter:.0} ns"),
            &format!("{:.2}x", probe / counter),
            target,
        );
    }
    let [probe, _] = above_empty(&Case { frame: tunnel::ip(ends, 6, &[&[0; 94]]), is_roce: false, ..plain });
    row("Probe, not RoCE", &format!("{probe:.1} ns"), "the empty program", "", "at most 5 ns");
}

/// Nanoseconds a packet of the probe and of the counter, each less those of the empty program.
fn above_empty(case: &Case) -> [f64; 2] {
    let driver = || Driver::new(case.connections, &script(false), case.inner);
    let (empty, counter) = (
        driver().aimed_at_own("empty"),
        driver().aimed_at_own(if case.is_copied { "copying_counter" } else { "counter" }),
    );
    let (mut ours, mut probe) = (driver(), LoadedProbe::new(case.is_copied, case.is_recorded).unwrap());
    ours.aim_at(probe.program().unwrap());
    let mut time_probe = || (ours.drive(&case.frame, PACKETS), probe.drain()).0;
    // Young flows are sampled more often than they are later.
    (0..WARM_UP_ROUNDS).for_each(|_| _ = time_probe());
    let [empty, ours_ns, counter] = medians(
        7,
        [&mut || empty.drive(&case.frame, PACKETS), &mut time_probe, &mut || {
            counter.drive(&case.frame, PACKETS)
        }],
    );
    assert_eq!(
        probe.finish(),
        (ours.made(), if case.is_roce { ours.made() } else { 0 }),
        "not the in-order path"
    );
    [ours_ns - empty, counter - empty]
}
