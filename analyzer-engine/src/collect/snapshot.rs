//! Puts the snapshot together.

use std::cmp::Reverse;

use rocemon_common::tap::Counters;
use rocemon_common::wire::Class;

use super::{Engine, lend};
use crate::collect::flows::TrackedFlow;
use crate::collect::incidents::{RECENT, Subject};
use crate::collect::statistics::Sequenced;
use crate::collect::table::{FlowTable, SlotId};
use crate::collect::taps::counters::{self, sum};
use crate::collect::windowed::Window;
use crate::diagnose::health;
use crate::diagnose::{self, Unworded};
use crate::model::{
    Capture, Congestion, Finding, Health, Icrc, Incident, Monitor, SCHEMA, Scope, Snapshot, Timestamp,
    Totals, WorkerState,
};

const MAX_PENDING: usize = 200;

impl Engine {
    /// Everything but the source, which the caller knows, as it knows the results of checking the `icrc`.
    pub fn snapshot(&mut self, scope: Scope, icrc: Option<Icrc>, table: &dyn FlowTable) -> Snapshot {
        let (started, now) = (self.clock.started(), self.clock.now());
        if !self.clock.is_finished() {
            self.scan(table);
            if self.statistics.history().is_empty() {
                self.statistics.average_over(now.since(started.unwrap_or(now)));
            }
        }
        let counters = table.counters();
        let (tracked, rates) = self.statistics.totals();
        let matched = &self.segments.matched;
        let packets = tracked.packets + matched.packets + sum(&counters, |cpu| cpu.untracked_packets);
        let mirror_duplicates = tracked.mirror_duplicates + matched.duplicates;
        let totals = Totals {
            frames: packets + mirror_duplicates + sum(&counters, |cpu| cpu.frames.iter().sum()),
            packets,
            mirror_duplicates,
            bytes: tracked.bytes + matched.bytes + sum(&counters, |cpu| cpu.untracked_bytes),
            seq_naks: sum(&counters, |cpu| cpu.sequence_naks),
            rnr_naks: sum(&counters, |cpu| cpu.rnr_naks),
            pause_frames: counters::frames(&counters, Class::Pause),
            bad_icrc: icrc.map_or(0, |icrc| icrc.bad),
            flows: self.flows.ever(),
            ..tracked
        };
        let flows = self.statistics.flow_rows(scope.max_flows, lend!(self, table));
        let (incidents, incidents_omitted) = self.incidents.list();
        let (pending, pending_total) = self.pending(table);
        let (taps, segments) = self.segments.rows();
        let drop_reports = self.drops.within(Window::at(now, true), Timestamp(0), self.statistics.workers());
        let mut snapshot = Snapshot {
            schema: SCHEMA,
            started,
            time: self.clock.capture_time(now),
            jobs: self.jobs.rows(self.statistics.workers(), &self.clock),
            totals,
            rates,
            kinds: self.incidents.whole_run().kinds.clone(),
            latency: self.statistics.latency(),
            capture: Capture { icrc, ..self.capture(&counters, totals.packets) },
            taps,
            segments,
            drop_reports: drop_reports.into_iter().map(|dropped| dropped.report).collect(),
            sflow: self.sflow.counts,
            monitor: self.monitor(&counters, table),
            congestion: Congestion {
                classes: self.statistics.fabric().classes(),
                pauses: counters::pauses(&counters),
                switch_ports: self.sflow.paused_ports(),
            },
            pairs: self.statistics.workers().pair_rows(),
            flows_omitted: (self.flows.len() - flows.len()) as u64,
            flows,
            expired_flows: if scope.max_flows > 0 { self.statistics.expired_rows() } else { Vec::new() },
            connections: self.connections.all().cloned().collect(),
            multicast_groups: self.statistics.fabric().groups(),
            incidents,
            incidents_omitted,
            pending,
            pending_total,
            history: self.statistics.history().iter().copied().collect(),
            focus: scope.focus.and_then(|id| self.statistics.flow_detail(id, lend!(self, table))),
            ..Snapshot::default()
        };
        snapshot.diagnoses = diagnose::ranked(self.diagnoses(), self.wording);
        if scope.max_flows > 0 {
            self.statistics.add_charts(&mut snapshot, &self.clock);
        }
        self.add_workers_and_health(&mut snapshot, table);
        self.add_devices(&mut snapshot, scope);
        self.clock.correct_copied_times(&mut snapshot);
        snapshot
    }

    /// Gathers the diagnoses of every part, in any order.
    pub(super) fn diagnoses(&mut self) -> Vec<Unworded> {
        let mut found = self.diagnoser.diagnose(&self.statistics, &self.drops, &self.clock);
        found.extend(self.jobs.diagnoses(self.statistics.workers(), &self.clock));
        found
    }

    fn pending(&mut self, table: &dyn FlowTable) -> (Vec<Incident>, u64) {
        let (verdicts, total) = self.judge.pending(MAX_PENDING);
        let incident = |(qps, verdict)| {
            let subject = Subject::of(qps, &verdict, &mut self.statistics, lend!(self, table))?;
            Some(subject.with(&verdict, &self.clock, self.wording))
        };
        (verdicts.into_iter().filter_map(incident).collect(), total)
    }

