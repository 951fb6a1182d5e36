//! Running totals by worker, and by sender and receiver. They only ever grow, whatever becomes of the flows.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::counts::Counts;
use super::latency::Latencies;
use super::unseen::Unseen;
use crate::collect::names::{FlowEnds, Names};
use crate::model::Identity;
use crate::model::{Address, Labels, Limit, Name, Pair, SwitchMlWorker, Timestamp, Worker, WorkerState};

/// Past this, a flood of made-up addresses shares one worker.
const MAX_WORKERS: usize = 16_384;
const MAX_ADDRESSES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkerId(NonZeroU16);

impl WorkerId {
    pub fn index(self) -> usize {
        usize::from(self.0.get()) - 1
    }

    fn at(index: u16) -> Self {
        Self(NonZeroU16::MIN.saturating_add(index))
    }
}

#[derive(Debug, Default)]
pub(super) struct Account {
    pub worker: Worker,
    /// Shared with its incidents.
    labels: Arc<Labels>,
    pub latencies: Latencies,
    pub time_lost: crate::collect::wall_time::WallTime,
    /// Bytes by DSCP and priority.
    pub classes: BTreeMap<(u8, Option<u8>), u64>,
    pub last_warning: Option<Timestamp>,
    pub last_critical: Option<Timestamp>,
    /// Flows have been renamed to it or from it.
    pub is_renamed: bool,
    /// Losses and timeouts of what it sent, and of what was sent to it.
    pub losses: [u64; 2],
    pub unseen: Option<Box<Unseen>>,
    /// Sent and received when the rates were last worked out.
    at_last_interval: [Counts; 2],
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PairAccount {
    pub packets: u64,
    pub bytes: u64,
    pub violations: u64,
    pub ce_packets: u64,
    bytes_per_s: f32,
    bytes_at_last_interval: u64,
}

pub struct Workers {
    names: Box<dyn Names>,
    accounts: Vec<Account>,
    by_name: HashMap<Name, WorkerId>,
    /// `None` where several workers share an address.
    by_address: HashMap<Address, Option<WorkerId>>,
    pairs: HashMap<[WorkerId; 2], PairAccount>,
}

impl Workers {
    pub fn limits(&self, rows: &[Worker]) -> [(Limit, bool); 2] {
        let has_many_addresses = rows.iter().any(|it| it.addresses.len() >= MAX_ADDRESSES);
        [(Limit::Workers, self.accounts.len() > MAX_WORKERS), (Limit::AddressesOfAWorker, has_many_addresses)]
    }

    pub fn new(names: Box<dyn Names>) -> Self {
        Self {
            names,
            accounts: Vec::new(),
            by_name: HashMap::default(),
            by_address: HashMap::default(),
            pairs: HashMap::default(),
        }
    }

    pub(super) fn account(&mut self, id: WorkerId) -> &mut Account {
        &mut self.accounts[id.index()]
    }

    pub fn name(&self, id: WorkerId) -> Name {
        self.accounts[id.index()].worker.name.clone()
    }

    pub fn labels(&self, id: WorkerId) -> Arc<Labels> {
        self.accounts[id.index()].labels.clone()
    }

    pub fn names(&self) -> &dyn Names {
        &*self.names
    }

    pub(super) fn set_names(&mut self, names: Box<dyn Names>) {
        (self.names, self.by_address) = (names, HashMap::default());
    }

    /// The one worker that has been seen at this address, or else what the address alone is called.
    pub fn identity_at(&self, address: Address) -> Identity {
        match self.by_address.get(&address) {
            Some(&Some(id)) => {
                Identity { name: self.name(id), labels: Labels::clone(&self.labels(id)), switchml_id: None }
            }
            _ => self.names.sender(&FlowEnds::of_host(address)),
        }
    }

    pub(super) fn of_host(&mut self, address: Address) -> WorkerId {
        self.by_address
            .get(&address)
            .copied()
            .flatten()
            .unwrap_or_else(|| self.add(self.identity_at(address), address))
    }

    pub(super) fn pair(&mut self, workers: [WorkerId; 2]) -> Option<&mut PairAccount> {
        if self.pairs.len() < Pair::MAX {
            Some(self.pairs.entry(workers).or_default())
        } else {
            self.pairs.get_mut(&workers)
        }
    }

    /// The sender and the receiver, which are added if they are new.
    pub fn at(&mut self, ends: &FlowEnds) -> [WorkerId; 2] {
        [self.add(self.names.sender(ends), ends.src), self.add(self.names.receiver(ends), ends.dst)]
    }

