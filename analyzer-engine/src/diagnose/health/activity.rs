//! Who is slow or silent, and whether the job has stopped.

use std::time::Duration;

use crate::model::{Diagnosis, DiagnosisKind, Note, SILENCE, Severity, Stop, Timestamp, Worker, WorkerState};

/// A worker went quiet first if it did so this much before the next, and the others stopped closer together than that.
const CLEARLY_EARLIER: Duration = Duration::from_millis(100);
/// A quiet worker that has sent fewer messages is left out of the finding.
const MIN_MESSAGES: u64 = 20;

/// A job has stopped when nobody sends, but for those who retransmit with no response.
pub fn find_stop(workers: &[Worker], now: Timestamp) -> Option<Stop> {
    let is_retrying = |worker: &Worker| worker.state == WorkerState::Retrying;
    let others = workers.iter().filter(|worker| !is_retrying(worker));
    let mut last_sent: Vec<_> = others.filter_map(|worker| Some((worker.last_sent?, &worker.name))).collect();
    last_sent.sort();
    let retrying = names(workers, is_retrying);
    let &(time, _) = last_sent.last()?;
    if now.since(time) < if retrying.is_empty() { SILENCE } else { CLEARLY_EARLIER } {
        return None;
    }
    // Whoever fell silent long before has no part in this stop.
    last_sent.retain(|&(sent, _)| time.since(sent) < 20 * SILENCE);
    let first_quiet = match last_sent[..] {
        [(first, name), (second, _), ..]
            if second.since(first) >= CLEARLY_EARLIER.max(time.since(second)) =>
        {
            Some(name.to_string())
        }
        [(_, name)] if !retrying.is_empty() => Some(name.to_string()),
        _ => None,
    };
    Some(Stop { time, first_quiet, retrying })
}

/// Marks the suspects, moves them to the top in the order of their diagnoses, and keeps the order of the others.
pub fn mark_suspects(workers: &mut [Worker], diagnoses: &[&Diagnosis]) {
    let ranks = diagnoses.iter().enumerate().rev();
    let ranks: foldhash::HashMap<_, _> =
        ranks.flat_map(|(rank, it)| it.workers.iter().map(move |name| (name, rank))).collect();
    if ranks.is_empty() {
        return;
    }
    workers.sort_by_cached_key(|worker| ranks.get(&worker.name).copied().unwrap_or(usize::MAX));
    for worker in workers {
        let Some(diagnosis) = ranks.get(&worker.name).map(|&rank| diagnoses[rank]) else { break };
        worker.suspected_of = Some(diagnosis.kind);
        // Incidents are charged to senders, so a host whose downlink drops has had none.
        worker.state = worker.state.max(match diagnosis.kind {
            DiagnosisKind::SlowRank => WorkerState::Straggler,
            kind if !kind.is_of_packets() => WorkerState::Ok,
            _ if diagnosis.severity == Severity::Critical => WorkerState::Failing,
            _ => WorkerState::Degraded,
        });
    }
}

pub fn mark_quiet(workers: &mut [Worker], now: Timestamp) -> Option<Note> {
    let is_quiet = |worker: &Worker| worker.last_sent.is_some_and(|sent| now.since(sent) >= SILENCE);
    let quiet = names(workers, |worker| is_quiet(worker) && worker.sent.messages >= MIN_MESSAGES);
    for worker in workers.iter_mut().filter(|worker| is_quiet(worker)) {
        worker.state = worker.state.max(WorkerState::Quiet);
    }
    (!quiet.is_empty()).then_some(Note::Quiet(quiet))
}

pub fn names(workers: &[Worker], is_wanted: impl Fn(&Worker) -> bool) -> Vec<String> {
    workers.iter().filter(|worker| is_wanted(worker)).map(|worker| worker.name.to_string()).collect()
}
