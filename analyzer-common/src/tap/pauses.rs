//! Pause frames (802.3x and PFC, 802.1Qbb) by their sender, and how long a sender has held its link paused.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::wire::Mac;

/// The longest pause, 65,535 quanta, lasts less than this from 10 Gb/s up.
const MAX_PAUSE_NS: u64 = 4_000_000;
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
    /// From pauses to the resumes that ended them, and in holds of [`STORM_NS`] or more.
    pub paused_ns: u64,
    current: Hold,
    /// The latest hold that has lasted for [`STORM_NS`].
    pub long_hold: Hold,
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

impl PauseSender {
    pub fn sender(&self) -> Option<Mac> {
        let [mac @ .., used, _] = self.sender.to_ne_bytes();
        (used != 0).then_some(Mac(mac))
    }

    /// Takes a frame's word on one priority: `is_named` is 1 if it has one. Returns the bits for paused and resumed.
    /// It is all arithmetic, because the verifier would follow 3^8 ways through branches.
    #[inline(always)]
    pub(super) fn count(&mut self, index: usize, is_named: u64, [high, low]: [u8; 2]) -> [u64; 2] {
        let is_resume = (usize::from(high | low).wrapping_sub(1) >> 63) as u64;
        let [paused, resumed] = [is_named & !is_resume, is_named & is_resume];
        self.counts[index][0] += paused;
        self.counts[index][1] += resumed;
        [paused << index, resumed << index]
    }

    #[inline(always)]
    pub(super) fn follow_hold(&mut self, [paused, resumed]: [u64; 2], now: u64) {
        let hold = &mut self.current;
        let is_held = hold.priorities != 0 && now.wrapping_sub(hold.until) <= MAX_PAUSE_NS;
        // A long hold is counted as it goes on.
        let counted_until = if hold.until - hold.since >= STORM_NS { hold.until } else { hold.since };
        hold.priorities &= !resumed;
        if is_held && (hold.priorities == 0 || hold.priorities & paused != 0 && now - hold.since >= STORM_NS)
        {
            self.paused_ns += now - counted_until;
        }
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
