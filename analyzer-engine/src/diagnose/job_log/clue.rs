//! From a failure in a job's log to its connection, and to the incident and the diagnosis behind it.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use jiff::tz::Offset;

use super::hosts::Alias;
use super::time::LOGGING_DELAY_S;
use super::{Alignment, Cause, Conclusion, Failure, LogTime, Party, WcStatus};
use crate::model::{Address, Diagnosis, Incident, Kind, Name, Qpn, Severity, Snapshot, Timestamp};

/// A live diagnosis rests on the evidence of about this long.
const DIAGNOSIS_WINDOW: Duration = Duration::from_secs(90);

/// What to look for on the wire, given the failure in a job's log.
pub struct Clue {
    pub sought: Sought,
    /// What the wire shows of such a failure, if it shows anything.
    kinds: &'static [Kind],
    time: Option<LogTime>,
    /// How long a watchdog let pass before it wrote the line.
    waited: Duration,
    /// A log that names no zone is likely to be in UTC, or in this one.
    local_zone: Offset,
    aliases: HashSet<Alias>,
}

/// The connection that failed.
#[derive(Clone, Debug, PartialEq)]
pub enum Sought {
    /// The GID of one end, perhaps that of the other, and the QPN of either.
    ByGid { address: Address, peer: Option<Address>, qpn: Option<Qpn> },
    /// The log has no GID, and either of these may mean nothing on the wire.
    ByHost { name: Option<Name>, bootstrap_address: Option<Address>, qpn: Option<Qpn> },
    /// Any connection of the job.
    Any,
}

/// Whether something on the wire is the log's failure.
#[derive(Clone, Debug, PartialEq)]
pub enum Explanation {
    Fits {
        incident: Arc<Incident>,
        /// From the incident to the log's line.
        delay: Duration,
        /// How far ahead of UTC the log's clock must be, in minutes, if the log does not say.
        zone_minutes: Option<i32>,
        /// That is neither UTC nor the local zone. One incident in three of that day fits in some zone.
        is_zone_unlikely: bool,
        /// Another incident fits in another zone.
        has_rival: bool,
        /// The log names one of its ends.
        is_of_the_job: bool,
    },
    NeverOnTheWire,
    NoIncident,
    LogHasNoTime,
    AnotherTime,
}

impl Clue {
    /// `None` if nothing failed.
    pub fn of(log: &Conclusion, local_zone: Offset) -> Option<Self> {
        const ANY_FAILURE: &[Kind] = &[Kind::Stall, Kind::Rnr, Kind::FatalNak, Kind::QpError, Kind::PortDown];
        let clue = |sought, kinds, time, waited| {
            Some(Self { sought, kinds, time, waited, local_zone, aliases: log.aliases.clone() })
        };
        if let Some(hang) = log.hang.as_ref().filter(|_| log.hang_came_first) {
            let waited = Duration::try_from_secs_f64(hang.waited_s).unwrap_or_default();
            return clue(Sought::Any, ANY_FAILURE, hang.place.time, waited);
        }
        let failure = log.first.as_ref()?;
        let kinds: &[Kind] = match failure.cause {
            Cause::Status(WcStatus::RNR_RETRY_EXCEEDED) => &[Kind::Rnr],
            Cause::Status(status) if status.is_fatal_nak() => &[Kind::FatalNak],
            Cause::BadRequest => &[Kind::FatalNak],
            Cause::NoRoute => &[],
            Cause::ConnectFailed => &[Kind::ConnectTimeout, Kind::Rejected, Kind::PortDown],
            Cause::NicFatal => &[Kind::Stall, Kind::QpError, Kind::PortDown, Kind::NicError],
            cause if cause.is_silence() => &[Kind::Stall, Kind::QpError, Kind::PortDown],
            cause if cause.is_after_effect() => ANY_FAILURE,
            _ => &[],
        };
        clue(Sought::of(failure), kinds, failure.place.time, Duration::ZERO)
    }

    /// The names and the addresses that the log has for its hosts.
    pub fn hosts(&self) -> (Vec<&str>, Vec<Address>) {
        let (mut names, mut addresses) = (Vec::new(), Vec::new());
        for alias in &self.aliases {
            match alias {
                Alias::Name(name) => names.push(name.as_str()),
                Alias::Address(address) => addresses.push(*address),
                Alias::WriterOf(_) => {}
            }
        }
        names.sort_unstable();
        addresses.sort_unstable();
        (names, addresses)
    }

    /// Whether a monitor's diagnosis concerns the log's hosts, at the log's time.
    pub fn concerns(&self, diagnosis: &Diagnosis, snapshot: &Snapshot, incidents: &[Arc<Incident>]) -> bool {
        let (lately, end) = (snapshot.time.minus(DIAGNOSIS_WINDOW), diagnosis.ended.unwrap_or(snapshot.time));
        let open = diagnosis.began.unwrap_or(lately).min(lately)..=end;
        self.could_report(&open) && self.has_host_of(diagnosis, snapshot, incidents)
    }

