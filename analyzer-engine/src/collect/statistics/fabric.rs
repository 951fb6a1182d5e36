//! What the flows show of the fabric: traffic classes, the paths between hosts, and multicast groups.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rocemon_common::flow::Slot;
use rocemon_common::wire::{FlowKey, Service};

use super::counts::Counts;
use crate::bounded::{CappedMap, RecentMap};
use crate::model::{Address, Class, Mac, MulticastGroup, Qpn, Timestamp, Worker};
use crate::model::{Limit, Note};

const MAX_PATHS: usize = 32_768;
const MAX_GROUPS: usize = 1024;
const MAX_SENDERS: usize = 64;
const MAX_ONE_WAY: usize = 256;
/// So many QPs on one source port are worth spreading.
const MANY_QPS: u32 = 4;
/// So many marks should have drawn a CNP.
const MANY_MARKS: u64 = 3;

/// The traffic from one address to another.
#[derive(Debug, Default)]
struct Path {
    is_reliable: bool,
    /// The source port of its first data flow, and the data flows that have that port.
    port: u16,
    on_that_port: Qpns,
    data_flows: Qpns,
}

/// A bit for each QPN's low bits, so that a QP which expires and returns counts once. It may count too few.
#[derive(Clone, Copy, Debug, Default)]
struct Qpns(u128);

impl Qpns {
    fn add(&mut self, qpn: Qpn) {
        self.0 |= 1 << (qpn.get() % u128::BITS);
    }

    fn count(self) -> u32 {
        self.0.count_ones()
    }
}

pub struct Fabric {
    /// By DSCP and priority, each with its first flow.
    classes: BTreeMap<(u8, Option<u8>), (Class, FlowKey)>,
    paths: CappedMap<[Address; 2], Path, MAX_PATHS>,
    groups: CappedMap<Address, MulticastGroup, MAX_GROUPS>,
    last_heard: RecentMap<Address, Timestamp>,
    /// The one address that sends from each MAC. A router's has none.
    owners: RecentMap<Mac, Option<Address>>,
    sequenced: Sequenced,
}

/// What the flows have shown that sequence analysis can work on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sequenced {
    pub has_requests: bool,
    pub has_reliable_requests: bool,
    pub has_responses: bool,
    /// By how many PSNs a packet has been overtaken, on the flows that are constantly reordered.
    pub reorder_depth: Option<u16>,
}

impl Default for Fabric {
    fn default() -> Self {
        let (classes, paths, groups, sequenced) = Default::default();
        Self {
            classes,
            paths,
            groups,
            sequenced,
            last_heard: RecentMap::new(MAX_PATHS),
            owners: RecentMap::new(MAX_PATHS),
        }
    }
}

impl Fabric {
    /// Adds a flow's `new` traffic. Returns its class, if it carries a connection's data. `is_classed` says that
    /// the flow has been counted in a class before.
    pub fn add(
        &mut self,
        is_classed: &mut bool,
        slot: &Slot,
        new: Counts,
        marks: u64,
    ) -> Option<(u8, Option<u8>)> {
        let (key, flow) = (&slot.key, &slot.flow);
        let (seen, has_requests) = (&mut self.sequenced, flow.next_request().is_some());
        seen.has_requests |= has_requests;
        seen.has_reliable_requests |= has_requests && !flow.opcode.info().is_unreliable();
        seen.has_responses |= flow.acked().is_some();
        seen.reorder_depth = seen.reorder_depth.max(flow.reorder_depth());
        let last_heard = self.last_heard.entry(key.src);
        *last_heard = Timestamp(flow.last_seen()).max(*last_heard);
        if (key.qpn() == Qpn::MULTICAST || key.dst.is_multicast())
            && let Some(group) =
                self.groups.entry_with(key.dst, || MulticastGroup { group: key.dst, ..Default::default() })
        {
            (group.packets, group.bytes) = (group.packets + new.packets, group.bytes + new.bytes);
            if group.senders.len() < MAX_SENDERS && !group.senders.contains(&key.src) {
                group.senders.push(key.src);
            }
        }

        let is_data = flow.carries_data() && key.qpn() != Qpn::MANAGEMENT;
        let is_new_data = is_data && !std::mem::replace(is_classed, true);
        let is_new = Counts::of(slot).packets == new.packets;
        if is_new {
            let is_sole = self.owners.get(&slot.origin.mac).is_none_or(|&owner| owner == Some(key.src));
            self.owners.insert(slot.origin.mac, is_sole.then_some(key.src));
        }
        if (is_new || is_new_data)
            && key.qpn() != Qpn::MANAGEMENT
            && let Some(path) = self.paths.entry([key.src, key.dst])
        {
            path.is_reliable |= matches!(flow.opcode.service(), Service::Rc | Service::Xrc);
            if is_new_data && flow.source_port != 0 {
                path.port = if path.data_flows.count() == 0 { flow.source_port } else { path.port };
                path.data_flows.add(key.qpn());
                if path.port == flow.source_port {
                    path.on_that_port.add(key.qpn());
                }
            }
        }

        let id @ (dscp, priority) = is_data.then(|| (flow.tos >> 2, slot.origin.vlan.priority()))?;
        let (class, _) =
            self.classes.entry(id).or_insert((Class { dscp, priority, ..Class::default() }, *key));
        class.flows += u64::from(is_new_data);
        class.flows_without_ecn += u64::from(is_new_data && flow.tos & 3 == 0 && flow.source_port != 0);
        (class.bytes, class.ce_packets) = (class.bytes + new.bytes, class.ce_packets + marks);
        Some(id)
    }

