//! What has been counted for each flow, and its row in the snapshot.

use std::cmp::Reverse;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use rocemon_common::flow::Slot;
use rocemon_common::wire::Service;

use super::counts::{Counts, RareCounts};
use super::latency::FlowLatency;
use super::{Statistics, WorkerId};
use crate::collect::flows::Flows;
use crate::collect::monitor::INTERVAL;
use crate::collect::table::SlotId;
use crate::collect::view::View;
use crate::model::{
    Flow, FlowDetail, FlowId, FlowTrouble, Rates, Share, SwitchMlCounters, Timestamp, Transport,
};

const OPERATIONS: [&str; 8] = ["SEND", "WRITE", "READ", "atomic", "READ response", "ACK", "CNP", "other"];
const MESSAGE_SIZES: [&str; 8] =
    ["to 64 B", "to 512 B", "to 4 KiB", "to 32 KiB", "to 256 KiB", "to 2 MiB", "to 16 MiB", "larger"];
/// A flow of no more packets than this never got going.
const STRAY_PACKETS: u64 = 2;
const FORMER_WORKERS_KEPT: usize = 8;
const EXPIRED_FLOWS_KEPT: usize = 4096;

/// There is one for every flow, so what healthy flows do not need is boxed.
#[derive(Debug, Default)]
pub(super) struct FlowAccount {
    /// Sender and receiver, once it has been named.
    pub workers: Option<[WorkerId; 2]>,
    /// The names have changed since `workers` were looked up. They hold until the flow's next packet.
    pub has_old_names: bool,
    /// Of the slot when it was last counted.
    pub version: u32,
    pub is_classed: bool,
    pub truncated: u32,
    pub last_seen: Timestamp,
    pub latency: Option<Box<FlowLatency>>,
    counted: Counts,
    rare: Option<Box<RareCounts>>,
    rates: Rates,
    trouble: Option<Box<Trouble>>,
    former_workers: Option<Box<FormerWorkers>>,
}

/// A flow's workers before each renaming, oldest first, with the time of the last packet that they stand for.
#[derive(Debug, Default)]
struct FormerWorkers(Vec<(Timestamp, [WorkerId; 2])>);

#[derive(Debug, Default)]
pub(super) struct Trouble {
    pub counts: FlowTrouble,
    /// Messages of a new connection, which the slot took for retransmissions.
    pub extra_messages: u64,
    pub lost_until: Timestamp,
}

impl FlowAccount {
    pub fn new(first_seen: Timestamp) -> Self {
        Self { version: u32::MAX, last_seen: first_seen, ..Self::default() }
    }

    pub fn uncounted_bytes(&self, contents: &Slot) -> u64 {
        Counts::of(contents).since(self.counted).bytes
    }

    pub fn preload(&self) {
        black_box((self.workers, self.latency.as_ref().map(|it| it.is_waiting())));
    }

    pub fn trouble(&mut self) -> &mut Trouble {
        self.trouble.get_or_insert_default()
    }

    pub fn has_new_packets(&self, contents: &Slot) -> bool {
        Counts::of(contents).packets > self.counted.packets
    }

    /// `workers` stand for all that has been counted so far.
    pub fn remember(&mut self, workers: [WorkerId; 2]) {
        let former = self.former_workers.get_or_insert_default();
        former.0.push((self.last_seen, workers));
        former.0.drain(..former.0.len().saturating_sub(FORMER_WORKERS_KEPT));
    }

    /// `None` if it has not been renamed since `time`.
    pub fn former_workers_at(&self, time: Timestamp) -> Option<[WorkerId; 2]> {
        let former = &self.former_workers.as_ref()?.0;
        former.iter().find(|&&(until, _)| time <= until).map(|&(_, workers)| workers)
    }

