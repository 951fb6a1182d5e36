//! Finds the host that stalled connections have in common.

use std::collections::{BTreeMap, BTreeSet};

use super::faults::Faults;
use super::{MAX_DIAGNOSES, Row, Unworded};
use crate::collect::statistics::{WorkerId, Workers};
use crate::findings::{Basis, Silence};
use crate::model::{Cause, Diagnosis, DiagnosisKind, Label, Severity};

/// Marks the routes to and from each unreachable host as explained.
pub fn diagnose(rows: &mut [Row], workers: &Workers) -> Vec<Unworded> {
    let mut silent = BTreeMap::<WorkerId, BTreeSet<WorkerId>>::new();
    for row in rows.iter().filter(|row| row.trouble.stall == Some(Some(Cause::PeerSilent))) {
        let [sender, receiver] = row.route.workers;
        silent.entry(receiver).or_default().insert(sender);
    }
    let senders = BTreeSet::from_iter(silent.values().flatten().copied());
    // If only one host sends and none of its peers responds, the tap may be on its side of the break.
    if let (&[sender], 2..) = (&Vec::from_iter(senders)[..], silent.len()) {
        let peers = Vec::from_iter(silent.into_keys());
        let hosts = [&[sender], &peers[..]].concat();
        return vec![explain(&hosts, &peers, Silence::OfAllPeers, rows, workers)];
    }

    let mut found = Vec::new();
    for (label, hosts) in whole_groups(&silent, workers) {
        if hosts.iter().all(|host| silent.contains_key(host)) {
            let peers = BTreeSet::from_iter(hosts.iter().filter_map(|host| silent.remove(host)).flatten());
            let mut unworded = explain(&hosts, &Vec::from_iter(peers), Silence::OfHost, rows, workers);
            unworded.0.label = Some(label);
            found.push(unworded);
        }
    }
    if silent.len() > MAX_DIAGNOSES / 4 {
        let (hosts, peers) =
            (Vec::from_iter(silent.keys().copied()), BTreeSet::from_iter(silent.into_values().flatten()));
        found.push(explain(&hosts, &Vec::from_iter(peers), Silence::OfHost, rows, workers));
    } else {
        for (host, peers) in silent {
            found.push(explain(&[host], &Vec::from_iter(peers), Silence::OfHost, rows, workers));
        }
    }
    if let Some((host, peers)) = cut_off(rows) {
        found.push(explain(&[host], &peers, Silence::OfPath, rows, workers));
    }
    found
}

/// The labels of which every holder is silent, the largest group first.
fn whole_groups<T>(silent: &BTreeMap<WorkerId, T>, workers: &Workers) -> Vec<(Label, Vec<WorkerId>)> {
    let all = if silent.len() > 1 { workers.by_shared_label() } else { BTreeMap::new() };
    let mut groups: Vec<_> =
        all.into_iter().filter(|(_, hosts)| hosts.iter().all(|it| silent.contains_key(it))).collect();
    groups.sort_by_key(|(_, hosts)| std::cmp::Reverse(hosts.len()));
    groups.truncate(MAX_DIAGNOSES);
    groups
}

/// A host that is still heard, and is an end of every other stall, with at least two peers and half of all it has.
fn cut_off(rows: &[Row]) -> Option<(WorkerId, Vec<WorkerId>)> {
    let stalled = || rows.iter().filter(|row| !row.is_explained && row.trouble.stall.is_some());
    let is_common = |host: &WorkerId| stalled().all(|row| row.route.workers.contains(host));
    let host = stalled().next()?.route.workers.into_iter().find(is_common)?;
    let peers = BTreeSet::from_iter(stalled().map(|row| row.peer_of(host)));
    let of_host = rows.iter().filter(|row| row.route.workers.contains(&host));
    let all_peers = BTreeSet::from_iter(of_host.map(|row| row.peer_of(host)));
    (peers.len() >= 2 && peers.len() * 2 >= all_peers.len()).then(|| (host, Vec::from_iter(peers)))
}

fn explain(
    hosts: &[WorkerId],
    peers: &[WorkerId],
    silence: Silence,
    rows: &mut [Row],
    workers: &Workers,
) -> Unworded {
    let (mut faults, mut stalls, mut longest) = (Faults::default(), 0, 0.0);
    let suspects = BTreeSet::from_iter(hosts);
    for row in rows.iter_mut().filter(|row| !row.is_explained) {
        if row.route.workers.iter().any(|host| suspects.contains(host)) {
            (row.is_explained, faults) = (true, faults + row.trouble.faults);
            stalls += u64::from(row.trouble.stall.is_some());
            longest = row.trouble.faults.time_lost_s.max(longest);
        }
    }
    let names = |hosts: &[WorkerId]| hosts.iter().map(|&host| workers.name(host)).collect();
    let diagnosis = Diagnosis {
        kind: DiagnosisKind::Unreachable,
        severity: Severity::Critical,
        workers: names(hosts),
        incidents: faults.count(),
        time_lost_s: longest,
        ..Diagnosis::default()
    };
    (diagnosis, Basis::Unreachable { silence, peers: names(peers), stalls })
}
