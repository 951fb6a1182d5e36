//! The probe against a plain counter, by `BPF_PROG_TEST_RUN` with PSNs and QPNs that advance.

use rocemon::synth::{Packet, op};
use rocemon_testkit::probe::LoadedProbe;
use rocemon_testkit::wire::two_cpus;
use rocemon_testkit::{host, tunnel};
use rustix::thread::{sched_getaffinity, sched_setaffinity};

use crate::driver::{Driver, Form};
use crate::traffic::{Script, packet};
use crate::{Rounds, row};

const PACKETS: u32 = 200_000;
const ROUNDS: usize = 61;
/// Young flows are sampled more often than they are later.
const WARM_UP_PACKETS_A_CONNECTION: u64 = 5000;

#[derive(Clone)]
struct Case {
    connections: u64,
    script: Script,
    form: Form,
    frame: Vec<u8>,
    is_copied: bool,
    is_recorded: bool,
}

pub fn run() {
    // A flow that moves to another CPU takes the slow path for a while, and a NIC's queue does not move.
    let allowed = sched_getaffinity(None).unwrap();
    sched_setaffinity(None, &two_cpus()[1]).unwrap();

    let packet = packet((op::WRITE_MIDDLE, 0, 0));
    let (frame, script) = (packet.cut(128), Script::Writes);
    let plain =
        Case { connections: 1024, script, form: Form::Bare, frame, is_copied: false, is_recorded: false };
    let ends = (host(100), host(101));
    let in_form = |form, frame| Case { form, frame, ..plain.clone() };
    let ipv6 = Packet { src: "fd00::1".parse().unwrap(), dst: "fd00::2".parse().unwrap(), ..packet.clone() };
    let cases = [
        ("1,024 connections", 0.5, plain.clone()),
        ("with a VLAN tag", 0.5, in_form(Form::Tagged, Packet { vlan: Some(5), ..packet }.cut(128))),
        ("100,000 flows", 0.7, Case { connections: 50_021, ..plain.clone() }),
        ("inside ERSPAN III", 0.9, in_form(Form::Erspan, tunnel::erspan3(ends, 1, 0, &plain.frame))),
        ("IPv6", 0.9, in_form(Form::Ipv6, ipv6.cut(128))),
        ("READ traffic", 0.9, Case { script: Script::Reads, ..plain.clone() }),
        ("NVMe traffic", 0.9, Case { script: Script::Nvme, ..plain.clone() }),
        ("headers outside the first buffer", 0.9, Case { is_copied: true, ..plain.clone() }),
        ("sprayed traffic", 0.9, Case { script: Script::Sprayed, ..plain.clone() }),
        ("with `--record`", 1.5, Case { is_recorded: true, ..plain.clone() }),
        ("a frame that is not RoCE", 0.15, in_form(Form::Untouched, tunnel::ip(ends, 6, &[&[0; 94]]))),
    ];
    let only = std::env::var("ROCEMON_BENCH_ONLY").unwrap_or_default();
    for (work, target, case) in cases.into_iter().filter(|(work, ..)| work.contains(&only)) {
        // The counter's cost is always that of counting RoCE.
        let counted = if case.form == Form::Untouched { &plain } else { &case };
        let counter = if case.is_copied { "copying_counter" } else { "counter" };
        let [empty, counted_empty, counter] = [(&case, "empty"), (counted, "empty"), (counted, counter)]
            .map(|(case, program)| (case.driver().aimed_at_own(program), case));
        let time = |(driver, case): &(Driver, &Case)| driver.drive(&case.frame, PACKETS);
        let mut ours = Contestant::new(&case);
        let rounds = Rounds::of(
            ROUNDS,
            [&mut || ours.time() - time(&empty), &mut || time(&counter) - time(&counted_empty)],
        );
        ours.check();
        let (probe, counter) = rounds.pair(0, 1);
        let (measured, against) = (format!("{probe:.1} ns"), format!("hash-map counter, {counter:.1} ns"));
        row(
            &format!("Probe, {work}"),
            &measured,
            &against,
            &rounds.ratio(0, 1),
            &format!("at most {target}"),
        );
    }
    let thin = [("thin mirror: no-middle", Script::NoMiddle), ("thin mirror: acks", Script::Acks)];
    for (work, script) in thin.into_iter().filter(|(work, _)| work.contains(&only)) {
        against_a_whole_mirror(work, &Case { script, ..plain.clone() }, &plain);
    }
    sched_setaffinity(None, &allowed).unwrap();
}

fn against_a_whole_mirror(work: &str, thin: &Case, whole: &Case) {
    let [thin_empty, whole_empty] = [thin, whole].map(|case| case.driver().aimed_at_own("empty"));
    let [mut ours, mut theirs] = [thin, whole].map(Contestant::new);
    let (signals, frames) = (ours.probe.snapshot().monitor.signals, ours.driver.made());
    let rounds = Rounds::of(
        ROUNDS,
        [&mut || ours.time() - thin_empty.drive(&thin.frame, PACKETS), &mut || {
            theirs.time() - whole_empty.drive(&whole.frame, PACKETS)
        }],
    );
    let snapshot = ours.probe.snapshot();
    let signals = (snapshot.monitor.signals - signals) as f64 / (ours.driver.made() - frames) as f64;
    assert!(snapshot.capture.filter.is_some() && signals < 0.01, "{signals} signals a frame");
    [ours, theirs].into_iter().for_each(Contestant::check);
    let (thin, whole) = rounds.pair(0, 1);
    let (measured, against) = (format!("{thin:.1} ns"), format!("a whole mirror, {whole:.1} ns"));
    row(&format!("Probe, {work}"), &measured, &against, &rounds.ratio(0, 1), "at most 1.2");
}

impl Case {
    fn driver(&self) -> Driver {
        Driver::new(self.connections, &self.script.steps(), self.form)
    }
}

/// The probe, with a driver of its own.
struct Contestant<'a> {
    case: &'a Case,
    driver: Driver,
    probe: LoadedProbe,
    incidents_in_warm_up: u64,
}

impl<'a> Contestant<'a> {
    fn new(case: &'a Case) -> Self {
        let probe = LoadedProbe::new(case.is_copied, case.is_recorded);
        let mut this = Self { case, driver: case.driver(), probe, incidents_in_warm_up: 0 };
        this.driver.aim_at(this.probe.program());
        while this.driver.made() < case.connections * WARM_UP_PACKETS_A_CONNECTION {
            this.time();
        }
        // A sprayed flow that is joined in the middle lacks some of the PSNs around its first.
        this.incidents_in_warm_up =
            this.probe.snapshot().totals.incidents * u64::from(case.script == Script::Sprayed);
        this
    }

    fn time(&mut self) -> f64 {
        let nanoseconds = self.driver.drive(&self.case.frame, PACKETS);
        self.probe.tick();
        nanoseconds
    }

    /// Every frame was counted, and none was taken for trouble.
    fn check(mut self) {
        let (made, snapshot) = (self.driver.made(), self.probe.snapshot());
        let (totals, monitor) = (snapshot.totals, snapshot.monitor);
        assert_eq!(
            (totals.frames, totals.packets),
            (made, if self.case.form == Form::Untouched { 0 } else { made })
        );
        assert_eq!(snapshot.storage.iter().any(|it| it.latency.is_some()), self.case.script == Script::Nvme);
        let trouble =
            [totals.resent_packets, totals.incidents - self.incidents_in_warm_up, monitor.untracked_packets];
        assert_eq!((trouble, monitor.signals_dropped), ([0; 3], 0));
    }
}
