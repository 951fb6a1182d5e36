//! The edges that carry data, between hosts. The addresses that share a name are one host.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

use foldhash::HashMap;

use super::timeline::{Span, Timeline};
use crate::diagnose::Directory;
use crate::evidence::{Burst, EdgeState, Pair, View, Window};
use crate::model::{Name, Timestamp};

/// An edge with less than this share of another's data is only its control traffic. NCCL also sends small
/// collectives over a tree, against the direction of its ring.
pub const LIGHT: f64 = 1.0 / 8.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EdgeId(u32);

pub struct Edge<'a> {
    pub ends: Pair,
    pub hosts: [HostId; 2],
    /// There is at least one.
    pub bursts: &'a [Burst],
    pub timeline: Timeline,
    pub state: EdgeState,
    pub bytes_per_s: f64,
    pub is_one_way: bool,
    /// Its collector has vouched for it up to then, and was last blind at this time.
    pub heard_until: Timestamp,
    pub last_blind: Option<Timestamp>,
}

pub struct Host {
    pub name: Name,
    pub sending: Vec<EdgeId>,
    pub receiving: Vec<EdgeId>,
}

#[derive(Default)]
pub struct Graph<'a> {
    edges: Vec<Edge<'a>>,
    hosts: Vec<Host>,
    by_name: HashMap<Name, HostId>,
}

impl<'a> Graph<'a> {
    pub fn of(window: &'a Window, directory: &dyn Directory) -> Self {
        let mut best = BTreeMap::<Pair, (&View, &crate::evidence::Edge)>::new();
        // The receiver's collector knows most, unless it has fallen silent.
        let rank = |(view, edge): (&View, &crate::evidence::Edge)| {
            (view.until, edge.bursts.iter().rev().take(16).any(|it| it.compared_us > 0))
        };
        let latest = window.views().values().map(|view| view.until).max().unwrap_or_default();
        let rank = |it| (rank(it).0.min(latest.minus(crate::evidence::INTERVAL * 2)), rank(it).1);
        for view in window.views().values() {
            for (&ends, edge) in view.edges.iter().filter(|(_, edge)| edge.bursts.len() > 1 || is_nccls(edge))
            {
                let known = best.entry(ends).or_insert((view, edge));
                *known = std::cmp::max_by_key((view, edge), *known, |&it| rank(it));
            }
        }
        let (mut graph, mut ids) = (Self::default(), HashMap::default());
        for (&ends, &(view, edge)) in &best {
            let hosts = ends
                .map(|end| *ids.entry(end).or_insert_with(|| graph.add_host(directory.identity(end).name)));
            if hosts[0] == hosts[1] {
                continue;
            }
            let back = best.get(&[ends[1], ends[0]]).map_or(0.0, |(_, back)| rate(&back.bursts));
            let (id, bytes_per_s) = (EdgeId(graph.edges.len() as u32), rate(&edge.bursts));
            graph.hosts[hosts[0].0 as usize].sending.push(id);
            graph.hosts[hosts[1].0 as usize].receiving.push(id);
            graph.edges.push(Edge {
                ends,
                hosts,
                bursts: &edge.bursts,
                timeline: Timeline::of_bursts(&edge.bursts),
                state: edge.state.get().copied().unwrap_or_default(),
                bytes_per_s,
                is_one_way: back < LIGHT * bytes_per_s,
                heard_until: view.until,
                last_blind: view.last_blind,
            });
        }
        graph
    }

    fn add_host(&mut self, name: Name) -> HostId {
        *self.by_name.entry(name.clone()).or_insert_with(|| {
            self.hosts.push(Host { name, sending: Vec::new(), receiving: Vec::new() });
            HostId(self.hosts.len() as u32 - 1)
        })
    }

    pub fn host_named(&self, name: &Name) -> HostId {
        self.by_name[name]
    }

    pub fn edges(&self) -> impl Iterator<Item = EdgeId> + use<> {
        (0..self.edges.len() as u32).map(EdgeId)
    }

    pub fn hosts_of(&self, edges: impl IntoIterator<Item = EdgeId>) -> BTreeSet<HostId> {
        edges.into_iter().flat_map(|edge| self[edge].hosts).collect()
    }

    pub fn timeline(&self, edges: impl IntoIterator<Item = EdgeId>) -> Timeline {
        Timeline::of(edges.into_iter().map(|edge| &self[edge].timeline))
    }

    /// The connected parts of these edges.
    pub fn components(&self, edges: impl IntoIterator<Item = EdgeId>) -> Vec<BTreeSet<EdgeId>> {
        let (mut left, mut parts) = (BTreeSet::from_iter(edges), Vec::new());
        while let Some(first) = left.pop_first() {
            let (mut part, mut reached) = (BTreeSet::from([first]), BTreeSet::from(self[first].hosts));
            let mut open = Vec::from(self[first].hosts);
            while let Some(host) = open.pop() {
                for &edge in
                    self[host].sending.iter().chain(&self[host].receiving).filter(|edge| left.remove(edge))
                {
                    part.insert(edge);
                    open.extend(self[edge].hosts.into_iter().filter(|&host| reached.insert(host)));
                }
            }
            parts.push(part);
        }
        parts
    }
}

fn is_nccls(edge: &crate::evidence::Edge) -> bool {
    !edge.bursts.is_empty()
        && edge.state.get().is_some_and(|it| it.receive != crate::evidence::Receive::Unknown)
}

/// Busy edges keep a shorter past than idle ones, so their bytes cannot be compared, and their rates can.
fn rate(bursts: &[Burst]) -> f64 {
    let spans =
        Vec::from_iter(bursts.iter().map(|it| Span { start: it.start(), end: it.end, bytes: it.bytes }));
    let all = Span::covering(&spans);
    all.bytes as f64 / all.length().as_secs_f64().max(1.0)
}

impl<'a> Index<EdgeId> for Graph<'a> {
    type Output = Edge<'a>;

    fn index(&self, id: EdgeId) -> &Edge<'a> {
        &self.edges[id.0 as usize]
    }
}

impl Index<HostId> for Graph<'_> {
    type Output = Host;

    fn index(&self, id: HostId) -> &Host {
        &self.hosts[id.0 as usize]
    }
}
