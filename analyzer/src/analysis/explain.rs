//! Puts words to a verdict.

use rocemon_common::flow::Role;
use rocemon_common::wire::Syndrome;

use super::judge::{Clue, Verdict};
use crate::model::{Connection, Incident, Kind, Psn, Side};
use crate::text::{duration, plural};

const RETRY_EXCEEDED: &str = "retry exceeded (IBV_WC_RETRY_EXC_ERR, status 12)";

/// What the rest of the traffic says about a stall.
#[derive(Clone, Copy, Debug, Default)]
pub struct StallContext {
    /// Whether the peer has sent anything since the stall began. `None` if the tap never sees it send.
    pub peer_is_alive: Option<bool>,
    pub only_large_packets_fail: bool,
}

/// Fills in the incident's sentences. Its numbers and names are already there.
pub fn explain(incident: &mut Incident, verdict: &Verdict, stall: StallContext) {
    let (from, to, psn) = (&incident.worker, &incident.peer_worker, incident.psn);
    let what = if verdict.harmed == Role::Response { "READ response" } else { "packet" };
    let packets = match incident.missing {
        0 => format!("the {what} at PSN {psn}"),
        missing => format!("{} at PSN {psn}", plural(missing.into(), what)),
    };
    let cost = match incident.resent_packets {
        0 => String::new(),
        resent => {
            format!(
                " Recovery took {} and {}.",
                duration(incident.time_lost_s),
                plural(resent, "resent packet")
            )
        }
    };

    let (summary, error, causes) = match incident.kind {
        Kind::Loss => {
            let place = match incident.side {
                Some(Side::BeforeTap) => format!("between {from} and the tap"),
                Some(Side::AfterTap) => format!("between the tap and {to}"),
                None => format!("between {from} and {to}"),
            };
            let proof = match (incident.naks, verdict.harmed) {
                (0, Role::Response) => "the READ was issued again",
                (0, Role::Request) => "the sender went back for it",
                _ => "the receiver asked for it again",
            };
            let causes = "congestion on a class without PFC, a bad cable or optic, a full NIC buffer";
            (format!("The network lost {packets} {place}: {proof}.{cost}"), None, Some(causes))
        }
        Kind::Reorder => {
            let harm = if cost.is_empty() { " Nothing was resent." } else { &cost };
            let summary =
                format!("On the way from {from} to {to}, {packets} came late; none was lost.{harm}");
            (
                summary,
                None,
                Some("adaptive routing or packet spraying, a path change, a mirror with several queues"),
            )
        }
        Kind::CaptureLoss => {
            let summary = format!(
                "The mirror missed {packets} from {from}; {to} did not. The network lost nothing here."
            );
            (
                summary,
                None,
                Some("an overloaded mirror port or collector, a tap on only one of several paths"),
            )
        }
        Kind::Gap => {
            let summary = format!(
                "The tap did not see {packets} from {from} to {to}, and nothing shows whether the network or the mirror is to blame."
            );
            (
                summary,
                None,
                Some(
                    "UC traffic, which is never acknowledged; a tap that sees one direction; a capture that ends here",
                ),
            )
        }
        Kind::Timeout => {
            let summary = format!(
                "{from} got no answer from {to}, and after its timeout sent again from PSN {psn}.{cost}"
            );
            let causes = "the last packet of a burst, its ACK or a NAK was lost; a long PFC pause";
            (summary, Some(format!("none yet; {RETRY_EXCEEDED} if it repeats")), Some(causes))
        }
        Kind::Stall => {
            let (diagnosis, causes) = diagnose_stall(to, verdict, stall);
            let summary = format!(
                "{from} has gone back to PSN {psn} {} times and {to} does not take it. {diagnosis}",
                incident.rewinds
            );
            (summary, Some(RETRY_EXCEEDED.to_owned()), Some(causes))
        }
        Kind::Rnr => {
            let summary = format!(
                "{to} had no receive buffer for PSN {psn} from {from}, which cost {}. The network is not at fault.",
                duration(incident.time_lost_s)
            );
            let error = "RNR retry exceeded (IBV_WC_RNR_RETRY_EXC_ERR, status 13) if it lasts";
            (
                summary,
                Some(error.to_owned()),
                Some("the receiving application is slow or stuck, or posts too few receives"),
            )
        }
        Kind::FatalNak => {
            let (status, number, words, causes) = fatal_error(verdict.syndrome);
            incident.status = Some(status.to_owned());
            let summary =
                format!("{to} refused PSN {psn} from {from} with \"{words}\", which ends the connection.");
            (summary, Some(format!("{words} (IBV_WC_{status}, status {number})")), Some(causes))
        }
        Kind::Protocol | Kind::Rejected => {
            let breach = match verdict.clues.first() {
                Some((_, Clue::PsnUsedAgain(_))) => format!("used PSN {psn} twice"),
                _ => format!("broke the order of First, Middle and Last packets at PSN {psn}"),
            };
            let causes = "a fault in the sender's RDMA stack, or two senders using one QPN";
            (format!("{from} {breach}, sending to {to}."), None, Some(causes))
        }
    };
    let caveat = if incident.uncertain {
        " rocemon itself missed something around then, so this verdict is uncertain."
    } else {
        ""
    };
    (incident.summary, incident.application_error) = (summary + caveat, error);
    incident.usual_causes = causes.map(str::to_owned);
}

