//! Times one step, and follows its wait to the ranks that caused it.
//!
//! A rank arrives with its first request. With clear-to-sends that is its own doing, since nothing holds those back.
//! Data is held back until its receiver has arrived, so a rank of which the tap sees only data may just look late.

use std::time::Duration;

use super::rhythm::{Span, merged, quantile};
use super::timeline::{Rank, Section, Timeline, Transfer};
use super::topology::Topology;
use crate::model::{Pattern, Timestamp};

/// A rank is late when it costs this share of a step. Healthy GPUs differ by a few percent.
const LATE_SHARE: f64 = 0.08;
/// The other ranks must agree this many times better than it is late, or they are taking turns.
const AGREEMENT: f64 = 4.0;

/// A rank that the others waited for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Culprit {
    pub rank: Rank,
    /// Its receiver, if the tap cannot show that it was ready.
    pub or_else: Option<Rank>,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// From its first request to its last.
    pub span: Span,
    pub previous: Option<Span>,
    pub waiting_s: f64,
    pub communication_s: f64,
    /// By rank.
    pub lateness_s: Vec<Option<f32>>,
    pub culprits: Vec<Culprit>,
}

impl Step {
    pub fn time_s(&self) -> Option<f64> {
        self.previous.map(|previous| self.span.end.since(previous.end).as_secs_f64())
    }
}

pub struct Context<'a> {
    pub timeline: &'a Timeline,
    pub topology: &'a Topology,
    pub period: Duration,
    pub resolution: Duration,
}

/// What each rank did in one collective.
struct Parts {
    first: Vec<Option<Transfer>>,
    /// Its last request. In an all-to-all, where it may have sent all its own before it waits, those it received count.
    finished: Vec<Timestamp>,
}

impl Parts {
    fn of(section: &Section, &Context { timeline, topology, .. }: &Context<'_>) -> Self {
        let ranks = timeline.is_sender.len();
        let mut this = Self { first: vec![None; ranks], finished: vec![Timestamp(0); ranks] };
        for transfer in timeline.transfers(section) {
            this.first[transfer.sender].get_or_insert(*transfer);
            let receiver = Some(transfer.receiver).filter(|_| topology.pattern == Pattern::AllToAll);
            for rank in [transfer.sender].into_iter().chain(receiver) {
                this.finished[rank] = this.finished[rank].max(transfer.span.end);
            }
        }
        this
    }
}

fn seconds(from: Timestamp, to: Timestamp) -> f64 {
    to.0.wrapping_sub(from.0) as i64 as f64 / 1e9
}

/// `collectives` are those of the step, and `before` is the last of the step before. A rank's lateness is that at the
/// first collective, which is the one that follows its computing.
pub fn time(
    collectives: &[Section],
    before: Option<&Section>,
    previous: Option<Span>,
    job: &Context<'_>,
) -> Step {
    let (opening, span) = (&collectives[0], Section::joining(collectives).span);
    let parts = Parts::of(opening, job);
    let arrival = |rank: Rank| {
        let first = parts.first[rank].filter(|_| job.timeline.is_sender[rank])?;
        Some(seconds(span.start, first.span.start))
    };
    let ranks = 0..parts.first.len();
    // Not the median: on a leaf's tap, two of three workers can look late.
    let usual = quantile(ranks.clone().filter_map(arrival), 1.0 / 3.0).unwrap_or(0.0);
    let last = ranks.clone().filter_map(arrival).fold(usual, f64::max);
    let mut lateness: Vec<_> = ranks.clone().map(|rank| Some(arrival(rank)? - usual)).collect();

    let threshold = LATE_SHARE * job.period.as_secs_f64() + job.resolution.as_secs_f64();
    let deviations = lateness.iter().flatten().filter(|&&late| late < threshold).map(|late| -late.abs());
    let threshold = threshold.max(-AGREEMENT * quantile(deviations, 0.5).unwrap_or(0.0));
    let mut culprits = follow_waits(&parts, &mut lateness, threshold, job);
    let finished = before.map(|before| Parts::of(before, job).finished);
    culprits.retain(|culprit| {
        let late = lateness[culprit.rank].unwrap_or(0.0);
        has_held_up_all(&parts, culprit.rank, job)
            && (job.topology.is_collective() || have_waited(&parts, culprit.rank, late, job))
            && [Some(&parts.finished), finished.as_ref()]
                .into_iter()
                .flatten()
                .all(|finished| spread(finished, culprit.rank) < late / 2.0)
    });

    let transfers = job.timeline.transfers(&Section::joining(collectives));
    let after_last_arrival =
        |busy: &Span| (seconds(span.start, busy.end) - seconds(span.start, busy.start).max(last)).max(0.0);
    Step {
        span,
        previous,
        waiting_s: last - usual,
        communication_s: merged(transfers.iter().map(|it| it.span)).iter().map(after_last_arrival).sum(),
        lateness_s: lateness.iter().map(|late| late.map(|late| late.max(0.0) as f32)).collect(),
        culprits,
    }
}

