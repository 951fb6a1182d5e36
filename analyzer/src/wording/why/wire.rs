//! What the wire showed, in a line, and the notes on what it may lack.

use rocemon_engine::diagnose::job_log::Explanation;

use super::{moment, port};
use crate::text::{self, joined, known, plural, when};
use crate::why::{Found, Host, Note, Report, Subject};

const OWN_QPN: &str = "a sender's own QPN shows only in the responses it gets";

pub fn headline(Report { subject, found, ports, explanation, .. }: &Report) -> String {
    let of_connections = match port::headline(ports) {
        Some(of_ports) if found.in_window == 0 => of_ports,
        Some(of_ports) => format!("{} {of_ports}", connections(subject, found)),
        None if found.is_of_devices_only => format!(
            "Nothing is known of {}: the monitor watches only the ports and QPs of its own host.",
            name_of(subject)
        ),
        None => connections(subject, found),
    };
    joined(" ", [of_connections, known(explanation.as_ref(), explained)])
}

fn name_of(subject: &Subject) -> String {
    let host = subject.host.as_ref().map(|host| match subject.peer {
        Some(peer) => format!("{host} with {peer}"),
        None => host.to_string(),
    });
    match (host, subject.qpn.map(text::qpn)) {
        (Some(host), Some(qpn)) => format!("QP {qpn} to or from {host}"),
        (Some(host), None) => host,
        (None, Some(qpn)) => format!("QP {qpn}"),
        (None, None) => "any host".to_owned(),
    }
}

fn connections(subject: &Subject, found: &Found) -> String {
    let name = name_of(subject);
    let is_by_qpn_alone = subject.host.is_none() && subject.qpn.is_some();
    let in_that_time = when(found.at_any_time > 0, " in that time");
    let counted = match (found.in_window, found.troubled) {
        (0, _) if found.is_of_incidents_only => {
            return format!("No incident of {name} was logged{in_that_time}.");
        }
        (0, _) if found.at_any_time == 0 && is_by_qpn_alone => {
            return format!("Nothing is known of {name}; {OWN_QPN}. Add --host.");
        }
        (0, _) => return format!("No traffic of {name} was seen{in_that_time}."),
        (1, 0) => "1 connection, with no fault".to_owned(),
        (1, _) => "1 connection, which had trouble".to_owned(),
        (all, 0) => format!("{}, none with a fault", plural(all as u64, "connection")),
        (all, troubled) => format!("{}, {troubled} with trouble", plural(all as u64, "connection")),
    };
    match &subject.host {
        Some(_) if found.lacks_qpn => {
            let host = name_of(&Subject { qpn: None, ..subject.clone() });
            format!("Nothing is known of {name}; {OWN_QPN}. {host} had {counted}.")
        }
        None if subject.qpn.is_none() => format!("Found {counted}."),
        _ => format!("Found for {name}: {counted}."),
    }
}

fn explained(explanation: &Explanation) -> String {
    match explanation {
        Explanation::Fits { incident, delay, zone_minutes, is_zone_unlikely, has_rival, is_of_the_job } => {
            let zone = |ahead: i32| {
                let (sign, hours, minutes) =
                    (if ahead < 0 { '-' } else { '+' }, ahead.abs() / 60, ahead.abs() % 60);
                format!(" if its clock is UTC{}", when(ahead != 0, &format!("{sign}{hours:02}:{minutes:02}")))
            };
            let fit = format!(
                "The {} at {} fits the log{}: the line came {} later.",
                incident.kind,
                moment(incident.time),
                known(*zone_minutes, zone),
                text::whole_seconds(delay.as_secs()),
            );
            let doubts = [
                when(
                    *is_zone_unlikely,
                    "That is not this host's zone, and unless it is the job's, the fit is chance.",
                ),
                when(*has_rival, "In another zone, another fits."),
                when(!is_of_the_job, "The log names neither of its hosts, so it may be another job's."),
            ];
            joined(" ", [fit].into_iter().chain(doubts))
        }
        Explanation::NeverOnTheWire => "An error of this kind does not show on the wire.".to_owned(),
        Explanation::NoIncident => {
            "Nothing seen there explains the log's failure, so it may lie outside what was watched."
                .to_owned()
        }
        Explanation::LogHasNoTime => {
            "The log has no time, so nothing shows whether this is the same run.".to_owned()
        }
        Explanation::AnotherTime => {
            "None of it fits the log's time, so it may belong to another run.".to_owned()
        }
    }
}

/// Empty if there is nothing to say.
pub fn note(note: &Note, subject: &Subject) -> String {
    match note {
        Note::IncidentsForgotten(count) => format!(
            "The process no longer holds {}, the oldest and least severe; its --events file has them all.",
            plural(*count, "incident")
        ),
        Note::OnlyLastIncidents(count) => {
            format!("Only the last {count} incidents were kept; --until reaches earlier ones.")
        }
        Note::FlowsNotSearched(count) => {
            format!("{} with no trouble were not searched.", plural(*count, "flow"))
        }
        Note::LinesSkipped { path, lines, first } => format!(
            "Skipped {} of {} with no incident, the first being line {first}.",
            plural(*lines, "line"),
            path.display()
        ),
        Note::EventsAreAsRaised => {
            "An events file has each incident as it was raised, so a silent peer may have been heard since."
                .to_owned()
        }
        Note::EventsHoldOnlyIncidents => {
            "An events file holds only incidents, so healthy connections do not show.".to_owned()
        }
        Note::StoreHoldsOnlyIncidents => {
            "This is from the store alone, so healthy connections do not show.".to_owned()
        }
        Note::StoreUnread(why) => format!("Earlier faults may be missing: {why}."),
        Note::Earlier { incidents, kind, time } => format!(
            "{} came before --since, the latest ({}) at {}.",
            plural(*incidents as u64, "incident"),
            kind.label(),
            moment(*time)
        ),
        Note::SubjectUnknown => not_found(subject).unwrap_or_default(),
        Note::NothingBefore(started) => format!("Nothing is known from before {}.", moment(*started)),
        Note::OtherDiagnoses(count) => format!(
            "Left out: {count} of the monitor's diagnoses, which nothing ties to the log's hosts and time. \
             `rocemon why` with no file shows them."
        ),
        Note::OfCapture(text) => text.clone(),
    }
}

/// Why a host that the user is sure of may be unknown here.
fn not_found(subject: &Subject) -> Option<String> {
    let hint = match subject.host.as_ref()? {
        Host::Address(_) if subject.peer.is_none() => {
            "The `peer` in an NCCL error is a TCP bootstrap address, often on another network. If this is one, \
             give the line's remoteGid instead, or the whole log: rocemon why job.log"
        }
        Host::AnyOf(_) => {
            "The log has no GID, and a bootstrap address is often on another network. Give the host's RoCE \
             address with --host, or name the hosts with --workers."
        }
        Host::Label(..) => "Labels come from the file given to --workers.",
        _ => return None,
    };
    Some(hint.to_owned())
}
