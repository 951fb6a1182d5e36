//! Header prediction: the one cache line that says what a flow's next packet should look like, and counts those that do.
//!
//! The line is only a cache. The slow path begins by [absorbing](FlowState::absorb) it into the slot, and ends by
//! writing a new [prediction](FlowState::predict). In between, only the CPU that owns the flow writes to it, with no
//! lock: [`HotLine::path`] holds that CPU's number, so on any other CPU the prediction fails.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::slow_path::MAX_SAMPLE_SHIFT;
use super::state::{Expected, flag};
use super::{FlowState, Role};
use crate::Shared;
use crate::wire::{Headers, Path, Psn};

/// Other CPUs and userspace read it at any time.
#[derive(Default, FromBytes, IntoBytes)]
#[repr(C, align(64))]
pub struct HotLine {
    /// [`crate::wire::FlowKey::hosts`].
    pub(super) hosts: Shared<u64>,
    pub(super) qpn: Shared<u32>,
    /// [`crate::wire::Path::for_prediction`].
    pub(super) path: Shared<u32>,
    /// The next request's PSN, and above it the state that its opcode must fit.
    pub(super) request: Shared<u32>,
    /// The last response's PSN, likewise.
    pub(super) response: Shared<u32>,
    /// Five counters, so that a packet takes one addition. See [`count`].
    pub(super) counts: Shared<u64>,
    /// Bytes of headers from UDP on, and above them the packets that did not fit their first buffer.
    pub(super) overhead: Shared<u32>,
    /// The last two, the latest first.
    pub(super) ip_ids: [Shared<u16>; 2],
    /// By [`Role`], in ticks of the coarse clock.
    pub(super) last_seen: [Shared<u64>; 2],
    /// The low half of the last response's MSN.
    pub(super) msn: Shared<u16>,
    /// As [`FlowState::largest`].
    pub(super) largest: Shared<u16>,
    /// A packet that has any of these [`leave`] bits takes the slow path.
    pub(super) leave_on: Shared<u16>,
    /// Where a response's PSN crosses a multiple of two to this power, a sample is due.
    pub(super) response_shift: Shared<u8>,
    /// The path MTU, as a power of two.
    pub(super) mtu_shift: Shared<u8>,
}

const _: () = assert!(size_of::<HotLine>() == 64);

/// The fields of [`HotLine::counts`] and [`HotLine::overhead`].
pub(super) mod count {
    /// Packets count up from a value that sets this bit when the slow path is due, within 2,047 packets.
    pub const SLOW_PATH_DUE: u64 = 1 << 11;
    pub const MESSAGES_SHIFT: u32 = 12;
    pub const MARKS_SHIFT: u32 = 23;
    pub const PAYLOAD_SHIFT: u32 = 34;
    /// It wraps, unless the flow is storage and so takes the slow path more often.
    pub const SENDS_SHIFT: u32 = 58;
    pub const SHORT_SHIFT: u32 = 20;
}

/// The bits of [`HotLine::leave_on`].
pub(super) mod leave {
    /// Opcodes that are never predicted. It is always set.
    pub const OPCODE: u16 = 1;
    pub const REQUEST_START: u16 = 1 << 1;
    pub const REQUEST_END: u16 = 1 << 2;
    pub const RESPONSE_START: u16 = 1 << 3;
    /// The packet does not fit its first buffer, and it is not yet known whether that means truncation.
    pub const SHORT: u16 = 1 << 4;
    /// A READ of more than one packet, while the path MTU is unsure or the flow is young.
    pub const LONG_READ: u16 = 1 << 5;
    /// Every packet has it, so that a line can be made to predict nothing.
    pub const ANY: u16 = 1 << 6;
    /// In the place that it has in its byte of the BTH.
    pub const ACK_REQUEST: u16 = 1 << 7;
    /// A response with an MSN, while the flow has had none: the line holds only the low half of one.
    pub const MSN: u16 = 1 << 8;
    pub const SEND_START: u16 = 1 << 15;
    /// A Middle packet, while the flow has had none.
    pub const MIDDLE: u16 = 1 << 9;
    /// A Last packet that skips PSNs, unless the mirror is known to leave out Middle packets.
    pub const SKIP: u16 = 1 << 10;
}

/// States of [`HotLine::request`] and [`HotLine::response`], besides those of an open message.
pub(super) mod state {
    pub const AFTER_ACK: u32 = 0x20 << 24;
    /// No packet fits it.
    pub const NOT_PREDICTED: u32 = 0x40 << 24;
    /// The flow's window says which packets fit.
    pub const REORDERED: u32 = 0x80 << 24;
}

