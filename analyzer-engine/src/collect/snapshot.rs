//! The collector's part of the snapshot.

use rocemon_common::tap::Counters;
use rocemon_common::wire::Class;

use super::{Collector, lend};
use crate::collect::flows::TrackedFlow;
use crate::collect::incidents::Subject;
use crate::collect::table::{FlowTable, SlotId};
use crate::collect::taps::counters::{self, sum};
use crate::evidence::{Dropped, Pair, RECENT, Table};
use crate::model::{
    Capture, Congestion, DropSite, Icrc, Incident, IncidentSummary, Limit, MirrorFilter, Monitor, Note,
    Scope, Snapshot, Timestamp, Totals, Worker, WorkerState,
};

const MAX_PENDING: usize = 200;

impl Collector {
    /// It has no diagnoses, jobs or health.
    pub(crate) fn snapshot(&mut self, scope: Scope, icrc: Option<Icrc>, table: &dyn FlowTable) -> Snapshot {
        let (started, now) = (self.clock.started(), self.clock.now());
        if !self.clock.is_finished() {
            self.scan(table);
            if self.statistics.history().is_empty() {
                self.statistics.average_over(now.since(started.unwrap_or(now)));
            }
        }
        let counters = table.counters();
        let (tracked, rates) = self.statistics.totals();
        let matched = &self.taps.segments.matched;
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
        let (mut taps, segments) = self.taps.segments.rows();
        taps.iter_mut().for_each(|tap| tap.filter = self.taps.filter_of(&tap.name));
        let mut snapshot = Snapshot {
            started,
            time: self.clock.capture_time(now),
            workers: self.worker_rows(table),
            devices: self.devices.rows(),
            queue_pairs: self.devices.queue_pairs().take(scope.max_flows).cloned().collect(),
            totals,
            rates,
            kinds: self.incidents.kinds(&self.clock),
            latency: self.statistics.latency(),
            capture: Capture { icrc, ..self.capture(&counters, totals.packets) },
            taps,
            segments,
            sflow: self.switches.sflow.counts,
            monitor: self.monitor(&counters, table),
            congestion: Congestion {
                classes: self.statistics.fabric().classes(),
                pauses: counters::pauses(&counters),
                switch_ports: self.switches.sflow.paused_ports(),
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
        if scope.max_flows > 0 {
            self.statistics.add_charts(&mut snapshot, &self.clock);
        }
        snapshot
    }

    pub(crate) fn drops(&self) -> &Table<(DropSite, Pair), Dropped> {
        self.switches.drops.whole_run()
    }

    pub(crate) fn current_incidents(&self) -> IncidentSummary {
        self.incidents.current(&self.clock)
    }

    /// Each with whether it has been reached.
    pub(crate) fn limits(&self, workers: &[Worker]) -> impl Iterator<Item = (Limit, bool)> + use<> {
        let own = [
            (Limit::Taps, self.taps.is_full()),
            (Limit::Segments, self.taps.segments.is_full()),
            (Limit::DropReports, self.switches.drops.is_full()),
            (Limit::UnclaimedNaks, self.judge.shortfalls().has_dropped_unclaimed_naks),
            (Limit::FaultyRoutes, self.incidents.faults.has_been_full),
            (Limit::ClockSteps, self.clock.is_full()),
        ];
        self.workers().limits(workers).into_iter().chain(self.statistics.fabric().limits()).chain(own)
    }

    pub(crate) fn fabric_notes(&self, workers: &[Worker]) -> Vec<Note> {
        self.statistics.fabric().notes(workers)
    }

    /// A tunnel's sequence numbers and the gaps in PSNs count the same lost frames, so the larger stands.
    pub(super) fn missed_psns(&self, capture: &Capture) -> u64 {
        let in_gaps = self.incidents.missed_psns()
            + self.incidents.unexplained_psns()
            + self.taps.sampling.unjudged().psns;
        in_gaps.max(capture.erspan.iter().map(|session| session.missed).sum())
    }

    fn pending(&mut self, table: &dyn FlowTable) -> (Vec<Incident>, u64) {
        let (verdicts, total) = self.judge.pending(MAX_PENDING);
        let incident = |(qps, verdict)| {
            let subject = Subject::of(qps, &verdict, &mut self.statistics, lend!(self, table))?;
            let mut incident = subject.with(&verdict, &self.clock, self.statistics.workers());
            self.incidents.word(&mut incident, verdict, &self.clock);
            Some(incident)
        };
        (verdicts.into_iter().filter_map(incident).collect(), total)
    }

    fn capture(&self, counters: &[Counters], packets: u64) -> Capture {
        let capture = counters::capture(counters, self.clock.is_finished());
        let (missed_psns, unjudged) = (self.incidents.missed_psns(), self.taps.sampling.unjudged());
        let sampled_one_in = self.taps.sampling.one_in((!self.clock.is_finished()).then(|| self.clock.now()));
        let missed = self.missed_psns(&capture);
        let delivered = (packets > 0).then(|| packets as f64 / (packets + missed) as f64);
        // Gaps do not show the ACKs that sampling leaves out. Far above its share, only some flows are sampled.
        let sampled =
            sampled_one_in.map(|one_in| 1.0 / f64::from(one_in)).filter(|&it| delivered < Some(2.5 * it));
        let (clock_steps, absurd_timestamps) = self.clock.faults();
        let filter = self.taps.filters.thinnest();
        Capture {
            filter,
            clock_steps,
            absurd_timestamps,
            completeness: sampled.or(delivered).filter(|_| !filter.is_some_and(MirrorFilter::hides_requests)),
            missed_psns,
            truncated_packets: capture.truncated_packets + self.statistics.truncated_packets(),
            one_way: if filter == Some(MirrorFilter::Naks) {
                Vec::new()
            } else {
                self.statistics.fabric().one_way()
            },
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
            reordering_too_deep: shortfalls.reordered_too_deep > 0,
            device_drops: self.taps.device_drops(),
            ..Monitor::default()
        }
    }

    /// False unless there were reliable requests, and the tap has seen the ACK for the last of each flow.
    pub(crate) fn is_all_acknowledged(&self, table: &dyn FlowTable) -> bool {
        let is_done = |(slot, flow): (SlotId, &TrackedFlow)| {
            let Some(next) = table.read(slot).and_then(|it| it.flow.next_request()) else { return true };
            let acked = flow.peer.and_then(|peer| table.read(peer)?.flow.acked());
            acked.is_some_and(|acked| acked.ahead_of(next) >= -1)
        };
        self.statistics.fabric().sequenced().has_reliable_requests && self.flows.iter().all(is_done)
    }

    fn worker_rows(&mut self, table: &dyn FlowTable) -> Vec<Worker> {
        let retrying: Vec<_> = self
            .judge
            .retrying()
            .filter_map(|slot| self.statistics.find_workers(slot, &self.flows, table))
            .collect();
        let since = if self.clock.is_finished() { Timestamp(0) } else { self.clock.now().minus(RECENT) };
        let mut workers = self.statistics.workers().rows(since);
        let now = self.clock.now();
        for (worker, estimates) in self.switches.sflow.estimates(now, self.clock.is_finished()) {
            workers[worker.index()].estimated = Some(Box::new(estimates));
        }
        retrying.into_iter().for_each(|[sender, _]| workers[sender.index()].state = WorkerState::Retrying);
        workers.sort_by_cached_key(|it| (it.addresses.first().copied(), it.name.len(), it.name.clone()));

        let has_only_naks = self.taps.filters.thinnest() == Some(MirrorFilter::Naks);
        for worker in &mut workers {
            if has_only_naks && worker.sent.goodput_bytes + worker.received.goodput_bytes == 0 {
                (worker.loss_rate, worker.loss_rate_received) = (0.0, 0.0);
            }
            worker.last_sent = worker.last_sent.map(|time| self.clock.capture_time(time));
        }
        workers
    }
}
