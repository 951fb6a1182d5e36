//! The life of connections whose set-up is seen.

pub mod cm;
mod tcp;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cm::{Body, CommId};
use foldhash::HashMap;
use rocemon_common::probe::SetupHeader;
use rocemon_common::wire::FlowKey;

use super::bounded::RecentMap;
use crate::model::{
    Address, Connection, ConnectionEvent, ConnectionState, PairedBy, Qpn, Timestamp, Transport,
};

const MOST_CONNECTIONS: usize = 8192;
const MOST_EVENTS: usize = 16;

type CmEnd = (Address, Option<u32>, CommId);
/// Client and server, the client's port, and the tenant.
type TcpEnds = (Address, Address, u16, Option<u32>);

/// What a set-up message means for the rest of the analysis.
pub enum News {
    Connected(Arc<Connection>),
    Rejected(Arc<Connection>, u16),
}

struct Entry {
    connection: Arc<Connection>,
    ends: Vec<CmEnd>,
}

pub struct Connections {
    entries: BTreeMap<u64, Entry>,
    /// The order in which they make room: a flood of requests goes before anything established.
    queue: BTreeSet<(bool, u64)>,
    by_end: HashMap<CmEnd, u64>,
    exchanges: RecentMap<TcpEnds, tcp::Exchange>,
    setup_port: u16,
    ever: u64,
    pub dropped: u64,
}

