//! The life of connections whose set-up is seen.

pub mod cm;
mod tcp;
mod unanswered;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cm::{Body, CommId};
use foldhash::HashMap;
use rocemon_common::probe::SetupHeader;
use rocemon_common::wire::{FlowKey, Headers};

use unanswered::Unanswered;

use crate::bounded::RecentMap;
use crate::model::{
    Address, Connection, ConnectionEvent, ConnectionState, PairedBy, Qpn, Timestamp, Transport,
};

const MAX_CONNECTIONS: usize = 8192;
const MAX_EXCHANGES: usize = 512;
const MAX_EVENTS: usize = 16;

/// A host, its tenant, and the ID it gave its end.
type CmEnd = (Address, Option<u32>, CommId);
/// Client and server, the client's port, and the tenant.
type TcpEnds = (Address, Address, u16, Option<u32>);

/// What a set-up message means for the rest of the analysis.
pub enum SetupEvent {
    Connected(Arc<Connection>),
    Rejected(Arc<Connection>, u16),
    Closed(Arc<Connection>),
}

struct Entry {
    connection: Arc<Connection>,
    ends: Vec<CmEnd>,
}

pub struct Setups {
    entries: BTreeMap<u64, Entry>,
    /// The order in which they are dropped when the table is full.
    queue: BTreeSet<(bool, u64)>,
    by_end: HashMap<CmEnd, u64>,
    /// Each with the IDs of its connections.
    exchanges: RecentMap<TcpEnds, (tcp::Exchange, Vec<u64>)>,
    unanswered: Unanswered,
    setup_port: u16,
    last_id: u64,
    dropped: u64,
}

