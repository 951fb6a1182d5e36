//! A flow's slot. Its first three cache lines hold all that an ordinary packet touches.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::duplicates::Recent;
use super::gaps::Gaps;
use super::reads::LastRead;
use super::switchml::SwitchMl;
use super::{Profile, Role, Run};
use crate::wire::{Address, FlowKey, Headers, Mac, Mirror, Opcode, OpcodeInfo, Psn, Vlan};

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Slot {
    pub key: FlowKey,
    /// Odd while the probe changes the slot, and different after each change.
    pub lock: u32,
    /// Odd while the slot holds a flow, and different for each flow it holds.
    pub generation: u32,
    pub flow: FlowState,
    pub origin: Origin,
    /// What found the slot locked for too long, and was added here without the lock.
    pub contended_packets: u64,
    pub contended_bytes: u64,
    pub contended_messages: u64,
    /// By role: `contended_packets` as of the last PSN jump that they explained.
    pub(super) contention_seen: [u64; 2],
    /// Links the free slots.
    pub next_free: u32,
    padding: u32,
}

const _: () = assert!(size_of::<Slot>() == 7 * 64);

impl Slot {
    #[inline(always)]
    pub fn is_used(&self) -> bool {
        self.generation & 1 == 1
    }

    /// Gives a free slot to the flow of `packet`.
    #[inline(always)]
    pub fn claim(&mut self, packet: &Headers, now: u64) {
        self.key = packet.key;
        self.generation = self.generation.wrapping_add(1) | 1;
        self.origin = Origin::of(packet, now);
    }

    /// Leaves the slot as [`Slot::claim`] expects it.
    #[inline(always)]
    pub fn release(&mut self) {
        self.generation = self.generation.wrapping_add(1);
        // No packet has this key, since none has so expected a tenant.
        self.key = zerocopy::transmute!([u64::MAX; 5]);
        self.flow = FlowState::new_zeroed();
        (self.contended_packets, self.contended_bytes, self.contended_messages) = (0, 0, 0);
        self.contention_seen = [0; 2];
    }

    /// Every frame it has taken, duplicates included.
    #[inline(always)]
    pub fn frames(&self) -> u64 {
        self.flow.packets + self.flow.duplicates + self.contended_packets
    }
}

/// Where and when a flow's first packet was seen.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Origin {
    pub first_seen: u64,
    mirror_source: Address,
    pub interface: u32,
    mirror_session: u16,
    pub vlan: Vlan,
    pub pkey: u16,
    pub mac: Mac,
}

impl Origin {
    #[inline(always)]
    pub fn of(packet: &Headers, now: u64) -> Self {
        Self {
            first_seen: now,
            mirror_source: if packet.mirror.kind == Mirror::NONE {
                Address::default()
            } else {
                packet.mirror.source
            },
            interface: packet.interface,
            mirror_session: if packet.mirror.kind >= Mirror::SESSION {
                packet.mirror.session
            } else {
                u16::MAX
            },
            vlan: packet.vlan,
            pkey: packet.pkey,
            mac: packet.mac(),
        }
    }

    pub fn mirror_source(&self) -> Option<Address> {
        Some(self.mirror_source).filter(|&source| source != Address::default())
    }

    pub fn mirror_session(&self) -> Option<u16> {
        Some(self.mirror_session).filter(|&session| session != u16::MAX)
    }
}

/// The packet that a PSN space expects next, as one word, so that one comparison admits an ordinary packet: the
/// next new PSN, the kind of message that is open, and a bit that lets packets through at all.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub(super) struct Expected(u32);

impl Expected {
    const UNLOCKED: u32 = 1 << 31;

    #[inline(always)]
    pub fn before(psn: Psn, info: OpcodeInfo) -> Self {
        Self(psn.get() | info.open_before() << 24 | Self::UNLOCKED)
    }

    #[inline(always)]
    pub fn after(expected: Psn, info: OpcodeInfo) -> Self {
        Self(expected.get() | info.open_after() << 24 | Self::UNLOCKED)
    }

    /// With no message open, and locked.
    #[inline(always)]
    pub fn at(expected: Psn) -> Self {
        Self(expected.get())
    }

    #[inline(always)]
    pub fn expected(self) -> Psn {
        Psn::new(self.0)
    }

    #[inline(always)]
    pub fn open_message(self) -> u32 {
        self.0 >> 24 & 0x7f
    }

    /// Sends the next packet down the slow path, whatever it is.
    #[inline(always)]
    pub fn lock(&mut self) {
        self.0 &= !Self::UNLOCKED;
    }
}

