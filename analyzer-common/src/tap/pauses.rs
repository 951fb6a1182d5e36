//! Pause frames (802.3x and PFC, 802.1Qbb) by their sender, and how long a sender has held its link paused.
//!
//! A pause lasts until its sender's next frame for that priority replaces it, or until its quanta have passed. A quantum
//! is the time of 512 bits on the paused link, whose speed no frame states.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::wire::Mac;

/// The longest pause, 65,535 quanta, lasts less than this from 10 Gb/s up.
const MAX_PAUSE_NS: u64 = 4_000_000;
/// No link that carries RoCE is slower.
const SLOWEST_GBPS: u64 = 10;
const QUANTUM_BITS: u64 = 512;
/// PFC watchdogs act after about this long.
pub const STORM_NS: u64 = 200_000_000;
/// The index of a pause of the whole link, after the eight priorities.
pub const WHOLE_LINK: usize = 8;

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PauseSender {
    /// The MAC's bytes, then two of 0xff; 0 in an unused entry.
    pub(super) sender: u64,
    /// Pauses and resumes for each priority, then for the whole link.
    pub counts: [[u64; 2]; WHOLE_LINK + 1],
    /// Up to its latest frame. [`PauseSender::paused`] adds what has run out since.
    pub counted: Paused,
    pub latest_frame: u64,
    /// By the index of `counts`: the quanta that were left after that frame, on the slowest link.
    quanta_left: [u16; WHOLE_LINK + 1],
    padding: [u16; 3],
    current: Hold,
    /// The latest hold that has lasted for [`STORM_NS`].
    pub long_hold: Hold,
}

/// For how long a sender has held any priority paused. No field ever goes down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Paused {
    /// From each pause to the sender's next frame, if that came before the pause would have run out on the slowest link.
    pub held_ns: u64,
    /// The quanta of those pauses. On a faster link they may have run out sooner.
    pub held_quanta: u64,
    /// The quanta of the pauses that ran out by themselves.
    pub expired_quanta: u64,
}

impl Paused {
    /// On a link of this speed. It is exact for a difference of two readings between which the sender either renewed
    /// all its pauses in time or none, and otherwise too high.
    pub fn nanoseconds_at(self, gbps: u64) -> u64 {
        let time_of = |quanta: u64| quanta.saturating_mul(QUANTUM_BITS) / gbps.max(1);
        self.held_ns.min(time_of(self.held_quanta)).saturating_add(time_of(self.expired_quanta))
    }
}

/// A chain of pause frames, each sent before the last could run out, with no resume among them.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Hold {
    pub since: u64,
    pub until: u64,
    /// A bit for each index of [`PauseSender::counts`].
    pub priorities: u64,
}

/// With no branch, as the verifier would follow each way through nine of them.
#[inline(always)]
fn excess(value: u64, over: u64) -> u64 {
    let difference = value.wrapping_sub(over);
    difference * (!difference >> 63)
}

impl PauseSender {
    pub fn sender(&self) -> Option<Mac> {
        let [mac @ .., used, _] = self.sender.to_ne_bytes();
        (used != 0).then_some(Mac(mac))
    }

    /// A hold that is going on counts up to its latest frame, which is less than 4 ms ago.
    pub fn paused(&self, now: u64) -> Paused {
        let mut later = *self;
        later.pass_time(now);
        Paused { expired_quanta: later.counted.expired_quanta, ..self.counted }
    }

    /// Counts the time since its last frame. Call it first for each frame.
    #[inline(always)]
    pub(super) fn pass_time(&mut self, now: u64) {
        let elapsed = now.saturating_sub(core::mem::replace(&mut self.latest_frame, now));
        let (passed, mut longest) = (elapsed.min(MAX_PAUSE_NS) * SLOWEST_GBPS / QUANTUM_BITS, 0);
        for left in &mut self.quanta_left {
            longest += excess((*left).into(), longest);
            *left = excess((*left).into(), passed) as u16;
        }
        if passed < longest {
            self.counted.held_ns += elapsed;
            self.counted.held_quanta += longest;
        } else {
            self.counted.expired_quanta += longest;
        }
    }

    /// Takes a frame's word on one priority: `is_named` is 1 if it has one. Returns the bits for paused and resumed.
    /// It is all arithmetic, because the verifier would follow 3^8 ways through branches.
    #[inline(always)]
    pub(super) fn count(&mut self, index: usize, is_named: u64, [high, low]: [u8; 2]) -> [u64; 2] {
        let is_resume = (usize::from(high | low).wrapping_sub(1) >> 63) as u64;
        let [paused, resumed] = [is_named & !is_resume, is_named & is_resume];
        self.counts[index][0] += paused;
        self.counts[index][1] += resumed;
        let left = &mut self.quanta_left[index];
        *left ^= (*left ^ u16::from_be_bytes([high, low])) * is_named as u16;
        [paused << index, resumed << index]
    }

    #[inline(always)]
    pub(super) fn follow_hold(&mut self, [paused, resumed]: [u64; 2], now: u64) {
        let hold = &mut self.current;
        hold.priorities &= !resumed;
        if hold.priorities == 0 || now.wrapping_sub(hold.until) > MAX_PAUSE_NS {
            *hold = Hold { since: now, until: now, priorities: paused };
        } else if hold.priorities & paused != 0 {
            hold.until = now;
        }
        if hold.until - hold.since >= STORM_NS {
            self.long_hold = *hold;
        }
    }
}

#[cfg(test)]
mod tests {
    use zerocopy::FromZeros;

    use super::*;

    /// Each frame is given as its microsecond, its priority and its quanta.
    fn sender(frames: impl IntoIterator<Item = (u64, usize, u16)>) -> PauseSender {
        let mut sender = PauseSender::new_zeroed();
        for (micros, priority, quanta) in frames {
            sender.pass_time(micros * 1000);
            sender.count(priority, 1, quanta.to_be_bytes());
        }
        sender
    }

    #[test]
    fn a_hold_counts_while_it_goes_on() {
        let paused = sender((0..=100).map(|frame| (300 * frame, 3, u16::MAX))).paused(30_100_000);
        assert_eq!((paused.held_ns, paused.expired_quanta), (30_000_000, 0));
        assert_eq!(paused.nanoseconds_at(100), 30_000_000);
    }

    #[test]
    fn pauses_that_run_out_count_by_their_quanta_and_the_last_only_once_it_must_have() {
        // 1,000 quanta last 51.2 us at 10 Gb/s.
        let sender = sender((0..10).map(|frame| (100 * frame, WHOLE_LINK, 1000)));
        assert_eq!(sender.paused(950_000), Paused { expired_quanta: 9000, ..Paused::default() });
        assert_eq!(sender.paused(960_000).nanoseconds_at(100), 51_200);
    }

    #[test]
    fn a_fast_link_is_not_held_between_pauses_that_would_hold_a_slow_one() {
        let paused = sender((0..=10).map(|frame| (1000 * frame, 3, 62_500))).paused(10_000_000);
        assert_eq!([25, 400].map(|gbps| paused.nanoseconds_at(gbps)), [10_000_000, 800_000]);
    }

    #[test]
    fn priorities_that_overlap_count_once_and_until_the_last_resumes() {
        let frames = [(0, 3, u16::MAX), (50, 4, u16::MAX), (100, 3, 0), (200, 4, 0), (300, 4, 0)];
        let paused = sender(frames).paused(u64::MAX);
        assert_eq!((paused.held_ns, paused.expired_quanta), (200_000, 0));
    }
}
