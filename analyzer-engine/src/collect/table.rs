//! The flow table as the engine sees it. The probe keeps one in the kernel, and replay one in this process.

use std::ops::{Index, IndexMut};

use rocemon_common::flow::{HeaderRing, Signal, Slot, StoragePacket, WindowCopy};
use rocemon_common::probe::{Expired, SetupHeader, Sighting};
use rocemon_common::tap::{Counters, NeighbourMessage};

/// How often the table should be ticked: its ring drained, and what is due settled.
pub const TICK: std::time::Duration = std::time::Duration::from_millis(20);

/// A place in the flow table. It is used again once its flow has expired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SlotId(pub u32);

impl SlotId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One value for each slot. Each part of the engine keeps what it knows of a flow in one of these.
#[derive(Default)]
pub(crate) struct PerSlot<T>(Vec<T>);

impl<T: Default> PerSlot<T> {
    pub fn set(&mut self, slot: SlotId, value: T) {
        if self.0.len() <= slot.index() {
            self.0.resize_with(slot.index() + 1, T::default);
        }
        self[slot] = value;
    }

    pub fn get(&self, slot: SlotId) -> Option<&T> {
        self.0.get(slot.index())
    }

    pub fn iter(&self) -> impl Iterator<Item = (SlotId, &T)> {
        (0..).map(SlotId).zip(&self.0)
    }
}

impl<T> Index<SlotId> for PerSlot<T> {
    type Output = T;

    fn index(&self, slot: SlotId) -> &T {
        &self.0[slot.index()]
    }
}

impl<T> IndexMut<SlotId> for PerSlot<T> {
    fn index_mut(&mut self, slot: SlotId) -> &mut T {
        &mut self.0[slot.index()]
    }
}

/// A hash of a flow's key. A hash table holds it in place of the key, so that a look-up need not read the slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest(pub u32);

impl Digest {
    /// hashbrown takes bits from both ends of a 64-bit hash.
    #[inline(always)]
    pub fn spread(self) -> u64 {
        u64::from(self.0) << 32 | u64::from(self.0)
    }
}

/// What comes off the ring buffer, in the order it happened.
pub enum Record {
    Signal(Signal),
    Expired(Box<Expired>),
    Setup(Box<(SetupHeader, Vec<u8>)>),
    Headers(Box<HeaderRing>),
    Sighting(Box<Sighting>),
    Neighbour(NeighbourMessage),
    Storage(StoragePacket),
}

pub trait FlowTable {
    fn capacity(&self) -> u32;

    /// No slot from here on has ever been used.
    fn extent(&self) -> u32;

    /// A cheap number that changes whenever the slot does.
    fn version(&self, slot: SlotId) -> u32;

    /// A consistent copy. `None` if the slot is free. It waits for one that is locked.
    fn read(&self, slot: SlotId) -> Option<Slot>;

    fn header_ring(&self, slot: SlotId) -> Option<HeaderRing>;

    /// The reorder window of a flow's requests, if it has one.
    fn window(&self, slot: SlotId) -> Option<WindowCopy>;

    /// The records that have come since the last call.
    fn drain(&mut self) -> Vec<Record>;

    /// Makes a flow drop its sequence state. False if that could not be done.
    fn reset(&mut self, slot: SlotId) -> bool;

    /// Has a flow count its SENDs, and report its next `credit` packets. It does nothing if the slot stays locked.
    fn sample_storage(&mut self, slot: SlotId, credit: u16);
    /// Tells a flow whether its tap is a thin mirror. False if that could not be done.
    fn set_thin(&mut self, slot: SlotId, is_thin: bool) -> bool;

    /// Frees a slot, unless its flow has had more than `frames` by now.
    fn evict(&mut self, slot: SlotId, frames: u64) -> bool;

    /// One for each CPU.
    fn counters(&self) -> Vec<Counters>;

    fn signals_dropped(&self) -> u64;
}
