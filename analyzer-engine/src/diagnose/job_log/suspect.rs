//! The host that a job's errors have in common.
//!
//! A rank that gets an error exits, and half a minute later its own peers get "retry exceeded" towards it. Counting
//! those would blame the first victim, so they are set aside unless the logs show that they came too soon for that.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::directory::{Directory, HostKey};
use super::{Failure, Party, PortDown, earliest};

/// An error towards a host that has exited takes at least this long to appear, with NCCL's or UCX's retries.
const MIN_CASCADE_S: i64 = 5;
/// Errors further apart than this belong to different runs of the job.
const MAX_CASCADE_S: i64 = 1800;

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
    Pair { later_pairs: usize },
    /// No host is common to these many pairs.
    Scattered { pairs: usize },
}

type Pair = [HostKey; 2];

/// The reporter, then its peer.
fn hosts(failure: &Failure) -> Option<Pair> {
    Some([failure.reporter.key()?, failure.peer.key()?])
}

/// The distinct pairs of hosts, whichever of the two logged the failure.
fn pairs<'a>(failures: impl IntoIterator<Item = &'a Failure>) -> BTreeSet<Pair> {
    let sorted = |[a, b]: Pair| if a < b { [a, b] } else { [b, a] };
    failures.into_iter().filter(|it| it.cause.is_silence()).filter_map(hosts).map(sorted).collect()
}

/// The host that is in the most pairs, and in how many.
fn most_common(pairs: &BTreeSet<Pair>) -> Option<(&HostKey, usize)> {
    let mut counts = BTreeMap::new();
    for host in pairs.iter().flat_map(BTreeSet::from_iter) {
        *counts.entry(host).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|(_, count)| *count)
}

/// The errors that cannot have followed from another host's exit; all of them if each could have.
fn root_errors(errors: &[Failure]) -> Vec<&Failure> {
    let directed: BTreeSet<Pair> = errors.iter().filter_map(hosts).collect();
    let mut by_reporter: BTreeMap<HostKey, Vec<&Failure>> = BTreeMap::new();
    for error in errors {
        error.reporter.key().into_iter().for_each(|host| by_reporter.entry(host).or_default().push(error));
    }
    let firsts: BTreeMap<_, _> = by_reporter.into_iter().map(|(host, all)| (host, earliest(all))).collect();
    let may_follow = |error: &Failure| {
        let Some([reporter, peer]) = hosts(error).filter(|_| error.cause.is_silence()) else { return false };
        let Some(Some(exit)) = firsts.get(&peer) else { return false };
        // If each waited for the other in vain, both were running.
        let is_mutual = exit.cause.is_silence() && directed.contains(&[peer, reporter]);
        !is_mutual
            && match error.place.seconds_since(&exit.place) {
                Some(seconds) => (MIN_CASCADE_S..MAX_CASCADE_S).contains(&seconds),
                None => error.place.is_before(&exit.place) != Some(true),
            }
    };
    let roots = Vec::from_iter(errors.iter().filter(|error| !may_follow(error)));
    if roots.is_empty() { errors.iter().collect() } else { roots }
}

/// The first error and, if it is one of silence, whom the errors point at.
pub(super) fn find<'a>(
    errors: &'a [Failure],
    ports: &[PortDown],
    directory: &Directory,
) -> Option<(&'a Failure, Option<Suspect>)> {
    let roots = root_errors(errors);
    let first = earliest(roots.iter().copied())?;
    let (root_pairs, all_pairs) = (pairs(roots), pairs(errors));
    let Some((host, count)) = most_common(&root_pairs).filter(|_| first.cause.is_silence()) else {
        return Some((first, None));
    };
    let name_host = |host: &HostKey, pairs, of, unless| {
        let is_alive = errors.iter().any(|error| error.reporter.key().as_ref() == Some(host));
        Suspect::Host { host: describe(host, errors, directory), pairs, of, is_alive, unless }
    };
    let of = root_pairs.len();
    let suspect = if of > 1 {
        match count * 4 >= of * 3 {
            true => name_host(host, count, of, None),
            false => Suspect::Scattered { pairs: of },
        }
    } else if let Some(party) = end_with_port_down(first, ports) {
        Suspect::PortDown(party.clone())
    } else {
        match most_common(&all_pairs) {
            Some((host, count @ 3..))
                if count == all_pairs.len() && first.reporter.key().as_ref() == Some(host) =>
            {
                name_host(host, count, count, Some(first.peer.clone()))
            }
            _ => Suspect::Pair { later_pairs: all_pairs.len() - 1 },
        }
    };
    Some((first, Some(suspect)))
}

fn end_with_port_down<'a>(failure: &'a Failure, ports: &[PortDown]) -> Option<&'a Party> {
    let was_down = |party: &&Party| {
        ports.iter().any(|port| {
            party.host.as_ref() == Some(&port.host)
                && party.device.as_ref().zip(port.device.as_ref()).is_none_or(|(one, other)| one == other)
                && failure.place.is_before(&port.down) != Some(true)
                && port.up_again.as_ref().is_none_or(|up| failure.place.is_before(up) == Some(true))
        })
    };
    let mut down = [&failure.reporter, &failure.peer].into_iter().filter(was_down);
    down.next().filter(|_| down.next().is_none())
}

/// With an address and a device only if all its errors are on that one.
fn describe(host: &HostKey, errors: &[Failure], directory: &Directory) -> Party {
    fn only<T: Ord>(values: impl Iterator<Item = T>) -> Option<T> {
        let mut values = BTreeSet::from_iter(values);
        values.pop_first().filter(|_| values.is_empty())
    }
    let ends = errors.iter().flat_map(|error| [&error.reporter, &error.peer]);
    let ends = ends.filter(|party| party.key().as_ref() == Some(host));
    let name = ends.clone().find_map(|party| party.host.clone());
    let address = only(ends.clone().filter_map(|party| party.address));
    Party {
        ranks: directory.ranks_of(name.as_ref()),
        host: name,
        device: address.and(only(ends.clone().filter_map(|party| party.device.clone()))),
        address,
        bootstrap_address: ends.clone().find_map(|party| party.bootstrap_address),
        qpn: None,
    }
}
