//! Who is slow or silent, and whether the job has stopped. Each worker comes with its smoothed message rate.

use std::time::Duration;

use crate::findings::Finding;
use crate::model::{Stop, Timestamp, Worker, WorkerState};

/// After this long without a packet, a worker is quiet and a job has stopped.
pub const SILENCE: Duration = Duration::from_secs(3);
/// A worker went quiet first if it did so this much before the next.
const CLEARLY_EARLIER: Duration = Duration::from_millis(100);
/// A straggler needs this many peers that keep one pace, each of which has sent this many messages.
const MIN_PEERS: usize = 3;
const MIN_MESSAGES: u64 = 20;

/// A job has stopped when nobody sends, but for those who retransmit with no response.
pub fn find_stop(workers: &[(Worker, f32)], now: Timestamp) -> Option<Stop> {
    let is_retrying = |worker: &Worker| worker.state == WorkerState::Retrying;
    let others = workers.iter().map(|(worker, _)| worker).filter(|worker| !is_retrying(worker));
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
        [(first, name), (second, _), ..] if second.since(first) >= CLEARLY_EARLIER => Some(name.to_string()),
        [(_, name)] if !retrying.is_empty() => Some(name.to_string()),
        _ => None,
    };
    Some(Stop { time, first_quiet, retrying })
}

/// Only among peers that keep one pace: in an uneven cluster nobody straggles.
pub fn mark_stragglers(workers: &mut [(Worker, f32)], now: Timestamp, is_final: bool) -> Option<Finding> {
    let last = workers.iter().filter_map(|(worker, _)| worker.last_sent).max()?;
    let reference = if is_final { last } else { now };
    let is_active = |(worker, rate): &(Worker, f32)| {
        *rate > 0.0 && worker.last_sent.is_some_and(|sent| reference.since(sent) < SILENCE)
    };
    let mut rates: Vec<_> =
        workers.iter().filter(|it| is_active(it)).map(|it| (it.1, it.0.sent.messages)).collect();
    rates.sort_by(|a, b| a.0.total_cmp(&b.0));
    let &(median, _) = rates.get(rates.len() / 2).filter(|&&(_, messages)| messages >= MIN_MESSAGES)?;
    let peers = rates.iter().filter(|(rate, _)| (0.75..1.34).contains(&(rate / median))).count();
    if peers < MIN_PEERS || peers * 3 < rates.len() * 2 {
        return None;
    }
    // Far below that, a host has another role: it only responds, or sends control messages.
    let mut slow: Vec<_> =
        workers.iter_mut().filter(|it| is_active(it) && (0.02..0.55).contains(&(it.1 / median))).collect();
    slow.iter_mut().for_each(|(worker, _)| worker.state = worker.state.max(WorkerState::Straggler));
    let (slowest, rate) = slow.iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(Finding::Straggler {
        worker: slowest.name.clone(),
        share_of_peers_rate: rate / median,
        others: slow.len() - 1,
    })
}

pub fn mark_quiet(workers: &mut [(Worker, f32)], now: Timestamp) -> Option<Finding> {
    let is_quiet = |worker: &Worker| worker.last_sent.is_some_and(|sent| now.since(sent) >= SILENCE);
    let quiet = names(workers, |worker| is_quiet(worker) && worker.sent.messages >= MIN_MESSAGES);
    for (worker, _) in workers.iter_mut().filter(|(worker, _)| is_quiet(worker)) {
        worker.state = worker.state.max(WorkerState::Quiet);
    }
    (!quiet.is_empty()).then_some(Finding::Quiet(quiet))
}

pub fn names(workers: &[(Worker, f32)], is_wanted: impl Fn(&Worker) -> bool) -> Vec<String> {
    workers
        .iter()
        .filter(|(worker, _)| is_wanted(worker))
        .map(|(worker, _)| worker.name.to_string())
        .collect()
}
