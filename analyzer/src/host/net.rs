//! Network interfaces, from `/sys/class/net`, and whether RoCE can be seen on each.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use serde::Serialize;

use super::rdma::{Device, DeviceKind};
use super::tree::{Node, Tree};
use super::{Sniffer, addresses};

#[derive(Clone, Debug, Serialize)]
pub struct Interface {
    pub name: String,
    pub kind: InterfaceKind,
    /// Null when the state could not be read.
    pub up: Option<bool>,
    pub mtu: Option<u32>,
    pub driver: Option<String>,
    /// Six bytes, or twenty on IPoIB.
    pub address: Option<String>,
    /// The six bytes by which Azure names an IPoIB interface.
    pub short_address: Option<String>,
    /// Null when a saved copy does not show them.
    pub ipv4_addresses: Option<Vec<Ipv4Addr>>,
    pub rdma_device: Option<String>,
    pub sees_roce: Visibility,
    pub explanation: String,
    /// What a VLAN or a bond is built on.
    #[serde(skip)]
    pub lower: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum InterfaceKind {
    Ethernet,
    Ipoib,
    Loopback,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Visibility {
    /// Soft-RoCE.
    Yes,
    /// A hardware endpoint.
    Bypassed,
    /// IPoIB.
    IpOnly,
    IfMirrored,
    No,
}

pub(super) fn read(tree: &Tree, devices: &[Device], warnings: &mut Vec<String>) -> Vec<Interface> {
    let class = tree.at("sys/class/net");
    let mut names = class.expected_names(warnings);
    // `bonding_masters` is a file among the interfaces.
    names.retain(|name| !class.at(name).path().is_file());
    let addresses = addresses::read(tree);

    let mut owners: BTreeMap<String, &Device> = BTreeMap::new();
    for device in devices {
        let on_same_card = |name: &&String| class.at(name).at("device/infiniband").at(&device.name).exists();
        for name in device.interfaces.iter().chain(names.iter().filter(on_same_card)) {
            // The members of a bond are bypassed just as the bond is.
            let members = lower(&class.at(name)).into_iter().filter(|_| device.kind == DeviceKind::Hardware);
            for name in members.chain([name.clone()]) {
                owners.entry(name).or_insert(device);
            }
        }
    }

    let read = |name: String| {
        let mut interface = Interface::read(&class.at(&name), owners.get(&name).copied(), name, warnings);
        interface.ipv4_addresses = match &addresses {
            Some(addresses) => Some(addresses.get(&interface.name).cloned().unwrap_or_default()),
            None => Some(addresses::from_gids(devices, &interface.name)).filter(|found| !found.is_empty()),
        };
        interface
    };
    names.into_iter().map(read).collect()
}

impl Interface {
    fn read(node: &Node, device: Option<&Device>, name: String, warnings: &mut Vec<String>) -> Self {
        let address = node.at("address").text();
        let short_address = address.as_deref().and_then(short_address);
        let kind = match node.at("type").expected(warnings).and_then(|text| text.parse().ok()) {
            Some(libc::ARPHRD_ETHER) => InterfaceKind::Ethernet,
            Some(libc::ARPHRD_INFINIBAND) => InterfaceKind::Ipoib,
            Some(libc::ARPHRD_LOOPBACK) => InterfaceKind::Loopback,
            None if short_address.is_some() => InterfaceKind::Ipoib,
            _ => InterfaceKind::Other,
        };
        let (sees_roce, explanation) = visibility(kind, device);
        Self {
            name,
            kind,
            // Devices that do not report a carrier, loopback among them, say `unknown` when up.
            up: node.at("operstate").text().map(|state| state == "up" || state == "unknown"),
            mtu: node.at("mtu").value(),
            driver: node.driver(),
            address,
            short_address,
            ipv4_addresses: None,
            rdma_device: device.map(|device| device.name.clone()),
            sees_roce,
            explanation,
            lower: lower(node),
        }
    }

    /// How to see the RDMA traffic that bypasses this interface.
    pub fn workarounds(&self, sniffer: Sniffer) -> String {
        let first = match self.sees_roce {
            Visibility::IpOnly => "record the InfiniBand port with ibdump, and replay the file",
            _ => "mirror the switch port to a collector, and run rocemon there",
        };
        let device = self.rdma_device.as_deref().unwrap_or("mlx5_0");
        let counters =
            format!("or watch its counters and QPs: rocemon live --device {}", super::shell_word(device));
        format!("{first}\n{counters}\n{}", sniffer.advice(device))
    }
}

fn visibility(kind: InterfaceKind, device: Option<&Device>) -> (Visibility, String) {
    use Visibility::*;
    match (kind, device.map(|device| (device.kind, &device.name))) {
        (InterfaceKind::Ipoib, _) => (IpOnly, "IPoIB: InfiniBand RDMA never crosses it".to_owned()),
        (_, Some((DeviceKind::SoftRoce, name))) => {
            (Yes, format!("Soft-RoCE ({name}), except traffic to this host's own address"))
        }
        (_, Some((DeviceKind::Hardware, name))) => {
            (Bypassed, format!("hardware RoCE: {name} handles it below XDP, tc and tcpdump"))
        }
        (_, Some((DeviceKind::Iwarp, name))) => (IfMirrored, format!("{name} is iWARP, which is not RoCE")),
        (InterfaceKind::Loopback, None) => (No, "loopback".to_owned()),
        (_, None) => (IfMirrored, "no RDMA device; needs a mirror or a tap".to_owned()),
    }
}

fn lower(node: &Node) -> Vec<String> {
    node.names().iter().filter_map(|name| name.strip_prefix("lower_")).map(str::to_owned).collect()
}

/// The interface, and all that it is built on.
pub(super) fn stack(tree: &Tree, interface: &str) -> Vec<String> {
    let (mut names, mut next) = (vec![interface.to_owned()], 0);
    while let Some(name) = names.get(next) {
        let mut lower = lower(&tree.at("sys/class/net").at(name));
        lower.retain(|name| !names.contains(name));
        names.extend(lower);
        next += 1;
    }
    names
}

/// The interface itself, or the ports beneath a bond or a VLAN.
pub(super) fn physical_ports(tree: &Tree, interface: &str) -> Vec<String> {
    let mut names = stack(tree, interface);
    names.retain(|name| lower(&tree.at("sys/class/net").at(name)).is_empty());
    names
}

pub(super) fn is_bond(tree: &Tree, interface: &str) -> bool {
    let node = tree.at("sys/class/net").at(interface);
    let says_so =
        node.at("uevent").text().is_some_and(|text| text.lines().any(|line| line == "DEVTYPE=bond"));
    says_so || node.at("bonding").exists()
}

/// Of the last eight bytes of a 20-byte address, the first three and the last three.
fn short_address(address: &str) -> Option<String> {
    let bytes: Vec<u8> =
        address.split(':').map(|byte| u8::from_str_radix(byte, 16).ok()).collect::<Option<_>>()?;
    let [.., a, b, c, _, _, d, e, f] = <[u8; 20]>::try_from(bytes).ok()?;
    Some([a, b, c, d, e, f].map(|byte| format!("{byte:02X}")).concat())
}
