//! A flow's slot: all that is known of it, as of the last packet on the slow path.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::duplicates::Recent;
use super::further_taps::FurtherTap;
use super::gaps::Gaps;
use super::hot::{Absorbed, state};
use super::reads::LastRead;
use super::storage::StorageState;
use super::switchml::SwitchMl;
use super::{CoarseClock, HotLine, LeftOut, Profile, Role, Run};
use crate::wire::{Address, FlowKey, Headers, Mac, Mirror, Opcode, OpcodeInfo, Psn, Vlan};

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Slot {
    /// Odd while the slot holds a flow, and different for each flow it holds.
    pub generation: u32,
    padding: u32,
    pub key: FlowKey,
    pub origin: Origin,
    pub flow: FlowState,
}

impl Slot {
    pub fn new(generation: u32, key: FlowKey, origin: Origin, flow: FlowState) -> Self {
        Self { generation, padding: 0, key, origin, flow }
    }

    #[inline(always)]
    pub fn is_used(&self) -> bool {
        self.generation & 1 == 1
    }

    /// Gives a free slot and its hot line to the flow of `packet`.
    #[inline(always)]
    pub fn claim(&mut self, line: &HotLine, packet: &Headers, seed: &[u64; 4], now: u64) {
        line.claim(packet.key.hosts(seed), packet.key.qpn().as_on_the_wire());
        self.key = packet.key;
        self.generation = self.generation.wrapping_add(1) | 1;
        self.origin = Origin::of(packet, now);
    }

    /// Leaves the slot as [`Slot::claim`] expects it.
    #[inline(always)]
    pub fn release(&mut self, line: &HotLine) {
        line.retire();
        self.generation = self.generation.wrapping_add(1);
        // No packet has this key, since none has so high a tenant.
        self.key = zerocopy::transmute!([u64::MAX; 5]);
        self.flow.zero();
    }

    /// Takes over what the fast path has seen. A reader does this to its copy.
    #[inline(always)]
    pub fn bring_up_to_date(&mut self, line: &HotLine, clock: CoarseClock) {
        self.flow.absorb(line, clock, self.flow.has(flag::OWNED));
    }

    /// Drops the sequence state, because the engine has learnt that the QPN belongs to a new connection.
    #[inline(always)]
    pub fn reset(&mut self, line: &HotLine, clock: CoarseClock) {
        line.stop_predicting();
        self.bring_up_to_date(line, clock);
        let flow = &mut self.flow;
        // The new connection's first packets may have passed for a retransmission.
        let run = flow.runs[Role::Request as usize];
        if run.packets != 0 {
            flow.messages += u64::from(run.repeated_messages);
        }
        flow.restart();
        (flow.flags, flow.epoch) = (flow.flags & !flag::OWNED, flow.epoch.wrapping_add(1));
    }

    /// Every frame it has taken, duplicates included.
    #[inline(always)]
    pub fn frames(&self) -> u64 {
        self.flow.packets + self.flow.duplicates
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
    /// The frame's destination MAC.
    pub next_hop: Mac,
    padding: [u8; 2],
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
            next_hop: packet.next_hop(),
            padding: [0; 2],
        }
    }

    pub fn mirror_source(&self) -> Option<Address> {
        Some(self.mirror_source).filter(|&source| source != Address::default())
    }

    pub fn mirror_session(&self) -> Option<u16> {
        Some(self.mirror_session).filter(|&session| session != u16::MAX)
    }
}

/// The packet that a flow expects next, as one word: the next new PSN, the kind of message that is open, and whether
/// the fast path may take it.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub(super) struct Expected(u32);

impl Expected {
    const PREDICTABLE: u32 = 1 << 31;

    /// After a packet with this opcode.
    #[inline(always)]
    pub fn after(psn: Psn, info: OpcodeInfo) -> Self {
        Self(psn.get() | info.state_after() << 24 | Self::PREDICTABLE)
    }

    /// With no message open, and not for the fast path.
    #[inline(always)]
    pub fn at(psn: Psn) -> Self {
        Self(psn.get())
    }

    /// As the hot line holds it.
    #[inline(always)]
    pub fn predicted(self) -> u32 {
        if self.0 & Self::PREDICTABLE == 0 { state::NOT_PREDICTED } else { self.0 & !Self::PREDICTABLE }
    }

