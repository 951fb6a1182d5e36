//! What a job's logs say, in words.

use rocemon_engine::diagnose::job_log::{
    Absence, Cause, Conclusion, Failure, Hang, MAX_ROWS, Party, Place, Suspect, WcStatus,
};
use serde::Serialize;

use crate::text::{self, joined, known, listed, listed_up_to, plural, prefixed, when};

const MAX_LISTED: usize = 8;

#[derive(Serialize)]
pub struct LogReport {
    #[serde(skip)]
    pub headline: String,
    pub sentences: Vec<String>,
    /// What a capture, an events file or a running monitor adds.
    pub wire: Option<String>,
    #[serde(flatten)]
    conclusion: Conclusion,
}

impl LogReport {
    pub fn new(conclusion: Conclusion) -> Self {
        let (headline, reasoning) = headline(&conclusion);
        let sentences =
            [reasoning].into_iter().chain(details(&conclusion)).filter(|it| !it.is_empty()).collect();
        Self { headline, sentences, wire: None, conclusion }
    }
}

/// The headline, and the reasoning behind it.
fn headline(log: &Conclusion) -> (String, String) {
    match (&log.hang, &log.first) {
        (Some(hang), _) if log.hang_came_first => hang_headline(hang),
        (_, Some(first)) if log.errors == 0 => (
            "These logs hold only after-effects; the first error is not among them.".to_owned(),
            format!(
                "A flush or a closed socket follows a failure elsewhere. Add the log of {}, or look there for a \
                 crash or a kill.",
                name(&first.peer)
            ),
        ),
        (_, Some(first)) => error_headline(first, log.suspect.as_ref()),
        _ if log.warning.is_some() || !log.ports_down.is_empty() => (
            "No failed connection and no watchdog timeout is in these logs, but a warning is.".to_owned(),
            String::new(),
        ),
        _ => ("No failure of NCCL, UCX or PyTorch's watchdog is in these logs.".to_owned(), String::new()),
    }
}

fn error_headline(first: &Failure, suspect: Option<&Suspect>) -> (String, String) {
    let (reporter, peer) = (name(&first.reporter), name(&first.peer));
    match suspect {
        Some(Suspect::Host { host, pairs, of, is_alive, unless: None }) => (
            format!("Look at {}: it is in {pairs} of the {of} pairs of hosts that failed.", party(host)),
            match is_alive {
                true => "It logged errors too, so it was running: check its NIC, cable and switch port.",
                false => "These logs have no error from it: it may have crashed or hung, or lost its link.",
            }
            .to_owned(),
        ),
        Some(Suspect::Host { host, pairs, unless: Some(other), .. }) => (
            format!("Look at {}, or else at {}.", party(host), party(other)),
            format!(
                "{} is in all {pairs} pairs of hosts that failed, but it failed first, and the others may have \
                 failed only because it then exited.",
                name(host)
            ),
        ),
        Some(Suspect::PortDown(host)) => {
            (format!("Look at {}: its port was down when the first error came.", party(host)), String::new())
        }
        Some(Suspect::Pair { later_pairs }) => (
            format!("{reporter} got no response from {peer}."),
            "The logs cannot tell whether one of the two is at fault, or the path between them.".to_owned()
                + &when(*later_pairs > 0, " The errors of other hosts may only follow from this one's exit."),
        ),
        Some(Suspect::Scattered { pairs }) => (
            format!("{pairs} pairs of hosts failed, and no one host explains them."),
            "Look at what they share: a switch, or a setting such as the GID index, traffic class or MTU."
                .to_owned(),
        ),
        None => (format!("{reporter} failed with {}.", cause(first.cause)), meaning(first.cause).to_owned()),
    }
}

fn hang_headline(hang: &Hang) -> (String, String) {
    let operation = collective(hang);
    let absent = |parties: &[Party]| {
        let rank =
            |party: &Party| ranks(&party.ranks) + &known(party.host.as_ref(), |host| format!(" on {host}"));
        listed_up_to(MAX_LISTED, parties.iter().map(rank))
    };
    match &hang.absence {
        Absence::Behind { ranks, enqueued } => (
            format!("Look at {}, which never joined {operation}.", absent(ranks)),
            format!(
                "The last collective enqueued there was {}, and none was pending: look at the program, not the \
                 network.",
                if *enqueued < 0 { "none".to_owned() } else { enqueued.to_string() }
            ),
        ),
        Absence::Silent { ranks } => (
            format!("Look at {}, which may never have joined {operation}.", absent(ranks)),
            "The other ranks logged a timeout, and nothing came from there. A log that is missing, or a rank that \
             was killed before it could write, looks the same."
                .to_owned(),
        ),
        Absence::Nobody => (
            format!("Every rank was waiting when {operation} timed out."),
            "The logs cannot tell a stuck network or GPU from ranks that called different collectives.".to_owned(),
        ),
        Absence::Unknown { ranks } => (
            format!("The logs do not show which rank held up {operation}."),
            format!(
                "Give the logs of all {}ranks. A rank that logs a timeout was waiting, and is seldom the cause.",
                known(*ranks, |ranks| format!("{ranks} "))
            ),
        ),
    }
}

