//! Adds the packets that a thin mirror leaves out to the workers and to the evidence.

use std::time::Duration;

use rocemon_common::flow::Slot;

use super::counts::Counts;
use super::routes::{acknowledged_route, route_of};
use super::{Statistics, WorkerId};
use crate::collect::flows::Flows;
use crate::collect::table::SlotId;
use crate::evidence::{Load, Route, Sum};
use crate::model::{Inferred, InferredTraffic, Rates, Traffic, Worker};

/// What a worker, or all together, have sent and received besides what the tap saw.
#[derive(Debug, Default)]
pub(super) struct Unseen {
    traffic: [Traffic; 2],
    at_last_interval: [Counts; 2],
    lacks_lengths: bool,
}

impl Unseen {
    /// With `is_whole_run`, the `interval` is that of all its counts.
    pub fn close_interval(&mut self, interval: Duration, is_whole_run: bool) {
        for (traffic, before) in self.traffic.iter_mut().zip(&mut self.at_last_interval) {
            match is_whole_run {
                true => Counts::default().close_interval(traffic, interval),
                false => before.close_interval(traffic, interval),
            }
        }
    }

    pub fn with_seen(&self, worker: &Worker) -> Inferred {
        Inferred {
            sent: self.sent_with(&worker.sent),
            received: self.sum(&worker.received, &self.traffic[1]),
        }
    }

    pub fn sent_with(&self, seen: &Traffic) -> InferredTraffic {
        self.sum(seen, &self.traffic[0])
    }

    fn sum(&self, seen: &Traffic, unseen: &Traffic) -> InferredTraffic {
        let rate = |of: fn(&Rates) -> f32| of(&seen.rates) + of(&unseen.rates);
        let byte_rate = |of| if self.lacks_lengths { 0.0 } else { rate(of) };
        InferredTraffic {
            packets: seen.packets + unseen.packets,
            messages: seen.messages + unseen.messages,
            bytes: (!self.lacks_lengths).then_some(seen.bytes + unseen.bytes),
            rates: Rates {
                packets_per_s: rate(|it| it.packets_per_s),
                bytes_per_s: byte_rate(|it| it.bytes_per_s),
                goodput_bytes_per_s: byte_rate(|it| it.goodput_bytes_per_s),
                messages_per_s: rate(|it| it.messages_per_s),
            },
        }
    }
}

impl Statistics {
    /// The flow's own Middle packets.
    pub fn add_middles(&mut self, slot: SlotId, contents: &Slot, new: Counts, flows: &Flows) {
        let workers = self.workers_of(slot, contents, flows);
        self.add_unseen(workers, new, false);
        self.add_load(route_of(contents), new);
    }

    /// The requests that the flow has acknowledged, which went the other way.
    pub fn add_acknowledged(&mut self, slot: SlotId, contents: &Slot, new: Counts, flows: &Flows) {
        let [receiver, sender] = self.workers_of(slot, contents, flows);
        self.add_unseen([sender, receiver], new, true);
        // They carry data, though nothing shows how much.
        self.add_load(acknowledged_route(contents), Counts { goodput: new.packets, ..new });
    }

    fn add_unseen(&mut self, workers: [WorkerId; 2], new: Counts, lacks_lengths: bool) {
        new.add_to(&mut self.overall.unseen.traffic[0]);
        for (end, worker) in workers.into_iter().enumerate() {
            let unseen = self.workers.account(worker).unseen.get_or_insert_default();
            new.add_to(&mut unseen.traffic[end]);
            unseen.lacks_lengths |= lacks_lengths;
        }
    }

    fn add_load(&mut self, route: Route, Counts { packets, bytes, goodput, messages }: Counts) {
        if packets > 0 {
            self.evidence.loads.entry(route).or_default().add(&Load { packets, bytes, goodput, messages });
            self.evidence.hosts.at(route.ends[1]).received += packets;
        }
    }
}
