//! Finds which of the pauses between bursts are those between steps: the ones that make the steps regular.

use std::time::Duration;

use super::edges::PAUSE;
use crate::model::Timestamp;

/// Anything that repeats faster is part of a step.
const MIN_PERIOD: Duration = Duration::from_millis(35);
/// Two times are alike if the longer is within this factor of the shorter.
const TOLERANCE: f64 = 1.25;
/// A pause must be this much longer than the next shorter one to be of another kind.
const MIN_SEPARATION: f64 = 1.1;
const MAX_THRESHOLDS: usize = 6;
/// With this share of steps regular, the others are exceptions such as checkpoints, and not a longer step's end.
const CLEARLY_REGULAR: f64 = 0.78;
const REGULAR: f64 = 0.6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Span {
    pub fn length(self) -> Duration {
        self.end.since(self.start)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rhythm {
    /// A pause this long, or longer, ends a step.
    pub min_pause: Duration,
    pub period: Duration,
    /// About how likely random bursts are to be as regular.
    pub chance: f64,
}

fn are_alike(one: Duration, other: Duration) -> bool {
    one.max(other).as_secs_f64() <= TOLERANCE * one.min(other).as_secs_f64()
}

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

/// Joins spans, given in order of their starts, that have no pause between them.
pub fn merged(spans: impl Iterator<Item = Span>) -> Vec<Span> {
    let mut merged: Vec<Span> = Vec::new();
    for span in spans {
        match merged.last_mut() {
            Some(last) if span.start.since(last.end) < PAUSE => last.end = last.end.max(span.end),
            _ => merged.push(span),
        }
    }
    merged
}

/// `spans` are in order and apart. `None` unless they make at least `min_steps` regular steps.
pub fn find(spans: &[Span], min_steps: usize) -> Option<Rhythm> {
    let pauses: Vec<_> = spans.windows(2).map(|pair| pair[1].start.since(pair[0].end)).collect();
    let mut best = None;
    for min_pause in thresholds(&pauses) {
        let ends_step = |&(at, _): &(usize, &Span)| pauses.get(at).is_none_or(|&pause| pause >= min_pause);
        let ends: Vec<_> = spans.iter().enumerate().filter(ends_step).map(|(_, span)| span.end).collect();
        let Some((period, share)) = regularity(&ends).filter(|_| ends.len() >= min_steps) else { continue };
        let rhythm = || Rhythm { min_pause, period, chance: chance(&ends, period) };
        if period >= MIN_PERIOD && share >= CLEARLY_REGULAR {
            return Some(rhythm());
        } else if period >= MIN_PERIOD && share >= best.map_or(REGULAR, |(_, share)| share) {
            best = Some((rhythm(), share));
        }
    }
    best.map(|(rhythm, _)| rhythm)
}

/// The lengths that best divide the pauses into short and long, shortest first. The first makes all of them long.
fn thresholds(pauses: &[Duration]) -> Vec<Duration> {
    let mut sorted: Vec<_> = pauses.iter().map(Duration::as_secs_f64).collect();
    sorted.sort_by(f64::total_cmp);
    let jumps = sorted.windows(2).map(|pair| (pair[1] / pair[0], (pair[0] * pair[1]).sqrt()));
    let mut jumps: Vec<_> = jumps.filter(|&(ratio, _)| ratio >= MIN_SEPARATION).collect();
    jumps.sort_by(|a, b| b.0.total_cmp(&a.0));
    let between = jumps.iter().take(MAX_THRESHOLDS).map(|&(_, between)| Duration::from_secs_f64(between));
    let mut thresholds: Vec<_> = between.chain([Duration::ZERO]).collect();
    thresholds.sort();
    thresholds
}

/// The median time between ends, and the share of those times that are like it, or like the two before: a job may
/// slow down for good.
fn regularity(ends: &[Timestamp]) -> Option<(Duration, f64)> {
    let times: Vec<_> = ends.windows(2).map(|pair| pair[1].since(pair[0])).collect();
    let period = Duration::from_secs_f64(quantile(times.iter().map(Duration::as_secs_f64), 0.5)?);
    let is_in_a_run = |at: usize| {
        let runs = times[at.saturating_sub(2)..times.len().min(at + 3)].windows(3);
        runs.into_iter().any(|run| are_alike(run[0], run[1]) && are_alike(run[1], run[2]))
    };
    let regular = (0..times.len()).filter(|&at| are_alike(times[at], period) || is_in_a_run(at)).count();
    Some((period, regular as f64 / times.len() as f64))
}

/// How likely it is that three quarters of so many random times lie as close to their median as these do.
fn chance(ends: &[Timestamp], period: Duration) -> f64 {
    // A random time is within a small factor `f` of the median with a chance of about `0.7 ln f`. Sums of a few such
    // times are more regular than that.
    const DENSITY: f64 = 3.0;
    let deviation = |pair: &[Timestamp]| pair[1].since(pair[0]).div_duration_f64(period).ln().abs();
    let mut deviations: Vec<_> = ends.windows(2).map(deviation).collect();
    deviations.sort_by(f64::total_cmp);
    let (all, close) = (deviations.len(), (3 * deviations.len() / 4).max(2));
    let ways: f64 = (close..all).map(|taken| (taken + 1) as f64 / (taken + 1 - close) as f64).product();
    deviations.get(close - 1).map_or(1.0, |deviation| ways * (DENSITY * deviation).powi(close as i32 - 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The period in milliseconds of instant bursts with these pauses between them.
    fn period(pauses: &[u64]) -> Option<u128> {
        let times = [0].iter().chain(pauses).scan(0, |time, pause| {
            *time += pause * 1_000_000;
            Some(Timestamp(*time))
        });
        let spans: Vec<_> = times.map(|time| Span { start: time, end: time }).collect();
        find(&spans, 3).map(|rhythm| (rhythm.period.as_micros() + 500) / 1000)
    }

    #[test]
    fn a_step_may_hold_several_bursts() {
        assert_eq!(period(&[310, 430].repeat(4)), Some(740));
        assert_eq!(period(&[60, 60, 60, 500].repeat(4)), Some(680));
        assert_eq!(period(&[20, 20, 20, 20, 20, 20, 20, 20, 20, 300].repeat(4)), Some(480));
    }

    #[test]
    fn checkpoints_do_not_make_a_step_of_many() {
        assert_eq!(period(&[100, 100, 100, 100, 100, 100, 100, 5000].repeat(4)), Some(100));
    }

    #[test]
    fn a_job_that_slows_down_is_still_regular() {
        assert_eq!(period(&[[100; 6], [180; 6]].concat()), Some(100));
    }

    #[test]
    fn irregular_bursts_have_no_period() {
        assert_eq!(period(&[40, 310, 95, 12, 700, 150, 55, 1400, 25, 220]), None);
        assert_eq!(period(&[100]), None);
    }
}
