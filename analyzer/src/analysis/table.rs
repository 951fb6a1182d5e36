//! What the analysis needs from an engine.

use rocemon_common::flow::{HeaderRing, Signal, Slot};
use rocemon_common::probe::SetupHeader;
use rocemon_common::tap::Counters;

/// A place in the flow table. It is used again once its flow has expired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SlotId(pub u32);

impl SlotId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Stands in for a flow's key in a hash table, so that a look-up need not wait for the slot that holds it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Digest(pub u32);

impl Digest {
    /// The table takes bits from both ends of a hash.
    #[inline(always)]
    pub fn spread(self) -> u64 {
        u64::from(self.0) << 32 | u64::from(self.0)
    }
}

/// What an engine passes up, in the order it happened.
pub enum Record {
    Signal(Signal),
    Setup(Box<(SetupHeader, Vec<u8>)>),
    Headers(Box<HeaderRing>),
}

/// The flow table, in the kernel or in this process.
pub trait FlowTable {
    fn capacity(&self) -> u32;

    /// No slot from here on has ever been used.
    fn extent(&self) -> u32;

    /// A cheap number that changes whenever the slot does.
    fn version(&self, slot: SlotId) -> u32;

    /// A copy that is never torn. `None` if the slot is free, or could not be had whole just now.
    fn read(&self, slot: SlotId) -> Option<Slot>;

    fn header_ring(&self, slot: SlotId) -> Option<HeaderRing>;

    /// Appends the records that have come since the last call.
    fn drain(&mut self, records: &mut Vec<Record>);

    /// Has a flow drop its sequence state. False if that could not be done.
    fn forget(&mut self, slot: SlotId) -> bool;

    /// Frees a slot, unless its flow has had more than `frames` by now.
    fn evict(&mut self, slot: SlotId, frames: u64) -> bool;

    /// One for each CPU.
    fn counters(&self) -> Vec<Counters>;

    fn signals_dropped(&self) -> u64;
}
