//! Counts once what several collectors have seen.
//!
//! A flow's traffic is taken from one collector, its owner, for as long as that goes on reporting it. So packets that
//! two clocks put into different intervals still count once. Of other counts, the largest view is taken.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};

use super::faults::FaultMerger;
use crate::evidence::{Evidence, Loads, Route, Sum, Table, Window};
use crate::model::{Mac, Name};

/// In one round. Further ones are not weighed.
const MAX_ROUTES: usize = 1 << 21;

/// What one collector has brought to a round, less its routes' traffic.
#[derive(Default)]
pub struct View {
    pub evidence: Evidence,
    pub is_late: bool,
}

pub type Views = BTreeMap<Name, View>;

/// Names are hashed, and so are flows, since there are millions.
type Key = u64;

#[derive(Clone, Copy)]
struct Owner {
    collector: Key,
    /// As it sees them. They change from hop to hop.
    dscp: Option<u8>,
    next_hop: Option<Mac>,
    reach: Reach,
}

/// How far a next hop is from the receivers. The view that is furthest shows which spine a flow takes.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Reach {
    /// Any view of the packets themselves goes before one of their ACKs alone.
    shows_requests: bool,
    /// Between two hosts, ECMP chooses this hop for one flow and another for the next.
    is_chosen_by_ecmp: bool,
    receivers: u16,
}

#[derive(Default)]
pub struct Merger {
    /// Of the flows that were reported in the last round, and in this one.
    owners: [HashMap<Key, Owner>; 2],
    loads: Loads,
    /// Of the few flows that their owner reports by several routes: those besides the one in `owners`.
    further_routes: HashMap<Key, Vec<Route>>,
    views: Views,
    faults: FaultMerger,
}

fn key(value: impl std::hash::Hash) -> Key {
    foldhash::quality::FixedState::default().hash_one(value)
}

impl Merger {
    pub fn add(&mut self, name: &Name, mut evidence: Evidence, is_late: bool) {
        let ([earlier, current], collector) = (&mut self.owners, key(name));
        let hops = reach_of_hops(&evidence.loads);
        let shows_requests = evidence.coverage.has_requests && evidence.coverage.hiding_filter().is_none();
        for (route, load) in std::mem::take(&mut evidence.loads) {
            let (flow, Route { dscp, next_hop, .. }) = (key((route.ends, route.port)), route);
            let reach = Reach { shows_requests, ..hops.get(&next_hop).copied().unwrap_or_default() };
            match (earlier.get(&flow), current.get(&flow)) {
                _ if self.loads.len() >= MAX_ROUTES => break,
                (_, Some(owner)) if owner.collector == collector => {
                    self.further_routes.entry(flow).or_default().push(Route {
                        dscp: owner.dscp,
                        next_hop: owner.next_hop,
                        ..route
                    });
                }
                (Some(owner), None) if owner.collector == collector => {}
                (None, None) => {}
                (None, Some(owner)) if reach > owner.reach => {
                    self.loads.remove(&Route { dscp: owner.dscp, next_hop: owner.next_hop, ..route });
                    for route in self.further_routes.remove(&flow).into_iter().flatten() {
                        self.loads.remove(&route);
                    }
                }
                _ => continue,
            }
            current.insert(flow, Owner { collector, dscp, next_hop, reach });
            self.loads.entry(route).or_default().add(&load);
        }
        let view = self.views.entry(name.clone()).or_default();
        view.evidence.add(&evidence);
        view.is_late |= is_late;
    }

    pub fn take_views(&mut self) -> Views {
        std::mem::take(&mut self.views)
    }

    /// A tap that shows only ACKs infers packets, with no bytes and no sure port. That gives way to what has been seen.
    fn drop_inferred(&mut self) {
        let inferred =
            HashSet::from_iter(self.loads.iter().filter(|(_, load)| load.bytes == 0).map(|(it, _)| it.ends));
        let seen = self
            .loads
            .iter()
            .filter(|(it, load)| load.bytes > 0 && load.carries_data() && inferred.contains(&it.ends));
        let seen = HashSet::from_iter(seen.map(|(it, _)| it.ends));
        self.loads.retain(|route, load| load.bytes > 0 || !seen.contains(&route.ends));
    }

