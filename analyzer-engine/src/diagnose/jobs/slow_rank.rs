//! Names the hosts that their peers keep waiting for.

use std::collections::BTreeSet;
use std::time::Duration;

use super::graph::{EdgeId, Graph, HostId};
use super::grouping::Group;
use super::lateness::{Lateness, Pace};
use super::timeline::median;
use crate::diagnose::{Basis, Finding, Scope, SlowRank};
use crate::evidence::Window;
use crate::model::{Diagnosis, DiagnosisKind, Timestamp};

/// A rank is slow when it is late for this share of the time. Healthy GPUs differ by a few percent.
const LATE_SHARE: f64 = 0.08;
/// Where collectives overlap compute, the others run ahead of even the healthy GPU that is slowest. It is then waited
/// for up to a quarter of the time, and one that is a quarter slower for 40% or more.
const OVERLAPPED_SHARE: f64 = 0.3;
/// Two measures of one lateness agree to within this.
const AS_SLOW: f64 = 0.8;

pub fn find(
    group: &Group,
    graph: &Graph<'_>,
    lateness: &Lateness,
    step_time: Option<Duration>,
    window: &Window,
) -> Vec<Finding> {
    let is_late = |pace: &Pace| {
        pace.late.is_some_and(|late| {
            // Where counts tell, it must have been the only one waited for during most of that time.
            late.steady >= if pace.is_late_each_time { LATE_SHARE } else { OVERLAPPED_SHARE }
                && pace.behind.is_none_or(|behind| !pace.is_counted || behind.steady >= AS_SLOW * late.steady)
        })
    };
    let is_behind = |pace: &Pace| pace.behind.is_some_and(|it| it.steady >= OVERLAPPED_SHARE);
    let is_slow = |&(&host, pace): &(&HostId, &Pace)| {
        // A stage that waits for another of its pipeline is late for that one's sake.
        (is_late(pace) || is_behind(pace)) && Some(2.0 * pace.waiting) < lateness.share(host)
    };
    let mut slow = Vec::from_iter(lateness.0.iter().filter(is_slow));
    // If many are late, the others are early, or the ranks take turns.
    if slow.is_empty() || slow.len() > (lateness.0.len() / 3).max(1) {
        return Vec::new();
    }
    let is_in_view =
        |&(&host, pace): &(&HostId, &Pace)| pace.held_by.is_none() && group.has_senders_in_view(host, graph);
    if slow.iter().any(is_in_view) {
        slow.retain(is_in_view);
        // A job goes at the pace of its slowest. Whoever is less late costs it nothing, or is only held up in turn.
        let most = slow.iter().filter_map(|&(&host, _)| lateness.share(host)).fold(0.0, f64::max);
        slow.retain(|&(&host, _)| lateness.share(host) >= Some(AS_SLOW * most));
        // A slow stage makes the other stages of its pipeline late in their own rings, by about as much.
        let own_part = |&(&host, pace): &(&HostId, &Pace)| lateness.share(host).unwrap_or(0.0) - pace.waiting;
        let origin = slow.iter().max_by(|a, b| own_part(a).total_cmp(&own_part(b))).map(|&(&host, _)| host);
        let has = |ring: &BTreeSet<EdgeId>, host| group.sending(host, graph).any(|edge| ring.contains(&edge));
        let is_its_peer = |host| {
            origin.is_some_and(|origin| group.peers.iter().any(|ring| has(ring, origin) && has(ring, host)))
        };
        slow.retain(|&(&host, _)| is_its_peer(host));
    } else {
        slow.truncate(1);
    }

    let addresses = BTreeSet::from_iter(group.edges.iter().flat_map(|&edge| graph[edge].ends));
    let describe = |entry @ (&host, pace): (&HostId, &Pace)| {
        let (span, share) =
            (pace.span, if is_late(pace) { pace.late } else { pace.behind }?.overall.min(1.0));
        let faults = window.periods().iter().flat_map(|period| period.faults.iter());
        let faults = faults.filter(|(route, it)| it.last >= span.start && addresses.contains(&route.ends[0]));
        let lost_s = faults.clone().map(|(_, it)| it.time_lost_ns as f64 / 1e9).sum::<f64>();
        if 2.0 * lost_s >= share * span.length().as_secs_f64() {
            return None;
        }
        let late = pace.arrivals.iter().filter(|it| it.pause.end > span.start);
        let late =
            late.filter(|it| it.late_s >= LATE_SHARE * it.pause.length().as_secs_f64() && is_late(pace));
        let times = || late.clone().map(|it| it.pause.end);
        let basis = SlowRank {
            is_overlapped: !is_late(pace),
            step_time_s: step_time.map(|time| time.as_secs_f64()),
            lateness_s: median(late.clone().map(|it| it.late_s)),
            judged_s: span.length().as_secs_f64(),
            is_network_clean: faults.count() == 0,
        };
        let mut diagnosis = Diagnosis { cost_share: Some(share), ..Diagnosis::of(DiagnosisKind::SlowRank) };
        let own = group.sending(host, graph).map(|edge| graph[edge].ends[0]);
        match pace.held_by {
            None if is_in_view(&entry) => diagnosis.workers = vec![graph[host].name.clone()],
            held_by => {
                diagnosis.toward = Some(graph[held_by.map_or(host, |it| graph[it].hosts[1])].name.clone())
            }
        }
        let period: [Timestamp; 2] =
            [times().next().unwrap_or(span.start), times().next_back().unwrap_or(span.end)];
        Some(Finding::new(diagnosis, Basis::SlowRank(basis), Scope::of_hosts(own), period))
    };
    slow.into_iter().filter_map(describe).collect()
}
