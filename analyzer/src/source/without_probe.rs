//! A live session over RDMA devices, sFlow or both. It loads no probe, and needs no privilege.

use std::time::{Duration, Instant};

use anyhow::Result;
use rocemon_engine::Engine;
use rocemon_engine::track::Memory;

use super::datapath::Userspace;
use super::devices::Devices;
use super::sflow::Collector;
use super::wall_clock::WallClock;
use super::{Advance, AnalysisOptions, LiveOptions, Session};
use crate::model::{Scope, Snapshot, Timestamp};
use crate::names::WorkerRules;
use crate::privilege::{self, Capabilities};

const STEP: Duration = Duration::from_millis(500);
/// Short enough for the socket's buffer.
const SFLOW_STEP: Duration = Duration::from_millis(10);

/// Returns once the devices' counters have been read for the first time.
pub fn open_without_probe(options: &AnalysisOptions, live: &LiveOptions) -> Result<Box<dyn Session>> {
    let table = Userspace::new(&AnalysisOptions { max_flows: 16, ..options.clone() })?;
    let sflow = live.sflow.map(|address| Collector::bind(address, options)).transpose()?;
    let (clock, mut engine) = (Clock(crate::clock::now(), Instant::now()), options.engine(STEP));
    engine.collector.start(clock.now());
    let devices =
        live.devices.as_ref().map(|it| Devices::start(it, &mut engine, || clock.now())).transpose()?;
    let wall_clock = WallClock::default();
    Ok(Box::new(WithoutProbe { devices, sflow, engine, table, clock, wall_clock, port: options.port }))
}

struct WithoutProbe {
    devices: Option<Devices>,
    sflow: Option<Collector>,
    engine: Engine,
    /// The engine needs a flow table. This one stays empty.
    table: Userspace,
    clock: Clock,
    wall_clock: WallClock,
    port: u16,
}

/// The wall time at the start, and from then on a clock that never steps.
struct Clock(Timestamp, Instant);

impl Clock {
    fn now(&self) -> Timestamp {
        self.0.plus(self.1.elapsed())
    }
}

impl WithoutProbe {
    fn found(&mut self) -> Advance {
        let notices = self.devices.as_mut().map(Devices::take_notices).unwrap_or_default();
        Advance {
            notices,
            wait: if self.sflow.is_some() { SFLOW_STEP } else { STEP },
            ..Advance::of(&mut self.engine, self.port)
        }
    }
}

impl Session for WithoutProbe {
    fn advance(&mut self) -> Result<Advance> {
        self.wall_clock.follow(&mut self.engine, || self.clock.now());
        self.engine.tick(self.clock.now(), None, &mut self.table);
        self.devices.iter_mut().for_each(|devices| devices.feed(&mut self.engine, || self.clock.now()));
        self.sflow.iter_mut().for_each(|sflow| sflow.poll(self.clock.now(), &mut self.engine));
        Ok(self.found())
    }

    fn finish(&mut self) -> Result<Advance> {
        self.wall_clock.follow(&mut self.engine, || self.clock.now());
        self.devices.iter_mut().for_each(|devices| devices.finish(&mut self.engine, || self.clock.now()));
        self.sflow.iter_mut().for_each(|sflow| sflow.poll(self.clock.now(), &mut self.engine));
        self.engine.finish(self.clock.now(), &mut self.table);
        Ok(self.found())
    }

    fn snapshot(&mut self, scope: Scope) -> Snapshot {
        let mut snapshot = self.engine.snapshot(scope, None, &self.table);
        snapshot.source.sflow = self.sflow.as_ref().and_then(Collector::address);
        snapshot
    }

    fn remember(&mut self, memory: Memory) {
        self.engine.remember(memory);
    }

    fn is_live(&self) -> bool {
        true
    }

    fn capabilities(&self) -> Capabilities {
        privilege::NONE
    }

    /// The rules name only sFlow's workers. A device's workers are named by their processes.
    fn set_workers(&mut self, rules: WorkerRules) {
        self.engine.collector.set_names(Box::new(rules), &self.table);
    }
}