/// Bits of [`FlowState::flags`].
pub(super) mod flag {
    pub const REQUESTS_SEEN: u16 = 1;
    pub const RESPONSES_SEEN: u16 = 1 << 1;
    /// The last request was a READ, and how many PSNs it takes depends on a path MTU that is not known.
    pub const READ_UNSURE: u16 = 1 << 2;
    /// A packet that could not be sequenced may have taken PSNs.
    pub const UNSEQUENCED: u16 = 1 << 3;
    /// The UC message in progress lacks a packet.
    pub const INCOMPLETE_MESSAGE: u16 = 1 << 4;
    /// READs so large that an ordinary rewind looks like a new connection.
    pub const HUGE_READS: u16 = 1 << 5;
    pub const CARRIES_DATA: u16 = 1 << 6;
    pub const AFTER_GAP: u16 = 1 << 7;
}

/// Arrays of two are indexed by [`Role`].
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct FlowState {
    pub packets: u64,
    pub bytes: u64,

    /// Payload bytes seen for the first time.
    pub goodput: u64,
    pub messages: u64,
    /// By the coarse clock. Datagrams count as requests and CNPs as responses.
    pub last_seen: [u64; 2],
    pub(super) expected: [Expected; 2],
    pub(super) next_sample: [Psn; 2],
    /// The highest PSN that this flow has answered.
    pub(super) acked: Psn,
    pub(super) msn: Psn,
    /// Twice the largest payload, plus one if it was a First or Middle packet's and so is the path MTU.
    pub(super) largest: u32,
    /// The low half of `goodput` when the last request message ended.
    pub(super) message_began: u32,

    pub(super) recent: Recent,
    pub congestion_marks: u64,
    pub(super) switchml: SwitchMl,
    pub(super) flags: u16,
    /// Changes when the judge declares a new connection, so that it knows signals from before.
    pub epoch: u8,
    /// The path MTU is at least 256 shifted left by this.
    pub(super) mtu_floor: u8,
    pub(super) samples_taken: [u8; 2],
    padding: [u8; 2],

    pub duplicates: u64,
    pub cnps: u64,
    pub profile: Profile,
    pub(super) runs: [Run; 2],
    pub(super) gaps: [Gaps; 2],
    pub(super) last_read: LastRead,
    pub(super) first_request: Psn,
    /// The first PSN with the `largest` payload.
    pub(super) largest_since: Psn,
    pub source_port: u16,
    pub tos: u8,
    /// Of the latest packet that shows the transport.
    pub opcode: Opcode,
}

impl FlowState {
    #[inline(always)]
    pub(super) fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    /// The time of its latest packet.
    #[inline(always)]
    pub fn last_seen(&self) -> u64 {
        self.last_seen[0].max(self.last_seen[1])
    }

    /// Its requests have had no gap from this PSN on.
    pub fn end_of_latest_gap(&self) -> Psn {
        self.gaps[Role::Request as usize].latest_end()
    }

    /// The next new PSN of its requests, if it has sent any.
    pub fn next_request(&self) -> Option<Psn> {
        self.has(flag::REQUESTS_SEEN).then(|| self.expected[Role::Request as usize].expected())
    }

    pub fn first_request(&self) -> Option<Psn> {
        self.has(flag::REQUESTS_SEEN).then_some(self.first_request)
    }

    /// The highest PSN that it has answered, if any.
    pub fn acked(&self) -> Option<Psn> {
        self.has(flag::RESPONSES_SEEN).then_some(self.acked)
    }

    /// The run that has not been closed yet; it may have no packets.
    pub fn open_run(&self, role: Role) -> Run {
        self.runs[role as usize]
    }

    pub fn carries_data(&self) -> bool {
        self.has(flag::CARRIES_DATA)
    }

    /// The largest payload so far, and the first PSN that had it.
    pub fn largest_payload(&self) -> (u32, Psn) {
        (self.largest / 2, self.largest_since)
    }

    /// Drops all that is known about sequence, and keeps the counts.
    #[inline(always)]
    pub(super) fn restart(&mut self) {
        self.flags &= flag::CARRIES_DATA;
        self.expected = [Expected::at(Psn::new(0)); 2];
        (self.largest, self.mtu_floor, self.samples_taken) = (0, 0, [0; 2]);
        self.gaps.iter_mut().for_each(Gaps::clear);
        (self.runs[0].packets, self.runs[1].packets) = (0, 0);
    }

    /// The judge has learnt that the QPN belongs to a new connection, whose first packets may have passed for a
    /// rewind.
    #[inline(always)]
    pub fn forget(&mut self) {
        let run = self.runs[Role::Request as usize];
        if run.packets != 0 {
            self.messages += u64::from(run.repeated_messages);
        }
        self.restart();
        self.epoch = self.epoch.wrapping_add(1);
    }
}
