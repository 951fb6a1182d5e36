//! RDMA devices, their ports and their GIDs, from `/sys/class/infiniband`.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Host;
use super::counters::{self, Counters};
use super::nic_statistics::LinkStatistics;
use super::tree::{Node, Tree};

#[derive(Clone, Debug, Serialize)]
pub struct Device {
    pub name: String,
    pub kind: DeviceKind,
    pub driver: Option<String>,
    pub model: Option<String>,
    pub firmware: Option<String>,
    /// The interfaces that belong to it or carry one of its GIDs.
    pub interfaces: Vec<String>,
    pub ports: Vec<Port>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeviceKind {
    Hardware,
    SoftRoce,
    /// RDMA over TCP.
    Iwarp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortId {
    pub device: String,
    pub port: u32,
}

/// An attribute that could not be read is null.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Port {
    #[serde(flatten)]
    pub id: PortId,
    pub state: Option<String>,
    pub physical_state: Option<String>,
    /// As the kernel words it: `100 Gb/sec (4X EDR)`.
    pub rate: Option<String>,
    pub rate_gbps: Option<f64>,
    pub link_layer: Option<String>,
    pub gids: Vec<Gid>,
    /// Only the counters that are not zero.
    pub error_counters: Counters,
    pub congestion_counters: Counters,
    /// The files that could be read. The others are not tried again, since each try may cost a line in the kernel's log.
    #[serde(skip)]
    counter_files: Vec<(String, Node)>,
    #[serde(skip)]
    tree: Tree,
}

#[derive(Clone, Debug, Serialize)]
pub struct Gid {
    pub index: u16,
    pub gid: String,
    /// The GID as RoCE uses it in the IP header.
    pub address: IpAddr,
    /// `RoCE v2` or `IB/RoCE v1`.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub interface: Option<String>,
}

pub(super) fn read(tree: &Tree, warnings: &mut Vec<String>) -> Vec<Device> {
    let class = tree.at("sys/class/infiniband");
    let names = class.expected_names(warnings);
    names.into_iter().map(|name| Device::read(tree, &class.at(&name), name, warnings)).collect()
}

/// The interfaces of all RDMA devices. Unlike [`read`], it reads no counter.
pub(super) fn interfaces(tree: &Tree) -> BTreeSet<String> {
    let (class, mut all) = (tree.at("sys/class/infiniband"), BTreeSet::new());
    for device in class.names().iter().map(|name| class.at(name)) {
        let ports = device.at("ports");
        let gids = Vec::from_iter(ports.names().iter().flat_map(|port| gids(&ports.at(port))));
        all.extend(interfaces_of(&device, gids.iter()));
    }
    all
}

/// Those that belong to the device or carry one of its GIDs.
fn interfaces_of<'a>(device: &Node, gids: impl Iterator<Item = &'a Gid>) -> BTreeSet<String> {
    let own = device.at("device/net").names().into_iter().chain(device.at("parent").text());
    own.chain(gids.filter_map(|gid| gid.interface.clone())).collect()
}

impl Device {
    fn read(tree: &Tree, node: &Node, name: String, warnings: &mut Vec<String>) -> Self {
        let mut ports = Vec::new();
        for entry in node.at("ports").names() {
            let Ok(port) = entry.parse() else { continue };
            let id = PortId { device: name.clone(), port };
            ports.push(Port::read(tree, &node.at("ports").at(&entry), id, warnings));
        }
        if ports.is_empty() {
            warnings.push(format!(
                "{} shows no ports; if this is a copy, the links under sys/class must lead into it",
                node.path().display()
            ));
        }

        // Only Soft-RoCE has `parent`, and its devices can be given any name.
        let parent = node.at("parent").text();
        let kind = if node.at("node_type").text().is_some_and(|text| text.ends_with("RNIC")) {
            DeviceKind::Iwarp
        } else if parent.is_some()
            || name.starts_with("rxe")
            || node.at("node_desc").text().as_deref() == Some("rxe")
        {
            DeviceKind::SoftRoce
        } else {
            DeviceKind::Hardware
        };

        let interfaces = Vec::from_iter(interfaces_of(node, ports.iter().flat_map(|port| &port.gids)));
        let (model, firmware) = (node.at("hca_type").text(), node.at("fw_ver").text());
        Self { name, kind, driver: node.driver(), model, firmware, interfaces, ports }
    }
}

impl Port {
    fn read(tree: &Tree, node: &Node, id: PortId, warnings: &mut Vec<String>) -> Self {
        let rate = node.at("rate").expected(warnings);
        let gbps = rate.as_ref().and_then(|rate| rate.split(' ').next()?.parse::<f64>().ok());
        let mut port = Self {
            id,
            state: node.at("state").expected(warnings).map(state_name),
            physical_state: node.at("phys_state").expected(warnings).map(state_name),
            rate_gbps: gbps.filter(|gbps| gbps.is_finite() && *gbps > 0.0),
            rate,
            link_layer: node.at("link_layer").expected(warnings),
            gids: gids(node),
            counter_files: counters::files(node),
            tree: tree.clone(),
            ..Self::default()
        };
        let counted = port.counters_now();
        port.counter_files.retain(|(name, _)| counted.contains_key(name));
        (port.congestion_counters, port.error_counters) = counted
            .into_iter()
            .filter(|(_, value)| *value > 0)
            .partition(|(name, _)| counters::is_congestion(name));
        port
    }