pub fn explain_rejection(incident: &mut Incident, connection: &Connection) {
    let port = connection.service_port.map(|port| format!(" port {port}")).unwrap_or_default();
    let reason = connection.reject_reason.as_deref().unwrap_or_default();
    incident.summary = format!(
        "The connection from {} to {}{port} was rejected: {reason}.",
        incident.worker, incident.peer_worker
    );
    incident.application_error = Some("connection refused (RDMA_CM_EVENT_REJECTED)".to_owned());
    incident.usual_causes =
        Some("the server is not listening yet, has been restarted, or turned the client down".to_owned());
}

fn diagnose_stall(peer: &str, verdict: &Verdict, stall: StallContext) -> (String, &'static str) {
    match stall.peer_is_alive {
        _ if stall.only_large_packets_fail => (
            format!(
                "Only large packets ({} bytes) go unanswered, which points at an MTU mismatch.",
                verdict.payload
            ),
            "a link MTU on the path that is below the connection's path MTU",
        ),
        Some(true) => (
            format!("{peer} still answers others, so the path or this queue pair is bad, not the host."),
            "a dead link on this path, a queue pair destroyed or not ready, a wrong QPN or partition key",
        ),
        Some(false) => (
            format!("{peer} has sent nothing to anyone since, so the peer or its own link is gone."),
            "the peer crashed or hangs, or its link is down",
        ),
        None => (
            format!(
                "This tap sees nothing from {peer}, so it cannot tell a dead peer from a bad path or a missing receive buffer."
            ),
            "a dead peer or path, a queue pair not ready, a wrong address, QPN or partition key",
        ),
    }
}

fn fatal_error(syndrome: Syndrome) -> (&'static str, u8, &'static str, &'static str) {
    match syndrome.0 {
        0x61 => (
            "REM_INV_REQ_ERR",
            9,
            "remote invalid request error",
            "a SEND larger than its buffer, a path MTU mismatch, an operation the queue pair does not allow",
        ),
        0x62 => (
            "REM_ACCESS_ERR",
            10,
            "remote access error",
            "a wrong or revoked rkey, an address outside the region, a region without that permission",
        ),
        0x63 => (
            "REM_OP_ERR",
            11,
            "remote operation error",
            "a fault on the responder, such as a bad receive buffer",
        ),
        _ => ("REM_INV_RD_REQ_ERR", 15, "remote invalid RD request", "an XRC domain violation"),
    }
}

pub fn describe(clue: Clue) -> String {
    let range = |start: Psn, end: Psn| match end.since(start) {
        1 => format!("PSN {start}"),
        _ => format!("PSNs {start} to {}", end.minus(1)),
    };
    match clue {
        Clue::Hole(span) => format!("hole: {} skipped", range(span.start, span.end)),
        Clue::AlsoRefilled(span) => {
            format!("further hole at {}, closed by the same rewind", range(span.start, span.end))
        }
        Clue::SkippedInRewind(span) => {
            format!("{} missing from the last rewind", range(span.start, span.end))
        }
        Clue::Filled => "the missing packets came late".to_owned(),
        Clue::Nak(psn, Syndrome::SEQUENCE_ERROR) => format!("NAK: the receiver wants PSN {psn}"),
        Clue::Nak(psn, syndrome) if syndrome.is_rnr() => format!("RNR NAK: no buffer for PSN {psn}"),
        Clue::Nak(psn, syndrome) => format!("NAK: {} at PSN {psn}", fatal_error(syndrome).2),
        Clue::Rewind { to, silence, is_read } => {
            let action = if is_read { "READ or atomic issued again at" } else { "rewind to" };
            let pause = (silence.as_millis() > 0)
                .then(|| format!(" after {} of silence", duration(silence.as_secs_f64())));
            format!("{action} PSN {to}{}", pause.unwrap_or_default())
        }
        Clue::AnswerResent(psn) => format!("the answer is sent again from PSN {psn}"),
        Clue::CaughtUp => "the resend has caught up".to_owned(),
        Clue::Acknowledged(psn) => format!("by now the receiver has acknowledged PSN {psn}, with no NAK"),
        Clue::SenderWentOn => "the traffic has gone on, and nobody asked for a resend".to_owned(),
        Clue::NothingMore => "no ACK, NAK or resend has come".to_owned(),
        Clue::OpcodeOutOfOrder(psn, opcode) => {
            format!("opcode {opcode:#04x} at PSN {psn} cannot follow the packet before")
        }
        Clue::PsnUsedAgain(psn) => format!("PSN {psn} is sent again on UC, which never resends"),
    }
}
