//! Lays the bursts of a job's edges on one timeline, and divides that into collectives.

use std::ops::Range;
use std::time::Duration;

use super::edges::PAUSE;
use super::rhythm::{Span, merged};
use crate::model::Timestamp;

/// A pause this much shorter than that between steps is only a delay within a collective.
const TRAILING: u32 = 8;

/// A worker's place in its job's list.
pub type Rank = usize;

/// A burst of requests from one rank to another.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub span: Span,
    pub sender: Rank,
    pub receiver: Rank,
    pub begins_with_data: bool,
}

/// Transfers that follow each other in the timeline.
#[derive(Clone, Debug)]
pub struct Section {
    pub span: Span,
    pub transfers: Range<usize>,
}

impl Section {
    /// The sections are in order, and there is at least one.
    pub fn joining(sections: &[Self]) -> Self {
        let (first, last) = (&sections[0], &sections[sections.len() - 1]);
        Self {
            span: Span { start: first.span.start, end: last.span.end },
            transfers: first.transfers.start..last.transfers.end,
        }
    }
}

pub struct Timeline {
    transfers: Vec<Transfer>,
    /// By rank: whether it is seen to send in every collective.
    pub is_sender: Vec<bool>,
    /// Those in which every sender has taken part.
    pub collectives: Vec<Section>,
    /// What has been sent since, divided by its pauses.
    pub unfinished: Vec<Section>,
}

impl Timeline {
    pub fn new(mut transfers: Vec<Transfer>, is_sender: Vec<bool>, period: Option<Duration>) -> Self {
        transfers.sort_by_key(|it| it.span.start);
        let min_pause =
            period.and_then(|period| longest_usual_pause(&transfers, period)).unwrap_or_default() / TRAILING;
        let mut busy: Vec<Section> = Vec::new();
        for (at, &Transfer { span, .. }) in transfers.iter().enumerate() {
            match busy.last_mut() {
                Some(last) if span.start.since(last.span.end) < min_pause.max(PAUSE) => {
                    (last.span.end, last.transfers.end) = (last.span.end.max(span.end), at + 1)
                }
                _ => busy.push(Section { span, transfers: at..at + 1 }),
            }
        }
        let mut this = Self { transfers, is_sender, collectives: Vec::new(), unfinished: Vec::new() };
        let mut rest = &busy[..];
        while let Some(length) = this.length_of_collective(rest) {
            this.collectives.push(Section::joining(&rest[..length]));
            rest = &rest[length..];
        }
        this.unfinished = rest.to_vec();
        this
    }

    /// In order of their starts.
    pub fn transfers(&self, section: &Section) -> &[Transfer] {
        &self.transfers[section.transfers.clone()]
    }

    pub fn end(&self) -> Timestamp {
        self.unfinished.last().or(self.collectives.last()).map_or(Timestamp(0), |last| last.span.end)
    }

    /// How many of these busy periods the first collective takes.
    ///
    /// It cannot end before every sender has taken part. If all of them were then sending together, it has ended, and
    /// a longer pause within the next one is a wait. Otherwise only the longest pause shows where it ends.
    fn length_of_collective(&self, busy: &[Section]) -> Option<usize> {
        let least = self.until_all_have_sent(busy)?;
        let most = self.until_all_have_sent(&busy[least..]).map_or(busy.len(), |next| least + next);
        let pause_after = |length: usize| busy[length].span.start.since(busy[length - 1].span.end);
        let Some(longest) = (least..most).max_by_key(|&length| pause_after(length)) else {
            return Some(least);
        };
        let were_together = self.until_all_have_sent(&busy[least - 1..least]).is_some();
        let limit: Duration = pause_after(least) * if were_together { TRAILING } else { 1 };
        Some(if pause_after(longest) > limit { longest } else { least })
    }

    fn until_all_have_sent(&self, busy: &[Section]) -> Option<usize> {
        let mut is_awaited = self.is_sender.clone();
        let mut awaited = is_awaited.iter().filter(|&&it| it).count();
        let completes = |section: &Section| {
            let senders = self.transfers(section).iter().map(|it| it.sender);
            awaited -= senders.filter(|&rank| std::mem::take(&mut is_awaited[rank])).count();
            awaited == 0
        };
        busy.iter().position(completes).map(|at| at + 1)
    }
}

/// The longest pause that every other step has.
fn longest_usual_pause(transfers: &[Transfer], period: Duration) -> Option<Duration> {
    let busy = merged(transfers.iter().map(|it| it.span));
    let mut pauses: Vec<_> = busy.windows(2).map(|pair| pair[1].start.since(pair[0].end)).collect();
    // A long pause, as for a checkpoint, is not many steps.
    let length: Duration =
        busy.iter().map(|span| span.length()).chain(pauses.iter().map(|&pause| pause.min(period))).sum();
    pauses.sort_by(|a, b| b.cmp(a));
    pauses.get((length.div_duration_f64(period) / 2.0) as usize).copied()
}
