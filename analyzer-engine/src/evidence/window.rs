//! The evidence that diagnoses are made from. Each part is kept for as long as its question needs.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::{Coverage, Earliest, Edge, Evidence, Host, INTERVAL, Pair, StorageHistory, Sum, Table};
use crate::model::{Address, Name, Timestamp};

/// How far back health, coverage, congestion and pauses are judged.
pub const RECENT: Duration = Duration::from_secs(60);

/// Losses are rare, so while there are any, routes are weighed over one to two of these.
const LOSS_PERIOD: Duration = Duration::from_secs(300);

/// PyTorch gives a hung job up after ten minutes, and an edge must outlast that.
const IDLE: Duration = Duration::from_secs(15 * 60);

/// A large model has some 250 collectives in a step, and it takes three steps to find their period.
const MAX_BURSTS_OF_AN_EDGE: usize = 1024;
const MIN_BURSTS_OF_AN_EDGE: usize = 16;
const MAX_BURSTS: usize = 1 << 21;

/// Of routes, hosts or edges. With more, the window moves on early, and the oldest go.
const MAX_ROWS: usize = 1 << 21;

#[derive(Default)]
pub struct Window {
    /// Loads, faults and drops: of the period before, and of this one.
    periods: [Evidence; 2],
    /// Congestion, pauses, hosts and message rates, for each [`INTERVAL`] of the last [`RECENT`].
    recent: VecDeque<Evidence>,
    hosts: Table<Address, Host>,
    storage: StorageHistory,
    views: BTreeMap<Name, View>,
    tidied_at: Timestamp,
}

/// What is kept apart for each collector: silence is evidence only where someone was there to hear it.
#[derive(Default)]
pub struct View {
    /// The end of its latest evidence.
    pub until: Timestamp,
    /// When one of its interfaces was last unwatched, or showed no requests.
    pub last_blind: Option<Timestamp>,
    pub edges: Table<Pair, Edge>,
    pub whole_run: Coverage,
    /// The start of its first evidence.
    pub from: Earliest,
    recent: VecDeque<(Timestamp, Coverage)>,
}

impl View {
    pub fn recent(&self) -> Coverage {
        Sum::of(self.recent.iter().map(|(_, coverage)| coverage))
    }

    fn add(&mut self, new: &Evidence) {
        self.from.add(&new.from);
        self.until.add(&new.until);
        self.whole_run.add(&new.coverage);
        // Without requests, a dead link and a hung rank look the same.
        if new.coverage.taps.values().any(|tap| tap.unwatched_ns > 0)
            || new.coverage.hiding_filter().is_some()
        {
            self.last_blind = self.last_blind.max(Some(new.until));
        }
        match self.recent.back_mut() {
            Some((interval, sum)) if *interval >= new.interval() => sum.add(&new.coverage),
            _ => self.recent.push_back((new.interval(), new.coverage.clone())),
        }
        self.recent.retain(|&(interval, _)| self.until.since(interval) <= RECENT + INTERVAL);
        for (&ends, edge) in new.edges.iter() {
            let kept = self.edges.at(ends);
            kept.bursts.add(&edge.bursts);
            kept.state.add(&edge.state);
        }
    }
}

impl Window {
    /// Of the only collector.
    pub fn add(&mut self, collector: &Name, new: &Evidence) {
        self.add_view(collector, new);
        self.add_sum(new);
    }

    /// Takes its edges and coverage, which other collectors may have too.
    pub fn add_view(&mut self, collector: &Name, new: &Evidence) {
        self.views.entry(collector.clone()).or_default().add(new);
    }

    pub fn forget_view(&mut self, collector: &Name) {
        self.views.remove(collector);
    }

    /// Takes the rest, in which nothing may count twice.
    pub fn add_sum(&mut self, new: &Evidence) {
        self.add_routes(new);
        self.hosts.add(&new.hosts);
        self.storage.add(new);
        if self.recent.back().is_none_or(|last| last.interval() < new.interval()) {
            self.recent.retain(|it| new.until.since(it.until) < RECENT);
            self.recent.push_back(Evidence::default());
        }
        if let Some(sum) = self.recent.back_mut() {
            sum.from.add(&new.from);
            sum.until.add(&new.until);
            sum.congestion.add(&new.congestion);
            sum.pauses.add(&new.pauses);
            sum.hosts.add(&new.hosts);
            let timed = new.edges.iter().filter(|(_, edge)| edge.rates.count() > 0);
            timed.for_each(|(&ends, edge)| sum.edges.at(ends).rates.add(&edge.rates));
        }
        if new.until.since(self.tidied_at) >= INTERVAL {
            self.tidy(new.until);
        }
    }