impl Setups {
    pub fn new(setup_port: u16) -> Self {
        let (entries, queue, by_end, unanswered) = Default::default();
        let exchanges = RecentMap::new(MAX_EXCHANGES);
        Self { entries, queue, by_end, exchanges, unanswered, setup_port, last_id: 0, dropped: 0 }
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Connection>> {
        self.entries.values().map(|entry| &entry.connection)
    }

    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    pub fn take(&mut self, header: &SetupHeader, bytes: &[u8]) -> Vec<SetupEvent> {
        let time = Timestamp(header.time);
        if header.is_tcp() {
            return self.take_tcp(&header.packet, time, bytes);
        }
        Vec::from_iter(cm::parse(bytes).and_then(|message| self.take_cm(header, &message)))
    }

    /// Each with the header of its first request.
    pub fn take_unanswered(&mut self, now: Timestamp, is_final: bool) -> Vec<(SetupHeader, Arc<Connection>)> {
        let failed = self.unanswered.take_failed(now, is_final).into_iter();
        failed.filter_map(|(id, header)| Some((header, self.entries.get(&id)?.connection.clone()))).collect()
    }

    fn take_tcp(&mut self, packet: &Headers, time: Timestamp, bytes: &[u8]) -> Vec<SetupEvent> {
        // The parser keeps these of a TCP header in fields that are otherwise RoCE's.
        let (destination_port, sequence) = (packet.pkey, packet.extension);
        let (key, is_from_client) = (&packet.key, destination_port == self.setup_port);
        let (client, server, client_port) = match is_from_client {
            true => (key.src, key.dst, packet.source_port),
            false => (key.dst, key.src, destination_port),
        };
        let segment = tcp::Segment { is_from_client, sequence, len: packet.payload, bytes };
        let ends = (client, server, client_port, key.vni());
        if packet.address != 0 && packet.payload == 0 {
            let (_, ids) = self
                .exchanges
                .remove(&ends)
                .filter(|(it, _)| it.lasts_as_long_as_its_qps())
                .unwrap_or_default();
            let end = ConnectionEvent { time, from: key.src, message: "TCP closed".to_owned() };
            return ids.into_iter().filter_map(|id| self.close(id, end.clone())).collect();
        }
        let matched = self.exchanges.entry(ends).0.take(&segment);
        let connect = |[client_qpn, server_qpn]: [Qpn; 2]| {
            let connection = Connection {
                state: ConnectionState::Established,
                client_qpn: Some(client_qpn),
                server_qpn: Some(server_qpn),
                service_port: Some(self.setup_port),
                timeline: vec![ConnectionEvent { time, from: key.src, message: "QPNs swapped".to_owned() }],
                ..requested(PairedBy::Tcp, client, server, key.vni())
            };
            let id = self.add(connection, None);
            self.exchanges.entry(ends).1.push(id);
            SetupEvent::Connected(self.entries[&id].connection.clone())
        };
        matched.into_iter().map(connect).collect()
    }

    fn close(&mut self, id: u64, event: ConnectionEvent) -> Option<SetupEvent> {
        let entry = self.entries.get_mut(&id)?;
        let connection = Arc::make_mut(&mut entry.connection);
        self.queue.remove(&eviction_order(connection));
        connection.state = ConnectionState::Closed;
        connection.timeline.push(event);
        self.queue.insert(eviction_order(connection));
        Some(SetupEvent::Closed(entry.connection.clone()))
    }

    fn take_cm(&mut self, header: &SetupHeader, message: &cm::Message) -> Option<SetupEvent> {
        let (key, time) = (&header.packet.key, Timestamp(header.time));
        let (local, remote) = ((key.src, key.vni(), message.local), (key.dst, key.vni(), message.remote));
        let id = self.entry_of(key, message.body, local, remote)?;
        let entry = self.entries.get_mut(&id)?;
        let connection = Arc::make_mut(&mut entry.connection);
        let is_only_asking = connection.timeline.iter().all(|event| event.message == message.name);
        match message.body {
            Body::Request(_) if is_only_asking => self.unanswered.note_request(id, header),
            _ => self.unanswered.forget(id),
        }
        // A full timeline keeps its start and the latest message.
        connection.timeline.truncate(MAX_EVENTS - 1);
        connection.timeline.push(ConnectionEvent { time, from: key.src, message: message.name.to_owned() });

        let place = eviction_order(connection);
        let state = advance(connection, message.body)?;
        self.queue.remove(&place);
        self.queue.insert(eviction_order(connection));
        if let Body::Reply { .. } = message.body {
            entry.ends.push(local);
            self.by_end.insert(local, id);
        }
        match (message.body, state) {
            (Body::Reject { reason }, _) => Some(SetupEvent::Rejected(entry.connection.clone(), reason)),
            (_, ConnectionState::Established) => Some(SetupEvent::Connected(entry.connection.clone())),
            (_, ConnectionState::Closed) => Some(SetupEvent::Closed(entry.connection.clone())),
            _ => None,
        }
    }

    /// Finds the message's connection, or starts one.
    fn entry_of(&mut self, key: &FlowKey, body: Body, local: CmEnd, remote: CmEnd) -> Option<u64> {
        let asked = requested(PairedBy::Cm, key.src, key.dst, key.vni());
        let own = self.by_end.get(&local).copied();
        let repeated = own.filter(|id| !is_over(&self.entries[id].connection));
        match body {
            Body::Request(_) | Body::LookUp { .. } if repeated.is_some() => repeated,
            Body::Request(request) => {
                let connection = Connection {
                    client_qpn: request.qpn,
                    service_port: request.service_port,
                    transport: request.transport,
                    path_mtu: request.path_mtu,
                    retry_count: request.retry_count,
                    rnr_retry_count: request.rnr_retry_count,
                    ack_timeout_s: request.ack_timeout_s,
                    has_no_ack_timeout: request.has_no_ack_timeout,
                    ..asked
                };
                Some(self.add(connection, Some(local)))
            }
            Body::LookUp { service_port } => {
                let connection = Connection { service_port, transport: Some(Transport::Ud), ..asked };
                Some(self.add(connection, Some(local)))
            }
            _ => match self.by_end.get(&remote).copied().or(own) {
                // A refusal matters even when the tap missed the request.
                None if matches!(body, Body::Reject { .. }) => {
                    Some(self.add(requested(PairedBy::Cm, key.dst, key.src, key.vni()), Some(remote)))
                }
                known => known,
            },
        }
    }

    /// Gives the connection its ID.
    fn add(&mut self, connection: Connection, client_end: Option<CmEnd>) -> u64 {
        if self.entries.len() >= MAX_CONNECTIONS {
            self.make_room();
        }
        self.last_id += 1;
        let id = self.last_id;
        let connection = Arc::new(Connection { id, ..connection });
        self.by_end.extend(client_end.map(|end| (end, id)));
        self.queue.insert(eviction_order(&connection));
        self.entries.insert(id, Entry { connection, ends: Vec::from_iter(client_end) });
        id
    }

    fn make_room(&mut self) {
        let Some((_, id)) = self.queue.pop_first() else { return };
        let Some(entry) = self.entries.remove(&id) else { return };
        self.unanswered.forget(id);
        self.dropped += u64::from(!is_over(&entry.connection));
        for end in entry.ends {
            // A later connection may have taken the end's ID over.
            if self.by_end.get(&end) == Some(&id) {
                self.by_end.remove(&end);
            }
        }
    }
}

/// Returns the new state, if there is one. Messages are repeated until they get a reply, and a repeat changes nothing.
fn advance(connection: &mut Connection, body: Body) -> Option<ConnectionState> {
    use ConnectionState::{Closed, Established, Rejected, Requested};
    connection.state = match (body, connection.state) {
        (Body::Reply { qpn, xrc_qpn }, Requested) => {
            connection.server_qpn = if connection.transport == Some(Transport::Xrc) { xrc_qpn } else { qpn };
            Established
        }
        (Body::Found { status: 0, qpn }, Requested) => {
            connection.server_qpn = qpn;
            Established
        }
        (Body::Found { status, .. }, Requested) => {
            connection.reject_reason = Some(cm::look_up_failure(status));
            Rejected
        }
        (Body::Reject { reason }, Requested | Established) => {
            connection.reject_reason = Some(cm::reject_reason(reason));
            Rejected
        }
        (Body::Disconnect, Requested | Established) => Closed,
        _ => return None,
    };
    Some(connection.state)
}

fn is_over(connection: &Connection) -> bool {
    matches!(connection.state, ConnectionState::Closed | ConnectionState::Rejected)
}

/// The oldest goes first, but a flood of requests goes before anything that is established.
fn eviction_order(connection: &Connection) -> (bool, u64) {
    (connection.state == ConnectionState::Established, connection.id)
}

fn requested(set_up_by: PairedBy, client: Address, server: Address, vni: Option<u32>) -> Connection {
    Connection {
        id: 0,
        set_up_by,
        transport: None,
        state: ConnectionState::Requested,
        client,
        server,
        client_qpn: None,
        server_qpn: None,
        vni,
        service_port: None,
        path_mtu: None,
        retry_count: None,
        rnr_retry_count: None,
        ack_timeout_s: None,
        has_no_ack_timeout: false,
        reject_reason: None,
        timeline: Vec::new(),
    }
}
