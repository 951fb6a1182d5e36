//! What a job's logs say, in words.

use rocemon_engine::diagnose::job_log::{Cause, Conclusion, Failure, MAX_ROWS, Party, Suspect, WcStatus};
use serde::Serialize;

use super::hang;
use super::party::{MAX_LISTED, own_name, party, place, subject};
use crate::text::{joined, known, plural, prefixed, when};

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
    let still_down = log.ports_down.iter().find(|port| port.up_again.is_none());
    match (&log.hang, &log.first, &log.suspect) {
        (Some(hang), ..) if log.hang_came_first => hang::headline(hang),
        _ if log.errors == 0 && still_down.is_some() => {
            let host = still_down.and_then(|port| port.host.as_ref());
            (
                format!("A port went down{}, and did not come back.", known(host, |it| format!(" on {it}"))),
                String::new(),
            )
        }
        (_, Some(first), _) if log.errors == 0 => (
            "These logs hold only after-effects; the first error is not among them.".to_owned(),
            format!(
                "A flush, a closed socket or an abort follows a failure elsewhere. Add the {}, or look there for a \
                 crash or a kill.",
                own_name(&first.peer)
                    .map_or("logs of the other hosts".to_owned(), |peer| format!("log of {peer}"))
            ),
        ),
        (_, Some(first), Some(suspect)) if first.cause.is_silence() => suspect_headline(suspect, log),
        (_, Some(first), _) => error_headline(first, log),
        _ if log.warning.is_some() || !log.ports_down.is_empty() => (
            "These logs hold a warning, and nothing shows whether the job outlived it.".to_owned(),
            String::new(),
        ),
        _ => ("No failure is among the lines that were recognised in these logs.".to_owned(), String::new()),
    }
}

fn suspect_headline(suspect: &Suspect, log: &Conclusion) -> (String, String) {
    const UNJOINED: &str =
        "The logs know some hosts only by name and others only by address; --workers joins the two.";
    match suspect {
        Suspect::Host { host, pairs, of, is_alive, unless: None } => (
            format!("Look at {}: it is in {pairs} of the {of} pairs of hosts that failed.", party(host)),
            match is_alive {
                true => "It logged errors too, so it was running: check its NIC, cable and switch port."
                    .to_owned(),
                false if log.has_unjoined_hosts => {
                    format!("The other errors may be its own, or effects. {UNJOINED}")
                }
                false => "These logs have no error from it: it may have crashed or hung, or lost its link."
                    .to_owned(),
            },
        ),
        Suspect::Host { host, pairs, unless: Some(other), .. } => (
            format!("Look at {}, or else at {}.", party(host), party(other)),
            format!(
                "{} is in all {pairs} pairs of hosts that failed, but it failed first, and the others may have \
                 failed only because it then exited.",
                subject(host)
            ),
        ),
        Suspect::PortDown(host) => {
            (format!("Look at {}: its port was down when the first error came.", party(host)), String::new())
        }
        Suspect::Pair { reporter, peer, cause, later_pairs } => (
            silence(reporter, peer, *cause),
            "The logs cannot tell whether one of the two is at fault, or the path between them.".to_owned()
                + &when(*later_pairs > 0, " The errors of other hosts may only follow from this one's exit."),
        ),
        Suspect::Scattered { pairs } if log.has_unjoined_hosts => (
            format!(
                "{pairs} pairs of hosts failed, and the logs do not show whether they have a host in common."
            ),
            UNJOINED.to_owned(),
        ),
        Suspect::Scattered { pairs } => (
            format!("{pairs} pairs of hosts failed, and no one host explains them."),
            "Look at what they share: a switch, or a setting such as the GID index, traffic class or MTU."
                .to_owned(),
        ),
    }
}

fn silence(reporter: &Party, peer: &Party, cause: Cause) -> String {
    let verb = match cause {
        Cause::ConnectFailed => "could not connect to",
        Cause::ConnectionLost => "lost its connection to",
        Cause::Timeout => "timed out waiting for",
        _ => "got no response from",
    };
    format!(
        "{} {verb} {}.",
        subject(reporter),
        own_name(peer).as_deref().unwrap_or("its peer, which the log does not name")
    )
}

fn error_headline(first: &Failure, log: &Conclusion) -> (String, String) {
    let (who, others) = (subject(&first.reporter), log.hosts_with_first_cause.saturating_sub(1));
    let rank = first
        .reporter
        .ranks
        .first()
        .filter(|_| first.reporter.host.is_some() && first.reporter.ranks.len() == 1);
    let rank = known(rank, |rank| format!(" (rank {rank})"));
    let headline = match first.cause {
        Cause::NoRoute if own_name(&first.peer).is_none() => format!("{who} found no route to its peer."),
        cause if cause.is_silence() => silence(&first.reporter, &first.peer, cause),
        Cause::OutOfMemory => format!("{who}{rank} ran out of memory."),
        Cause::MemoryRegistration => format!("{who}{rank} could not register memory."),
        Cause::NicFatal => format!("{who} had a fatal error in its NIC."),
        Cause::Crash => format!("{who}{rank} crashed."),
        other => format!("{who} failed with {}.", cause(other)),
    };
    let alike = format!(
        "{} logged the same, so the cause may be something that they share.",
        plural(others as u64, "other host")
    );
    let is_shared = others > 0 && (first.cause.is_local() || own_name(&first.peer).is_none());
    (headline, joined(" ", [meaning(first.cause).to_owned(), when(is_shared, &alike)]))
}

