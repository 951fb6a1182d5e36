//! Finds storage targets that are slow or hung. Only the time that a command spends in the target counts, and a
//! target whose paths have a fault of their own is not judged.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Basis, Directory, Finding, Scope};
use crate::evidence::{
    Performance, Present, Service, StorageHistory, Sum, TargetHistory, Timings, UNANSWERED_AFTER, Waiting,
    Window,
};
use crate::model::{
    Address, CommandKind, Diagnosis, DiagnosisKind, Name, StorageProtocol, StorageTarget, Timestamp,
};

/// Garbage collection, a scrub or another mix of sizes changes a target's median a few times over, and not by this.
const SLOW_FACTOR: u32 = 10;
/// Flash stays below this, however it compares with its cache.
const MIN_SLOWER_THAN_BEFORE: Duration = Duration::from_millis(2);
/// A peer may be flash where this is a disk, whose seek and rotation stay below this.
const MIN_SLOWER_THAN_PEERS: Duration = Duration::from_millis(20);
/// NFS calls are not told apart, and a mix may turn from cached look-ups to commits, which take a few seeks.
const MIN_SLOW_NFS: Duration = Duration::from_millis(50);
/// A disk with 32 commands queued, which is all that SATA takes, completes one sooner than this.
const BEYOND_DOUBT: Duration = Duration::from_millis(200);
/// With one peer, either may be the odd one.
const MIN_PEERS: usize = 2;
/// Commands queue under load, so a target is compared only with what was fast under at least this share of its load.
const MIN_LOAD_SHARE: f32 = 0.5;
/// A disk spins up, or a controller fails over, within about this time.
const MIN_SLOW_FOR: Duration = Duration::from_secs(5);
/// The target's part must be this many times the network's. Otherwise the network is as much the cause.
const MIN_OVER_NETWORK: u32 = 3;
/// A packet shows that a target outlived a command if it comes this much later than twice its usual worst latency.
const LIFE_MARGIN: Duration = Duration::from_millis(100);
/// A target that shows no such sign of life may be dead. By now, retransmissions would have shown that.
const HUNG_WITHOUT_LIFE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq)]
pub struct SlowTarget {
    pub protocol: StorageProtocol,
    pub kind: CommandKind,
    pub samples: u64,
    /// Medians.
    pub target_time: Duration,
    pub network_time: Duration,
    pub yardstick: Yardstick,
    /// It is slow from this time in the target on.
    pub limit: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Yardstick {
    Past(Duration),
    Peers(Duration),
    AnyDisk,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HungTarget {
    pub protocol: StorageProtocol,
    pub commands: u64,
    pub initiators: Vec<Name>,
    /// It has been heard since.
    pub is_alive: bool,
    pub completes_others: bool,
}

/// `network` are the findings so far.
pub fn diagnose(window: &Window, network: &[Finding], directory: &dyn Directory) -> Vec<Finding> {
    let (history, now) = (window.storage(), window.storage().until);
    let mut presents = BTreeMap::<_, Vec<_>>::new();
    for (&service, target) in &history.targets {
        for &kind in judged_kinds(service.protocol) {
            let present = target.present(kind, now).map(|present| (service, target, present));
            presents.entry((service.protocol, kind)).or_default().extend(present);
        }
    }
    let mut found = BTreeMap::new();
    let mut add = |service: Service, target, kind, (basis, period @ [began, _]): (Basis, [Timestamp; 2])| {
        if !found.contains_key(&service.target)
            && !is_network_at_fault(service.target, target, began, network)
        {
            let addresses = vec![service.target];
            let diagnosis =
                Diagnosis { workers: directory.names(&addresses), addresses, ..Diagnosis::of(kind) };
            found.insert(
                service.target,
                Finding::new(diagnosis, basis, Scope::of_hosts([service.target]), period),
            );
        }
    };
    for (&service, target) in &history.targets {
        hung(service, target, window, directory)
            .into_iter()
            .for_each(|it| add(service, target, DiagnosisKind::HungTarget, it));
    }
    for (&(_, kind), all) in &presents {
        let peers = by_time(all.iter().map(|(.., present)| present.performance));
        for (service, target, present) in all {
            let slow = slow(service.protocol, kind, target, present, &peers);
            slow.into_iter().for_each(|it| add(*service, target, DiagnosisKind::SlowTarget, it));
        }
    }
    found.into_values().collect()
}

/// A flush or a discard may take as long as it likes.
fn judged_kinds(protocol: StorageProtocol) -> &'static [CommandKind] {
    match protocol {
        StorageProtocol::Nvme => &[CommandKind::Read, CommandKind::Write],
        StorageProtocol::Nfs => &[CommandKind::Other],
    }
}

/// A packet that is lost before the tap, with none behind it, shows only as a late completion.
fn is_network_at_fault(
    host: Address,
    target: &TargetHistory,
    since: Timestamp,
    findings: &[Finding],
) -> bool {
    let initiators = &target.whole_run.initiators;
    findings.iter().any(|it| {
        let touched =
            || initiators.keys().filter(|&&initiator| it.scope.is_touched_by(&[initiator, host])).count();
        it.diagnosis.kind.is_of_packets()
            && it.last.plus(UNANSWERED_AFTER) >= since
            && 2 * touched() >= initiators.len()
    })
}

fn by_time(all: impl Iterator<Item = Performance>) -> Vec<Performance> {
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|it| it.target_time);
    all
}

