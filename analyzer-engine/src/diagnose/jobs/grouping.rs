//! Which edges make a job, and which of its hosts do the same work.
//!
//! An edge belongs to a job if it is NCCL's, lies on a ring, ends its rounds together with a cycle of others, or has
//! the same steps as its neighbours. Traffic to storage does none of these.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::{EdgeId, Graph, HostId};
use super::steps;

/// The edges of a ring carry the same, but for a broadcast, or the round that is going on.
const LEVEL: f64 = 1.5;
/// So many edges are tried as the model for others, in each set of connected hosts.
const MAX_MODELS: usize = 8;
/// Chains are compared with so many others.
const MAX_CHAINS: usize = 64;
/// A chain is trimmed from its ends so often. What is left of a longer one is a ring as well.
const MAX_TRIMS: usize = 16;

pub struct Group {
    pub edges: BTreeSet<EdgeId>,
    /// Each holds the edges of hosts that do the same work: a ring, the chains of one that a tap shows, or a whole
    /// job in which all have as many partners. A pipeline's stages are no peers.
    pub peers: Vec<BTreeSet<EdgeId>>,
}

impl Group {
    pub fn sending<'a>(&'a self, host: HostId, graph: &'a Graph<'_>) -> impl Iterator<Item = EdgeId> + Clone {
        graph[host].sending.iter().copied().filter(|edge| self.edges.contains(edge))
    }

    pub fn receiving<'a>(
        &'a self,
        host: HostId,
        graph: &'a Graph<'_>,
    ) -> impl Iterator<Item = EdgeId> + Clone {
        graph[host].receiving.iter().copied().filter(|edge| self.edges.contains(edge))
    }

    /// Whether the tap shows whom this host may be waiting for. One on another leaf shows with fewer senders than
    /// its neighbours in the ring have.
    pub fn has_senders_in_view(&self, host: HostId, graph: &Graph<'_>) -> bool {
        let senders = |host| self.receiving(host, graph).count();
        let rings =
            self.sending(host, graph).chain(self.receiving(host, graph)).filter(|&it| graph[it].is_one_way);
        let own = senders(host);
        own > 0 && rings.flat_map(|edge| graph[edge].hosts).all(|mate| 2 * senders(mate) <= 3 * own)
    }
}

/// The largest first.
pub fn groups(graph: &Graph<'_>) -> Vec<Group> {
    let mut members = rings(graph);
    members.extend(graph.edges().filter(|&edge| graph[edge].state.is_counted));
    let (taken, mut jobs) = (graph.hosts_of(members.iter().copied()), graph.components(members));
    let others = graph.edges().filter(|&edge| graph[edge].hosts.iter().all(|host| !taken.contains(host)));
    for mut left in graph.components(others) {
        for _ in 0..MAX_MODELS {
            jobs.extend(take_alike(&mut left, graph));
        }
    }
    let has_two_senders = |edges: &BTreeSet<EdgeId>| {
        let mut senders = edges.iter().map(|&edge| graph[edge].hosts[0]);
        senders.next().is_some_and(|first| senders.any(|other| other != first))
    };
    let jobs = join_chains(jobs, graph).into_iter().filter(has_two_senders);
    let mut groups: Vec<_> = jobs.map(|edges| Group { peers: peers(&edges, graph), edges }).collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.edges.len()));
    groups
}

/// The edges whose sender gets as much as it sends on them, and whose receiver passes as much on.
fn rings(graph: &Graph<'_>) -> BTreeSet<EdgeId> {
    let mut edges = BTreeSet::from_iter(graph.edges().filter(|&edge| graph[edge].is_one_way));
    for _ in 0..MAX_TRIMS {
        let is_passed_on = |&edge: &EdgeId| {
            let ([sender, receiver], rate) = (graph[edge].hosts, graph[edge].bytes_per_s);
            let is_level = |other: &EdgeId| {
                (1.0 / LEVEL..LEVEL).contains(&(graph[*other].bytes_per_s / rate)) && edges.contains(other)
            };
            graph[sender].receiving.iter().any(is_level) && graph[receiver].sending.iter().any(is_level)
        };
        let kept = BTreeSet::from_iter(edges.iter().copied().filter(is_passed_on));
        if std::mem::replace(&mut edges, kept).len() == edges.len() {
            break;
        }
    }
    edges
}

