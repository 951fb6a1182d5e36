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

/// A host is judged over its last 20 rounds, in which chance makes none late each time, but over 10 to 30 s and no fewer
/// than 7. NCCL's rounds may be only layers, so there it takes the 30 s.
const JUDGED_ROUNDS: [usize; 2] = [7, 20];
const JUDGED_FOR: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(30)];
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
    pub is_late_each_time: bool,
    /// `behind` rests on NCCL's counts, and then tells more than `late`.
    pub is_counted: bool,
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
        let late = pace.late.filter(|_| !pace.is_counted || pace.behind.is_none());
        [late, pace.behind].into_iter().flatten().map(|it| it.overall.clamp(0.0, 1.0)).reduce(f64::max)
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
    let is_ring = edges.iter().all(|&edge| graph[edge].is_one_way);
    let is_all_to_all = senders.len() > 2 && edges.len() >= senders.len() * (senders.len() - 1);
    let arrivals = |(&host, timeline): (&HostId, &Timeline)| {
        let peers = || models.iter().filter(|(peer, _)| **peer != host).map(|&(_, timeline)| timeline);
        let arrival = |pause| {
            let arrival = arrival(pause, peers(), is_all_to_all)?;
            let has_held_up = !is_ring || do_most_go_on_after(pause, peers());
            Some(Arrival {
                late_s: if has_held_up { arrival.late_s } else { arrival.late_s.min(0.0) },
                pause,
            })
        };
        (host, Vec::from_iter(timeline.pauses().filter_map(arrival)))
    };
    let raw = BTreeMap::from_iter(timelines.iter().map(arrivals));
    let span = judged_span(
        models.iter().map(|&(_, timeline)| timeline),
        edges.iter().any(|&edge| graph[edge].state.is_counted),
    );

    let has_clear_to_sends = edges.iter().any(|&edge| graph[edge].state.receive != Receive::Unknown);
    let mut paces = BTreeMap::new();
    for (&host, arrivals) in &raw {
        let (sending, receiving) = (own(&graph[host].sending), own(&graph[host].receiving));
        let mut pace = Pace { arrivals: arrivals.clone(), span, ..Pace::default() };
        // In a ring, a host cannot send before its receiver has cleared it to.
        for &edge in sending.iter().filter(|&&it| graph[it].is_one_way && has_clear_to_sends) {
            match raw.get(&graph[edge].hosts[1]) {
                Some(_) if was_held(&pace.arrivals, graph[edge].bursts) => {
                    pace.arrivals.iter_mut().for_each(|it| it.late_s = 0.0)
                }
                Some(of_receiver) => pass_on(&mut pace.arrivals, of_receiver),
                None if was_held(&pace.arrivals, graph[edge].bursts) => pace.held_by = Some(edge),
                None => {}
            }
        }
        pace.late = late_share(&pace.arrivals, span);
        pace.is_late_each_time = is_late_each_time(&pace.arrivals, span);
        // One port's tap shows no peer that is not held up too, but it shows who has cleared whom to send.
        let is_at_a_port = senders.len() == 2 && is_ring && has_clear_to_sends;
        let wait: Wait = match is_at_a_port {
            true => |it| [it.cleared_us, it.pause_us.saturating_add(it.length_us)],
            false => |it| [it.behind_us, it.compared_us],
        };
        pace.is_counted = !is_at_a_port && sending.iter().all(|&edge| graph[edge].state.is_counted);
        pace.behind = behind_share(&sending, &receiving, span, wait, graph);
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

fn judged_span<'a>(models: impl Iterator<Item = &'a Timeline> + Clone, is_nccls: bool) -> Span {
    let all = Span::covering(models.clone().flat_map(|timeline| &timeline.spans));
    let start_of_rounds = |timeline: &Timeline, count| {
        let usual = timeline.usual_pause();
        let rounds = timeline.pauses().rev().filter(|pause| pause.length() * 2 >= usual);
        rounds.take(count).last().map(|pause| pause.start)
    };
    let [fewest, enough] =
        JUDGED_ROUNDS.map(|count| models.clone().filter_map(|it| start_of_rounds(it, count)).min());
    let [latest, earliest] = JUDGED_FOR.map(|time| all.end.minus(time));
    let start = enough
        .filter(|_| !is_nccls)
        .unwrap_or(earliest)
        .clamp(earliest, latest)
        .min(fewest.unwrap_or(latest));
    Span { start: start.max(all.start), ..all }
}

