//! What the probe and the program that loads it agree on.

mod lines;
mod stored;

pub use lines::{BUCKET_CHOICES, Choice, bucket_count, direct_line, line_count, place_of_tag};
pub use stored::{
    Addressing, Contended, MAPPED_ITEMS, PAGE, SharedAddressing, Spill, StoredSlot, addressing_count,
};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::Shared;
use crate::flow::{CoarseClock, Signal, WindowCopy};
use crate::tap::Rules;
use crate::wire::{Headers, Psn};

/// Fixed when the probe is loaded, so that the verifier removes the code of whatever is off.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Settings {
    /// Odd, random numbers.
    pub seed: [u64; 4],
    pub rules: Rules,
    pub slots: u32,
    pub buckets: u32,
    pub ring_bytes: u32,
    /// Both are powers of two.
    pub windows: u32,
    pub addressings: u32,
    /// What the XDP programs return: [`Settings::consume`], worked out.
    pub xdp_verdict: u32,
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
    /// No flow has needed more of its [`BUCKET_CHOICES`] than this.
    pub choices_used: Shared<u32>,
    /// Keeps what the probe often writes off the cache line that it mostly reads.
    padding: [Shared<u32>; 2],

    /// Held to add a flow. Removing one does not need it, so that a stopped process keeps no flow from being added.
    pub table_lock: Shared<u32>,
    /// Slots from here on have never been used.
    pub unused_slot: Shared<u32>,
    /// One more than the first slot of a list, or 0. Evictions add to the second list, and the holder of the lock takes
    /// that over whole when the first is empty.
    pub free_slot: Shared<u32>,
    pub evicted_slot: Shared<u32>,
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

/// Userspace runs the program `rocemon_command` on one of these, to change a slot under its lock.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Command {
    pub action: u32,
    pub slot: u32,
    /// [`Command::EVICT`] does nothing unless the flow has had exactly this many. For [`Command::SAMPLE_STORAGE`] it is the credit.
    pub frames: u64,
}

impl Command {
    pub const EVICT: u32 = 0;
    pub const RESET: u32 = 1;
    /// Leaves the slot's generation and state in `COMMAND_SLOT`, for a reader that a busy flow keeps overtaking.
    pub const COPY: u32 = 2;
    /// Userspace cannot read the jiffies itself.
    pub const READ_JIFFIES: u32 = 3;
    pub const SAMPLE_STORAGE: u32 = 4;
    /// Tells a flow that its tap is a thin mirror, and that it is so no more.
    pub const THIN: u32 = 5;
    pub const WHOLE: u32 = 6;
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
    pub const NEIGHBOUR: Self = Self(7);
    pub const STORAGE: Self = Self(8);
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