    fn add(&mut self, mut identity: Identity, address: Address) -> WorkerId {
        let is_one_too_many =
            self.accounts.len() >= MAX_WORKERS && !self.by_name.contains_key(&identity.name);
        if is_one_too_many {
            identity = Identity { name: "(others)".into(), ..Identity::default() };
        }
        let id = *self.by_name.entry(identity.name.clone()).or_insert_with(|| {
            let worker = Worker { name: identity.name, ..Worker::default() };
            self.accounts.push(Account { worker, ..Account::default() });
            WorkerId::at(self.accounts.len() as u16 - 1)
        });
        if !is_one_too_many && self.by_address.len() < 4 * MAX_WORKERS {
            self.by_address.entry(address).or_insert(Some(id)).take_if(|known| *known != id);
        }
        let Account { worker, labels, .. } = self.account(id);
        if **labels != identity.labels {
            *labels = Arc::new(identity.labels);
        }
        worker.switchml =
            worker.switchml.or(identity.switchml_id.map(|id| SwitchMlWorker { id, ..Default::default() }));
        if let Err(at) = worker.addresses.binary_search(&address)
            && worker.addresses.len() < MAX_ADDRESSES
        {
            worker.addresses.insert(at, address);
        }
        id
    }

    /// A flow's end has got another name. That must not make the old one look silent.
    pub(super) fn hand_over(&mut self, old: WorkerId, new: WorkerId) {
        if old == new {
            return;
        }
        let old = self.account(old);
        (old.is_renamed, old.worker.last_sent) = (true, None);
        self.account(new).is_renamed = true;
    }

    /// Works out the rates over the `interval` that has just ended.
    pub(super) fn close_interval(&mut self, interval: Duration) {
        let seconds = interval.as_secs_f32();
        for Account { worker, at_last_interval: [sent, received], unseen, .. } in &mut self.accounts {
            unseen.iter_mut().for_each(|it| it.close_interval(interval, false));
            sent.close_interval(&mut worker.sent, interval);
            received.close_interval(&mut worker.received, interval);
        }
        for pair in self.pairs.values_mut() {
            let before = std::mem::replace(&mut pair.bytes_at_last_interval, pair.bytes);
            pair.bytes_per_s = (pair.bytes - before) as f32 / seconds;
        }
    }

    /// Makes every rate the average over the whole run.
    pub(super) fn average_over(&mut self, run: Duration) {
        for Account { worker, unseen, .. } in &mut self.accounts {
            unseen.iter_mut().for_each(|it| it.close_interval(run, true));
            Counts::default().close_interval(&mut worker.sent, run);
            Counts::default().close_interval(&mut worker.received, run);
        }
        for pair in self.pairs.values_mut() {
            pair.bytes_per_s = Counts { bytes: pair.bytes, ..Counts::default() }.over(run).bytes_per_s;
        }
    }

    /// By [`WorkerId::index`]. Incidents from `since` on set its state.
    pub fn rows(&self, since: Timestamp) -> Vec<Worker> {
        let rate = |losses: u64, packets: u64| losses as f64 / packets.max(losses).max(1) as f64;
        let row = |account: &Account| {
            let class = account.classes.iter().max_by_key(|&(_, &bytes)| bytes).map(|(&class, _)| class);
            let state = match () {
                _ if account.last_critical >= Some(since) => WorkerState::Failing,
                _ if account.last_warning >= Some(since) => WorkerState::Degraded,
                _ => WorkerState::Ok,
            };
            let inferred = account.unseen.as_ref().map(|it| Box::new(it.with_seen(&account.worker)));
            let worker = Worker { inferred, ..account.worker.clone() };
            let [sent, received] = worker.passed();
            Worker {
                state,
                labels: Labels::clone(&account.labels),
                loss_rate: rate(account.losses[0], sent.packets),
                loss_rate_received: rate(account.losses[1], received.packets),
                dscp: class.map(|(dscp, _)| dscp),
                priority: class.and_then(|(_, priority)| priority),
                latency: account.latencies.summary(),
                ..worker
            }
        };
        self.accounts.iter().map(row).collect()
    }

    pub fn pair_rows(&self) -> Vec<Pair> {
        let mut pairs: Vec<_> = self.pairs.iter().collect();
        pairs.sort_unstable_by_key(|&(&workers, _)| workers);
        let row = |(&[sender, receiver], pair): (&[WorkerId; 2], &PairAccount)| Pair {
            sender: self.name(sender),
            receiver: self.name(receiver),
            packets: pair.packets,
            bytes: pair.bytes,
            bytes_per_s: pair.bytes_per_s,
            violations: pair.violations,
            ce_packets: pair.ce_packets,
        };
        pairs.into_iter().map(row).collect()
    }
}
