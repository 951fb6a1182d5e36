//! Finds the host that stalled connections have in common, or that its neighbours call for in vain.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::labels::shared_labels;
use super::{Basis, Directory, Finding, Scope, Silence};
use crate::evidence::{Faults, Host, Route, Sum, Table, Window};
use crate::model::{Address, Diagnosis, DiagnosisKind, Label, Timestamp};

/// More silent hosts than this are one finding.
const MAX_SINGLE_HOSTS: usize = 8;
/// Linux asks three times, a second apart, before it gives a neighbour up. One that is there answers the first.
const MIN_SOLICITATIONS: u64 = 3;
const MIN_SOLICITED_FOR: Duration = Duration::from_millis(1500);

type Routes = Table<Route, Faults>;
type Peers = BTreeMap<Address, BTreeSet<Address>>;

struct Context<'a> {
    faults: &'a mut Routes,
    window: &'a Window,
    directory: &'a dyn Directory,
}

/// Takes the faults of each unreachable host's routes out of `faults`.
pub fn diagnose(faults: &mut Routes, window: &Window, directory: &dyn Directory) -> Vec<Finding> {
    let mut silent = Peers::new();
    for (route, _) in faults.iter().filter(|(_, it)| it.was_peer_silent) {
        silent.entry(route.ends[1]).or_default().insert(route.ends[0]);
    }
    let mut context = Context { faults, window, directory };
    let mut found = Vec::new();
    // What a host says of its own port, or its neighbours of it, needs no weighing.
    for (&host, facts) in window.hosts().iter() {
        let silence = match facts.port.is_down.get() {
            Some(true) => Silence::PortDown,
            _ if is_unresolved(facts) && !silent.contains_key(&host) => Silence::Unresolved,
            _ => continue,
        };
        let peers = Vec::from_iter(silent.remove(&host).into_iter().flatten());
        found.push(context.explain(&[host], &peers, silence, None));
    }
    if found.len() > MAX_SINGLE_HOSTS {
        let hosts = Vec::from_iter(found.drain(..).flat_map(|it| it.diagnosis.addresses));
        found.push(context.explain(&hosts, &[], Silence::Unresolved, None));
    }
    silent.retain(|host, _| {
        context.faults.iter().any(|(route, it)| it.was_peer_silent && route.ends[1] == *host)
            || found.is_empty()
    });
    found.extend(context.of_silent_hosts(silent));
    if let Some((host, peers)) = context.cut_off() {
        found.push(context.explain(&[host], &peers, Silence::OfPath, None));
    }
    found
}

fn is_unresolved(host: &Host) -> bool {
    let is_unanswered = |&(count, since): &(u64, Timestamp)| {
        count >= MIN_SOLICITATIONS
            && since >= host.last_heard
            && host.last_solicited.since(since) >= MIN_SOLICITED_FOR
    };
    host.last_progress != Timestamp(0) && host.solicitations.get().is_some_and(is_unanswered)
}

/// Whether a host that these findings name has made progress since they last saw it fail.
pub fn has_returned(host: Address, findings: &[Finding], window: &Window) -> bool {
    let progress = window.hosts().get(&host).map(|it| it.last_progress);
    let outages = findings.iter().filter(|it| it.scope.receivers.contains(&host));
    outages.clone().all(|it| it.diagnosis.kind == DiagnosisKind::Unreachable)
        && progress > outages.map(|it| it.last).max()
}

