//! A job in words: its steps, and the rank or link that holds it up.

use rocemon_engine::collect::verdict::HangFacts;
use rocemon_engine::diagnose::{Hang, SlowRank};

use super::diagnosis::Sentences;
use crate::model::{Diagnosis, Job, Pattern};
use crate::text::{
    bit_rate, clock, count, duration, joined, known, listed, listed_up_to, percent, plural, when,
};

pub const HANG_CAUSES: &str =
    "a stuck GPU or data loader, a crashed process, a rank that took another branch of the program";

pub const NO_JOB: &str = "No job found. It takes workers that pass data on to each other, over and over.";
pub const TAKING_TURNS: &str = "No rank counts as late here: these workers take turns, as the stages of a pipeline do, or \
                                there have been too few steps.";

/// `ring of 8 workers`.
pub fn name(job: &Job) -> String {
    let workers = plural(job.workers.len() as u64, "worker");
    match (job.pattern, job.partial) {
        (Pattern::Ring, true) => format!("part of a ring, {workers}"),
        (Pattern::Other, true) => format!("parts of a ring, {workers}"),
        (Pattern::Other, false) => workers,
        (pattern, _) => format!("{pattern} of {workers}"),
    }
}

/// `8 steps of 740 ms`.
pub fn steps(job: &Job) -> String {
    match job.step_time_s {
        Some(time) => format!("{} of {}", plural(job.steps, "step"), duration(time)),
        None => "no repeating step found".to_owned(),
    }
}

/// `computing 430 ms, waiting 310 ms, communicating 1.20 ms`.
pub fn split(job: &Job) -> String {
    let parts =
        [("computing", job.compute_s), ("waiting", job.waiting_s), ("communicating", job.communication_s)];
    joined(", ", parts.map(|(part, time)| known(time, |time| format!("{part} {}", duration(time)))))
}

/// The first `limit` workers, with arrows if their order is that of the data.
pub fn workers(job: &Job, limit: usize) -> String {
    match job.pattern {
        Pattern::Ring => {
            joined(" > ", job.workers.iter().take(limit)) + &when(job.workers.len() > limit, " > ...")
        }
        _ => listed_up_to(limit, &job.workers),
    }
}

pub fn hang_summary(worker: &str, waited: &str, facts: &HangFacts) -> String {
    let peers = plural(facts.peers, "other worker");
    match facts.is_over {
        true => format!("{worker} kept {peers} waiting for {waited}."),
        false => format!("{worker} has kept {peers} waiting for {waited}."),
    }
}

pub fn hang(diagnosis: &Diagnosis, hang: &Hang) -> Sentences {
    let (who, since) =
        (listed_up_to(3, &diagnosis.workers), known(diagnosis.began, |time| time.time_of_day()));
    let peers = plural(hang.waiting_count, "other worker");
    let shown = hang.waiting.len().min(8);
    let more = when(
        hang.waiting_count > shown as u64,
        &format!(" and {} more", count(hang.waiting_count - shown as u64)),
    );
    let step = known(hang.step_time_s, |time| format!(" A step takes {}.", duration(time)));
    let waiting = format!("Waiting: {}{more}.{step}", listed(&hang.waiting[..shown]));
    if let Some(toward) = &diagnosis.toward {
        return Sentences {
            summary: format!(
                "A job has been stopped inside a collective since {since}, and waits in the direction of {toward}."
            ),
            evidence: vec![
                waiting,
                format!("No tap shows whom {toward} is waiting for, so it may be innocent."),
            ],
            next_step: format!(
                "Follow the data back from {toward}: ask the collector of its leaf, or run `rocemon fleet` over all."
            ),
        };
    }
    let (network, next_step) = match hang.is_nic_answering {
        true => (
            "Its NIC acknowledged its peers' requests, so its host and link were up.",
            format!(
                "Take a stack trace of the job's process on {who}, and look for GPU errors in its kernel log."
            ),
        ),
        false => (
            "This tap saw no request to it answered, so it cannot show that its host and link are up.",
            format!("Check that {who} is up, and then take a stack trace of the job's process there."),
        ),
    };
    let is = if diagnosis.workers.len() == 1 { "is" } else { "are" };
    let checkpoint =
        "Until it returns, a rank that writes a checkpoint out of the tap's sight looks the same.";
    Sentences {
        summary: format!("{who} {is} hung, and the job's {peers} have waited since {since}."),
        evidence: vec![waiting, network.to_owned(), checkpoint.to_owned()],
        next_step,
    }
}

pub fn slow_rank(diagnosis: &Diagnosis, slow: &SlowRank) -> Sentences {
    let (share, since) = (known(diagnosis.cost_share, percent), known(diagnosis.began, clock));
    let who = diagnosis
        .toward
        .as_ref()
        .map_or_else(|| listed(&diagnosis.workers), |toward| format!("a rank in the direction of {toward}"));
    let late = match slow.lateness_s {
        Some(late) if !slow.is_overlapped => format!("arrives {} late at its collectives", duration(late)),
        _ => "holds up its collectives".to_owned(),
    };
    let cost = format!(
        "{who} {late}, which costs {}{share} of the job's time, since {since}",
        when(slow.is_overlapped, "up to ")
    );
    let how = match slow.is_overlapped {
        true => {
            "its receiver had passed on more than it had been sent. The others compute for part of that time"
        }
        false => "its peers had sent their first data, and it had not",
    };
    let step = known(slow.step_time_s, |time| format!(" A step takes {}.", duration(time)));
    Sentences {
        summary: match slow.is_network_clean {
            true => format!("The network is clean; {cost}."),
            false => format!("The network's faults do not explain it: {cost}."),
        },
        evidence: vec![format!("For {share} of the last {}, {how}.{step}", duration(slow.judged_s))],
        next_step: match &diagnosis.toward {
            Some(toward) => format!(
                "No tap shows whom {toward} is waiting for. Ask the collector of its leaf, or run `rocemon fleet` over all."
            ),
            None => format!(
                "Look at the host, not the fabric: the GPU's clocks and temperature, the data loader, other load on {who}."
            ),
        },
    }
}

pub fn slow_link(diagnosis: &Diagnosis, [rate, peers]: [f64; 2], messages: u64) -> Sentences {
    let (link, who, since) = (
        joined(" to ", &diagnosis.workers),
        joined(" and ", &diagnosis.workers),
        known(diagnosis.began, clock),
    );
    let link =
        if diagnosis.workers.len() == 1 { format!("link of {link}") } else { format!("path from {link}") };
    Sentences {
        summary: format!(
            "The {link} is slow: {} against its peers' {}, since {since}.",
            bit_rate(rate),
            bit_rate(peers)
        ),
        evidence: vec![
            format!(
                "Even the fastest of {} passed the tap at that rate, from first packet to last.",
                plural(messages, "sampled message")
            ),
            "No loss or CNP explains it.".to_owned(),
        ],
        next_step: format!(
            "Check the port's rate and the NIC's PCIe width on {who}, and the switch ports' pause counters."
        ),
    }
}
