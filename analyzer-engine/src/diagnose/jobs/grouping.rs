//! Finds which edges belong to one job: they share workers, and their bursts have one period.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::edges::{Edge, Ends};
use super::rhythm::Span;
use super::topology::Topology;
use crate::collect::statistics::WorkerId;

type AllEdges = BTreeMap<Ends, Edge>;

/// A job takes in the edges that have been in so many of its latest steps.
pub const KNOWN_STEPS: usize = 8;
/// No more periods are tried in one analysis.
const MAX_PERIODS: usize = 16;
/// An edge with more bursts has had its chance to show a period.
const MAX_YOUNG_BURSTS: usize = 3;
/// The parts of a ring end their steps this close together.
const SAME_END: Duration = Duration::from_millis(5);
/// Each part is compared with each other, so there is a limit.
const MAX_PARTS: usize = 256;

/// Two workers, the lower first.
pub type Pair = [WorkerId; 2];

fn pair([one, other]: Ends) -> Pair {
    [one.min(other), one.max(other)]
}

/// The workers that may be a job, as pairs that exchange requests.
#[derive(Clone, Debug, Default)]
pub struct Group {
    pub pairs: BTreeSet<Pair>,
    /// `None` if there have been too few bursts to tell.
    pub period: Option<Duration>,
    /// The latest, if it is known to be a job.
    pub steps: Vec<Span>,
}

impl Group {
    pub fn workers(&self) -> BTreeSet<WorkerId> {
        self.pairs.iter().flatten().copied().collect()
    }

    pub fn ends(&self) -> impl Iterator<Item = Ends> {
        self.pairs.iter().flat_map(|&[one, other]| [[one, other], [other, one]])
    }

    /// Whether an edge takes part in the known steps: it finishes with them, and is silent between them unless it
    /// `has_period` of its own to show. This needs no regularity, so it finds the edges whose bursts are too ragged.
    fn is_in_step(&self, edge: &Edge, has_period: bool) -> bool {
        let (Some(first), Some(last)) = (self.steps.first(), self.steps.last()) else { return false };
        let margin = self.period.unwrap_or_default() / 10;
        let bursts = edge.bursts.iter().rev().map(|burst| burst.span).take_while(|it| it.end >= first.start);
        let bursts: Vec<_> = bursts.filter(|it| it.start <= last.end).collect();
        let ends_with = |step: &&Span| {
            bursts.iter().any(|it| (step.end.minus(margin)..=step.end.plus(margin)).contains(&it.end))
        };
        let is_inside = |it: &&Span| {
            self.steps
                .iter()
                .any(|step| it.start >= step.start.minus(margin) && it.end <= step.end.plus(margin))
        };
        let is_silent_between = 10 * bursts.iter().filter(is_inside).count() >= 9 * bursts.len();
        // Without its late rank, a job seems to have one step before the wait and one after. That rank is in only half
        // of those steps.
        let eighths = if is_silent_between { 3 } else { 6 };
        (has_period || is_silent_between)
            && 8 * self.steps.iter().filter(ends_with).count() >= (eighths * self.steps.len()).max(24)
    }

    pub fn edges<'a>(&'a self, all: &'a AllEdges) -> impl Iterator<Item = (Ends, &'a Edge)> {
        self.ends().filter_map(|ends| Some((ends, all.get(&ends)?)))
    }
}

#[derive(Clone, Copy, Default)]
struct PairTraffic {
    bytes: u64,
    bursts: usize,
    periods: [Option<Duration>; 2],
}

impl PairTraffic {
    /// Where a wait is as long as the computing, an edge seems to have two steps for each of the job's.
    fn fits(&self, period: Duration) -> bool {
        let fits =
            |own: &Duration| [period, period * 2, period / 2].iter().any(|&it| is_same_period(*own, it));
        self.periods.iter().flatten().any(fits)
    }
}

fn is_same_period(one: Duration, other: Duration) -> bool {
    one.max(other) <= one.min(other) + one.min(other) / 10
}

/// The period that most pairs have.
fn commonest_period(pairs: &BTreeMap<Pair, PairTraffic>) -> Option<Duration> {
    let mut periods: Vec<_> =
        pairs.values().filter_map(|it| it.periods.into_iter().flatten().max()).collect();
    periods.sort();
    let alike_from =
        |at: usize| &periods[at..][..periods[at..].partition_point(|&it| is_same_period(periods[at], it))];
    (0..periods.len()).map(alike_from).max_by_key(|alike| alike.len()).map(|alike| alike[alike.len() / 2])
}

/// The pairs that exchange data. Keep-alives make no job.
fn pairs_with_data(all: &AllEdges) -> BTreeMap<Pair, PairTraffic> {
    let mut pairs = BTreeMap::<Pair, PairTraffic>::new();
    for (&ends, edge) in all.iter().filter(|(_, edge)| !edge.bursts.is_empty()) {
        let traffic = pairs.entry(pair(ends)).or_default();
        traffic.bytes += if edge.carries_data() { edge.bytes } else { 0 };
        traffic.bursts = traffic.bursts.max(edge.bursts.len());
        traffic.periods[usize::from(ends[0] < ends[1])] = edge.period;
    }
    pairs.retain(|_, traffic| traffic.bytes > 0);
    pairs
}

