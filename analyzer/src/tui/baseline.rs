//! The `r` key. The source's counters never go back, so the screen subtracts what they were.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{Flow, FlowId, Name, Pair, Snapshot, SwitchMlCounters, Timestamp, Traffic, Worker};

/// Takes each named field of `then` from that of `now`.
macro_rules! subtract {
    ($now:expr, $then:expr; $($($field:ident).+),+) => {$(
        $now.$($field).+ -= if $then.$($field).+ < $now.$($field).+ { $then.$($field).+ } else { $now.$($field).+ };
    )+};
}

pub struct Baseline {
    then: Arc<Snapshot>,
    flows: HashMap<FlowId, usize>,
    workers: HashMap<Name, usize>,
    pairs: HashMap<(Name, Name), usize>,
    last_incident: u64,
}

impl Baseline {
    pub fn new(then: Arc<Snapshot>) -> Self {
        Self {
            flows: index(&then.flows, |flow| flow.id),
            workers: index(&then.workers, |worker| worker.name.clone()),
            pairs: index(&then.pairs, |pair| (pair.sender.clone(), pair.receiver.clone())),
            last_incident: then
                .incidents
                .iter()
                .map(|incident| incident.id)
                .fold(then.totals.incidents, u64::max),
            then,
        }
    }

    pub fn time(&self) -> Timestamp {
        self.then.time
    }

    /// What the tap and the monitor missed is left whole: a reset must not hide it.
    pub fn subtract_from(&self, now: &mut Snapshot) {
        let then = &*self.then;
        subtract!(now.totals, then.totals; frames, packets, bytes, goodput_bytes, messages, resent_packets,
            resent_bytes, violations, incidents, time_lost_s, mirror_duplicates, seq_naks, rnr_naks, cnps,
            ce_packets, pause_frames, bad_icrc, switchml_violations);
        for (kind, total) in &mut now.kinds {
            let before = then.kinds.get(kind).copied().unwrap_or_default();
            subtract!(total, before; info, warning, critical, time_lost_s);
        }
        now.kinds.retain(|_, total| total.count() > 0);
        now.incidents.retain(|incident| incident.id > self.last_incident);
        now.incidents_omitted = now.totals.incidents.saturating_sub(now.incidents.len() as u64);
        now.history.retain(|point| point.time > then.time);

        now.workers.iter_mut().for_each(|worker| self.subtract_from_worker(worker));
        now.flows.iter_mut().for_each(|flow| self.subtract_from_flow(flow));
        now.expired_flows.iter_mut().for_each(|flow| self.subtract_from_flow(Arc::make_mut(flow)));
        if let Some(detail) = &mut now.focus {
            self.subtract_from_flow(&mut detail.flow);
            detail.trace.retain(|point| point.time > then.time);
        }
        now.pairs.iter_mut().for_each(|pair| self.subtract_from_pair(pair));
        self.subtract_from_congestion(now);
    }

    fn subtract_from_worker(&self, now: &mut Worker) {
        let Some(then) = self.workers.get(&now.name).map(|&index| &self.then.workers[index]) else { return };
        subtract_traffic(&mut now.sent, &then.sent);
        subtract_traffic(&mut now.received, &then.received);
        subtract!(now, then; violations, violations_received, incidents, capture_losses, resent_packets,
            time_lost_s, ce_packets, cnps);
        if let (Some(now), Some(then)) = (&mut now.switchml, &then.switchml) {
            subtract_switchml(&mut now.counters, &then.counters);
        }
    }

    fn subtract_from_flow(&self, now: &mut Flow) {
        let Some(then) = self.flows.get(&now.id).map(|&index| &self.then.flows[index]) else { return };
        subtract!(now, then; packets, bytes, goodput_bytes, messages);
        if let (Some(now), Some(then)) = (&mut now.trouble, &then.trouble) {
            subtract!(now, then; violations, incidents, capture_losses, time_lost_s, resent_packets,
                resent_bytes, mirror_duplicates, ce_packets, cnps, nic_counters.packet_seq_err,
                nic_counters.rnr_nak_retry_err);
            subtract!(now.nic_counters.estimated, then.nic_counters.estimated; out_of_sequence,
                duplicate_request, local_ack_timeout_err, implied_nak_seq_err);
        }
        if let (Some(now), Some(then)) = (&mut now.switchml, &then.switchml) {
            subtract_switchml(now, then);
        }
    }

    fn subtract_from_pair(&self, now: &mut Pair) {
        let Some(&index) = self.pairs.get(&(now.sender.clone(), now.receiver.clone())) else { return };
        subtract!(now, self.then.pairs[index]; packets, bytes, violations, ce_packets);
    }

    fn subtract_from_congestion(&self, now: &mut Snapshot) {
        let (now, then) = (&mut now.congestion, &self.then.congestion);
        for class in &mut now.classes {
            if let Some(then) =
                then.classes.iter().find(|old| (old.dscp, old.priority) == (class.dscp, class.priority))
            {
                subtract!(class, then; bytes, ce_packets);
            }
        }
        let before: HashMap<_, _> =
            then.pauses.iter().map(|pause| ((pause.sender, pause.priority), pause)).collect();
        for pause in &mut now.pauses {
            if let Some(then) = before.get(&(pause.sender, pause.priority)) {
                subtract!(pause, then; pauses, resumes);
            }
        }
    }
}

fn index<T, K: Eq + Hash>(items: &[T], key: impl Fn(&T) -> K) -> HashMap<K, usize> {
    items.iter().map(key).zip(0..).collect()
}

fn subtract_traffic(now: &mut Traffic, then: &Traffic) {
    subtract!(now, then; packets, bytes, goodput_bytes, messages);
}

fn subtract_switchml(now: &mut SwitchMlCounters, then: &SwitchMlCounters) {
    subtract!(now, then; packets, messages, violations);
}
