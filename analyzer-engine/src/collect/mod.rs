//! The engine's interface, and the order in which its parts run. `intake` takes the ring's records in, `direct`
//! raises the incidents that need no judge, `jobs` those of a job, `devices` those of an endpoint, `location` places
//! them, `explain` adds their diagnosis, and `snapshot` puts the report together.

pub(crate) mod clock;
pub(crate) mod closed_flows;
pub(crate) mod connections;
pub mod devices;
mod direct;
pub(crate) mod drops;
mod endpoint;
mod explain;
pub(crate) mod flows;
mod hangs;
pub(crate) mod incidents;
mod intake;
mod location;
pub(crate) mod monitor;
pub(crate) mod names;
pub(crate) mod pause_storms;
pub mod recorder;
pub(crate) mod recovery;
pub mod sflow;
mod snapshot;
pub(crate) mod statistics;
pub mod table;
pub(crate) mod taps;
pub mod verdict;
pub(crate) mod view;
pub(crate) mod wall_time;
pub(crate) mod windowed;

use std::sync::Arc;
use std::time::Duration;

pub use location::{Match, Missing};

use crate::collect::clock::Clock;
use crate::collect::closed_flows::{ClosedFlows, LINGER};
use crate::collect::connections::Connections;
use crate::collect::devices::Devices;
use crate::collect::drops::Drops;
use crate::collect::flows::Flows;
use crate::collect::incidents::{Incidents, Subject};
use crate::collect::monitor::{Monitor, Scan};
use crate::collect::names::Names;
use crate::collect::pause_storms::PauseStorms;
use crate::collect::recorder::{Recorder, Recording};
use crate::collect::recovery::{Judge, Outcome};
use crate::collect::sflow::Sflow;
use crate::collect::statistics::Statistics;
use crate::collect::table::{FlowTable, SlotId};
use crate::collect::taps::{Neighbours, OtherTraffic, Segments, Taps, counters};
use crate::collect::verdict::Verdict;
use crate::diagnose::Diagnoser;
use crate::diagnose::jobs::Jobs;
use crate::findings::Wording;
use crate::model::{Incident, Timestamp};

/// How often [`Engine::tick`] should be called.
pub const TICK: Duration = Duration::from_millis(20);

pub struct Settings {
    pub names: Box<dyn Names>,
    pub wording: &'static dyn Wording,
    pub gap_wait: Duration,
    pub flow_expiry: Duration,
    pub setup_port: u16,
    pub record: bool,
    /// Give each event its diagnosis, which takes time.
    pub explain_events: bool,
    /// How far the time in a slot may lag behind the packet's true time. Zero in replay.
    pub clock_resolution: Duration,
}

/// What a source knows of its taps, and the flow table does not.
pub enum Observation<'a> {
    Interface {
        index: u32,
        name: &'a str,
    },
    /// It only stands for a file. Such files are parts of one tap, however their packets repeat.
    File {
        interface: u32,
    },
    /// The interface has just been, or still is, unwatched.
    Outage {
        interface: u32,
    },
    /// How many frames the device has dropped so far, before the probe could see them.
    DeviceDrops {
        interface: u32,
        total: u64,
    },
    /// The capture's clock has stepped back, so from this time on the source's times are so far ahead of it.
    ClockStep {
        from: Timestamp,
        ahead_by: Duration,
    },
    /// A frame's time was far from that of the frames on both sides of it, and has been ignored.
    AbsurdTimestamp,
}

/// An incident that has just got its verdict.
pub struct Event {
    pub incident: Arc<Incident>,
    pub recording: Recording,
}

/// Drive it with [`Engine::observe`] and [`Engine::tick`], and take its [`Engine::events`] and [`Engine::snapshot`].
pub struct Engine {
    clock: Clock,
    taps: Taps,
    other_traffic: OtherTraffic,
    neighbours: Neighbours,
    flows: Flows,
    closed_flows: ClosedFlows,
    monitor: Monitor,
    connections: Connections,
    judge: Judge,
    pause_storms: PauseStorms,
    devices: Devices,
    statistics: Statistics,
    jobs: Jobs,
    incidents: Incidents,
    segments: Segments,
    sflow: Sflow,
    drops: Drops,
    diagnoser: Diagnoser,
    recorder: Option<Recorder>,
    wording: &'static dyn Wording,
    events: Vec<Event>,
    explanations: Option<explain::Explanations>,
}

/// Borrows only the fields that a `View` needs, which a method could not.
macro_rules! lend {
    ($engine:expr, $table:expr) => {
        &mut $crate::collect::view::View {
            clock: &$engine.clock,
            flows: &$engine.flows,
            taps: &mut $engine.taps,
            table: &*$table,
        }
    };
}

use lend;

