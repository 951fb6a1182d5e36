//! How much went by each route. Loss is weighed against this, so that the busiest host is not always the suspect.

use foldhash::HashMap;
use rocemon_common::flow::Slot;

use super::WorkerId;
use super::counts::Counts;
use crate::collect::windowed::{Window, Windowed, summable};
use crate::model::{Mac, Pair, Timestamp};

/// Past this, new routes are told apart by their workers only; past twice this, they are not counted.
const MAX_ROUTES: usize = 110_000;

/// All that a tap shows of a flow's way through the fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Route {
    /// Sender and receiver.
    pub workers: [WorkerId; 2],
    /// The UDP source port, by which ECMP chooses a path; 0 if unknown.
    pub port: u16,
    /// Zeros if unknown.
    next_hop: [u8; 6],
}

impl Route {
    pub fn between(workers: [WorkerId; 2]) -> Self {
        Self { workers, port: 0, next_hop: [0; 6] }
    }

    pub fn next_hop(&self) -> Option<Mac> {
        (self.next_hop != [0; 6]).then_some(Mac(self.next_hop))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub packets: u64,
    pub bytes: u64,
}
summable!(Load: packets, bytes);

/// Signs of a queue on the way from a sender to a receiver.
#[derive(Clone, Copy, Debug, Default)]
pub struct Congested {
    pub marks: u64,
    pub cnps: u64,
}
summable!(Congested: marks, cnps);

#[derive(Default)]
pub struct Routes {
    loads: HashMap<Route, Windowed<Load>>,
    congested: HashMap<[WorkerId; 2], Windowed<Congested>>,
}

impl Routes {
    /// The route under which this flow is counted.
    pub fn of(&self, workers: [WorkerId; 2], contents: &Slot) -> Route {
        let route = Route { workers, port: contents.flow.source_port, next_hop: contents.origin.next_hop.0 };
        let has_room = self.loads.len() < MAX_ROUTES || self.loads.contains_key(&route);
        if has_room { route } else { Route::between(workers) }
    }

    pub(super) fn add(&mut self, workers: [WorkerId; 2], contents: &Slot, new: Counts, now: Timestamp) {
        if new.packets == 0 || !contents.flow.carries_data() {
            return;
        }
        let route = self.of(workers, contents);
        if self.loads.len() < 2 * MAX_ROUTES || self.loads.contains_key(&route) {
            self.loads.entry(route).or_default().add(Load { packets: new.packets, bytes: new.bytes }, now);
        }
    }

    pub(super) fn add_congestion(&mut self, workers: [WorkerId; 2], signs: Congested, now: Timestamp) {
        let has_room = || self.congested.len() < Pair::MAX || self.congested.contains_key(&workers);
        if signs.marks + signs.cnps > 0 && has_room() {
            self.congested.entry(workers).or_default().add(signs, now);
        }
    }

    /// A run of weeks sees new ports without end, so the idle routes make room.
    pub(super) fn make_room(&mut self, now: Timestamp) {
        if self.loads.len() >= MAX_ROUTES {
            self.loads.retain(|_, load| !load.is_idle(now));
        }
        if self.congested.len() >= Pair::MAX {
            self.congested.retain(|_, signs| !signs.is_idle(now));
        }
    }

    pub fn len(&self) -> usize {
        self.loads.len()
    }

    /// In no order.
    pub fn loads(&self, window: Window) -> impl Iterator<Item = (Route, Load)> {
        self.loads.iter().map(move |(&route, load)| (route, load.get(window))).filter(|it| it.1.packets > 0)
    }

    /// By sender and receiver, in no order.
    pub fn congested(&self, window: Window) -> impl Iterator<Item = ([WorkerId; 2], Congested)> {
        let all = self.congested.iter().map(move |(&workers, signs)| (workers, signs.get(window)));
        all.filter(|(_, signs)| signs.marks + signs.cnps > 0)
    }
}
