//! For how long each host has been waited for, beyond the peers that do the same work.
//!
//! There are two measures. A host is *late* when its pause lasts longer than its peers', since every rank sends
//! something as soon as its GPU arrives. It is *behind* while its receiver has passed on more messages than it has
//! sent. Only the second shows where collectives overlap compute.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::graph::{EdgeId, Graph, HostId};
use super::grouping::Group;
use super::timeline::{MIN_PAUSE, MIN_ROUNDS, Span, Timeline, median, quantile};
use crate::evidence::{Burst, Receive};
use crate::model::Timestamp;

/// A host is judged over this long, or over so many of its rounds if those take longer.
const JUDGED_FOR: Duration = Duration::from_secs(30);
const JUDGED_ROUNDS: usize = 7;
/// That time is divided into so many parts, and all but one must agree. One long pause then proves nothing.
const PARTS: usize = 5;
/// So many peers stand for all.
const MAX_PEERS: usize = 9;

/// A pause of one host.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub pause: Span,
    pub late_s: f64,
}

/// Shares of the time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Share {
    pub overall: f64,
    /// What nearly every part of the time has reached.
    pub steady: f64,
}

#[derive(Default)]
pub struct Pace {
    pub arrivals: Vec<Arrival>,
    /// The time over which it is judged.
    pub span: Span,
    pub late: Option<Share>,
    pub behind: Option<Share>,
    /// The share of the time for which it had receives open outside its rings, beyond its peers'.
    pub waiting: f64,
    /// Its receiver, which the tap does not see send, did not clear it in time.
    pub held_by: Option<EdgeId>,
}

pub struct Lateness(pub BTreeMap<HostId, Pace>);

impl Lateness {
    pub fn of(group: &Group, graph: &Graph<'_>) -> Self {
        Self(group.peers.iter().flat_map(|edges| compare(edges, group, graph)).collect())
    }

    pub fn is_judged(&self, host: HostId) -> bool {
        self.share(host).is_some()
    }

    pub fn share(&self, host: HostId) -> Option<f64> {
        let pace = self.0.get(&host)?;
        [pace.late, pace.behind].into_iter().flatten().map(|it| it.overall.clamp(0.0, 1.0)).reduce(f64::max)
    }

    /// How late it was in the pauses that ended in this time.
    pub fn within(&self, host: HostId, from: Timestamp, until: Timestamp) -> Option<f64> {
        let arrivals = &self.0.get(&host)?.arrivals;
        let [first, end] = [from, until].map(|time| arrivals.partition_point(|it| it.pause.end <= time));
        (first < end).then(|| arrivals[first..end].iter().map(|it| it.late_s).sum::<f64>().max(0.0))
    }
}

fn compare(edges: &BTreeSet<EdgeId>, group: &Group, graph: &Graph<'_>) -> BTreeMap<HostId, Pace> {
    let own = |all: &[EdgeId]| Vec::from_iter(all.iter().copied().filter(|edge| edges.contains(edge)));
    let senders = BTreeSet::from_iter(edges.iter().map(|&edge| graph[edge].hosts[0]));
    let timelines =
        BTreeMap::from_iter(senders.iter().map(|&host| (host, graph.timeline(own(&graph[host].sending)))));
    let models = Vec::from_iter(timelines.iter().step_by(timelines.len().div_ceil(MAX_PEERS).max(1)));
    let arrivals = |(&host, timeline): (&HostId, &Timeline)| {
        let peers = || models.iter().filter(|(peer, _)| **peer != host).map(|&(_, timeline)| timeline);
        (host, Vec::from_iter(timeline.pauses().filter_map(|pause| arrival(pause, peers()))))
    };
    let raw = BTreeMap::from_iter(timelines.iter().map(arrivals));
    let span = judged_span(models.iter().map(|&(_, timeline)| timeline));

    let mut paces = BTreeMap::new();
    for (&host, arrivals) in &raw {
        let (sending, receiving) = (own(&graph[host].sending), own(&graph[host].receiving));
        let mut pace = Pace { arrivals: arrivals.clone(), span, ..Pace::default() };
        // In a ring, a host cannot send before its receiver has cleared it to.
        let ring =
            sending.iter().filter(|&&it| graph[it].is_one_way && graph[it].state.receive != Receive::Unknown);
        for &edge in ring {
            match raw.get(&graph[edge].hosts[1]) {
                Some(of_receiver) => pass_on(&mut pace.arrivals, of_receiver),
                None if was_held(&pace.arrivals, graph[edge].bursts) => pace.held_by = Some(edge),
                None => {}
            }
        }
        pace.late = late_share(&pace.arrivals, span);
        pace.behind = behind_share(&sending, &receiving, span, graph);
        let outside = group.receiving(host, graph).filter(|edge| !edges.contains(edge));
        let cleared = |edge: EdgeId| {
            within(graph[edge].bursts, span).iter().map(|it| f64::from(it.cleared_us)).sum::<f64>()
        };
        pace.waiting = outside.map(cleared).sum::<f64>() / 1e6 / span.length().as_secs_f64().max(1e-3);
        paces.insert(host, pace);
    }
    let usual = quantile(paces.values().map(|pace| pace.waiting), 0.5).unwrap_or(0.0);
    paces.values_mut().for_each(|pace| pace.waiting -= usual);
    paces
}

