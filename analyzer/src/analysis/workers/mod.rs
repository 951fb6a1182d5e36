//! What a worker is: the rules that turn one end of a flow into a name.

use std::collections::BTreeMap;

use crate::model::{Address, Name, Qpn};

/// What the rules may look at.
#[derive(Clone, Copy, Debug)]
pub struct FlowEnds {
    pub src: Address,
    pub dst: Address,
    pub qpn: Qpn,
    /// The QPN on `src`, once the flow is paired.
    pub peer_qpn: Option<Qpn>,
    pub pkey: u16,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub name: Name,
    pub labels: BTreeMap<String, String>,
    pub switchml_id: Option<u8>,
}

#[derive(Clone, Debug, Default)]
pub enum WorkerRules {
    #[default]
    Address,
}

impl WorkerRules {
    /// The worker that sends this flow. An end that no rule names is named by its address.
    pub fn sender(&self, flow: &FlowEnds) -> Identity {
        Identity { name: flow.src.to_string().into(), ..Identity::default() }
    }

    /// The worker that receives it.
    pub fn receiver(&self, flow: &FlowEnds) -> Identity {
        Identity { name: flow.dst.to_string().into(), ..Identity::default() }
    }
}
