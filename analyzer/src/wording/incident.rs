//! An incident's sentences, and those of its evidence.

use rocemon_common::flow::Role;
use rocemon_common::wire::Syndrome;
use rocemon_engine::collect::verdict::{Detail, Evidence, PsnRange, Verdict};

use crate::model::{self, Cause, Kind, Name, Sentences, Side};
use crate::text::{duration, plural};

pub const RETRY_EXCEEDED: &str = "retry exceeded (IBV_WC_RETRY_EXC_ERR, status 12)";
pub const RNR_RETRY_EXCEEDED: &str = "RNR retry exceeded (IBV_WC_RNR_RETRY_EXC_ERR, status 13)";
pub const TIMEOUT_CAUSES: &str = "the last packet of a burst, its ACK or a NAK was lost; a long PFC pause";

pub fn status(verdict: &Verdict) -> Option<&'static str> {
    match (verdict.rule.kind, &verdict.detail) {
        _ if verdict.rule.ends_the_connection => Some("RNR_RETRY_EXC_ERR"),
        (Kind::FatalNak, &Detail::Nak(syndrome)) => Some(fatal_error(syndrome).0),
        _ => None,
    }
}

pub fn sentences(verdict: &Verdict, workers: &[Name; 2]) -> Sentences {
    let (mut summary, application_error, usual_causes) = by_kind(verdict, workers);
    summary += &match (verdict.sustained, verdict.rule.kind) {
        (Some(count), Kind::Rnr) => {
            format!(" The last {count} such waits have taken most of this flow's time.")
        }
        (Some(count), _) => format!(" Loss is sustained: {count} times on this flow without a pause."),
        (None, _) => String::new(),
    };
    if verdict.is_uncertain {
        summary += " rocemon itself missed something around then, so this verdict is uncertain.";
    }
    let evidence = verdict.evidence.iter().map(|(moment, it)| model::Evidence {
        time: moment.time,
        frame: moment.known_frame(),
        text: evidence(it),
    });
    let usual_causes = Some(usual_causes.to_owned());
    Sentences { summary, application_error, usual_causes, evidence: evidence.collect() }
}

