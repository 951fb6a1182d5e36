//! Endpoint mode: what this host's RDMA devices say of themselves. `docs/endpoints.md` says what that can show.

mod completions;
mod counters;
mod health;
mod meaning;
mod pauses;
mod port;
mod queue_pairs;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use meaning::Meaning;
use port::Port;
use queue_pairs::QueuePairs;
pub use rules::{DeviceRule, faults_in};

use crate::collect::clock::Clock;
use crate::evidence::{Host, Table};
use crate::model::{
    Address, Device, DeviceCounters, Incident, IncidentDevice, Name, PortName, Process, QueuePair, Severity,
    Timestamp, Worker, WorkerState,
};

/// Stands for the other end, which a port's counters do not name.
const UNKNOWN_PEER: &str = "(unknown)";
const MAX_PROCESSES_LISTED: usize = 16;
/// Counters and QPs are read at different times, so a failure may be counted this long before its QP is listed.
const COUNTER_LEAD: Duration = Duration::from_secs(5);

pub enum Reading {
    Port(PortReading),
    /// All the QPs of the watched ports of one device, or why they cannot be listed.
    QueuePairs {
        device: Name,
        listed: Result<Vec<QueuePair>, String>,
    },
}

#[derive(Clone, Debug, Default)]
pub struct PortReading {
    pub name: PortName,
    /// `None` if the device is absent.
    pub state: Option<Name>,
    pub interface: Option<Name>,
    pub addresses: Vec<Address>,
    pub omitted_addresses: u64,
    pub counters: Vec<(Name, u64)>,
    /// The counters that could not be read.
    pub unreadable: Vec<Name>,
}

#[derive(Clone, Debug)]
pub struct DeviceVerdict {
    /// 0 until it has become an incident.
    pub(crate) id: u64,
    pub rule: &'static DeviceRule,
    pub severity: Severity,
    pub is_sustained: bool,
    pub port: PortName,
    /// At the last reading.
    pub port_state: Option<Name>,
    /// The first and the last reading that showed it.
    pub began: Timestamp,
    pub until: Timestamp,
    pub counters: DeviceCounters,
    /// Of a verdict on pauses: the highest share of the time that has lasted.
    pub paused_share: f64,
    /// Those of one process that failed together.
    pub queue_pairs: Vec<QueuePair>,
}

impl DeviceVerdict {
    fn new(rule: &'static DeviceRule, port: PortName, now: Timestamp) -> Self {
        Self {
            id: 0,
            rule,
            severity: rule.severity[0],
            is_sustained: false,
            port,
            port_state: None,
            began: now,
            until: now,
            counters: DeviceCounters::new(),
            paused_share: 0.0,
            queue_pairs: Vec::new(),
        }
    }

    /// With its times as the wall clock showed them.
    pub(crate) fn on_wall_clock(self, clock: &Clock) -> Self {
        let began = clock.capture_time(self.began);
        // A step in between must not change how long it lasted.
        Self { began, until: began.plus(self.until.since(self.began)), ..self }
    }
}

#[derive(Default)]
pub(crate) struct Devices {
    /// In the order in which they were first read.
    ports: Vec<Port>,
    first_reading: Option<Timestamp>,
    last_reading: Timestamp,
    queue_pairs: BTreeMap<Name, QueuePairs>,
}

impl Devices {
    pub fn is_empty(&self) -> bool {
        self.ports.is_empty()
    }

