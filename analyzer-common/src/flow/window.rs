//! The reorder window: two bits for each of a flow's last 2,048 PSNs, which say whether it has come, and whether late.
//!
//! A slot remembers four gaps. A flow that has more at once gets a window from a bounded pool, so that its counts stay
//! exact. If its gaps keep filling by themselves, the flow is *reordered*, as spraying makes it. From then on its gaps
//! and late packets are no signals: the judge hears only of a PSN that comes twice, comes because it was asked for, or
//! leaves the window without having come.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::{Event, Role, Signal};
use crate::Shared;
use crate::probe::RecordKind;
use crate::wire::{Operation, Psn};

const PSNS: u32 = 2048;
const WORDS: usize = PSNS as usize / 64;
/// The window moves by this many PSNs at a time, as a power of two.
pub(super) const STEP_SHIFT: u8 = 9;
/// It always reaches this far behind the highest PSN.
pub const WINDOW_DEPTH: u32 = PSNS - (1 << STEP_SHIFT);

/// Written by the CPU that holds its flow's lock, or by the one that owns the flow's hot line.
#[derive(Default, FromBytes, IntoBytes)]
#[repr(C)]
pub struct Window {
    /// One more than the slot that has it; 0 if it is free.
    pub owner: Shared<u32>,
    highest: Shared<u32>,
    /// The fast path takes no packet that is later than this, so the slow path sees each new record.
    pub(super) depth: Shared<u32>,
    /// Nor one that crosses a multiple of two to this power.
    pub(super) step_shift: Shared<u32>,
    /// A loop keeps its position and its end here, so that the verifier does not follow each way they came about.
    verifier_barrier: [Shared<u32>; 2],
    padding: [Shared<u64>; 5],
    /// By PSN, round and round: those that have come, and those that came late.
    words: [[Shared<u64>; 2]; WORDS],
}

/// What a window says of a PSN.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Lookup(pub u32);

impl Lookup {
    /// It lies in the window, or behind it.
    pub(super) const INSIDE: u32 = 1;
    pub(super) const BEHIND: u32 = 1 << 1;
    pub(super) const SEEN: u32 = 1 << 2;
    pub(super) const WAS_LATE: u32 = 1 << 3;
    /// No PSN just before it is missing.
    pub(super) const FOLLOWS_NO_GAP: u32 = 1 << 4;
    /// It is in the [`AskedFor`] table.
    pub(super) const ASKED_FOR: u32 = 1 << 5;

    #[inline(always)]
    pub fn of(psn: Psn, window: Option<&Window>, asked_for: &AskedFor) -> Self {
        let bits = window.map_or(0, |window| window.look_up(psn));
        Self(bits | (u32::from(asked_for.holds(psn)) * Self::ASKED_FOR))
    }

    #[inline(always)]
    pub(super) fn has(self, bit: u32) -> bool {
        self.0 & bit != 0
    }
}

#[inline(always)]
fn start_of(highest: Psn) -> Psn {
    Psn::new(highest.get() >> STEP_SHIFT << STEP_SHIFT).minus(WINDOW_DEPTH)
}

impl Window {
    /// Where a flow's window lies in a pool of `size`, a power of two. Slots are handed out from 0 up, so two flows
    /// want the same window only when there are many.
    #[inline(always)]
    pub fn index(slot: u32, role: Role, size: u32) -> u32 {
        (slot + role as u32 * (size / 2)) & size.wrapping_sub(1)
    }

    /// Frees it, if it is this slot's.
    #[inline(always)]
    pub fn release(&self, slot: u32) {
        if self.owner.get() == slot + 1 {
            self.owner.set(0);
        }
    }

    #[inline(always)]
    pub(super) fn highest(&self) -> Psn {
        Psn::new(self.highest.get())
    }

    #[inline(always)]
    fn word(&self, psn: Psn) -> &[Shared<u64>; 2] {
        &self.words[psn.get() as usize / 64 % WORDS]
    }

    #[inline(always)]
    fn look_up(&self, psn: Psn) -> u32 {
        if psn.ahead_of(self.highest()) > 0 {
            return 0;
        } else if psn.ahead_of(start_of(self.highest())) < 0 {
            return Lookup::BEHIND;
        }
        let ([seen, late], bit) = (self.word(psn).each_ref().map(Shared::get), psn.get() % 64);
        Lookup::INSIDE
            | ((seen >> bit & 1) as u32 * Lookup::SEEN)
            | ((late >> bit & 1) as u32 * Lookup::WAS_LATE)
            | (u32::from((seen | u64::MAX << bit) == u64::MAX) * Lookup::FOLLOWS_NO_GAP)
    }

    /// Takes a PSN that lies in the window. False if it has come before.
    #[inline(always)]
    pub(super) fn take(&self, psn: Psn, is_late: bool) -> bool {
        let ([seen, late], bit) = (self.word(psn), 1 << (psn.get() % 64));
        if seen.get() & bit != 0 {
            return false;
        }
        seen.set(seen.get() | bit);
        if is_late {
            late.set(late.get() | bit);
        } else {
            self.highest.set(psn.get());
        }
        true
    }

