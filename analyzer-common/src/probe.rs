//! What the probe and the program that loads it agree on.

use core::cell::UnsafeCell;

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::Shared;
use crate::flow::{CoarseClock, HotLine, Signal, Slot, WindowCopy};
use crate::tap::Rules;
use crate::wire::{Headers, Psn};

/// Entries in one line of the flow index, which is one cache line.
pub const INDEX_LINE: usize = 16;
/// The low bits of an index entry name a slot; the rest are a tag from the key's hash.
pub const SLOT_MASK: u32 = (1 << 22) - 1;

/// Hot lines that are found from a flow's key alone. That saves the index's cache miss, which is a third of the cost
/// of a packet. A flow takes its line here if that is free, and otherwise uses the one that goes with its slot.
#[derive(FromBytes)]
#[repr(C)]
pub struct DirectLines {
    lines: [HotLine; 1 << Self::BITS],
    slots: [Shared<u32>; 1 << Self::BITS],
}

impl DirectLines {
    const BITS: u32 = 14;

    /// The hash needs no seed, since a collision only sends a flow through the index.
    #[inline(always)]
    pub fn position(hosts: u64, qpn: u32) -> usize {
        let hash = hosts
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .wrapping_add(u64::from(qpn).wrapping_mul(0xd6e8_feb8_6659_fd93));
        (hash >> (64 - Self::BITS)) as usize
    }

    /// It may be free, or another flow's.
    #[inline(always)]
    pub fn at(&self, position: usize) -> &HotLine {
        &self.lines[position % (1 << Self::BITS)]
    }

    /// The slot of the flow that has this line.
    #[inline(always)]
    pub fn slot(&self, position: usize) -> &Shared<u32> {
        &self.slots[position % (1 << Self::BITS)]
    }

    /// The line in use by the flow whose slot has `slot_line`.
    #[inline(always)]
    pub fn in_place_of<'a>(&'a self, slot_line: &'a HotLine) -> &'a HotLine {
        let (hosts, qpn) = slot_line.key();
        Some(self.at(Self::position(hosts, qpn))).filter(|line| line.holds(hosts, qpn)).unwrap_or(slot_line)
    }
}

/// A flow key's hash, as the index uses it. From the top: the line's number, the position in it, and the tag.
#[derive(Clone, Copy)]
pub struct IndexHash(pub u64);

impl IndexHash {
    /// A key may stand in either of two lines.
    #[inline(always)]
    pub fn line(self, choice: usize, settings: &Settings) -> u32 {
        let hash = if choice == 0 { self.0 } else { self.0.rotate_left(32).wrapping_mul(settings.seed[2]) };
        (hash >> (settings.index_shift & 63)) as u32
    }

    /// The entry of a line to try at this attempt.
    #[inline(always)]
    pub fn position(self, attempt: usize) -> usize {
        ((self.0 >> 40) as usize + attempt) % INDEX_LINE
    }

    /// Never 0, which is a free entry.
    #[inline(always)]
    pub fn tag(self) -> u32 {
        ((self.0 >> 8) as u32 | (SLOT_MASK + 1)) & !SLOT_MASK
    }

    #[inline(always)]
    pub fn slot_of(self, entry: u32) -> Option<u32> {
        Some(entry ^ self.tag()).filter(|&slot| slot <= SLOT_MASK)
    }
}

/// Fixed when the probe is loaded, so that the verifier removes the code of whatever is off.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Settings {
    /// Odd, random numbers.
    pub seed: [u64; 4],
    pub rules: Rules,
    pub slots: u32,
    /// The index has so many lines that a hash shifted right by this names one.
    pub index_shift: u32,
    pub ring_bytes: u32,
    /// A power of two.
    pub windows: u32,
    /// Drop frames once they are counted.
    pub consume: u8,
    pub record: u8,
    /// Frames come from a file, and [`Control`] describes each.
    pub replaying: u8,
    /// Act as if no header were in the first buffer, as on ConnectX at jumbo MTU.
    pub always_copy: u8,
    /// One of the last three is on. The plain live probe tests only this.
    pub is_special: u8,
    /// The CPU keeps stores in order, so a plain one can release a lock.
    pub ordered_stores: u8,
    pub padding: [u8; 2],
}

