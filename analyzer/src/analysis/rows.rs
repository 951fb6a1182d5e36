//! A flow as the snapshot shows it.

use std::sync::Arc;

use foldhash::HashMap;
use rocemon_common::flow::{Origin, Slot};
use rocemon_common::wire::Service;

use super::Analysis;
use super::bounded::RecentMap;
use super::table::{FlowTable, SlotId};
use crate::model::{
    Flow, FlowDetail, FlowId, FlowTrouble, Seen, Share, SwitchMlCounters, Timestamp, Transport,
};

const OPERATIONS: [&str; 8] = ["SEND", "WRITE", "READ", "atomic", "READ response", "ACK", "CNP", "other"];
const MESSAGE_SIZES: [&str; 8] =
    ["to 64 B", "to 512 B", "to 4 KiB", "to 32 KiB", "to 256 KiB", "to 2 MiB", "to 16 MiB", "larger"];

/// Where flows were seen. Most share a few places, and so share their memory.
pub struct Places {
    interfaces: HashMap<u32, Arc<str>>,
    shared: RecentMap<Seen, Arc<Seen>>,
    last: Arc<Seen>,
}

impl Default for Places {
    fn default() -> Self {
        Self { interfaces: HashMap::default(), shared: RecentMap::new(4096), last: Arc::default() }
    }
}

impl Places {
    pub fn name(&mut self, index: u32, name: &str) {
        self.interfaces.insert(index, name.into());
    }

    pub fn of(&mut self, origin: &Origin) -> Arc<Seen> {
        let seen = Seen {
            interface: self.interfaces.get(&origin.interface).cloned(),
            erspan_source: origin.mirror_source(),
            erspan_session: origin.mirror_session(),
            vlan: Some(origin.vlan.id()).filter(|&id| id != 0),
            priority: origin.vlan.priority(),
        };
        if *self.last != seen {
            let known = self.shared.get(&seen).cloned();
            self.last = known.unwrap_or_else(|| self.shared.insert(seen.clone(), Arc::new(seen)).clone());
        }
        self.last.clone()
    }
}

impl Analysis {
    /// At most `most` of the flows, in order of first appearance. Troubled ones are kept first, then busy ones.
    pub(super) fn flow_rows(&mut self, most: usize, table: &dyn FlowTable) -> Vec<Flow> {
        if most == 0 {
            return Vec::new();
        }
        let mut chosen: Vec<SlotId> = self.flows.iter().map(|(slot, _)| slot).collect();
        if chosen.len() > most {
            chosen.select_nth_unstable_by_key(most, |&slot| {
                let record = &self.flows[slot];
                (
                    std::cmp::Reverse((
                        record.trouble.as_ref().map(|it| it.counts.violations),
                        record.counted.bytes,
                    )),
                    record.id,
                )
            });
            chosen.truncate(most);
        }
        chosen.sort_unstable_by_key(|&slot| self.flows[slot].id);
        let mut rows = Vec::with_capacity(chosen.len());
        rows.extend(
            chosen.into_iter().filter_map(|slot| Some(self.flow_row(slot, &table.read(slot)?, table))),
        );
        rows
    }

    pub(super) fn flow_row(&mut self, id: SlotId, slot: &Slot, table: &dyn FlowTable) -> Flow {
        let workers = self.ledger.workers_of(&mut self.flows[id], slot);
        let (record, key, state) = (&self.flows[id], &slot.key, &slot.flow);
        let first_seen = Timestamp(slot.origin.first_seen);
        let lacks_mtu = record.path_mtu == 0 && state.path_mtu().is_none();
        let peer = record
            .peer
            .filter(|&peer| lacks_mtu || self.flows[peer].rare.is_some())
            .and_then(|peer| table.read(peer));
        let path_mtu = state.path_mtu().or_else(|| peer.as_ref()?.flow.path_mtu()).map(|mtu| mtu as u16);
        let trouble = FlowTrouble {
            mirror_duplicates: state.duplicates,
            ce_packets: state.congestion_marks,
            cnps: if record.peer.is_some() { peer.map_or(0, |peer| peer.flow.cnps) } else { state.cnps },
            ..record.trouble.as_ref().map(|trouble| trouble.counts).unwrap_or_default()
        };
        let is_switchml = key.qpn().switchml().is_some() && state.opcode.traits().is_unreliable();
        let (messages, violations) = state.switchml();
        Flow {
            id: record.id,
            src: key.src,
            dst: key.dst,
            qpn: key.qpn(),
            peer_qpn: record.peer_qpn.map(|(qpn, _)| qpn),
            paired_by: record.peer_qpn.map(|(_, by)| by),
            vni: key.vni(),
            transport: match state.opcode.service() {
                Service::Rc => Transport::Rc,
                Service::Uc => Transport::Uc,
                Service::Rd => Transport::Rd,
                Service::Ud => Transport::Ud,
                Service::Xrc => Transport::Xrc,
                Service::Other => Transport::Other,
            },
            worker: self.ledger.worker(workers[0]).name.clone(),
            peer_worker: self.ledger.worker(workers[1]).name.clone(),
            udp_source_port: Some(state.source_port).filter(|&port| port != 0),
            dscp: state.tos >> 2,
            ecn_capable: state.tos & 3 != 0,
            path_mtu: path_mtu.or(Some(record.path_mtu).filter(|&mtu| mtu != 0)),
            first_seen: self.capture_time(first_seen),
            last_seen: self.capture_time(record.last_seen),
            packets: record.counted.packets,
            bytes: record.counted.bytes,
            goodput_bytes: record.counted.goodput,
            messages: record.counted.messages
                + record.trouble.as_ref().map_or(0, |trouble| trouble.credited_messages),
            rates: if self.is_finished { record.counted.over(self.traffic_span()) } else { record.rates },
            latency: record.latency.as_ref().and_then(|latency| latency.summary()),
            trouble: trouble.boxed_unless_zero(),
            switchml: is_switchml.then(|| {
                Box::new(SwitchMlCounters { packets: record.counted.packets, messages, violations })
            }),
            seen: self.places.of(&slot.origin),
        }
    }

    pub(super) fn flow_detail(&mut self, id: FlowId, table: &dyn FlowTable) -> Option<FlowDetail> {
        let Some((slot, _)) = self.flows.iter().find(|(_, record)| record.id == id) else {
            let flow = self.expired.iter().find(|flow| flow.id == id)?;
            return Some(FlowDetail { flow: Flow::clone(flow), ..FlowDetail::default() });
        };
        let contents = table.read(slot)?;
        Some(FlowDetail {
            flow: self.flow_row(slot, &contents, table),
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
