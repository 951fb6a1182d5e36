//! A diagnosis in words: what is wrong, what points to it, and what to do next.

use rocemon_engine::diagnose::{Basis, Pause, Silence};

use super::{job, location, loss, storage};
use crate::model::{Diagnosis, DiagnosisKind, Name, Severity};
use crate::text::{
    count, counted, date_and_time, duration, joined, known, listed, listed_up_to, loss_rate, percent, plural,
    when,
};

pub struct Sentences {
    pub summary: String,
    pub evidence: Vec<String>,
    pub next_step: String,
}

pub fn fill_in(diagnosis: &mut Diagnosis, basis: Option<&Basis>) {
    if let Some(Sentences { summary, evidence, next_step }) = basis.map(|basis| sentences(diagnosis, basis)) {
        (diagnosis.summary, diagnosis.evidence, diagnosis.next_step) = (summary, evidence, next_step);
    }
    if diagnosis.kind == DiagnosisKind::LinkFlap {
        diagnosis.evidence = vec![format!(
            "{} stalled or timed out meanwhile, and it has answered since.",
            plural(diagnosis.incidents, "request")
        )];
        diagnosis.next_step = format!(
            "Read the link's state changes at both ends of the cable of {}. If it went down by itself, change the cable or its optics.",
            suspects(diagnosis)
        );
    }
    if diagnosis.ended.is_some() {
        diagnosis.summary = in_the_past(diagnosis);
    }
}

fn sentences(diagnosis: &Diagnosis, basis: &Basis) -> Sentences {
    match *basis {
        Basis::Unreachable { silence, ref peers, stalls } => unreachable(diagnosis, silence, peers, stalls),
        Basis::Loss(ref basis) => loss::sentences(diagnosis, basis),
        Basis::Drops(ref report) => loss::of_drops(report),
        Basis::Congestion { senders, marks, cnps, packets, usual_share } => {
            congestion(diagnosis, senders, [marks, cnps], packets, usual_share)
        }
        Basis::Pause(ref basis) => pause(diagnosis, basis),
        Basis::HungTarget(ref basis) => storage::hung(diagnosis, basis),
        Basis::SlowTarget(ref basis) => storage::slow(diagnosis, basis),
        Basis::Hang(ref basis) => job::hang(diagnosis, basis),
        Basis::SlowRank(ref basis) => job::slow_rank(diagnosis, basis),
        Basis::SlowLink { bytes_per_s, peers_bytes_per_s, messages } => {
            job::slow_link(diagnosis, [bytes_per_s, peers_bytes_per_s], messages)
        }
    }
}

/// Whatever it names, as briefly as a table needs it. Empty if it names nothing.
pub fn suspects(diagnosis: &Diagnosis) -> String {
    let switch =
        || location::switch_port(diagnosis.switch?, diagnosis.switch_name.as_ref(), diagnosis.port).into();
    let by_mac =
        || Some(location::switch_at(diagnosis.next_hop.or(diagnosis.mac)?, diagnosis.switch_name.as_ref()));
    let label = diagnosis.label.as_ref().map(location::label);
    let workers = Some(listed_up_to(3, &diagnosis.workers)).filter(|names| !names.is_empty());
    let between = diagnosis.between.as_ref().map(|[first, second]| format!("{first} to {second}"));
    let others = [
        diagnosis.dscp.map(|dscp| format!("DSCP {dscp}")),
        diagnosis.toward.as_ref().map(|toward| format!("beyond {toward}")),
    ];
    [label, workers, switch(), by_mac(), between]
        .into_iter()
        .chain(others)
        .flatten()
        .next()
        .unwrap_or_default()
}

/// It needs only the diagnosis's own fields, since it may have opened before a restart.
fn in_the_past(diagnosis: &Diagnosis) -> String {
    let (who, began, ended) =
        (suspects(diagnosis), diagnosis.began.unwrap_or_default(), diagnosis.ended.unwrap_or_default());
    let length_s = if diagnosis.kind == DiagnosisKind::LinkFlap {
        diagnosis.time_lost_s
    } else {
        ended.since(began).as_secs_f64()
    };
    let time = format!("for {} from {}", duration(length_s), date_and_time(began));
    let (share, rate) = (
        known(diagnosis.cost_share, percent),
        known(diagnosis.loss_rate, |rate| format!(" ({})", loss_rate(rate))),
    );
    match diagnosis.kind {
        DiagnosisKind::Unreachable | DiagnosisKind::LinkFlap => {
            format!("{who} was unreachable {time}, and came back.")
        }
        DiagnosisKind::HungRank if diagnosis.workers.is_empty() => {
            format!("A job waited for a rank {who} {time}.")
        }
        DiagnosisKind::HungRank if diagnosis.severity == Severity::Critical => {
            format!("{who} was hung {time}, until a job ran there again.")
        }
        DiagnosisKind::HungRank => format!("{who} paused its job {time}, and then went on."),
        DiagnosisKind::LossyLink | DiagnosisKind::LossyPath | DiagnosisKind::LossyClass => {
            let place = match (diagnosis.kind, diagnosis.workers.len()) {
                _ if who.is_empty() => "on some paths".to_owned(),
                (DiagnosisKind::LossyLink, 1) => format!("on the link of {who}"),
                (DiagnosisKind::LossyLink, 2) => format!("between {}", joined(" and ", &diagnosis.workers)),
                _ => format!("at {who}"),
            };
            format!("Packets were lost {place}{rate} {time}.")
        }
        DiagnosisKind::SlowLink => format!("The link of {who} was slow {time}."),
        DiagnosisKind::SlowRank => format!(
            "{}{who} was slow {time}, and cost {share} of the job's time.",
            when(diagnosis.workers.is_empty(), "A rank ")
        ),
        DiagnosisKind::HungTarget => format!("Storage target {who} was hung {time}."),
        DiagnosisKind::SlowTarget => format!("Storage target {who} was slow {time}."),
        DiagnosisKind::Congestion => format!("{who} was congested {time}."),
        DiagnosisKind::Pause => format!("PFC pauses from {who} held its link {share} of the time {time}."),
    }
}

