//! Loads the yardsticks, whose driver makes the traffic of many connections inside the kernel.

use std::time::Duration;

use aya::maps::{Array, ProgramArray};
use aya::programs::{ProgramFd, TestRun, TestRunOptions, Xdp};
use aya::{Ebpf, EbpfLoader};
use rustix::time::{ClockId, clock_gettime};

use crate::traffic::{REVERSE, Step, packet};

/// What the frames look like. The yardsticks know these numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Bare,
    Tagged,
    Erspan,
    Ipv6,
    /// The frame is passed on as it is.
    Untouched,
}

pub struct Driver {
    pub object: Ebpf,
}

impl Driver {
    /// `connections` must be a power of two or a prime.
    pub fn new(connections: u64, script: &[Step], form: Form) -> Self {
        let path = std::env::var_os("ROCEMON_YARDSTICKS").expect("run `cargo xtask bench`");
        let mut object = EbpfLoader::new().btf(None).load_file(path).unwrap();
        for (_, program) in object.programs_mut() {
            <&mut Xdp>::try_from(program).unwrap().load().unwrap();
        }
        let mut steps: Array<_, [u32; 5]> = object.map_mut("SCRIPT").unwrap().try_into().unwrap();
        for (index, &step) in (0..).zip(script) {
            let own = script.iter().filter(|it| it.1 & REVERSE == step.1 & REVERSE);
            let psns = own.map(|it| it.1 % REVERSE + 1).max().unwrap();
            steps
                .set(index, [step.0.into(), step.1, psns, packet(step).wire_len() as u32 - 34, step.2], 0)
                .unwrap();
        }
        let plan = [connections, 0, script.len() as u64, form as u64];
        Array::<_, [u64; 4]>::try_from(object.map_mut("PLAN").unwrap()).unwrap().set(0, plan, 0).unwrap();
        Self { object }
    }

    pub fn made(&self) -> u64 {
        Array::<_, [u64; 4]>::try_from(self.object.map("PLAN").unwrap()).unwrap().get(&0, 0).unwrap()[1]
    }

    pub fn aimed_at_own(mut self, name: &str) -> Self {
        let program = self.object.program(name).unwrap().fd().unwrap().try_clone().unwrap();
        self.aim_at(&program);
        self
    }

    pub fn aim_at(&mut self, program: &ProgramFd) {
        ProgramArray::try_from(self.object.map_mut("TARGET").unwrap()).unwrap().set(0, program, 0).unwrap();
    }

    /// Nanoseconds a packet. The kernel's own figure is a whole number, which is too coarse.
    pub fn drive(&self, frame: &[u8], packets: u32) -> f64 {
        let program: &Xdp = self.object.program("drive").unwrap().try_into().unwrap();
        let run = |repeat| TestRunOptions { data_in: Some(frame), repeat, ..TestRunOptions::new() };
        // By this thread's clock, since the kernel sleeps before and after a repeated run.
        let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
        let started = cpu_time();
        program.test_run(run(packets)).unwrap();
        (cpu_time() - started).as_nanos() as f64 / f64::from(packets)
    }
}