    /// Whether the log's line could tell of a fault at some time in `span`.
    fn could_report(&self, span: &RangeInclusive<Timestamp>) -> bool {
        [Offset::UTC, self.local_zone].into_iter().any(|zone| {
            let since = |fault: Timestamp| self.time?.seconds_since_in(zone, fault);
            since(*span.start()).is_some_and(|seconds| seconds >= *LOGGING_DELAY_S.start())
                && since(span.end().plus(self.waited))
                    .is_some_and(|seconds| seconds <= *LOGGING_DELAY_S.end())
        })
    }

    fn has_host_of(&self, diagnosis: &Diagnosis, snapshot: &Snapshot, incidents: &[Arc<Incident>]) -> bool {
        let suspects = snapshot.workers.iter().filter(|worker| diagnosis.workers.contains(&worker.name));
        // A fault of a path names no host, so it is the job's if it hurt a connection of the job.
        let ports = &diagnosis.udp_source_ports;
        let is_on_path = |incident: &&Arc<Incident>| {
            (diagnosis.workers.is_empty() && ports.is_empty()
                || incident.udp_source_port.is_some_and(|port| ports.contains(&port)))
                && incident.severity > Severity::Info
                && self.could_report(&(incident.time..=incident.time))
        };
        diagnosis.workers.iter().any(|name| self.has_host(name, &[]))
            || suspects.into_iter().any(|worker| self.has_host(&worker.name, &worker.addresses))
            || incidents.iter().filter(is_on_path).any(|incident| self.has_end_of(incident))
    }

    fn has_host(&self, name: &str, addresses: &[Address]) -> bool {
        let by_name = name.parse().map_or_else(|_| Alias::name(name), Alias::Address);
        addresses.iter().copied().map(Alias::Address).chain([by_name]).any(|it| self.aliases.contains(&it))
    }

    fn has_end_of(&self, incident: &Incident) -> bool {
        self.has_host(&incident.worker, &[incident.src])
            || self.has_host(&incident.peer_worker, &[incident.dst])
    }

    fn could_explain(&self, incident: &Incident) -> bool {
        self.kinds.contains(&incident.kind) && incident.severity > Severity::Info
    }

    /// The time zone in which the log's line could report this incident.
    pub fn fit(&self, incident: &Incident) -> Option<Alignment> {
        self.time.filter(|_| self.could_explain(incident))?.align_with(incident.time.plus(self.waited))
    }

    /// Of incidents that fit equally well, the first is taken.
    pub fn explain<'a>(&self, all: impl Iterator<Item = &'a Arc<Incident>>) -> Explanation {
        let candidates = Vec::from_iter(all.filter(|incident| self.could_explain(incident)));
        let fits = candidates.iter().filter_map(|&incident| Some((incident, self.fit(incident)?)));
        let is_unlikely = |fit: &Alignment| ![0, self.local_zone.seconds() / 60].contains(&fit.zone_minutes);
        let is_of_the_job = |incident| self.sought != Sought::Any || self.has_end_of(incident);
        match fits.clone().min_by_key(|(incident, fit)| (!is_of_the_job(incident), is_unlikely(fit))) {
            Some((incident, fit)) => Explanation::Fits {
                incident: incident.clone(),
                delay: Duration::from_secs(fit.delay_s.max(0) as u64) + self.waited,
                zone_minutes: self.time.filter(|time| !time.has_zone()).map(|_| fit.zone_minutes),
                is_zone_unlikely: is_unlikely(&fit),
                has_rival: fits.into_iter().any(|(_, other)| other.zone_minutes != fit.zone_minutes),
                is_of_the_job: is_of_the_job(incident),
            },
            None if self.kinds.is_empty() => Explanation::NeverOnTheWire,
            None if candidates.is_empty() => Explanation::NoIncident,
            None if self.time.is_none() => Explanation::LogHasNoTime,
            None => Explanation::AnotherTime,
        }
    }
}

impl Sought {
    fn of(Failure { reporter, peer, .. }: &Failure) -> Self {
        // The peer's QPN is in every packet sent to it, while the reporter's shows only in responses.
        let qpn = peer.qpn.or(reporter.qpn);
        let by_host = |Party { host, bootstrap_address, .. }: &Party| {
            (host.is_some() || bootstrap_address.is_some()).then(|| Self::ByHost {
                name: host.clone(),
                bootstrap_address: *bootstrap_address,
                qpn,
            })
        };
        match (reporter.address, peer.address) {
            (Some(address), peer) => Self::ByGid { address, peer, qpn },
            (None, Some(address)) => Self::ByGid { address, peer: None, qpn },
            (None, None) => by_host(peer).or_else(|| by_host(reporter)).unwrap_or(Self::Any),
        }
    }
}