/// A page that both sides map. Either may write it while the other reads.
#[derive(FromBytes)]
#[repr(C)]
pub struct Control {
    /// What turns the kernel's monotonic clock into nanoseconds since 1970.
    pub clock_offset: Shared<u64>,
    /// The two fields of a [`CoarseClock`].
    pub coarse_clock: [Shared<u64>; 2],
    /// In replay: the frame's time, number, link, length and interface.
    pub time: Shared<u64>,
    pub frame: Shared<u64>,
    pub link: Shared<u32>,
    pub frame_len: Shared<u32>,
    pub interface: Shared<u32>,
    /// Keeps what the probe writes off the cache line that it only reads.
    padding: [Shared<u32>; 3],

    /// Held to add a flow or remove one.
    pub table_lock: Shared<u32>,
    /// Slots from here on have never been used.
    pub unused_slot: Shared<u32>,
    /// One more than the first slot of the free list; 0 if that is empty.
    pub free_slot: Shared<u32>,
    pub signals_dropped: Shared<u64>,
    /// The result of [`Command::READ_JIFFIES`].
    pub jiffies: Shared<u64>,
}

impl Control {
    #[inline(always)]
    pub fn coarse_clock(&self) -> CoarseClock {
        CoarseClock { origin_ns: self.coarse_clock[0].get(), tick_ns: self.coarse_clock[1].get() }
    }
}

/// A slot as the probe keeps it.
#[derive(FromBytes)]
#[repr(C)]
pub struct LockedSlot {
    /// Odd while it is held, and different after each use, so that a reader can tell that it was.
    pub lock: Shared<u32>,
    /// Not 0 if `contended` has grown since the lock's holder last looked.
    pub has_contended: Shared<u32>,
    /// The packets, bytes and messages that found the lock held for too long.
    pub contended: [Shared<u64>; 3],
    /// Only the CPU that holds `lock` may make a reference to it.
    pub slot: UnsafeCell<Slot>,
}

/// Userspace runs the program `rocemon_command` on one of these, to change a slot under its lock.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Command {
    pub action: u32,
    pub slot: u32,
    /// [`Command::EVICT`] does nothing unless the flow has had exactly this many.
    pub frames: u64,
}

impl Command {
    pub const EVICT: u32 = 0;
    pub const RESET: u32 = 1;
    /// Copies the slot to the spare one after the last, for a reader that a busy flow keeps overtaking.
    pub const COPY: u32 = 2;
    /// Userspace cannot read the jiffies itself.
    pub const READ_JIFFIES: u32 = 3;
    /// The program's result when it has done as asked.
    pub const DONE: u32 = 2;

    #[inline(always)]
    pub fn from_bytes(bytes: &[u8; size_of::<Self>()]) -> Self {
        zerocopy::transmute!(*bytes)
    }
}

/// The first word of each record on the ring buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct RecordKind(pub u32);

impl RecordKind {
    pub const SIGNAL: Self = Self(1);
    pub const SETUP: Self = Self(2);
    pub const HEADERS: Self = Self(3);
    pub const WINDOW: Self = Self(4);
    pub const COPY: Self = Self(5);
    pub const DROPPED: Self = Self(6);
}

/// A packet that is not sequenced, but shows where packets are lost: a further tap's [`RecordKind::COPY`] that is its
/// first or follows a gap, or one that a switch has [`RecordKind::DROPPED`].
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Sighting {
    pub kind: RecordKind,
    /// Of a copy: the PSN that its tap should have delivered next.
    pub expected: Psn,
    pub time: u64,
    pub packet: Headers,
}

/// PSNs have left a flow's window without having come, at the packet of `signal`.
#[derive(Clone, Copy, FromZeros, IntoBytes, Immutable)]
#[repr(C)]
pub struct Expired {
    pub window: WindowCopy,
    pub signal: Signal,
}

/// How many reorder windows a table of so many slots has.
pub fn window_count(slots: u32) -> u32 {
    (slots / 4).clamp(256, 1 << 16).next_power_of_two()
}

/// Precedes the bytes of a set-up message.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SetupHeader {
    pub kind: RecordKind,
    /// 1 for TCP, 0 for a CM datagram.
    pub is_tcp: u16,
    pub len: u16,
    pub time: u64,
    pub frame: u64,
    pub packet: Headers,
}

impl SetupHeader {
    pub fn is_tcp(&self) -> bool {
        self.is_tcp != 0
    }
}
