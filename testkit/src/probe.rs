//! The probe as `live` loads it, attached to nothing, with the engine behind it.

use aya::programs::ProgramFd;
use rocemon::internal::{AnalysisOptions, Probe, ProbeMode, Programs};
use rocemon_engine::Engine;
use rocemon_engine::model::{Scope, Snapshot, Timestamp};

pub struct LoadedProbe {
    probe: Probe,
    engine: Engine,
    clock: Box<dyn Fn() -> Timestamp>,
}

impl LoadedProbe {
    pub fn new(always_copy: bool, record: bool) -> Self {
        let options = AnalysisOptions { record, ..AnalysisOptions::default() };
        let probe = Probe::load(&options, ProbeMode { always_copy, ..ProbeMode::default() }).unwrap();
        let (clock, resolution) = probe.start_clock().unwrap();
        let mut engine = options.engine(resolution);
        engine.collector.start(clock());
        Self { probe, engine, clock: Box::new(clock) }
    }

    pub fn program(&mut self) -> &ProgramFd {
        Programs::default().xdp(&mut self.probe.object).unwrap().0.fd().unwrap()
    }

    pub fn tick(&mut self) {
        self.engine.tick((self.clock)(), None, &mut self.probe);
    }

    pub fn snapshot(&mut self) -> Snapshot {
        self.tick();
        self.engine.snapshot(Scope::SUMMARY, None, &self.probe)
    }
}