    /// A host that sends pause frames is there, and so is its link.
    pub fn note_pause_frame(&mut self, sender: Mac, time: Timestamp) {
        if let Some(&Some(host)) = self.owners.get(&sender) {
            let last_heard = self.last_heard.entry(host);
            *last_heard = time.max(*last_heard);
        }
    }

    pub fn limits(&self) -> [(Limit, bool); 2] {
        [(Limit::AddressPairs, self.paths.is_full()), (Limit::MulticastGroups, self.groups.is_full())]
    }

    pub fn sequenced(&self) -> Sequenced {
        self.sequenced
    }

    pub fn classes(&self) -> Vec<Class> {
        let mut classes: Vec<Class> = self.classes.values().map(|&(class, _)| class).collect();
        classes.sort_by_key(|class| Reverse(class.bytes));
        classes
    }

    pub fn groups(&self) -> Vec<MulticastGroup> {
        self.groups.values().cloned().collect()
    }

    pub fn one_way(&self) -> Vec<[Address; 2]> {
        // With the table full, the way back may simply not be listed.
        let is_one_way = |&(&[src, dst], path): &(&[Address; 2], &Path)| {
            path.is_reliable && !self.paths.is_full() && !self.paths.contains_key(&[dst, src])
        };
        self.paths.iter().filter(is_one_way).map(|(&ends, _)| ends).take(MAX_ONE_WAY).collect()
    }

    /// The time of the host's latest packet to anyone.
    pub fn last_heard(&self, host: Address) -> Option<Timestamp> {
        self.last_heard.get(&host).copied()
    }

    /// What looks wrong about congestion control and the spreading of load.
    pub fn notes(&self, workers: &[Worker]) -> Vec<Note> {
        let mut notes = Vec::from_iter(self.sequenced.reorder_depth.map(|depth| Note::Reordered { depth }));
        let gets_no_cnps = |worker: &&Worker| {
            worker.ce_packets >= MANY_MARKS && worker.cnps == 0 && worker.received.packets > 0
        };
        let without_cnps: Vec<_> =
            workers.iter().filter(gets_no_cnps).map(|worker| worker.name.clone()).collect();
        notes.extend((!without_cnps.is_empty()).then_some(Note::MarksWithoutCnps(without_cnps)));

        if let Some(&(usual, _)) = self.classes.values().max_by_key(|(class, _)| class.flows) {
            // A tag that a mirror strips in one direction is no difference.
            let differs = |class: &Class| {
                class.dscp != usual.dscp || class.priority.zip(usual.priority).is_some_and(|(a, b)| a != b)
            };
            let is_odd = |class: &Class| differs(class) && class.flows > 0 && class.flows * 2 <= usual.flows;
            let odd = self.classes.values().filter(|(class, _)| is_odd(class)).take(3);
            notes.extend(odd.map(|&(class, first_flow)| Note::OddClass { class, usual, first_flow }));
        }

        let shares_a_port = |(_, path): &(&[Address; 2], &Path)| {
            path.on_that_port.count() >= MANY_QPS && path.on_that_port.count() * 2 > path.data_flows.count()
        };
        let most_shared =
            self.paths.iter().filter(shares_a_port).max_by_key(|(_, path)| path.on_that_port.count());
        notes.extend(most_shared.map(|(&hosts, path)| Note::SharedSourcePort {
            hosts,
            port: path.port,
            qps: path.on_that_port.count(),
        }));

        let sum = |field: fn(&Class) -> u64| self.classes.values().map(|(class, _)| field(class)).sum();
        let (flows, of) = (sum(|class| class.flows_without_ecn), sum(|class| class.flows));
        notes.extend((flows > 0).then_some(Note::NotEcnCapable { flows, of }));
        notes
    }
}