    /// Empties it.
    #[inline(always)]
    pub(super) fn start(&self, highest: Psn) {
        self.highest.set(highest.get());
        self.words.as_flattened().iter().for_each(|word| word.set(0));
    }

    /// Notes that `len` PSNs have come, or have not, as far as they lie between the window's start and its highest.
    #[inline(always)]
    pub(super) fn mark(&self, from: Psn, len: u32, is_seen: bool) {
        let start = start_of(self.highest());
        let (offset, used) = (from.ahead_of(start), self.highest().since(start) as i32 + 1);
        let [position, last] = &self.verifier_barrier;
        position.set(offset.max(0) as u32);
        last.set(offset.saturating_add(len as i32).min(used).max(0) as u32);
        for _ in 0..WORDS {
            let (at, end) = (position.get(), last.get());
            if at >= end {
                break;
            }
            let count = (end - at).min(64 - at % 64);
            let (bits, [seen, _]) = (u64::MAX >> ((64 - count) % 64) << (at % 64), self.word(start.plus(at)));
            seen.set(seen.get() & !bits | (bits * u64::from(is_seen)));
            position.set(at + count);
        }
    }

    /// Moves it on so that `highest` is its highest PSN. True if a PSN leaves it that has not come.
    #[inline(always)]
    pub(super) fn slide(&self, highest: Psn) -> bool {
        let start = start_of(self.highest());
        let (words, mut all_seen) = (start_of(highest).since(start) / 64, u64::MAX);
        for word in 0..WORDS as u32 {
            if word >= words {
                break;
            }
            let [seen, late] = self.word(start.plus(word * 64));
            all_seen &= seen.get();
            seen.set(0);
            late.set(0);
        }
        self.highest.set(highest.get());
        all_seen != u64::MAX || words > WORDS as u32
    }

    #[inline(always)]
    pub(super) fn must_slide_for(&self, highest: Psn) -> bool {
        start_of(highest) != start_of(self.highest())
    }

    /// `None` unless it is this slot's.
    pub fn copy(&self, slot: u32) -> Option<WindowCopy> {
        let mut copy = WindowCopy::new_zeroed();
        self.copy_to(&mut copy);
        (self.owner.get() == slot + 1).then_some(copy)
    }

    /// The copy's PSNs end with the highest.
    #[inline(always)]
    pub(super) fn copy_to(&self, copy: &mut WindowCopy) {
        (copy.kind, copy.start, copy.end) =
            (RecordKind::WINDOW, start_of(self.highest()), self.highest().plus(1));
        copy.seen.iter_mut().zip(&self.words).for_each(|(word, [seen, _])| *word = seen.get());
    }

    #[inline(always)]
    pub(super) fn start_for(highest: Psn) -> Psn {
        start_of(highest)
    }
}

/// Which PSNs of a flow's requests have come. On the ring, it tells of those that have just left the window.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct WindowCopy {
    kind: RecordKind,
    pub start: Psn,
    pub end: Psn,
    padding: u32,
    seen: [u64; WORDS],
}

impl WindowCopy {
    /// The first PSN and the length of each gap, in order.
    pub fn gaps(&self) -> impl Iterator<Item = (Psn, u32)> {
        let has_come = |offset: u32| {
            let psn = self.start.plus(offset).get();
            self.seen[psn as usize / 64 % WORDS] >> (psn % 64) & 1 == 1
        };
        let (len, mut at) = (self.end.since(self.start), 0);
        core::iter::from_fn(move || {
            let first = (at..len).find(|&offset| offset >= PSNS || !has_come(offset))?;
            at = (first..len.min(PSNS)).find(|&offset| has_come(offset)).unwrap_or(len);
            Some((self.start.plus(first), at - first))
        })
    }
}

/// The PSNs that receivers have lately asked for, by a NAK or by issuing a READ again. A late packet with one of them is
/// a signal. The table is shared by all flows, since the probe does not know which flow a NAK is meant for.
#[derive(FromBytes)]
#[repr(transparent)]
pub struct AskedFor([Shared<u32>; 1024]);

impl AskedFor {
    #[inline(always)]
    fn entry(&self, psn: Psn) -> &Shared<u32> {
        &self.0[psn.get() as usize % 1024]
    }

    #[inline(always)]
    pub fn note(&self, signal: &Signal) {
        if signal.event == Event::Nak
            || signal.event == Event::OldPsn && signal.opcode.info().is(Operation::Read)
        {
            self.entry(signal.psn).set(!signal.psn.get());
        }
    }

    #[inline(always)]
    pub(super) fn holds(&self, psn: Psn) -> bool {
        self.entry(psn).get() == !psn.get()
    }
}
