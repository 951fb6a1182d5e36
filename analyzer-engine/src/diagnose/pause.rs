//! Finds who holds its neighbour paused. The measure is time: one frame may pause for microseconds, or for milliseconds.
//!
//! Pauses spread upstream, from switch to switch. Their origin sends pauses and gets none, and is nearly always a host.

use std::time::Duration;

use super::{Basis, Directory, Finding, Pause, Scope};
use crate::evidence::{Evidence, Faults, Paused, Pauser, Route, Table, Window};
use crate::model::{Address, Diagnosis, DiagnosisKind, Mac};

/// PFC that works pauses now and then. A link that is held for a tenth of the time has lost a tenth of its rate, and so
/// has every flow that queues behind it.
const MIN_SHARE: f64 = 0.1;
/// PFC watchdogs act after about this long.
const LONG_PAUSE: Duration = Duration::from_millis(200);
/// The share of less is taken over no less than this, or the whole of a shorter capture, so that one short hold is not
/// all of the time.
const MIN_JUDGED: Duration = Duration::from_secs(1);
/// Stalls are put down to a hold only if it leaves so little time to send.
const STORM_SHARE: f64 = 0.5;
const MAX_FINDINGS: usize = 8;

/// Takes the stalls that a storm explains out of `faults`.
pub fn diagnose(
    recent: &Evidence,
    window: &Window,
    faults: &mut Table<Route, Faults>,
    directory: &dyn Directory,
) -> Vec<Finding> {
    let judged = |it: &Paused| {
        let span = it.last.since(it.first.get().unwrap_or(it.last));
        let is_long = Duration::from_nanos(it.paused_ns) >= LONG_PAUSE;
        span.max(if is_long { LONG_PAUSE } else { MIN_JUDGED.min(recent.length()).max(MIN_JUDGED / 10) })
    };
    let share = |it: &Paused| (it.paused_ns as f64 / judged(it).as_nanos() as f64).min(1.0);
    let long = recent.pauses.iter().filter(|(_, it)| share(it) >= MIN_SHARE);
    let mut pausers =
        Vec::from_iter(long.map(|(&pauser, paused)| (pauser, paused, hosts_of(pauser, window, directory))));
    pausers.sort_by(|a, b| share(b.1).total_cmp(&share(a.1)));

    // A switch port that is paused and sends as many pauses itself only passes them on.
    let is_origin = |(pauser, paused, hosts): &(Pauser, &Paused, Vec<Address>)| match pauser {
        Pauser::Mac(_) => !hosts.is_empty(),
        Pauser::Behind { switch, .. } => {
            let pauses_others = |(other, it): (&Pauser, &Paused)| {
                matches!(other, Pauser::Behind { switch: at, .. } if at != switch)
                    && it.frames_back * 2 >= paused.frames
            };
            paused.frames_back * 10 <= paused.frames && !recent.pauses.iter().any(pauses_others)
        }
    };
    let (all, has_origin) = (pausers.len(), pausers.iter().any(is_origin));
    pausers.retain(|it| is_origin(it) || !has_origin);
    // The host itself is the better name for what a switch port is plugged into.
    if pausers.iter().any(|(.., hosts)| !hosts.is_empty()) {
        pausers.retain(|(.., hosts)| !hosts.is_empty());
    }
    pausers.truncate(if has_origin { MAX_FINDINGS } else { 1 });
    let followers = (all - pausers.len()) as u64;

    let describe = |(pauser, paused, hosts): (Pauser, &Paused, Vec<Address>)| {
        let (mut diagnosis, began) =
            (Diagnosis::of(DiagnosisKind::Pause), paused.first.get().unwrap_or(paused.last));
        match pauser {
            Pauser::Mac(mac) => {
                (diagnosis.mac, diagnosis.switch_name) = (Some(mac), directory.name_of_mac(mac))
            }
            Pauser::Behind { switch, port } => {
                (diagnosis.switch, diagnosis.port) = (Some(switch), Some(port));
                diagnosis.switch_name = directory.name_of_switch(switch);
            }
        }
        let mut scope = Scope::of_hosts(hosts.iter().copied());
        if share(paused) >= STORM_SHARE {
            let is_held = |route: &Route, faults: &mut Faults| {
                faults.losses == 0
                    && faults.last >= began
                    && (hosts.is_empty() || scope.is_crossed_by(&route.ends))
            };
            let held = Vec::from_iter(faults.extract_if(.., is_held));
            diagnosis.incidents = held.iter().map(|(_, faults)| faults.count()).sum();
            scope.receivers.extend(held.iter().filter(|_| hosts.is_empty()).map(|(route, _)| route.ends[1]));
        }
        (diagnosis.workers, diagnosis.addresses, diagnosis.cost_share) =
            (directory.names(&hosts), hosts, Some(share(paused)));
        let (paused_s, judged_s) = (paused.paused_ns as f64 / 1e9, judged(paused).as_secs_f64());
        let basis =
            Pause { frames: paused.frames, paused_s, judged_s, followers, may_be_follower: !has_origin };
        Finding::new(diagnosis, Basis::Pause(basis), scope, [began, paused.last])
    };
    pausers.into_iter().map(describe).collect()
}

/// None for a switch, whose MAC is the source of many hosts' packets, or of none.
fn hosts_of(pauser: Pauser, window: &Window, directory: &dyn Directory) -> Vec<Address> {
    let Pauser::Mac(mac) = pauser else { return Vec::new() };
    let has_mac = |mac: Mac| window.hosts().iter().filter(move |(_, host)| host.mac.get() == Some(&mac));
    let hosts = Vec::from_iter(has_mac(mac).map(|(&address, _)| address));
    // A port has one address of each family.
    let is_one_port =
        hosts.len() <= 2 && hosts.iter().filter(|it| it.ip().is_some_and(|ip| ip.is_ipv4())).count() <= 1;
    let is_one_host = is_one_port || directory.names(&hosts).len() == 1;
    if is_one_host && directory.name_of_mac(mac).is_none() { hosts } else { Vec::new() }
}
