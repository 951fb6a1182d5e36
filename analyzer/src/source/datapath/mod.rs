//! The two places where frames are parsed and flows are stepped: the kernel's probe, and this process.

mod kernel;
mod kernel_replay;
mod privileges;
mod programs;
mod slot_cache;
#[cfg(test)]
mod tests;
mod userspace;

use anyhow::{Context, Result};
use ipnet::IpNet;
pub use kernel::{Probe, ProbeMode};
pub use kernel_replay::KernelReplay;
pub use privileges::require_privileges;
pub use programs::{Entry, Programs, told_kernel_lacks};
use rocemon_common::tap::{self, Rules, Subnet};
use rocemon_common::wire::{Address, Class, Link, Ports};
pub use slot_cache::FlowHint;
pub use userspace::Userspace;

use super::AnalysisOptions;
use crate::model::Timestamp;
use rocemon_engine::collect::table::FlowTable;

/// A captured frame, with the time and the number that replay has given it.
#[derive(Clone, Copy)]
pub struct Numbered<'a> {
    pub data: &'a [u8],
    pub link: Link,
    pub interface: u32,
    pub time: Timestamp,
    pub number: u64,
}

/// A flow table that replay can feed.
pub trait ReplayTable {
    fn table(&mut self) -> &mut dyn FlowTable;

    /// True if the frame held a set-up message, which the analysis should take before the next.
    fn feed(&mut self, frame: &Numbered<'_>) -> Result<bool>;

    /// Takes an Ethernet frame only if the fast path can, and says whether it has.
    fn feed_if_predicted(&mut self, _: &Numbered<'_>, _: FlowHint) -> bool {
        false
    }

    /// Gets ready for two frames that are to come. The later one is to be given again, as the sooner.
    fn prefetch(&self, _sooner: FlowHint, _later: FlowHint) {}

    /// How many UDP datagrams that are not RoCE it has had, if it can tell cheaply.
    fn other_datagrams(&self) -> Option<u64> {
        None
    }

    /// Counts a frame that is not fed.
    fn skip(&mut self, class: Class);
}

pub fn rules(options: &AnalysisOptions) -> Result<Rules> {
    let filter = &options.filter;
    let subnet = |net: &IpNet| {
        let bits = u32::from(net.max_prefix_len() - net.prefix_len());
        let mask = u128::MAX.checked_shl(bits).unwrap_or(0);
        Subnet { network: net.network().into(), mask: Address::from_octets(mask.to_be_bytes()) }
    };
    let hosts: Vec<Subnet> = filter.hosts.iter().map(subnet).collect();
    Ok(Rules {
        filter: tap::Filter::new(&hosts, &filter.qpns, &filter.vlans).with_context(|| {
            format!("a filter takes at most {} hosts, QPNs and VLANs each", tap::Filter::ENTRIES)
        })?,
        ports: Ports { roce: options.port, tcp_setup: options.setup_port },
        filtering: (hosts.len() + filter.qpns.len() + filter.vlans.len()) as u32,
        drop_session: options.drop_session.map_or(0, |id| u32::from(id) + 1),
        padding: 0,
    })
}

/// Keys the flow hash, so that nobody on the wire can aim collisions at it.
fn random_seed() -> [u64; 4] {
    use std::hash::{BuildHasher, RandomState};
    std::array::from_fn(|_| RandomState::new().hash_one(0) | 1)
}
