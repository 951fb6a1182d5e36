//! What the engine asks of whoever names workers.

use crate::model::{Address, Identity, Mac, Name, Qpn};

pub trait Names {
    /// The worker that sends this flow.
    fn sender(&self, flow: &FlowEnds) -> Identity;

    /// The worker that receives it.
    fn receiver(&self, flow: &FlowEnds) -> Identity;

    /// The switch or host that has this MAC, if the user has named it.
    fn name_of_mac(&self, mac: Mac) -> Option<Name>;

    /// The switch whose sFlow agent has this address, if the user has named it.
    fn name_of_switch(&self, agent: Address) -> Option<Name>;
}

/// What a name may depend on.
#[derive(Clone, Copy, Debug)]
pub struct FlowEnds {
    pub src: Address,
    pub dst: Address,
    pub qpn: Qpn,
    /// The QPN on `src`, once the flow is paired.
    pub peer_qpn: Option<Qpn>,
    pub pkey: u16,
}

impl FlowEnds {
    /// For a name that depends on the address alone.
    pub fn of_host(address: Address) -> Self {
        Self { src: address, dst: address, qpn: Qpn::new(0), peer_qpn: None, pkey: 0xffff }
    }
}