/// The late ranks that were not themselves waiting. The others' `lateness` becomes the part that is their own.
fn follow_waits(
    parts: &Parts,
    lateness: &mut [Option<f64>],
    threshold: f64,
    job: &Context<'_>,
) -> Vec<Culprit> {
    let arrivals = lateness.to_vec();
    let mut culprits = Vec::new();
    for (rank, first) in parts.first.iter().enumerate() {
        let Some((first, late)) = first.zip(arrivals[rank]).filter(|&(_, late)| late >= threshold) else {
            continue;
        };
        let receiver = parts.first[first.receiver].filter(|it| it.span.start <= first.span.start);
        let own = receiver.map(|it| seconds(it.span.start, first.span.start));
        match receiver.zip(own) {
            Some((receiver, own))
                if first.begins_with_data && !receiver.begins_with_data && own < threshold =>
            {
                lateness[rank] = Some(own)
            }
            _ => {
                let may_be_held_back = first.begins_with_data && own.is_none_or(|own| own < late / 2.0);
                culprits.push(Culprit { rank, or_else: may_be_held_back.then_some(first.receiver) });
            }
        }
    }
    // A rank that sends to one that is certainly late was only held back by it.
    let certain: Vec<_> = culprits.iter().filter(|it| it.or_else.is_none()).map(|it| it.rank).collect();
    culprits.retain(|it| it.or_else.is_none_or(|receiver| certain.binary_search(&receiver).is_err()));
    let is_minority = 2 * culprits.len() <= arrivals.iter().flatten().count();
    if is_minority && !job.topology.takes_turns { culprits } else { Vec::new() }
}

/// Whether most ranks that came before this one sent again once it had come, and all then finished together. Two hosts
/// that merely take turns do not, and then nothing shows which of them is the late one.
fn have_waited(parts: &Parts, rank: Rank, late: f64, job: &Context<'_>) -> bool {
    let Some(arrival) = parts.first[rank].map(|first| first.span.start) else { return false };
    let earlier =
        parts.first.iter().flatten().filter(|first| seconds(first.span.start, arrival) > late / 2.0);
    let ends: Vec<_> = earlier.map(|first| parts.finished[first.sender].plus(job.resolution)).collect();
    let is_together =
        |end: &&Timestamp| **end >= arrival && seconds(**end, parts.finished[rank]).abs() <= late / 2.0;
    3 * ends.iter().filter(is_together).count() >= 2 * ends.len().max(1)
}

/// Whether nearly all ranks finished only after this one had arrived.
fn has_held_up_all(parts: &Parts, rank: Rank, job: &Context<'_>) -> bool {
    let Some(arrival) = parts.first[rank].map(|first| first.span.start.minus(job.resolution)) else {
        return false;
    };
    let finished = parts.finished.iter().filter(|&&time| time != Timestamp(0));
    quantile(finished.map(|&time| seconds(arrival, time)), 0.1) >= Some(0.0)
}

/// How far apart this rank and nearly all others finished. If that is far, the rank may be late only because its last
/// transfers were, or the job is one of neighbours, in which a wait moves on from step to step and hides its origin.
fn spread(finished: &[Timestamp], rank: Rank) -> f64 {
    let others =
        || finished.iter().filter(|&&time| time != Timestamp(0)).map(|&time| seconds(finished[rank], time));
    let [first, last] = [0.1, 0.9].map(|share| quantile(others(), share).unwrap_or(0.0));
    last.max(0.0) - first.min(0.0)
}