    /// Returns the verdicts that the reading begins or adds to, each with whether it is new. With `is_told_by_tap`, a
    /// tap has just reported a fault of this port's connections, and its counters would only say that again.
    pub fn take(
        &mut self,
        reading: Reading,
        now: Timestamp,
        is_told_by_tap: bool,
        mut next_id: impl FnMut() -> u64,
    ) -> Vec<(DeviceVerdict, bool)> {
        let mut number = |verdict: &mut DeviceVerdict| {
            let is_new = verdict.id == 0;
            if is_new {
                verdict.id = next_id();
            }
            (verdict.clone(), is_new)
        };
        match reading {
            Reading::Port(reading) => {
                self.first_reading.get_or_insert(now);
                self.last_reading = now;
                let known = self.ports.iter().position(|port| port.name() == reading.name);
                self.ports.extend(known.is_none().then(Port::default));
                let index = known.unwrap_or(self.ports.len() - 1);
                let is_news =
                    |it: &&mut DeviceVerdict| it.id != 0 || !(is_told_by_tap && it.rule.shows_on_the_wire());
                self.ports[index].update(reading, now).filter(is_news).map(number).into_iter().collect()
            }
            Reading::QueuePairs { device, listed: Ok(listed) } => {
                self.take_queue_pairs(device, listed, now).iter_mut().map(&mut number).collect()
            }
            Reading::QueuePairs { device, listed: Err(reason) } => {
                self.queue_pairs.entry(device).or_default().failure = Some(reason);
                Vec::new()
            }
        }
    }

    fn take_queue_pairs(
        &mut self,
        device: Name,
        listed: Vec<QueuePair>,
        now: Timestamp,
    ) -> Vec<DeviceVerdict> {
        let tracked = self.queue_pairs.entry(device).or_default();
        let since = tracked.last_listing.unwrap_or(now).minus(COUNTER_LEAD);
        let port_of = |qp: &QueuePair| self.ports.iter().find(|port| qp.is_on(&port.name()));
        let failure_of =
            |qp: &QueuePair| port_of(qp)?.last_failure.as_ref().filter(|(time, _)| *time >= since);
        let mut verdicts = BTreeMap::new();
        for qp in tracked.update(listed, now, |qp| failure_of(qp).is_some()) {
            let Some(port) = port_of(&qp) else { continue };
            let verdict = verdicts.entry((port.name(), qp.owner.name())).or_insert_with(|| {
                let failure = failure_of(&qp);
                let counts_failures =
                    |it| matches!(it, Meaning::CompletionError | Meaning::CompletionErrorOrFlush);
                let rule = match failure {
                    Some(_) => &rules::QP_FAILED,
                    None if port.counters.has(counts_failures) => &rules::QP_ONLY_FLUSHED,
                    None => &rules::QP_STAYS_IN_ERROR,
                };
                let mut verdict = DeviceVerdict::new(rule, port.name(), now);
                failure.iter().for_each(|(_, rises)| rises.add_to(&mut verdict.counters, Meaning::is_error));
                verdict
            });
            verdict.queue_pairs.push(qp);
        }
        verdicts.into_values().collect()
    }

    /// The incident without its words. A counter covers a whole port, so only a QP's error names one process.
    pub fn incident(&self, verdict: &DeviceVerdict) -> Incident {
        let port = self.ports.iter().find(|port| port.name() == verdict.port);
        let addresses = port.map(|port| port.description().addresses.clone()).unwrap_or_default();
        let qp = verdict.queue_pairs.first();
        let own_name = qp.map_or_else(|| verdict.port.to_string().into(), |qp| qp.owner.name());
        let peer_address = qp.and_then(|qp| qp.peer_address);
        let peer_name = peer_address.map_or(UNKNOWN_PEER.into(), |address| address.to_string().into());
        let mut ends = [
            (own_name, addresses.first().copied().unwrap_or_default(), qp.map(|qp| qp.qpn)),
            (peer_name, peer_address.unwrap_or_default(), qp.and_then(|qp| qp.peer_qpn)),
        ];
        if verdict.rule.is_receiver {
            ends.reverse();
        }
        let [(worker, src, peer_qpn), (peer_worker, dst, qpn)] = ends;
        let processes = qp.map_or_else(|| self.processes_on(&verdict.port), |qp| vec![qp.owner.clone()]);
        let PortName { device: name, port } = verdict.port.clone();
        let device = IncidentDevice { name, port, addresses, counters: verdict.counters.clone(), processes };
        Incident {
            id: verdict.id,
            kind: verdict.rule.kind,
            rule: verdict.rule.name.into(),
            severity: verdict.severity,
            time: verdict.began,
            src,
            dst,
            qpn,
            peer_qpn,
            worker,
            peer_worker,
            labels: Arc::new(qp.map(|qp| qp.owner.labels()).unwrap_or_default()),
            device: Some(Box::new(device)),
            ..Incident::default()
        }
    }

