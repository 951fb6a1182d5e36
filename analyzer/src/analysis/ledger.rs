//! Running totals by worker, and by sender and receiver. They only ever grow, whatever becomes of the flows.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU16;
use std::time::Duration;

use foldhash::HashMap;
use rocemon_common::flow::Slot;

use super::counts::{Counts, RareCounts};
use super::fabric::Fabric;
use super::flows::FlowRecord;
use super::latency::Latencies;
use crate::model::{Address, HistoryPoint, Name, Pair, SwitchMlWorker, Timestamp, Totals, Traffic, Worker};
use crate::names::{FlowEnds, Identity, Names, WorkerRules};

/// Past this, a flood of made-up addresses shares one worker.
const MOST_WORKERS: usize = 16_384;
const MOST_ADDRESSES: usize = 32;
const HISTORY_POINTS: usize = 600;
/// About how far back a worker's pace remembers.
const PACE_WINDOW_S: f32 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkerId(NonZeroU16);

#[derive(Debug, Default)]
pub struct Account {
    pub worker: Worker,
    pub latencies: Latencies,
    /// Bytes by DSCP and priority.
    pub classes: BTreeMap<(u8, Option<u8>), u64>,
    /// Messages a second, smoothed.
    pub pace: f32,
    pub last_warning: Option<Timestamp>,
    pub last_critical: Option<Timestamp>,
    /// Sent and received when the rates were last worked out.
    marked: [Counts; 2],
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PairAccount {
    pub packets: u64,
    pub bytes: u64,
    pub bytes_per_s: f32,
    pub violations: u64,
    pub ce_packets: u64,
    marked_bytes: u64,
}

#[derive(Default)]
pub struct Ledger {
    pub rules: WorkerRules,
    pub accounts: Vec<Account>,
    by_name: HashMap<Name, WorkerId>,
    pub pairs: HashMap<[WorkerId; 2], PairAccount>,
    pub fabric: Fabric,
    /// All tracked flows together.
    pub traffic: Traffic,
    /// The totals that come from slots and verdicts; the snapshot adds those of the tap.
    pub totals: Totals,
    pub contended_packets: u64,
    /// The times of the first packet and the last.
    pub span: Option<(Timestamp, Timestamp)>,
    pub latencies: Latencies,
    pub history: VecDeque<HistoryPoint>,
    /// Incidents of severity `warning` or worse since the last point of history.
    pub fresh_warnings: u64,
    marked: Counts,
}

impl Ledger {
    pub fn new(rules: WorkerRules) -> Self {
        Self { rules, ..Self::default() }
    }

    pub fn account(&mut self, id: WorkerId) -> &mut Account {
        &mut self.accounts[id.0.get() as usize - 1]
    }

    pub fn worker(&self, id: WorkerId) -> &Worker {
        &self.accounts[id.0.get() as usize - 1].worker
    }

    pub fn pair(&mut self, workers: [WorkerId; 2]) -> Option<&mut PairAccount> {
        if self.pairs.len() < Pair::MOST {
            Some(self.pairs.entry(workers).or_default())
        } else {
            self.pairs.get_mut(&workers)
        }
    }

    /// The flow's sender and receiver, which it is given now if it has none.
    pub fn workers_of(&mut self, record: &mut FlowRecord, slot: &Slot) -> [WorkerId; 2] {
        *record.workers.get_or_insert_with(|| {
            let (key, pkey) = (&slot.key, slot.origin.pkey);
            let ends = FlowEnds {
                src: key.src,
                dst: key.dst,
                qpn: key.qpn(),
                peer_qpn: record.peer_qpn.map(|(qpn, _)| qpn),
                pkey,
            };
            let workers = self.name(&ends);
            let sender = &mut self.account(workers[0]).worker;
            sender.flows += 1;
            sender.mac = sender.mac.or(Some(slot.origin.mac).filter(|mac| mac.0 != [0; 6]));
            sender.pkey.get_or_insert(pkey);
            workers
        })
    }

    pub fn name(&mut self, ends: &FlowEnds) -> [WorkerId; 2] {
        [self.enrol(self.rules.sender(ends), ends.src), self.enrol(self.rules.receiver(ends), ends.dst)]
    }

    /// Has the flow named afresh when it is next counted.
    pub fn unname(&mut self, record: &mut FlowRecord) {
        if let Some([sender, _]) = record.workers.take() {
            self.account(sender).worker.flows -= 1;
            record.version = u32::MAX;
        }
    }

