//! What this host's files say about its RDMA devices and interfaces, and the commands that judge it.

mod addresses;
pub mod azure;
pub mod check;
mod counter_files;
pub mod counters;
mod defaults;
pub mod doctor;
mod ethtool;
pub mod in_use;
pub mod interrupt;
pub mod net;
pub mod nic_statistics;
pub mod perftest;
mod port_reader;
mod queue_pairs;
pub mod rdma;
mod routes;
mod sniffer;
mod tree;
pub mod watch;

use serde::Serialize;

pub use port_reader::PortReader;
pub use queue_pairs::QueuePairReader;
pub use sniffer::Sniffer;
pub use tree::Tree;

#[derive(Debug, Default, Serialize)]
pub struct Host {
    pub devices: Vec<rdma::Device>,
    pub interfaces: Vec<net::Interface>,
    /// Present when the host has Azure's KVP pool or SharedConfig.
    pub azure: Option<azure::Azure>,
    /// Files that should have been readable and were not.
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub tree: Tree,
}

impl Host {
    /// Never fails: what cannot be read is left out, with a warning.
    pub fn read(tree: &Tree) -> Self {
        let mut warnings = Vec::new();
        let devices = rdma::read(tree, &mut warnings);
        let interfaces = net::read(tree, &devices, &mut warnings);
        let azure = azure::read(tree, &interfaces, &mut warnings);
        Self { devices, interfaces, azure, warnings, tree: tree.clone() }
    }

    pub fn ports(&self) -> impl Iterator<Item = &rdma::Port> {
        self.devices.iter().flat_map(|device| &device.ports)
    }

    pub fn interface(&self, name: &str) -> Option<&net::Interface> {
        self.interfaces.iter().find(|interface| interface.name == name)
    }
}

/// A name as one word of a shell command that the user may paste.
fn shell_word(name: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(name).unwrap_or_default().into_owned()
}
