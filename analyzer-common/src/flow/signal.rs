//! What [`super::slow_step`] tells the judge.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::probe::RecordKind;
use crate::wire::{Opcode, OpcodeInfo, Operation, Psn, Syndrome};

/// The two PSN spaces of a flow: its own requests, and its responses to the opposite flow's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, FromZeros, IntoBytes, Immutable)]
#[repr(u8)]
pub enum Role {
    Request,
    Response,
}

impl Role {
    /// Datagrams count as requests and CNPs as responses.
    #[inline(always)]
    pub fn of(info: OpcodeInfo) -> Self {
        if info.is_response() || info.is(Operation::Cnp) { Self::Response } else { Self::Request }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromZeros, IntoBytes, Immutable)]
#[repr(u8)]
pub enum Event {
    /// Nothing, apart from what [`Signal::closed`] and [`Signal::marks`] say.
    None,
    /// A packet to measure latency by. A flow's first request and first response are among them.
    Sample,
    /// The PSNs from `expected` up to `psn` were skipped.
    Gap,
    /// A run of packets behind `expected` starts at `psn`: a retransmission, or late packets.
    OldPsn,
    Nak,
    /// The opcode cannot follow the one before it.
    OpcodeSequenceError,
    /// From this packet on the flow counts as reordered, and its window takes over the gaps that are still open.
    Reordered,
    /// A truncated request with a DSCP of its own, as a switch leaves it that trims in place of dropping.
    Trimmed,
    /// An ACK for the same PSN as the one before.
    RepeatedAck,
    /// The First or the Last packet of a sampled message, if it is no other event.
    Timed,
    /// A Middle packet where there seemed to be none, if it is no other event.
    Middle,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Marks(u8);

impl Marks {
    pub const NONE: Self = Self(0);
    /// The QPN now belongs to a new connection.
    pub const RESTARTED: Self = Self(1);
    /// The packet falls in a range that the flow has skipped.
    pub const FILLS_GAP: Self = Self(1 << 1);
    /// It is the same as one of the flow's last few.
    pub const SUSPECTED_DUPLICATE: Self = Self(1 << 2);
    /// It lies ahead of the run it closes: a skip inside a retransmission, not another retransmission.
    pub const SKIPS_AHEAD: Self = Self(1 << 3);
    /// The packet before it made a gap too.
    pub const AFTER_GAP: Self = Self(1 << 4);
    /// The flow's first packet in this role.
    pub const FIRST: Self = Self(1 << 5);
    /// It is a retransmission of a packet that had come late.
    pub const WAS_LATE: Self = Self(1 << 6);
    /// It is too far back for the slot to know whether it [`Marks::FILLS_GAP`].
    pub const MAY_FILL_GAP: Self = Self(1 << 7);

    // These two are only for `Event::Gap`, and so share their bits with two that are only for `Event::OldPsn`.
    /// The packet before the gap was a First or a Middle.
    pub const IN_MESSAGE: Self = Self::SKIPS_AHEAD;
    /// On a gap [inside a message](Signal::may_be_of_middles): the flow has had no Middle packet since it last had
    /// such a gap. On another: it has learnt that its tap shows none.
    pub const NO_MIDDLES: Self = Self::WAS_LATE;

    #[inline(always)]
    pub fn has(self, mark: Self) -> bool {
        self.0 & mark.0 != 0
    }

    #[inline(always)]
    pub fn add(&mut self, mark: Self) {
        self.0 |= mark.0;
    }

    #[inline(always)]
    pub fn add_if(&mut self, condition: bool, mark: Self) {
        self.0 |= u8::from(condition) * mark.0;
    }
}

/// Consecutive packets behind the flow's highest PSN.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Run {
    pub start: Psn,
    /// The PSN after its last packet.
    pub end: Psn,
    /// 0 if there is no run.
    pub packets: u32,
    pub bytes: u32,
    /// Messages that ended in it and were not counted, having been seen before.
    pub repeated_messages: u32,
    /// Tells it from the flow's other runs.
    pub number: u16,
    /// Packets that fill no gap, and those among them that are [`Marks::SUSPECTED_DUPLICATE`]. Both stop at 255.
    pub repeats: u8,
    pub suspected_duplicates: u8,
}

#[derive(Clone, Copy, Debug, FromZeros, IntoBytes, Immutable)]
#[repr(C)]
pub struct Signal {
    pub kind: RecordKind,
    pub slot: u32,
    /// By the precise clock.
    pub time: u64,
    /// Since the flow's last packet in this role, which may have gone by the coarse clock.
    pub silence: u64,
    /// 0 when live.
    pub frame: u64,
    pub psn: Psn,
    /// The next new PSN before this packet.
    pub expected: Psn,
    /// How many PSNs the packet takes.
    pub span: u32,
    /// The run that this packet ends, by being its last or by not belonging to it.
    pub closed: Run,
    /// The number of the run that [`Event::OldPsn`] starts.
    pub run: u16,
    pub payload: u16,
    /// The slot's [`super::Slot::generation`].
    pub generation: u16,
    /// The flow's [`super::FlowState::epoch`].
    pub epoch: u8,
    pub event: Event,
    pub role: Role,
    pub marks: Marks,
    pub opcode: Opcode,
    pub syndrome: Syndrome,
}

impl Signal {
    /// False for what cannot start an episode, such as a plain sample.
    pub fn is_for_the_judge(&self) -> bool {
        self.closed.packets != 0
            || !matches!(
                self.event,
                Event::None | Event::Sample | Event::RepeatedAck | Event::Timed | Event::Middle
            )
    }

    /// Whether it is a gap that only Middle packets are sure to be missing from.
    pub fn may_be_of_middles(&self) -> bool {
        self.event == Event::Gap && self.marks.has(Marks::IN_MESSAGE) && self.opcode.info().is_last()
    }
}