/// A pause must both be longer than its peers' and end after theirs. A host that merely finishes early has only the
/// first, and one that takes its turn after them only the second. In an all-to-all there are no turns, and a host may
/// send all that it has before it waits.
fn arrival<'a>(
    pause: Span,
    peers: impl Iterator<Item = &'a Timeline>,
    is_all_to_all: bool,
) -> Option<Arrival> {
    let seconds = |from: Timestamp, to: Timestamp| to.0.wrapping_sub(from.0) as i64 as f64 / 1e9;
    let early = pause.start.plus(pause.length() / 5);
    let theirs = peers.filter_map(|peer| peer.pause_from(early)).filter(|it| it.start <= early);
    let late = theirs.map(|it| {
        let began_later = if is_all_to_all { 0.0 } else { seconds(it.start, pause.start).max(0.0) };
        seconds(it.end, pause.end) - began_later
    });
    // Not the median: the host before a late one is held up too, and one leaf may show only three.
    let late_s = -quantile(late.map(|late| -late), 1.0 / 3.0)?;
    (pause.length() >= MIN_PAUSE * 2).then_some(Arrival { pause, late_s })
}

/// A whole ring goes on when its last rank has arrived. Where ranks wait only for their neighbours, some always seem late.
fn do_most_go_on_after<'a>(pause: Span, peers: impl Iterator<Item = &'a Timeline>) -> bool {
    let [from, until] = [pause.end.minus(MIN_PAUSE), pause.end.plus((pause.length() / 8).max(2 * MIN_PAUSE))];
    let goes_on = |peer: &Timeline| {
        peer.spans.get(peer.spans.partition_point(|it| it.end < from)).is_some_and(|it| it.start <= until)
    };
    peers.map(|peer| if goes_on(peer) { 1 } else { -2 }).sum::<i32>() >= 0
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
    cleared * 2.0 < arrivals.iter().map(|it| (it.late_s - MIN_PAUSE.as_secs_f64()).max(0.0)).sum()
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

/// Where peers wait for a rank, it is about as late each time. Where they compute ahead, the lateness of a rank that is
/// only a little slower starts at nothing and grows with every layer, though it costs them only once in a step.
fn is_late_each_time(arrivals: &[Arrival], span: Span) -> bool {
    let arrivals = &arrivals[arrivals.partition_point(|it| it.pause.end <= span.start)..];
    let pause_s = |it: &Arrival| it.pause.length().as_secs_f64();
    let all_s: f64 = arrivals.iter().map(pause_s).sum();
    let usual = arrivals.iter().map(|it| it.late_s).sum::<f64>() / all_s;
    // Lateness that grows evenly from nothing is below this for 30% of the time.
    arrivals.iter().filter(|it| it.late_s < 0.6 * usual * pause_s(it)).map(pause_s).sum::<f64>()
        <= all_s / 6.0
}

fn steady(mut shares: Vec<f64>) -> f64 {
    shares.sort_by(f64::total_cmp);
    shares[usize::from(shares.len() == PARTS)]
}

fn within(bursts: &[Burst], span: Span) -> &[Burst] {
    let [first, end] = [span.start, span.end].map(|time| bursts.partition_point(|it| it.end <= time));
    &bursts[first..end]
}

/// For how long a burst was waited for, and for how long that could be told.
type Wait = fn(&Burst) -> [u32; 2];

/// A host that waits is waited for in turn, so what is left is the origin's.
fn behind_share(
    sending: &[EdgeId],
    receiving: &[EdgeId],
    span: Span,
    wait: Wait,
    graph: &Graph<'_>,
) -> Option<Share> {
    let share = |edges: &[EdgeId], span: Span| {
        let of_edge = |&edge: &EdgeId| {
            let bursts = within(graph[edge].bursts, span);
            let [waited, compared] =
                [0, 1].map(|at| bursts.iter().map(|it| f64::from(wait(it)[at])).sum::<f64>());
            (compared > 0.0).then(|| waited / compared)
        };
        median(edges.iter().filter_map(of_edge))
    };
    // Each rail is a ring of its own, and only one of a host's GPUs may be slow.
    let on_rail = |edges: &[EdgeId], end: usize, address| {
        Vec::from_iter(edges.iter().copied().filter(|&it| graph[it].ends[end] == address))
    };
    let rails = BTreeSet::from_iter(sending.iter().map(|&edge| graph[edge].ends[0]));
    let rails =
        Vec::from_iter(rails.into_iter().map(|it| [on_rail(sending, 0, it), on_rail(receiving, 1, it)]));
    let net = |span| {
        let each = rails
            .iter()
            .filter_map(|[sending, receiving]| Some(share(sending, span)? - share(receiving, span)?));
        each.reduce(f64::max).or_else(|| Some(share(sending, span)? - share(receiving, span)?))
    };
    let part = |number: u32| {
        let [start, end] = [number, number + 1].map(|it| span.start.plus(span.length() * it / PARTS as u32));
        net(Span { start, end, bytes: 0 })
    };
    let each = Vec::from_iter((0..PARTS as u32).filter_map(part));
    (each.len() >= MIN_ROUNDS).then(|| Some(Share { overall: net(span)?, steady: steady(each) }))?
}
