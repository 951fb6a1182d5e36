//! From slots and signals to incidents and evidence. This file has the order in which the parts run.
//!
//! Each module builds only on those above it in this list.
//!
//! | Module | Knows |
//! |---|---|
//! | [`table`], `clock`, `wall_time`, `timers` | The flow table; the time; the sum of overlapping periods; a connection's timers |
//! | [`verdict`], `names` | The rules that classify an episode; who the ends of a flow are |
//! | `taps`, `flows`, `view` | Where packets were seen; which flow is in each slot; both, lent with the clock |
//! | `connections`, `closed_flows`, `monitor` | Set-up and pairing; when the table is scanned, and which flows leave it |
//! | `recovery` | PSN gaps, NAKs and retransmissions, gathered into episodes |
//! | `statistics`, `storage`, `progress` | Totals, rates and RTT; storage commands; how far the data of each pair of addresses has come |
//! | `pauses`, [`sflow`], `drops`, [`devices`] | Pause frames; what switches report; this host's counters and QPs |
//! | `wording`, `faults`, `incidents`, [`recorder`] | Settled verdicts, and the headers around them |
//! | `intake`, `thin`, `direct`, `endpoint`, `location`, `gather`, `snapshot` | The rest of [`Collector`] |
//! | [`matching`] | The same packets in the captures of several taps, before any of the above sees them |

mod clock;
mod closed_flows;
mod connections;
pub mod devices;
mod direct;
mod drops;
mod endpoint;
mod faults;
mod flows;
mod gather;
mod incidents;
mod intake;
mod location;
pub mod matching;
mod monitor;
mod names;
mod pauses;
mod progress;
pub mod recorder;
mod recovery;
pub mod sflow;
mod snapshot;
mod statistics;
mod storage;
pub mod table;
mod taps;
mod thin;
mod timers;
pub mod verdict;
mod view;
mod wall_time;
mod wording;

use std::sync::Arc;
use std::time::Duration;

pub use location::{Match, Missing};
pub use names::{FlowEnds, Names};
pub use table::TICK;
pub use taps::Matched;
pub use wording::IncidentWording;

use crate::collect::clock::Clock;
use crate::collect::closed_flows::{ClosedFlows, LINGER};
use crate::collect::connections::Connections;
use crate::collect::devices::Devices;
use crate::collect::drops::Drops;
use crate::collect::flows::Flows;
pub use crate::collect::incidents::Event;
use crate::collect::incidents::{Incidents, Subject};
use crate::collect::monitor::{Monitor, Scan};
use crate::collect::pauses::Pauses;
use crate::collect::progress::Progress;
use crate::collect::recorder::{Recorder, Recording};
use crate::collect::recovery::{Judge, Outcome};
use crate::collect::sflow::Sflow;
use crate::collect::statistics::{Statistics, Workers};
use crate::collect::storage::Storage;
use crate::collect::table::{FlowTable, SlotId};
use crate::collect::taps::{Taps, counters};
use crate::collect::verdict::Verdict;
use crate::model::{Diagnosis, DiagnosisId, Incident, Timestamp};

pub struct Settings {
    pub names: Box<dyn Names>,
    pub gap_wait: Duration,
    pub flow_expiry: Duration,
    pub setup_port: u16,
    pub record: bool,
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
    /// The capture's clock or the wall clock was stepped, so from this time on the source's times are so far ahead of it.
    ClockStep {
        from: Timestamp,
        ahead_by: jiff::SignedDuration,
    },
    /// Whether the interface is there and up. It is told at every tick.
    Watched {
        name: &'a str,
        is_watched: bool,
    },
    /// A frame's time was far from that of the frames on both sides of it, and has been ignored.
    AbsurdTimestamp,
}

pub struct Collector {
    clock: Clock,
    taps: Taps,
    flows: Flows,
    closed_flows: ClosedFlows,
    monitor: Monitor,
    connections: Connections,
    judge: Judge,
    statistics: Statistics,
    progress: Progress,
    storage: Storage,
    pauses: Pauses,
    switches: Switches,
    devices: Devices,
    incidents: Incidents,
    recorder: Option<Recorder>,
    gathered: gather::Gathered,
    thin: thin::Thin,
}

