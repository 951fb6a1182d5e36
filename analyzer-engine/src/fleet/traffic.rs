//! The totals, workers and pairs of a fleet's snapshot.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use crate::diagnose::Directory;
use crate::evidence::{Evidence, Load, Pair, RECENT, Sum};
use crate::model::{self, Address, HistoryPoint, Name, Rates, Snapshot, Timestamp, Worker};

const MAX_HOSTS: usize = 1 << 17;
const HISTORY_S: usize = 600;

/// Over the whole run, and in the last round.
#[derive(Clone, Copy, Default)]
struct Tally {
    all: Load,
    latest: Load,
    faults: u64,
    marks: u64,
}

#[derive(Clone, Copy, Default)]
struct Host {
    sent: Tally,
    received: Tally,
    cnps: u64,
    time_lost_ns: u64,
    last_heard: Timestamp,
}

#[derive(Default)]
pub struct Traffic {
    total: Host,
    hosts: HashMap<Address, Host>,
    pairs: HashMap<Pair, Tally>,
    /// The most in any round.
    routes: u64,
    /// Of the whole run, and of the last round.
    seconds: [f64; 2],
    history: VecDeque<HistoryPoint>,
}

impl Tally {
    fn add(&mut self, more: &Self) {
        self.all.add(&more.all);
        self.latest.add(&more.latest);
        self.faults.add(&more.faults);
        self.marks.add(&more.marks);
    }
}

fn bounded<K: std::hash::Hash + Eq, V: Default>(
    map: &mut HashMap<K, V>,
    key: K,
    max: usize,
) -> Option<&mut V> {
    if map.len() < max { Some(map.entry(key).or_default()) } else { map.get_mut(&key) }
}

impl Traffic {
    pub fn add(&mut self, round: &Evidence) {
        let tallies =
            self.hosts.values_mut().chain([&mut self.total]).flat_map(|it| [&mut it.sent, &mut it.received]);
        tallies.chain(self.pairs.values_mut()).for_each(|tally| tally.latest = Load::default());
        for (route, &load) in &round.loads {
            self.count(route.ends, Tally { all: load, latest: load, ..Tally::default() }, |_| {});
        }
        for (route, it) in round.faults.iter() {
            let faults = Tally { faults: it.count(), ..Tally::default() };
            self.count(route.ends, faults, |sender| sender.time_lost_ns.add(&it.time_lost_ns));
        }
        for (&ends, it) in round.congestion.iter() {
            self.count(ends, Tally { marks: it.marks, ..Tally::default() }, |sender| {
                sender.cnps.add(&it.cnps)
            });
            self.total.cnps.add(&it.cnps);
        }
        for (address, heard) in round.hosts.iter() {
            self.hosts.get_mut(address).into_iter().for_each(|host| host.last_heard.add(&heard.last_heard));
            self.total.last_heard.add(&heard.last_heard);
        }
        self.total.time_lost_ns.add(&round.time_lost_ns);
        self.routes = self.routes.max(round.loads.len() as u64);

        let seconds = round.length().as_secs_f64();
        self.seconds = [self.seconds[0] + seconds, seconds];
        let (Load { packets, bytes, .. }, faults) =
            (self.total.sent.latest, round.faults.values().map(|it| it.count()));
        let [packets_per_s, bytes_per_s, incidents_per_s] =
            [packets, bytes, faults.sum()].map(|it| it as f64 / seconds.max(1.0));
        let times =
            (0..(seconds.round() as u64).min(HISTORY_S as u64)).rev().map(std::time::Duration::from_secs);
        let point =
            |ago| HistoryPoint { time: round.until.minus(ago), bytes_per_s, packets_per_s, incidents_per_s };
        self.history.extend(times.map(point));
        self.history.drain(..self.history.len().saturating_sub(HISTORY_S));
    }

