//! The `r` key. The source's counters never decrease, so the screen subtracts what they were.
//!
//! Flows and pairs are too many to copy for each snapshot, so their baseline is subtracted only when a row is
//! sorted or shown.

use foldhash::HashMap;

use crate::model::{
    Congestion, Flow, FlowId, FlowTrouble, Name, Pair, Snapshot, SwitchMlCounters, Timestamp, Traffic, Worker,
};

/// Subtracts each named field of `then` from that of `now`, stopping at zero. Some of the fields are floats.
macro_rules! subtract {
    ($now:expr, $then:expr; $($field:ident),+) => {$(
        $now.$field -= if $then.$field < $now.$field { $then.$field } else { $now.$field };
    )+};
}

/// What the counters were at the last reset. The default subtracts nothing.
#[derive(Default)]
pub struct Baseline {
    /// The snapshot at the reset, without its flows and pairs.
    summary: Option<Snapshot>,
    last_incident: u64,
    traffic: HashMap<FlowId, Traffic>,
    trouble: HashMap<FlowId, FlowTrouble>,
    switchml: HashMap<FlowId, SwitchMlCounters>,
    /// By sender, then by receiver.
    pairs: HashMap<Name, HashMap<Name, PairTraffic>>,
}

/// What one or more senders sent to one or more receivers.
#[derive(Clone, Copy, Default)]
pub struct PairTraffic {
    pub bytes_per_s: f64,
    pub bytes: u64,
    pub violations: u64,
    pub ce_packets: u64,
}

impl PairTraffic {
    fn of(&Pair { bytes_per_s, bytes, violations, ce_packets, .. }: &Pair) -> Self {
        Self { bytes_per_s: bytes_per_s.into(), bytes, violations, ce_packets }
    }
}

impl std::ops::AddAssign for PairTraffic {
    fn add_assign(&mut self, more: Self) {
        self.bytes_per_s += more.bytes_per_s;
        self.bytes += more.bytes;
        self.violations += more.violations;
        self.ce_packets += more.ce_packets;
    }
}

impl Baseline {
    pub fn new(then: &Snapshot) -> Self {
        let incident_ids = then.incidents.iter().map(|incident| incident.id);
        let mut baseline = Self {
            summary: Some(without_flows_or_pairs(then)),
            last_incident: incident_ids.fold(then.totals.incidents, u64::max),
            ..Self::default()
        };
        baseline.traffic.reserve(then.flows.len() + then.expired_flows.len());
        for flow in then.all_flows() {
            baseline.traffic.insert(flow.id, traffic_of(flow));
            if let Some(trouble) = &flow.trouble {
                baseline.trouble.insert(flow.id, **trouble);
            }
            if let Some(counters) = &flow.switchml {
                baseline.switchml.insert(flow.id, **counters);
            }
        }
        for pair in &then.pairs {
            let receivers = baseline.pairs.entry(pair.sender.clone()).or_default();
            receivers.insert(pair.receiver.clone(), PairTraffic::of(pair));
        }
        baseline
    }

    pub fn time(&self) -> Option<Timestamp> {
        self.summary.as_ref().map(|then| then.time)
    }

    pub fn traffic(&self, flow: &Flow) -> Traffic {
        let mut now = traffic_of(flow);
        if let Some(then) = self.traffic.get(&flow.id) {
            subtract!(now, then; packets, bytes, goodput_bytes, messages);
        }
        now
    }

    pub fn trouble(&self, flow: &Flow) -> FlowTrouble {
        let Some(mut now) = flow.trouble.as_deref().copied() else { return FlowTrouble::default() };
        if let Some(then) = self.trouble.get(&flow.id) {
            subtract!(now, then; violations, incidents, capture_losses, time_lost_s, resent_packets,
                resent_bytes, mirror_duplicates, ce_packets, cnps);
            subtract!(now.nic_counters, then.nic_counters; packet_seq_err, rnr_nak_retry_err);
            subtract!(now.nic_counters.estimated, then.nic_counters.estimated; out_of_sequence,
                duplicate_request, local_ack_timeout_err, implied_nak_seq_err);
        }
        now
    }

    pub fn switchml(&self, flow: &Flow) -> SwitchMlCounters {
        let mut now = flow.switchml.as_deref().copied().unwrap_or_default();
        if let Some(then) = self.switchml.get(&flow.id) {
            subtract!(now, then; packets, messages, violations);
        }
        now
    }

