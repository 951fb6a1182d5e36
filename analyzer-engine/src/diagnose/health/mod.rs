//! The one-line verdict, and what else the reader should know.

mod activity;
mod missed;

use std::cmp::Reverse;
use std::sync::Arc;

use activity::{find_stop, mark_quiet, mark_suspects, names};

use super::coverage::Doubt;
use crate::model::{
    ConnectionState, DeviceHeadline, Diagnosis, DiagnosisKind, Ending, Incident, IncidentSummary, Kind,
    MirrorFilter, Note, Severity, Snapshot, Status, Stop, WorkerState,
};

/// What health is judged by, besides the snapshot.
pub struct Situation<'a> {
    /// Then it is of the whole run, and otherwise of the last minute.
    pub is_final: bool,
    pub is_live: bool,
    pub has_recent_packets: bool,
    pub doubt: Option<Doubt>,
    pub incidents: IncidentSummary,
    /// What this host's own ports say of themselves.
    pub devices: Option<(Status, DeviceHeadline)>,
    /// It is asked only once traffic has stopped.
    pub is_all_acknowledged: &'a dyn Fn() -> bool,
}

#[derive(Clone, Debug)]
pub enum Headline {
    NoRoce {
        is_live: bool,
        is_final: bool,
    },
    /// There has been RoCE, but none in the last minute.
    Idle,
    Healthy(IncidentSummary),
    /// No fault was found, but that proves little.
    Unsure(Doubt),
    Note(Note),
    Devices(DeviceHeadline),
    /// The first of the snapshot's diagnoses.
    Diagnosis {
        /// The worst incident, if it has cost far more than all others.
        costlier: Option<Arc<Incident>>,
        has_traffic_stopped: bool,
    },
    Incident {
        worst: Arc<Incident>,
        period: IncidentSummary,
        has_traffic_stopped: bool,
    },
}

pub struct Assessment {
    pub status: Status,
    pub headline: Headline,
    pub notes: Vec<Note>,
    pub stop: Option<Stop>,
}

/// Also marks the workers that are quiet or suspected, and puts the worst first.
pub fn assess(snapshot: &mut Snapshot, situation: Situation<'_>) -> Assessment {
    let has_packets = snapshot.totals.packets > 0;
    // On a mirror of NAKs silence is good news, and on one of ACKs it is not the silent host's own.
    let (shows_activity, shows_senders) =
        (snapshot.capture.filter != Some(MirrorFilter::Naks), !snapshot.capture.hides_requests());
    let stop = find_stop(&snapshot.workers, snapshot.time).filter(|_| has_packets && shows_activity);
    let has = |state| snapshot.connections.iter().any(|connection| connection.state == state);
    let ending = match &stop {
        _ if has(ConnectionState::Closed) && !has(ConnectionState::Established) => Ending::Closed,
        // A worker that went quiet before the rest may have died, and left them waiting.
        Some(stop)
            if stop.retrying.is_empty()
                && stop.first_quiet.is_none()
                && (situation.is_all_acknowledged)() =>
        {
            Ending::NothingOutstanding
        }
        _ => Ending::Unknown,
    };
    // A hung job's traffic ends too, with every request acknowledged. Who is unreachable is known better than who
    // went quiet first.
    let is_open = |kind| snapshot.diagnoses.iter().any(|it| it.is_open() && it.kind == kind);
    let stop = stop.map(|stop| Stop {
        first_quiet: stop.first_quiet.filter(|_| shows_senders && !is_open(DiagnosisKind::Unreachable)),
        ..stop
    });
    let stopped = stop
        .clone()
        .filter(|_| !is_open(DiagnosisKind::HungRank) && !is_open(DiagnosisKind::HungTarget))
        .map(|stop| Note::Stopped { stop, ending });
    let unexplained_stop = stopped.clone().filter(|_| ending == Ending::Unknown);

    let quiet = shows_senders.then(|| mark_quiet(&mut snapshot.workers, snapshot.time)).flatten();
    let quiet = quiet.filter(|_| stop.is_none());
    let retrying = names(&snapshot.workers, |worker| worker.state == WorkerState::Retrying);
    let retrying = (stop.is_none() && !retrying.is_empty()).then_some(Note::Retrying(retrying));
    snapshot.workers.sort_by_key(|it| Reverse((it.state, (it.time_lost_s * 1e6) as u64, it.violations)));
    let current = Vec::from_iter(snapshot.diagnoses.iter().filter(|it| it.is_open() || situation.is_final));
    mark_suspects(&mut snapshot.workers, &current);

    let (status, headline) = verdict(current.first().copied(), unexplained_stop, has_packets, situation);
    let unanswered = unanswered(snapshot);
    let (status, headline) = match unanswered.clone() {
        Some(note) if status == Status::Healthy => (Status::Unsure, Headline::Note(note)),
        _ => (status, headline),
    };
    let is_not_headline = |note: &Note| match &headline {
        Headline::Note(it) => it != note,
        &Headline::Unsure(Doubt::Filtered(filter)) => *note != Note::Filtered(filter),
        _ => true,
    };
    let notes = [retrying, stopped, unanswered, quiet].into_iter().flatten().chain(missed::notes(snapshot));
    Assessment { status, notes: notes.filter(is_not_headline).collect(), headline, stop }
}

