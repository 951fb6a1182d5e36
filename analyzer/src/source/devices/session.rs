//! A session over RDMA devices alone. It loads no probe, and needs no privilege.

use std::time::{Duration, Instant};

use anyhow::Result;
use rocemon_engine::Engine;

use super::{DeviceOptions, Devices};
use crate::model::{Scope, Snapshot, Timestamp};
use crate::names::WorkerRules;
use crate::privilege::{self, Capabilities};
use crate::source::datapath::Userspace;
use crate::source::recording::take_settled;
use crate::source::{Advance, AnalysisOptions, Session};

const STEP: Duration = Duration::from_millis(500);

/// Returns once the counters have been read for the first time.
pub fn open_devices(options: &AnalysisOptions, devices: &DeviceOptions) -> Result<Box<dyn Session>> {
    let table = Userspace::new(&AnalysisOptions { max_flows: 16, ..options.clone() })?;
    let (clock, mut engine) = (Clock(Timestamp::now(), Instant::now()), options.engine(STEP));
    engine.start(clock.now());
    let devices = Devices::start(devices, &mut engine, || clock.now())?;
    Ok(Box::new(Endpoint { devices, engine, table, clock, port: options.port }))
}

struct Endpoint {
    devices: Devices,
    engine: Engine,
    /// It stays empty.
    table: Userspace,
    clock: Clock,
    port: u16,
}

/// The wall time at the start, and from then on a clock that never steps.
struct Clock(Timestamp, Instant);

impl Clock {
    fn now(&self) -> Timestamp {
        self.0.plus(self.1.elapsed())
    }
}

impl Endpoint {
    fn found(&mut self) -> Advance {
        let (settled, notices) = (take_settled(&mut self.engine, self.port), self.devices.take_notices());
        Advance { settled, notices, wait: STEP, ..Advance::default() }
    }
}

impl Session for Endpoint {
    fn advance(&mut self) -> Result<Advance> {
        self.engine.tick(self.clock.now(), None, &mut self.table);
        self.devices.feed(&mut self.engine, || self.clock.now());
        Ok(self.found())
    }

    fn finish(&mut self) -> Result<Advance> {
        self.devices.finish(&mut self.engine, || self.clock.now());
        self.engine.finish(self.clock.now(), &mut self.table);
        Ok(self.found())
    }

    fn snapshot(&mut self, scope: Scope) -> Snapshot {
        self.engine.snapshot(scope, None, &self.table)
    }

    fn is_live(&self) -> bool {
        true
    }

    fn capabilities(&self) -> Capabilities {
        privilege::NONE
    }

    /// Here a worker is a process.
    fn set_workers(&mut self, _: WorkerRules) {}
}
