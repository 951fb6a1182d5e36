//! A job's pattern, from who sends data to whom.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::{Graph, HostId, LIGHT};
use super::grouping::Group;
use crate::model::{Job, Pattern};

/// Fills in the pattern and the workers.
pub fn describe(group: &Group, graph: &Graph<'_>) -> Job {
    let (hosts, edges) =
        (graph.hosts_of(group.edges.iter().copied()), || group.edges.iter().map(|&it| &graph[it]));
    let heaviest = edges().map(|edge| edge.bytes_per_s).fold(0.0, f64::max);
    let heavy =
        BTreeSet::from_iter(edges().filter(|it| it.bytes_per_s >= LIGHT * heaviest).map(|it| it.hosts));
    let mut job = Job::default();
    let order = match follow(&heavy, &hosts) {
        Some((mut order, chains)) => {
            // Nothing shows in which order several chains follow each other.
            (job.pattern, job.partial) =
                (if chains <= 1 { Pattern::Ring } else { Pattern::Other }, chains > 0);
            let first = (0..order.len()).min_by_key(|&at| &graph[order[at]].name).filter(|_| chains == 0);
            order.rotate_left(first.unwrap_or(0));
            order
        }
        None => {
            let pairs = BTreeSet::from_iter(edges().map(|edge| edge.hosts)).len();
            if hosts.len() >= 3 && 10 * pairs >= 9 * hosts.len() * (hosts.len() - 1) {
                job.pattern = Pattern::AllToAll;
            }
            let mut order = Vec::from_iter(hosts);
            order.sort_by_key(|&host| (graph[host].name.len(), &graph[host].name));
            order
        }
    };
    Job { workers: order.into_iter().map(|host| graph[host].name.clone()).collect(), ..job }
}

/// The hosts in the order that data flows, and the number of open chains: 0 for a ring. `None` for any other shape.
fn follow(edges: &BTreeSet<[HostId; 2]>, hosts: &BTreeSet<HostId>) -> Option<(Vec<HostId>, usize)> {
    let mut next: BTreeMap<_, _> = edges.iter().map(|&[sender, receiver]| (sender, receiver)).collect();
    let receivers: BTreeSet<_> = next.values().copied().collect();
    let heads: Vec<_> = hosts.difference(&receivers).copied().collect();
    if next.len() != edges.len()
        || receivers.len() != edges.len()
        || !heads.iter().all(|it| next.contains_key(it))
    {
        return None;
    }
    let mut order = Vec::new();
    for &head in heads.iter().chain(hosts.first().filter(|_| heads.is_empty())) {
        order.extend(std::iter::successors(Some(head), |host| next.remove(host).filter(|&it| it != head)));
    }
    (order.len() == hosts.len()).then_some((order, heads.len()))
}