fn details(log: &Conclusion) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some(first) = &log.first {
        let label = if log.errors > 0 { "First error" } else { "First after-effect" };
        sentences.push(format!("{label}: {}, {}.", cause(first.cause), place(&first.place)));
        sentences.push(format!("Logged by: {}.", party(&first.reporter)));
        sentences.push(format!("Its peer: {}.", party(&first.peer)));
        let is_unordered = log.errors > 1 && !log.is_first_certain;
        sentences.push(when(is_unordered, "The logs do not prove that it came before the other errors."));
        if log.errors > 0 && log.errors + log.after_effects > 1 {
            let after = when(log.after_effects > 0, &plural(log.after_effects, "after-effect"));
            let after =
                prefixed(", and ", &after) + &when(log.after_effects > 0, " (flushes and closed sockets)");
            sentences.push(format!("In all: {}{after}.", plural(log.errors, "error")));
        }
    }
    sentences.extend(log.ports_down.iter().take(MAX_LISTED).map(|port| {
        let device = known(port.device.as_ref(), |device| format!(" {device}"));
        let again = known(port.up_again.as_ref(), |up| format!(", and came back {}", place(up)));
        format!("Port down: {}{device}, {}{again}.", port.host, place(&port.down))
    }));
    sentences.extend(log.hang.iter().map(|hang| {
        format!(
            "Watchdog: {} timed out {}, so the hang began {} before that. Waiting: {}.",
            collective(hang),
            place(&hang.place),
            text::whole_seconds(hang.waited_s as u64),
            ranks(&hang.waiting),
        )
    }));
    sentences.extend(log.warning.iter().map(|warning| {
        let host = known(warning.host.as_ref(), |host| format!(" on {host}"));
        format!("NCCL also warned{host}, {}: {}", place(&warning.place), warning.text)
    }));
    sentences.push(when(log.overflowed, &format!("Only the first {MAX_ROWS} distinct errors were weighed.")));
    sentences
}

fn cause(cause: Cause) -> String {
    match cause {
        Cause::Status(status) => match status.names() {
            Some((name, words)) => format!("{name} (status {}, {words})", status.0),
            None => format!("status {}", status.0),
        },
        Cause::NoRoute => "no route to the peer's GID, in ibv_modify_qp".to_owned(),
        Cause::PeerClosed => "the peer closed its socket".to_owned(),
    }
}

fn meaning(cause: Cause) -> &'static str {
    match cause {
        Cause::Status(WcStatus::RNR_RETRY_EXCEEDED) => {
            "The peer had no receive buffer for too long. That is its program's doing, not the network's."
        }
        Cause::Status(status) if status.is_fatal_nak() => {
            "The peer refused the request, so the network delivered it. Look at the peer's memory registration \
             (GPUDirect, ACS, IOMMU), its MTU, and whether it was exiting."
        }
        Cause::Status(WcStatus(1 | 2 | 4 | 6 | 8)) => {
            "The error arose on that host itself. Look at its memory registration (GPUDirect, ACS, IOMMU)."
        }
        _ if cause.is_silence() => "The peer did not respond, and the log does not say who it was.",
        _ => "",
    }
}

fn collective(hang: &Hang) -> String {
    format!("{}{}", hang.operation, when(hang.sequence >= 0, &format!(" {}", hang.sequence)))
}

fn place(place: &Place) -> String {
    format!("at {}:{}{}", place.file, place.line, known(place.time, |time| format!(" ({time})")))
}

fn name(party: &Party) -> String {
    let address = party.address.or(party.bootstrap_address).map(|address| address.to_string());
    let rank = || (!party.ranks.is_empty()).then(|| ranks(&party.ranks));
    let name = party.host.as_ref().map(|host| host.to_string()).or(address).or_else(rank);
    name.unwrap_or_else(|| "an unnamed host".to_owned())
}

/// `gpu-3 (rank 24, mlx5_0, GID 10.1.0.3)`.
fn party(party: &Party) -> String {
    let (name, has_host) = (name(party), party.host.is_some());
    let facts = listed([
        Some(ranks(&party.ranks)).filter(|ranks| *ranks != name).unwrap_or_default(),
        known(party.device.as_ref(), |device| device.to_string()),
        known(party.address, |gid| if has_host { format!("GID {gid}") } else { "a GID".to_owned() }),
        known(party.qpn, |qpn| format!("QP {}", text::qpn(qpn))),
        known(party.bootstrap_address, |address| match has_host || party.address.is_some() {
            true => format!("bootstrap address {address}"),
            false => "a bootstrap address".to_owned(),
        }),
    ]);
    name + &when(!facts.is_empty(), &format!(" ({facts})"))
}

/// `ranks 0-7, 16`, from sorted numbers.
fn ranks(ranks: &[u32]) -> String {
    let runs = ranks.chunk_by(|a, b| a.checked_add(1) == Some(*b));
    let runs = runs.map(|run| joined("-", run.iter().take(1).chain(run[1..].last())));
    prefixed(if ranks.len() == 1 { "rank " } else { "ranks " }, &listed_up_to(MAX_LISTED, runs))
}
