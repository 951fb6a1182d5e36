use std::fmt;

use super::safe;
use crate::model::{Address, Connection, Flow, Incident, Qpn};

/// `0x3e (62)`: logs print QPNs both ways.
pub fn qpn(qpn: Qpn) -> String {
    format!("{qpn:#x} ({qpn})")
}

/// `rank-3 (10.0.0.2)`, or the address alone when that is the worker's name. Safe for a terminal.
pub fn host(worker: &str, address: Address) -> String {
    // A device's counters do not show the other end's address.
    if address == Address::default() && !worker.is_empty() {
        return safe(worker).into_owned();
    }
    let address = address.to_string();
    if worker.is_empty() || worker == address { address } else { format!("{} ({address})", safe(worker)) }
}

/// A host with its own QPN, shown as `rank-3 (10.0.0.2) QP 0x4b (75)`.
#[derive(Clone, Copy, Debug)]
pub struct End<'a> {
    pub worker: &'a str,
    pub address: Address,
    pub qpn: Option<Qpn>,
}

impl<'a> End<'a> {
    /// The sender, then the receiver.
    pub fn of_flow(flow: &'a Flow) -> [Self; 2] {
        [
            Self { worker: &flow.worker, address: flow.src, qpn: flow.peer_qpn },
            Self { worker: &flow.peer_worker, address: flow.dst, qpn: Some(flow.qpn) },
        ]
    }

    /// The sender, then the receiver.
    pub fn of_incident(incident: &'a Incident) -> [Self; 2] {
        [
            Self { worker: &incident.worker, address: incident.src, qpn: incident.peer_qpn },
            Self { worker: &incident.peer_worker, address: incident.dst, qpn: incident.qpn },
        ]
    }

    /// The client, then the server. A set-up has no workers' names.
    pub fn of_connection(connection: &Connection) -> [Self; 2] {
        [
            Self { worker: "", address: connection.client, qpn: connection.client_qpn },
            Self { worker: "", address: connection.server, qpn: connection.server_qpn },
        ]
    }
}

impl fmt::Display for End<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&host(self.worker, self.address))?;
        self.qpn.map_or(Ok(()), |own| write!(f, " QP {}", qpn(own)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_qpn_stands_beside_the_host_that_owns_it() {
        let flow = Flow {
            src: "10.0.0.2".parse().unwrap(),
            dst: "10.0.0.1".parse().unwrap(),
            qpn: Qpn::new(62),
            peer_qpn: Some(Qpn::new(75)),
            worker: "rank-3".into(),
            peer_worker: "10.0.0.1".into(),
            ..Flow::default()
        };
        let shown = End::of_flow(&flow).map(|end| end.to_string());
        assert_eq!(shown, ["rank-3 (10.0.0.2) QP 0x4b (75)", "10.0.0.1 QP 0x3e (62)"]);
    }
}