    pub fn is_active(&self) -> bool {
        self.state.as_deref() == Some("ACTIVE")
            && self.physical_state.as_deref().is_none_or(|state| state == "LinkUp")
    }

    pub fn is_infiniband(&self) -> bool {
        self.link_layer.as_deref() == Some("InfiniBand")
    }

    /// The interface of its first GID, which is the port's own and not a VLAN on top of it.
    pub fn interface(&self) -> Option<&str> {
        self.gids.iter().find_map(|gid| gid.interface.as_deref())
    }

    /// Every error and congestion counter that can be read, zeros too.
    pub fn counters_now(&self) -> Counters {
        let of_files =
            self.counter_files.iter().filter_map(|(name, file)| Some((name.clone(), file.number()?)));
        let of_link = LinkStatistics::open(&self.tree, self.interface()).read();
        of_files.chain(of_link.into_iter().map(|(name, value)| (name.to_string(), value))).collect()
    }

    /// The RoCEv2 GID most likely to reach a peer: `local` if the port has it, then IPv4, then routable IPv6.
    pub fn best_gid(&self, local: Option<IpAddr>) -> Option<u16> {
        let rank = |gid: &&Gid| (Some(gid.address) != local, reach(gid.address));
        let version_2 = self.gids.iter().filter(|gid| gid.kind.as_deref() == Some("RoCE v2"));
        version_2.min_by_key(rank).map(|gid| gid.index)
    }
}

/// The kernel writes `4: ACTIVE`.
pub(super) fn state_name(text: String) -> String {
    text.rsplit(':').next().unwrap_or_default().trim().to_owned()
}

pub(super) fn gids(port: &Node) -> Vec<Gid> {
    port.at("gids").names().iter().filter_map(|index| Gid::read(port, index)).collect()
}

/// Lowest for the addresses most likely to reach a peer: IPv4, then routable IPv6.
pub(super) fn reach(address: IpAddr) -> u8 {
    match address {
        IpAddr::V4(_) => 0,
        IpAddr::V6(address) => 1 + u8::from(address.is_unicast_link_local()),
    }
}

impl Gid {
    /// `None` for an unused slot: all zeros, or on InfiniBand a subnet prefix alone.
    fn read(port: &Node, index: &str) -> Option<Self> {
        let gid = port.at("gids").at(index).text()?;
        let address = gid.parse::<Ipv6Addr>().ok()?;
        if address.is_unspecified() || address == Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0) {
            return None;
        }
        Some(Self {
            index: index.parse().ok()?,
            gid,
            address: address.to_canonical(),
            kind: port.at("gid_attrs/types").at(index).text(),
            interface: port.at("gid_attrs/ndevs").at(index).text(),
        })
    }
}

impl fmt::Display for PortId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.device, self.port)
    }
}

/// `mlx5_0`, or `mlx5_0:1` for one of its ports.
#[derive(Clone, Debug)]
pub struct PortChoice {
    device: String,
    port: Option<u32>,
}

impl FromStr for PortChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((device, port)) = text.split_once([':', '/']) else {
            return Ok(Self { device: text.to_owned(), port: None });
        };
        let port = port.parse().map_err(|_| "expected a device and a port number, as in mlx5_0:1")?;
        Ok(Self { device: device.to_owned(), port: Some(port) })
    }
}

impl PortChoice {
    fn picks(&self, port: &PortId) -> bool {
        self.device == port.device && self.port.is_none_or(|number| number == port.port)
    }
}

impl Host {
    /// As [`Host::chosen_ports`], but a device that is not there yet is accepted, by default with port 1.
    pub fn awaited_ports(&self, choices: &[PortChoice]) -> Vec<PortId> {
        let mut ports = Vec::from_iter(self.ports().map(|port| port.id.clone()));
        ports.retain(|port| choices.iter().any(|choice| choice.picks(port)));
        for choice in choices {
            if !ports.iter().any(|port| choice.picks(port)) {
                ports.push(PortId { device: choice.device.clone(), port: choice.port.unwrap_or(1) });
            }
        }
        ports
    }

    /// Every port when nothing is chosen.
    pub fn chosen_ports(&self, choices: &[PortChoice]) -> Result<Vec<&Port>> {
        let picks = |choice: &PortChoice, port: &Port| choice.picks(&port.id);
        for choice in choices {
            let known: Vec<_> = self.ports().map(|port| port.id.to_string()).collect();
            ensure!(
                self.ports().any(|port| picks(choice, port)),
                "there is no RDMA port {}{}; this host has {}",
                choice.device,
                choice.port.map(|number| format!(":{number}")).unwrap_or_default(),
                if known.is_empty() { "none".to_owned() } else { known.join(", ") }
            );
        }
        let chosen = |port: &&Port| choices.is_empty() || choices.iter().any(|choice| picks(choice, port));
        Ok(self.ports().filter(chosen).collect())
    }
}
