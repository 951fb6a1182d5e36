//! Pushes a file's frames through the real probe, one `BPF_PROG_TEST_RUN` each.

use anyhow::Result;
use rocemon_common::wire::Class;

use super::kernel::load_xdp;
use super::{Engine, Numbered, Probe, ProbeMode};
use crate::analysis::table::{FlowTable, Record};
use crate::source::AnalysisOptions;
use crate::source::live::told_kernel_lacks;

pub struct KernelReplay {
    probe: Probe,
    program: &'static str,
}

impl KernelReplay {
    pub fn new(options: &AnalysisOptions) -> Result<Self> {
        let mut probe = Probe::load(options, ProbeMode { is_replay: true, ..ProbeMode::default() })?;
        let has_frags =
            !told_kernel_lacks("frags") && load_xdp(&mut probe.object, "rocemon_xdp", false).is_ok();
        let program = if has_frags { "rocemon_xdp" } else { "rocemon_xdp_flat" };
        if !has_frags {
            load_xdp(&mut probe.object, program, false)?;
        }
        Ok(Self { probe, program })
    }
}

impl Engine for KernelReplay {
    fn table(&mut self) -> &mut dyn FlowTable {
        &mut self.probe
    }

    /// The ring is emptied after every frame, so that it never overflows where the other engine would not.
    fn feed(&mut self, frame: &Numbered<'_>) -> Result<bool> {
        self.probe.replay(self.program, frame)?;
        let mut records = std::mem::take(&mut self.probe.backlog);
        let earlier = records.len();
        self.probe.drain(&mut records);
        let has_setup = records[earlier..].iter().any(|record| matches!(record, Record::Setup(_)));
        self.probe.backlog = records;
        Ok(has_setup)
    }

    fn skip(&mut self, class: Class) {
        self.probe.skipped.frames[class as usize] += 1;
    }
}