    /// The counters of each of `pairs` since the reset. It is fastest if the pairs are grouped by sender.
    pub fn pairs(&self, pairs: &[&Pair]) -> impl Iterator<Item = PairTraffic> {
        pairs.chunk_by(|a, b| a.sender == b.sender).flat_map(|of_one_sender| {
            let receivers = self.pairs.get(&of_one_sender[0].sender);
            of_one_sender.iter().map(move |pair| {
                let mut now = PairTraffic::of(pair);
                if let Some(then) = receivers.and_then(|receivers| receivers.get(&pair.receiver)) {
                    subtract!(now, then; bytes, violations, ce_packets);
                }
                now
            })
        })
    }

    /// The snapshot without its flows and pairs, counted from the reset; `None` if there was no reset. What the
    /// tap and the monitor missed is not subtracted, because a reset must not hide it.
    pub fn summary(&self, whole: &Snapshot) -> Option<Snapshot> {
        let then = self.summary.as_ref()?;
        let mut now = without_flows_or_pairs(whole);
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
        for (now, then) in now.devices.iter_mut().zip(&then.devices) {
            for (name, rise) in &mut now.counters {
                *rise = rise.saturating_sub(then.counters.get(name).copied().unwrap_or(0));
            }
        }
        subtract_workers(&mut now.workers, &then.workers);
        subtract_congestion(&mut now.congestion, &then.congestion);
        Some(now)
    }
}

fn traffic_of(&Flow { packets, bytes, goodput_bytes, messages, rates, .. }: &Flow) -> Traffic {
    Traffic { packets, bytes, goodput_bytes, messages, rates }
}

fn without_flows_or_pairs(whole: &Snapshot) -> Snapshot {
    Snapshot {
        jobs: whole.jobs.clone(),
        storage: whole.storage.clone(),
        collectors: whole.collectors.clone(),
        taps: whole.taps.clone(),
        segments: whole.segments.clone(),
        drop_reports: whole.drop_reports.clone(),
        diagnoses: whole.diagnoses.clone(),
        earlier_diagnoses: whole.earlier_diagnoses.clone(),
        flows: Vec::new(),
        expired_flows: Vec::new(),
        focus: None,
        pairs: Vec::new(),
        queue_pairs: Vec::new(),
        devices: whole.devices.clone(),
        source: whole.source.clone(),
        health: whole.health.clone(),
        kinds: whole.kinds.clone(),
        latency: whole.latency.clone(),
        capture: whole.capture.clone(),
        congestion: whole.congestion.clone(),
        workers: whole.workers.clone(),
        connections: whole.connections.clone(),
        multicast_groups: whole.multicast_groups.clone(),
        incidents: whole.incidents.clone(),
        pending: whole.pending.clone(),
        history: whole.history.clone(),
        timeline: Vec::new(),
        incident_traces: Vec::new(),
        ..*whole
    }
}

fn subtract_workers(now: &mut [Worker], then: &[Worker]) {
    let workers: HashMap<_, _> = then.iter().map(|worker| (&worker.name, worker)).collect();
    for now in now {
        let Some(then) = workers.get(&now.name) else { continue };
        subtract!(now.sent, then.sent; packets, bytes, goodput_bytes, messages);
        subtract!(now.received, then.received; packets, bytes, goodput_bytes, messages);
        subtract!(now, then; violations, violations_received, incidents, capture_losses, resent_packets,
            time_lost_s, ce_packets, cnps);
        if let (Some(now), Some(then)) = (&mut now.switchml, &then.switchml) {
            subtract!(now.counters, then.counters; packets, messages, violations);
        }
    }
}

fn subtract_congestion(now: &mut Congestion, then: &Congestion) {
    let classes: HashMap<_, _> =
        then.classes.iter().map(|class| ((class.dscp, class.priority), class)).collect();
    for class in &mut now.classes {
        if let Some(then) = classes.get(&(class.dscp, class.priority)) {
            subtract!(class, then; bytes, ce_packets);
        }
    }
    let pauses: HashMap<_, _> =
        then.pauses.iter().map(|pause| ((pause.sender, pause.priority), pause)).collect();
    for pause in &mut now.pauses {
        if let Some(then) = pauses.get(&(pause.sender, pause.priority)) {
            subtract!(pause, then; pauses, resumes, paused_s);
        }
    }
}