fn unanswered(snapshot: &Snapshot) -> Option<Note> {
    let is_named = |target| snapshot.diagnoses.iter().any(|it| it.is_open() && it.addresses.contains(target));
    let waiting = snapshot.storage.iter().filter(|it| it.waiting > 0 && !is_named(&it.target));
    waiting
        .max_by_key(|it| it.waiting)
        .map(|it| Note::Unanswered { target: it.worker.clone(), commands: it.waiting })
}

fn verdict(
    first: Option<&Diagnosis>,
    stopped: Option<Note>,
    has_packets: bool,
    situation: Situation<'_>,
) -> (Status, Headline) {
    let Situation { is_final, is_live, has_recent_packets, doubt, incidents, devices, .. } = situation;
    let status_of =
        |severity| if severity == Severity::Critical { Status::Critical } else { Status::Degraded };
    let (worst, has_traffic_stopped) =
        (incidents.worst.clone().filter(|it| it.severity > Severity::Info), stopped.is_some());
    // A critical incident that no diagnosis accounts for, such as a fatal NAK, goes before a lesser diagnosis.
    let unexplained = worst.clone().filter(|worst| worst.diagnosis.is_none());
    if let Some(first) =
        first.filter(|first| unexplained.as_ref().is_none_or(|it| first.severity >= it.severity))
    {
        // One timeout among many quick recoveries is what the user has felt.
        let is_most = |it: &Arc<Incident>| {
            it.kind == Kind::Timeout
                && first.incidents > 1
                && first.kind.is_of_packets()
                && 1.25 * it.time_lost_s > first.time_lost_s
        };
        let costlier = unexplained
            .filter(|it| first.incidents > 0 && it.time_lost_s > 2.0 * first.time_lost_s)
            .or(worst.filter(is_most));
        return (status_of(first.severity), Headline::Diagnosis { costlier, has_traffic_stopped });
    }
    match (worst, doubt, stopped, devices) {
        (Some(worst), ..) => {
            (status_of(worst.severity), Headline::Incident { worst, period: incidents, has_traffic_stopped })
        }
        // Where the tap has seen no RoCE, the devices decide.
        (.., Some((status, headline))) if !has_packets => (status, Headline::Devices(headline)),
        (_, Some(doubt @ Doubt::OnlySflow), ..) => (Status::Unsure, Headline::Unsure(doubt)),
        // Traffic seems to stop when the monitor goes blind.
        (_, Some(doubt @ (Doubt::Unwatched { is_over: false, .. } | Doubt::Silent(_))), ..)
            if has_packets =>
        {
            (Status::Unsure, Headline::Unsure(doubt))
        }
        _ if !has_packets => (Status::NoTraffic, Headline::NoRoce { is_live, is_final }),
        (_, _, Some(stopped), _) => (Status::Stopped, Headline::Note(stopped)),
        (_, Some(doubt), ..) => (Status::Unsure, Headline::Unsure(doubt)),
        _ if !has_recent_packets => (Status::NoTraffic, Headline::Idle),
        _ => (Status::Healthy, Headline::Healthy(incidents)),
    }
}
