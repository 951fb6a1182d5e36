//! NVMe over Fabrics and NFS over RDMA: which connections they are, how long their commands take, and which wait in
//! vain. `docs/storage.md` has the method.

mod outstanding;
mod queue;
mod recognition;
mod samples;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rocemon_common::flow::{Slot, StoragePacket};
use rocemon_common::wire::{FlowKey, StoragePart};

use self::queue::Queue;
use self::recognition::Candidate;
use super::clock::Clock;
use super::connections::flow_keys;
use super::flows::Flows;
use super::table::{FlowTable, SlotId};
use crate::bounded::RecentMap;
use crate::evidence::{Latest, Pair, Served, Service, Table, Waiting};
use crate::model::{Address, Connection, StorageProtocol, Timestamp};

/// By now NVMe (30 s) and NFS (60 s) have timed a command out, whether or not the tap shows the disconnect.
const GIVEN_UP_AFTER: Duration = Duration::from_secs(60);
/// Credit is given once in this time, and for so many packets to all queues together. That takes about 1% of a core.
const CREDIT_PERIOD: Duration = Duration::from_secs(1);
const CREDIT: u32 = 32_768;
/// Of all flows together.
const MAX_BACKLOG: usize = 262_144;
const MAX_REMEMBERED: usize = 32_768;

/// Where a flow comes from.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Initiator,
    Target,
}

pub struct Storage {
    flows: BTreeMap<SlotId, Candidate>,
    /// Those that have reported packets since they were last looked at.
    changed: BTreeSet<SlotId>,
    backlog: usize,
    /// By the initiator's flow; and for the target's flow, that slot.
    queues: BTreeMap<SlotId, Queue>,
    initiators: BTreeMap<SlotId, SlotId>,
    /// The flows that RDMA CM has announced.
    announced: RecentMap<FlowKey, (StorageProtocol, End)>,
    /// The senders and receivers of commands.
    commanding: RecentMap<Pair, ()>,
    waiting: BTreeSet<(Service, Address)>,
    credited_at: Timestamp,
    found: Table<Service, Served>,
}

impl Default for Storage {
    fn default() -> Self {
        let (flows, changed, backlog, queues, initiators, waiting, credited_at, found) = Default::default();
        let (announced, commanding) = (RecentMap::new(MAX_REMEMBERED), RecentMap::new(MAX_REMEMBERED));
        Self {
            flows,
            changed,
            backlog,
            queues,
            initiators,
            announced,
            commanding,
            waiting,
            credited_at,
            found,
        }
    }
}

impl Storage {
    /// Whether the flow is storage, as far as is known yet.
    pub fn has(&self, slot: SlotId) -> bool {
        let answers = |[src, dst]: Pair| self.commanding.get(&[dst, src]).is_some();
        self.flows.get(&slot).is_some_and(|it| it.is_distinctive() || answers(it.ends))
    }

    pub fn connect(&mut self, connection: &Connection, flows: &Flows, table: &dyn FlowTable) {
        let Some(protocol) = connection.service_port.and_then(recognition::protocol_at) else { return };
        for ((key, _), end) in flow_keys(connection).into_iter().zip([End::Initiator, End::Target]) {
            self.announced.insert(key, (protocol, end));
            if let Some((slot, contents)) = flows.find(&key, table).and_then(|it| Some((it, table.read(it)?)))
            {
                self.add_flow(slot, &contents);
            }
        }
    }

    pub fn add_flow(&mut self, slot: SlotId, contents: &Slot) {
        if let Some(known) = self.announced.remove(&contents.key) {
            self.flows.entry(slot).or_insert_with(|| candidate(contents)).known = Some(known);
        }
    }

    /// Counts the latest commands of a flow that is about to be removed.
    pub fn read(&mut self, slot: SlotId, clock: &Clock, table: &dyn FlowTable) {
        if let Some(queue) = self.queues.get_mut(self.initiators.get(&slot).unwrap_or(&slot)) {
            queue.read(clock.resolution(), table, &mut self.found);
        }
    }

    /// The flow expires, or its QPN now stands for another connection.
    pub fn remove_flow(&mut self, slot: SlotId) {
        self.end_queue(slot);
        self.drop_candidate(slot);
    }

    fn drop_candidate(&mut self, slot: SlotId) {
        self.backlog -= self.flows.remove(&slot).map_or(0, |it| it.backlog.len());
    }

    fn end_queue(&mut self, slot: SlotId) {
        if let Some(queue) = self.queues.remove(self.initiators.get(&slot).unwrap_or(&slot)) {
            self.initiators.remove(&queue.slots[1]);
            self.flows.entry(queue.slots[0]).and_modify(|it| it.messages = queue.messages);
        }
    }

    /// The tap has missed packets that no gap may ever show.
    pub fn note_outage(&mut self) {
        self.queues.values_mut().for_each(Queue::forget);
    }

    pub fn take(&mut self, packet: &StoragePacket, flows: &Flows, table: &dyn FlowTable) {
        let slot = SlotId(packet.slot);
        if !flows.get(slot).is_some_and(|it| it.is_at(packet.generation, packet.epoch)) {
            return;
        } else if let Some(queue) = self.queues.get_mut(self.initiators.get(&slot).unwrap_or(&slot)) {
            return queue.take(packet, &mut self.found);
        } else if packet.message.part == StoragePart::Foreign
            && self.flows.get(&slot).is_none_or(|it| it.known.is_none())
        {
            return self.drop_candidate(slot);
        } else if !self.flows.contains_key(&slot) {
            self.flows.extend(table.read(slot).map(|contents| (slot, candidate(&contents))));
        }
        let Some(flow) = self.flows.get_mut(&slot) else { return };
        flow.note(packet);
        if packet.message.part == StoragePart::NvmeCommand {
            self.commanding.insert(flow.ends, ());
        }
        if self.backlog < MAX_BACKLOG {
            flow.backlog.push(*packet);
            self.backlog += 1;
        }
        self.changed.insert(slot);
    }

