//! Puts the snapshot together.

use std::cmp::Reverse;
use std::time::Duration;

use rocemon_common::wire::Class;

use super::Analysis;
use super::capture::{self, sum};
use super::health;
use super::incidents::RECENT;
use super::job::Standing;
use super::table::FlowTable;
use crate::model::{
    Capture, Congestion, Monitor, Pair, SCHEMA, Scope, Snapshot, Timestamp, Totals, Worker, WorkerState,
};

const MOST_PENDING: usize = 200;

impl Analysis {
    /// Everything but the source, which the caller knows.
    pub fn snapshot(&mut self, scope: Scope, table: &dyn FlowTable) -> Snapshot {
        if !self.is_finished {
            self.count_flows(table);
            if self.ledger.history.is_empty() {
                self.ledger.average_over(self.elapsed());
            }
        }
        let counters = table.counters();
        let (pending, pending_total) = self.judge.pending(MOST_PENDING);
        let flows = self.flow_rows(scope.max_flows, table);
        let traffic = self.ledger.traffic;
        let untracked_packets = sum(&counters, |cpu| cpu.untracked_packets);
        let court = &self.judge.court;

        let mut snapshot = Snapshot {
            schema: SCHEMA,
            started: self.started,
            time: self.capture_time(self.now),
            totals: Totals {
                frames: sum(&counters, |cpu| cpu.frames.iter().sum()),
                packets: traffic.packets + untracked_packets,
                bytes: traffic.bytes + sum(&counters, |cpu| cpu.untracked_bytes),
                goodput_bytes: traffic.goodput_bytes,
                messages: traffic.messages,
                seq_naks: sum(&counters, |cpu| cpu.sequence_naks),
                rnr_naks: sum(&counters, |cpu| cpu.rnr_naks),
                pause_frames: capture::frames(&counters, Class::Pause),
                bad_icrc: self.surroundings.icrc.map_or(0, |icrc| icrc.bad),
                flows: self.flows.ever,
                ..self.ledger.totals
            },
            rates: traffic.rates,
            kinds: self.log.whole_run.kinds.clone(),
            latency: self.ledger.latencies.histogram(),
            capture: Capture {
                missed_psns: self.missed_psns,
                one_way: self.ledger.fabric.one_way(),
                sampled_one_in: self.judge.sampled_one_in(),
                unjudged_holes: court.unjudged_holes,
                icrc: self.surroundings.icrc,
                ..capture::capture(&counters, self.is_finished)
            },
            monitor: Monitor {
                flows_tracked: self.flows.len() as u64,
                flow_capacity: table.capacity().into(),
                flows_expired: self.census.expired,
                untracked_packets,
                contended_packets: self.ledger.contended_packets,
                signals: self.signals,
                signals_dropped: table.signals_dropped(),
                connections_dropped: self.connections.dropped + sum(&counters, |cpu| cpu.setups_dropped),
                holes_settled_early: court.holes_settled_early,
                messages_may_be_short: court.has_missed_messages,
                device_drops: self.surroundings.device_drops,
                ..Monitor::default()
            },
            congestion: Congestion {
                classes: self.ledger.fabric.classes(),
                pauses: capture::pauses(&counters),
            },
            pairs: self.pairs(),
            flows_omitted: (self.flows.len() - flows.len()) as u64,
            flows,
            expired_flows: self.expired.iter().filter(|_| scope.max_flows > 0).cloned().collect(),
            connections: self.connections.all().cloned().collect(),
            multicast_groups: self.ledger.fabric.groups(),
            incidents: self.log.in_order_of_time(),
            incidents_omitted: self.log.omitted,
            pending_total,
            history: self.ledger.history.iter().copied().collect(),
            ..Snapshot::default()
        };
        snapshot.capture.completeness = completeness(&snapshot);
        snapshot.pending = pending
            .iter()
            .filter_map(|(parties, verdict)| self.pending_incident(*parties, verdict, table))
            .collect();
        snapshot.focus = scope.focus.and_then(|id| self.flow_detail(id, table));
        self.add_workers_and_health(&mut snapshot);
        snapshot
    }

