//! What the probe and the program that loads it agree on.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::flow::Signal;
use crate::tap::{Counters, Rules};
use crate::wire::Headers;

/// Entries in one line of the flow index, which is one cache line.
pub const INDEX_LINE: usize = 16;
/// The low bits of an index entry name a slot; the rest are a tag from the key's hash.
pub const SLOT_BITS: u32 = 22;

/// Fixed when the probe is loaded, so that the verifier removes the code of whatever is off.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Settings {
    /// Odd, random numbers.
    pub seed: [u64; 4],
    pub rules: Rules,
    pub slots: u32,
    pub index_lines: u32,
    pub ring_bytes: u32,
    /// Drop frames once they are counted.
    pub consume: u8,
    pub record: u8,
    /// Frames come from a file, and [`Control`] describes each.
    pub replaying: u8,
    /// Act as if no header were in the first buffer, as on ConnectX at jumbo MTU.
    pub always_copy: u8,
    /// The CPU keeps stores in order, so a plain one can release a lock.
    pub ordered_stores: u8,
    pub padding: [u8; 7],
}

/// A page that both sides map.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Control {
    /// The coarse clock, in nanoseconds since 1970. Userspace keeps it current.
    pub now: u64,
    /// What turns the kernel's monotonic clock into that time.
    pub clock_offset: u64,
    /// In replay: the frame's number, link, length and interface.
    pub frame: u64,
    pub link: u32,
    pub frame_len: u32,
    pub interface: u32,
    /// Keeps what the probe writes off the cache line that every packet reads.
    pub padding: [u32; 7],

    /// Held to add a flow or remove one.
    pub table_lock: u32,
    /// Slots from here on have never been used.
    pub unused_slot: u32,
    /// One more than the first slot of the free list; 0 if that is empty.
    pub free_slot: u32,
    pub padding_too: u32,
    pub signals_dropped: u64,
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
    pub const FORGET: u32 = 1;
    /// Copies the slot to the spare one after the last, for a reader that a busy flow keeps overtaking.
    pub const COPY: u32 = 2;
    /// The program's result when it has done as asked.
    pub const DONE: u32 = 2;

    #[inline(always)]
    pub fn from_bytes(bytes: &[u8; size_of::<Self>()]) -> Self {
        zerocopy::transmute!(*bytes)
    }
}

/// Precedes the bytes of a set-up message.
///
/// The ring's records are told apart by length: a signal is shorter than this, a header ring has its own exact
/// length, and a set-up record always has an odd one.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SetupHeader {
    pub time: u64,
    pub frame: u64,
    pub packet: Headers,
    /// 1 for TCP, 0 for a CM datagram.
    pub is_tcp: u32,
    pub len: u32,
}

impl SetupHeader {
    pub fn is_tcp(&self) -> bool {
        self.is_tcp != 0
    }
}

/// A power of two, so that a mask bounds an offset for the verifier.
pub const BUFFER: usize = 2048;

/// What each CPU keeps for itself.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Scratch {
    pub counters: Counters,
    pub packet: Headers,
    pub signal: Signal,
    /// For [`crate::wire::Bytes::hide_from_verifier`].
    pub verifier_barrier: u32,
    /// Where the frame holds the set-up message that `message` is for.
    pub message_at: u32,
    pub message: Message,
}

/// A set-up record as it goes on the ring. Before that, `bytes` may hold a copy of the frame's headers.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Message {
    pub header: SetupHeader,
    pub bytes: [u8; BUFFER + 8],
}
