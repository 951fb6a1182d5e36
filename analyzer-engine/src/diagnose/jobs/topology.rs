//! A job's pattern, from who sends data to whom.

use std::collections::{BTreeMap, BTreeSet};

use super::edges::{Edge, Ends};
use super::grouping::Group;
use crate::collect::statistics::WorkerId;
use crate::model::Pattern;

/// An edge with less than this share of the heaviest one's data does not break a ring: NCCL sends small collectives
/// over a tree.
const LIGHT: u64 = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topology {
    pub pattern: Pattern,
    /// Data flows along open chains, which may be parts of a ring.
    pub is_partial: bool,
    /// Along a ring or its chains, in the order that data flows.
    pub workers: Vec<WorkerId>,
    /// The edges of the ring or its chains.
    pub ring: Vec<Ends>,
    /// Workers have different roles and send in turn: the stages of a pipeline, or a server and its clients.
    pub takes_turns: bool,
    /// Receivers send small requests against the flow of data, as NCCL's clear-to-sends are.
    pub has_clear_to_send: bool,
    pub data_senders: usize,
    /// The edges that carry data carry about the same.
    pub is_balanced: bool,
}

impl Topology {
    pub fn of(group: &Group, all: &BTreeMap<Ends, Edge>) -> Self {
        let workers = group.workers();
        let data: BTreeMap<Ends, u64> = group
            .edges(all)
            .filter(|(_, edge)| edge.carries_data())
            .map(|(ends, edge)| (ends, edge.bytes))
            .collect();
        let heaviest = data.values().copied().max().unwrap_or(0);
        let heavy: Vec<_> =
            data.iter().filter(|&(_, bytes)| bytes * LIGHT >= heaviest).map(|(&ends, _)| ends).collect();
        let is_two_way = data.keys().any(|&[one, other]| data.contains_key(&[other, one]));
        let (count, is_balanced) = (workers.len(), data.values().all(|bytes| bytes * 2 > heaviest));
        let mut this = Self {
            takes_turns: is_two_way && if count == 2 { !is_balanced } else { group.pairs.len() < count },
            has_clear_to_send: group.edges(all).any(|(_, edge)| !edge.carries_data()),
            data_senders: data.keys().map(|[sender, _]| sender).collect::<BTreeSet<_>>().len(),
            is_balanced,
            workers: workers.iter().copied().collect(),
            ..Self::default()
        };
        if let Some((order, chains)) = follow(&heavy, &workers).filter(|_| !this.takes_turns) {
            // Nothing shows in which order several chains follow each other.
            this.pattern = if chains <= 1 { Pattern::Ring } else { Pattern::Other };
            (this.workers, this.ring, this.is_partial) = (order, heavy, chains > 0);
        } else if count >= 3 && 10 * data.len() >= 9 * count * (count - 1) {
            this.pattern = Pattern::AllToAll;
        }
        this
    }

    /// Whether the pattern alone shows that no worker can finish a step before all have begun it.
    pub fn is_collective(&self) -> bool {
        self.pattern != Pattern::Other && !self.is_partial && self.workers.len() >= 3
    }
}

/// The workers in the order that data flows, and the number of open chains: 0 for a ring. `None` for any other shape.
fn follow(edges: &[Ends], workers: &BTreeSet<WorkerId>) -> Option<(Vec<WorkerId>, usize)> {
    let mut next: BTreeMap<_, _> = edges.iter().map(|&[sender, receiver]| (sender, receiver)).collect();
    let receivers: BTreeSet<_> = next.values().copied().collect();
    if next.len() != edges.len() || receivers.len() != edges.len() {
        return None;
    }
    let heads: Vec<_> = workers.difference(&receivers).copied().collect();
    let mut order = Vec::new();
    for &head in heads.iter().chain(workers.first().filter(|_| heads.is_empty())) {
        let chain = std::iter::successors(Some(head), |worker| next.remove(worker).filter(|&it| it != head));
        order.extend(chain);
    }
    let is_whole =
        order.len() == workers.len() && heads.iter().all(|head| edges.iter().any(|it| it[0] == *head));
    is_whole.then_some((order, heads.len()))
}
