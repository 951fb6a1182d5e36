//! The one-line verdict, and what else the reader should know.

mod activity;
mod coverage;

pub use activity::SILENCE;
use activity::{find_stop, mark_quiet, mark_stragglers, names};

use crate::collect::clock::Clock;
use crate::collect::incidents::Summary;
use crate::collect::statistics::Sequenced;
use crate::findings::{Doubt, Ending, Finding, Headline, Period};
use crate::model::{ConnectionState, Diagnosis, Severity, Snapshot, Status, Stop, Worker, WorkerState};

pub struct Assessment {
    pub status: Status,
    pub headline: Headline,
    pub findings: Vec<Finding>,
    pub stop: Option<Stop>,
}

/// Also marks the workers that are quiet or straggling.
/// `is_all_acknowledged` is asked only once traffic has stopped.
pub fn assess(
    snapshot: &Snapshot,
    workers: &mut [Worker],
    incidents: Summary,
    clock: &Clock,
    sequenced: Sequenced,
    is_all_acknowledged: impl FnOnce() -> bool,
) -> Assessment {
    let (now, is_final) = (clock.now(), clock.is_finished());
    if snapshot.totals.packets == 0 {
        let (status, headline) = match () {
            _ if !snapshot.diagnoses.is_empty() => {
                (Status::Degraded, Headline::Diagnosis { costlier: None, has_traffic_stopped: false })
            }
            _ if snapshot.sflow.roce_samples > 0 => (Status::Unsure, Headline::Unsure(Doubt::OnlySflow)),
            _ => (Status::NoTraffic, Headline::NoRoce { is_live: clock.is_live(), is_final }),
        };
        return Assessment { status, headline, findings: coverage::findings(snapshot), stop: None };
    }
    let stop = find_stop(workers, now).map(|stop| Stop { time: clock.capture_time(stop.time), ..stop });
    let has = |state| snapshot.connections.iter().any(|connection| connection.state == state);
    let ending = match &stop {
        _ if has(ConnectionState::Closed) && !has(ConnectionState::Established) => Ending::Closed,
        // A worker that went quiet before the rest may have died, and left them waiting.
        Some(stop) if stop.retrying.is_empty() && stop.first_quiet.is_none() && is_all_acknowledged() => {
            Ending::NothingOutstanding
        }
        _ => Ending::Unknown,
    };
    // A hung job's traffic ends too, with every request acknowledged.
    let is_hung = snapshot.jobs.iter().any(|job| !job.waiting_for.is_empty());
    let stopped = stop.clone().filter(|_| !is_hung).map(|stop| Finding::Stopped { stop, ending });
    let has_traffic_stopped = stopped.is_some() && ending == Ending::Unknown;
    mark_stragglers(workers, &snapshot.diagnoses);
    let quiet = mark_quiet(workers, now).filter(|_| stop.is_none());
    let retrying = names(workers, |worker| worker.state == WorkerState::Retrying);
    let retrying = (stop.is_none() && !retrying.is_empty()).then_some(Finding::Retrying(retrying));

    let period =
        Period { is_whole_run: is_final, kinds: incidents.kinds, time_lost_s: incidents.time_lost_s };
    let status_of =
        |severity| if severity == Severity::Critical { Status::Critical } else { Status::Degraded };
    let worst = incidents.worst.filter(|it| it.severity > Severity::Info);
    // A critical incident that no diagnosis accounts for, such as a fatal NAK, goes before a lesser diagnosis.
    let leads = |first: &&Diagnosis| worst.as_ref().is_none_or(|worst| first.severity >= worst.severity);
    let (status, headline) = if let Some(first) = snapshot.diagnoses.first().filter(leads) {
        let costlier =
            worst.filter(|worst| first.incidents > 0 && worst.time_lost_s > 2.0 * first.time_lost_s);
        (status_of(first.severity), Headline::Diagnosis { costlier, has_traffic_stopped })
    } else if let Some(worst) = worst {
        (status_of(worst.severity), Headline::Incident { worst, period, has_traffic_stopped })
    } else if let Some(stopped) = stopped.clone().filter(|_| has_traffic_stopped) {
        (Status::Stopped, Headline::Finding(stopped))
    } else if let Some(doubt) = coverage::doubt(snapshot, sequenced) {
        (Status::Unsure, Headline::Unsure(doubt))
    } else {
        (Status::Healthy, Headline::Healthy(period))
    };
    let is_not_headline = |finding: &Finding| !matches!(&headline, Headline::Finding(it) | Headline::Unsure(Doubt::Unjudged(it)) if it == finding);
    let reordered = sequenced.reorder_depth.map(|depth| Finding::Reordered { depth });
    let findings = [retrying, stopped, quiet, reordered].into_iter().flatten();
    let findings = findings.chain(coverage::findings(snapshot)).filter(is_not_headline).collect();
    Assessment { status, headline, findings, stop }
}
