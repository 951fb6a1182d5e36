//! The host that a job's errors of silence have in common.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::cascade::earliest;
use super::directory::Directory;
use super::hosts::HostId;
use super::{Cause, Failure, Party, PortDown};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Suspect {
    /// One host is at an end of `pairs` of the `of` pairs of hosts that failed.
    Host {
        #[serde(flatten)]
        host: Party,
        pairs: usize,
        of: usize,
        /// It logged errors too, so it was still running.
        is_alive: bool,
        /// It failed towards this host first, and the others may have failed only because it then exited.
        unless: Option<Party>,
    },
    /// One end of the only pair logged that its port went down.
    PortDown(Party),
    /// All is explained by one pair of hosts, and nothing tells which end is at fault.
    Pair { reporter: Party, peer: Party, cause: Cause, later_pairs: usize },
    /// No host is common to these many pairs.
    Scattered { pairs: usize },
}

type Pair = [HostId; 2];

/// The distinct pairs of hosts, whichever of the two logged the failure.
fn pairs<'a>(failures: impl IntoIterator<Item = &'a Failure>) -> BTreeSet<Pair> {
    let sorted = |[a, b]: Pair| [a.min(b), a.max(b)];
    failures.into_iter().filter(|it| it.cause.is_silence()).filter_map(Failure::hosts).map(sorted).collect()
}

/// The host that is in the most pairs, in how many, and whether another is in as many.
fn most_common(pairs: &BTreeSet<Pair>) -> Option<(HostId, usize, bool)> {
    let mut counts = BTreeMap::new();
    for host in pairs.iter().flat_map(BTreeSet::from_iter) {
        *counts.entry(*host).or_insert(0) += 1;
    }
    let (&host, &most) = counts.iter().max_by_key(|(_, count)| **count)?;
    Some((host, most, counts.values().filter(|&&count| count == most).count() > 1))
}

/// Whether a reporter that is known only by name may be a peer that is known only by address.
pub(super) fn has_unjoined_hosts(errors: &[Failure], directory: &Directory) -> bool {
    let lacks_address = |host: &HostId| !directory.hosts.has_address(*host);
    let reporters = BTreeSet::from_iter(errors.iter().filter_map(|it| it.reporter.id).filter(lacks_address));
    let mut callers: BTreeMap<HostId, BTreeSet<HostId>> = BTreeMap::new();
    for error in errors.iter().filter(|error| error.peer.host.is_none()) {
        let Some(peer) = error.peer.id else { continue };
        callers.entry(peer).or_default().extend(error.reporter.id.filter(lacks_address));
    }
    callers.values().any(|callers| callers.len() < reporters.len())
}

/// Whom the errors of silence among `roots` point at.
pub(super) fn find(
    roots: &[&Failure],
    errors: &[Failure],
    ports: &[PortDown],
    directory: &Directory,
) -> Option<Suspect> {
    let silences = || roots.iter().copied().filter(|it| it.cause.is_silence());
    let Some(first) = earliest(silences().filter(|it| it.hosts().is_some())) else {
        return end_with_port_down(earliest(silences())?, ports).cloned().map(Suspect::PortDown);
    };
    let (root_pairs, all_pairs) = (pairs(silences()), pairs(errors));
    let (host, count, _) = most_common(&root_pairs)?;
    let name_host = |host: HostId, pairs, of, unless| {
        let is_alive = errors.iter().any(|error| error.reporter.id == Some(host));
        Suspect::Host { host: describe(host, errors, directory), pairs, of, is_alive, unless }
    };
    let of = root_pairs.len();
    Some(if of > 1 {
        // Where names and addresses cannot be joined, the other pairs may be a host's own errors, or effects.
        let is_ahead = |pairs: &BTreeSet<Pair>| {
            let (host, count, is_tied) = most_common(pairs)?;
            let is_ahead = !is_tied && (first.peer.id == Some(host) || count * 2 > pairs.len());
            is_ahead.then(|| name_host(host, count, pairs.len(), None))
        };
        let likeliest = || is_ahead(&root_pairs).or_else(|| is_ahead(&all_pairs));
        match count * 4 >= of * 3 {
            true => name_host(host, count, of, None),
            false => has_unjoined_hosts(errors, directory)
                .then(likeliest)
                .flatten()
                .unwrap_or(Suspect::Scattered { pairs: of }),
        }
    } else if let Some(party) = end_with_port_down(first, ports) {
        Suspect::PortDown(party.clone())
    } else {
        match most_common(&all_pairs) {
            Some((host, count @ 3.., _)) if count == all_pairs.len() && first.reporter.id == Some(host) => {
                name_host(host, count, count, Some(first.peer.clone()))
            }
            _ => {
                let Failure { reporter, peer, cause, .. } = first.clone();
                Suspect::Pair { reporter, peer, cause, later_pairs: all_pairs.len() - 1 }
            }
        }
    })
}

fn end_with_port_down<'a>(failure: &'a Failure, ports: &[PortDown]) -> Option<&'a Party> {
    let was_down = |party: &&Party| {
        ports.iter().any(|port| {
            party.id.is_some_and(|id| port.id == Some(id))
                && party.device.as_ref().zip(port.device.as_ref()).is_none_or(|(one, other)| one == other)
                && failure.place.is_before(&port.down) != Some(true)
                && port.up_again.as_ref().is_none_or(|up| failure.place.is_before(up) == Some(true))
        })
    };
    let mut down = [&failure.reporter, &failure.peer].into_iter().filter(was_down);
    down.next().filter(|_| down.next().is_none())
}

/// With an address and a device only if all its errors are on that one.
fn describe(host: HostId, errors: &[Failure], directory: &Directory) -> Party {
    fn only<T: Ord>(values: impl Iterator<Item = T>) -> Option<T> {
        let mut values = BTreeSet::from_iter(values);
        values.pop_first().filter(|_| values.is_empty())
    }
    let ends = errors.iter().flat_map(|error| [&error.reporter, &error.peer]);
    let ends = ends.filter(|party| party.id == Some(host));
    let name = directory.hosts.name(host);
    let address = only(ends.clone().filter_map(|party| party.address));
    Party {
        ranks: directory.ranks_of(name.as_ref()),
        host: name,
        device: address.and(only(ends.clone().filter_map(|party| party.device.clone()))),
        address,
        bootstrap_address: ends.clone().find_map(|party| party.bootstrap_address),
        qpn: None,
        writer_of: ends.clone().find_map(|party| party.writer_of.clone()),
        id: Some(host),
    }
}