fn judged_span<'a>(models: impl Iterator<Item = &'a Timeline> + Clone) -> Span {
    let all = Span::covering(models.clone().flat_map(|timeline| &timeline.spans));
    let start_of_rounds = |timeline: &Timeline| {
        let usual = timeline.usual_pause();
        let rounds = timeline.pauses().rev().filter(|pause| pause.length() * 2 >= usual);
        rounds.take(JUDGED_ROUNDS).last().map(|pause| pause.start)
    };
    let rounds = models.filter_map(start_of_rounds).min().unwrap_or(all.end);
    Span { start: rounds.min(all.end.minus(JUDGED_FOR)).max(all.start), ..all }
}

/// A pause must both be longer than its peers' and end after theirs. A host that merely finishes early has only the
/// first, and one whose collector's clock is behind only the second.
fn arrival<'a>(pause: Span, peers: impl Iterator<Item = &'a Timeline>) -> Option<Arrival> {
    let seconds = |from: Timestamp, to: Timestamp| to.0.wrapping_sub(from.0) as i64 as f64 / 1e9;
    let early = pause.start.plus(pause.length() / 5);
    let theirs = peers.filter_map(|peer| peer.pause_from(early)).filter(|it| it.start <= early);
    let late = theirs.map(|it| {
        seconds(it.end, pause.end)
            .min(seconds(it.start, pause.start).mul_add(-1.0, seconds(it.end, pause.end)))
    });
    // Not the median: the host before a late one is held up too, and one leaf may show only three.
    let late_s = -quantile(late.map(|late| -late), 1.0 / 3.0)?;
    (pause.length() >= MIN_PAUSE * 2).then_some(Arrival { pause, late_s })
}

/// Leaves a host only the lateness that its receiver did not have.
fn pass_on(arrivals: &mut [Arrival], of_receiver: &[Arrival]) {
    for own in arrivals.iter_mut().filter(|it| it.late_s > 0.0) {
        let middle = own.pause.start.plus(own.pause.length() / 2);
        let theirs = of_receiver.get(of_receiver.partition_point(|it| it.pause.end <= middle));
        own.late_s -=
            theirs.filter(|it| it.pause.start <= middle).map_or(0.0, |it| it.late_s.clamp(0.0, own.late_s));
    }
}

fn was_held(arrivals: &[Arrival], bursts: &[Burst]) -> bool {
    let cleared: f64 = bursts.iter().map(|burst| f64::from(burst.cleared_us) / 1e6).sum();
    cleared * 2.0 < arrivals.iter().map(|it| it.late_s).sum()
}

fn late_share(arrivals: &[Arrival], span: Span) -> Option<Share> {
    let arrivals = &arrivals[arrivals.partition_point(|it| it.pause.end <= span.start)..];
    let parts = PARTS.min(arrivals.len());
    let share = |first: usize, end: usize| {
        let until = arrivals.get(end).map_or(span.end, |next| next.pause.start);
        let time = until.since(if first == 0 {
            span.start.min(arrivals[0].pause.start)
        } else {
            arrivals[first].pause.start
        });
        arrivals[first..end].iter().map(|it| it.late_s).sum::<f64>() / time.as_secs_f64().max(1e-3)
    };
    let each =
        (0..parts).map(|part| share(part * arrivals.len() / parts, (part + 1) * arrivals.len() / parts));
    (parts >= MIN_ROUNDS).then(|| Share { overall: share(0, arrivals.len()), steady: steady(each.collect()) })
}

fn steady(mut shares: Vec<f64>) -> f64 {
    shares.sort_by(f64::total_cmp);
    shares[usize::from(shares.len() == PARTS)]
}

fn within(bursts: &[Burst], span: Span) -> &[Burst] {
    let [first, end] = [span.start, span.end].map(|time| bursts.partition_point(|it| it.end <= time));
    &bursts[first..end]
}

/// A host that waits is waited for in turn, so what is left is the origin's.
fn behind_share(sending: &[EdgeId], receiving: &[EdgeId], span: Span, graph: &Graph<'_>) -> Option<Share> {
    let share = |edges: &[EdgeId], span: Span| {
        let of_edge = |&edge: &EdgeId| {
            let bursts = within(graph[edge].bursts, span);
            let sum = |part: fn(&Burst) -> u32| bursts.iter().map(|it| f64::from(part(it))).sum::<f64>();
            let compared = sum(|it| it.compared_us);
            (compared > 0.0).then(|| sum(|it| it.behind_us) / compared)
        };
        median(edges.iter().filter_map(of_edge))
    };
    let net = |span| Some(share(sending, span)? - share(receiving, span)?);
    let part = |number: u32| {
        let [start, end] = [number, number + 1].map(|it| span.start.plus(span.length() * it / PARTS as u32));
        net(Span { start, end, bytes: 0 })
    };
    let each = Vec::from_iter((0..PARTS as u32).filter_map(part));
    (each.len() >= MIN_ROUNDS).then(|| Some(Share { overall: net(span)?, steady: steady(each) }))?
}