impl Context<'_> {
    fn of_silent_hosts(&mut self, mut silent: Peers) -> Vec<Finding> {
        let senders = BTreeSet::from_iter(silent.values().flatten().copied());
        // If only one host sends and none of its peers responds, the tap may be on its side of the break.
        if let (&[sender], 2..) = (&Vec::from_iter(senders)[..], silent.len()) {
            let peers = Vec::from_iter(silent.into_keys());
            return vec![self.explain(&[&[sender], &peers[..]].concat(), &peers, Silence::OfAllPeers, None)];
        }
        let hosts = self.window.hosts().keys().copied().filter(|_| silent.len() > 1);
        let mut groups = Vec::from_iter(shared_labels(hosts, self.directory));
        groups.sort_by_key(|(_, hosts)| std::cmp::Reverse(hosts.len()));
        let mut found = Vec::new();
        for (label, hosts) in groups {
            if hosts.iter().all(|host| silent.contains_key(host)) {
                let peers =
                    BTreeSet::from_iter(hosts.iter().filter_map(|host| silent.remove(host)).flatten());
                found.push(self.explain(&hosts, &Vec::from_iter(peers), Silence::OfHost, Some(label)));
            }
        }
        if silent.len() > MAX_SINGLE_HOSTS {
            let hosts = Vec::from_iter(silent.keys().copied());
            let peers = Vec::from_iter(BTreeSet::from_iter(silent.into_values().flatten()));
            found.push(self.explain(&hosts, &peers, Silence::OfHost, None));
        } else {
            found.extend(
                silent.into_iter().map(|(host, peers)| {
                    self.explain(&[host], &Vec::from_iter(peers), Silence::OfHost, None)
                }),
            );
        }
        found
    }

    /// A host that is still heard, and is an end of every other stall, with at least two peers and half of all it has.
    fn cut_off(&self) -> Option<(Address, Vec<Address>)> {
        let stalled =
            || self.faults.iter().filter(|(_, it)| it.stall.get().is_some()).map(|(route, _)| route.ends);
        let host = stalled().next()?.into_iter().find(|host| stalled().all(|ends| ends.contains(host)))?;
        let peer = |ends: [Address; 2]| ends.contains(&host).then(|| ends[usize::from(ends[0] == host)]);
        let peers = BTreeSet::from_iter(stalled().filter_map(peer));
        let routes = self.window.periods().iter().flat_map(|period| period.loads.keys());
        let all_peers = BTreeSet::from_iter(routes.filter_map(|route| peer(route.ends)));
        (peers.len() >= 2 && peers.len() * 2 >= all_peers.len()).then(|| (host, Vec::from_iter(peers)))
    }

    fn explain(
        &mut self,
        hosts: &[Address],
        peers: &[Address],
        silence: Silence,
        label: Option<Label>,
    ) -> Finding {
        let scope = Scope::of_hosts(hosts.iter().copied());
        let taken = Vec::from_iter(
            self.faults.extract_if(.., |route, _| scope.is_crossed_by(&route.ends)).map(|it| it.1),
        );
        let stalls = || taken.iter().filter_map(|faults| faults.stall.get());
        let facts = Host::of(hosts.iter().filter_map(|host| self.window.hosts().get(host)));
        let began = stalls().map(|stall| stall.since).min();
        let last = stalls().map(|stall| stall.until).max();
        let period = match silence {
            Silence::Unresolved => [facts.last_heard, facts.last_solicited],
            Silence::PortDown => [began.unwrap_or(facts.port.last_read), facts.port.last_read],
            _ => [began, last].map(Option::unwrap_or_default),
        };
        // It was heard again by other traffic, and its connections did not go on.
        let is_heard = hosts.len() == 1
            && facts.last_heard > period[0].plus(MIN_SOLICITED_FOR)
            && facts.last_progress <= period[1];
        let silence = if silence == Silence::OfHost && is_heard { Silence::OfPath } else { silence };
        let diagnosis = Diagnosis {
            workers: self.directory.names(hosts),
            addresses: hosts.to_vec(),
            label,
            incidents: Faults::of(&taken).count(),
            ..Diagnosis::of(DiagnosisKind::Unreachable)
        };
        let basis = Basis::Unreachable {
            silence,
            peers: self.directory.names(peers),
            stalls: stalls().count() as u64,
        };
        Finding::new(diagnosis, basis, scope, period)
    }
}
