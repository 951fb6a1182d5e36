//! When data moved, and the pauses in between.

use std::time::Duration;

use crate::evidence::Burst;
use crate::model::Timestamp;

/// Polls show no shorter pause.
pub const MIN_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub start: Timestamp,
    pub end: Timestamp,
    pub bytes: u64,
}

impl Span {
    pub fn length(self) -> Duration {
        self.end.since(self.start)
    }

    pub fn covering<'a>(spans: impl IntoIterator<Item = &'a Self>) -> Self {
        spans.into_iter().copied().reduce(Self::joined).unwrap_or_default()
    }

    fn joined(self, other: Self) -> Self {
        let bytes = self.bytes.saturating_add(other.bytes);
        Self { start: self.start.min(other.start), end: self.end.max(other.end), bytes }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// In order, with a pause between every two.
    pub spans: Vec<Span>,
}

impl Timeline {
    pub fn of_bursts(bursts: &[Burst]) -> Self {
        Self::joining(
            bursts.iter().map(|it| Span { start: it.start(), end: it.end, bytes: it.bytes }).collect(),
        )
    }

    pub fn of<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        Self::joining(parts.into_iter().flat_map(|part| part.spans.iter().copied()).collect())
    }

    fn joining(mut spans: Vec<Span>) -> Self {
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|next, last| {
            let has_no_pause = next.start.since(last.end) < MIN_PAUSE;
            *last = if has_no_pause { last.joined(*next) } else { *last };
            has_no_pause
        });
        Self { spans }
    }

    pub fn end(&self) -> Timestamp {
        self.spans.last().map_or(Timestamp(0), |last| last.end)
    }

    pub fn pauses(&self) -> impl DoubleEndedIterator<Item = Span> + ExactSizeIterator + Clone {
        self.spans.windows(2).map(|pair| Span { start: pair[0].end, end: pair[1].start, bytes: 0 })
    }

    /// The first pause that ends after `time`.
    pub fn pause_from(&self, time: Timestamp) -> Option<Span> {
        let next = self.spans.partition_point(|span| span.start <= time).max(1);
        Some(Span { start: self.spans.get(next - 1)?.end, end: self.spans.get(next)?.start, bytes: 0 })
    }

    /// How long its hosts compute between rounds: the pause in which half of the idle time is spent. The longest
    /// is left out, since a checkpoint would outweigh all others.
    pub fn usual_pause(&self) -> Duration {
        let mut pauses: Vec<_> = self.pauses().map(Span::length).collect();
        pauses.sort_unstable();
        pauses.truncate(pauses.len().saturating_sub(1).max(1));
        let (half, mut passed) = (pauses.iter().sum::<Duration>() / 2, Duration::ZERO);
        let is_past_half = |pause: &Duration| {
            passed += *pause;
            passed >= half
        };
        pauses.into_iter().find(is_past_half).unwrap_or_default()
    }

    /// Whether their rounds end together, as those of one collective must. A rank that is late has one long pause
    /// where the others have two, so the one with fewer pauses is looked for in the other.
    pub fn keeps_pace_with(&self, other: &Self) -> bool {
        let [fewer, more] = if self.spans.len() <= other.spans.len() { [self, other] } else { [other, self] };
        let usual = fewer.usual_pause();
        let rounds = fewer.pauses().filter(|pause| pause.length() * 2 >= usual);
        // The last hops of a collective trail the first, but by little beside the pause that follows.
        let is_shared = |pause: &Span| {
            let margin = pause.length() / 8;
            more.pause_from(pause.start.plus(margin)).is_some_and(|it| {
                (pause.start.minus(margin)..=pause.start.plus(margin)).contains(&it.start)
                    && it.length() >= margin * 3 / 2
            })
        };
        let shared = rounds.clone().filter(is_shared).count();
        shared >= MIN_ROUNDS && shared * 2 >= rounds.count()
    }
}

/// Fewer make no pattern.
pub const MIN_ROUNDS: usize = 3;

/// The value with this share of the others below it.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    let at = (values.len().checked_sub(1)? as f64 * share) as usize;
    Some(*values.select_nth_unstable_by(at, f64::total_cmp).1)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}