/// The summary, the application's error and the usual causes.
fn by_kind(verdict: &Verdict, [from, to]: &[Name; 2]) -> (String, Option<String>, &'static str) {
    let psn = verdict.psn;
    let what = if verdict.harmed == Role::Response { "READ response" } else { "packet" };
    let packets = match verdict.missing {
        0 => format!("the {what} at PSN {psn}"),
        missing => format!("{} at PSN {psn}", plural(missing.into(), what)),
    };
    let time_lost = duration(verdict.time_lost.as_secs_f64());
    let cost = match verdict.retransmitted_packets {
        0 => String::new(),
        count => format!(" Recovery took {time_lost} and {}.", plural(count, "retransmitted packet")),
    };

    match verdict.rule.kind {
        Kind::Loss if verdict.rule.cause == Some(Cause::Trimmed) => (
            format!(
                "A switch between {from} and the tap trimmed {packets}, and {to} sent a NAK for it.{cost}"
            ),
            None,
            "a full queue on a switch that trims packets in place of dropping them",
        ),
        Kind::Loss if matches!(verdict.evidence[..], [(_, Evidence::StoppedInMessage(_))]) => (
            format!(
                "{from} stopped inside a message to {to} for at least {time_lost}, and then went on from PSN {psn}: the \
                 message's tail was lost between {from} and the tap, and its timer retransmitted it."
            ),
            None,
            "congestion on a class without PFC, a bad cable or optic",
        ),
        Kind::Loss => {
            let place = match verdict.rule.side {
                Some(Side::BeforeTap) => format!("between {from} and the tap"),
                Some(Side::AfterTap) => format!("between the tap and {to}"),
                None => format!("between {from} and {to}"),
            };
            let proof = match (verdict.naks, verdict.harmed) {
                (0, Role::Response) => "the READ was issued again",
                (0, Role::Request) => "the sender retransmitted it",
                _ => "the receiver sent a NAK for it",
            };
            let causes = "congestion on a class without PFC, a bad cable or optic, a full NIC buffer";
            (format!("The network lost {packets} {place}: {proof}.{cost}"), None, causes)
        }
        Kind::Reorder => {
            let harm = if cost.is_empty() { " Nothing was retransmitted." } else { &cost };
            let causes = "adaptive routing or packet spraying, a path change, a mirror with several queues";
            (
                format!("On the way from {from} to {to}, {packets} came late; none was lost.{harm}"),
                None,
                causes,
            )
        }
        Kind::CaptureLoss => (
            format!("The mirror missed {packets} from {from}; {to} did not. The network lost nothing here."),
            None,
            "an overloaded mirror port or collector, a tap on only one of several paths",
        ),
        Kind::Gap => (
            match verdict.id {
                0 => format!("A PSN gap at {psn} from {from} to {to} awaits evidence."),
                _ => format!(
                    "The tap did not see {packets} from {from} to {to}, and nothing shows whether the network or \
                     the mirror is to blame."
                ),
            },
            None,
            "UC traffic, which is never acknowledged; a tap that sees one direction; a capture that ends here",
        ),
        Kind::Timeout if verdict.rule.cause == Some(Cause::Spurious) => (
            format!(
                "{from} retransmitted from PSN {psn} though {to} had got it and answered. Its timer fired too soon.{cost}"
            ),
            None,
            "an ACK timeout or adaptive timer shorter than the path's round trip; deep queues or long pauses",
        ),
        Kind::Timeout => (
            format!(
                "{from} got no response from {to}, and after its timeout retransmitted from PSN {psn}.{cost}"
            ),
            Some(format!("none yet; {RETRY_EXCEEDED} if it repeats")),
            TIMEOUT_CAUSES,
        ),
        Kind::Stall if verdict.retransmissions == 0 => (
            format!(
                "{from} has waited {time_lost} for {to} to acknowledge PSN {psn}. Their connection has no ACK timeout, so it will never retransmit."
            ),
            None,
            "one lost packet or ACK, with the QP's timeout set to 0; a mirror that missed the ACK looks the same",
        ),
        Kind::Stall => {
            let (reason, causes) = reason_for_stall(verdict, to);
            let times = verdict.retransmissions;
            let summary = format!(
                "{from} has retransmitted PSN {psn} {times} times and {to} has not acknowledged it. {reason}"
            );
            (summary, Some(RETRY_EXCEEDED.to_owned()), causes)
        }
        Kind::Rnr if verdict.rule.ends_the_connection => (
            format!(
                "{to} had no receive buffer for PSN {psn}, and {from} has stopped retrying. The network is not at fault."
            ),
            Some(RNR_RETRY_EXCEEDED.to_owned()),
            "an rnr_retry below 7, with a receiver that posts its receives late",
        ),
        Kind::Rnr => (
            format!(
                "{to} had no receive buffer for PSN {psn} from {from}, which cost {time_lost}. The network is not at \
                 fault."
            ),
            Some(format!("{RNR_RETRY_EXCEEDED} if it lasts")),
            "the receiving application is slow or stuck, or posts too few receives; on a WRITE, a page fault (ODP)",
        ),
        Kind::FatalNak => {
            let syndrome =
                if let Detail::Nak(syndrome) = verdict.detail { syndrome } else { Syndrome::UNKNOWN };
            let (status, number, words, causes) = fatal_error(syndrome);
            let summary =
                format!("{to} refused PSN {psn} from {from} with \"{words}\", which ends the connection.");
            (summary, Some(format!("{words} (IBV_WC_{status}, status {number})")), causes)
        }
        Kind::Protocol if let Detail::PathMtus([own, peers]) = verdict.detail => (
            format!(
                "{from} counts a READ's PSNs with a path MTU of {own} and {to} with {peers}, so {to} waits for PSN \
                 {psn}, which {from} skips. Nothing was lost."
            ),
            Some(RETRY_EXCEEDED.to_owned()),
            "the two queue pairs were given different path MTUs",
        ),
        Kind::Protocol => {
            let fault = match verdict.evidence.first() {
                Some((_, Evidence::PsnReused(_))) => format!("used PSN {psn} twice"),
                _ => format!("broke the order of First, Middle and Last packets at PSN {psn}"),
            };
            let causes = "a fault in the sender's RDMA stack, or two senders using one QPN";
            (format!("{from} {fault}, sending to {to}."), None, causes)
        }
        Kind::ConnectTimeout => (
            format!(
                "{from} has asked {to}{} for a connection for {time_lost}, with no answer.",
                connect_details(verdict).0
            ),
            Some("unreachable (RDMA_CM_EVENT_UNREACHABLE)".to_owned()),
            "the server is down or has no RDMA on that address; a wrong route, VLAN, GID index or partition key",
        ),
        Kind::Hang => (
            match &verdict.detail {
                Detail::Hang(facts) => super::job::hang_summary(from, &time_lost, facts),
                _ => String::new(),
            },
            Some("none until the collective's own timeout, if it has one".to_owned()),
            super::job::HANG_CAUSES,
        ),
        Kind::PauseStorm => {
            let (sender, priority) = match verdict.detail {
                Detail::Pause { sender, priority } => (sender, priority),
                _ => Default::default(),
            };
            let what =
                priority.map_or("its whole link".to_owned(), |priority| format!("priority {priority}"));
            (
                format!(
                    "{sender} has held {what} paused for {time_lost}, and its traffic has stopped, last from {from} to {to}."
                ),
                Some(format!("{RETRY_EXCEEDED} if it lasts")),
                "a NIC that has stopped receiving, or a PFC deadlock; a PFC watchdog on the switch would end it",
            )
        }
        // Only a device shows these, and `device` has their words.
        Kind::PortDown | Kind::QpError | Kind::NicError => Default::default(),
        Kind::Rejected => {
            let (port, reason) = connect_details(verdict);
            (
                format!("The connection from {from} to {to}{port} was rejected: {reason}."),
                Some("connection refused (RDMA_CM_EVENT_REJECTED)".to_owned()),
                "the server is not listening yet, has been restarted, or turned the client down",
            )
        }
    }
}

