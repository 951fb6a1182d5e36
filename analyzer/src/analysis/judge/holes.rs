//! The holes of one PSN space that await a verdict.

use std::collections::VecDeque;

use super::verdict::Moment;
use crate::model::Psn;

/// A hole that late packets have cut into more pieces than this counts as filled up to the rest.
const MOST_PIECES: usize = 64;

/// The PSNs from `start` up to `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: Psn,
    pub end: Psn,
}

impl Span {
    pub fn len(self) -> u32 {
        self.end.since(self.start)
    }

    pub fn holds(self, psn: Psn) -> bool {
        psn.within(self.start, self.len())
    }
}

#[derive(Clone, Debug)]
pub struct Hole {
    pub span: Span,
    pub seen: Moment,
    /// On UC, where nothing is acknowledged or resent.
    pub is_unreliable: bool,
    /// The monitor was not listening for part of it.
    pub is_blind: bool,
    pub fills: Option<Box<Fills>>,
}

#[derive(Clone, Debug)]
pub struct Fills {
    /// What is still missing, in order.
    pub open: Vec<Span>,
    pub last: Moment,
}

impl Hole {
    pub fn open(&self) -> &[Span] {
        self.fills.as_ref().map_or(std::slice::from_ref(&self.span), |fills| &fills.open)
    }

    /// When its last missing packet came.
    pub fn filled(&self) -> Option<Moment> {
        self.fills.as_ref().filter(|fills| fills.open.is_empty()).map(|fills| fills.last)
    }

    /// Takes `span` out of what is missing, and returns how many PSNs that was.
    fn take(&mut self, span: Span, moment: Moment) -> u32 {
        let (mut open, mut taken) = (Vec::new(), 0);
        for &piece in self.open() {
            let offset = |psn: Psn| psn.ahead_of(piece.start).clamp(0, piece.len() as i32) as u32;
            let (from, to) = (offset(span.start), offset(span.end));
            if from >= to {
                open.push(piece);
                continue;
            }
            taken += to - from;
            let rest = [
                Span { end: piece.start.plus(from), ..piece },
                Span { start: piece.start.plus(to), ..piece },
            ];
            open.extend(rest.into_iter().filter(|part| part.len() > 0));
        }
        if taken > 0 {
            open.drain(..open.len().saturating_sub(MOST_PIECES));
            self.fills = Some(Box::new(Fills { open, last: moment }));
        }
        taken
    }
}

/// In PSN order, and all within a quarter of the PSN circle, so that they can be searched by halves.
#[derive(Debug, Default)]
pub struct Holes(pub VecDeque<Hole>);

impl Holes {
    /// The place of the first hole that ends after `psn`.
    pub fn first_past(&self, psn: Psn) -> usize {
        self.0.partition_point(|hole| hole.span.end.ahead_of(psn) <= 0)
    }

    /// Late packets have come for `span`. Returns how many PSNs of it were missing.
    pub fn fill(&mut self, span: Span, moment: Moment) -> u32 {
        let first = self.first_past(span.start);
        let touched = self.0.range_mut(first..).take_while(|hole| hole.span.start.ahead_of(span.end) < 0);
        touched.map(|hole| hole.take(span, moment)).sum()
    }

    /// A rewind has sent `span` again, so the holes it closes are its details. Returns them.
    pub fn absorb(&mut self, span: Span, moment: Moment, spare: impl Fn(&Hole) -> bool) -> Vec<Hole> {
        let (mut at, mut absorbed) = (self.first_past(span.start), Vec::new());
        while let Some(hole) = self.0.get_mut(at).filter(|hole| hole.span.start.ahead_of(span.end) < 0) {
            let is_taken = !spare(hole);
            if is_taken {
                hole.take(span, moment);
            }
            if is_taken && hole.open().is_empty() {
                absorbed.extend(self.0.remove(at));
            } else {
                at += 1;
            }
        }
        absorbed
    }

    /// Removes the hole at `at` from `psn` on, and returns that part. What lies before reached the receiver.
    pub fn split_off(&mut self, at: usize, psn: Psn) -> Option<Hole> {
        let hole = self.0.get_mut(at)?;
        if psn.ahead_of(hole.span.start) <= 0 {
            return self.0.remove(at);
        }
        let mut rest = hole.clone();
        rest.take(Span { start: hole.span.start, end: psn }, hole.seen);
        rest.span.start = psn;
        if hole.fills.is_some() {
            hole.take(rest.span, hole.seen);
        }
        hole.span.end = psn;
        Some(rest)
    }
}
