//! Hands over, second by second, what the parts of the collector have found.

use std::time::Duration;

use rocemon_common::tap::Counters;

use super::Collector;
use super::table::FlowTable;
use super::taps::counters::{self, sum};
use crate::evidence::{Coverage, Evidence, Latest, Sum};
use crate::model::{MirrorFilter, Timestamp};

const PERIOD: Duration = Duration::from_secs(1);

/// Where the last evidence ended.
#[derive(Default)]
pub(super) struct Gathered {
    pub until: Timestamp,
    /// The counts of the whole run up to then.
    totals: Coverage,
}

impl Collector {
    pub fn is_evidence_due(&self) -> bool {
        self.clock.now().floor(PERIOD) > self.gathered.until.floor(PERIOD)
    }

    /// All that has been seen since the last call.
    pub fn take_evidence(&mut self, table: &mut dyn FlowTable) -> Evidence {
        let (from, now) = (self.gathered.until, self.clock.now());
        if self.statistics.last_scan() < now && self.flows.len() <= super::monitor::FEW_FLOWS {
            self.scan(table);
        }
        self.read_counters(table);
        let mut evidence = self.statistics.take_evidence();
        (evidence.from, evidence.until) = (from.into(), now);
        (evidence.faults, evidence.time_lost_ns) = self.incidents.faults.take();
        evidence.edges = self.progress.take_evidence(now, &self.flows, table);
        evidence.storage = self.storage.take_evidence(&self.clock, &self.flows, table);
        evidence.hosts.add(&self.taps.neighbours.take_evidence());
        let is_on_the_wire = |host| self.statistics.fabric().last_heard(host).is_some();
        evidence.hosts.add(&self.devices.take_evidence(is_on_the_wire));
        evidence.drops = self.switches.drops.take_new();
        evidence.pauses = self.pauses.take_evidence();
        evidence.pauses.add(&self.switches.sflow.take_pauses());

        let totals = self.total_coverage(&table.counters(), table);
        evidence.coverage = self.coverage_since_last(&totals);
        self.taps.forget_unwatched_time();
        self.gathered = Gathered { until: now, totals };
        evidence
    }

    /// Of the time since the last evidence.
    pub fn pending_coverage(&self, table: &dyn FlowTable) -> Coverage {
        self.coverage_since_last(&self.total_coverage(&table.counters(), table))
    }

    fn total_coverage(&self, counters: &[Counters], table: &dyn FlowTable) -> Coverage {
        let capture = counters::capture(counters, self.clock.is_finished());
        let (sequenced, shortfalls) = (self.statistics.fabric().sequenced(), self.judge.shortfalls());
        let untracked_packets = sum(counters, |cpu| cpu.untracked_packets);
        let sflow = self.switches.sflow.counts;
        Coverage {
            packets: self.statistics.totals().0.packets
                + self.taps.segments.matched.packets
                + untracked_packets,
            untracked_packets,
            signals: self.monitor.counts().0,
            signals_dropped: table.signals_dropped(),
            missed_psns: self.missed_psns(&capture),
            not_sequenced: capture.not_sequenced.values().sum(),
            too_short: capture.too_short(),
            unknown_encapsulation: capture.unknown_encapsulations.values().sum(),
            unmatched_naks: shortfalls.unmatched_naks,
            reordered_too_deep: shortfalls.reordered_too_deep,
            has_requests: sequenced.has_requests,
            has_reliable_requests: sequenced.has_reliable_requests,
            has_responses: sequenced.has_responses,
            sflow_datagrams: sflow.datagrams,
            sflow_samples: sflow.roce_samples,
            ..Coverage::default()
        }
    }

    fn coverage_since_last(&self, totals: &Coverage) -> Coverage {
        let (now, mut new) = (self.clock.now(), totals.clone());
        for (count, before) in new.counts_mut().into_iter().zip(self.gathered.totals.clone().counts_mut()) {
            *count = count.saturating_sub(*before);
        }
        let sampled = self.taps.sampling.one_in((!self.clock.is_finished()).then_some(now));
        let has = |wanted| self.taps.filters.all().any(|(_, filter)| filter == wanted);
        Coverage {
            taps: self.taps.states(),
            sampled_one_in: Latest::at(now, sampled),
            lacks_middles: has(MirrorFilter::NoMiddle),
            has_only_acks: has(MirrorFilter::Acks),
            has_only_naks: has(MirrorFilter::Naks),
            lacks_unreliable_middles: has(MirrorFilter::NoMiddle) && self.thin.has_unreliable_skips,
            ..new
        }
    }
}
