//! What the flows show of the fabric: traffic classes, the paths between hosts, and multicast groups.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rocemon_common::flow::Slot;
use rocemon_common::wire::{FlowKey, Service};

use super::counts::Counts;
use super::flows::FlowRecord;
use crate::model::{Address, Class, MulticastGroup, Qpn, Worker};
use crate::text::{count, plural, qpn};

const MOST_PATHS: usize = 32_768;
const MOST_GROUPS: usize = 1024;
const MOST_SENDERS: usize = 64;
const MOST_ONE_WAY: usize = 256;
/// So many QPs on one source port are worth spreading.
const MANY_QPS: u32 = 4;
/// So many marks should have drawn a CNP.
const MANY_MARKS: u64 = 3;

/// The traffic from one address to another.
#[derive(Debug, Default)]
struct Path {
    is_reliable: bool,
    /// The source port of its first data flow, and how many of its data flows have that port.
    port: u16,
    on_that_port: u32,
    data_flows: u32,
}

#[derive(Default)]
pub struct Fabric {
    /// By DSCP and priority, each with its first flow.
    classes: BTreeMap<(u8, Option<u8>), (Class, FlowKey)>,
    paths: BTreeMap<[Address; 2], Path>,
    groups: BTreeMap<Address, MulticastGroup>,
}

impl Fabric {
    /// Books a flow's `new` traffic. Returns its class, if it carries a connection's data.
    pub fn book(
        &mut self,
        record: &mut FlowRecord,
        slot: &Slot,
        new: Counts,
        marks: u64,
    ) -> Option<(u8, Option<u8>)> {
        let (key, flow) = (&slot.key, &slot.flow);
        if (key.qpn() == Qpn::MULTICAST || key.dst.is_multicast())
            && (self.groups.len() < MOST_GROUPS || self.groups.contains_key(&key.dst))
        {
            let group = self
                .groups
                .entry(key.dst)
                .or_insert_with(|| MulticastGroup { group: key.dst, ..Default::default() });
            (group.packets, group.bytes) = (group.packets + new.packets, group.bytes + new.bytes);
            if group.senders.len() < MOST_SENDERS && !group.senders.contains(&key.src) {
                group.senders.push(key.src);
            }
        }

        let is_data = flow.carries_data() && key.qpn() != Qpn::MANAGEMENT;
        let is_new_data = is_data && !std::mem::replace(&mut record.is_classed, true);
        let is_new = record.counted.packets == new.packets;
        if (is_new || is_new_data) && key.qpn() != Qpn::MANAGEMENT && self.paths.len() < MOST_PATHS {
            let path = self.paths.entry([key.src, key.dst]).or_default();
            path.is_reliable |= matches!(flow.opcode.service(), Service::Rc | Service::Xrc);
            if is_new_data && flow.source_port != 0 {
                path.port = if path.data_flows == 0 { flow.source_port } else { path.port };
                path.data_flows += 1;
                path.on_that_port += u32::from(path.port == flow.source_port);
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
            path.is_reliable && self.paths.len() < MOST_PATHS && !self.paths.contains_key(&[dst, src])
        };
        self.paths.iter().filter(is_one_way).map(|(&ends, _)| ends).take(MOST_ONE_WAY).collect()
    }

    /// What looks wrong about congestion control and the spreading of load.
    pub fn findings(&self, workers: &[Worker]) -> Vec<String> {
        let mut findings = Vec::new();
        let is_unanswered = |worker: &&Worker| {
            worker.ce_packets >= MANY_MARKS && worker.cnps == 0 && worker.received.packets > 0
        };
        let mut unanswered = workers.iter().filter(is_unanswered);
        if let Some(worker) = unanswered.next() {
            let others = match unanswered.count() {
                0 => String::new(),
                more => format!(" and {}", plural(more as u64, "other worker")),
            };
            findings.push(format!(
                "No CNP answers the CE marks on packets from {}{others}: check that the receivers have ECN on, and \
                 that the mirror carries the CNP class.",
                worker.name
            ));
        }

        let flows: u64 = self.classes.values().map(|(class, _)| class.flows).sum();
        if let Some((usual, _)) = self.classes.values().max_by_key(|(class, _)| class.flows) {
            // A tag that a mirror strips in one direction is no difference.
            let differs = |class: &Class| {
                class.dscp != usual.dscp || class.priority.zip(usual.priority).is_some_and(|(a, b)| a != b)
            };
            let odd = self
                .classes
                .values()
                .filter(|(class, _)| differs(class) && class.flows > 0 && class.flows * 2 <= usual.flows);
            findings.extend(odd.take(3).map(|(class, key)| {
                format!(
                    "The class of {} differs from the rest: {} instead of {} (first {} to {} QP {}). It may be outside \
                     the lossless class.",
                    plural(class.flows, "flow"),
                    describe(class),
                    describe(usual),
                    key.src,
                    key.dst,
                    qpn(key.qpn())
                )
            }));
        }

        let shares_a_port = |(_, path): &(&[Address; 2], &Path)| {
            path.on_that_port >= MANY_QPS && path.on_that_port * 2 > path.data_flows
        };
        if let Some(([src, dst], path)) =
            self.paths.iter().filter(shares_a_port).max_by_key(|(_, path)| path.on_that_port)
        {
            findings.push(format!(
                "{} QPs from {src} to {dst} share UDP source port {}, so ECMP puts them all on one path.",
                path.on_that_port, path.port
            ));
        }

        let without_ecn: u64 = self.classes.values().map(|(class, _)| class.flows_without_ecn).sum();
        if without_ecn > 0 {
            let which = if without_ecn == flows {
                "any flow".to_owned()
            } else {
                format!("{} of {} flows", count(without_ecn), count(flows))
            };
            findings.push(format!(
                "Data is not ECN-capable on {which}, so a congested switch can only pause or drop it."
            ));
        }
        findings
    }
}

fn describe(class: &Class) -> String {
    match class.priority {
        Some(priority) => format!("DSCP {} priority {priority}", class.dscp),
        None => format!("DSCP {}", class.dscp),
    }
}
