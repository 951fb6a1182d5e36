use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::wire::Psn;

/// Older ranges could be mistaken for new PSNs after a wrap.
const STALE: u32 = 1 << 22;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Range {
    start: Psn,
    len: u32,
}

/// The last four ranges of PSNs that a flow skipped, newest first, so that what fills them is counted once.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub(super) struct Gaps([Range; 4]);

impl Gaps {
    #[inline(always)]
    pub fn remember(&mut self, start: Psn, len: u32) {
        let [a, b, c, d] = &mut self.0;
        if a.len != 0 && a.start.plus(a.len) == start {
            a.len += len;
            return;
        }
        // Each moves down only as far as the first filled one, so that an open gap is the last to go.
        if a.len != 0 {
            if b.len != 0 {
                if c.len != 0 {
                    *d = *c;
                }
                *c = *b;
            }
            *b = *a;
        }
        *a = Range { start, len };
    }

    /// Whether the next gap would push one out, though at least three are newer than `psn`.
    #[inline(always)]
    pub fn is_full_since(&self, psn: Psn) -> bool {
        self.0.iter().all(|gap| gap.len != 0) && self.0[2].start.plus(self.0[2].len).ahead_of(psn) > 0
    }

    #[inline(always)]
    pub fn ranges(&self) -> impl Iterator<Item = (Psn, u32)> {
        self.0.iter().map(|gap| (gap.start, gap.len))
    }

    /// Takes and gives a range as one word.
    #[inline(always)]
    pub fn replace_newest(&mut self, range: u64) -> u64 {
        zerocopy::transmute!(core::mem::replace(&mut self.0[0], zerocopy::transmute!(range)))
    }

    pub fn latest_end(&self) -> Psn {
        self.0[0].start.plus(self.0[0].len)
    }

    #[inline(always)]
    pub fn holds(&self, psn: Psn) -> bool {
        self.0.iter().any(|gap| psn.within(gap.start, gap.len))
    }

    /// Takes `span` PSNs out of the gap that holds `psn`. False if none does.
    #[inline(always)]
    pub fn fill(&mut self, psn: Psn, span: u32) -> bool {
        let Some(gap) = self.0.iter_mut().find(|gap| psn.within(gap.start, gap.len)) else {
            return false;
        };
        let before = psn.since(gap.start);
        let after = Range { start: psn.plus(span), len: (gap.len - before).saturating_sub(span) };
        if before == 0 {
            *gap = after;
        } else {
            gap.len = before;
            if after.len != 0 {
                self.remember(after.start, after.len);
            }
        }
        true
    }

    /// Whether `psn` could be in a gap that has had to make room.
    #[inline(always)]
    pub fn may_have_dropped(&self, psn: Psn) -> bool {
        let oldest = self.0[3];
        oldest.len != 0 && psn.ahead_of(oldest.start) < 0
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(|gap| gap.len = 0);
    }

    #[inline(always)]
    pub fn drop_stale(&mut self, expected: Psn) {
        for gap in &mut self.0 {
            if expected.since(gap.start.plus(gap.len)) > STALE {
                gap.len = 0;
            }
        }
    }
}
