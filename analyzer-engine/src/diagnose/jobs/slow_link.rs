//! Finds the edge of a ring whose messages pass the tap more slowly than the others'.
//!
//! A message's rate also depends on how many others its NIC sends at the same time. In a ring that is much the same for
//! all, so only rings are judged.

use super::graph::{EdgeId, Graph};
use super::grouping::Group;
use super::timeline::{Span, quantile};
use crate::diagnose::{Basis, Finding, Scope};
use crate::evidence::{Evidence, Window};
use crate::model::{Diagnosis, DiagnosisKind};

const MIN_MESSAGES: u64 = 12;
const MIN_PEERS: usize = 3;
/// A link that has lost half its lanes, or fallen back to the next lower rate, is slower by two or more.
const SLOWER: f64 = 1.5;

struct Rates {
    edge: EdgeId,
    messages: u64,
    /// A link's rate is a ceiling. One in a hundred may seem to pass it, where the mirror has held frames back.
    fastest: f64,
    fast: f64,
    usual: f64,
}

pub fn find(group: &Group, graph: &Graph<'_>, recent: &Evidence, window: &Window) -> Vec<Finding> {
    let rates = |&edge: &EdgeId| {
        let rates = &recent.edges.get(&graph[edge].ends).filter(|_| graph[edge].is_one_way)?.rates;
        let (messages, fast, usual) = (rates.count(), rates.quantile(0.95)?, rates.quantile(0.5)?);
        (messages >= MIN_MESSAGES).then_some(Rates {
            edge,
            messages,
            fastest: rates.quantile(0.99)?,
            fast,
            usual,
        })
    };
    let rings = group.peers.iter().map(|ring| Vec::from_iter(ring.iter().filter_map(rates)));
    rings.flat_map(|ring| in_ring(&ring, graph, recent, window)).collect()
}

fn in_ring(ring: &[Rates], graph: &Graph<'_>, recent: &Evidence, window: &Window) -> Vec<Finding> {
    let [peers_fast, peers_usual] = [|it: &Rates| it.fast, |it: &Rates| it.usual]
        .map(|rate| quantile(ring.iter().map(rate), 0.5).unwrap_or(0.0));
    let slow = Vec::from_iter(
        ring.iter().filter(|it| it.fastest * SLOWER <= peers_fast && it.usual * SLOWER <= peers_usual),
    );
    // The edges of a ring carry the same. If they do not seem to, the tap lacks some of the QPs that share a link.
    let loads = || ring.iter().map(|it| graph[it.edge].bytes_per_s);
    let is_uneven = 4.0 * loads().fold(f64::MAX, f64::min) < 3.0 * loads().fold(0.0, f64::max);
    if ring.len() - slow.len() < MIN_PEERS || is_uneven {
        return Vec::new();
    }
    let describe = |it: &&Rates| {
        let (edge, start) = (&graph[it.edge], recent.from.get()?);
        // Loss and congestion slow messages down too, and have diagnoses of their own.
        let mut faults = window.periods().iter().flat_map(|period| period.faults.iter());
        if recent.congestion.keys().any(|ends| ends[0] == edge.ends[0])
            || faults.any(|(route, faults)| route.ends == edge.ends && faults.last >= start)
        {
            return None;
        }
        let is_slow_at =
            |end: usize| slow.iter().any(|other| graph[other.edge].ends[1 - end] == edge.ends[end]);
        let ends = (0..2).find(|&end| is_slow_at(end)).map_or(0..2, |end| end..end + 1);
        let workers = edge.hosts[ends.clone()].iter().map(|&host| graph[host].name.clone()).collect();
        // A ring goes at the pace of its slowest link.
        let spans = || edge.timeline.spans.iter().filter(|span| span.end >= start);
        let (all, busy_s) = (Span::covering(spans()), Span::covering(spans()).bytes as f64 / it.fast);
        let share = busy_s * (1.0 - it.fast / peers_fast) / all.length().as_secs_f64().max(busy_s);
        let diagnosis =
            Diagnosis { workers, cost_share: Some(share), ..Diagnosis::of(DiagnosisKind::SlowLink) };
        let basis =
            Basis::SlowLink { bytes_per_s: it.fast, peers_bytes_per_s: peers_fast, messages: it.messages };
        Some(Finding::new(
            diagnosis,
            basis,
            Scope::of_hosts(edge.ends[ends].iter().copied()),
            [all.start, all.end],
        ))
    };
    let mut found = Vec::from_iter(slow.iter().filter_map(describe));
    found.sort_by_key(|it| it.diagnosis.workers.clone());
    found.dedup_by_key(|it| it.diagnosis.workers.clone());
    found
}
