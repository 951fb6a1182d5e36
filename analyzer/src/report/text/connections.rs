//! Connections whose set-up was seen, and multicast groups.

use std::collections::BTreeMap;

use super::page::{Page, first_few, joined, known};
use crate::model::{Connection, ConnectionState, MulticastGroup, PairedBy, Snapshot};
use crate::text::{End, count, duration, plural};

const MOST_CONNECTIONS: usize = 3;
const INDENT: usize = 4;

pub fn write(snapshot: &Snapshot, page: &mut Page) {
    if snapshot.connections.is_empty() && snapshot.multicast_groups.is_empty() {
        return;
    }
    page.gap();
    let mut by_state: BTreeMap<ConnectionState, u64> = BTreeMap::new();
    for connection in &snapshot.connections {
        *by_state.entry(connection.state).or_default() += 1;
    }
    let states = by_state.into_iter().map(|(state, number)| format!("{} {}", count(number), state.name()));
    let by_tcp = snapshot.connections.iter().all(|connection| connection.set_up_by == PairedBy::Tcp);
    let states = joined(", ", states);
    page.labelled("Connections", [if by_tcp && !states.is_empty() { states + " over TCP" } else { states }]);

    // An exchange over TCP tells no more than the flows do.
    let mut listed: Vec<_> = snapshot.connections.iter().filter(|_| !by_tcp).collect();
    let all = listed.len() as u64;
    listed.sort_by_key(|connection| match connection.state {
        ConnectionState::Rejected => 0,
        ConnectionState::Requested => 1,
        ConnectionState::Established | ConnectionState::Closed => 2,
    });
    listed.truncate(MOST_CONNECTIONS);
    listed.iter().for_each(|connection| write_one(connection, page));
    page.more(listed.len(), all, "connection", "--format json");
    page.labelled("Multicast", [first_few(snapshot.multicast_groups.iter().map(group))]);
}

fn write_one(connection: &Connection, page: &mut Page) {
    let client = End { worker: "", address: connection.client, qpn: connection.client_qpn };
    let server = End { worker: "", address: connection.server, qpn: connection.server_qpn };
    page.paragraph(INDENT / 2, &format!("{client} -> {server}: {}", connection.state.name()));
    let steps: Vec<&str> = connection.timeline.iter().map(|event| event.message.as_str()).collect();
    let settings = [
        known(connection.transport, |transport| transport.to_string()),
        known(connection.service_port, |port| format!("port {port}")),
        known(connection.path_mtu, |mtu| format!("MTU {mtu}")),
        known(connection.retry_count, |retries| format!("retry {retries}")),
        known(connection.rnr_retry_count, |retries| match retries {
            7 => "RNR retry for ever".to_owned(),
            _ => format!("RNR retry {retries}"),
        }),
        known(connection.ack_timeout_s, |seconds| format!("timeout {}", duration(seconds))),
    ];
    let reason = connection.reject_reason.clone().unwrap_or_default();
    page.paragraph(INDENT, &joined("; ", [reason, joined(", ", settings), steps.join(" ")]));
}

fn group(group: &MulticastGroup) -> String {
    let senders = plural(group.senders.len() as u64, "sender");
    format!("{} ({} from {senders})", group.group, plural(group.packets, "packet"))
}
