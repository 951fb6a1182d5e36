//! Follows the waits of a job that has stopped to their origin: the host that is waited for, and waits for nobody.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::graph::{EdgeId, Graph, HostId};
use super::grouping::Group;
use super::timeline::{MIN_PAUSE, MIN_ROUNDS, Span};
use crate::diagnose::{Basis, Finding, Hang, Scope};
use crate::evidence::Receive;
use crate::model::{Address, Diagnosis, DiagnosisKind, Timestamp};

/// With the time it takes to notice, a hang is raised within three steps or ten seconds, whichever is longer.
const WAIT_IN_STEPS: f64 = 2.5;
const MIN_WAIT: Duration = Duration::from_secs(8);
/// The evidence lists no more of those who wait.
const MAX_WAITING: usize = 64;

/// A receiver waits for data on this edge.
#[derive(Clone, Copy)]
struct Wait {
    edge: EdgeId,
    /// Its GPU has arrived. Otherwise only its CPU has, which may be long before.
    is_shown_by_data: bool,
}

pub fn find(
    group: &Group,
    graph: &Graph<'_>,
    step_time: Option<Duration>,
    stopped: &BTreeSet<Address>,
) -> Option<Finding> {
    // A connection that has been used once or twice, as for results at a job's end, sets no expectation.
    let is_regular = |&edge: &EdgeId| graph[edge].bursts.len() >= MIN_ROUNDS;
    let edges = Vec::from_iter(group.edges.iter().copied().filter(is_regular));
    let silence = |edge: EdgeId| graph[edge].heard_until.since(graph[edge].timeline.end());
    if edges.iter().all(|&edge| silence(edge) < MIN_WAIT) || group.peers.is_empty() && step_time.is_none() {
        return None;
    }
    let mut last_sent = BTreeMap::<HostId, Timestamp>::new();
    for &edge in &edges {
        let last = last_sent.entry(graph[edge].hosts[0]).or_default();
        *last = graph[edge].timeline.end().max(*last);
    }
    let pause = edges.iter().map(|&edge| graph[edge].timeline.usual_pause()).max()?;
    let limit = step_time.unwrap_or(pause).max(pause).mul_f64(WAIT_IN_STEPS).max(MIN_WAIT);
    let waits = Vec::from_iter(edges.iter().filter_map(|&edge| wait_on(edge, &last_sent, group, graph)));
    let began = waits
        .iter()
        .flat_map(|it| graph[it.edge].hosts)
        .filter_map(|it| last_sent.get(&it))
        .copied()
        .max()?;
    let heard_until = waits.iter().map(|it| graph[it.edge].heard_until).min()?;
    let is_in_doubt = |&edge: &EdgeId| {
        let edge = &graph[edge];
        edge.state.is_acknowledged == Some(false)
            || edge.last_blind >= Some(began.minus(limit))
            || edge.ends.iter().any(|end| stopped.contains(end))
    };
    if heard_until.since(began) < limit || edges.iter().any(is_in_doubt) {
        return None;
    }

    // Without NCCL's counts, those that missed the same round cannot be told apart.
    let is_counted = edges.iter().any(|&edge| graph[edge].state.is_counted);
    let origins =
        origins(&waits, &last_sent, if is_counted { MIN_PAUSE } else { (pause / 2).max(MIN_PAUSE) }, graph);
    let (in_view, beyond): (Vec<_>, Vec<_>) =
        origins.into_iter().partition(|&it| group.has_senders_in_view(it, graph));
    let origins = if in_view.is_empty() { beyond.get(..1)? } else { &in_view };
    // With only CPUs known to wait, all the GPUs may still be computing. A tap at one port cannot see more.
    let has_gpu_arrived = waits.iter().any(|it| it.is_shown_by_data)
        || origins.iter().any(|origin| began.since(last_sent[origin]) >= (pause / 2).max(MIN_PAUSE))
        || !in_view.is_empty() && waits.iter().all(|it| !last_sent.contains_key(&graph[it.edge].hosts[1]));
    if !has_gpu_arrived || origins.iter().any(|&origin| is_busy_elsewhere(origin, began, limit, group, graph))
    {
        return None;
    }

    let names = |hosts: &[HostId]| Vec::from_iter(hosts.iter().map(|&host| graph[host].name.clone()));
    let toward = in_view.is_empty().then(|| graph[origins[0]].name.clone());
    let diagnosis = Diagnosis { workers: names(&in_view), toward, ..Diagnosis::of(DiagnosisKind::HungRank) };
    let awaited = || waits.iter().map(|it| &graph[it.edge]).filter(|edge| origins.contains(&edge.hosts[0]));
    // Those next to the origin come first.
    let mut waiting = Vec::from_iter(BTreeSet::from_iter(awaited().map(|edge| edge.hosts[1])));
    let others =
        Vec::from_iter(last_sent.keys().filter(|host| !waiting.contains(host) && !origins.contains(host)));
    waiting.extend(others);
    let is_answering = |&origin: &HostId| {
        let asked = group.receiving(origin, graph).chain(group.sending(origin, graph));
        asked
            .map(|edge| graph[edge].state)
            .any(|it| it.is_acknowledged == Some(true) && it.receive != Receive::Closed)
            || group.receiving(origin, graph).any(|edge| {
                graph[edge].state.is_acknowledged == Some(true)
                    && graph[edge].timeline.end() > last_sent[&origin].plus(MIN_PAUSE)
            })
    };
    let hang = Hang {
        waiting: names(&waiting[..waiting.len().min(MAX_WAITING)]),
        waiting_count: waiting.len() as u64,
        step_time_s: step_time.map(|time| time.as_secs_f64()),
        is_nic_answering: origins.iter().all(is_answering),
        ends: awaited().next()?.ends,
    };
    let scope = Scope::of_hosts(awaited().map(|edge| edge.ends[0]));
    Some(Finding::new(diagnosis, Basis::Hang(hang), scope, [began, heard_until]))
}