/// `peers` include the target itself, the fastest first.
fn slow(
    protocol: StorageProtocol,
    kind: CommandKind,
    target: &TargetHistory,
    Present { from, timings, performance: own }: &Present,
    peers: &[Performance],
) -> Option<(Basis, [Timestamp; 2])> {
    let (period, network_time) = ([timings.first.get()?, timings.last], timings.network.median());
    let floor = |floor: Duration| if protocol == StorageProtocol::Nfs { MIN_SLOW_NFS } else { floor };
    if own.target_time < floor(MIN_SLOWER_THAN_BEFORE).max(network_time.saturating_mul(MIN_OVER_NETWORK))
        || period[1].since(period[0]) < MIN_SLOW_FOR
    {
        return None;
    }
    let against = |others: &[Performance], least: Duration, yardstick: fn(Duration) -> Yardstick| {
        let usual = others.get(others.len().checked_sub(1)? / 2)?.target_time;
        let limit = usual.saturating_mul(SLOW_FACTOR).max(floor(least));
        let was_fast_under_load = |it: &Performance| {
            it.target_time.saturating_mul(SLOW_FACTOR) <= own.target_time
                && it.commands_per_s >= MIN_LOAD_SHARE * own.commands_per_s
                && it.bytes_per_s >= MIN_LOAD_SHARE * own.bytes_per_s
        };
        (own.target_time >= limit && others.iter().any(was_fast_under_load))
            .then(|| (yardstick(usual), limit))
    };
    let (yardstick, limit) =
        against(&by_time(target.past(kind, *from)), MIN_SLOWER_THAN_BEFORE, Yardstick::Past)
            .or_else(|| {
                against(peers, MIN_SLOWER_THAN_PEERS, Yardstick::Peers).filter(|_| peers.len() > MIN_PEERS)
            })
            .or((own.target_time >= BEYOND_DOUBT).then_some((Yardstick::AnyDisk, BEYOND_DOUBT)))?;
    let (samples, target_time) = (timings.target.count(), own.target_time);
    Some((
        Basis::SlowTarget(SlowTarget {
            protocol,
            kind,
            samples,
            target_time,
            network_time,
            yardstick,
            limit,
        }),
        period,
    ))
}

fn hung(
    service: Service,
    target: &TargetHistory,
    window: &Window,
    directory: &dyn Directory,
) -> Option<(Basis, [Timestamp; 2])> {
    let (served, all) = (&target.whole_run, Vec::from_iter(target.waiting(window.storage().until)));
    let last = all.iter().map(|(_, it)| it.at).max()?;
    let usual_worst = Timings::of(served.timings.values()).latency.percentile(99);
    let margin = usual_worst.saturating_mul(2).saturating_add(LIFE_MARGIN).min(UNANSWERED_AFTER / 2);
    let last_heard = |host: &Address| window.hosts().get(host).map(|it| it.last_heard).unwrap_or_default();
    // The initiator too must still be there, or its completions may have been lost before the tap.
    let is_outlived = |(host, it): &(Address, Waiting)| {
        let facts = &served.initiators[host];
        let both_heard = last_heard(host).min(last_heard(&service.target));
        let sign = if facts.has_admin_queue {
            facts.last_acknowledged
        } else {
            facts.last_acknowledged.max(both_heard)
        };
        it.in_target > 0 && sign >= it.since.plus(margin)
    };
    let is_silent = |(host, it): &(Address, Waiting)| {
        it.in_target == it.commands && !served.initiators[host].has_admin_queue
    };
    let (is_alive, completes_others) =
        (all.iter().any(is_outlived), last.since(served.last_completion) < UNANSWERED_AFTER);
    let held = Vec::from_iter(all.iter().filter(|(_, it)| it.in_target > 0));
    let since = held.iter().map(|(_, it)| it.since).min()?;
    let is_hung = match (is_alive, completes_others) {
        (true, false) => true,
        // One command alone may be a long flush, or a completion that the mirror has dropped.
        (true, true) => u64::of(all.iter().filter(|it| is_outlived(it)).map(|(_, it)| &it.in_target)) > 1,
        (false, false) => all.iter().all(is_silent) && last.since(since) >= HUNG_WITHOUT_LIFE,
        (false, true) => false,
    };
    let basis = HungTarget {
        protocol: service.protocol,
        commands: Sum::of(held.iter().map(|(_, it)| &it.in_target)),
        initiators: directory.names(&Vec::from_iter(held.iter().map(|it| it.0))),
        is_alive,
        completes_others,
    };
    is_hung.then_some((Basis::HungTarget(basis), [since, last]))
}

/// The report's rows, the busiest first.
pub fn rows(history: &StorageHistory, directory: &dyn Directory) -> Vec<StorageTarget> {
    let row = |(service, target): (&Service, &TargetHistory)| {
        let served = &target.whole_run;
        let all = Timings::of(served.timings.values());
        StorageTarget {
            protocol: service.protocol,
            target: service.target,
            worker: directory.identity(service.target).name,
            initiators: served.initiators.keys().copied().collect(),
            commands: served.commands,
            errors: served.errors,
            unanswered: served.unanswered,
            waiting: target.waiting(history.until).fold(0, |sum, (_, it)| it.commands.saturating_add(sum)),
            latency: all.latency.summary(),
            target_time: all.target.histogram(),
            network_time: all.network.histogram(),
            by_kind: served.timings.iter().map(|(&kind, it)| (kind, it.latency.histogram())).collect(),
        }
    };
    let mut rows = Vec::from_iter(history.targets.iter().map(row));
    rows.sort_by_key(|it| std::cmp::Reverse(it.commands));
    rows
}
