//! Which two flows make a connection: from its set-up where that is seen, and otherwise from their PSNs.

mod pairing;
mod setup;

use std::sync::Arc;
use std::time::Duration;

use pairing::Pairing;
use rocemon_common::flow::{Role, Signal};
use rocemon_common::probe::SetupHeader;
use rocemon_common::wire::FlowKey;
use setup::Setups;
pub use setup::{SetupEvent, cm};

use crate::bounded::RecentMap;
use crate::collect::flows::Flows;
use crate::collect::table::{FlowTable, SlotId};
use crate::collect::timers::Timers;
use crate::model::{Connection, PairedBy, Qpn, Timestamp, Transport};

const MAX_HINTS: usize = 32_768;
/// A QPN is not used again before its old packets have left the network.
const MIN_RECONNECT_TIME: Duration = Duration::from_millis(100);

/// What is known of a flow's connection before the flow is seen.
#[derive(Clone, Copy)]
struct PairingHint {
    peer_qpn: Qpn,
    by: PairedBy,
    path_mtu: u16,
    timers: Timers,
}

pub struct Connections {
    setups: Setups,
    hints: RecentMap<FlowKey, PairingHint>,
    pairing: Pairing,
}

/// The keys of a connection's two flows, each with its sender's QPN. Empty for a datagram service.
pub fn flow_keys(connection: &Connection) -> Vec<(FlowKey, Qpn)> {
    let qpns = connection
        .client_qpn
        .zip(connection.server_qpn)
        .filter(|_| connection.transport != Some(Transport::Ud));
    let both = |(client_qpn, server_qpn)| {
        let to_server = FlowKey::new(connection.client, connection.server, server_qpn, connection.vni);
        [(to_server, client_qpn), (to_server.reversed(client_qpn), server_qpn)]
    };
    qpns.into_iter().flat_map(both).collect()
}

impl Connections {
    pub fn new(setup_port: u16) -> Self {
        Self {
            setups: Setups::new(setup_port),
            hints: RecentMap::new(MAX_HINTS),
            pairing: Pairing::default(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Connection>> {
        self.setups.all()
    }

    /// How many were dropped to keep memory bounded.
    pub fn dropped(&self) -> u64 {
        self.setups.dropped()
    }

    pub fn take_setup(&mut self, header: &SetupHeader, bytes: &[u8]) -> Vec<SetupEvent> {
        self.setups.take(header, bytes)
    }

    pub fn take_unanswered(&mut self, now: Timestamp, is_final: bool) -> Vec<(SetupHeader, Arc<Connection>)> {
        self.setups.take_unanswered(now, is_final)
    }

    /// Pairs the flows of a connection that has been set up, now or when they appear. Returns those that are there.
    pub fn connect(
        &mut self,
        connection: &Connection,
        flows: &mut Flows,
        table: &dyn FlowTable,
    ) -> Vec<SlotId> {
        let mut present = Vec::new();
        for (key, peer_qpn) in flow_keys(connection) {
            let hint = PairingHint {
                peer_qpn,
                by: connection.set_up_by,
                path_mtu: connection.path_mtu.unwrap_or(0),
                timers: match connection.has_no_ack_timeout {
                    true => Timers::WITHOUT_TIMEOUT,
                    false => Timers::with_ack_timeout(connection.ack_timeout_s),
                },
            };
            match flows.find(&key, table) {
                Some(slot) => {
                    apply(hint, slot, &key, flows, table);
                    present.push(slot);
                }
                None => drop(self.hints.insert(key, hint)),
            }
        }
        present
    }

    pub fn add_flow(&mut self, slot: SlotId, key: &FlowKey, flows: &mut Flows, table: &dyn FlowTable) {
        match self.hints.remove(key) {
            Some(hint) => apply(hint, slot, key, flows, table),
            None => self.pairing.enlist(slot),
        }
    }

    /// Unpairs a flow whose QPN now stands for another connection. Returns it and its former peer.
    pub fn disconnect(&mut self, slot: SlotId, flows: &mut Flows) -> impl Iterator<Item = SlotId> + use<> {
        let both = [flows.unpair(slot), Some(slot)].into_iter().flatten();
        both.clone().for_each(|slot| self.pairing.enlist(slot));
        both
    }

    /// Call it before the flow is removed. If it comes back while its peer is still there, they are paired again.
    pub fn expire_flow(&mut self, slot: SlotId, key: &FlowKey, flows: &Flows) {
        let Some((peer_qpn, by)) = flows[slot].peer_qpn else { return };
        if flows[slot].peer.is_some_and(|peer| peer != slot) {
            self.hints.insert(*key, PairingHint { peer_qpn, by, path_mtu: 0, timers: flows[slot].timers });
        } else {
            self.hints.remove(&key.reversed(peer_qpn));
        }
    }

    /// Call it after flows have expired, before their slots are used again.
    pub fn forget_flows(&mut self, expired: Vec<SlotId>) {
        self.pairing.unlist(expired);
    }

    /// A flow has moved on. `is_urgent` says that a verdict on it may need its peer.
    pub fn note_progress(&mut self, slot: SlotId, flows: &Flows, is_urgent: bool) {
        self.pairing.note_progress(slot, flows, is_urgent);
    }

    /// Returns the flows that it has paired or unpaired.
    pub fn pair_by_psn(
        &mut self,
        now: Timestamp,
        is_final: bool,
        flows: &mut Flows,
        table: &dyn FlowTable,
    ) -> Vec<SlotId> {
        self.pairing.attempt(now, is_final, flows, table)
    }
}

fn apply(hint: PairingHint, slot: SlotId, key: &FlowKey, flows: &mut Flows, table: &dyn FlowTable) {
    if let Some(peer) = flows.find(&key.reversed(hint.peer_qpn), table) {
        flows.pair([(slot, key.qpn()), (peer, hint.peer_qpn)], hint.by);
        flows.set_up(peer, (key.qpn(), hint.by), hint.path_mtu, hint.timers);
    }
    flows.set_up(slot, (hint.peer_qpn, hint.by), hint.path_mtu, hint.timers);
}

/// Whether PSNs that jump back can only be a fault of the sender. The tap shows this connection's CM messages, and there
/// has been no time for a new one to be set up out of its sight.
pub fn contradicts_restart(restart: &Signal, flows: &Flows) -> bool {
    let flow = &flows[SlotId(restart.slot)];
    flow.peer_qpn.is_some_and(|(_, by)| by == PairedBy::Cm)
        && !flow.is_closed
        && Duration::from_nanos(restart.silence) < MIN_RECONNECT_TIME
}

/// A set-up over TCP pairs QPs by their position, which is wrong if the tap missed its first message. A flow's
/// first response then lies nowhere near the first request of its supposed peer.
pub fn contradicts_tcp_setup(first_packet: &Signal, flows: &Flows, table: &dyn FlowTable) -> bool {
    let flow = &flows[SlotId(first_packet.slot)];
    let is_by_tcp =
        first_packet.role == Role::Response && flow.peer_qpn.is_some_and(|(_, by)| by == PairedBy::Tcp);
    let requester = flow.peer.filter(|_| is_by_tcp).and_then(|peer| table.read(peer));
    let first_request = requester.and_then(|slot| slot.flow.first_request());
    first_request.is_some_and(|first| first_packet.psn.ahead_of(first).unsigned_abs() > 1 << 18)
}
