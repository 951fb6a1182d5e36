//! A diagnosis in words: what is wrong, what points to it, and what to do next.

use rocemon_engine::findings::{Basis, Silence};

use super::{location, loss};
use crate::model::{Diagnosis, Name};
use crate::text::{count, counted, listed, listed_up_to, percent, plural};

pub fn fill_in(diagnosis: &mut Diagnosis, basis: &Basis) {
    match *basis {
        Basis::Job(ref basis) => super::job::fill_in(diagnosis, basis),
        Basis::Unreachable { silence, ref peers, stalls } => unreachable(diagnosis, silence, peers, stalls),
        Basis::Loss(ref basis) => loss::fill_in(diagnosis, basis),
        Basis::Drops(ref report) => loss::fill_in_drops(diagnosis, report),
        Basis::Congestion { senders, marks, cnps, packets, usual_share } => {
            congestion(diagnosis, senders, [marks, cnps], packets, usual_share)
        }
    }
}

fn unreachable(diagnosis: &mut Diagnosis, silence: Silence, peers: &[Name], stalls: u64) {
    let (hosts, others) = (listed_up_to(3, &diagnosis.workers), listed_up_to(3, peers));
    let stalled = format!("{} retransmitted with no progress", plural(stalls, "connection"));
    let port = "the state of its port at both ends of its cable";
    let (summary, evidence, next_step) = match (silence, &diagnosis.workers[..], &diagnosis.label) {
        (Silence::OfAllPeers, [caller, ..], _) => (
            format!("{caller} is cut off, or all of {others} are gone: none of them answers it."),
            format!("{stalled}, and only {caller} is still heard."),
            format!(
                "See whether another host reaches {}. If it does, check the link of {caller} and its switch.",
                peers[0]
            ),
        ),
        (Silence::OfPath, ..) => (
            format!("{hosts} is unreachable: its connections with {others} are stalled."),
            format!("{stalled}, and {hosts} is an end of each. It is still heard, so one direction works."),
            format!("Check the route to {hosts}, and {port}."),
        ),
        (_, [_], _) => (
            format!("{hosts} is unreachable: it has stopped answering {others}."),
            format!("{stalled}, and the tap has seen nothing from {hosts} since."),
            match peers {
                [peer] => format!(
                    "Check that {hosts} is up, and {port}. If it is well, look at the path from {peer}."
                ),
                _ => format!("Check that {hosts} is up, and {port}."),
            },
        ),
        (_, all, label) => (
            match label {
                Some(label) => format!("Every worker of {} is unreachable: {hosts}.", location::label(label)),
                None => format!("{} are unreachable: {hosts}.", plural(all.len() as u64, "worker")),
            },
            format!("{stalled}, and the tap has seen nothing from these workers since."),
            "Look for what they share: a switch, a power feed, or a job that was ended.".to_owned(),
        ),
    };
    (diagnosis.summary, diagnosis.evidence, diagnosis.next_step) = (summary, vec![evidence], next_step);
}

fn congestion(
    diagnosis: &mut Diagnosis,
    senders: u64,
    [marks, cnps]: [u64; 2],
    packets: u64,
    usual_share: f64,
) {
    let (host, share) = (listed(&diagnosis.workers), marks.max(cnps) as f64 / packets as f64);
    diagnosis.summary =
        format!("Congestion at {host}: traffic from {} converges on it.", plural(senders, "sender"));
    diagnosis.evidence = vec![format!(
        "The {} packets to it drew {}. That is {}, against {} at the usual receiver.",
        count(packets),
        listed([counted(marks, "CE mark", ""), counted(cnps, "CNP", "")]),
        percent(share),
        percent(usual_share)
    )];
    diagnosis.next_step = format!(
        "Spread or stagger what is sent to {host}. If its share is as planned, check the speed of its link, and the ECN \
         thresholds of its switch port."
    );
}