    #[inline(always)]
    pub fn from_prediction(word: u32) -> Self {
        Self(word | Self::PREDICTABLE)
    }

    #[inline(always)]
    pub fn psn(self) -> Psn {
        Psn::new(self.0)
    }

    #[inline(always)]
    pub fn open_message(self) -> u32 {
        self.0 >> 24 & OpcodeInfo::OPEN_MESSAGE
    }

    #[inline(always)]
    pub fn follows_uc_write(self) -> bool {
        self.0 >> 24 & OpcodeInfo::UC_WRITE != 0
    }

    /// Undoes [`Expected::lock`].
    #[inline(always)]
    pub fn unlock_if(&mut self, condition: bool) {
        self.0 |= u32::from(condition) * Self::PREDICTABLE;
    }

    /// Sends the next packet down the slow path, whatever it is.
    #[inline(always)]
    pub fn lock(&mut self) {
        self.0 &= !Self::PREDICTABLE;
    }
}

/// Bits of [`FlowState::flags`].
pub(super) mod flag {
    pub const REQUESTS_SEEN: u32 = 1;
    pub const RESPONSES_SEEN: u32 = 1 << 1;
    /// The last request was a READ, and how many PSNs it takes depends on a path MTU that is not known.
    pub const READ_UNSURE: u32 = 1 << 2;
    /// A packet that could not be sequenced may have taken PSNs.
    pub const UNSEQUENCED: u32 = 1 << 3;
    /// The UC message in progress lacks a packet.
    pub const INCOMPLETE_MESSAGE: u32 = 1 << 4;
    /// READs so large that an ordinary go-back-N looks like a new connection.
    pub const HUGE_READS: u32 = 1 << 5;
    pub const AFTER_GAP: u32 = 1 << 6;
    /// The next message is to be sampled, or the current one is.
    pub const AWAITS_MESSAGE: u32 = 1 << 7;
    pub const IN_SAMPLED_MESSAGE: u32 = 1 << 8;
    /// Packets were counted without being sequenced, so the next jump in this role is the monitor's own doing.
    pub const CONTENDED_REQUESTS: u32 = 1 << 9;
    pub const CONTENDED_RESPONSES: u32 = 1 << 10;
    /// Each of these is followed by its bit for responses.
    pub const HAS_WINDOW: u32 = 1 << 11;
    pub const REORDERED: u32 = 1 << 13;
    pub const MSN_SEEN: u32 = 1 << 15;
    /// Its first SEND has been examined for storage; and the engine has recognised it as that.
    pub const SEND_SEEN: u32 = 1 << 22;
    pub const STORAGE: u32 = 1 << 23;
    /// Four bits count the Last packets that have skipped PSNs after their First, with no Middle packet since.
    pub const SKIP: u32 = 1 << 16;
    /// Since the last such skip.
    pub const MIDDLE_SEEN: u32 = 1 << 20;
    /// The open run has stopped inside a message.
    pub const IN_OLD_MESSAGE: u32 = 1 << 21;

    /// The bits from here on outlast a connection.
    pub const CARRIES_DATA: u32 = 1 << 24;
    /// Why packets do not fit their first buffer.
    pub const TRUNCATED: u32 = 1 << 25;
    pub const MULTI_BUFFER: u32 = 1 << 26;
    /// One CPU has had the flow for long enough to use the hot line; and it has written a prediction there.
    pub const CAN_PREDICT: u32 = 1 << 27;
    pub const OWNED: u32 = 1 << 28;
    /// Only while the state is packed.
    pub const HAS_RARE_STATE: u32 = 1 << 29;
    /// The engine has found that its tap is a thin mirror.
    pub const THIN: u32 = 1 << 30;
}

