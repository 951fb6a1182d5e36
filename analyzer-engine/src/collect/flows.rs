//! Which flow is in each slot of the table, and which flow goes the other way on its connection.

use std::hash::BuildHasher;
use std::ops::Index;

use foldhash::fast::{FixedState, RandomState};
use hashbrown::HashTable;
use rocemon_common::flow::{Signal, Slot};
use rocemon_common::wire::FlowKey;

use crate::bounded::RecentMap;
use crate::collect::table::{Digest, FlowTable, PerSlot, SlotId};
use crate::collect::taps::TapId;
use crate::collect::timers::Timers;
use crate::model::{Address, FlowId, PairedBy, Qpn};

const MAX_SENDERS: usize = 65_536;

/// A hash of two hosts and their tenant, the same for both directions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPair(u32);

impl HostPair {
    fn of(key: &FlowKey) -> Self {
        Self(FixedState::default().hash_one((key.src.min(key.dst), key.src.max(key.dst), key.vni())) as u32)
    }
}

/// Other modules can read it, and change it only through [`Flows`].
#[derive(Debug, Default)]
pub struct TrackedFlow {
    /// 0 while the slot is free.
    pub id: FlowId,
    pub hosts: HostPair,
    pub tap: TapId,
    /// The opposite flow.
    pub peer: Option<SlotId>,
    /// Known from a connection's set-up even when the opposite flow is not seen.
    pub peer_qpn: Option<(Qpn, PairedBy)>,
    /// From its set-up; 0 if unknown.
    pub path_mtu: u16,
    pub timers: Timers,
    /// The requests that it responds to are known not to be another flow's, so its NAKs are judged on their own.
    pub has_no_requester: bool,
    /// RDMA CM has closed its connection.
    pub is_closed: bool,
    key_hash: Digest,
    generation: u16,
    epoch: u8,
}

impl TrackedFlow {
    /// False if the signal is from a flow that had this slot before.
    pub fn sent(&self, signal: &Signal) -> bool {
        self.generation == signal.generation
    }

    /// False if the signal is from before the flow's QPN was taken by a new connection.
    pub fn is_current(&self, signal: &Signal) -> bool {
        self.is_at(signal.generation, signal.epoch)
    }

    pub fn is_at(&self, generation: u16, epoch: u8) -> bool {
        (self.generation, self.epoch) == (generation, epoch)
    }
}

pub struct Flows {
    slots: PerSlot<TrackedFlow>,
    by_key: HashTable<SlotId>,
    hasher: RandomState,
    senders: RecentMap<Address, ()>,
    ever: u64,
}

impl Default for Flows {
    fn default() -> Self {
        let (slots, by_key, hasher) = Default::default();
        Self { slots, by_key, hasher, senders: RecentMap::new(MAX_SENDERS), ever: 0 }
    }
}

impl Flows {
    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    /// How many flows there have been, expired ones included.
    pub fn ever(&self) -> u64 {
        self.ever
    }

    /// Whether any flow has come from this host.
    pub fn has_sender(&self, host: Address) -> bool {
        self.senders.get(&host).is_some()
    }

    pub fn get(&self, slot: SlotId) -> Option<&TrackedFlow> {
        self.slots.get(slot).filter(|flow| flow.id != FlowId(0))
    }

    pub fn iter(&self) -> impl Iterator<Item = (SlotId, &TrackedFlow)> {
        self.slots.iter().filter(|(_, flow)| flow.id != FlowId(0))
    }

    pub fn add(&mut self, slot: SlotId, contents: &Slot, tap: TapId) {
        self.ever += 1;
        self.senders.insert(contents.key.src, ());
        let key_hash = Digest(self.hasher.hash_one(contents.key) as u32);
        let flow = TrackedFlow {
            id: FlowId(self.ever),
            hosts: HostPair::of(&contents.key),
            tap,
            key_hash,
            generation: contents.generation as u16,
            epoch: contents.flow.epoch,
            ..TrackedFlow::default()
        };
        self.slots.set(slot, flow);
        self.by_key.insert_unique(key_hash.spread(), slot, |&other| self.slots[other].key_hash.spread());
    }

    /// The opposite flow keeps its peer's QPN, since this flow may come back.
    pub fn remove(&mut self, slot: SlotId) {
        let flow = std::mem::take(&mut self.slots[slot]);
        if let Some(peer) = flow.peer {
            self.slots[peer].peer = None;
        }
        if let Ok(entry) = self.by_key.find_entry(flow.key_hash.spread(), |&other| other == slot) {
            entry.remove();
        }
    }

    pub fn find(&self, key: &FlowKey, table: &dyn FlowTable) -> Option<SlotId> {
        let hash = Digest(self.hasher.hash_one(key) as u32);
        let holds_key =
            |&slot: &SlotId| self[slot].key_hash == hash && table.read(slot).is_some_and(|it| it.key == *key);
        self.by_key.find(hash.spread(), holds_key).copied()
    }

    /// Makes the flow drop its sequence state, because its QPN belongs to a new connection.
    pub fn reset(&mut self, slot: SlotId, table: &mut dyn FlowTable) {
        if table.reset(slot) {
            self.slots[slot].epoch = self[slot].epoch.wrapping_add(1);
        }
    }

    /// Pairs two flows, each given with its destination QPN.
    pub fn pair(&mut self, ends: [(SlotId, Qpn); 2], by: PairedBy) {
        for (slot, _) in ends {
            self.unpair(slot);
        }
        for [(slot, _), (peer, qpn)] in [ends, [ends[1], ends[0]]] {
            (self.slots[slot].peer, self.slots[slot].peer_qpn) = (Some(peer), Some((qpn, by)));
        }
    }

    /// Returns the former peer.
    pub fn unpair(&mut self, slot: SlotId) -> Option<SlotId> {
        let peer = self[slot].peer;
        for end in [Some(slot), peer].into_iter().flatten() {
            let flow = &mut self.slots[end];
            (flow.peer, flow.peer_qpn, flow.has_no_requester) = (None, None, false);
            (flow.is_closed, flow.timers, flow.path_mtu) = (false, Timers::default(), 0);
        }
        peer
    }

    /// Stores what the connection's set-up said. No other requester needs to be looked for then.
    pub fn set_up(&mut self, slot: SlotId, peer_qpn: (Qpn, PairedBy), path_mtu: u16, timers: Timers) {
        let flow = &mut self.slots[slot];
        (flow.peer_qpn, flow.path_mtu, flow.has_no_requester) = (Some(peer_qpn), path_mtu, true);
        flow.timers = timers;
    }

    pub fn note_rtt(&mut self, slot: SlotId, rtt: std::time::Duration) {
        self.slots[slot].timers.note_rtt(rtt);
    }

    /// It holds until the flow is unpaired, as it is when a new connection takes its QPN.
    pub fn close(&mut self, slot: SlotId) {
        self.slots[slot].is_closed = true;
    }

    pub fn set_has_no_requester(&mut self, slot: SlotId, has_none: bool) {
        self.slots[slot].has_no_requester = has_none;
    }
}

impl Index<SlotId> for Flows {
    type Output = TrackedFlow;

    fn index(&self, slot: SlotId) -> &TrackedFlow {
        &self.slots[slot]
    }
}