    fn enrol(&mut self, mut identity: Identity, address: Address) -> WorkerId {
        if self.accounts.len() >= MOST_WORKERS && !self.by_name.contains_key(&identity.name) {
            identity = Identity { name: "(others)".into(), ..Identity::default() };
        }
        let id = *self.by_name.entry(identity.name.clone()).or_insert_with(|| {
            self.accounts.push(Account {
                worker: Worker { name: identity.name, ..Worker::default() },
                ..Account::default()
            });
            WorkerId(NonZeroU16::MIN.saturating_add(self.accounts.len() as u16 - 1))
        });
        let worker = &mut self.account(id).worker;
        worker.labels = identity.labels;
        worker.switchml =
            worker.switchml.or(identity.switchml_id.map(|id| SwitchMlWorker { id, ..Default::default() }));
        if let Err(at) = worker.addresses.binary_search(&address)
            && worker.addresses.len() < MOST_ADDRESSES
        {
            worker.addresses.insert(at, address);
        }
        id
    }

    /// Books what a slot has counted since last time, and returns it.
    pub fn book(&mut self, record: &mut FlowRecord, slot: &Slot) -> Counts {
        let workers @ [sender, receiver] = self.workers_of(record, slot);
        let counts = Counts::of(slot);
        let new = counts.since(std::mem::replace(&mut record.counted, counts));
        let (rare, was) = (RareCounts::of(slot), record.rare.as_deref().copied().unwrap_or_default());
        if rare != was {
            **record.rare.get_or_insert_default() = rare;
        }
        let (marks, cnps) = (rare.congestion_marks - was.congestion_marks, rare.cnps - was.cnps);
        let violations = rare.switchml_violations - was.switchml_violations;
        record.last_seen =
            record.last_seen.max(Timestamp(slot.flow.last_seen[0].max(slot.flow.last_seen[1])));

        let first_seen = Timestamp(slot.origin.first_seen);
        let (first, last) = self.span.unwrap_or((first_seen, first_seen));
        self.span = Some((first.min(first_seen), last.max(record.last_seen)));
        new.add_to(&mut self.traffic);
        self.totals.mirror_duplicates += rare.duplicates - was.duplicates;
        self.totals.ce_packets += marks;
        self.totals.cnps += cnps;
        self.totals.switchml_violations += violations;
        self.contended_packets += rare.spilled - was.spilled;

        let class = self.fabric.book(record, slot, new, marks);
        let account = self.account(sender);
        if let Some(class) = class {
            *account.classes.entry(class).or_default() += new.bytes;
        }
        let worker = &mut account.worker;
        new.add_to(&mut worker.sent);
        worker.ce_packets += marks;
        worker.last_sent = worker.last_sent.max(Some(record.last_seen));
        if let Some(switchml) = worker.switchml.as_mut().filter(|_| slot.flow.opcode.traits().is_unreliable())
        {
            switchml.counters.packets += new.packets;
            switchml.counters.messages += rare.switchml_messages - was.switchml_messages;
            switchml.counters.violations += violations;
        }
        // A CNP goes to the host that must slow down.
        let worker = &mut self.account(receiver).worker;
        new.add_to(&mut worker.received);
        worker.cnps += cnps;
        if let Some(pair) = self.pair(workers) {
            pair.packets += new.packets;
            pair.bytes += new.bytes;
            pair.ce_packets += marks;
        }
        new
    }

    /// Works out the rates over the `interval` that has just ended, and adds it to the history.
    pub fn close_interval(&mut self, now: Timestamp, interval: Duration) {
        let mark = |traffic: &mut Traffic, marked: &mut Counts| {
            let counts = Counts::of_traffic(traffic);
            traffic.rates = counts.since(std::mem::replace(marked, counts)).over(interval);
        };
        let seconds = interval.as_secs_f32();
        for account in &mut self.accounts {
            mark(&mut account.worker.sent, &mut account.marked[0]);
            mark(&mut account.worker.received, &mut account.marked[1]);
            account.pace += (account.worker.sent.rates.messages_per_s - account.pace)
                * (seconds / PACE_WINDOW_S).min(1.0);
        }
        for pair in self.pairs.values_mut() {
            pair.bytes_per_s =
                (pair.bytes - std::mem::replace(&mut pair.marked_bytes, pair.bytes)) as f32 / seconds;
        }
        mark(&mut self.traffic, &mut self.marked);

        if self.history.len() == HISTORY_POINTS {
            self.history.pop_front();
        }
        self.history.push_back(HistoryPoint {
            time: now,
            bytes_per_s: self.traffic.rates.bytes_per_s.into(),
            packets_per_s: self.traffic.rates.packets_per_s.into(),
            incidents_per_s: std::mem::take(&mut self.fresh_warnings) as f64 / interval.as_secs_f64(),
        });
    }

    /// Makes every rate the average over the whole run.
    pub fn average_over(&mut self, run: Duration) {
        let average = |traffic: &mut Traffic| traffic.rates = Counts::of_traffic(traffic).over(run);
        average(&mut self.traffic);
        for account in &mut self.accounts {
            average(&mut account.worker.sent);
            average(&mut account.worker.received);
            account.pace = account.worker.sent.rates.messages_per_s;
        }
        for pair in self.pairs.values_mut() {
            pair.bytes_per_s = Counts { bytes: pair.bytes, ..Counts::default() }.over(run).bytes_per_s;
        }
    }
}
