//! The ports that native XDP could harm: it restarts the queues of mlx5, ice and bnxt, and resets i40e.

use anyhow::{Context, Result};
use nix::ifaddrs::{InterfaceAddress, getifaddrs};

use super::{Tree, rdma};
use crate::source::live::Device;

/// A mirror port sends only LLDP and the like. This finds traffic that no address or device here shows: that of an
/// unnumbered link, or of a container's macvlan.
const MAX_FRAMES_SENT: u64 = 100_000;

pub const HAS_RDMA: &str = "has an RDMA device";

/// What the user is told of a port that is in use in this way.
pub fn why_not_xdp(usage: &str) -> String {
    format!("it {usage}, and XDP could restart it; --attach-mode xdp asks for XDP all the same")
}

/// How the port is in use, if it has an RDMA device or carries the host's own traffic.
pub fn use_of(device: &Device, tree: &Tree) -> Result<Option<String>> {
    let all = Device::all().context("cannot ask the kernel for its interfaces")?;
    let addresses = getifaddrs().context("cannot ask the kernel for its addresses")?;
    let with_rdma = rdma::interfaces(tree);
    let card = |device: &Device| tree.at("sys/class/net").at(&device.name).at("device");
    let has_rdma = |device: &Device| {
        with_rdma.contains(&device.name) || !card(device).at("infiniband").names().is_empty()
    };
    let has_functions = |device: &Device| card(device).at("sriov_numvfs").number() > Some(0);
    // A bond passes XDP on to its ports.
    let members = all.iter().filter(|other| other.master == Some(device.index));
    let mut ports = members.chain([device]);
    let is_upper = |other: &&Device| {
        other.lower == Some(device.index)
            && other.index != device.index
            && other.lower_namespace.is_none()
            && other.kind != "veth"
    };
    Ok(if ports.clone().any(has_rdma) {
        Some(HAS_RDMA.to_owned())
    } else if addresses.filter_map(owner).any(|name| name == device.name) {
        Some("has an IP address".to_owned())
    } else if let Some(master) = all.iter().find(|other| Some(other.index) == device.master) {
        Some(format!("is part of {}", master.name))
    } else if let Some(upper) = all.iter().find(is_upper) {
        Some(format!("carries {}", upper.name))
    } else if ports.any(has_functions) {
        Some("has SR-IOV functions".to_owned())
    } else {
        (device.frames_sent() > MAX_FRAMES_SENT).then(|| "sends traffic".to_owned())
    })
}

/// The interface of an IP address, but not of the link-local one that every interface gets.
fn owner(entry: InterfaceAddress) -> Option<String> {
    let address = entry.address?;
    let is_own = address.as_sockaddr_in().is_some()
        || address.as_sockaddr_in6().is_some_and(|address| !address.ip().is_unicast_link_local());
    // An address may have a label, as in `eth0:1`.
    entry.interface_name.split(':').next().filter(|_| is_own).map(str::to_owned)
}
