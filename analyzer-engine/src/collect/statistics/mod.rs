//! Totals, rates and RTT: by flow, by worker, and in all.

mod charts;
mod counts;
mod fabric;
mod flows;
mod incident_traces;
mod latency;
mod routes;
mod timeline;
mod trace;
mod unseen;
mod workers;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

pub use counts::Counts;
use counts::RareCounts;
use fabric::Fabric;
use flows::FlowAccount;
use latency::Latencies;
use rocemon_common::flow::{Event, Marks, Role, Signal, Slot};
use rocemon_common::wire::Operation;
pub use routes::{acknowledged_route, route_of};
use trace::Traces;
pub use workers::{WorkerId, Workers};

use crate::collect::flows::Flows;
use crate::collect::names::{FlowEnds, Names};
use crate::collect::recovery::Tally;
use crate::collect::table::{FlowTable, PerSlot, SlotId};
use crate::collect::wall_time::WallTime;
use crate::evidence::{Evidence, Pair};
use crate::model::{
    Cause, Flow, Histogram, HistoryPoint, Incident, Kind, Rates, Severity, Timestamp, Totals, Traffic,
};

const HISTORY_POINTS: usize = 600;

/// Who an incident is charged to.
#[derive(Clone, Copy)]
pub struct Charged {
    pub flow: Option<SlotId>,
    /// The worker whose data was harmed, and the one that should have got it.
    pub workers: [WorkerId; 2],
}

/// All tracked flows together.
#[derive(Default)]
struct Overall {
    traffic: Traffic,
    at_last_interval: Counts,
    unseen: unseen::Unseen,
    /// The totals that come from slots and verdicts. The snapshot adds those that the probe counts outside the slots.
    totals: Totals,
    contended_packets: u64,
    truncated_packets: u64,
    /// The times of the first packet and the last.
    span: Option<(Timestamp, Timestamp)>,
    time_lost: WallTime,
    latencies: Latencies,
    history: VecDeque<HistoryPoint>,
    /// Incidents of severity `warning` or worse since the last point of history.
    new_warnings: u64,
}

pub struct Statistics {
    flows: PerSlot<FlowAccount>,
    expired: VecDeque<Arc<Flow>>,
    workers: Workers,
    fabric: Fabric,
    /// Loads, hosts and congestion since it was last taken.
    evidence: Evidence,
    traces: Traces,
    charts: charts::Charts,
    overall: Overall,
    last_scan: Timestamp,
}

impl Statistics {
    pub fn new(names: Box<dyn Names>) -> Self {
        let (flows, expired, fabric, evidence, traces, charts, overall, last_scan) = Default::default();
        Self {
            flows,
            expired,
            workers: Workers::new(names),
            fabric,
            evidence,
            traces,
            charts,
            overall,
            last_scan,
        }
    }

    pub fn start(&mut self, time: Timestamp) {
        self.last_scan = time;
    }

    pub fn last_scan(&self) -> Timestamp {
        self.last_scan
    }

    pub fn workers(&self) -> &Workers {
        &self.workers
    }

    pub fn fabric(&self) -> &Fabric {
        &self.fabric
    }

    pub fn take_evidence(&mut self) -> Evidence {
        std::mem::take(&mut self.evidence)
    }

    pub fn totals(&self) -> (Totals, Rates) {
        let Traffic { packets, bytes, goodput_bytes, messages, .. } = self.overall.traffic;
        let rates = self.overall.unseen.sent_with(&self.overall.traffic).rates;
        (Totals { packets, bytes, goodput_bytes, messages, ..self.overall.totals }, rates)
    }

    pub fn contended_packets(&self) -> u64 {
        self.overall.contended_packets
    }

    pub fn truncated_packets(&self) -> u64 {
        self.overall.truncated_packets
    }

    pub fn latency(&self) -> Histogram {
        self.overall.latencies.histogram()
    }

    pub fn history(&self) -> &VecDeque<HistoryPoint> {
        &self.overall.history
    }

    /// From the first RoCE packet to the last.
    pub fn traffic_span(&self) -> Duration {
        self.overall.span.map_or(Duration::ZERO, |(first, last)| last.since(first))
    }

    pub fn add_flow(&mut self, slot: SlotId, contents: &Slot) {
        self.flows.set(slot, FlowAccount::new(Timestamp(contents.origin.first_seen)));
    }

