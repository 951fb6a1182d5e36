//! A live session over interfaces, with RDMA devices and sFlow beside them if asked.

use std::time::Duration;

use anyhow::Result;
use rocemon_engine::track::Memory;
use rocemon_engine::{Engine, Observation, TICK};

use super::datapath::{Probe, ProbeMode};
use super::devices::Devices;
use super::live::Attachments;
use super::sflow::Collector;
use super::wall_clock::WallClock;
use super::{Advance, AnalysisOptions, LiveOptions, Session};
use crate::model::{EngineKind, Interface, Scope, Snapshot, Source, Timestamp};
use crate::names::WorkerRules;
use crate::privilege::{self, Capabilities};

/// How often the ring is drained while the probe sends signals. Otherwise once a tick is enough.
const DRAIN_INTERVAL: Duration = Duration::from_millis(5);

/// Returns once no packet can be missed on the interfaces that are present.
pub fn open_live(options: &AnalysisOptions, live: &LiveOptions) -> Result<Box<dyn Session>> {
    let sflow = live.sflow.map(|address| Collector::bind(address, options)).transpose()?;
    let mut probe = Probe::load(
        options,
        ProbeMode { consume: live.consume, verifier_log: live.verifier_log, ..ProbeMode::default() },
    )?;
    let (clock, resolution) = probe.start_clock()?;
    let clock = Box::new(clock);
    let attachments = Attachments::attach(&mut probe.object, live)?;
    let mut engine = options.engine(resolution);
    engine.collector.start(clock());
    let devices = live.devices.as_ref().map(|it| Devices::start(it, &mut engine, &clock)).transpose()?;
    let workers = options.workers.clone();
    let mut session = WithProbe {
        attachments,
        probe,
        engine,
        devices,
        sflow,
        workers,
        next_tick: clock().plus(TICK),
        clock,
        wall_clock: WallClock::default(),
        port: options.port,
        signals: 0,
    };
    session.name_interfaces();
    Ok(Box::new(session))
}

struct WithProbe {
    attachments: Attachments,
    probe: Probe,
    engine: Engine,
    devices: Option<Devices>,
    sflow: Option<Collector>,
    workers: WorkerRules,
    port: u16,
    next_tick: Timestamp,
    /// How many signals the engine had taken at the last advance.
    signals: u64,
    clock: Box<dyn Fn() -> Timestamp>,
    wall_clock: WallClock,
}

impl WithProbe {
    /// Returns notices for the user.
    fn read_devices(&mut self) -> Vec<String> {
        let Some(devices) = &mut self.devices else { return Vec::new() };
        devices.feed(&mut self.engine, &self.clock);
        if devices.update_owners(&self.engine) {
            self.engine.collector.set_names(devices.names(self.workers.clone()), &self.probe);
        }
        devices.take_notices()
    }

    fn name_interfaces(&mut self) {
        for (index, name) in self.attachments.names() {
            self.engine.collector.observe((self.clock)(), Observation::Interface { index, name: &name });
        }
    }

    fn observe_interfaces(&mut self) {
        let names = self.attachments.names();
        for Interface { name, device_drops: total, mode, up, .. } in self.attachments.interfaces() {
            self.engine.collector.observe(
                (self.clock)(),
                Observation::Watched { name: &name, is_watched: mode.is_some() && up },
            );
            if let Some(&(interface, _)) = names.iter().find(|(_, other)| *other == name) {
                self.engine.collector.observe((self.clock)(), Observation::DeviceDrops { interface, total });
            }
        }
    }
}

impl Session for WithProbe {
    fn advance(&mut self) -> Result<Advance> {
        self.wall_clock.follow(&mut self.engine, &self.clock);
        // An outage must be known before the PSN gaps that it has made are taken.
        let mut changes = self.attachments.refresh(&mut self.probe.object);
        let now = (self.clock)();
        if !changes.outages.is_empty() {
            self.name_interfaces();
            for (interface, _) in
                self.attachments.names().into_iter().filter(|(_, name)| changes.outages.contains(name))
            {
                self.engine.collector.observe(now, Observation::Outage { interface });
            }
        }
        if now >= self.next_tick {
            self.observe_interfaces();
            self.engine.tick(now, None, &mut self.probe);
            self.next_tick = (self.clock)().plus(TICK - DRAIN_INTERVAL / 2);
        } else {
            self.engine.collector.drain(now, &mut self.probe);
        }
        changes.notices.extend(self.read_devices());
        self.sflow.iter_mut().for_each(|sflow| sflow.poll(now, &mut self.engine));
        // The runtime's timers run about a millisecond late.
        let is_busy =
            std::mem::replace(&mut self.signals, self.engine.collector.signal_count()) != self.signals;
        let wait = if is_busy { DRAIN_INTERVAL } else { TICK } - Duration::from_millis(1);
        Ok(Advance { notices: changes.notices, wait, ..Advance::of(&mut self.engine, self.port) })
    }

    fn remember(&mut self, memory: Memory) {
        self.engine.remember(memory);
    }

    fn is_live(&self) -> bool {
        true
    }

    fn capabilities(&self) -> Capabilities {
        privilege::to_reattach()
    }

    fn finish(&mut self) -> Result<Advance> {
        self.wall_clock.follow(&mut self.engine, &self.clock);
        self.attachments.release();
        self.observe_interfaces();
        // A CPU may still be inside the probe.
        std::thread::sleep(DRAIN_INTERVAL);
        if let Some(devices) = &mut self.devices {
            devices.finish(&mut self.engine, &self.clock);
        }
        self.sflow.iter_mut().for_each(|sflow| sflow.poll((self.clock)(), &mut self.engine));
        self.engine.finish((self.clock)(), &mut self.probe);
        Ok(Advance::of(&mut self.engine, self.port))
    }

    fn snapshot(&mut self, scope: Scope) -> Snapshot {
        let source = Source {
            engine: EngineKind::Kernel,
            interfaces: self.attachments.interfaces(),
            sflow: self.sflow.as_ref().and_then(Collector::address),
            ..Source::default()
        };
        Snapshot { source, ..self.engine.snapshot(scope, None, &self.probe) }
    }

    fn set_workers(&mut self, rules: WorkerRules) {
        self.workers = rules.clone();
        let names = match &self.devices {
            Some(devices) => devices.names(rules),
            None => Box::new(rules),
        };
        self.engine.collector.set_names(names, &self.probe);
    }
}
