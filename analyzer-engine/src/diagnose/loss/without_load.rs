//! Finds the cause of loss where a mirror shows only NAKs. No route is known to be clean then, and none has a rate, so
//! a suspect is named only if nearly all NAKs are its own.

use std::collections::BTreeSet;

use super::rows::Row;
use super::suspects::{Fit, Suspect, Suspects};
use super::{Cause, Context, Explained, Lossy, MANY_PEERS, MIN_SPREAD_FAULTS};
use crate::evidence::{Window, most_first};
use crate::model::{Address, LinkDirection};

/// Four in five: a spine's loss falls on every pair of hosts that crosses it, and leaves no host such a share.
fn is_nearly_all(part: u64, all: u64) -> bool {
    part * 5 >= all * 4
}

/// The routes with faults and no load. There are none unless some mirror shows only NAKs.
pub fn split_off(rows: &mut Vec<Row>, window: &Window) -> Vec<Row> {
    let has_only_naks = window.has_lately(|it| it.has_only_naks);
    rows.extract_if(.., |row| has_only_naks && row.load.packets == 0).collect()
}

/// The host that nearly all of them have in common, or else loss that is spread out.
pub(super) fn diagnose(mut rows: Vec<Row>, context: &Context<'_>, suspects: &Suspects) -> Vec<Lossy> {
    let host = common_host(&rows);
    rows.retain(|row| host.is_none_or(|host| row.route.ends.contains(&host)));
    let explained = Explained { rows, ..Explained::default() };
    match host {
        Some(host) => Vec::from_iter(context.of_cause(&cause(host, explained), suspects)),
        None => context.of_remainder(explained, None),
    }
}

fn common_host(rows: &[Row]) -> Option<Address> {
    let all: u64 = rows.iter().map(Row::count).sum();
    let ends = rows
        .iter()
        .flat_map(|row| BTreeSet::from(row.route.ends).into_iter().map(|host| (host, row.count())));
    let &(host, faults) = most_first(ends).first()?;
    (faults >= MIN_SPREAD_FAULTS && is_nearly_all(faults, all)).then_some(host)
}

fn cause(host: Address, explained: Explained) -> Cause {
    let all = explained.faults().count();
    let peers = most_first(explained.rows.iter().map(|row| (row.peer_of(host), row.count())));
    let sent: u64 = explained.rows.iter().filter(|row| row.route.ends[0] == host).map(Row::count).sum();
    let direction = match () {
        _ if is_nearly_all(sent, all) => LinkDirection::Uplink,
        _ if is_nearly_all(all - sent, all) => LinkDirection::Downlink,
        _ => LinkDirection::Both,
    };
    // With few peers, a bad path to each explains it as well as a bad cable.
    let beats_its_peer = peers.len() >= MANY_PEERS && !is_nearly_all(peers[0].1, all);
    let fits = vec![Fit::without_load(Suspect::Host(host, direction))];
    Cause { fits, direction: Some(direction), beats_its_peer, explained }
}
