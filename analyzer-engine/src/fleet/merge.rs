//! Counts once what several collectors have seen.
//!
//! A flow's traffic is taken from one collector, its owner, for as long as that goes on reporting it. So packets that
//! two clocks put into different intervals still count once. Of other counts, the largest view is taken.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};

use super::faults::FaultMerger;
use crate::evidence::{Evidence, Loads, Route, Sum, Table, Window};
use crate::model::{Address, Mac, Name};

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
    is_before_ecmp: bool,
}

#[derive(Default)]
pub struct Merger {
    /// Of the flows that were reported in the last round, and in this one.
    owners: [HashMap<Key, Owner>; 2],
    loads: Loads,
    views: Views,
    faults: FaultMerger,
}

fn key(value: impl std::hash::Hash) -> Key {
    foldhash::quality::FixedState::default().hash_one(value)
}

impl Merger {
    pub fn add(&mut self, name: &Name, mut evidence: Evidence, is_late: bool) {
        let ([earlier, current], collector) = (&mut self.owners, key(name));
        let multipath = multipath_receivers(&evidence.loads);
        for (route, load) in std::mem::take(&mut evidence.loads) {
            let (flow, Route { dscp, next_hop, .. }) = (key((route.ends, route.port)), route);
            let is_before_ecmp = multipath.contains(&route.ends[1]);
            match (earlier.get(&flow), current.get(&flow)) {
                _ if self.loads.len() >= MAX_ROUTES => break,
                (_, Some(owner)) | (Some(owner), None) if owner.collector == collector => {}
                (None, None) => {}
                // Of a new flow, the better view is the one that shows which spine it takes.
                (None, Some(owner)) if is_before_ecmp && !owner.is_before_ecmp => {
                    self.loads.remove(&Route { dscp: owner.dscp, next_hop: owner.next_hop, ..route });
                }
                _ => continue,
            }
            current.insert(flow, Owner { collector, dscp, next_hop, is_before_ecmp });
            self.loads.entry(route).or_default().add(&load);
        }
        let view = self.views.entry(name.clone()).or_default();
        view.evidence.add(&evidence);
        view.is_late |= is_late;
    }

    pub fn take_views(&mut self) -> Views {
        std::mem::take(&mut self.views)
    }

    /// Ends the round.
    pub fn sum(&mut self, views: &mut Views, window: &Window) -> Evidence {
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

/// Those to which packets go from this tap by more than one next hop.
fn multipath_receivers(loads: &Loads) -> HashSet<Address> {
    let mut first_hops = HashMap::default();
    let differs =
        |route: &&Route| *first_hops.entry(route.ends[1]).or_insert(route.next_hop) != route.next_hop;
    loads.keys().filter(differs).map(|route| route.ends[1]).collect()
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
