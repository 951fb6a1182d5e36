//! A job's step is the shortest stretch that repeats in its bytes and in its time, with nothing else recurring beside
//! it. Layers and buckets repeat too, but their run is broken once in every step.

use std::time::Duration;

use super::graph::Graph;
use super::grouping::Group;
use super::lateness::Lateness;
use super::timeline::{MIN_PAUSE, MIN_ROUNDS, Span, Timeline, median};
use crate::model::{Job, Step, Timestamp};

/// Two steps are alike if the larger is within this factor of the smaller. A slow rank or loss may change the time
/// of a step by a quarter, while a backward pass takes twice as long as a forward one.
const ALIKE: f64 = 1.25;
/// Of the bytes, so much must lie in steps of the usual size. The rest is start-up and checkpoints.
const MIN_SHARE_OF_BYTES: f64 = 0.8;
/// Of the time, more than half must: a forward and a backward pass then cannot pass for one kind of step.
const MIN_SHARE_OF_TIME: f64 = 0.6;
/// A length must be this much above the next shorter one to be of another kind.
const MIN_SEPARATION: f64 = 1.1;
/// Every step carries the same data, but for a stray message.
const EXACT: f64 = 0.03;
/// A run that is broken once may be a start-up, a checkpoint or a fault.
const RECURRING: usize = 2;
const MAX_THRESHOLDS: usize = 6;
/// So many hosts are tried.
const MAX_HOSTS: usize = 4;
/// With no other sign of a job, it takes so many steps. Among random pauses, a few are often evenly spaced.
const MIN_STRICT_STEPS: usize = 6;

const LISTED_STEPS: usize = 256;
/// Fewer steps have their lateness listed for a job so large that they would hold more figures than this.
const MAX_LISTED_FIGURES: usize = 16_384;

pub struct Steps {
    pub period: Duration,
    breaks: usize,
    /// From each one's first data to its last, oldest first.
    spans: Vec<Span>,
    timeline: Timeline,
}

pub fn find(group: &Group, graph: &Graph<'_>) -> Option<Steps> {
    // The rank that is waited for has the plainest pattern: it never stops to wait.
    let mut hosts = Vec::from_iter(graph.hosts_of(group.edges.iter().copied()));
    let spans = |host| graph.timeline(group.sending(host, graph)).spans.len();
    hosts.retain(|&host| spans(host) >= MIN_ROUNDS);
    hosts.sort_by_cached_key(|&host| spans(host));
    let tried = hosts.iter().step_by(hosts.len().div_ceil(MAX_HOSTS).max(1));
    let found = tried.filter_map(|&host| of_timeline(graph.timeline(group.sending(host, graph))));
    found.reduce(|best, other| if other.period > best.period.mul_f64(ALIKE) { other } else { best })
}

/// Of an edge of which nothing else shows that it is a job's.
pub fn strict_period(timeline: &Timeline) -> Option<Duration> {
    of_timeline(timeline.clone())
        .filter(|it| it.spans.len() >= MIN_STRICT_STEPS * (1 + it.breaks / 2))
        .map(|it| it.period)
}

/// The hosts of one job have the same steps, and only the medians of their lengths may differ a little.
pub fn are_same(one: Duration, other: Duration) -> bool {
    one.max(other) <= one.min(other).mul_f64(1.05)
}

fn of_timeline(timeline: Timeline) -> Option<Steps> {
    let mut candidates = Vec::new();
    // Polls see a shorter pause only now and then, at a beat of their own.
    let spans = Vec::from_iter(
        timeline
            .spans
            .chunk_by(|last, next| next.start.since(last.end) < MIN_PAUSE * 3 / 2)
            .map(Span::covering),
    );
    for parts in divisions(&spans, |_, pause| pause) {
        // With no long pause between steps, their mark is a long run of short ones, such as a forward pass.
        let all = divisions(&parts, |next, _| next.length());
        candidates.extend(all.into_iter().filter_map(|parts| Some((Repetition::of(&parts)?, parts))));
    }
    candidates.sort_by_key(|(it, _)| it.period);
    let (Repetition { period, breaks, bytes, .. }, mut spans) =
        candidates.into_iter().reduce(|best, other| {
            let is_better = match other.0.period > best.0.period.mul_f64(ALIKE) {
                true => best.0.breaks >= RECURRING && other.0.is_exact,
                false => other.0.breaks < best.0.breaks,
            };
            if is_better { other } else { best }
        })?;
    // A long wait may have cut a step in two.
    spans.dedup_by(|next, last| {
        let is_one = ((next.bytes + last.bytes) as f64) < bytes * (1.0 + EXACT);
        *last = if is_one { Span::covering([&*last, &*next]) } else { *last };
        is_one
    });
    Some(Steps { period, breaks, spans, timeline })
}

