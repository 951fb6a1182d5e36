//! What hosts' own RDMA ports showed. Their counters name no connection, so ports are reported separately.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::Serialize;

use super::history::Logged;
use super::{History, Host, Subject};
use crate::model::{
    Address, Device, Incident, IncidentDevice, Name, PortName, Process, QueuePair, Timestamp,
};
use crate::text::{self, End};

#[derive(Default, Serialize)]
pub struct PortHistory {
    /// Given where the ports are those of several hosts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    pub device: Name,
    pub port: u32,
    /// As it is now. An events file does not say.
    #[serde(skip)]
    pub state: Option<Device>,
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
    pub(super) fn concerns_device(
        &self,
        incident: &Incident,
        device: &IncidentDevice,
        collector: Option<&str>,
    ) -> bool {
        let is_about_a_process =
            |host: &Host| device.processes.iter().any(|process| host.is_process(process));
        let has_qpn =
            |qpn| incident.peer_qpn.is_none() || [incident.qpn, incident.peer_qpn].contains(&Some(qpn));
        match &self.host {
            None => self.qpn.is_none_or(has_qpn),
            Some(host) => {
                self.names_port(&device.port_name(), &device.addresses)
                    || is_about_a_process(host)
                    || collector.is_some_and(|worker| {
                        host.is(&End { worker, address: Address::default(), qpn: None })
                    })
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
    // Every host has a `mlx5_0`, so a port is known by its collector and its address too.
    let mut ports = BTreeMap::<_, PortHistory>::new();
    if let Some(snapshot) = &history.snapshot {
        for row in &snapshot.devices {
            let name = row.port_name();
            let is_named = subject.names_port(&name, &row.addresses);
            let on_port = snapshot.queue_pairs.iter().filter(|qp| qp.is_on(&name));
            let queue_pairs =
                Vec::from_iter(on_port.filter(|qp| subject.concerns_queue_pair(qp, is_named)).cloned());
            if !queue_pairs.is_empty() || is_named && (subject.host.is_some() || subject.qpn.is_none()) {
                ports.insert(
                    (None, name),
                    PortHistory { state: Some(row.clone()), queue_pairs, ..PortHistory::default() },
                );
            }
        }
    }
    let is_by_qpn_alone = subject.host.is_none() && subject.qpn.is_some();
    for Logged { incident, collector } in
        history.incidents.iter().filter(|it| window.contains(&it.incident.time))
    {
        let Some(device) = &incident.device else { continue };
        let host = history.snapshot.is_none().then(|| (collector.clone(), device.addresses.first().copied()));
        let key = (host, device.port_name());
        if !is_by_qpn_alone || incident.peer_qpn.is_some() || ports.contains_key(&key) {
            ports.entry(key).or_default().incidents.push(incident.clone());
        }
    }
    let names = BTreeSet::from_iter(ports.keys().map(|(_, name)| name));
    let collectors = BTreeSet::from_iter(ports.keys().map(|(host, _)| host.as_ref().map(|(name, _)| name)));
    let are_hosts_several = collectors.len() > 1 || names.len() < ports.len();
    let mut ports = Vec::from_iter(ports.into_iter().map(|((host, PortName { device, port }), history)| {
        let host = host.filter(|_| are_hosts_several);
        let host =
            host.map(|(name, address)| text::host(&name.unwrap_or_default(), address.unwrap_or_default()));
        PortHistory { host, device, port, ..history }
    }));
    ports.sort_by_key(|port| std::cmp::Reverse(port.incidents.iter().map(|it| it.severity).max()));
    ports
}