/// `warning lossy-link k3v9x2m7qa, open since 2026-03-01 14:05:00`.
pub fn life(diagnosis: &Diagnosis) -> String {
    let state = match diagnosis.resolved {
        Some(time) => format!("resolved at {}", date_and_time(time)),
        None => {
            "open".to_owned() + &known(diagnosis.opened, |time| format!(" since {}", date_and_time(time)))
        }
    };
    listed([
        joined(" ", [diagnosis.severity.to_string(), diagnosis.kind.to_string(), diagnosis.id.to_string()]),
        state,
    ])
}

/// `56 incidents, 1.20 s lost, 4.0% of the time`.
pub fn cost(diagnosis: &Diagnosis) -> String {
    listed([
        counted(diagnosis.incidents, "incident", ""),
        super::verdict::cost(0, 0, diagnosis.time_lost_s),
        known(diagnosis.cost_share.filter(|&share| share > 0.0), |share| {
            format!("{} of the time", percent(share))
        }),
    ])
}

/// Empty unless one of its suspects has been named before.
pub fn recurrence(diagnosis: &Diagnosis) -> String {
    let last = known(diagnosis.last_before, |time| format!(", last from {}", date_and_time(time)));
    when(
        diagnosis.times_before > 0,
        &format!("It has been named {} before{last}.", plural(diagnosis.times_before, "time")),
    )
}

fn unreachable(diagnosis: &Diagnosis, silence: Silence, peers: &[Name], stalls: u64) -> Sentences {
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
        (Silence::Unresolved, [_], _) => (
            format!(
                "{hosts} is unreachable: it does not answer when its neighbours ask for its MAC address."
            ),
            format!(
                "ARP requests or neighbour solicitations for it are repeated, and the tap has seen nothing from {hosts} since."
            ),
            format!("Check that {hosts} is up, and {port}."),
        ),
        (Silence::PortDown, [_], _) => (
            format!("{hosts} is unreachable: its port is down."),
            "The host says so itself.".to_owned(),
            format!("Check the cable of {hosts}, its optics, and its switch port."),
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
            when(stalls > 0, &format!("{stalled}. ")) + "The tap has seen nothing from these workers since.",
            "Look for what they share: a switch, a power feed, or a job that was ended.".to_owned(),
        ),
    };
    Sentences { summary, evidence: vec![evidence], next_step }
}

fn congestion(
    diagnosis: &Diagnosis,
    senders: u64,
    [marks, cnps]: [u64; 2],
    packets: u64,
    usual_share: f64,
) -> Sentences {
    let (host, share) = (listed(&diagnosis.workers), marks.max(cnps) as f64 / packets as f64);
    let summary =
        format!("Congestion at {host}: traffic from {} converges on it.", plural(senders, "sender"));
    let signs = listed([counted(marks, "CE mark", ""), counted(cnps, "CNP", "")]);
    let evidence = vec![match packets {
        // A mirror of NAKs and CNPs shows no packets to set them against.
        0 => {
            format!("Its traffic drew {signs}, against {} at the usual receiver.", count(usual_share as u64))
        }
        _ => format!(
            "The {} packets to it drew {signs}. That is {}, against {} at the usual receiver.",
            count(packets),
            percent(share),
            percent(usual_share)
        ),
    }];
    let next_step = format!(
        "Spread or stagger what is sent to {host}. If its share is as planned, check the speed of its link, and the ECN \
         thresholds of its switch port."
    );
    Sentences { summary, evidence, next_step }
}

fn pause(diagnosis: &Diagnosis, pause: &Pause) -> Sentences {
    let (suspect, share) = (suspects(diagnosis), diagnosis.cost_share.unwrap_or(0.0));
    let who = if diagnosis.switch.is_some() { format!("What is plugged into {suspect}") } else { suspect };
    let how = if share >= 0.9 {
        "without a break: a pause storm".to_owned()
    } else {
        format!("{} of the time", percent(share))
    };
    let frames = when(pause.frames > 0, &format!(", in {}", plural(pause.frames, "pause frame")));
    let evidence = [
        format!(
            "Paused for {} of {}{frames}. Its link is up.",
            duration(pause.paused_s),
            duration(pause.judged_s)
        ),
        when(pause.followers > 0, &format!("{} pass the pauses on.", plural(pause.followers, "other port"))),
        when(pause.may_be_follower, "It may only pass on pauses that no tap shows."),
    ];
    Sentences {
        summary: format!("{who} holds its neighbour paused (PFC) {how}."),
        evidence: evidence.into_iter().filter(|it| !it.is_empty()).collect(),
        next_step: match pause.may_be_follower {
            true => "Read that switch's PFC counters, and follow the port that receives pauses until you reach a host.".to_owned(),
            false => "That NIC cannot empty its buffer: check its PCIe width and errors, the host's memory load, and its kernel log. \
                A PFC watchdog on its switch port contains a storm."
                .to_owned(),
        },
    }
}