/// Arrays of two are indexed by [`Role`]. The order of the fields matters: see [`super::RareState`].
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct FlowState {
    pub packets: u64,
    pub bytes: u64,
    /// Payload bytes seen for the first time.
    pub goodput: u64,
    pub messages: u64,
    pub congestion_marks: u64,
    pub last_seen: [u64; 2],
    /// It wraps, so take differences.
    pub truncated: u32,

    pub(super) expected: [Expected; 2],
    /// The highest PSN that this flow has acknowledged.
    pub(super) acked: Psn,
    pub(super) msn: Psn,
    pub(super) next_sample: [Psn; 2],
    /// Twice the largest payload, plus one if it was a First or Middle packet's and so is the path MTU.
    pub(super) largest: u32,
    /// The first PSN with the `largest` payload.
    pub(super) largest_since: Psn,
    pub(super) first_request: Psn,
    /// The last two, the latest first.
    pub(super) ip_ids: [u16; 2],
    pub(super) absorbed: Absorbed,
    pub profile: Profile,

    pub(super) flags: u32,
    /// The CPU of the latest packet, and when the packets began to come there.
    pub(super) cpu: u16,
    pub(super) on_this_cpu_since: u16,
    pub source_port: u16,
    pub tos: u8,
    /// Of a recent packet that shows the transport.
    pub opcode: Opcode,
    /// Changes when the engine declares a new connection, so that it knows signals from before.
    pub epoch: u8,
    /// The path MTU is at least 256 shifted left by this. See [`FlowState::settle_read`] for the count.
    pub(super) mtu_floor: u8,
    pub(super) mtu_confirmations: u8,
    pub(super) network_header_len: u8,
    pub(super) samples_taken: [u8; 2],
    pub(super) reorder_depth: u16,
    /// See [`FlowState::count_late_packet`].
    pub(super) late_packets: u8,
    pub(super) late_since: u8,
    /// The DSCP of its requests, and that of the last on the slow path.
    pub(super) dscps: [u8; 2],

    /// The rare part begins inside this.
    pub(super) recent: Recent,
    pub duplicates: u64,
    pub cnps: u64,
    /// How many of `packets` were counted without being sequenced. It wraps.
    pub contended: u32,
    pub(super) last_read: LastRead,
    pub(super) further_taps: [FurtherTap; 2],
    pub left_out: LeftOut,
    pub(super) switchml: SwitchMl,
    pub(super) runs: [Run; 2],
    pub(super) gaps: [Gaps; 2],
    pub storage: StorageState,
}

impl FlowState {
    #[inline(always)]
    pub(super) fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    /// The time of its latest packet.
    #[inline(always)]
    pub fn last_seen(&self) -> u64 {
        self.last_seen[0].max(self.last_seen[1])
    }

    /// Its requests have had no gap from this PSN on.
    pub fn end_of_latest_gap(&self) -> Psn {
        if self.is_reordered(Role::Request) { self.expected[0].psn() } else { self.gaps[0].latest_end() }
    }

    /// The next new PSN of its requests, if it has sent any.
    pub fn next_request(&self) -> Option<Psn> {
        self.has(flag::REQUESTS_SEEN).then(|| self.expected[Role::Request as usize].psn())
    }

    pub fn first_request(&self) -> Option<Psn> {
        self.has(flag::REQUESTS_SEEN).then_some(self.first_request)
    }

    /// The highest PSN that it has acknowledged, if any.
    pub fn acked(&self) -> Option<Psn> {
        self.has(flag::RESPONSES_SEEN).then_some(self.acked)
    }

    /// The MSN of its latest ACK or READ response that had one: how many messages its host has taken whole.
    pub fn msn(&self) -> Option<Psn> {
        self.has(flag::MSN_SEEN).then_some(self.msn)
    }

    /// The run that has not been closed yet; it may have no packets.
    pub fn open_run(&self, role: Role) -> Run {
        self.runs[role as usize]
    }

    /// Whether its latest request is the First or a Middle packet of a SEND or a WRITE.
    #[inline(always)]
    pub fn has_open_message(&self) -> bool {
        self.has(flag::REQUESTS_SEEN) && self.expected[0].open_message() != 0
    }

    /// Of its latest packet. 0 over IPv6.
    pub fn ip_id(&self) -> u16 {
        u16::from_be(self.ip_ids[0])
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
        self.flags &= !(flag::CARRIES_DATA - 1);
        self.expected = [Expected::at(Psn::new(0)); 2];
        (self.largest, self.mtu_floor, self.mtu_confirmations, self.samples_taken) = (0, 0, 0, [0; 2]);
        (self.reorder_depth, self.late_packets) = (0, 0);
        self.gaps.iter_mut().for_each(Gaps::clear);
        self.storage = StorageState::new_zeroed();
        (self.runs[0].packets, self.runs[1].packets) = (0, 0);
    }
}
