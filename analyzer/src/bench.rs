//! What `benches/targets` needs from inside.

use std::time::Duration;

use anyhow::Result;
use aya::programs::ProgramFd;

use crate::model::{Scope, Timestamp};
use crate::source::AnalysisOptions;
use crate::source::datapath::{Probe, ProbeMode, Programs};
use rocemon_engine::Engine;

/// The probe as `live` loads it, attached to nothing, and the analysis behind it.
pub struct LoadedProbe {
    probe: Probe,
    engine: Engine,
    clock: Box<dyn Fn() -> Timestamp>,
}

impl LoadedProbe {
    pub fn new(always_copy: bool, record: bool, object: Option<&[u8]>) -> Result<Self> {
        let options = AnalysisOptions { record, ..AnalysisOptions::default() };
        let probe = Probe::load(&options, ProbeMode { always_copy, object, ..ProbeMode::default() })?;
        let clock = Box::new(probe.start_clock());
        let mut engine = options.engine(Duration::from_secs(1));
        engine.start(clock());
        probe.set_time(clock());
        Ok(Self { probe, engine, clock })
    }

    pub fn program(&mut self) -> Result<&ProgramFd> {
        Ok(Programs::default().xdp(&mut self.probe.object)?.0.fd()?)
    }

    pub fn drain(&mut self) {
        self.probe.set_time((self.clock)());
        self.engine.tick((self.clock)(), None, &mut self.probe);
    }

    /// Frames, and the packets among them that were tracked in order and raised nothing.
    pub fn finish(mut self) -> (u64, u64) {
        self.engine.finish((self.clock)(), &mut self.probe);
        let snapshot = self.engine.snapshot(Scope::SUMMARY, None, &self.probe);
        let (totals, monitor) = (snapshot.totals, snapshot.monitor);
        let unusual =
            totals.resent_packets + totals.incidents + monitor.untracked_packets + monitor.signals_dropped;
        (totals.frames, totals.packets.saturating_sub(unusual))
    }
}
