//! A slot as the probe stores it. The kernel allocates an array whole, so the array of slots has only what every flow
//! needs: flows share their [`Addressing`], and what few of them need is in a [`Spill`].

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Shared;
use crate::flow::{FlowState, HotLine, Origin, RareState, Slot, UsualState};
use crate::wire::{FlowKey, Headers, Qpn};

/// Spills and windows are arrays of this many at most. Those with higher numbers lie in pages of [`PAGE`], which the
/// kernel allocates when they are first needed, and which userspace cannot map.
pub const MAPPED_ITEMS: u32 = 4096;
/// With the kernel's header, so many fit 2 KiB or 4 KiB.
pub const PAGE: usize = 6;

const _: () = assert!(PAGE * size_of::<Spill>() + 64 <= 2048);

#[derive(FromBytes)]
#[repr(C)]
pub struct StoredSlot {
    /// Odd while it is held, and different after each use, so that a reader can tell that it was.
    pub lock: Shared<u32>,
    /// As [`Slot::generation`].
    pub generation: Shared<u32>,
    /// The number of its hot line. In a free slot: one more than the next free slot, or 0.
    pub line: Shared<u32>,
    /// The number of its [`SharedAddressing`], or [`StoredSlot::OWN_ADDRESSING`].
    pub addressing: Shared<u32>,
    /// [`Contended`], the only field that is written without the lock.
    pub contended: Shared<u64>,
    pub first_seen: Shared<u64>,
    pub state: UsualState,
}

const _: () = assert!(size_of::<StoredSlot>() == 224);

impl StoredSlot {
    /// Its addressing is in its spill.
    pub const OWN_ADDRESSING: u32 = u32::MAX;

    #[inline(always)]
    pub fn is_used(&self) -> bool {
        self.generation.get() & 1 == 1
    }
}

#[derive(FromBytes)]
#[repr(C)]
pub struct Spill {
    pub state: RareState,
    pub addressing: StoredAddressing,
}

/// The packets, messages and bytes that found a slot's lock held for too long, until its next holder takes them over.
/// They share a word, so that one atomic instruction adds or takes them all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Contended(pub u64);

impl Contended {
    pub const NONE: Self = Self(0);
    /// The flow has been evicted, and whatever is added is void.
    pub const CLOSED: Self = Self(1 << 63);
    const MESSAGES_SHIFT: u32 = 17;
    const BYTES_SHIFT: u32 = 34;

    #[inline(always)]
    pub fn of(packet: &Headers) -> Self {
        let info = packet.info;
        let is_message = info.ends() && (info.is_sequenced_request() || info.is_datagram());
        Self(
            1 | u64::from(is_message) << Self::MESSAGES_SHIFT | u64::from(packet.length) << Self::BYTES_SHIFT,
        )
    }

    #[inline(always)]
    pub fn is_closed(self) -> bool {
        self.0 & Self::CLOSED.0 != 0
    }

    /// Each count may use half of its bits' range. The rest is for the CPUs that add at the same time.
    #[inline(always)]
    pub fn has_room(self) -> bool {
        self.0 & (1 << (Self::MESSAGES_SHIFT - 1) | 3 << 62) == 0
    }

    #[inline(always)]
    pub fn add_to(self, flow: &mut FlowState) {
        let count = |shift: u32| self.0 >> shift & ((1 << Self::MESSAGES_SHIFT) - 1);
        flow.packets += count(0);
        flow.contended = flow.contended.wrapping_add(count(0) as u32);
        flow.messages += count(Self::MESSAGES_SHIFT);
        flow.bytes += self.0 >> Self::BYTES_SHIFT;
    }
}

/// A flow's key and origin but for its QPN and its time, which is the same for most flows between two hosts.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Addressing {
    key: FlowKey,
    origin: Origin,
}

const ADDRESSING_WORDS: usize = size_of::<Addressing>() / 8;

impl Addressing {
    #[inline(always)]
    pub fn of(packet: &Headers) -> Self {
        Self { key: packet.key.with_qpn(Qpn::new(0)), origin: Origin::of(packet, 0) }
    }

    #[inline(always)]
    pub fn hash(&self, seed: &[u64; 4]) -> u32 {
        let mix = |hash: u64, word: &u64| (hash ^ hash >> 32).wrapping_add(*word).wrapping_mul(seed[3]);
        (self.words().iter().fold(0, mix) >> 32) as u32
    }

    /// The slot that has this addressing, as a reader gets it.
    pub fn slot(self, stored: &StoredSlot, line: &HotLine, flow: FlowState) -> Slot {
        let (key, mut origin) = (self.key.with_qpn(Qpn::from_the_wire(line.key().1)), self.origin);
        origin.first_seen = stored.first_seen.get();
        Slot::new(stored.generation.get(), key, origin, flow)
    }

    #[inline(always)]
    fn words(&self) -> &[u64; ADDRESSING_WORDS] {
        zerocopy::transmute_ref!(self)
    }
}

#[derive(FromBytes)]
#[repr(transparent)]
pub struct StoredAddressing([Shared<u64>; ADDRESSING_WORDS]);

impl StoredAddressing {
    pub fn get(&self) -> Addressing {
        zerocopy::transmute!(self.0.each_ref().map(Shared::get))
    }

    #[inline(always)]
    pub fn set(&self, addressing: &Addressing) {
        self.0.iter().zip(addressing.words()).for_each(|(word, &value)| word.set(value));
    }

    #[inline(always)]
    pub fn is(&self, addressing: &Addressing) -> bool {
        self.0.iter().zip(addressing.words()).fold(0, |other, (word, value)| other | word.get() ^ value) == 0
    }
}

/// An entry of the table of addressings, which is found by [`Addressing::hash`].
#[derive(FromBytes)]
#[repr(C)]
pub struct SharedAddressing {
    /// How many flows have it. It is free if none does.
    pub flows: Shared<u64>,
    pub addressing: StoredAddressing,
}

/// How many addressings a table of so many slots can share. It is a power of two.
pub fn addressing_count(slots: u32) -> u32 {
    (slots / 16).max(256).next_power_of_two()
}
