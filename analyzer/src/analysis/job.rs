//! Who is slow or silent, and whether the job has stopped.

use std::time::Duration;

use crate::model::{Stop, Timestamp, Worker, WorkerState};
use crate::text::plural;

/// After this long without a packet, a worker is quiet and a job has stopped.
pub const SILENCE: Duration = Duration::from_secs(3);
/// A worker went quiet first if it did so this much before the next.
const CLEARLY_EARLIER: Duration = Duration::from_millis(100);
/// A straggler needs this many peers that keep one pace, each of which has sent this many messages.
const FEWEST_PEERS: usize = 3;
const FEWEST_MESSAGES: u64 = 20;

pub struct Standing {
    pub worker: Worker,
    /// Messages a second.
    pub pace: f32,
}

/// A job has stopped when nobody sends, but for those who retry into silence.
pub fn find_stop(standings: &[Standing], now: Timestamp) -> Option<Stop> {
    let is_retrying = |worker: &Worker| worker.state == WorkerState::Retrying;
    let others = standings.iter().map(|standing| &standing.worker).filter(|worker| !is_retrying(worker));
    let mut last_sent: Vec<_> = others.filter_map(|worker| Some((worker.last_sent?, &worker.name))).collect();
    last_sent.sort();
    let retrying = names(standings, is_retrying);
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

pub fn tell_stop(stop: &Stop, ended_in_order: bool) -> String {
    let when = stop.time.time_of_day();
    let first = stop.first_quiet.as_ref().map(|name| format!("{name} went quiet first"));
    let retrying =
        (!stop.retrying.is_empty()).then(|| format!("retrying into silence: {}", listed(&stop.retrying)));
    match (first, retrying) {
        (_, None) if ended_in_order => {
            format!("Traffic ended at {when}, and its connections were closed in order.")
        }
        (None, None) => {
            format!("Traffic stopped at {when}: the job ended, or died of a cause this tap cannot see.")
        }
        (first, retrying) => format!(
            "Traffic stopped at {when}: {}.",
            first.into_iter().chain(retrying).collect::<Vec<_>>().join("; ")
        ),
    }
}

/// Only among peers that keep one pace: in an uneven cluster nobody straggles.
pub fn mark_stragglers(standings: &mut [Standing], now: Timestamp, is_final: bool) -> Option<String> {
    let last = standings.iter().filter_map(|it| it.worker.last_sent).max()?;
    let reference = if is_final { last } else { now };
    let is_active = |it: &Standing| {
        it.pace > 0.0 && it.worker.last_sent.is_some_and(|sent| reference.since(sent) < SILENCE)
    };
    let mut paces: Vec<_> =
        standings.iter().filter(|it| is_active(it)).map(|it| (it.pace, it.worker.sent.messages)).collect();
    paces.sort_by(|a, b| a.0.total_cmp(&b.0));
    let &(median, _) = paces.get(paces.len() / 2).filter(|&&(_, messages)| messages >= FEWEST_MESSAGES)?;
    let peers = paces.iter().filter(|(pace, _)| (0.75..1.34).contains(&(pace / median))).count();
    if peers < FEWEST_PEERS || peers * 3 < paces.len() * 2 {
        return None;
    }
    // Far below that, a host has another role: it only answers, or sends control messages.
    let mut slow: Vec<_> = standings
        .iter_mut()
        .filter(|it| is_active(it) && (0.02..0.55).contains(&(it.pace / median)))
        .collect();
    slow.iter_mut().for_each(|it| it.worker.state = it.worker.state.max(WorkerState::Straggler));
    let slowest = slow.iter().min_by(|a, b| a.pace.total_cmp(&b.pace))?;
    let others = if slow.len() > 1 {
        format!(", and so do {}", plural(slow.len() as u64 - 1, "other"))
    } else {
        String::new()
    };
    Some(format!(
        "{} is a straggler: it sends {:.0}% as many messages as its peers{others}.",
        slowest.worker.name,
        100.0 * slowest.pace / median
    ))
}

pub fn mark_quiet(standings: &mut [Standing], now: Timestamp) -> Option<String> {
    let is_quiet = |worker: &Worker| worker.last_sent.is_some_and(|sent| now.since(sent) >= SILENCE);
    let quiet = names(standings, |worker| is_quiet(worker) && worker.sent.messages >= FEWEST_MESSAGES);
    for Standing { worker, .. } in standings.iter_mut().filter(|it| is_quiet(&it.worker)) {
        worker.state = worker.state.max(WorkerState::Quiet);
    }
    (!quiet.is_empty()).then(|| format!("Quiet while others go on: {}.", listed(&quiet)))
}

pub fn names(standings: &[Standing], is_wanted: impl Fn(&Worker) -> bool) -> Vec<String> {
    standings.iter().filter(|it| is_wanted(&it.worker)).map(|it| it.worker.name.to_string()).collect()
}

pub fn listed(names: &[String]) -> String {
    match names.split_at_checked(3) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