/// Larger payloads would overflow the counters.
const MAX_PREDICTED_SIZE: u32 = 2 * 8192 + 1;

/// Turns ticks of the coarse clock into nanoseconds since 1970. In replay the ticks are those already.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct CoarseClock {
    pub origin_ns: u64,
    pub tick_ns: u64,
}

impl CoarseClock {
    pub const EXACT: Self = Self { origin_ns: 0, tick_ns: 1 };

    #[inline(always)]
    fn time(self, ticks: u64) -> u64 {
        self.origin_ns.wrapping_add(ticks.wrapping_mul(self.tick_ns))
    }
}

/// The line's counters as they stood when they were last absorbed.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C, packed(4))]
pub(super) struct Absorbed {
    counts: u64,
    overhead: u32,
}

impl HotLine {
    /// Gives the line to a new flow. It predicts nothing yet.
    #[inline(always)]
    pub fn claim(&self, hosts: u64, qpn: u32) {
        self.stop_predicting();
        self.last_seen.iter().for_each(|time| time.set(0));
        self.counts.set(0);
        self.overhead.set(0);
        self.hosts.set(hosts);
        self.qpn.set(qpn);
    }

    /// Takes the line from its flow. It is not free yet, since the fast path may be in the middle of a packet.
    #[inline(always)]
    pub fn retire(&self) {
        self.stop_predicting();
        // No packet has this QPN, since the byte before it is masked.
        self.qpn.set(u32::MAX);
    }

    #[inline(always)]
    pub fn free(&self) {
        self.leave_on.set(0);
    }

    #[inline(always)]
    pub fn is_free(&self) -> bool {
        self.leave_on.get() == 0
    }

    #[inline(always)]
    pub fn key(&self) -> (u64, u32) {
        (self.hosts.get(), self.qpn.get())
    }

    #[inline(always)]
    pub fn holds(&self, hosts: u64, qpn: u32) -> bool {
        self.hosts.get() == hosts && self.qpn.get() == qpn
    }

    /// Any CPU may do this, since it writes only what the fast path does not.
    #[inline(always)]
    pub fn stop_predicting(&self) {
        self.leave_on.set(leave::ANY);
    }

    /// Makes a number that changes with each slow step of the slot into one that changes with each packet.
    pub fn version(&self, slow_steps: u32) -> u32 {
        slow_steps << 12 | self.packets()
    }

    /// It goes up by one with each packet on the fast path, and means nothing across a slow step.
    pub fn packets(&self) -> u32 {
        self.counts.get() as u32 & 0xfff
    }
}

impl FlowState {
    /// Takes over what the fast path has seen since the last call. Without `is_current` it takes only the counts: the
    /// flow has lost its owner, and the line's other fields are out of date. True if there were any packets.
    #[inline(always)]
    pub fn absorb(&mut self, line: &HotLine, clock: CoarseClock, is_current: bool) -> bool {
        let now = Absorbed { counts: line.counts.get(), overhead: line.overhead.get() };
        let before = core::mem::replace(&mut self.absorbed, now);
        let (counts, overhead) =
            (now.counts.wrapping_sub(before.counts), now.overhead.wrapping_sub(before.overhead));
        let field = |shift: u32| counts >> shift & 0x7ff;
        let (packets, messages, payload) =
            (field(0), field(count::MESSAGES_SHIFT), counts >> count::PAYLOAD_SHIFT & 0xff_ffff);
        let header_bytes =
            u64::from(overhead % (1 << count::SHORT_SHIFT)) + packets * u64::from(self.network_header_len);
        self.packets += packets;
        self.messages += messages;
        self.goodput += payload;
        self.bytes += payload + header_bytes;
        self.congestion_marks += field(count::MARKS_SHIFT);
        let sends = (counts >> count::SENDS_SHIFT) as u16 * u16::from(self.is_storage());
        self.storage.sends = self.storage.sends.wrapping_add(sends);
        if self.has(flag::TRUNCATED) {
            self.truncated = self.truncated.wrapping_add(overhead >> count::SHORT_SHIFT);
        }
        if packets == 0 || !is_current {
            return packets != 0;
        }

        self.ip_ids = [line.ip_ids[0].get(), line.ip_ids[1].get()];
        for role in 0..2 {
            let ticks = line.last_seen[role].get();
            if ticks != 0 {
                self.last_seen[role] = self.last_seen[role].max(clock.time(ticks));
            }
        }
        let (request, response) = (line.request.get(), line.response.get());
        self.absorb_skips([request, response], packets, messages);
        if request & state::NOT_PREDICTED == 0 && request & !state::REORDERED != self.expected[0].predicted()
        {
            self.expected[0] = Expected::from_prediction(request);
            self.switchml.take_in_order(self.expected[0], messages);
        }
        if response & state::NOT_PREDICTED == 0 {
            self.acked = Psn::new(response);
            let advance = line.msn.get().wrapping_sub(self.msn.get() as u16) as i16;
            self.msn = self.msn.plus(advance as u32);
            if response & state::AFTER_ACK == 0 {
                self.expected[1] =
                    Expected::from_prediction(response & !Psn::MASK | self.acked.plus(1).get());
            }
        }
        true
    }

