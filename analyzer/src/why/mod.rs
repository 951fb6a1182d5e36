//! `rocemon why`: what happened to one host or queue pair. `wording::why` puts the report into words.

mod events;
mod history;
mod ports;
mod report;
mod stored;

use std::str::FromStr;
use std::time::Duration;

pub use events::is_events_file;
pub use history::History;
pub use ports::PortHistory;
pub use report::{ConnectionHistory, Endpoint, Found, Note, Report};
use rocemon_engine::diagnose::job_log::{Clue, Sought, short_name};
use serde::{Deserialize, Serialize};

use crate::model::{Address, Diagnosis, Incident, Qpn, Snapshot, Timestamp, Worker};
use crate::text::{End, values};

pub struct Question {
    pub subject: Subject,
    pub since: Option<When>,
    pub until: Option<When>,
    /// The failure in a job's log that led to the question.
    pub clue: Option<Clue>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Subject {
    pub host: Option<Host>,
    /// The other end from `host`.
    pub peer: Option<Address>,
    /// The QPN of either end.
    pub qpn: Option<Qpn>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Host {
    Address(Address),
    Subnet(ipnet::IpNet),
    Worker(String),
    /// `job=4711`. It matches nothing until [`Subject::among`] has found its workers.
    Label(String, String),
    AnyOf(Vec<Host>),
}

#[derive(Clone, Copy, Debug)]
pub enum When {
    At(Timestamp),
    /// Before now, or in a capture before its end.
    Ago(Duration),
}

impl Subject {
    /// The connection that failed in a job's log.
    pub fn of_clue(clue: &Clue) -> Self {
        match clue.sought.clone() {
            Sought::ByGid { address, peer, qpn } => Self { host: Some(Host::Address(address)), peer, qpn },
            Sought::ByHost { name, bootstrap_address, qpn } => {
                let name = name.map(|name| Host::Worker(name.to_string()));
                let hosts = name.into_iter().chain(bootstrap_address.map(Host::Address)).collect();
                Self { host: Some(Host::AnyOf(hosts)), peer: None, qpn }
            }
            Sought::Any => Self::default(),
        }
    }

    /// Every host of a job's log, if it has any.
    pub fn of_hosts_in(clue: &Clue) -> Self {
        let (names, addresses) = clue.hosts();
        let names = names.into_iter().map(|name| Host::Worker(name.to_owned()));
        let hosts = Vec::from_iter(names.chain(addresses.into_iter().map(Host::Address)));
        Self { host: (!hosts.is_empty()).then_some(Host::AnyOf(hosts)), ..Self::default() }
    }

    /// With a host, all of that host's connections are of interest, in case the QPN is not found among them.
    fn concerns(&self, ends: [End<'_>; 2]) -> bool {
        let [a, b] = &ends;
        let is_peer = |end: &End<'_>| self.peer.is_none_or(|peer| end.address == peer);
        match (&self.host, self.qpn) {
            (Some(host), _) => host.is(a) && is_peer(b) || host.is(b) && is_peer(a),
            (None, Some(qpn)) => ends.iter().any(|end| end.qpn == Some(qpn)),
            (None, None) => true,
        }
    }

    /// `collector` is the host that logged it, if that is known.
    fn concerns_incident(&self, incident: &Incident, collector: Option<&str>) -> bool {
        match &incident.device {
            Some(device) => self.concerns_device(incident, device, collector),
            None => self.concerns(End::of_incident(incident)),
        }
    }

    fn label(&self) -> Option<(&String, &String)> {
        if let Some(Host::Label(key, value)) = &self.host { Some((key, value)) } else { None }
    }

    /// With the workers that have the label in place of the label.
    fn among(&self, workers: &[Worker]) -> Self {
        let Some((key, value)) = self.label() else { return self.clone() };
        let labelled = workers.iter().filter(|worker| worker.labels.get(key) == Some(value));
        // A worker's name may have a `=` in it too.
        let names = labelled.map(|worker| worker.name.to_string()).chain([format!("{key}={value}")]);
        Self { host: Some(Host::AnyOf(names.map(Host::Worker).collect())), ..self.clone() }
    }

    /// Takes out of a snapshot all that cannot be part of the report.
    pub fn narrow(&self, snapshot: &mut Snapshot) {
        if self.label().is_some() {
            return self.among(&snapshot.workers).narrow(snapshot);
        }
        snapshot.flows.retain(|flow| self.concerns(End::of_flow(flow)));
        snapshot.expired_flows.retain(|flow| self.concerns(End::of_flow(flow)));
        snapshot.incidents.retain(|incident| self.concerns_incident(incident, None));
        snapshot.pending.retain(|incident| self.concerns(End::of_incident(incident)));
        // A set-up has addresses but no names, so those come from the workers.
        let mut names = foldhash::HashMap::default();
        for worker in &snapshot.workers {
            let end = |address| End { worker: &worker.name, address, qpn: None };
            let is_asked = |address| self.host.as_ref().is_some_and(|host| host.is(&end(address)));
            names.extend(worker.addresses.iter().filter(|&&at| is_asked(at)).map(|&at| (at, &*worker.name)));
        }
        snapshot.connections.retain(|connection| {
            let named = |end: End<'_>| End {
                worker: names.get(&end.address).unwrap_or(&""),
                address: end.address,
                qpn: end.qpn,
            };
            self.concerns(End::of_connection(connection).map(named))
        });
        // A job's log may know a suspect only by its address.
        let suspects = foldhash::HashSet::from_iter(snapshot.diagnoses.iter().flat_map(|it| &it.workers));
        snapshot.workers.retain(|worker| suspects.contains(&worker.name));
        (snapshot.pairs, snapshot.history) = Default::default();
        (snapshot.timeline, snapshot.incident_traces) = Default::default();
    }
}

impl Host {
    /// A worker with no name is called by its address.
    pub fn is_worker(&self, worker: &str) -> bool {
        self.is(&End { worker, address: worker.parse().unwrap_or_default(), qpn: None })
    }

    pub fn is_suspect_of(&self, diagnosis: &Diagnosis) -> bool {
        if let Self::Label(key, value) = self {
            return diagnosis.label.as_ref().is_some_and(|label| (&label.name, &label.value) == (key, value));
        }
        diagnosis.workers.iter().any(|worker| self.is_worker(worker))
            || diagnosis.addresses.iter().any(|&address| self.is(&End { worker: "", address, qpn: None }))
    }

    pub fn is(&self, end: &End<'_>) -> bool {
        match self {
            Self::Address(address) => end.address == *address,
            Self::Subnet(subnet) => end.address.ip().is_some_and(|ip| subnet.contains(&ip)),
            Self::Worker(name) => {
                [end.worker, short_name(end.worker)].iter().any(|it| it.eq_ignore_ascii_case(name))
            }
            Self::Label(..) => false,
            Self::AnyOf(hosts) => hosts.iter().any(|host| host.is(end)),
        }
    }
}

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        // NCCL writes a peer as 10.0.0.2<41523>.
        let address = text.split('<').next().unwrap_or(text).parse().map(Self::Address);
        match address.or_else(|_| values::subnet(text).map(Self::Subnet)) {
            Ok(host) => Ok(host),
            Err(_) if (1..=255).contains(&text.len()) => Ok(match text.split_once('=') {
                Some((key, value)) => Self::Label(key.to_owned(), value.to_owned()),
                None => Self::Worker(text.to_owned()),
            }),
            Err(_) => Err("expected an address, a subnet, a worker's name or a label such as job=4711"),
        }
    }
}

impl std::fmt::Display for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::Subnet(subnet) => subnet.fmt(f),
            Self::Worker(name) => crate::text::safe(name).fmt(f),
            Self::Label(key, value) => crate::text::safe(&format!("{key}={value}")).fmt(f),
            Self::AnyOf(hosts) => match hosts.len() {
                ..=2 => crate::text::joined(" or ", hosts).fmt(f),
                _ => crate::text::listed_up_to(2, hosts).fmt(f),
            },
        }
    }
}

impl When {
    pub fn span(since: Option<Self>, until: Option<Self>, now: Timestamp) -> crate::store::Span {
        since.map_or(Timestamp(0), |it| it.seen_from(now))
            ..=until.map_or(Timestamp(u64::MAX), |it| it.seen_from(now))
    }

    fn seen_from(self, now: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::Ago(ago) => now.minus(ago),
        }
    }
}

impl FromStr for When {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ago = || values::duration(text.trim().trim_end_matches("ago")).ok().map(Self::Ago);
        text.parse().ok().map(Self::At).or_else(ago).ok_or(values::TIME_FORMS)
    }
}