    /// Names each flow by `names` from its next packet on. Call it right after a scan.
    pub fn set_names(&mut self, names: Box<dyn Names>, flows: &Flows) {
        self.workers.set_names(names);
        for (slot, _) in flows.iter() {
            self.flows[slot].has_old_names = self.flows[slot].workers.is_some();
        }
    }

    /// Has the flow's workers looked up again when it is next counted, unless that would give it newer names.
    pub fn rename(&mut self, slot: SlotId) {
        if !self.flows[slot].has_old_names && self.take_workers(slot).is_some() {
            self.flows[slot].version = u32::MAX;
        }
    }

    fn take_workers(&mut self, slot: SlotId) -> Option<[WorkerId; 2]> {
        let workers = self.flows[slot].workers.take()?;
        self.workers.account(workers[0]).worker.flows -= 1;
        Some(workers)
    }

    /// For packets that belong to no tracked flow.
    pub fn workers_at(&mut self, ends: &FlowEnds) -> [WorkerId; 2] {
        self.workers.at(ends)
    }

    /// For what concerns two hosts, and no flow of theirs.
    pub fn workers_of_hosts(&mut self, ends: Pair) -> [WorkerId; 2] {
        ends.map(|address| self.workers.of_host(address))
    }

    /// The flow's sender and receiver, which it is given now if it has none, or has sent since the names changed.
    pub fn workers_of(&mut self, slot: SlotId, contents: &Slot, flows: &Flows) -> [WorkerId; 2] {
        let account = &self.flows[slot];
        if let Some(workers) = account.workers
            && !(account.has_old_names && account.has_new_packets(contents))
        {
            return workers;
        }
        let (key, origin) = (&contents.key, &contents.origin);
        let peer_qpn = flows[slot].peer_qpn.map(|(qpn, _)| qpn);
        let ends = FlowEnds { src: key.src, dst: key.dst, qpn: key.qpn(), peer_qpn, pkey: origin.pkey };
        let workers = self.workers.at(&ends);
        if let Some(former) = self.take_workers(slot).filter(|&former| former != workers) {
            self.flows[slot].remember(former);
            former.into_iter().zip(workers).for_each(|(old, new)| self.workers.hand_over(old, new));
        }
        let account = &mut self.flows[slot];
        (account.workers, account.has_old_names) = (Some(workers), false);
        let sender = &mut self.workers.account(workers[0]).worker;
        sender.flows += 1;
        sender.mac = sender.mac.or(Some(origin.mac).filter(|mac| mac.0 != [0; 6]));
        sender.pkey.get_or_insert(origin.pkey);
        workers
    }

    /// As [`Statistics::workers_of`], by the names that held at `time`.
    pub fn workers_when(
        &mut self,
        time: Timestamp,
        slot: SlotId,
        contents: &Slot,
        flows: &Flows,
    ) -> [WorkerId; 2] {
        let present = self.workers_of(slot, contents, flows);
        self.flows[slot].former_workers_at(time).unwrap_or(present)
    }

    /// As [`Statistics::workers_of`], but reads the slot only if it must.
    pub fn find_workers(
        &mut self,
        slot: SlotId,
        flows: &Flows,
        table: &dyn FlowTable,
    ) -> Option<[WorkerId; 2]> {
        let known = self.flows[slot].workers.filter(|_| !self.flows[slot].has_old_names);
        known.or_else(|| Some(self.workers_of(slot, &table.read(slot)?, flows)))
    }

    /// Brings the totals up to date with the slots, and tells `on_progress` of each flow that has had packets.
    pub fn scan(
        &mut self,
        now: Timestamp,
        flows: &Flows,
        table: &dyn FlowTable,
        mut on_progress: impl FnMut(SlotId, &Slot, Counts),
    ) {
        let elapsed = now.since(self.last_scan);
        self.last_scan = self.last_scan.max(now);
        for (slot, _) in flows.iter() {
            let (version, mut new) = (table.version(slot), Counts::default());
            if version != self.flows[slot].version
                && let Some(contents) = table.read(slot)
            {
                new = self.count(slot, &contents, flows);
                self.flows[slot].version = version;
                if new.packets > 0 {
                    on_progress(slot, &contents, new);
                }
            }
            self.flows[slot].update_rates(new, elapsed, now);
        }
    }