/// The server's port as ` port 4420`, and why it refused.
fn connect_details(verdict: &Verdict) -> (String, &str) {
    let Detail::Connect { service_port, reject_reason } = &verdict.detail else { return Default::default() };
    (
        service_port.map(|port| format!(" port {port}")).unwrap_or_default(),
        reject_reason.as_deref().unwrap_or_default(),
    )
}

fn reason_for_stall(verdict: &Verdict, peer: &Name) -> (String, &'static str) {
    match (verdict.rule.cause, &verdict.detail) {
        (Some(Cause::Mtu), Detail::Payload(bytes)) => (
            format!("Only large packets ({bytes} bytes) go unacknowledged, which points at an MTU mismatch."),
            "a link MTU on the path that is below the connection's path MTU",
        ),
        (Some(Cause::PsnMismatch), Detail::Expected(psn)) => (
            format!(
                "{peer} is alive and expects PSN {psn}, so the two ends were set up with different starting PSNs."
            ),
            "a reconnect that reset only one end, or a mistake in the exchange of PSNs",
        ),
        (Some(Cause::Path), _) => (
            format!("{peer} still sends other traffic, so the path or this queue pair is bad, not the host."),
            "a dead link on this path, a queue pair destroyed or not ready, a wrong QPN or partition key",
        ),
        (Some(Cause::PeerSilent), _) => (
            format!("{peer} has sent nothing to anyone since, so the peer or its own link is gone."),
            "the peer crashed or hangs, or its link is down",
        ),
        _ => (
            format!(
                "This tap sees nothing from {peer}, so it cannot tell a dead peer from a bad path or a missing \
                 receive buffer."
            ),
            "a dead peer or path, a queue pair not ready, a wrong address, QPN or partition key",
        ),
    }
}

/// The completion status: its name, its number, its words and its usual causes.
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

fn evidence(evidence: &Evidence) -> String {
    let psns = |range: &PsnRange| match range.count() {
        1 => format!("PSN {}", range.start),
        _ => format!("PSNs {} to {}", range.start, range.end.minus(1)),
    };
    match evidence {
        Evidence::Gap(range) => format!("gap: {} skipped", psns(range)),
        Evidence::FurtherGap(range) => {
            format!("further gap at {}, filled by the same retransmission", psns(range))
        }
        Evidence::MissingFromRetransmission(range) => {
            format!("{} missing from the last retransmission", psns(range))
        }
        Evidence::LateArrival => "the missing packets came late".to_owned(),
        Evidence::Nak(psn, Syndrome::SEQUENCE_ERROR) => format!("NAK: the receiver expects PSN {psn}"),
        Evidence::Nak(psn, syndrome) if syndrome.is_rnr() => format!("RNR NAK: no buffer for PSN {psn}"),
        Evidence::Nak(psn, syndrome) => format!("NAK: {} at PSN {psn}", fatal_error(*syndrome).2),
        Evidence::Retransmission { from, silence, is_read } => {
            let action = if *is_read { "READ or atomic issued again at" } else { "retransmission from" };
            let pause = (silence.as_millis() > 0)
                .then(|| format!(" after {} of silence", duration(silence.as_secs_f64())));
            format!("{action} PSN {from}{}", pause.unwrap_or_default())
        }
        Evidence::ResponseRetransmitted(psn) => format!("the READ response is retransmitted from PSN {psn}"),
        Evidence::CaughtUp => "the retransmission has caught up".to_owned(),
        Evidence::Acknowledged(psn) => format!("by now the receiver has acknowledged PSN {psn}, with no NAK"),
        Evidence::TrafficWentOn => {
            "the traffic has gone on, and nobody asked for a retransmission".to_owned()
        }
        Evidence::NothingMore => "no ACK, NAK or retransmission has come".to_owned(),
        Evidence::OpcodeSequenceError(psn, opcode) => {
            format!("opcode {:#04x} at PSN {psn} cannot follow the packet before", opcode.get())
        }
        Evidence::PsnReused(psn) => format!("PSN {psn} comes again, on a packet that is no retransmission"),
        Evidence::Trimmed(psn) => format!("PSN {psn} is truncated, and has a DSCP of its own"),
        Evidence::AnsweredTwice(psn) => format!("PSN {psn} is answered a second time"),
        Evidence::StoppedInMessage(psn) => format!("the sender stops inside a message, before PSN {psn}"),
        Evidence::Cm(message, sender) => format!("{message} from {sender}"),
    }
}