    fn count(&mut self, ends: Pair, new: Tally, of_sender: impl Fn(&mut Host)) {
        self.total.sent.add(&new);
        if let Some(sender) = bounded(&mut self.hosts, ends[0], MAX_HOSTS) {
            sender.sent.add(&new);
            of_sender(sender);
        }
        bounded(&mut self.hosts, ends[1], MAX_HOSTS).into_iter().for_each(|it| it.received.add(&new));
        bounded(&mut self.pairs, ends, model::Pair::MAX).into_iter().for_each(|it| it.add(&new));
    }

    pub fn is_recent(&self, now: Timestamp) -> bool {
        now.since(self.total.last_heard) <= RECENT
    }

    /// Rates are of the whole run in a final report, and otherwise of the last round.
    pub fn add_to(&self, snapshot: &mut Snapshot, is_final: bool, directory: &dyn Directory) {
        let traffic = |tally: &Tally| {
            let (load, seconds) =
                if is_final { (tally.all, self.seconds[0]) } else { (tally.latest, self.seconds[1]) };
            let counts = [load.packets, load.bytes, load.goodput, load.messages];
            let [packets_per_s, bytes_per_s, goodput_bytes_per_s, messages_per_s] =
                counts.map(|count| (count as f64 / seconds.max(1e-3)) as f32);
            let Load { packets, bytes, goodput: goodput_bytes, messages } = tally.all;
            let rates = Rates { packets_per_s, bytes_per_s, goodput_bytes_per_s, messages_per_s };
            model::Traffic { packets, bytes, goodput_bytes, messages, rates }
        };
        let (all, totals) = (traffic(&self.total.sent), &mut snapshot.totals);
        (totals.frames, totals.packets, totals.bytes) = (all.packets, all.packets, all.bytes);
        (totals.goodput_bytes, totals.messages, totals.flows) =
            (all.goodput_bytes, all.messages, self.routes);
        (totals.violations, totals.ce_packets, totals.cnps) =
            (self.total.sent.faults, self.total.sent.marks, self.total.cnps);
        totals.time_lost_s = self.total.time_lost_ns as f64 / 1e9;
        (snapshot.rates, snapshot.history) = (all.rates, self.history.iter().copied().collect());

        let (mut workers, mut names) = (BTreeMap::<Name, (Worker, Host)>::new(), HashMap::default());
        for (&address, host) in BTreeMap::from_iter(&self.hosts) {
            let model::Identity { name, labels, .. } = directory.identity(address);
            names.insert(address, name.clone());
            let new = || (Worker { name: name.clone(), labels, ..Worker::default() }, Host::default());
            let (worker, sum) = workers.entry(name.clone()).or_insert_with(new);
            worker.addresses.push(address);
            worker.cnps.add(&host.cnps);
            worker.time_lost_s += host.time_lost_ns as f64 / 1e9;
            worker.last_sent = worker.last_sent.max(Some(host.last_heard).filter(|&it| it != Timestamp(0)));
            sum.sent.add(&host.sent);
            sum.received.add(&host.received);
        }
        let loss_rate = |tally: Tally| (tally.faults as f64 / tally.all.packets.max(1) as f64).min(1.0);
        let worker = |(worker, Host { sent, received, .. })| Worker {
            sent: traffic(&sent),
            received: traffic(&received),
            loss_rate: loss_rate(sent),
            loss_rate_received: loss_rate(received),
            violations: sent.faults,
            violations_received: received.faults,
            incidents: sent.faults,
            ce_packets: sent.marks,
            ..worker
        };
        snapshot.workers = workers.into_values().map(worker).collect();

        let mut pairs = BTreeMap::<[&Name; 2], Tally>::new();
        for (ends, tally) in &self.pairs {
            if let [Some(sender), Some(receiver)] = ends.map(|end| names.get(&end)) {
                pairs.entry([sender, receiver]).or_default().add(tally);
            }
        }
        let pair = |([sender, receiver], tally): ([&Name; 2], Tally)| model::Pair {
            sender: sender.clone(),
            receiver: receiver.clone(),
            packets: tally.all.packets,
            bytes: tally.all.bytes,
            bytes_per_s: traffic(&tally).rates.bytes_per_s,
            violations: tally.faults,
            ce_packets: tally.marks,
        };
        snapshot.pairs = pairs.into_iter().map(pair).collect();
    }
}