    /// Ends the round.
    pub fn sum(&mut self, views: &Views, window: &Window) -> Evidence {
        self.drop_inferred();
        self.further_routes.clear();
        let mut sum = Evidence { loads: std::mem::take(&mut self.loads), ..Evidence::default() };
        for View { evidence, .. } in views.values() {
            sum.from.add(&evidence.from);
            sum.until.add(&evidence.until);
            sum.coverage.add(&evidence.coverage);
            sum.edges.add(&evidence.edges);
            sum.time_lost_ns = sum.time_lost_ns.max(evidence.time_lost_ns);
            keep_larger(&mut sum.drops, &evidence.drops, |it| it.packets);
            keep_larger(&mut sum.pauses, &evidence.pauses, |it| it.paused_ns);
            keep_larger(&mut sum.congestion, &evidence.congestion, |it| it.marks + it.cnps);
            for (&service, served) in evidence.storage.iter() {
                // A command that waits counts whoever has seen it, and an initiator's state is the same if told twice.
                let known = sum.storage.at(service);
                let mut initiators = std::mem::take(&mut known.initiators);
                initiators.add(&served.initiators);
                let last_completion = known.last_completion.max(served.last_completion);
                if (served.commands, served.unanswered) >= (known.commands, known.unanswered) {
                    known.clone_from(served);
                }
                (known.initiators, known.last_completion) = (initiators, last_completion);
            }
            for (&address, host) in evidence.hosts.iter() {
                let known = sum.hosts.at(address);
                let received = known.received.max(host.received);
                known.add(host);
                known.received = received;
            }
        }

        for (name, View { evidence, is_late }) in views.iter() {
            for (&route, faults) in evidence.faults.iter() {
                let flow = key((route.ends, route.port));
                let owner = self.owners.iter().rev().find_map(|owners| owners.get(&flow));
                match owner.filter(|owner| owner.collector != key(name)) {
                    // The owner has told of that time.
                    Some(_) if *is_late => {}
                    Some(&Owner { dscp, next_hop, .. }) => {
                        self.faults.add(name, Route { dscp, next_hop, ..route }, faults)
                    }
                    None => self.faults.add(name, route, faults),
                }
            }
        }
        sum.faults = self.faults.take(|a, b| are_apart(views, [a, b]));
        for (route, faults) in sum.faults.iter_mut() {
            // A host that is silent at the sender's tap may be heard at its own.
            let heard =
                [&sum.hosts, window.hosts()].map(|hosts| hosts.get(&route.ends[1]).map(|it| it.last_heard));
            let is_heard = |stall: &crate::evidence::Stall| {
                !stall.is_over && heard.iter().any(|&it| it > Some(stall.until))
            };
            faults.was_peer_silent &= !faults.stall.get().is_some_and(is_heard);
        }
        self.owners[0] = std::mem::take(&mut self.owners[1]);
        sum
    }
}

fn reach_of_hops(loads: &Loads) -> HashMap<Option<Mac>, Reach> {
    let mut hops = HashMap::<_, Reach>::default();
    let (mut first_hops, mut receivers) = (HashMap::default(), HashSet::default());
    for &Route { ends, next_hop, .. } in loads.keys().filter(|route| route.next_hop.is_some()) {
        let (reach, first) = (hops.entry(next_hop).or_default(), *first_hops.entry(ends).or_insert(next_hop));
        reach.receivers = reach.receivers.saturating_add(receivers.insert((next_hop, ends[1])).into());
        for hop in [first, next_hop].into_iter().filter(|_| first != next_hop) {
            hops.entry(hop).or_default().is_chosen_by_ecmp = true;
        }
    }
    hops
}

fn keep_larger<K: Clone + Ord, V: Clone + Default>(
    sum: &mut Table<K, V>,
    view: &Table<K, V>,
    size: fn(&V) -> u64,
) {
    for (key, new) in view.iter() {
        let known = sum.at(key.clone());
        if size(new) >= size(known) {
            known.clone_from(new);
        }
    }
}

/// Whether each sees a host that the other does not. Otherwise they may be two collectors on one mirror.
fn are_apart(views: &Views, names: [&Name; 2]) -> bool {
    let [Some(a), Some(b)] = names.map(|name| views.get(name).map(|view| &view.evidence.hosts)) else {
        return false;
    };
    [(a, b), (b, a)].iter().all(|(own, other)| own.keys().any(|host| !other.contains_key(host)))
}