fn details(log: &Conclusion) -> Vec<String> {
    let mut sentences = Vec::new();
    // Every rank aborts after a hang.
    if let Some(first) = log.first.as_ref().filter(|it| !log.hang_came_first || it.cause != Cause::Aborted) {
        let label = match log.errors {
            0 => "First after-effect",
            _ if log.hang_came_first => "After the hang",
            _ => "First error",
        };
        let text = known(first.text.as_ref(), |text| format!(": {}", text.trim_end_matches('.')));
        sentences.push(format!("{label}: {}, {}{text}.", cause(first.cause), place(&first.place)));
        sentences.push(format!("Logged by: {}.", party(&first.reporter)));
        sentences.extend(own_name(&first.peer).map(|_| format!("Its peer: {}.", party(&first.peer))));
        let is_unordered = log.errors > 1 && !log.is_first_certain;
        sentences.push(when(is_unordered, "The logs do not prove that it came before the other errors."));
        if log.errors > 0 && log.errors + log.after_effects > 1 {
            let after = when(log.after_effects > 0, &plural(log.after_effects, "after-effect"));
            let after = prefixed(", and ", &after)
                + &when(log.after_effects > 0, " (flushes, closed sockets and aborts)");
            sentences.push(format!("In all: {}{after}.", plural(log.errors, "error")));
        }
        let besides = log.suspect.as_ref().filter(|_| !first.cause.is_silence());
        sentences.extend(besides.map(|suspect| {
            format!(
                "Nothing shows that the other errors follow from it. By them alone: {}",
                suspect_headline(suspect, log).0
            )
        }));
    }
    sentences.extend(log.ports_down.iter().take(MAX_LISTED).map(|port| {
        let which = joined(" ", port.host.iter().chain(&port.device));
        let again = known(port.up_again.as_ref(), |up| format!(", and came back {}", place(up)));
        format!("Port down: {}{again}.", joined(", ", [which, place(&port.down)]))
    }));
    sentences.extend(log.hang.iter().flat_map(hang::details));
    sentences.extend(log.warning.iter().map(|warning| {
        let host = known(warning.host.as_ref(), |host| format!(" on {host}"));
        format!("Warning{host}, {}: {}", place(&warning.place), warning.text)
    }));
    sentences.extend(log.earlier_failure.iter().map(|earlier| {
        format!("This is the latest failure in the logs. An earlier one, {}, was left out.", place(earlier))
    }));
    sentences.push(when(
        log.was_restarted,
        "The job was started again after this, and that run logged no failure.",
    ));
    sentences.push(when(
        log.overflowed,
        &format!("Only the first {MAX_ROWS} distinct lines of a kind were weighed."),
    ));
    sentences
}

fn cause(cause: Cause) -> String {
    let words = match cause {
        Cause::Status(status) => {
            return match status.names() {
                Some((name, words)) => format!("{name} (status {}, {words})", status.0),
                None => format!("status {}", status.0),
            };
        }
        Cause::NoRoute => "no route to the peer's GID, in ibv_modify_qp",
        Cause::ConnectFailed => "a failed connect",
        Cause::Timeout => "a timeout",
        Cause::ConnectionLost => "a lost connection",
        Cause::OutOfMemory => "out of memory",
        Cause::MemoryRegistration => "a failed memory registration",
        Cause::NicFatal => "a fatal event of the NIC",
        Cause::BadRequest => "a peer's request that its NIC refused",
        Cause::GpuError => "an error of its GPU",
        Cause::CallFailed => "an error from its RDMA library",
        Cause::Crash => "a crash",
        Cause::PeerClosed => "the peer closed or reset the connection",
        Cause::Aborted => "an abort",
    };
    words.to_owned()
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
        Cause::Status(status) if status.is_local() => {
            "The error arose on that host itself. Look at its memory registration (GPUDirect, ACS, IOMMU)."
        }
        Cause::BadRequest => {
            "Look at its memory registration (GPUDirect, ACS, IOMMU), and at the MTUs of both ends."
        }
        Cause::MemoryRegistration => {
            "Look at its limit on locked memory (ulimit -l), and for GPU memory at its GPUDirect module."
        }
        Cause::NicFatal => "Look at its kernel log, and at the NIC's firmware and PCIe link.",
        Cause::OutOfMemory | Cause::Crash | Cause::GpuError | Cause::CallFailed => {
            "The error arose on that host itself, and its peers fail once it has exited."
        }
        _ if cause.is_silence() => {
            "The logs cannot tell whether one of the two is at fault, or the path between them."
        }
        _ => "",
    }
}
