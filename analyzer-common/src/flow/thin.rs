//! A flow as a thin mirror shows it.
//!
//! Where a switch leaves out Middle packets, a Last packet skips PSNs after its First. A flow learns that by itself: after
//! [`SKIPS_TO_LEARN`] skips with no Middle packet among them, a skip is no gap. One Middle packet undoes it.
//!
//! Only the engine sees that a tap shows no requests. It [tells](FlowState::set_thin) the flows of every thin mirror to
//! take fewer samples, since those go by PSNs, and the mirror shows few frames for each.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::hot::{leave, state};
use super::state::{Expected, flag};
use super::{Event, FlowState, HotLine, MIN_TIMEOUT_NS, Marks, Role, Signal};
use crate::wire::{OpcodeInfo, Psn};

/// A mirror that drops a tenth of its frames makes so many in a row less than once in ten million times.
pub const SKIPS_TO_LEARN: u32 = 8;
/// A gap of another shape speaks for a lossy mirror, and takes back so many skips.
pub const SKIPS_FOR_A_GAP: u32 = 2;
/// From so many on, skips are too likely to be Middle packets to be kept as gaps.
const LIKELY_SKIPS: u32 = 2;
/// Samples are this many PSNs apart, as a power of two: one in 256 frames, if only every 512th packet draws an ACK.
pub(super) const THIN_SAMPLE_SHIFT: u8 = 17;

/// The Middle packets that passed unseen.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct LeftOut {
    /// For the first time.
    pub new: u64,
    /// In retransmissions, from their first packet that the tap shows. It wraps.
    pub retransmitted: u32,
    /// In the latest message on the slow path.
    pub of_a_message: u32,
}

impl FlowState {
    #[inline(always)]
    fn skips(&self) -> u32 {
        self.flags / flag::SKIP % 16
    }

    #[inline(always)]
    fn set_skips(&mut self, skips: u32) {
        self.flags = self.flags & !(15 * flag::SKIP) | (skips * flag::SKIP);
    }

    /// Whether it has learnt that its tap leaves out Middle packets.
    #[inline(always)]
    pub fn lacks_middles(&self) -> bool {
        self.skips() >= SKIPS_TO_LEARN
    }

    /// Whether it has had a Middle packet since it last skipped any.
    pub fn has_middles(&self) -> bool {
        self.has(flag::MIDDLE_SEEN)
    }

    /// Its goodput, and the payload of the Middle packets that passed unseen.
    pub fn proven_goodput(&self) -> u64 {
        self.goodput + self.left_out.new * u64::from(self.path_mtu().unwrap_or(0))
    }

    /// The flow's next Middle packet is signalled, to show that the mirror is thin no more.
    #[inline(always)]
    pub fn set_thin(&mut self, line: &HotLine, is_thin: bool) {
        line.stop_predicting();
        self.flags = self.flags & !(flag::THIN | flag::MIDDLE_SEEN) | (u32::from(is_thin) * flag::THIN);
    }

    /// Takes any packet, after the sequence rules.
    #[inline(always)]
    pub(super) fn note_middle(&mut self, info: OpcodeInfo, signal: &mut Signal) {
        if !info.is_middle() || self.has(flag::MIDDLE_SEEN) {
            return;
        }
        if signal.event == Event::None && (self.left_out.of_a_message != 0 || self.has(flag::THIN)) {
            signal.event = Event::Middle;
        }
        self.set_skips(0);
        self.flags |= flag::MIDDLE_SEEN;
    }

