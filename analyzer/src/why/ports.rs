//! What this host's RDMA ports showed. Their counters name no connection, so ports are reported separately.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::Serialize;

use super::{History, Host, Subject, sentences};
use crate::model::{
    Address, Incident, IncidentDevice, Name, PortName, Process, QueuePair, Severity, Timestamp,
};
use crate::text::{self, End, known, listed, listed_up_to, plural, prefixed};
use crate::wording::device;

const MAX_QUEUE_PAIRS: usize = 5;

#[derive(Default, Serialize)]
pub struct PortHistory {
    pub device: Name,
    pub port: u32,
    pub sentences: Vec<String>,
    pub queue_pairs: Vec<QueuePair>,
    pub incidents: Vec<Arc<Incident>>,
}

impl Host {
    fn is_port(&self, port: &PortName, addresses: &[Address]) -> bool {
        let names = [port.device.to_string(), port.to_string()];
        let is_named = |worker: &String| self.is(&End { worker, address: Address::default(), qpn: None });
        names.iter().any(is_named)
            || addresses.iter().any(|&address| self.is(&End { worker: "", address, qpn: None }))
    }

    fn is_process(&self, process: &Process) -> bool {
        match self {
            Self::Worker(name) => process.command.as_ref() == Some(name) || *process.name() == **name,
            Self::Label(key, value) => process.labels().get(key) == Some(value),
            Self::AnyOf(hosts) => hosts.iter().any(|host| host.is_process(process)),
            Self::Address(_) | Self::Subnet(_) => false,
        }
    }
}

impl Subject {
    /// Either end of a job log's connection may be this host.
    fn names_port(&self, port: &PortName, addresses: &[Address]) -> bool {
        self.host.as_ref().is_none_or(|host| host.is_port(port, addresses))
            || self.peer.is_some_and(|peer| addresses.contains(&peer))
    }

    /// A counter may concern any QP of its port.
    pub(super) fn concerns_device(&self, incident: &Incident, device: &IncidentDevice) -> bool {
        let is_about_a_process =
            |host: &Host| device.processes.iter().any(|process| host.is_process(process));
        let has_qpn =
            |qpn| incident.peer_qpn.is_none() || [incident.qpn, incident.peer_qpn].contains(&Some(qpn));
        match &self.host {
            None => self.qpn.is_none_or(has_qpn),
            Some(host) => {
                self.names_port(&device.port_name(), &device.addresses)
                    || is_about_a_process(host)
                    || incident.peer_qpn.is_some() && self.concerns(End::of_incident(incident))
            }
        }
    }

    fn concerns_queue_pair(&self, qp: &QueuePair, is_port_named: bool) -> bool {
        let is_peer = |host: &Host| {
            qp.peer_address.is_some_and(|address| host.is(&End { worker: "", address, qpn: None }))
        };
        (is_port_named || self.host.as_ref().is_some_and(|host| host.is_process(&qp.owner) || is_peer(host)))
            && self.qpn.is_none_or(|qpn| qp.qpn == qpn || qp.peer_qpn == Some(qpn))
            && !qp.is_for_management()
    }
}

/// The ports that the subject names or uses, most troubled first.
pub fn histories(
    subject: &Subject,
    history: &History,
    window: &RangeInclusive<Timestamp>,
) -> Vec<PortHistory> {
    let mut ports = BTreeMap::<PortName, PortHistory>::new();
    if let Some(snapshot) = &history.snapshot {
        for row in &snapshot.devices {
            let name = row.port_name();
            let is_named = subject.names_port(&name, &row.addresses);
            let on_port = snapshot.queue_pairs.iter().filter(|qp| qp.is_on(&name));
            let queue_pairs =
                Vec::from_iter(on_port.filter(|qp| subject.concerns_queue_pair(qp, is_named)).cloned());
            if !queue_pairs.is_empty() || is_named && (subject.host.is_some() || subject.qpn.is_none()) {
                let (sent, received) = (device::rate(row.sent), device::rate(row.received));
                let sentences =
                    vec![format!("It is {}, sending {sent} and receiving {received}.", device::state(row))];
                ports.insert(name, PortHistory { sentences, queue_pairs, ..PortHistory::default() });
            }
        }
    }
    let is_by_qpn_alone = subject.host.is_none() && subject.qpn.is_some();
    for incident in history.incidents.iter().filter(|incident| window.contains(&incident.time)) {
        let Some(name) = incident.device.as_ref().map(|device| device.port_name()) else { continue };
        if !is_by_qpn_alone || incident.peer_qpn.is_some() || ports.contains_key(&name) {
            ports.entry(name).or_default().incidents.push(incident.clone());
        }
    }
    let mut ports = Vec::from_iter(ports.into_iter().map(|(name, port)| port.described(name)));
    ports.sort_by_key(|port| std::cmp::Reverse(port.incidents.iter().map(|it| it.severity).max()));
    ports
}

impl PortHistory {
    pub fn name(&self) -> PortName {
        PortName { device: self.device.clone(), port: self.port }
    }

    fn described(mut self, PortName { device, port }: PortName) -> Self {
        self.sentences.extend(self.queue_pairs.iter().take(MAX_QUEUE_PAIRS).map(|qp| {
            let peer = known(qp.peer_qpn, |qpn| format!(" to QP {}", text::qpn(qpn)));
            let peer = peer + &known(qp.peer_address, |address| format!(" on {address}"));
            let state = listed([qp.state.to_string(), device::progress(qp)]);
            format!("QP {} of {}{peer}: {state}.", text::qpn(qp.qpn), device::process(&qp.owner))
        }));
        let more = self.queue_pairs.len().saturating_sub(MAX_QUEUE_PAIRS) as u64;
        self.sentences.extend((more > 0).then(|| format!("It has {}.", plural(more, "more QP"))));
        self.sentences.extend(sentences::incidents(&self.incidents));
        self.sentences.push(match self.incidents.is_empty() {
            true => "It counted no fault in that time.".to_owned(),
            false => "Its counters cover all of its QPs, and name no peer.".to_owned(),
        });
        Self { device, port, ..self }
    }
}

/// `None` if there are no ports.
pub fn headline(ports: &[PortHistory]) -> Option<String> {
    let has_trouble = |port: &&PortHistory| port.incidents.iter().any(|it| it.severity > Severity::Info);
    let troubled = listed_up_to(3, ports.iter().filter(has_trouble).map(PortHistory::name));
    let found = match troubled.is_empty() {
        true => prefixed("No fault was counted on ", &listed_up_to(3, ports.iter().map(PortHistory::name))),
        false => format!("There was trouble on {troubled}"),
    };
    (!found.is_empty()).then(|| found + ".")
}
