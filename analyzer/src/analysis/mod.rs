//! From signals and flow slots to verdicts and snapshots. No I/O and no clock: the caller brings the time.
//!
//! [`Analysis`] holds the parts; `intake`, `census`, `outcomes` and `snapshot` each give it one job.

mod bounded;
mod capture;
mod census;
mod counts;
mod explain;
mod fabric;
mod flows;
mod health;
mod incidents;
mod intake;
mod job;
mod judge;
mod latency;
mod ledger;
mod outcomes;
mod pairing;
mod recorder;
mod rows;
mod setup;
mod snapshot;
pub mod table;
mod trace;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use rocemon_common::wire::FlowKey;

use crate::model::{Flow, Icrc, Settled, Timestamp};
use crate::names::WorkerRules;
use bounded::RecentMap;
use flows::Flows;
use incidents::IncidentLog;
use intake::Introduction;
use judge::Judge;
use ledger::Ledger;
use pairing::Pairing;
use recorder::Recorder;
use rows::Places;
use setup::Connections;
use table::FlowTable;
use trace::Traces;

/// How often the judge should look at what is pending.
pub const TICK: Duration = Duration::from_millis(20);

pub struct Settings {
    pub workers: WorkerRules,
    pub gap_wait: Duration,
    pub flow_expiry: Duration,
    pub roce_port: u16,
    pub setup_port: u16,
    pub record: bool,
    /// How far the coarse clock may lag behind a packet's true time. Zero means replay.
    pub clock_step: Duration,
}

/// What the source knows and the flow table does not.
#[derive(Default)]
pub struct Surroundings {
    pub device_drops: u64,
    pub icrc: Option<Icrc>,
    /// From each of these times on, the analysis's clock runs so far ahead of the capture's, which went back.
    pub clock_skews: Vec<(Timestamp, Duration)>,
}

pub struct Analysis {
    pub surroundings: Surroundings,
    flow_expiry: Duration,
    clock_step: Duration,
    started: Option<Timestamp>,
    now: Timestamp,
    drained_at: Timestamp,
    is_finished: bool,

    flows: Flows,
    /// Flows that a set-up has named and that have not been seen yet.
    introductions: RecentMap<FlowKey, Introduction>,
    pairing: Pairing,
    connections: Connections,
    judge: Judge,
    ledger: Ledger,
    log: IncidentLog,
    traces: Traces,
    places: Places,
    recorder: Option<Recorder>,
    census: census::State,
    expired: VecDeque<Arc<Flow>>,
    settled: Vec<Settled>,
    signals: u64,
    missed_psns: u64,
}

impl Analysis {
    pub fn new(settings: Settings) -> Self {
        Self {
            surroundings: Surroundings::default(),
            flow_expiry: settings.flow_expiry,
            clock_step: settings.clock_step,
            started: None,
            now: Timestamp::default(),
            drained_at: Timestamp::default(),
            is_finished: false,
            flows: Flows::default(),
            introductions: RecentMap::new(32_768),
            pairing: Pairing::default(),
            connections: Connections::new(settings.setup_port),
            judge: Judge::new(settings.gap_wait, settings.clock_step),
            ledger: Ledger::new(settings.workers),
            log: IncidentLog::default(),
            traces: Traces::default(),
            places: Places::default(),
            recorder: settings.record.then(|| Recorder::new(settings.roce_port)),
            census: census::State::default(),
            expired: VecDeque::new(),
            settled: Vec::new(),
            signals: 0,
            missed_psns: 0,
        }
    }

    pub fn start(&mut self, time: Timestamp) {
        (self.started, self.now) = (Some(time), time);
        self.census.start(time);
    }

    /// Takes what the engine has passed up, and settles what is due. `frames` have come since the last tick; a
    /// live source, which does not know, gives `None`.
    pub fn tick(&mut self, now: Timestamp, frames: Option<u64>, table: &mut dyn FlowTable) {
        self.now = now;
        self.take_records(table);
        self.keep_census(frames, table);
        self.review(table);
    }

    /// Settles everything. Snapshots are final from here on.
    pub fn finish(&mut self, now: Timestamp, table: &mut dyn FlowTable) {
        self.now = now;
        self.take_records(table);
        self.is_finished = true;
        self.discover_flows(table);
        self.take_records(table);
        self.count_flows(table);
        self.review(table);
        self.ledger.average_over(self.traffic_span());
    }

    fn review(&mut self, table: &mut dyn FlowTable) {
        if self.judge.is_idle() {
            return;
        }
        self.judge.court.now = self.now;
        if self.judge.look(self.is_finished, &self.flows, table) {
            self.check_tap(table);
        }
        // A slot can show an ACK whose NAK is still in the ring. Real loss would then pass for capture loss.
        self.take_records(table);
        self.judge.review(self.is_finished);
        self.take_outcomes(table);
    }

    pub fn take_settled(&mut self) -> Vec<Settled> {
        std::mem::take(&mut self.settled)
    }

    pub fn settled_count(&self) -> usize {
        self.settled.len()
    }

    /// An interface has just been, or still is, unwatched. Holes from that spell are the monitor's own.
    pub fn go_blind(&mut self, now: Timestamp) {
        self.judge.go_blind(now.minus(5 * TICK), now);
    }

    pub fn name_interface(&mut self, index: u32, name: &str) {
        self.places.name(index, name);
    }

    pub fn set_workers(&mut self, rules: WorkerRules, table: &dyn FlowTable) {
        self.count_flows(table);
        self.ledger.rules = rules;
        for slot in self.flows.iter().map(|(slot, _)| slot).collect::<Vec<_>>() {
            self.ledger.unname(&mut self.flows[slot]);
        }
    }

    fn is_live(&self) -> bool {
        !self.clock_step.is_zero()
    }

    fn elapsed(&self) -> Duration {
        self.now.since(self.started.unwrap_or(self.now))
    }
}