    /// Takes a packet that lies past `awaited`. True if that is just what its mirror makes of a message.
    #[inline(always)]
    pub(super) fn passes_middles(
        &mut self,
        role: Role,
        awaited: Expected,
        info: OpcodeInfo,
        signal: &mut Signal,
    ) -> bool {
        let (skips, missing) = (self.skips(), signal.psn.since(signal.expected));
        let (is_open, has_learnt) = (awaited.open_message() != 0, self.lacks_middles());
        let is_skip = is_open && info.is_last();
        if !is_skip || skips < LIKELY_SKIPS {
            self.gaps[role as usize].remember(signal.expected, missing);
        }
        if !is_skip && !is_open && info.starts() && role == Role::Response {
            // Between two READs' responses the PSN skips the SENDs and WRITEs.
            return true;
        }
        signal.marks.add_if(is_open, Marks::IN_MESSAGE);
        if !is_skip {
            signal.marks.add_if(has_learnt, Marks::NO_MIDDLES);
            self.set_skips(skips.saturating_sub(SKIPS_FOR_A_GAP));
            return false;
        }
        self.left_out.new += u64::from(missing);
        self.left_out.of_a_message = missing;
        self.profile.pass_unseen(missing.wrapping_mul(self.largest / 2));
        if self.has(flag::MIDDLE_SEEN) {
            self.flags &= !flag::MIDDLE_SEEN;
        } else if !has_learnt {
            signal.marks.add(Marks::NO_MIDDLES);
            self.set_skips(skips + 1);
            // A young flow is sampled by its frames, of which it has too few to time its link.
            self.flags |= flag::AWAITS_MESSAGE;
        }
        has_learnt
    }

    /// Takes a packet with an old PSN, which may lie `past_run` PSNs past the open run. True if it goes on with that
    /// run's message.
    #[inline(always)]
    pub(super) fn retransmits_middles(
        &mut self,
        role: Role,
        info: OpcodeInfo,
        past_run: Option<u32>,
        silence: u64,
    ) -> bool {
        let was_in_message = match self.runs[role as usize].packets {
            0 => self.expected[role as usize].open_message() != 0,
            _ => self.has(flag::IN_OLD_MESSAGE),
        };
        self.flags = self.flags & !flag::IN_OLD_MESSAGE | (u32::from(!info.ends()) * flag::IN_OLD_MESSAGE);
        if !was_in_message || self.skips() < LIKELY_SKIPS {
            return false;
        }
        // Nothing shows how far a sender had come when it went back: to the end if it then waited, and else half-way
        // on average.
        let before_going_back = self.left_out.of_a_message >> u32::from(silence < MIN_TIMEOUT_NS);
        let unseen = past_run.unwrap_or(before_going_back);
        self.left_out.retransmitted = self.left_out.retransmitted.wrapping_add(unseen);
        past_run.is_some() && info.is_last()
    }

    /// The fast path notices a due sample only at [`THIN_SAMPLE_SHIFT`].
    #[inline(always)]
    fn may_skip_on_the_fast_path(&self) -> bool {
        let has_few_samples = self.sample_shift(Role::Request) == THIN_SAMPLE_SHIFT;
        self.lacks_middles() & !self.takes_any_path() & (has_few_samples | !self.has(flag::REQUESTS_SEEN))
    }

    /// A long READ request would pass for skipped Middle packets.
    #[inline(always)]
    pub(super) fn leave_for_middles(&self) -> u16 {
        let may_skip = self.may_skip_on_the_fast_path();
        (u16::from(!self.has(flag::MIDDLE_SEEN)) * leave::MIDDLE)
            | (u16::from(!may_skip) * leave::SKIP)
            | (u16::from(may_skip) * leave::LONG_READ)
    }

    /// The hot line has no room to count what it skips, so that is the PSNs that its `packets` do not account for.
    /// Call it before `request` and `response`, the line's words, are taken over.
    #[inline(always)]
    pub(super) fn absorb_skips(&mut self, [request, response]: [u32; 2], packets: u64, messages: u64) {
        if !self.may_skip_on_the_fast_path() {
            return;
        }
        let advance = |word: u32, unless: u32, from: Psn| {
            u64::from(Psn::new(word).since(from)) * u64::from(word & unless == 0)
        };
        let psns = advance(request, state::NOT_PREDICTED, self.expected[0].psn())
            + advance(response, state::NOT_PREDICTED | state::AFTER_ACK, self.acked);
        // Among ACKs, it is only known that a message shows two packets at most.
        let [is_open, was_open] = [Expected::from_prediction(request), self.expected[0]]
            .map(|it| u64::from(it.open_message() != 0));
        let most = if response & state::AFTER_ACK == 0 {
            packets
        } else {
            (2 * messages + is_open).saturating_sub(was_open)
        };
        self.left_out.new += psns.saturating_sub(packets.min(most));
    }
}