    /// Adds what a slot has counted since last time to all totals, and returns it.
    fn count(&mut self, slot: SlotId, contents: &Slot, flows: &Flows) -> Counts {
        let workers @ [sender, receiver] = self.workers_of(slot, contents, flows);
        let (account, overall) = (&mut self.flows[slot], &mut self.overall);
        let (new, rare) = account.update(contents);
        let RareCounts { congestion_marks: marks, cnps, switchml_violations, .. } = rare;

        let first_seen = Timestamp(contents.origin.first_seen);
        let (first, last) = overall.span.unwrap_or((first_seen, first_seen));
        overall.span = Some((first.min(first_seen), last.max(account.last_seen)));
        new.add_to(&mut overall.traffic);
        overall.totals.mirror_duplicates += rare.duplicates;
        overall.totals.ce_packets += marks;
        overall.totals.cnps += cnps;
        overall.totals.switchml_violations += switchml_violations;
        overall.contended_packets += u64::from(rare.contended);
        let truncated = std::mem::replace(&mut account.truncated, contents.flow.truncated);
        overall.truncated_packets += u64::from(contents.flow.truncated.wrapping_sub(truncated));

        routes::add(
            &mut self.evidence,
            contents,
            new,
            rare,
            self.last_scan.minus(crate::collect::monitor::INTERVAL),
        );

        let sender = self.workers.account(sender);
        if let Some(class) = self.fabric.add(&mut account.is_classed, contents, new, marks) {
            *sender.classes.entry(class).or_default() += new.bytes;
        }
        // A name that has been taken from one flow is not to be called silent for its other, idle ones.
        if new.packets > 0 || !sender.is_renamed {
            sender.worker.last_sent = sender.worker.last_sent.max(Some(account.last_seen));
        }
        let sender = &mut sender.worker;
        new.add_to(&mut sender.sent);
        sender.ce_packets += marks;
        if let Some(switchml) =
            sender.switchml.as_mut().filter(|_| contents.flow.opcode.info().is_unreliable())
        {
            switchml.counters.packets += new.packets;
            switchml.counters.messages += rare.switchml_messages;
            switchml.counters.violations += switchml_violations;
        }
        // A CNP goes to the host that must slow down.
        let receiver = &mut self.workers.account(receiver).worker;
        new.add_to(&mut receiver.received);
        receiver.cnps += cnps;
        if let Some(pair) = self.workers.pair(workers) {
            pair.packets += new.packets;
            pair.bytes += new.bytes;
            pair.ce_packets += marks;
        }
        new
    }

    /// Works out the rates over the `interval` that has just ended, and adds it to the history.
    pub fn close_interval(&mut self, now: Timestamp, interval: Duration) {
        self.workers.close_interval(interval);
        let Overall { traffic, at_last_interval, unseen, history, new_warnings, .. } = &mut self.overall;
        at_last_interval.close_interval(traffic, interval);
        unseen.close_interval(interval, false);
        let rates = unseen.sent_with(traffic).rates;
        if history.len() == HISTORY_POINTS {
            history.pop_front();
        }
        history.push_back(HistoryPoint {
            time: now,
            bytes_per_s: rates.bytes_per_s.into(),
            packets_per_s: rates.packets_per_s.into(),
            incidents_per_s: std::mem::take(new_warnings) as f64 / interval.as_secs_f64(),
        });
    }

    /// Makes the rates of the workers and the total the average over the whole run.
    pub fn average_over(&mut self, run: Duration) {
        self.workers.average_over(run);
        self.overall.unseen.close_interval(run, true);
        Counts::default().close_interval(&mut self.overall.traffic, run);
    }

    pub fn preload(&self, slot: SlotId) {
        self.flows.get(slot).into_iter().for_each(FlowAccount::preload);
    }

    /// Takes the signal for the flow's PSN plot and, if it is a sample, for its RTT.
    /// Returns the RTT that it has measured, and whose requests had it.
    pub fn take_signal(
        &mut self,
        signal: &Signal,
        flows: &Flows,
        table: &dyn FlowTable,
    ) -> Option<(SlotId, Duration)> {
        let (slot, time) = (SlotId(signal.slot), Timestamp(signal.time));
        let peer = flows[slot].peer;
        if signal.event == Event::Nak {
            self.traces.note(flows[peer.unwrap_or(slot)].id, signal);
        } else if !signal.opcode.info().is(Operation::Acknowledge) {
            self.traces.note(flows[slot].id, signal);
        }
        // The response to a packet that is sent again measures the recovery.
        if signal.event == Event::OldPsn
            && signal.role == Role::Request
            && !signal.marks.has(Marks::FILLS_GAP)
        {
            self.abandon_sample(slot);
        } else if let Some(requester) = peer.filter(|_| signal.event == Event::Nak) {
            self.abandon_sample(requester);
        }
        if signal.event != Event::Sample {
            return None;
        } else if signal.role == Role::Request {
            self.flows[slot].latency.get_or_insert_default().request(signal.psn, time);
            return None;
        }
        // Nothing is known of what came before a first response.
        let unacked =
            if signal.marks.has(Marks::FIRST) { signal.psn.minus(1 << 16) } else { signal.expected };
        let requester = peer?;
        let rtt = self.flows[requester].latency.as_mut()?.response(unacked, signal.psn, time)?;
        self.overall.latencies.add(rtt);
        if let Some([sender, _]) = self.find_workers(requester, flows, table) {
            self.workers.account(sender).latencies.add(rtt);
        }
        Some((requester, rtt))
    }