    /// Writes what the next packet should look like, on the CPU that owns the flow. `packet` is the latest, and `ticks`
    /// its time by the coarse clock.
    #[inline(always)]
    pub(super) fn predict(&mut self, line: &HotLine, packet: &Headers, role: Role, ticks: u64, cpu: u32) {
        self.network_header_len = packet.network_header_len();
        let path = if self.takes_any_path() { Path::ANY } else { packet.path };
        line.path.set(path.for_prediction(packet.tos, self.network_header_len.into(), cpu));
        let request = if self.switchml.is_in_order(self.expected[0]) {
            self.expected[0].predicted()
        } else {
            state::NOT_PREDICTED
        };
        line.request.set(request | (u32::from(self.is_reordered(Role::Request)) * state::REORDERED));
        line.response.set(self.predicted_response());
        line.ip_ids[0].set(self.ip_ids[0]);
        line.ip_ids[1].set(self.ip_ids[1]);
        line.last_seen[role as usize].set(ticks);
        line.msn.set(self.msn.get() as u16);
        line.largest.set(self.largest.min(MAX_PREDICTED_SIZE) as u16);
        line.response_shift.set(self.sample_shift(Role::Response));
        line.mtu_shift.set(self.mtu_shifts().0 as u8);

        // The fast path knows only a mature flow's distance between samples, so a young one counts down to its next.
        let to_crossing = !self.expected[0].psn().get() & ((1 << self.sample_shift(Role::Request)) - 1);
        let is_counting_down = self.is_young() && request != state::NOT_PREDICTED;
        let to_sample = if is_counting_down { to_crossing.into() } else { u64::MAX };
        let to_sample = to_sample.min(self.packets_to_count_sends());
        let counts = count::SLOW_PATH_DUE - self.profile.packets_to_next(self.packets).min(to_sample);
        self.absorbed = Absorbed { counts, overhead: 0 };
        line.counts.set(counts);
        line.overhead.set(0);
        line.leave_on.set(self.leave_on());
    }

    #[inline(always)]
    fn is_young(&self) -> bool {
        self.sample_shift(Role::Request) < MAX_SAMPLE_SHIFT
    }

    #[inline(always)]
    fn predicted_response(&self) -> u32 {
        let next_read_response = self.expected[1].predicted();
        if !self.has(flag::RESPONSES_SEEN) {
            state::NOT_PREDICTED
        } else if self.expected[1].psn() != self.acked.plus(1) {
            self.acked.get() | state::AFTER_ACK
        } else {
            let reordered = u32::from(self.is_reordered(Role::Response)) * state::REORDERED;
            next_read_response & !Psn::MASK | self.acked.get() | reordered
        }
    }

    /// Arithmetic, because the verifier would follow every combination of branches.
    #[inline(always)]
    fn leave_on(&self) -> u16 {
        let when = |condition: bool, bits: u16| u16::from(condition) * bits;
        let (smallest_mtu, largest_mtu) = self.mtu_shifts();
        leave::OPCODE
            | self.leave_for_storage()
            | self.leave_for_middles()
            | when(
                self.is_sample_due(Role::Request, self.expected[0].psn()),
                leave::REQUEST_END | leave::ACK_REQUEST,
            )
            | when(self.is_sample_due(Role::Response, self.acked), leave::RESPONSE_START)
            | when(self.has(flag::AWAITS_MESSAGE), leave::REQUEST_START)
            | when(self.has(flag::IN_SAMPLED_MESSAGE), leave::REQUEST_END)
            | when(!self.has(flag::TRUNCATED | flag::MULTI_BUFFER), leave::SHORT)
            | when((smallest_mtu != largest_mtu) | self.is_young(), leave::LONG_READ)
            | when(!self.has(flag::MSN_SEEN), leave::MSN)
    }
}
