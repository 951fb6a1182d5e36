//! Endpoint mode: this host's RDMA devices as a source, alone or beside the probe.

mod names;
mod pace;
mod poller;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use rocemon_engine::Engine;
use rocemon_engine::collect::devices::{PortReading, Reading};

use self::names::{Owners, ProcessNames};
use self::poller::{Poller, Timed};
use crate::host::Tree;
use crate::host::rdma::PortId;
use crate::model::{Address, PortName, Timestamp};
use crate::names::{Names, WorkerRules};

#[derive(Clone, Debug)]
pub struct DeviceOptions {
    pub tree: Tree,
    pub ports: Vec<PortId>,
}

/// Hands the devices' readings to an engine.
pub struct Devices {
    poller: Poller,
    /// The addresses of each port that has been read; `None` while it is absent.
    ports: BTreeMap<PortName, Option<Vec<Address>>>,
    owners: Arc<Owners>,
    has_new_listing: bool,
    notices: Vec<String>,
}

impl Devices {
    pub fn start(
        options: &DeviceOptions,
        engine: &mut Engine,
        clock: impl Fn() -> Timestamp,
    ) -> Result<Self> {
        let mut devices = Self {
            poller: Poller::start(options)?,
            ports: BTreeMap::new(),
            owners: Arc::default(),
            has_new_listing: false,
            notices: Vec::new(),
        };
        devices.feed(engine, clock);
        Ok(devices)
    }

    pub fn feed(&mut self, engine: &mut Engine, clock: impl Fn() -> Timestamp) {
        self.pass_on(self.poller.waiting(), engine, clock);
    }

    /// Takes a last reading, so that the report has all that was counted.
    pub fn finish(&mut self, engine: &mut Engine, clock: impl Fn() -> Timestamp) {
        let readings = self.poller.finish();
        self.pass_on(readings, engine, clock);
    }

    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    fn pass_on(&mut self, readings: Vec<Timed>, engine: &mut Engine, clock: impl Fn() -> Timestamp) {
        for (taken, reading) in readings {
            match &reading {
                Reading::Port(port) => self.note_presence(port),
                Reading::QueuePairs { .. } => self.has_new_listing = true,
            }
            engine.collector.take_reading(clock().minus(taken.elapsed()), reading);
        }
    }

    fn note_presence(&mut self, PortReading { name, state, addresses, .. }: &PortReading) {
        let before = self.ports.insert(name.clone(), state.as_ref().map(|_| addresses.clone()));
        if before.is_some_and(|before| before.is_some() != state.is_some()) {
            self.notices
                .push(format!("{name} {}", if state.is_some() { "has appeared" } else { "has gone" }));
        }
    }

    /// Whether [`Devices::names`] would now name some flow differently.
    pub fn update_owners(&mut self, engine: &Engine) -> bool {
        if !std::mem::take(&mut self.has_new_listing) {
            return false;
        }
        let mut owners = Owners::default();
        for qp in engine.collector.queue_pairs().filter(|qp| !qp.is_for_management()) {
            let ports = self.ports.iter().filter(|(port, _)| qp.is_on(port));
            for &address in ports.flat_map(|(_, addresses)| addresses.iter().flatten()) {
                owners.entry((address, qp.qpn)).or_insert_with(|| (qp.peer_qpn, qp.owner.clone()));
            }
        }
        let has_changed = owners != *self.owners;
        self.owners = Arc::new(owners);
        has_changed
    }

    pub fn names(&self, rules: WorkerRules) -> Box<dyn Names> {
        Box::new(ProcessNames { rules, owners: self.owners.clone() })
    }
}
