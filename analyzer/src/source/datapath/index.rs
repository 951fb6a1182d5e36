//! From a flow's key to its slot, for the userspace engine.

use hashbrown::HashTable;
use rocemon_common::wire::FlowKey;

use rocemon_engine::table::{Digest, SlotId};

pub struct Index {
    seed: [u64; 4],
    entries: HashTable<(Digest, SlotId)>,
}

impl Index {
    pub fn new() -> Self {
        Self { seed: super::random_seed(), entries: HashTable::new() }
    }

    #[inline(always)]
    pub fn digest(&self, key: &FlowKey) -> Digest {
        Digest((key.hash(&self.seed) >> 32) as u32)
    }

    #[inline(always)]
    pub fn guess(&self, digest: Digest) -> Option<SlotId> {
        self.entries.find(digest.spread(), |&(other, _)| other == digest).map(|&(_, slot)| slot)
    }

    pub fn find(&self, key: &FlowKey, holds_it: impl Fn(SlotId) -> bool) -> Option<SlotId> {
        self.entries.find(self.digest(key).spread(), |&(_, slot)| holds_it(slot)).map(|&(_, slot)| slot)
    }

    pub fn insert(&mut self, key: &FlowKey, slot: SlotId) {
        let digest = self.digest(key);
        self.entries.insert_unique(digest.spread(), (digest, slot), |(digest, _)| digest.spread());
    }

    pub fn remove(&mut self, key: &FlowKey, slot: SlotId) {
        if let Ok(entry) = self.entries.find_entry(self.digest(key).spread(), |&(_, other)| other == slot) {
            entry.remove();
        }
    }
}