    /// Returns what the slot has counted since last time.
    pub fn update(&mut self, contents: &Slot) -> (Counts, RareCounts) {
        let (counts, rare) = (Counts::of(contents), RareCounts::of(contents));
        let rare_before = self.rare.as_deref().copied().unwrap_or_default();
        if rare != rare_before {
            **self.rare.get_or_insert_default() = rare;
        }
        self.last_seen = self.last_seen.max(Timestamp(contents.flow.last_seen()));
        (counts.since(std::mem::replace(&mut self.counted, counts)), rare.since(rare_before))
    }

    /// `new` was counted in the time `elapsed`, which is less than an interval when snapshots are frequent.
    pub fn update_rates(&mut self, new: Counts, elapsed: Duration, now: Timestamp) {
        if now.since(self.last_seen) > 2 * INTERVAL {
            self.rates = Rates::default();
            return;
        }
        let (old, new, weight) = (self.rates, new.over(elapsed), elapsed.div_duration_f32(INTERVAL).min(1.0));
        let mix = |old: f32, new: f32| old + (new - old) * weight;
        self.rates = Rates {
            packets_per_s: mix(old.packets_per_s, new.packets_per_s),
            bytes_per_s: mix(old.bytes_per_s, new.bytes_per_s),
            goodput_bytes_per_s: mix(old.goodput_bytes_per_s, new.goodput_bytes_per_s),
            messages_per_s: mix(old.messages_per_s, new.messages_per_s),
        };
    }
}

impl Statistics {
    /// When the flow had its last packet, and whether it never got going.
    pub fn idleness(&self, slot: SlotId) -> (Timestamp, bool) {
        (self.flows[slot].last_seen, self.flows[slot].counted.packets <= STRAY_PACKETS)
    }

    /// Adds the flow's new packets to the totals. True if there were none.
    pub fn is_up_to_date(&mut self, slot: SlotId, contents: &Slot, flows: &Flows) -> bool {
        self.count(slot, contents, flows).packets == 0
    }

    /// Keeps the last `row` of a flow that has left the table.
    pub fn expire(&mut self, slot: SlotId, row: Flow) {
        self.take_workers(slot);
        self.flows.set(slot, FlowAccount::default());
        // A flood of strays must not push real connections out of the history.
        if row.packets > STRAY_PACKETS || row.trouble.is_some() || self.expired.len() < EXPIRED_FLOWS_KEPT {
            self.expired.push_back(Arc::new(row));
            self.expired.drain(..self.expired.len().saturating_sub(EXPIRED_FLOWS_KEPT));
        }
    }

    pub fn expired_rows(&self) -> Vec<Arc<Flow>> {
        self.expired.iter().cloned().collect()
    }

    /// At most `limit` of the flows, in order of first appearance. Troubled ones are kept first, then busy ones.
    pub fn flow_rows(&mut self, limit: usize, view: &mut View<'_>) -> Vec<Flow> {
        let mut chosen: Vec<SlotId> =
            view.flows.iter().map(|(slot, _)| slot).take_while(|_| limit > 0).collect();
        if chosen.len() > limit {
            chosen.select_nth_unstable_by_key(limit, |&slot| {
                let account = &self.flows[slot];
                let violations = account.trouble.as_ref().map(|trouble| trouble.counts.violations);
                (Reverse((violations, account.counted.bytes)), view.flows[slot].id)
            });
            chosen.truncate(limit);
        }
        chosen.sort_unstable_by_key(|&slot| view.flows[slot].id);
        let mut rows = Vec::with_capacity(chosen.len());
        rows.extend(
            chosen.into_iter().filter_map(|slot| Some(self.flow_row(slot, &view.table.read(slot)?, view))),
        );
        rows
    }