/// The ways to cut before those spans whose `measure` is large, the finest first. It is given a span and the pause
/// before it.
fn divisions(spans: &[Span], measure: impl Fn(Span, Duration) -> Duration) -> Vec<Vec<Span>> {
    let measure = |last: &Span, next: &Span| measure(*next, next.start.since(last.end)).as_secs_f64();
    let mut sorted: Vec<_> = spans.windows(2).map(|pair| measure(&pair[0], &pair[1])).collect();
    sorted.sort_by(f64::total_cmp);
    let jumps = sorted.windows(2).map(|pair| (pair[1] / pair[0].max(MIN_PAUSE.as_secs_f64()), pair[1]));
    let mut jumps: Vec<_> = jumps.filter(|&(ratio, _)| ratio >= MIN_SEPARATION).collect();
    jumps.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut thresholds: Vec<_> =
        jumps.iter().take(MAX_THRESHOLDS).map(|&(_, above)| above).chain([0.0]).collect();
    thresholds.sort_by(f64::total_cmp);
    let divide = |threshold| {
        spans.chunk_by(|last, next| measure(last, next) < threshold).map(Span::covering).collect()
    };
    thresholds.into_iter().map(divide).collect()
}

struct Repetition {
    /// The medians: from one end to the next, and of the bytes.
    period: Duration,
    bytes: f64,
    /// How often parts that are like the usual one are followed by others.
    breaks: usize,
    is_exact: bool,
}

impl Repetition {
    /// `None` if the parts cannot be steps. The first and the last may be cut short.
    fn of(parts: &[Span]) -> Option<Self> {
        if parts.len() < MIN_ROUNDS {
            return None;
        }
        let times: Vec<_> =
            parts.windows(2).map(|pair| pair[1].end.since(pair[0].end).as_secs_f64()).collect();
        let whole = if parts.len() > MIN_ROUNDS { &parts[1..parts.len() - 1] } else { parts };
        let sizes: Vec<_> = whole.iter().map(|part| part.bytes as f64).collect();
        let (period, bytes) = (median(times.iter().copied())?, median(sizes.iter().copied())?);
        let is_alike = |one: f64, other: f64| one.max(other) <= ALIKE * one.min(other);
        let share_within = |factor: f64| {
            sizes.iter().filter(|&&it| it.max(bytes) <= factor * it.min(bytes)).sum::<f64>()
                / sizes.iter().sum::<f64>()
        };
        // A job may slow down for good, or for a while. Layers do that again in every step.
        let changes = times.windows(2).filter(|pair| !is_alike(pair[0], pair[1])).count();
        let alike_steps = times.iter().filter(|&&it| is_alike(it, period)).count();
        let is_regular =
            alike_steps as f64 >= MIN_SHARE_OF_TIME * times.len() as f64 || changes <= 2 && times.len() > 8;
        let has_outer_part =
            [parts[0], parts[parts.len() - 1]].iter().any(|it| it.bytes as f64 > 2.0 * bytes);
        let is_usual =
            |(&time, part): (&f64, &Span)| is_alike(time, period) && is_alike(part.bytes as f64, bytes);
        let usual = Vec::from_iter(times.iter().zip(&parts[1..parts.len() - 1]).map(is_usual));
        let is_step =
            share_within(ALIKE) >= MIN_SHARE_OF_BYTES && is_regular && !(has_outer_part && parts.len() <= 4);
        is_step.then(|| Self {
            period: Duration::from_secs_f64(period),
            bytes,
            breaks: usual.windows(2).filter(|pair| pair[0] && !pair[1]).count(),
            is_exact: share_within(1.0 + EXACT) >= MIN_SHARE_OF_BYTES,
        })
    }
}

/// Adds the steps and each worker's share of the waiting to a row that has its workers.
pub fn fill_in(row: &mut Job, steps: Option<Steps>, lateness: &Lateness, graph: &Graph<'_>) {
    let hosts = Vec::from_iter(row.workers.iter().map(|name| graph.host_named(name)));
    let hosts = if hosts.iter().any(|&host| lateness.is_judged(host)) { &hosts[..] } else { &[] };
    row.waited_for = hosts.iter().map(|&host| lateness.share(host)).collect();
    let Some(Steps { mut spans, timeline, .. }) = steps else { return };
    // The last may still be going on, or be the one that hangs.
    let usual_bytes = median(spans.iter().map(|span| span.bytes as f64)).unwrap_or(0.0);
    spans.pop_if(|last| (last.bytes as f64) * ALIKE < usual_bytes);
    let with_lateness =
        spans.len().saturating_sub((MAX_LISTED_FIGURES / row.workers.len()).clamp(1, LISTED_STEPS));
    let step = |(at, span): (usize, &Span)| {
        let before: Option<Timestamp> = at.checked_sub(1).map(|before| spans[before].end);
        let late = |&host| Some(lateness.within(host, before?, span.end)? as f32);
        let lateness_s = Vec::from_iter(hosts.iter().filter(|_| at >= with_lateness).map(late));
        let first = timeline.spans.partition_point(|it| it.start < span.start);
        let busy = timeline.spans[first..].iter().take_while(|it| it.end <= span.end).map(|it| it.length());
        Step {
            ended: span.end,
            step_time_s: before.map(|before| span.end.since(before).as_secs_f32()),
            waiting_s: lateness_s.iter().flatten().copied().fold(0.0, f32::max),
            communication_s: busy.sum::<Duration>().as_secs_f32(),
            lateness_s,
        }
    };
    row.recent_steps = spans.iter().enumerate().map(step).collect();
}