    fn add_workers_and_health(&mut self, snapshot: &mut Snapshot) {
        let retrying: Vec<_> =
            self.judge.retrying().filter_map(|slot| Some(self.flows[slot].workers?[0])).collect();
        self.ledger.accounts.iter_mut().for_each(|account| account.worker.state = WorkerState::Ok);
        retrying
            .into_iter()
            .for_each(|worker| self.ledger.account(worker).worker.state = WorkerState::Retrying);

        let is_current = |time: Option<Timestamp>| {
            time.is_some_and(|time| self.is_finished || self.now.since(time) < RECENT)
        };
        let mut standings: Vec<Standing> = (self.ledger.accounts.iter())
            .map(|account| {
                let class = account.classes.iter().max_by_key(|&(_, &bytes)| bytes).map(|(&class, _)| class);
                let state = match account.worker.state {
                    WorkerState::Ok if is_current(account.last_critical) => WorkerState::Failing,
                    WorkerState::Ok if is_current(account.last_warning) => WorkerState::Degraded,
                    state => state,
                };
                let worker = Worker {
                    state,
                    dscp: class.map(|(dscp, _)| dscp),
                    priority: class.and_then(|(_, priority)| priority),
                    latency: account.latencies.summary(),
                    ..account.worker.clone()
                };
                Standing { worker, pace: account.pace }
            })
            .collect();
        standings.sort_by_cached_key(|it| {
            (it.worker.addresses.first().copied(), it.worker.name.len(), it.worker.name.clone())
        });

        let digest = if self.is_finished { self.log.whole_run.clone() } else { self.log.recent(self.now) };
        let situation =
            health::Situation { now: self.now, is_final: self.is_finished, is_live: self.is_live(), digest };
        snapshot.health = health::assess(snapshot, &mut standings, &situation);
        snapshot.workers = standings.into_iter().map(|standing| standing.worker).collect();
        snapshot.workers.sort_by_key(|worker| {
            Reverse((worker.state, (worker.time_lost_s * 1e6) as u64, worker.violations))
        });
        health::add_findings(snapshot, self.ledger.fabric.findings(&snapshot.workers));
        for worker in &mut snapshot.workers {
            worker.last_sent = worker.last_sent.map(|time| self.capture_time(time));
        }
    }

    fn pairs(&self) -> Vec<Pair> {
        let mut pairs: Vec<_> = self.ledger.pairs.iter().collect();
        pairs.sort_unstable_by_key(|&(&workers, _)| workers);
        let name = |worker| self.ledger.worker(worker).name.clone();
        (pairs.into_iter())
            .map(|(&[sender, receiver], pair)| Pair {
                sender: name(sender),
                receiver: name(receiver),
                packets: pair.packets,
                bytes: pair.bytes,
                bytes_per_s: pair.bytes_per_s,
                violations: pair.violations,
                ce_packets: pair.ce_packets,
            })
            .collect()
    }

    /// From the first RoCE packet to the last, which is what a final report's rates are over.
    pub(super) fn traffic_span(&self) -> Duration {
        self.ledger.span.map_or(Duration::ZERO, |(first, last)| last.since(first).max(self.clock_step))
    }
}

/// A tunnel's sequence numbers and the holes in PSNs count the same lost frames, so the larger stands.
fn completeness(snapshot: &Snapshot) -> Option<f64> {
    let (capture, seen) = (&snapshot.capture, snapshot.totals.packets as f64);
    if let Some(one_in) = capture.sampled_one_in {
        return Some(1.0 / f64::from(one_in));
    }
    let missed = capture.missed_psns.max(capture.erspan.iter().map(|session| session.missed).sum()) as f64;
    (seen > 0.0).then(|| seen / (seen + missed))
}
