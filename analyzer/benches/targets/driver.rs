//! Loads the yardsticks, whose driver makes the traffic of many connections inside the kernel.

use std::time::Instant;

use aya::maps::{Array, ProgramArray};
use aya::programs::{ProgramFd, TestRun, TestRunAttrs, TestRunOptions, Xdp};
use aya::{Ebpf, EbpfLoader};
use rocemon::synth::{Packet, op, syndrome};

use crate::support::host;

/// One packet of what each connection repeats: opcode, PSN, syndrome.
pub type Step = (u8, u32, u8);

/// WRITEs of eight 4096-byte packets, each with its ACK. With `loses_one`, one packet in a hundred is lost before
/// the tap, and the four that follow it are sent again.
pub fn script(loses_one: bool) -> Vec<Step> {
    let write = |psn: u32| {
        let opcode = [op::WRITE_FIRST, op::WRITE_MIDDLE, op::WRITE_LAST][(psn % 8).div_ceil(6) as usize];
        (opcode, psn, 0)
    };
    let message = |first: u32| (first..first + 8).map(write).chain([(op::ACK, first + 7, syndrome::ACK)]);
    let mut steps: Vec<Step> =
        (0..if loses_one { 12 } else { 1 }).flat_map(|number| message(8 * number)).collect();
    if loses_one {
        let doomed = (2..6).map(|psn| write(88 + psn)).chain([(op::ACK, 89, syndrome::SEQUENCE)]);
        steps.splice(100..100, doomed);
    }
    steps
}

pub fn packet((opcode, psn, syndrome): Step) -> Packet {
    let payload_len = if opcode == op::ACK { 0 } else { 4096 };
    Packet { payload_len, syndrome, ..Packet::new(host(1), host(2), opcode, 0, psn) }
}

pub struct Driver {
    object: Ebpf,
    /// The yardsticks' `PLAN`.
    plan: [u64; 9],
}

impl Driver {
    /// `connections` must be a power of two or a prime. `inner` is where a tunnel's inner frame starts.
    pub fn new(connections: u64, script: &[Step], inner: u64) -> Self {
        let path = std::env::var_os("ROCEMON_YARDSTICKS").expect("run `cargo xtask bench`");
        let mut object = EbpfLoader::new().btf(None).load_file(path).unwrap();
        for (_, program) in object.programs_mut() {
            <&mut Xdp>::try_from(program).unwrap().load().unwrap();
        }
        let mut steps: Array<_, [u32; 4]> = object.map_mut("SCRIPT").unwrap().try_into().unwrap();
        for (index, &step) in (0..).zip(script) {
            steps
                .set(index, [step.0.into(), step.1, packet(step).wire_len() as u32 - 34, step.2.into()], 0)
                .unwrap();
        }
        let psns = script.iter().map(|step| step.1 + 1).max().unwrap();
        let mut driver =
            Self { object, plan: [connections, 0, script.len() as u64, psns.into(), inner, 0, 0, 0, 0] };
        driver.write_plan();
        driver
    }

    fn write_plan(&mut self) {
        Array::<_, [u64; 9]>::try_from(self.object.map_mut("PLAN").unwrap())
            .unwrap()
            .set(0, self.plan, 0)
            .unwrap();
    }

    pub fn made(&self) -> u64 {
        Array::<_, [u64; 9]>::try_from(self.object.map("PLAN").unwrap()).unwrap().get(&0, 0).unwrap()[1]
    }

    pub fn aimed_at_own(mut self, name: &str) -> Self {
        let program = self.object.program(name).unwrap().fd().unwrap().try_clone().unwrap();
        self.aim_at(&program);
        self
    }

    pub fn aim_at(&mut self, program: &ProgramFd) {
        ProgramArray::try_from(self.object.map_mut("TARGET").unwrap()).unwrap().set(0, program, 0).unwrap();
    }

    fn run(&self, name: &str, frame: &[u8], repeat: u32, attrs: TestRunAttrs) -> std::time::Duration {
        let program: &Xdp = self.object.program(name).unwrap().try_into().unwrap();
        program
            .test_run(TestRunOptions { data_in: Some(frame), repeat, attrs, ..TestRunOptions::new() })
            .unwrap()
            .duration
    }

    /// Nanoseconds a packet. The kernel's own figure is a whole number, so this takes the mean of several.
    pub fn drive(&self, frame: &[u8], packets: u32) -> f64 {
        (0..4)
            .map(|_| self.run("drive", frame, packets / 4, TestRunAttrs::new()).as_nanos() as f64)
            .sum::<f64>()
            / 4.0
    }

    /// Sends `packets` out of an interface, at most `rate` a second, and returns the rate it reached.
    pub fn send(&mut self, interface: &str, packets: u64, rate: Option<f64>) -> f64 {
        let (index, before) = (nix::net::if_::if_nametoindex(interface).unwrap(), self.made());
        self.plan[1] = before;
        self.plan[5..8].copy_from_slice(&[
            index.into(),
            before + packets,
            rate.map_or(0, |rate| (1e9 / rate) as u64),
        ]);
        self.write_plan();
        let (frame, started) = (packet((op::WRITE_MIDDLE, 0, 0)).cut(128), Instant::now());
        while self.made() < before + packets {
            // While it waits for the next to be due, a turn takes some 40 ns.
            let turns = (before + packets - self.made()) * (self.plan[7] / 40).max(1);
            self.run("send", &frame, turns as u32, TestRunAttrs::new().xdp_live_frames(32));
        }
        packets as f64 / started.elapsed().as_secs_f64()
    }
}
