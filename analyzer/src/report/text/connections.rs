//! Connections whose set-up was seen, and multicast groups.

use std::collections::BTreeMap;

use super::MAX_LISTED;
use crate::model::{Connection, ConnectionState, PairedBy, Snapshot};
use crate::text::page::Page;
use crate::text::{End, joined, listed, listed_up_to, tallied};
use crate::wording::connection::{group, settings};

const MAX_CONNECTIONS: usize = 3;
const INDENT: usize = 4;

pub fn write(snapshot: &Snapshot, page: &mut Page) {
    if snapshot.connections.is_empty() && snapshot.multicast_groups.is_empty() {
        return;
    }
    page.blank_line();
    let mut by_state: BTreeMap<ConnectionState, u64> = BTreeMap::new();
    for connection in &snapshot.connections {
        *by_state.entry(connection.state).or_default() += 1;
    }
    let states = listed(by_state.into_iter().map(|(state, number)| tallied(number, state.name())));
    let by_tcp = snapshot.connections.iter().all(|connection| connection.set_up_by == PairedBy::Tcp);
    page.labelled("Connections", [if by_tcp && !states.is_empty() { states + " over TCP" } else { states }]);

    // A set-up over TCP carries no settings, so the table of flows already shows all that is known of it.
    let mut shown: Vec<_> = snapshot.connections.iter().filter(|_| !by_tcp).collect();
    let all = shown.len() as u64;
    shown.sort_by_key(|connection| match connection.state {
        ConnectionState::Rejected => 0,
        ConnectionState::Requested => 1,
        ConnectionState::Established | ConnectionState::Closed => 2,
    });
    shown.truncate(MAX_CONNECTIONS);
    shown.iter().for_each(|connection| write_one(connection, page));
    page.more(shown.len(), all, "connection", "--format json");
    page.labelled("Multicast", [listed_up_to(MAX_LISTED, snapshot.multicast_groups.iter().map(group))]);
}

fn write_one(connection: &Connection, page: &mut Page) {
    let [client, server] = End::of_connection(connection);
    page.paragraph(INDENT / 2, &format!("{client} -> {server}: {}", connection.state.name()));
    let steps: Vec<&str> = connection.timeline.iter().map(|event| event.message.as_str()).collect();
    let reason = connection.reject_reason.clone().unwrap_or_default();
    page.paragraph(INDENT, &joined("; ", [reason, settings(connection), steps.join(" ")]));
}
