//! What userspace knows of each flow, beside its slot.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use foldhash::fast::{FixedState, RandomState};
use hashbrown::HashTable;
use rocemon_common::flow::Slot;
use rocemon_common::wire::FlowKey;

use super::counts::{Counts, RareCounts};
use super::latency::FlowLatency;
use super::ledger::WorkerId;
use super::table::{Digest, FlowTable, SlotId};
use crate::model::{FlowId, FlowTrouble, PairedBy, Qpn, Rates, Timestamp};

/// A digest of two hosts and their tenant, the same for both directions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hosts(u32);

impl Hosts {
    fn of(key: &FlowKey) -> Self {
        Self(FixedState::default().hash_one((key.src.min(key.dst), key.src.max(key.dst), key.vni())) as u32)
    }
}

/// There is one for every flow, so what healthy flows do not need is boxed.
#[derive(Debug, Default)]
pub struct FlowRecord {
    /// 0 while the slot is free.
    pub id: FlowId,
    key_hash: Digest,
    pub hosts: Hosts,
    pub life: u16,
    pub epoch: u8,
    pub peer: Option<SlotId>,
    /// Known from a set-up even when the peer's flow is not seen.
    pub peer_qpn: Option<(Qpn, PairedBy)>,
    /// From its set-up; 0 if unknown.
    pub path_mtu: u16,
    /// False once pairing has found no flow that its responses could be for.
    pub may_have_a_peer: bool,
    pub awaits_pairing: bool,
    /// Its traffic class has been entered in the ledger.
    pub is_classed: bool,
    /// Sender and receiver, once it has been named.
    pub workers: Option<[WorkerId; 2]>,
    /// The slot as the ledger last saw it.
    pub version: u32,
    pub counted: Counts,
    pub rare: Option<Box<RareCounts>>,
    pub last_seen: Timestamp,
    pub rates: Rates,
    pub trouble: Option<Box<Trouble>>,
    pub latency: Option<Box<FlowLatency>>,
}

#[derive(Debug, Default)]
pub struct Trouble {
    pub counts: FlowTrouble,
    /// Of a new connection, which its slot took for resends.
    pub credited_messages: u64,
    /// Losses with no long pause between them: how many, the first and the last.
    pub streak: (u32, Timestamp, Timestamp),
}

impl FlowRecord {
    pub fn is_used(&self) -> bool {
        self.id != FlowId(0)
    }

    pub fn trouble(&mut self) -> &mut Trouble {
        self.trouble.get_or_insert_default()
    }
}

#[derive(Default)]
pub struct Flows {
    records: Vec<FlowRecord>,
    by_key: HashTable<SlotId>,
    hasher: RandomState,
    pub ever: u64,
}

impl Flows {
    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn get(&self, slot: SlotId) -> Option<&FlowRecord> {
        self.records.get(slot.index()).filter(|record| record.is_used())
    }

    pub fn iter(&self) -> impl Iterator<Item = (SlotId, &FlowRecord)> {
        (0..).map(SlotId).zip(&self.records).filter(|(_, record)| record.is_used())
    }

    pub fn add(&mut self, id: SlotId, slot: &Slot) {
        if self.records.len() <= id.index() {
            self.records.resize_with(id.index() + 1, FlowRecord::default);
        }
        self.ever += 1;
        let key_hash = Digest(self.hasher.hash_one(slot.key) as u32);
        self[id] = FlowRecord {
            id: FlowId(self.ever),
            key_hash,
            hosts: Hosts::of(&slot.key),
            life: slot.life as u16,
            epoch: slot.flow.epoch,
            may_have_a_peer: true,
            version: u32::MAX,
            last_seen: Timestamp(slot.origin.first_seen),
            ..FlowRecord::default()
        };
        self.by_key
            .insert_unique(key_hash.spread(), id, |other| self.records[other.index()].key_hash.spread());
    }

    pub fn remove(&mut self, slot: SlotId) {
        if let Some(peer) = self[slot].peer {
            self[peer].peer = None;
        }
        let record = std::mem::take(&mut self[slot]);
        if let Ok(entry) = self.by_key.find_entry(record.key_hash.spread(), |&other| other == slot) {
            entry.remove();
        }
    }

    pub fn find(&self, key: &FlowKey, table: &dyn FlowTable) -> Option<SlotId> {
        let hash = Digest(self.hasher.hash_one(key) as u32);
        let holds_key =
            |&slot: &SlotId| self[slot].key_hash == hash && table.read(slot).is_some_and(|it| it.key == *key);
        self.by_key.find(hash.spread(), holds_key).copied()
    }

    /// Pairs two flows, each given with its destination QPN.
    pub fn link(&mut self, ends: [(SlotId, Qpn); 2], by: PairedBy) {
        for (slot, _) in ends {
            self.unlink(slot);
        }
        for [(slot, _), (peer, qpn)] in [ends, [ends[1], ends[0]]] {
            (self[slot].peer, self[slot].peer_qpn) = (Some(peer), Some((qpn, by)));
        }
    }

    /// Returns the former peer.
    pub fn unlink(&mut self, slot: SlotId) -> Option<SlotId> {
        let peer = self[slot].peer;
        for end in [Some(slot), peer].into_iter().flatten() {
            (self[end].peer, self[end].peer_qpn, self[end].may_have_a_peer) = (None, None, true);
        }
        peer
    }
}

impl Index<SlotId> for Flows {
    type Output = FlowRecord;

    fn index(&self, slot: SlotId) -> &FlowRecord {
        &self.records[slot.index()]
    }
}

impl IndexMut<SlotId> for Flows {
    fn index_mut(&mut self, slot: SlotId) -> &mut FlowRecord {
        &mut self.records[slot.index()]
    }
}