    pub fn flow_row(&mut self, slot: SlotId, contents: &Slot, view: &mut View<'_>) -> Flow {
        let [sender, receiver] = self.workers_of(slot, contents, view.flows);
        let (tracked, account, key, state) =
            (&view.flows[slot], &self.flows[slot], &contents.key, &contents.flow);
        let lacks_mtu = tracked.path_mtu == 0 && state.path_mtu().is_none();
        let peer_mtu = || view.table.read(tracked.peer.filter(|_| lacks_mtu)?)?.flow.path_mtu();
        let path_mtu = state.path_mtu().or_else(peer_mtu).map(|mtu| mtu as u16);
        let trouble = FlowTrouble {
            mirror_duplicates: state.duplicates,
            ce_packets: state.congestion_marks,
            // CNPs travel in the opposite flow.
            cnps: self.flows[tracked.peer.unwrap_or(slot)].rare.as_ref().map_or(0, |rare| rare.cnps),
            ..account.trouble.as_ref().map(|trouble| trouble.counts).unwrap_or_default()
        };
        let is_switchml = key.qpn().switchml().is_some() && state.opcode.info().is_unreliable();
        let ((messages, violations), packets) = (state.switchml(), account.counted.packets);
        Flow {
            id: tracked.id,
            src: key.src,
            dst: key.dst,
            qpn: key.qpn(),
            peer_qpn: tracked.peer_qpn.map(|(qpn, _)| qpn),
            paired_by: tracked.peer_qpn.map(|(_, by)| by),
            vni: key.vni(),
            transport: match state.opcode.service() {
                Service::Rc => Transport::Rc,
                Service::Uc => Transport::Uc,
                Service::Rd => Transport::Rd,
                Service::Ud => Transport::Ud,
                Service::Xrc => Transport::Xrc,
                Service::Other => Transport::Other,
            },
            worker: self.workers.name(sender),
            peer_worker: self.workers.name(receiver),
            udp_source_port: Some(state.source_port).filter(|&port| port != 0),
            dscp: state.tos >> 2,
            ecn_capable: state.tos & 3 != 0,
            path_mtu: path_mtu.or(Some(tracked.path_mtu).filter(|&mtu| mtu != 0)),
            reorder_depth: state.reorder_depth(),
            first_seen: view.clock.capture_time(Timestamp(contents.origin.first_seen)),
            last_seen: view.clock.capture_time(account.last_seen),
            packets,
            bytes: account.counted.bytes,
            goodput_bytes: account.counted.goodput,
            messages: account.counted.messages + account.trouble.as_ref().map_or(0, |it| it.extra_messages),
            rates: match view.clock.is_finished() {
                true => account.counted.over(self.traffic_span().max(view.clock.resolution())),
                false => account.rates,
            },
            latency: account.latency.as_ref().and_then(|latency| latency.summary()),
            trouble: trouble.boxed_unless_zero(),
            switchml: is_switchml.then(|| Box::new(SwitchMlCounters { packets, messages, violations })),
            seen: view.taps.describe(&contents.origin),
        }
    }

    pub fn flow_detail(&mut self, id: FlowId, view: &mut View<'_>) -> Option<FlowDetail> {
        let Some((slot, _)) = view.flows.iter().find(|(_, flow)| flow.id == id) else {
            let flow = self.expired.iter().find(|flow| flow.id == id)?;
            return Some(FlowDetail { flow: Flow::clone(flow), ..FlowDetail::default() });
        };
        let contents = view.table.read(slot)?;
        Some(FlowDetail {
            flow: self.flow_row(slot, &contents, view),
            operations: shares(OPERATIONS, contents.flow.profile.operations),
            message_sizes: shares(MESSAGE_SIZES, contents.flow.profile.message_sizes),
            trace: self.traces.plot(id, &contents),
        })
    }
}

fn shares(labels: [&str; 8], counts: [u8; 8]) -> Vec<Share> {
    let total: f32 = counts.map(f32::from).iter().sum();
    let share =
        |(label, count): (&str, u8)| Share { label: label.to_owned(), share: f32::from(count) / total };
    labels.into_iter().zip(counts).filter(|&(_, count)| count > 0).map(share).collect()
}