    pub fn note_pause_frame(&mut self, sender: crate::model::Mac, time: Timestamp) {
        self.fabric.note_pause_frame(sender, time);
    }

    /// The flow's RTT sample in flight will get no response.
    pub fn abandon_sample(&mut self, slot: SlotId) {
        self.flows[slot].latency.iter_mut().for_each(|latency| latency.abandon());
    }

    pub fn add_tally(&mut self, slot: SlotId, tally: Tally, flows: &Flows, table: &dyn FlowTable) {
        if tally == Tally::default() {
            return;
        }
        let Some([sender, receiver]) = self.find_workers(slot, flows, table) else { return };
        self.overall.traffic.messages += tally.messages;
        self.overall.totals.resent_packets += tally.retransmitted_packets;
        self.overall.totals.resent_bytes += tally.retransmitted_bytes;
        self.workers.account(receiver).worker.received.messages += tally.messages;
        let sender = &mut self.workers.account(sender).worker;
        sender.sent.messages += tally.messages;
        sender.resent_packets += tally.retransmitted_packets;
        let trouble = self.flows[slot].trouble();
        trouble.extra_messages += tally.messages;
        trouble.counts.resent_packets += tally.retransmitted_packets;
        trouble.counts.resent_bytes += tally.retransmitted_bytes;
        trouble.counts.nic_counters += tally.nic;
    }

    /// Counts it in the totals, and charges it to no flow or worker.
    pub fn count_incident(&mut self, incident: &Incident) {
        self.overall.totals.incidents += 1;
        self.overall.totals.violations += u64::from(incident.kind.is_violation());
        self.overall.new_warnings += u64::from(incident.severity > Severity::Info);
    }

    pub fn charge(&mut self, incident: &Incident, charged: Charged, now: Timestamp) {
        let [violation, capture_loss] =
            [incident.kind.is_violation(), incident.kind == Kind::CaptureLoss].map(u64::from);
        self.count_incident(incident);
        if let Some(slot) = charged.flow {
            let counts = &mut self.flows[slot].trouble().counts;
            counts.incidents += 1;
            counts.violations += violation;
            counts.capture_losses += capture_loss;
        }
        if let Some(pair) = self.workers.pair(charged.workers) {
            pair.violations += violation;
        }
        if matches!(incident.kind, Kind::Loss | Kind::Timeout) && incident.cause != Some(Cause::Spurious) {
            (0..2).for_each(|end| self.workers.account(charged.workers[end]).losses[end] += 1);
        }
        self.workers.account(charged.workers[1]).worker.violations_received += violation;
        let sender = self.workers.account(charged.workers[0]);
        sender.worker.incidents += 1;
        sender.worker.violations += violation;
        sender.worker.capture_losses += capture_loss;
        if incident.severity > Severity::Info {
            *sender.worker.faults.entry(incident.kind).or_default().entry(incident.severity).or_default() +=
                1;
        }
        match incident.severity {
            Severity::Info => {}
            Severity::Warning => sender.last_warning = Some(now),
            Severity::Critical => sender.last_critical = Some(now),
        }
    }

    /// A period may be given again once it has grown.
    pub fn charge_time(&mut self, charged: Charged, period: [Timestamp; 2]) {
        self.overall.totals.time_lost_s += self.overall.time_lost.add(period);
        let sender = self.workers.account(charged.workers[0]);
        sender.worker.time_lost_s += sender.time_lost.add(period);
        if let Some(slot) = charged.flow {
            // A flow recovers from one thing at a time, so it needs only the end of what has been counted.
            let trouble = self.flows[slot].trouble();
            trouble.counts.time_lost_s += period[1].since(period[0].max(trouble.lost_until)).as_secs_f64();
            trouble.lost_until = trouble.lost_until.max(period[1]);
        }
    }
}