impl Engine {
    pub fn new(settings: Settings) -> Self {
        Self {
            clock: Clock::new(settings.clock_resolution),
            taps: Taps::default(),
            other_traffic: OtherTraffic::default(),
            neighbours: Neighbours::default(),
            flows: Flows::default(),
            closed_flows: ClosedFlows::default(),
            monitor: Monitor::new(settings.flow_expiry),
            connections: Connections::new(settings.setup_port),
            judge: Judge::new(settings.gap_wait, settings.clock_resolution),
            pause_storms: PauseStorms::default(),
            devices: Devices::default(),
            statistics: Statistics::new(settings.names),
            jobs: Jobs::default(),
            incidents: Incidents::default(),
            segments: Segments::default(),
            sflow: Sflow::default(),
            drops: Drops::default(),
            diagnoser: Diagnoser::default(),
            recorder: settings.record.then(Recorder::new),
            wording: settings.wording,
            events: Vec::new(),
            explanations: settings.explain_events.then(Default::default),
        }
    }

    pub fn start(&mut self, time: Timestamp) {
        self.clock.start(time);
        self.monitor.start(time);
        self.statistics.start(time);
    }

    pub fn observe(&mut self, now: Timestamp, observation: Observation<'_>) {
        match observation {
            Observation::Interface { index, name } => self.taps.name_interface(index, name),
            Observation::File { interface } => self.taps.note_file(interface),
            Observation::Outage { interface } => {
                self.taps.note_outage(interface, now);
                self.jobs.note_blindness(now);
                // The source learns of an outage a little after it has made its first gaps.
                self.judge.note_outage(|tap| self.taps.is_on_interface(tap, interface), now.minus(5 * TICK));
            }
            Observation::DeviceDrops { interface, total } => {
                self.taps.note_device_drops(interface, total, now)
            }
            Observation::ClockStep { from, ahead_by } => self.clock.note_step(from, ahead_by),
            Observation::AbsurdTimestamp => self.clock.note_absurd_timestamp(),
        }
    }

    /// Takes the ring's records between ticks, so that a reused QPN is known before its first packet, or soon after.
    pub fn drain(&mut self, now: Timestamp, table: &mut dyn FlowTable) {
        self.clock.set(now);
        self.take_records(table);
        self.evict_closed_flows(table);
    }

    /// Takes the ring's records, scans the table if that is due, and settles what can be settled. `frames` have come
    /// since the last tick; a live source, which does not know, gives `None`.
    pub fn tick(&mut self, now: Timestamp, frames: Option<u64>, table: &mut dyn FlowTable) {
        self.drain(now, table);
        if let Some(interval) = self.monitor.end_interval(now, frames, self.flows.len()) {
            self.scan(table);
            self.statistics.close_interval(now, interval);
            self.read_counters(table);
            self.judge.read_windows(lend!(self, table));
            self.report_unanswered_connects();
            self.expire_flows(table);
        } else if self.pause_storms.is_due(now) {
            self.read_counters(table);
        }
        self.statistics.extend_timeline(frames, lend!(self, table));
        self.review(table);
        if self.jobs.is_due(&self.clock) {
            self.analyse_jobs(table);
        }
    }

    /// Settles everything. Snapshots are final from here on.
    pub fn finish(&mut self, now: Timestamp, table: &mut dyn FlowTable) {
        self.drain(now, table);
        self.clock.finish();
        self.devices.finish();
        self.discover_flows(table);
        self.take_records(table);
        self.scan(table);
        self.read_counters(table);
        self.judge.read_windows(lend!(self, table));
        self.report_unanswered_connects();
        self.review(table);
        self.take_outcomes(table);
        self.analyse_jobs(table);
        self.statistics.average_over(self.statistics.traffic_span().max(self.clock.resolution()));
    }

    pub fn neighbours(&self) -> &Neighbours {
        &self.neighbours
    }

    pub fn signal_count(&self) -> u64 {
        self.monitor.counts().0
    }

    pub fn event_count(&self) -> usize {
        self.events.len()
    }

    /// Names flows by `names` from now on. What has been counted stays with the old names.
    pub fn set_names(&mut self, names: Box<dyn Names>, table: &dyn FlowTable) {
        self.scan(table);
        self.statistics.set_names(names, &self.flows);
        self.jobs.note_blindness(self.clock.now());
    }

    /// Reads the slots, drains the ring, and then decides.
    fn review(&mut self, table: &mut dyn FlowTable) {
        if self.judge.is_idle() {
            return;
        } else if self.judge.has_unsettled_stall() {
            self.scan(table);
            self.read_counters(table);
        }
        let last_heard =
            |host| self.statistics.fabric().last_heard(host).max(self.other_traffic.last_heard(host));
        let slots_read = self.judge.read_slots(&last_heard, lend!(self, table));
        if slots_read.is_any_due {
            self.read_counters(table);
        }
        let ring_drained = slots_read.then_drain(|| self.take_records(table));
        self.judge.decide(ring_drained, lend!(self, table));
        self.take_outcomes(table);
    }

    /// Brings the statistics up to date with the slots.
    fn scan(&mut self, table: &dyn FlowTable) {
        self.discover_flows(table);
        let last_scan = self.statistics.last_scan();
        let on_progress = |slot, contents: &_| {
            self.connections.note_progress(slot, &self.flows, false);
            self.judge.note_progress(slot, contents, last_scan);
        };
        self.statistics.scan(self.clock.now(), &self.flows, table, on_progress);
    }