    fn capture(&self, counters: &[Counters], packets: u64) -> Capture {
        let capture = counters::capture(counters, self.clock.is_finished());
        let (missed_psns, unjudged) = (self.incidents.missed_psns(), self.taps.sampling.unjudged());
        let sampled_one_in = self.taps.sampling.one_in((!self.clock.is_finished()).then(|| self.clock.now()));
        // A tunnel's sequence numbers and the gaps in PSNs count the same lost frames, so the larger stands.
        let in_gaps = missed_psns + self.incidents.unexplained_psns() + unjudged.psns;
        let missed = in_gaps.max(capture.erspan.iter().map(|session| session.missed).sum());
        let delivered = (packets > 0).then(|| packets as f64 / (packets + missed) as f64);
        // Gaps do not show the ACKs that sampling leaves out. Far above its share, only some flows are sampled.
        let sampled =
            sampled_one_in.map(|one_in| 1.0 / f64::from(one_in)).filter(|&it| delivered < Some(2.5 * it));
        let (clock_steps, absurd_timestamps) = self.clock.faults();
        Capture {
            clock_steps,
            absurd_timestamps,
            completeness: sampled.or(delivered),
            missed_psns,
            truncated_packets: capture.truncated_packets + self.statistics.truncated_packets(),
            one_way: self.statistics.fabric().one_way(),
            sampled_one_in,
            unmatched_naks: self.judge.shortfalls().unmatched_naks,
            unjudged_holes: unjudged.gaps,
            ..capture
        }
    }

    fn monitor(&self, counters: &[Counters], table: &dyn FlowTable) -> Monitor {
        let ((signals, flows_expired), shortfalls) = (self.monitor.counts(), self.judge.shortfalls());
        Monitor {
            flows_tracked: self.flows.len() as u64,
            flow_capacity: table.capacity().into(),
            flows_expired,
            untracked_packets: sum(counters, |cpu| cpu.untracked_packets),
            contended_packets: self.statistics.contended_packets(),
            signals,
            signals_dropped: table.signals_dropped(),
            connections_dropped: self.connections.dropped() + sum(counters, |cpu| cpu.setups_dropped),
            holes_settled_early: shortfalls.gaps_settled_early,
            messages_may_be_short: shortfalls.has_missed_messages,
            reordering_too_deep: shortfalls.is_reordered_too_deep,
            device_drops: self.taps.device_drops(),
            ..Monitor::default()
        }
    }

    /// False unless there were reliable requests, and the tap has seen the ACK for the last of each flow.
    fn is_all_acknowledged(&self, table: &dyn FlowTable) -> bool {
        let is_done = |(slot, flow): (SlotId, &TrackedFlow)| {
            let Some(next) = table.read(slot).and_then(|it| it.flow.next_request()) else { return true };
            let acked = flow.peer.and_then(|peer| table.read(peer)?.flow.acked());
            acked.is_some_and(|acked| acked.ahead_of(next) >= -1)
        };
        self.statistics.fabric().sequenced().has_reliable_requests && self.flows.iter().all(is_done)
    }

    fn add_workers_and_health(&mut self, snapshot: &mut Snapshot, table: &dyn FlowTable) {
        let retrying: Vec<_> = self
            .judge
            .retrying()
            .filter_map(|slot| self.statistics.find_workers(slot, &self.flows, table))
            .collect();
        let since = if self.clock.is_finished() { Timestamp(0) } else { self.clock.now().minus(RECENT) };
        let has_unmatched_naks = self.judge.shortfalls().last_unmatched_nak >= Some(since);
        let mut workers = self.statistics.workers().rows(since);
        let now = self.clock.now();
        for (worker, estimates) in self.sflow.estimates(Window::at(now, self.clock.is_finished()), now) {
            workers[worker.index()].estimated = Some(Box::new(estimates));
        }
        retrying.into_iter().for_each(|[sender, _]| workers[sender.index()].state = WorkerState::Retrying);
        workers.sort_by_cached_key(|it| (it.addresses.first().copied(), it.name.len(), it.name.clone()));

        let mut health = health::assess(
            snapshot,
            &mut workers,
            self.incidents.current(&self.clock),
            &self.clock,
            Sequenced { has_unmatched_naks, ..self.statistics.fabric().sequenced() },
            || self.is_all_acknowledged(table),
        );
        snapshot.workers = workers;
        snapshot.workers.sort_by_key(|it| Reverse((it.state, (it.time_lost_s * 1e6) as u64, it.violations)));
        diagnose::put_suspects_first(&mut snapshot.workers, &snapshot.diagnoses);
        for worker in &mut snapshot.workers {
            worker.last_sent = worker.last_sent.map(|time| self.clock.capture_time(time));
        }
        health.findings.extend(self.statistics.fabric().findings(&snapshot.workers));
        let findings =
            health.findings.iter().map(|it| Finding { topic: it.topic(), text: self.wording.finding(it) });
        let headline = self.wording.headline(&health.headline, snapshot);
        snapshot.health =
            Health { status: health.status, headline, findings: findings.collect(), stop: health.stop };
    }
}
