//! The ports that native XDP could harm: it restarts the queues of mlx5, ice and bnxt, and resets i40e.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use nix::ifaddrs::{InterfaceAddress, getifaddrs};

use super::Host;
use crate::source::live::Device;

/// A mirror port sends only LLDP and the like. This finds traffic that no address or device here shows: that of an
/// unnumbered link, or of a container's macvlan.
const MAX_FRAMES_SENT: u64 = 100_000;

impl Host {
    /// Those of `interfaces` that have an RDMA device or carry the host's own traffic, each with the reason.
    pub fn in_use(&self, interfaces: &[String]) -> Result<BTreeMap<String, String>> {
        let all = Device::all().context("cannot ask the kernel for its interfaces")?;
        let addresses = getifaddrs().context("cannot ask the kernel for its addresses")?;
        let addressed = BTreeSet::from_iter(addresses.filter_map(owner));
        let mut in_use = BTreeMap::new();
        for name in interfaces {
            let Some(device) = Device::named(name)? else { continue };
            if let Some(reason) = self.use_of(&device, &all, &addressed) {
                in_use.insert(device.name, format!("it {reason}, and XDP could restart it"));
            }
        }
        Ok(in_use)
    }

    fn use_of(&self, device: &Device, all: &[Device], addressed: &BTreeSet<String>) -> Option<String> {
        let has_rdma =
            |device: &Device| self.interface(&device.name).is_some_and(|it| it.rdma_device.is_some());
        // A bond passes XDP on to its ports.
        let mut members = all.iter().filter(|other| other.master == Some(device.index));
        let is_upper = |other: &&Device| {
            other.lower == Some(device.index)
                && other.index != device.index
                && other.lower_namespace.is_none()
                && other.kind != "veth"
        };
        if has_rdma(device) || members.any(has_rdma) {
            Some("has an RDMA device".to_owned())
        } else if addressed.contains(&device.name) {
            Some("has an IP address".to_owned())
        } else if let Some(master) = all.iter().find(|other| Some(other.index) == device.master) {
            Some(format!("is part of {}", master.name))
        } else if let Some(upper) = all.iter().find(is_upper) {
            Some(format!("carries {}", upper.name))
        } else {
            (device.frames_sent() > MAX_FRAMES_SENT).then(|| "sends traffic".to_owned())
        }
    }
}

/// The interface of an IP address, but not of the link-local one that every interface gets.
fn owner(entry: InterfaceAddress) -> Option<String> {
    let address = entry.address?;
    let is_own = address.as_sockaddr_in().is_some()
        || address.as_sockaddr_in6().is_some_and(|address| !address.ip().is_unicast_link_local());
    // An address may have a label, as in `eth0:1`.
    entry.interface_name.split(':').next().filter(|_| is_own).map(str::to_owned)
}