fn wait_on(
    edge: EdgeId,
    last_sent: &BTreeMap<HostId, Timestamp>,
    group: &Group,
    graph: &Graph<'_>,
) -> Option<Wait> {
    let (state, timeline, receiver) = (graph[edge].state, &graph[edge].timeline, graph[edge].hosts[1]);
    // The receiver has begun a round that the sender has not, though the two always end theirs together.
    let has_gone_ahead = || {
        let lead = last_sent.get(&receiver).map_or(Duration::ZERO, |sent| sent.since(timeline.end()));
        lead >= (timeline.usual_pause() / 2).max(MIN_PAUSE)
            && timeline.keeps_pace_with(&graph.timeline(group.sending(receiver, graph)))
    };
    if state.is_counted && state.receive != Receive::Open {
        return None;
    }
    let is_open = state.receive == Receive::Open;
    let is_shown_by_data = state.is_behind && is_open || has_gone_ahead();
    (is_shown_by_data || is_open).then_some(Wait { edge, is_shown_by_data })
}

/// Of several, only those that stopped first: the others got further before they were held up.
fn origins(
    waits: &[Wait],
    last_sent: &BTreeMap<HostId, Timestamp>,
    margin: Duration,
    graph: &Graph<'_>,
) -> Vec<HostId> {
    let awaited = BTreeSet::from_iter(waits.iter().map(|it| graph[it.edge].hosts[0]));
    let without = |is_real: fn(&Wait) -> bool| {
        let waiting =
            BTreeSet::from_iter(waits.iter().filter(|it| is_real(it)).map(|it| graph[it.edge].hosts[1]));
        Vec::from_iter(awaited.difference(&waiting).copied())
    };
    let mut origins = without(|_| true);
    // The CPU of a rank whose GPU is stuck may have asked for data too.
    if origins.is_empty() && waits.iter().any(|it| it.is_shown_by_data) {
        origins = without(|it| it.is_shown_by_data);
    }
    let first = origins.iter().map(|origin| last_sent[origin]).min().unwrap_or_default();
    origins.retain(|origin| last_sent[origin].since(first) < margin);
    origins
}

/// A rank that sends more elsewhere than it does in a step is writing a checkpoint.
fn is_busy_elsewhere(
    host: HostId,
    since: Timestamp,
    limit: Duration,
    group: &Group,
    graph: &Graph<'_>,
) -> bool {
    let own =
        group.sending(host, graph).flat_map(|edge| &graph[edge].timeline.spans).map(|span| span.bytes).max();
    graph[host].sending.iter().filter(|edge| !group.edges.contains(edge)).map(|&edge| &graph[edge]).any(
        |edge| {
            let lately = Span::covering(edge.timeline.spans.iter().filter(|span| span.end > since));
            Some(lately.bytes) > own && edge.heard_until.since(lately.end) < limit
        },
    )
}
