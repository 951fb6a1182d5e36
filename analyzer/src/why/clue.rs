//! From a failure in a job's log to its connection, and to the incident behind it.

use std::sync::Arc;
use std::time::Duration;

use rocemon_engine::diagnose::job_log::{Alignment, Cause, Conclusion, Failure, LogTime, Party, WcStatus};

use super::sentences::moment;
use super::{Host, Subject};
use crate::model::{Incident, Kind, Severity};
use crate::text::{self, when};

/// What to look for on the wire, given the failure in a job's log.
#[derive(Clone, Copy)]
pub struct Clue {
    /// What the wire shows of such a failure, if it shows anything.
    kinds: &'static [Kind],
    time: Option<LogTime>,
    /// How long a watchdog let pass before it wrote the line.
    waited: Duration,
}

impl Clue {
    /// Also returns the hosts and the QP to look for. `None` if nothing failed.
    pub fn of(log: &Conclusion) -> Option<(Self, Subject)> {
        if let Some(hang) = log.hang.as_ref().filter(|_| log.hang_came_first) {
            let waited = Duration::try_from_secs_f64(hang.waited_s).unwrap_or_default();
            // Any connection of the job could have held it up.
            let kinds = &[Kind::Stall, Kind::Rnr, Kind::FatalNak];
            return Some((Self { kinds, time: hang.place.time, waited }, Subject::default()));
        }
        let failure = log.first.as_ref()?;
        let kinds: &[Kind] = match failure.cause {
            Cause::Status(WcStatus::RETRY_EXCEEDED) => &[Kind::Stall],
            Cause::Status(WcStatus::RNR_RETRY_EXCEEDED) => &[Kind::Rnr],
            Cause::Status(status) if status.is_fatal_nak() => &[Kind::FatalNak],
            cause if cause.is_after_effect() => &[Kind::Stall, Kind::Rnr, Kind::FatalNak],
            _ => &[],
        };
        Some((Self { kinds, time: failure.place.time, waited: Duration::ZERO }, subject_of(failure)))
    }

    fn could_explain(&self, incident: &Incident) -> bool {
        let is_of_its_kind = self.kinds.contains(&incident.kind)
            || matches!(incident.kind, Kind::QpError | Kind::PortDown) && self.kinds.contains(&Kind::Stall);
        is_of_its_kind && incident.severity > Severity::Info
    }

    /// The time zone in which the log's line could report this incident.
    pub(super) fn fit(&self, incident: &Incident) -> Option<Alignment> {
        self.time.filter(|_| self.could_explain(incident))?.align_with(incident.time.plus(self.waited))
    }

    /// Whether an incident among `all` is the log's failure. The best fit comes first.
    pub(super) fn judge<'a>(&self, all: impl Iterator<Item = &'a Arc<Incident>>) -> String {
        let candidates = Vec::from_iter(all.filter(|incident| self.could_explain(incident)));
        let mut fits = candidates.iter().filter_map(|incident| Some((incident, self.fit(incident)?)));
        if let Some((incident, Alignment { zone_minutes, delay_s })) = fits.next() {
            let (hours, minutes) = (zone_minutes.abs() / 60, zone_minutes.abs() % 60);
            let zone = format!("{}{hours:02}:{minutes:02}", if zone_minutes < 0 { '-' } else { '+' });
            let zone = format!(" if its clock is UTC{}", when(zone_minutes != 0, &zone));
            let delay = delay_s.max(0) as u64 + self.waited.as_secs();
            format!(
                "The {} at {} fits the log{}: the line came {} later.{}",
                incident.kind,
                moment(incident.time),
                when(!matches!(self.time, Some(LogTime::Utc(_))), &zone),
                text::whole_seconds(delay),
                when(
                    fits.any(|(_, other)| other.zone_minutes != zone_minutes),
                    " In another zone, another fits."
                ),
            )
        } else if self.kinds.is_empty() {
            "An error of this kind does not show on the wire.".to_owned()
        } else if candidates.is_empty() {
            "Nothing seen there explains the log's failure, so it may lie outside what was watched."
                .to_owned()
        } else if self.time.is_none() {
            "The log has no time, so nothing shows whether this is the same run.".to_owned()
        } else {
            "None of it fits the log's time, so it may belong to another run.".to_owned()
        }
    }
}

fn subject_of(Failure { reporter, peer, .. }: &Failure) -> Subject {
    let without_gid = |party: &Party| {
        let name = party.host.as_ref().map(|name| Host::Worker(name.to_string()));
        let hosts = Vec::from_iter(name.into_iter().chain(party.bootstrap_address.map(Host::Address)));
        (!hosts.is_empty()).then_some(Host::AnyOf(hosts))
    };
    let (host, other) = match (reporter.address, peer.address) {
        (Some(own), peer) => (Some(Host::Address(own)), peer),
        (None, Some(peer)) => (Some(Host::Address(peer)), None),
        (None, None) => (without_gid(peer).or_else(|| without_gid(reporter)), None),
    };
    // The peer's QPN is in every packet sent to it, while the reporter's shows only in responses.
    Subject { host, peer: other, qpn: peer.qpn.or(reporter.qpn) }
}
