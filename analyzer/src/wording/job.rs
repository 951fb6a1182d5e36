//! A job in words: its steps, and the rank or link that holds it up.

use rocemon_engine::findings::{HangFacts, JobBasis};

use crate::model::{Diagnosis, Incident, Job, Pattern, Timestamp};
use crate::text::{bit_rate, clock, count, duration, joined, known, listed_up_to, plural, when};

pub const HANG_CAUSES: &str =
    "a stuck GPU or data loader, a crashed process, a rank that took another branch of the program";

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
    plural(job.steps, "step") + &known(job.step_time_s, |time| format!(" of {}", duration(time)))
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

pub fn hang_summary(incident: &Incident, facts: &HangFacts) -> String {
    let (worker, step, waited) = (&incident.worker, count(facts.step), duration(incident.time_lost_s));
    let peers = plural(facts.peers, "other worker");
    match facts.is_over {
        true => format!("{worker} kept {peers} waiting for {waited} at step {step}."),
        false => format!("{worker} has not joined step {step}, which {peers} began {waited} ago."),
    }
}

pub fn fill_in(diagnosis: &mut Diagnosis, basis: &JobBasis) {
    (diagnosis.summary, diagnosis.evidence, diagnosis.next_step) = match *basis {
        JobBasis::Hang(ref facts) => hung_rank(diagnosis, facts),
        JobBasis::SlowRank { lateness_s, step_time_s, steps, late_steps, since, until, is_network_clean } => {
            let (who, first) = (joined(" or ", &diagnosis.workers), &diagnosis.workers[0]);
            let arrives = if until.is_some() { "arrived" } else { "arrives" };
            let (late, step) = (duration(lateness_s), duration(step_time_s));
            let which =
                if late_steps == steps { format!("every {step} step") } else { format!("most {step} steps") };
            let lateness = format!("{who} {arrives} {late} late in {which}, {}", period(since, until));
            let doubt = known(diagnosis.workers.get(1), |receiver| {
                format!(
                    " This tap does not show whether {first} was waiting for {receiver}: tap the port of either."
                )
            });
            (
                match is_network_clean {
                    true => format!("The network is clean; {lateness}."),
                    false => format!("{lateness}, and the network's faults do not explain it."),
                },
                vec![
                    format!(
                        "The first request of {first} came after its peers' in {} of {}.",
                        count(late_steps),
                        plural(steps, "step")
                    ),
                    format!("Waiting for it has cost the job {}.", duration(diagnosis.time_lost_s)),
                ],
                format!(
                    "Look at the host, not the fabric: the GPU's clocks and temperature, the data loader, other load on {who}.{doubt}"
                ),
            )
        }
        JobBasis::SlowLink { bytes_per_s, peers_bytes_per_s, messages, since, until } => {
            let (rate, peers) = (bit_rate(bytes_per_s), bit_rate(peers_bytes_per_s));
            let (link, who) = (joined(" to ", &diagnosis.workers), joined(" and ", &diagnosis.workers));
            let link = if diagnosis.workers.len() == 1 {
                format!("link of {link}")
            } else {
                format!("path from {link}")
            };
            let is = if until.is_some() { "was" } else { "is" };
            (
                format!("The {link} {is} slow: {rate} against its peers' {peers}, {}.", period(since, until)),
                vec![
                    format!(
                        "Even the fastest of {} passed the tap at that rate, from first packet to last.",
                        plural(messages, "sampled message")
                    ),
                    "No loss or CNP explains it.".to_owned(),
                ],
                format!(
                    "Check the port's rate and the NIC's PCIe width on {who}, and the switch ports' pause counters."
                ),
            )
        }
    };
}

fn hung_rank(diagnosis: &Diagnosis, facts: &HangFacts) -> (String, Vec<String>, String) {
    let (who, step, waited) =
        (listed_up_to(3, &diagnosis.workers), count(facts.step), duration(diagnosis.time_lost_s));
    let (peers, began) = (plural(facts.peers, "other worker"), facts.began.time_of_day());
    let (is, has) = if diagnosis.workers.len() == 1 { ("is", "has") } else { ("are", "have") };
    let summary = match facts.is_over {
        true => format!("{who} hung for {waited} at step {step}, which {peers} began at {began}."),
        false => format!("{who} {is} hung and {has} not joined step {step}, which {peers} began at {began}."),
    };
    let (network, next_step) = match facts.is_nic_answering {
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
    let wait = format!("They waited {waited}, and a step takes {}.", duration(facts.step_time_s));
    (summary, vec![wait, network.to_owned()], next_step)
}

fn period(since: Timestamp, until: Option<Timestamp>) -> String {
    until.map_or_else(
        || format!("since {}", clock(since)),
        |until| format!("from {} to {}", clock(since), clock(until)),
    )
}
