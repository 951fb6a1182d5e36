//! The PSN gaps of one direction that await evidence. Each is a suspected loss.

use std::collections::VecDeque;

use crate::collect::verdict::{Moment, PsnRange};
use crate::model::Psn;

/// When late packets split a gap into more pieces than this, the earliest pieces count as filled.
const MAX_PIECES: usize = 64;

#[derive(Clone, Debug)]
pub struct Gap {
    pub range: PsnRange,
    pub seen: Moment,
    /// On UC, where nothing is acknowledged or retransmitted.
    pub is_unreliable: bool,
    /// The monitor was not watching the interface for part of it.
    pub was_unwatched: bool,
    /// A mirror that leaves out Middle packets would make it.
    pub may_be_of_middles: bool,
    pub fills: Option<Box<Fills>>,
}

#[derive(Clone, Debug)]
pub struct Fills {
    /// What is still missing, in order.
    missing: Vec<PsnRange>,
    pub last: Moment,
}

impl Gap {
    pub fn missing(&self) -> &[PsnRange] {
        self.fills.as_ref().map_or(std::slice::from_ref(&self.range), |fills| &fills.missing)
    }

    /// When its last missing packet came.
    pub fn filled(&self) -> Option<Moment> {
        self.fills.as_ref().filter(|fills| fills.missing.is_empty()).map(|fills| fills.last)
    }

    pub fn was_filled_before(&self, moment: Moment) -> bool {
        self.filled().is_some_and(|filled| filled.is_before(moment))
    }

    pub fn is_covered_by(&self, acked: Option<Psn>) -> bool {
        acked.is_some_and(|acked| acked.ahead_of(self.range.end) >= -1)
    }

    /// Takes `range` out of what is missing, and returns how many PSNs that was.
    fn take(&mut self, range: PsnRange, moment: Moment) -> u32 {
        let (mut open, mut taken) = (Vec::new(), 0);
        for &piece in self.missing() {
            let offset = |psn: Psn| psn.ahead_of(piece.start).clamp(0, piece.count() as i32) as u32;
            let (from, to) = (offset(range.start), offset(range.end));
            if from >= to {
                open.push(piece);
                continue;
            }
            taken += to - from;
            let rest = [
                PsnRange { end: piece.start.plus(from), ..piece },
                PsnRange { start: piece.start.plus(to), ..piece },
            ];
            open.extend(rest.into_iter().filter(|part| part.count() > 0));
        }
        if taken > 0 {
            open.drain(..open.len().saturating_sub(MAX_PIECES));
            self.fills = Some(Box::new(Fills { missing: open, last: moment }));
        }
        taken
    }
}

/// In PSN order, and all within a quarter of the PSN circle, so that they can be found by binary search.
#[derive(Debug, Default)]
pub struct Gaps(pub VecDeque<Gap>);

impl Gaps {
    /// The index of the first gap that ends after `psn`.
    pub fn first_past(&self, psn: Psn) -> usize {
        self.0.partition_point(|gap| gap.range.end.ahead_of(psn) <= 0)
    }

    /// Late packets have come for `range`. Returns how many PSNs of it were missing.
    pub fn fill(&mut self, range: PsnRange, moment: Moment) -> u32 {
        let first = self.first_past(range.start);
        let touched = self.0.range_mut(first..).take_while(|gap| gap.range.start.ahead_of(range.end) < 0);
        touched.map(|gap| gap.take(range, moment)).sum()
    }

    /// A retransmission has covered `range`. Removes and returns the gaps that it has filled, but for those to `spare`.
    pub fn absorb(&mut self, range: PsnRange, moment: Moment, spare: impl Fn(&Gap) -> bool) -> Vec<Gap> {
        let (mut at, mut absorbed) = (self.first_past(range.start), Vec::new());
        while let Some(gap) = self.0.get_mut(at).filter(|gap| gap.range.start.ahead_of(range.end) < 0) {
            let is_taken = !spare(gap);
            if is_taken {
                gap.take(range, moment);
            }
            if is_taken && gap.missing().is_empty() {
                absorbed.extend(self.0.remove(at));
            } else {
                at += 1;
            }
        }
        absorbed
    }

    /// Removes the gap at `at` from `psn` on, and returns that part. What lies before reached the receiver.
    pub fn split_off(&mut self, at: usize, psn: Psn) -> Option<Gap> {
        let gap = self.0.get_mut(at)?;
        if psn.ahead_of(gap.range.start) <= 0 {
            return self.0.remove(at);
        }
        let mut rest = gap.clone();
        rest.take(PsnRange { start: gap.range.start, end: psn }, gap.seen);
        rest.range.start = psn;
        if gap.fills.is_some() {
            gap.take(rest.range, gap.seen);
        }
        gap.range.end = psn;
        Some(rest)
    }
}