    /// Learns what the probe counts outside the flow table.
    fn read_counters(&mut self, table: &dyn FlowTable) {
        let (counters, now) = (table.counters(), self.clock.now());
        if self.monitor.has_table_overflowed(counters::sum(&counters, |cpu| cpu.untracked_packets)) {
            self.judge.note_table_overflow(now);
        }
        self.taps.note_erspan(&counters::erspan_sessions(&counters, self.clock.is_finished()), now);
        self.other_traffic.read(&counters, now);
        self.neighbours.read(&counters, now);
        self.report_pause_storms(&counters, table);
        if self.pause_storms.has_paused_since(now) {
            self.judge.note_pause(now);
        }
    }

    fn expire_flows(&mut self, table: &mut dyn FlowTable) {
        let scan = Scan { clock: &self.clock, flows: &self.flows, capacity: table.capacity() };
        let mut due = self.monitor.flows_to_expire(scan, |slot| self.statistics.idleness(slot));
        due.retain(|&slot| self.expire(slot, table));
        self.monitor.count_expired(due.len());
        self.connections.forget_flows(due);
    }

    fn evict_closed_flows(&mut self, table: &mut dyn FlowTable) {
        let mut evicted = Vec::new();
        for closed in self.closed_flows.take_due(&self.flows, table.capacity()) {
            let Some(contents) = self.flows.get(closed.slot).and_then(|_| table.read(closed.slot)) else {
                continue;
            };
            // Its last packets are counted now, since it may have come and gone between two scans.
            self.statistics.is_up_to_date(closed.slot, &contents, &self.flows);
            if self.statistics.idleness(closed.slot).0 <= closed.time.plus(LINGER)
                && self.expire(closed.slot, table)
            {
                evicted.push(closed.slot);
            }
        }
        if !evicted.is_empty() {
            self.monitor.count_expired(evicted.len());
            self.connections.forget_flows(evicted);
        }
    }

    /// False if the flow has to stay: it awaits a verdict, or has just had a packet.
    fn expire(&mut self, slot: SlotId, table: &mut dyn FlowTable) -> bool {
        if self.judge.is_waiting_on(slot, self.flows[slot].peer) {
            return false;
        }
        self.judge.end_connection(slot, None, lend!(self, table));
        self.take_outcomes(table);
        let is_idle = |contents: &_| self.statistics.is_up_to_date(slot, contents, &self.flows);
        let Some(contents) = table.read(slot).filter(is_idle) else { return false };
        let row = self.statistics.flow_row(slot, &contents, lend!(self, table));
        let is_evicted = table.evict(slot, contents.frames());
        if is_evicted {
            self.connections.expire_flow(slot, &contents.key, &self.flows);
            self.statistics.expire(slot, row);
            self.flows.remove(slot);
        }
        is_evicted
    }

    fn take_outcomes(&mut self, table: &mut dyn FlowTable) {
        for outcome in self.judge.take_outcomes() {
            match outcome {
                Outcome::Settled(qps, verdict) => {
                    let Some(subject) = Subject::of(qps, &verdict, &mut self.statistics, lend!(self, table))
                    else {
                        continue;
                    };
                    let around = |recorder: &mut Recorder| {
                        recorder.around(verdict.began.time, &qps.flows_from(verdict.harmed), table)
                    };
                    let recording = self.recorder.as_mut().map(around).unwrap_or_default();
                    self.publish(subject, &verdict, recording);
                }
                Outcome::Amended(qps, verdict) => {
                    if let Some(subject) =
                        Subject::of(qps, &verdict, &mut self.statistics, lend!(self, table))
                    {
                        self.amend(subject, &verdict);
                    }
                }
                Outcome::Count(slot, tally) => self.statistics.add_tally(slot, tally, &self.flows, table),
                Outcome::Reset(slot) => self.flows.reset(slot, table),
            }
        }
    }

    fn publish(&mut self, subject: Subject, verdict: &Verdict, recording: Recording) {
        let Subject { charged, route, .. } = subject;
        let mut incident = subject.with(verdict, &self.clock, self.wording);
        let place = self.locate(&mut incident);
        self.diagnoser.faults.add(&incident, route, place, verdict.period(), self.clock.now());
        let incident = Arc::new(incident);
        self.statistics.charge(&incident, charged, self.clock.now());
        self.statistics.charge_time(charged, verdict.period());
        self.statistics.chart(&incident, verdict, true, &self.clock);
        self.jobs.note_incident(&incident, charged.workers, verdict.period());
        self.incidents.add(incident.clone(), verdict.period(), self.clock.now());
        self.events.push(Event { incident, recording });
    }

    /// Replaces an incident with a later account of it.
    fn amend(&mut self, subject: Subject, verdict: &Verdict) {
        self.statistics.charge_time(subject.charged, verdict.period());
        let route = subject.route;
        let incident = subject.with(verdict, &self.clock, self.wording);
        self.statistics.chart(&incident, verdict, false, &self.clock);
        self.diagnoser.faults.amend(&incident, route, verdict.period(), self.clock.now());
        self.incidents.amend(incident, verdict.period(), self.clock.now());
    }
}