    /// It includes those whose QPs were gone at the last listing: a program often ends at its first error.
    fn processes_on(&self, port: &PortName) -> Vec<Arc<Process>> {
        let Some(tracked) = self.queue_pairs.get(&port.device) else { return Vec::new() };
        let just_closed = tracked.closed().rev().take_while(|qp| qp.closed == tracked.last_listing);
        let of_programs =
            tracked.open().chain(just_closed).filter(|qp| qp.is_on(port) && !qp.is_for_management());
        let owners =
            BTreeMap::from_iter(of_programs.map(|qp| ((qp.owner.pid, &qp.owner.command), &qp.owner)));
        owners.into_values().take(MAX_PROCESSES_LISTED).cloned().collect()
    }

    /// A port is one suspect, so it goes by one of its addresses: the one that the wire shows, or the first.
    pub fn take_evidence(&mut self, is_on_the_wire: impl Fn(Address) -> bool) -> Table<Address, Host> {
        let of_port = |port: &mut Port| {
            let (new, addresses) = (std::mem::take(&mut port.new_errors), &port.description().addresses);
            let address = addresses.iter().find(|&&it| is_on_the_wire(it)).or(addresses.first())?;
            (new.readings > 0).then(|| (*address, Host { port: new, ..Host::default() }))
        };
        self.ports.iter_mut().filter_map(of_port).collect()
    }

    pub fn finish(&mut self) {
        let run = self.last_reading.since(self.first_reading.unwrap_or_default());
        self.ports.iter_mut().for_each(|port| port.counters.average_over(run));
    }

    pub fn rows(&self) -> Vec<Device> {
        let row = |port: &Port| {
            let name = port.name();
            let tracked = self.queue_pairs.get(&name.device).filter(|it| it.failure.is_none());
            let on_port = || tracked.into_iter().flat_map(QueuePairs::open).filter(|qp| qp.is_on(&name));
            Device {
                queue_pairs: tracked.map(|_| on_port().count() as u64),
                queue_pairs_in_error: on_port().filter(|qp| qp.has_failed()).count() as u64,
                ..port.row()
            }
        };
        self.ports.iter().map(row).collect()
    }

    /// The failed, the other open ones, and then the closed, newest first.
    pub fn queue_pairs(&self) -> impl Iterator<Item = &QueuePair> {
        let open = || self.queue_pairs.values().flat_map(QueuePairs::open);
        let closed = self.queue_pairs.values().flat_map(|tracked| tracked.closed().rev());
        open().filter(|qp| qp.has_failed()).chain(open().filter(|qp| !qp.has_failed())).chain(closed)
    }

    /// One for each process, worst first. The kernel does not say what each has sent.
    pub fn workers(&self) -> Vec<Worker> {
        let mut workers = BTreeMap::new();
        for qp in self.queue_pairs().filter(|qp| !qp.is_for_management()) {
            let worker = workers.entry((qp.owner.pid, &qp.owner.command)).or_insert_with(|| {
                let (name, labels) = (qp.owner.name(), qp.owner.labels());
                Worker { name, labels, state: WorkerState::Quiet, ..Worker::default() }
            });
            if qp.closed.is_none() {
                if worker.flows == 0 {
                    worker.state = if qp.has_failed() { WorkerState::Failing } else { WorkerState::Ok };
                }
                worker.flows += 1;
            }
        }
        let mut workers = Vec::from_iter(workers.into_values());
        workers.sort_by_key(|worker| (worker.state != WorkerState::Failing, worker.flows == 0));
        workers
    }
}
