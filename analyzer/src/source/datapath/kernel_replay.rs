//! Pushes a file's frames through the real probe, one `BPF_PROG_TEST_RUN` each.

use anyhow::{Context, Result};
use rocemon_common::wire::Class;
use rocemon_engine::collect::table::{FlowTable, Record};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::programs::xdp_name;
use super::{Numbered, Probe, ProbeMode, Programs, ReplayTable};
use crate::source::AnalysisOptions;

pub struct KernelReplay {
    probe: Probe,
    program: &'static str,
    /// The probe follows ERSPAN sequence numbers on each CPU apart, and one file must give one report.
    only_cpu: CpuSet,
}

impl KernelReplay {
    pub fn new(options: &AnalysisOptions) -> Result<Self> {
        let mut probe = Probe::load(options, ProbeMode { is_replay: true, ..ProbeMode::default() })?;
        let (_, has_frags) = Programs::default().xdp(&mut probe.object)?;
        let mut only_cpu = CpuSet::new();
        only_cpu.set(sched_getcpu());
        Ok(Self { probe, program: xdp_name(has_frags), only_cpu })
    }

    /// The thread is bound only for the run, or the threads and hooks that it starts would be bound too.
    fn run(&self, frame: &Numbered<'_>) -> Result<()> {
        let allowed = sched_getaffinity(None)?;
        sched_setaffinity(None, &self.only_cpu).context("cannot keep the probe on one CPU")?;
        let result = self.probe.replay(self.program, frame);
        sched_setaffinity(None, &allowed)?;
        result
    }
}

impl ReplayTable for KernelReplay {
    fn table(&mut self) -> &mut dyn FlowTable {
        &mut self.probe
    }

    /// The ring is emptied after every frame, so that it never overflows where the other engine would not.
    fn feed(&mut self, frame: &Numbered<'_>) -> Result<bool> {
        self.run(frame)?;
        let mut backlog = std::mem::take(&mut self.probe.backlog);
        let new = self.probe.drain();
        let has_setup = new.iter().any(|record| matches!(record, Record::Setup(_)));
        backlog.extend(new);
        self.probe.backlog = backlog;
        Ok(has_setup)
    }

    fn skip(&mut self, class: Class) {
        self.probe.skipped.frames[class as usize] += 1;
    }
}