/// What switches say of themselves.
#[derive(Default)]
struct Switches {
    sflow: Sflow,
    drops: Drops,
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

impl Collector {
    pub fn new(settings: Settings, wording: &'static dyn IncidentWording) -> Self {
        Self {
            clock: Clock::new(settings.clock_resolution),
            taps: Taps::default(),
            flows: Flows::default(),
            closed_flows: ClosedFlows::default(),
            monitor: Monitor::new(settings.flow_expiry),
            connections: Connections::new(settings.setup_port),
            judge: Judge::new(settings.gap_wait, settings.clock_resolution),
            statistics: Statistics::new(settings.names),
            progress: Progress::default(),
            storage: Storage::default(),
            pauses: Pauses::default(),
            switches: Switches::default(),
            devices: Devices::default(),
            incidents: Incidents::new(wording),
            recorder: settings.record.then(Recorder::new),
            gathered: gather::Gathered::default(),
            thin: thin::Thin::default(),
        }
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    pub(crate) fn workers(&self) -> &Workers {
        self.statistics.workers()
    }

    pub fn start(&mut self, time: Timestamp) {
        self.clock.start(time);
        self.monitor.start(time);
        self.statistics.start(time);
        self.progress.start(time);
        self.pauses.start(time);
        self.gathered.until = time;
        if self.clock.is_live() {
            // No run settles an incident a microsecond, so the next one starts past all its IDs.
            self.judge.number_from(time.0 / 1000);
        }
    }

    pub fn observe(&mut self, now: Timestamp, observation: Observation<'_>) {
        match observation {
            Observation::Interface { index, name } => self.taps.name_interface(index, name),
            Observation::File { interface } => self.taps.note_file(interface),
            Observation::Outage { interface } => {
                self.taps.note_outage(interface, now);
                self.storage.note_outage();
                // The source learns of an outage a little after it has made its first gaps.
                self.judge.note_outage(|tap| self.taps.is_on_interface(tap, interface), now.minus(5 * TICK));
            }
            Observation::DeviceDrops { interface, total } => {
                self.taps.note_device_drops(interface, total, now)
            }
            Observation::Watched { name, is_watched } => self.taps.note_watched(name, is_watched, now),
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
    pub(crate) fn tick(&mut self, now: Timestamp, frames: Option<u64>, table: &mut dyn FlowTable) {
        self.drain(now, table);
        if let Some(interval) = self.monitor.end_interval(now, frames, self.flows.len()) {
            self.scan(table);
            self.statistics.close_interval(now, interval);
            self.read_counters(table);
            self.judge.read_windows(lend!(self, table));
            self.judge.settle_unanswered(lend!(self, table));
            self.take_outcomes(table);
            self.report_unanswered_connects();
            self.expire_flows(table);
        } else if self.pauses.is_due(now) {
            self.read_counters(table);
        }
        self.apply_filters(table);
        self.statistics.extend_timeline(frames, lend!(self, table));
        self.review(table);
        self.progress.poll(now, frames, false, &self.storage, table);
    }

    /// Settles everything. Snapshots are final from here on.
    pub(crate) fn finish(&mut self, now: Timestamp, table: &mut dyn FlowTable) {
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
        self.progress.poll(now, None, true, &self.storage, table);
        self.statistics.average_over(self.statistics.traffic_span().max(self.clock.resolution()));
    }

    /// One of the source's times, as the capture has it or the wall clock showed it.
    pub fn capture_time(&self, time: Timestamp) -> Timestamp {
        self.clock.capture_time(time)
    }

    pub fn signal_count(&self) -> u64 {
        self.monitor.counts().0
    }

    /// The incidents that have been settled since they were last taken.
    pub(crate) fn events(&self) -> &[Event] {
        &self.incidents.events
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.incidents.events)
    }

    pub(crate) fn take_amended(&mut self) -> Vec<Arc<Incident>> {
        self.incidents.take_amended()
    }

    pub(crate) fn explain(&mut self, event: Event, diagnosis: &Arc<Diagnosis>) -> Event {
        self.incidents.explain(event, diagnosis)
    }

    /// Gives the incidents that have no diagnosis yet the one that `explaining` finds for them.
    pub(crate) fn name_diagnoses(&mut self, explaining: impl Fn(&Incident) -> Option<DiagnosisId>) {
        self.incidents.name_diagnoses(explaining);
    }

    /// Names flows by `names` from now on. What has been counted stays with the old names.
    pub fn set_names(&mut self, names: Box<dyn Names>, table: &dyn FlowTable) {
        self.scan(table);
        self.statistics.set_names(names, &self.flows);
    }

    /// Reads the slots, drains the ring, and then decides.
    fn review(&mut self, table: &mut dyn FlowTable) {
        if self.judge.is_idle() {
            return;
        } else if self.judge.has_unsettled_stall() {
            self.scan(table);
            self.read_counters(table);
        }
        let last_heard = |host| self.statistics.fabric().last_heard(host);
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
        let on_progress = |slot, contents: &_, new| {
            self.thin.note_progress((slot, &self.flows[slot]), contents, new, last_scan);
            self.connections.note_progress(slot, &self.flows, false);
            self.judge.note_progress(slot, contents, self.flows[slot].timers, last_scan);
            self.progress.watch(slot, self.clock.now());
        };
        self.statistics.scan(self.clock.now(), &self.flows, table, on_progress);
        self.read_filters(table);
    }

    /// Learns what the probe counts outside the flow table.
    fn read_counters(&mut self, table: &dyn FlowTable) {
        let (counters, now) = (table.counters(), self.clock.now());
        if self.monitor.has_table_overflowed(counters::sum(&counters, |cpu| cpu.untracked_packets)) {
            self.judge.note_table_overflow(now);
        }
        self.taps.note_erspan(&counters::erspan_sessions(&counters, self.clock.is_finished()), now);
        self.taps.other_traffic.read(&counters, now);
        self.report_pause_storms(&counters, table);
        for sender in counters.iter().flat_map(|cpu| &cpu.pauses) {
            let heard = sender.sender().map(|mac| (mac, Timestamp(sender.latest_frame)));
            heard.into_iter().for_each(|(mac, time)| self.statistics.note_pause_frame(mac, time));
        }
        if self.pauses.has_paused_since(now) {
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
        self.infer(slot, table);
        self.judge.end_connection(slot, None, lend!(self, table));
        self.take_outcomes(table);
        let is_idle = |contents: &_| self.statistics.is_up_to_date(slot, contents, &self.flows);
        let Some(contents) = table.read(slot).filter(is_idle) else { return false };
        let row = self.statistics.flow_row(slot, &contents, lend!(self, table));
        self.storage.read(slot, &self.clock, table);
        let is_evicted = table.evict(slot, contents.frames());
        if is_evicted {
            self.connections.expire_flow(slot, &contents.key, &self.flows);
            self.statistics.expire(slot, row);
            self.progress.remove_flow(slot);
            self.storage.remove_flow(slot);
            self.thin.forget(slot);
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
                    self.publish(subject, verdict, recording);
                }
                Outcome::Amended(qps, verdict) => {
                    if let Some(subject) =
                        Subject::of(qps, &verdict, &mut self.statistics, lend!(self, table))
                    {
                        self.amend(subject, verdict);
                    }
                }
                Outcome::Count(slot, tally) => self.statistics.add_tally(slot, tally, &self.flows, table),
                Outcome::Reset(slot) => self.flows.reset(slot, table),
            }
        }
    }

    fn publish(&mut self, subject: Subject, verdict: Verdict, recording: Recording) {
        let (charged, route, period) = (subject.charged, subject.route, verdict.period());
        let mut incident = subject.with(&verdict, &self.clock, self.statistics.workers());
        let place = self.locate(&mut incident);
        self.incidents.faults.add(&incident, &verdict, route, place);
        self.statistics.charge(&incident, charged, self.clock.now());
        self.statistics.charge_time(charged, period);
        self.statistics.chart(&incident, &verdict, true, &self.clock);
        self.incidents.word(&mut incident, verdict, &self.clock);
        self.incidents.add(incident, recording, period, self.clock.now());
    }

    /// Replaces an incident with a later account of it.
    fn amend(&mut self, subject: Subject, verdict: Verdict) {
        let (route, period) = (subject.route, verdict.period());
        self.statistics.charge_time(subject.charged, period);
        let mut incident = subject.with(&verdict, &self.clock, self.statistics.workers());
        self.statistics.chart(&incident, &verdict, false, &self.clock);
        self.incidents.faults.amend(&incident, &verdict, route);
        self.incidents.word(&mut incident, verdict, &self.clock);
        self.incidents.amend(incident, period, self.clock.now());
    }
}