    fn add_routes(&mut self, new: &Evidence) {
        let is_troubled = |it: &Evidence| !it.faults.is_empty() || !it.drops.is_empty();
        // Without faults, it needs only the traffic that a fault which is still to be settled was part of.
        let period = if self.periods.iter().chain([new]).any(is_troubled) { LOSS_PERIOD } else { INTERVAL };
        let [older, newer] = &mut self.periods;
        if newer.length() >= period || newer.loads.len().max(newer.faults.len()) >= MAX_ROWS {
            *older = std::mem::take(newer);
        }
        newer.from.add(&new.from);
        newer.until.add(&new.until);
        newer.faults.add(&new.faults);
        newer.drops.add(&new.drops);
        newer.time_lost_ns.add(&new.time_lost_ns);
        for (&route, load) in new.loads.iter().filter(|(_, load)| load.carries_data()) {
            newer.loads.entry(route).or_default().add(&load.with_bytes());
        }
    }

    fn tidy(&mut self, now: Timestamp) {
        self.tidied_at = now;
        let edges = self.edge_count();
        let idle = if edges.max(self.hosts.len()) >= MAX_ROWS / 8 { RECENT } else { IDLE };
        self.hosts.retain(|_, it| {
            now.since(it.last_heard.max(it.last_solicited).max(it.last_addressed).max(it.port.last_read))
                < idle
        });
        let bursts = (MAX_BURSTS / edges.max(1)).clamp(MIN_BURSTS_OF_AN_EDGE, MAX_BURSTS_OF_AN_EDGE);
        self.views.values_mut().for_each(|view| {
            view.edges.retain(|_, edge| {
                edge.bursts.drain(..edge.bursts.len().saturating_sub(bursts));
                edge.bursts.last().is_some_and(|last| now.since(last.end) < idle)
            })
        });
    }

    /// Drops the faults between these hosts, once they are over, so that they do not count towards the next.
    pub fn forget_faults(&mut self, is_over: impl Fn(&Pair) -> bool) {
        for period in &mut self.periods {
            period.faults.retain(|route, _| !is_over(&route.ends));
            period.drops.retain(|(_, ends), _| !is_over(ends));
        }
    }

    /// Loads, faults and drops, in two parts.
    pub fn periods(&self) -> &[Evidence; 2] {
        &self.periods
    }

    /// Congestion, pauses, hosts and message rates of the last [`RECENT`].
    pub fn recent(&self) -> Evidence {
        Sum::of(&self.recent)
    }

    /// Since each was last idle for long.
    pub fn hosts(&self) -> &Table<Address, Host> {
        &self.hosts
    }

    pub fn storage(&self) -> &StorageHistory {
        &self.storage
    }

    pub fn views(&self) -> &BTreeMap<Name, View> {
        &self.views
    }

    /// Whether that holds of some collector's recent coverage.
    pub fn has_lately(&self, holds: fn(&Coverage) -> bool) -> bool {
        self.views.values().flat_map(|view| &view.recent).any(|(_, coverage)| holds(coverage))
    }

    fn edge_count(&self) -> usize {
        self.views.values().map(|view| view.edges.len()).sum()
    }

    /// About how many rows a diagnosis has to read.
    pub fn size(&self) -> usize {
        let is_troubled = self.periods.iter().any(|it| !it.faults.is_empty());
        let routes = self.periods.iter().map(|it| it.loads.len() * usize::from(is_troubled));
        let edges = self.views.values().flat_map(|view| view.edges.values());
        routes.chain(edges.map(|edge| 1 + edge.bursts.len() / 8)).sum::<usize>()
            + self.hosts.len()
            + 16 * self.storage.targets.len()
    }
}
