//! From a flow's key to its slot, for the userspace engine.

use hashbrown::HashTable;
use rocemon_common::wire::FlowKey;

use crate::analysis::table::SlotId;

/// Stands in for a key, so that a look-up need not wait for the slot that holds it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Digest(u32);

impl Digest {
    /// The table takes bits from both ends of a hash.
    #[inline(always)]
    fn spread(self) -> u64 {
        u64::from(self.0) << 32 | u64::from(self.0)
    }
}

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