/// Takes the busiest edge out of `left`, and with it the job that it is part of, if any.
fn take_alike(left: &mut BTreeSet<EdgeId>, graph: &Graph<'_>) -> Option<BTreeSet<EdgeId>> {
    let model = *left.iter().max_by(|&&a, &&b| graph[a].bytes_per_s.total_cmp(&graph[b].bytes_per_s))?;
    let around_model = |is_alike: &dyn Fn(EdgeId) -> bool| {
        let alike = left.iter().copied().filter(|&edge| edge == model || is_alike(edge));
        graph.components(alike).into_iter().find(|part| part.contains(&model))
    };
    // Two edges may end a few rounds together by chance, and a client does with its server. A whole cycle does not.
    let has_cycle = |edges: &BTreeSet<EdgeId>| {
        let pairs = edges.iter().map(|&edge| graph[edge].hosts).map(|[a, b]| [a.min(b), a.max(b)]);
        BTreeSet::from_iter(pairs).len() >= graph.hosts_of(edges.iter().copied()).len()
    };
    let together = around_model(&|edge| graph[edge].timeline.keeps_pace_with(&graph[model].timeline));
    let in_step = || {
        let period = steps::strict_period(&graph[model].timeline)?;
        around_model(&|edge| {
            steps::strict_period(&graph[edge].timeline).is_some_and(|it| steps::are_same(it, period))
        })
    };
    let job = together.filter(has_cycle).or_else(in_step);
    let hosts =
        graph.hosts_of(job.iter().flatten().copied().filter(|_| job.as_ref().is_some_and(|it| it.len() > 1)));
    left.remove(&model);
    // All that its hosts send each other is the job's.
    let mut job = job?;
    job.extend(left.iter().filter(|&&edge| graph[edge].hosts.iter().all(|host| hosts.contains(host))));
    left.retain(|&edge| graph[edge].hosts.iter().all(|host| !hosts.contains(host)));
    Some(job)
}

/// Whether some host only sends, or only receives, as at the ends of the part of a ring that one leaf shows.
pub fn is_chain(edges: &BTreeSet<EdgeId>, graph: &Graph<'_>) -> bool {
    let [senders, receivers] =
        [0, 1].map(|end| BTreeSet::from_iter(edges.iter().map(|&it| graph[it].hosts[end])));
    senders != receivers && edges.iter().all(|&edge| graph[edge].is_one_way)
}

/// Chains with no host in common are parts of one ring if their rounds end together.
fn join_chains(parts: Vec<BTreeSet<EdgeId>>, graph: &Graph<'_>) -> Vec<BTreeSet<EdgeId>> {
    let (chains, mut whole): (Vec<_>, Vec<_>) = parts.into_iter().partition(|part| is_chain(part, graph));
    let mut joined: Vec<(EdgeId, BTreeSet<EdgeId>)> = Vec::new();
    for chain in chains {
        let Some(&model) = chain.iter().min_by_key(|&&edge| graph[edge].timeline.spans.len()) else {
            continue;
        };
        let is_same_ring = |other: EdgeId| {
            (1.0 / LEVEL..LEVEL).contains(&(graph[other].bytes_per_s / graph[model].bytes_per_s))
                && graph[other].timeline.keeps_pace_with(&graph[model].timeline)
        };
        match joined.iter_mut().take(MAX_CHAINS).find(|(other, _)| is_same_ring(*other)) {
            Some((_, ring)) => ring.extend(chain),
            None => joined.push((model, chain)),
        }
    }
    whole.extend(joined.into_iter().map(|(_, ring)| ring));
    whole
}

fn peers(edges: &BTreeSet<EdgeId>, graph: &Graph<'_>) -> Vec<BTreeSet<EdgeId>> {
    let one_way = graph.components(edges.iter().copied().filter(|&edge| graph[edge].is_one_way));
    let rings = Vec::from_iter(join_chains(one_way, graph).into_iter().filter(|ring| ring.len() > 1));
    let mut partners = BTreeMap::<HostId, usize>::new();
    edges.iter().for_each(|&edge| *partners.entry(graph[edge].hosts[0]).or_default() += 1);
    let is_symmetric = partners.values().min() == partners.values().max();
    if rings.is_empty() && is_symmetric { vec![edges.clone()] } else { rings }
}