/// No worker is in two groups. The `known` ones keep their pairs for as long as those have bursts, however irregular.
pub fn groups(all: &AllEdges, known: Vec<Group>, resolution: Duration) -> Vec<Group> {
    let mut free = pairs_with_data(all);
    let (mut groups, mut known) = (Vec::new(), known.into_iter());
    let mut new_periods = 0..MAX_PERIODS;
    loop {
        let commonest = || Some(Group { period: Some(commonest_period(&free)?), ..Group::default() });
        let Some(seed) = known.next().or_else(|| new_periods.next().and_then(|_| commonest())) else { break };
        let (own, period) = (seed.workers(), seed.period.unwrap_or_default());
        let fits = |&(&pair, traffic): &(&Pair, &PairTraffic)| {
            let edges = [pair, [pair[1], pair[0]]].into_iter().filter_map(|ends| all.get(&ends));
            let is_in_step = |edge: &Edge| edge.carries_data() && seed.is_in_step(edge, traffic.fits(period));
            if own.is_empty() {
                traffic.fits(period)
            } else {
                seed.pairs.contains(&pair) || edges.into_iter().any(is_in_step)
            }
        };
        let fitting: Vec<_> = free.iter().filter(fits).map(|(&pair, _)| pair).collect();
        let mut parts = connected(fitting.into_iter());
        if !own.is_empty() {
            parts.retain(|part| part.iter().flatten().any(|worker| own.contains(worker)));
            parts = vec![parts.into_iter().flatten().collect()];
        }
        for pairs in parts.into_iter().filter(|pairs| !pairs.is_empty()) {
            groups.push(take_group(Group { pairs, period: seed.period, steps: Vec::new() }, &mut free));
        }
    }
    let mut groups = join_parts_of_rings(groups, all, resolution);
    let young = connected(free.keys().copied()).into_iter();
    let young = young.filter(|pairs| pairs.iter().all(|pair| free[pair].bursts <= MAX_YOUNG_BURSTS));
    groups.extend(young.map(|pairs| Group { pairs, ..Group::default() }));
    groups
}

/// Takes the group's workers out of `free`. It gains the pairs among them that have not shown its period yet, if those
/// are few and not far busier than its own.
fn take_group(mut group: Group, free: &mut BTreeMap<Pair, PairTraffic>) -> Group {
    let (workers, mut gained) = (group.workers(), Vec::new());
    let most_bursts =
        group.pairs.iter().filter_map(|pair| free.get(pair)).map(|it| it.bursts).max().unwrap_or(0);
    free.retain(|pair, traffic| {
        let inside = pair.iter().filter(|worker| workers.contains(worker)).count();
        if inside == 2 && (3..=2 * most_bursts).contains(&traffic.bursts) && !group.pairs.contains(pair) {
            gained.push(*pair);
        }
        inside == 0
    });
    if 2 * gained.len() <= group.pairs.len() {
        group.pairs.extend(gained);
    }
    group
}

/// The connected components.
fn connected(pairs: impl Iterator<Item = Pair> + Clone) -> Vec<BTreeSet<Pair>> {
    let size = pairs.clone().map(|[_, higher]| higher.index() + 1).max().unwrap_or(0);
    let mut parents: Vec<_> = (0..size).collect();
    let root = |parents: &mut [usize], worker: WorkerId| {
        let mut at = worker.index();
        while parents[at] != at {
            (parents[at], at) = (parents[parents[at]], parents[at]);
        }
        at
    };
    for pair in pairs.clone() {
        let [one, other] = pair.map(|worker| root(&mut parents, worker));
        parents[one.max(other)] = one.min(other);
    }
    let mut parts = BTreeMap::<usize, BTreeSet<Pair>>::new();
    for pair in pairs {
        parts.entry(root(&mut parents, pair[0])).or_default().insert(pair);
    }
    parts.into_values().collect()
}

/// A leaf's tap shows a ring as several chains with no worker in common. They are one job if their steps end together.
fn join_parts_of_rings(groups: Vec<Group>, all: &AllEdges, resolution: Duration) -> Vec<Group> {
    let (parts, mut others): (Vec<_>, Vec<_>) =
        groups.into_iter().partition(|group| Topology::of(group, all).is_partial);
    let mut joined: Vec<(Group, &Edge)> = Vec::new();
    for part in parts {
        let data = part.ends().filter_map(|ends| all.get(&ends)).filter(|edge| edge.carries_data());
        let Some(plainest) = data.min_by_key(|edge| edge.bursts.len()).filter(|_| joined.len() < MAX_PARTS)
        else {
            others.push(part);
            continue;
        };
        let margin = SAME_END.min(part.period.unwrap_or_default() / 50) + resolution;
        match joined.iter_mut().find(|(_, edge)| end_together(edge, plainest, margin)) {
            Some((group, _)) => group.pairs.extend(part.pairs),
            None => joined.push((part, plainest)),
        }
    }
    others.extend(joined.into_iter().map(|(group, _)| group));
    others
}

/// Whether most bursts of the edge that has fewer end with one of the other's.
fn end_together(one: &Edge, other: &Edge, margin: Duration) -> bool {
    let [fewer, more] = if one.bursts.len() <= other.bursts.len() { [one, other] } else { [other, one] };
    let has_match = |end: &crate::model::Timestamp| {
        let at = more.bursts.partition_point(|burst| burst.span.end < end.minus(margin));
        more.bursts.get(at).is_some_and(|burst| burst.span.end <= end.plus(margin))
    };
    let matches = fewer.bursts.iter().map(|burst| burst.span.end).filter(has_match).count();
    matches >= 3 && 2 * matches >= fewer.bursts.len()
}