    /// Makes a queue of each pair of flows that has just shown what it is.
    pub fn recognise(&mut self, clock: &Clock, flows: &Flows, table: &mut dyn FlowTable) {
        for slot in std::mem::take(&mut self.changed) {
            let Some(peer) = flows.get(slot).and_then(|it| it.peer).filter(|&peer| peer != slot) else {
                continue;
            };
            for slots in [[slot, peer], [peer, slot]] {
                if let Some(mut queue) = self.start_queue(slots) {
                    queue.give_credit(false, table);
                    queue.read(clock.resolution(), table, &mut self.found);
                    self.initiators.insert(slots[1], slots[0]);
                    self.queues.insert(slots[0], queue);
                }
            }
        }
    }

    fn is_in_a_queue(&self, slot: SlotId) -> bool {
        self.queues.contains_key(&slot) || self.initiators.contains_key(&slot)
    }

    fn start_queue(&mut self, slots: [SlotId; 2]) -> Option<Queue> {
        let [initiator, target] =
            slots.map(|slot| self.flows.get(&slot).filter(|_| !self.is_in_a_queue(slot)));
        let (protocol, Candidate { ends, messages, .. }) = (initiator?.is_served_by(target?)?, initiator?);
        let mut queue = Queue::new(slots, Service { target: ends[1], protocol }, ends[0], *messages);
        let mut backlog = Vec::new();
        for (slot, end) in slots.into_iter().zip([End::Initiator, End::Target]) {
            let flow = self.flows.get_mut(&slot)?;
            flow.known = Some((protocol, end));
            backlog.extend(std::mem::take(&mut flow.backlog));
        }
        self.backlog -= backlog.len();
        backlog.sort_by_key(|it| it.time);
        backlog.iter().for_each(|packet| queue.take(packet, &mut self.found));
        Some(queue)
    }

    /// What has been found since the last call.
    pub fn take_evidence(
        &mut self,
        clock: &Clock,
        flows: &Flows,
        table: &mut dyn FlowTable,
    ) -> Table<Service, Served> {
        let now = clock.now();
        self.follow_pairing(flows, table);
        self.recognise(clock, flows, table);
        let mut waiting = BTreeMap::from_iter(
            std::mem::take(&mut self.waiting)
                .into_iter()
                .map(|key| (key, Waiting { at: now, since: now, ..Waiting::default() })),
        );
        for queue in self.queues.values_mut() {
            queue.read(clock.resolution(), table, &mut self.found);
            let is_open = !flows[queue.slots[0]].is_closed;
            if let Some(more) = is_open.then(|| queue.unanswered(now, &mut self.found)).flatten() {
                let key = (queue.service, queue.initiator);
                let sum = waiting.entry(key).or_insert(Waiting { commands: 0, in_target: 0, ..more });
                (sum.commands, sum.in_target) =
                    (sum.commands + more.commands, sum.in_target + more.in_target);
                sum.since = sum.since.min(more.since);
                self.waiting.insert(key);
            }
        }
        for ((service, initiator), waiting) in waiting {
            self.found.at(service).initiators.at(initiator).waiting = Latest::at(now, waiting);
        }
        if now.floor(CREDIT_PERIOD) > self.credited_at.floor(CREDIT_PERIOD) {
            self.give_credit(now, table);
        }
        std::mem::take(&mut self.found)
    }

    /// Flows are paired, and unpaired, with no packet to say so.
    fn follow_pairing(&mut self, flows: &Flows, table: &dyn FlowTable) {
        let peer = |slot| flows.get(slot).and_then(|it| it.peer);
        let parted = self.queues.values().map(|it| it.slots).filter(|slots| peer(slots[0]) != Some(slots[1]));
        Vec::from_iter(parted).into_iter().for_each(|[slot, _]| self.end_queue(slot));
        for slot in Vec::from_iter(self.flows.keys().copied().filter(|&slot| !self.is_in_a_queue(slot))) {
            let Some(peer) = peer(slot) else { continue };
            let is_spent = || table.read(slot).is_none_or(|it| it.flow.storage.credit == 0);
            let is_likely = |slot| self.flows.get(&slot).is_some_and(Candidate::is_distinctive);
            if is_likely(slot) || is_likely(peer) {
                self.changed.insert(slot);
            } else if is_spent() {
                self.drop_candidate(slot);
            }
        }
    }

    /// Those that have waited longest come first.
    fn give_credit(&mut self, now: Timestamp, table: &mut dyn FlowTable) {
        let mut wanting =
            Vec::from_iter(self.queues.values_mut().filter_map(|it| Some((it.lacking_credit()?, it))));
        wanting.sort_by_key(|(_, queue)| queue.credited_at);
        let mut left = CREDIT;
        for (lacking, queue) in wanting {
            let Some(rest) = left.checked_sub(lacking) else { break };
            (left, queue.credited_at) = (rest, now);
            queue.give_credit(true, table);
        }
        self.credited_at = now;
    }
}

fn candidate(contents: &Slot) -> Candidate {
    let (key, flow) = (&contents.key, &contents.flow);
    // While it has its first credit, its SENDs are just those of this connection.
    let earlier =
        if flow.storage.credit > 0 { flow.messages.saturating_sub(flow.storage.sends.into()) } else { 0 };
    Candidate::new([key.src, key.dst], earlier)
}
