//! The one-line verdict, and what else the reader should know.

mod activity;

pub use activity::SILENCE;
use activity::{find_stop, mark_quiet, mark_stragglers, names};

use crate::clock::Clock;
use crate::findings::{Doubt, Finding, Headline, Period};
use crate::incidents::Summary;
use crate::model::{ConnectionState, Severity, Snapshot, Status, Stop, Worker, WorkerState};

pub struct Assessment {
    pub status: Status,
    pub headline: Headline,
    pub findings: Vec<Finding>,
    pub stop: Option<Stop>,
}

/// Also marks the workers that are quiet or straggling. Each comes with its smoothed message rate.
pub fn assess(
    snapshot: &Snapshot,
    workers: &mut [(Worker, f32)],
    incidents: Summary,
    clock: &Clock,
) -> Assessment {
    let (now, is_final) = (clock.now(), clock.is_finished());
    if snapshot.totals.packets == 0 {
        let headline = Headline::NoRoce { is_live: clock.is_live(), is_final };
        return Assessment {
            status: Status::NoTraffic,
            headline,
            findings: capture_findings(snapshot),
            stop: None,
        };
    }
    let stop = find_stop(workers, now);
    let has = |state| snapshot.connections.iter().any(|connection| connection.state == state);
    let was_orderly = has(ConnectionState::Closed) && !has(ConnectionState::Established);
    let stopped = stop.clone().map(|stop| Finding::Stopped { stop, was_orderly });
    let has_traffic_stopped = stop.is_some() && !was_orderly;
    let straggler = mark_stragglers(workers, now, is_final).filter(|_| stop.is_none() || is_final);
    let quiet = mark_quiet(workers, now).filter(|_| stop.is_none());
    let retrying = names(workers, |worker| worker.state == WorkerState::Retrying);
    let retrying = (stop.is_none() && !retrying.is_empty()).then_some(Finding::Retrying(retrying));

    let period = Period { is_whole_run: is_final, kinds: incidents.kinds };
    let (status, headline) = if let Some(worst) = incidents.worst.filter(|it| it.severity > Severity::Info) {
        let status = if worst.severity == Severity::Critical { Status::Critical } else { Status::Degraded };
        (status, Headline::Incident { worst, period, has_traffic_stopped })
    } else if let Some(stopped) = stopped.clone().filter(|_| has_traffic_stopped) {
        (Status::Stopped, Headline::Finding(stopped))
    } else if let Some(straggler) = straggler.clone() {
        (Status::Degraded, Headline::Finding(straggler))
    } else if let Some(doubt) = doubt(snapshot) {
        (Status::Unsure, Headline::Unsure(doubt))
    } else {
        (Status::Healthy, Headline::Healthy(period))
    };
    let is_not_headline = |finding: &Finding| !matches!(&headline, Headline::Finding(it) if it == finding);
    let findings = [retrying, stopped, straggler, quiet].into_iter().flatten().filter(is_not_headline);
    let findings = findings.chain(capture_findings(snapshot)).collect();
    Assessment { status, headline, findings, stop }
}

/// What the numbers of the tap and the monitor mean.
fn capture_findings(Snapshot { capture, monitor, .. }: &Snapshot) -> Vec<Finding> {
    let bad_icrc = capture.icrc.filter(|icrc| icrc.bad > 0);
    let findings = [
        (monitor.untracked_packets > 0, Finding::TableOverflow),
        (monitor.signals_dropped > 0, Finding::RingOverflow),
        (monitor.device_drops > 0, Finding::DeviceDrops),
        (bad_icrc.is_some_and(|icrc| icrc.bad >= 9 * icrc.good), Finding::HeadersRewritten),
        (bad_icrc.is_some_and(|icrc| icrc.bad < 9 * icrc.good), Finding::CorruptPackets),
        (capture.unjudged_holes > 0 && capture.sampled_one_in.is_none(), Finding::UnjudgedGaps),
        (!capture.one_way.is_empty(), Finding::OneDirection),
    ];
    findings.into_iter().filter_map(|(holds, finding)| holds.then_some(finding)).collect()
}

/// Why finding no fault proves little.
fn doubt(Snapshot { capture, monitor, .. }: &Snapshot) -> Option<Doubt> {
    let doubts = [
        capture.sampled_one_in.map(|one_in| Doubt::Sampled { one_in }),
        (monitor.untracked_packets > 0).then_some(Doubt::UntrackedPackets(monitor.untracked_packets)),
        (monitor.signals_dropped > 0).then_some(Doubt::SignalsDropped(monitor.signals_dropped)),
        capture.completeness.filter(|&share| share < 0.5).map(|share| Doubt::Incomplete { share }),
    ];
    doubts.into_iter().flatten().next()
}
