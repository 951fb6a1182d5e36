//! Finds the edge of a ring whose messages pass the tap more slowly than the others'.
//!
//! A message's rate also depends on how many others its NIC sends at the same time. In a ring that is much the same for
//! all, so only rings are judged. An edge's fastest messages must be slow as well as its usual ones, and so must all its
//! messages together.

use std::collections::BTreeMap;
use std::time::Duration;

use super::edges::{Edge, Ends, TimedMessage};
use super::rhythm::{Span, quantile};
use super::troubles::Troubles;
use crate::collect::statistics::WorkerId;

const MIN_MESSAGES: usize = 12;
const MIN_PEERS: usize = 3;
/// A link that has lost half its lanes, or fallen back to the next lower rate, is slower by two or more.
const SLOWER: f64 = 1.5;
/// Many captures have times in microseconds.
const MIN_MESSAGE_TIME: Duration = Duration::from_micros(2);

#[derive(Clone, Debug)]
pub struct SlowLink {
    /// One if its messages are slow both ways, and otherwise the sender and the receiver.
    pub suspects: Vec<WorkerId>,
    pub span: Span,
    pub messages: u64,
    /// Those of the fastest messages.
    pub bytes_per_s: f64,
    pub peers_bytes_per_s: f64,
}

struct Rates<'a> {
    ends: Ends,
    edge: &'a Edge,
    fast: f64,
    usual: f64,
}

fn rate(message: &TimedMessage) -> f64 {
    message.bytes as f64 / message.span.length().as_secs_f64().max(1e-9)
}

impl<'a> Rates<'a> {
    fn of(ends: Ends, edge: &'a Edge, communication_s: f64) -> Option<Self> {
        let time = quantile(edge.messages.iter().map(|it| it.span.length().as_secs_f64()), 0.5)?;
        let rates = || edge.messages.iter().map(rate);
        let (fast, usual) =
            (quantile(rates(), 0.95)?.max(edge.bytes as f64 / communication_s), quantile(rates(), 0.5)?);
        (edge.messages.len() >= MIN_MESSAGES && time >= MIN_MESSAGE_TIME.as_secs_f64()).then_some(Self {
            ends,
            edge,
            fast,
            usual,
        })
    }

    fn span(&self) -> Option<Span> {
        Some(Span { start: self.edge.messages.front()?.span.start, end: self.edge.messages.back()?.span.end })
    }

    /// Loss and congestion slow messages down too, and have diagnoses of their own.
    fn is_explained(&self, troubles: &Troubles) -> bool {
        self.span().is_none_or(|span| {
            self.edge.last_cnp.max(self.edge.last_retransmission) >= span.start
                || self.ends.iter().all(|&worker| troubles.time_lost(worker, span).is_some())
        })
    }
}

/// `communication_s` is how long the job has communicated in all.
pub fn find(
    ring: &[Ends],
    communication_s: f64,
    all: &BTreeMap<Ends, Edge>,
    troubles: &Troubles,
) -> Vec<SlowLink> {
    // The edges of a ring carry the same. If they do not seem to, the tap lacks some of the QPs that share a link.
    let bytes = || ring.iter().filter_map(|ends| all.get(ends)).map(|edge| edge.bytes);
    let is_uneven = 4 * bytes().min().unwrap_or(0) < 3 * bytes().max().unwrap_or(0);
    if is_uneven || communication_s <= 0.0 {
        return Vec::new();
    }
    let edges: Vec<_> =
        ring.iter().filter_map(|ends| Rates::of(*ends, all.get(ends)?, communication_s)).collect();
    let peers_fast = quantile(edges.iter().map(|it| it.fast), 0.5).unwrap_or(0.0);
    let peers_usual = quantile(edges.iter().map(|it| it.usual), 0.5).unwrap_or(0.0);
    let is_slow = |it: &&Rates<'_>| it.fast * SLOWER <= peers_fast && it.usual * SLOWER <= peers_usual;
    let slow: Vec<_> = edges.iter().filter(is_slow).collect();
    if edges.len() - slow.len() < MIN_PEERS {
        return Vec::new();
    }
    let describe = |edge: &&Rates<'_>| {
        let [sender, receiver] = edge.ends;
        let suspects = match () {
            _ if slow.iter().any(|it| it.ends[1] == sender) => vec![sender],
            _ if slow.iter().any(|it| it.ends[0] == receiver) => vec![receiver],
            _ => vec![sender, receiver],
        };
        let (messages, span) = (edge.edge.messages.len() as u64, edge.span()?);
        Some(SlowLink { suspects, span, messages, bytes_per_s: edge.fast, peers_bytes_per_s: peers_fast })
    };
    let mut found: Vec<_> =
        slow.iter().filter(|it| !it.is_explained(troubles)).filter_map(describe).collect();
    found.sort_by_key(|it| it.suspects.clone());
    found.dedup_by_key(|it| it.suspects.clone());
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Timestamp;

    /// The suspects in a ring of four, where this many of the first edge's 20 messages take four times as long.
    fn suspects(slow_messages: u64, communication_s: f64) -> Vec<Vec<WorkerId>> {
        let ring = [0, 1, 2, 3].map(|sender| [WorkerId::at(sender), WorkerId::at((sender + 1) % 4)]);
        let edge = |ends: Ends| {
            let mut edge = Edge::default();
            for number in 0..20 {
                let start = Timestamp((number + 1) * 1_000_000);
                let micros = if ends == ring[0] && number < slow_messages { 400 } else { 100 };
                let span = Span { start, end: start.plus(Duration::from_micros(micros)) };
                edge.messages.push_back(TimedMessage { span, bytes: 1 << 20 });
                edge.bytes += 1 << 20;
            }
            (ends, edge)
        };
        let found = find(&ring, communication_s, &ring.map(edge).into(), &Troubles::default());
        found.into_iter().map(|link| link.suspects).collect()
    }

    #[test]
    fn a_link_is_slow_only_if_its_fastest_messages_are() {
        assert_eq!(suspects(20, 0.02), [[WorkerId::at(0), WorkerId::at(1)]]);
        assert!(suspects(15, 0.02).is_empty());
    }

    #[test]
    fn no_link_is_judged_before_the_job_has_communicated() {
        assert!(suspects(15, 0.0).is_empty());
    }
}