impl Connections {
    pub fn new(setup_port: u16) -> Self {
        let (entries, queue, by_end) = Default::default();
        Self { entries, queue, by_end, exchanges: RecentMap::new(512), setup_port, ever: 0, dropped: 0 }
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Connection>> {
        self.entries.values().map(|entry| &entry.connection)
    }

    pub fn take(&mut self, header: &SetupHeader, bytes: &[u8]) -> Vec<News> {
        let (key, time) = (&header.packet.key, Timestamp(header.time));
        if header.is_tcp == 0 {
            return cm::parse(bytes)
                .and_then(|message| self.take_cm(key, time, &message))
                .into_iter()
                .collect();
        }
        let packet = &header.packet;
        let is_from_client = packet.pkey == self.setup_port;
        let ends = match is_from_client {
            true => (key.src, key.dst, packet.source_port, key.vni()),
            false => (key.dst, key.src, packet.pkey, key.vni()),
        };
        let segment = tcp::Segment { is_from_client, sequence: packet.extension, len: packet.payload, bytes };
        let matched = self.exchanges.entry(ends).take(&segment);
        let connect = |[client_qpn, server_qpn]: [Qpn; 2]| {
            let connection = Connection {
                state: ConnectionState::Established,
                client_qpn: Some(client_qpn),
                server_qpn: Some(server_qpn),
                service_port: Some(self.setup_port),
                timeline: vec![ConnectionEvent { time, from: key.src, message: "QPNs swapped".to_owned() }],
                ..requested(PairedBy::Tcp, ends.0, ends.1, ends.3)
            };
            let id = self.add(connection, Vec::new());
            News::Connected(self.entries[&id].connection.clone())
        };
        matched.into_iter().map(connect).collect()
    }

    fn take_cm(&mut self, key: &FlowKey, time: Timestamp, message: &cm::Message) -> Option<News> {
        let (local, remote) = ((key.src, key.vni(), message.local), (key.dst, key.vni(), message.remote));
        let id = self.entry_of(key, message, local, remote)?;
        let entry = self.entries.get_mut(&id)?;
        let connection = Arc::make_mut(&mut entry.connection);
        let before = connection.state;
        connection.timeline.truncate(MOST_EVENTS - 1);
        connection.timeline.push(ConnectionEvent { time, from: key.src, message: message.name.to_owned() });

        // Messages are repeated until answered, and a repeat changes nothing.
        let mut reason = None;
        match (message.body, before) {
            (Body::Reply { qpn, xrc_qpn }, ConnectionState::Requested) => {
                connection.server_qpn =
                    if connection.transport == Some(Transport::Xrc) { xrc_qpn } else { qpn };
                connection.state = ConnectionState::Established;
                entry.ends.push(local);
                self.by_end.insert(local, id);
            }
            (Body::Found { status: 0, qpn }, ConnectionState::Requested) => {
                (connection.state, connection.server_qpn) = (ConnectionState::Established, qpn);
            }
            (Body::Found { status, .. }, ConnectionState::Requested) => {
                (connection.state, connection.reject_reason) =
                    (ConnectionState::Rejected, Some(cm::look_up_failure(status)));
            }
            (Body::Reject { reason: code }, ConnectionState::Requested | ConnectionState::Established) => {
                (connection.state, connection.reject_reason) =
                    (ConnectionState::Rejected, Some(cm::reject_reason(code)));
                reason = Some(code);
            }
            (Body::Disconnect, ConnectionState::Requested | ConnectionState::Established) => {
                connection.state = ConnectionState::Closed
            }
            _ => {}
        }
        let [was_open, is_open] =
            [before, connection.state].map(|state| state == ConnectionState::Established);
        self.queue.remove(&(was_open, id));
        self.queue.insert((is_open, id));
        match reason {
            Some(reason) => Some(News::Rejected(entry.connection.clone(), reason)),
            None => (is_open && !was_open).then(|| News::Connected(entry.connection.clone())),
        }
    }

    /// Finds the message's connection, or starts one.
    fn entry_of(&mut self, key: &FlowKey, message: &cm::Message, local: CmEnd, remote: CmEnd) -> Option<u64> {
        let is_over = |id: &u64| {
            matches!(self.entries[id].connection.state, ConnectionState::Closed | ConnectionState::Rejected)
        };
        let asked = requested(PairedBy::Cm, key.src, key.dst, key.vni());
        Some(match (message.body, self.by_end.get(&local).copied()) {
            (Body::Request(_) | Body::LookUp { .. }, Some(id)) if !is_over(&id) => id,
            (Body::Request(request), _) => {
                let cm::Request {
                    qpn,
                    service_port,
                    transport,
                    path_mtu,
                    retry_count,
                    rnr_retry_count,
                    ack_timeout_s,
                } = request;
                let connection = Connection {
                    client_qpn: qpn,
                    service_port,
                    transport,
                    path_mtu,
                    retry_count,
                    rnr_retry_count,
                    ack_timeout_s,
                    ..asked
                };
                self.add(connection, vec![local])
            }
            (Body::LookUp { service_port }, _) => {
                self.add(Connection { service_port, transport: Some(Transport::Ud), ..asked }, vec![local])
            }
            (body, own) => match self.by_end.get(&remote).copied().or(own) {
                Some(id) => id,
                // A refusal matters even when the tap missed the request.
                None if matches!(body, Body::Reject { .. }) => {
                    self.add(requested(PairedBy::Cm, key.dst, key.src, key.vni()), vec![remote])
                }
                None => return None,
            },
        })
    }

    fn add(&mut self, connection: Connection, ends: Vec<CmEnd>) -> u64 {
        if self.entries.len() >= MOST_CONNECTIONS
            && let Some((_, id)) = self.queue.pop_first()
            && let Some(entry) = self.entries.remove(&id)
        {
            let is_over =
                matches!(entry.connection.state, ConnectionState::Closed | ConnectionState::Rejected);
            self.dropped += u64::from(!is_over);
            for end in entry.ends {
                if self.by_end.get(&end) == Some(&id) {
                    self.by_end.remove(&end);
                }
            }
        }
        self.ever += 1;
        self.by_end.extend(ends.iter().map(|&end| (end, self.ever)));
        self.queue.insert((connection.state == ConnectionState::Established, self.ever));
        self.entries.insert(
            self.ever,
            Entry { connection: Arc::new(Connection { id: self.ever, ..connection }), ends },
        );
        self.ever
    }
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
        reject_reason: None,
        timeline: Vec::new(),
    }
}
