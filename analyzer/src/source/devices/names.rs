//! Names the ends of flows that are on this host by their processes.

use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{Address, Mac, Name, Process, Qpn};
use crate::names::{FlowEnds, Identity, Names, WorkerRules};

/// By the QP's own address and QPN: its peer's QPN, and its process.
pub type Owners = HashMap<(Address, Qpn), (Option<Qpn>, Arc<Process>)>;

pub struct ProcessNames {
    pub rules: WorkerRules,
    pub owners: Arc<Owners>,
}

impl ProcessNames {
    /// A name that the user gave stands.
    fn rename(&self, given: Identity, address: Address, own: Option<Qpn>, other: Option<Qpn>) -> Identity {
        let found = own.and_then(|qpn| self.owners.get(&(address, qpn)));
        // A QPN is used again, and the listing may be older than the flow.
        let found = found.filter(|(peer, _)| peer.is_none() || other.is_none() || *peer == other);
        match found.filter(|_| *given.name == address.to_string()) {
            Some((_, process)) => Identity { name: process.name(), labels: process.labels(), ..given },
            None => given,
        }
    }
}

impl Names for ProcessNames {
    fn sender(&self, flow: &FlowEnds) -> Identity {
        self.rename(self.rules.sender(flow), flow.src, flow.peer_qpn, Some(flow.qpn))
    }

    fn receiver(&self, flow: &FlowEnds) -> Identity {
        self.rename(self.rules.receiver(flow), flow.dst, Some(flow.qpn), flow.peer_qpn)
    }

    fn name_of_mac(&self, mac: Mac) -> Option<Name> {
        self.rules.name_of_mac(mac)
    }

    fn name_of_switch(&self, agent: Address) -> Option<Name> {
        self.rules.name_of_switch(agent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_local_end_of_the_same_connection_gets_the_name() {
        let [here, there]: [Address; 2] = ["10.0.0.2", "10.0.0.1"].map(|text| text.parse().unwrap());
        let process = Arc::new(Process { pid: Some(7), command: Some("train".into()), ..Process::default() });
        let owners = Arc::new(Owners::from_iter([((here, Qpn::new(17)), (Some(Qpn::new(18)), process))]));
        let names = |rules: &WorkerRules, qpn, peer_qpn| {
            let flow = FlowEnds {
                src: here,
                dst: there,
                qpn: Qpn::new(qpn),
                peer_qpn: Some(Qpn::new(peer_qpn)),
                pkey: 0,
            };
            let names = ProcessNames { rules: rules.clone(), owners: owners.clone() };
            format!("{} {}", names.sender(&flow).name, names.receiver(&flow).name)
        };
        assert_eq!(names(&WorkerRules::Address, 18, 17), "train[7] 10.0.0.1");
        assert_eq!(names(&WorkerRules::Address, 17, 18), "10.0.0.2 10.0.0.1");
        assert_eq!(names(&WorkerRules::Address, 19, 17), "10.0.0.2 10.0.0.1");
        assert_eq!(names(&WorkerRules::from_text("10.0.0.2 gpu-2").unwrap(), 18, 17), "gpu-2 10.0.0.1");
    }
}
