//! The probe against a plain counter, by `BPF_PROG_TEST_RUN` with PSNs and QPNs that advance.

use rocemon::bench::LoadedProbe;
use rocemon::synth::{Packet, op};
use rocemon_testkit::{host, tunnel};

use crate::driver::Driver;
use crate::traffic::{packet, script};
use crate::{Rounds, median, row};

const PACKETS: u32 = 200_000;
const ROUNDS: usize = 61;
/// Young flows are sampled more often than they are later.
const WARM_UP_PACKETS: u32 = 5_000_000;

#[derive(Clone, Default)]
struct Case {
    connections: u64,
    frame: Vec<u8>,
    /// How much later than in a bare frame the IP header starts.
    shift: u64,
    is_copied: bool,
    is_recorded: bool,
    is_roce: bool,
}

pub fn run() {
    let packet = packet((op::WRITE_MIDDLE, 0, 0));
    let plain = Case { connections: 1024, frame: packet.cut(128), is_roce: true, ..Case::default() };
    let ends = (host(100), host(101));
    let (tagged, mirrored) =
        (Packet { vlan: Some(5), ..packet }.cut(128), tunnel::erspan3(ends, 1, 0, &plain.frame));
    let cases = [
        ("Probe, 1,024 connections", "at most 0.5x", plain.clone()),
        ("Probe, 100,000 flows", "at most 1.0x", Case { connections: 50_021, ..plain.clone() }),
        ("Probe, inside ERSPAN III", "at most 1.0x", Case { frame: mirrored, shift: 54, ..plain.clone() }),
        (
            "Probe, headers outside the first buffer",
            "at most 1.0x",
            Case { is_copied: true, ..plain.clone() },
        ),
        ("Probe, with a VLAN tag", "", Case { frame: tagged, shift: 4, ..plain.clone() }),
        ("Probe, with `--record`", "", Case { is_recorded: true, ..plain.clone() }),
    ];
    for (work, target, case) in cases {
        let [probe, counter] = above_empty(&case);
        let against = format!("hash-map counter, {counter:.1} ns");
        row(work, &format!("{probe:.1} ns"), &against, &format!("{:.2}x", probe / counter), target);
    }
    let other = Case { frame: tunnel::ip(ends, 6, &[&[0; 94]]), is_roce: false, ..plain.clone() };
    row(
        "Probe, not RoCE",
        &format!("{:.1} ns", above_empty(&other)[0]),
        "the empty program",
        "",
        "at most 5 ns",
    );
    let cost = format!("{:.1} ns", cost_of_tunnels(&plain));
    row("Probe, plain traffic", &cost, "a build without tunnels", "", "at most 2 ns");
}

/// Nanoseconds a packet of the probe and of the counter, each less those of the empty program.
fn above_empty(case: &Case) -> [f64; 2] {
    let yardstick = |name| case.driver().aimed_at_own(name);
    let (empty, counter) =
        (yardstick("empty"), yardstick(if case.is_copied { "copying_counter" } else { "counter" }));
    let mut ours = Contestant::new(case, None);
    let time = |driver: &Driver| driver.drive(&case.frame, PACKETS);
    let rounds = Rounds::of(ROUNDS, [&mut || time(&empty), &mut || ours.time(), &mut || time(&counter)]);
    ours.check();
    let [empty, probe, counter] = rounds.median_by(|[empty, probe, counter]| {
        (probe - empty) / if case.is_roce { counter - empty } else { 1.0 }
    });
    [probe - empty, counter - empty]
}

fn cost_of_tunnels(case: &Case) -> f64 {
    let path = std::env::var_os("ROCEMON_WITHOUT_TUNNELS").expect("run `cargo xtask bench`");
    let (mut with, mut without) =
        (Contestant::new(case, None), Contestant::new(case, Some(&std::fs::read(path).unwrap())));
    let cost = median(3 * ROUNDS, || with.time() - without.time());
    with.check();
    without.check();
    cost
}

impl Case {
    fn driver(&self) -> Driver {
        Driver::new(self.connections, &script(false), self.shift)
    }
}

/// A build of the probe, with a driver of its own.
struct Contestant<'a> {
    case: &'a Case,
    driver: Driver,
    probe: LoadedProbe,
}

impl<'a> Contestant<'a> {
    fn new(case: &'a Case, object: Option<&[u8]>) -> Self {
        let probe = LoadedProbe::new(case.is_copied, case.is_recorded, object).unwrap();
        let mut this = Self { case, driver: case.driver(), probe };
        this.driver.aim_at(this.probe.program().unwrap());
        while this.driver.made() < WARM_UP_PACKETS.into() {
            this.time();
        }
        this
    }

    fn time(&mut self) -> f64 {
        let nanoseconds = self.driver.drive(&self.case.frame, PACKETS);
        self.probe.drain();
        nanoseconds
    }

    fn check(self) {
        let made = self.driver.made();
        assert_eq!(
            self.probe.finish(),
            (made, if self.case.is_roce { made } else { 0 }),
            "not the in-order path"
        );
    }
}
