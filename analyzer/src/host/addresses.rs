//! Which IPv4 addresses each interface has.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};

use super::rdma::Device;
use super::tree::Tree;

type Addresses = BTreeMap<String, Vec<Ipv4Addr>>;

/// `None` when a saved copy does not show them.
pub fn read(tree: &Tree) -> Option<Addresses> {
    if tree.is_this_host() { from_kernel() } else { from_saved_tables(tree) }
}

fn from_kernel() -> Option<Addresses> {
    let mut addresses = Addresses::new();
    for entry in nix::ifaddrs::getifaddrs().ok()? {
        let Some(address) = entry.address.and_then(|address| Some(address.as_sockaddr_in()?.ip())) else {
            continue;
        };
        // An address may have a label, as in `ib0:1`.
        let name = entry.interface_name.split(':').next().unwrap_or_default();
        addresses.entry(name.to_owned()).or_default().push(address);
    }
    Some(addresses)
}

/// No file lists IPv4 addresses by interface. `fib_trie` has the local ones, and `route` each interface's
/// subnets; interfaces that share a subnet therefore each get all of its addresses.
fn from_saved_tables(tree: &Tree) -> Option<Addresses> {
    let table = |name: &str| tree.at("proc/net").at(name).document(16 << 20).ok();
    let (trie, routes) = (table("fib_trie")?, table("route")?);
    let mut local: Vec<Ipv4Addr> = Vec::new();
    let mut leaf = None;
    for line in trie.lines().map(str::trim) {
        match line.strip_prefix("|-- ") {
            Some(address) => leaf = address.parse::<Ipv4Addr>().ok(),
            None if line == "/32 host LOCAL" => local.extend(leaf),
            None => {}
        }
    }

    let mut addresses = Addresses::new();
    for line in routes.lines() {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [name, subnet, "00000000", _, _, _, _, mask, ..] = fields[..] else { continue };
        let word = |hex| u32::from_str_radix(hex, 16).map(u32::swap_bytes);
        let (Ok(subnet), Ok(mask @ 1..)) = (word(subnet), word(mask)) else { continue };
        let inside = local.iter().filter(|address| address.to_bits() & mask == subnet);
        let own = addresses.entry(name.to_owned()).or_default();
        own.extend(inside);
        // An interface may have several routes to its subnet.
        own.sort();
        own.dedup();
    }
    Some(addresses)
}

/// For a saved copy without those tables. Every address of a RoCE interface is also one of its GIDs.
pub fn from_gids(devices: &[Device], interface: &str) -> Vec<Ipv4Addr> {
    let gids = devices.iter().flat_map(|device| &device.ports).flat_map(|port| &port.gids);
    let mut addresses: Vec<_> = gids
        .filter(|gid| gid.interface.as_deref() == Some(interface))
        .filter_map(|gid| if let IpAddr::V4(address) = gid.address { Some(address) } else { None })
        .collect();
    addresses.sort();
    addresses.dedup();
    addresses
}
