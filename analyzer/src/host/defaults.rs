//! What to watch when the user names no interface.

use anyhow::{Result, ensure};

use super::Host;
use super::net::{Interface, InterfaceKind, Visibility};
use super::rdma::{Device, DeviceKind, PortId};
use crate::text::{listed_up_to, safe};

/// What bare `rocemon` watches, and what to tell the user about it.
#[derive(Debug, Default)]
pub struct Defaults {
    pub interfaces: Vec<String>,
    pub ports: Vec<PortId>,
    pub notices: Vec<String>,
}

impl Host {
    /// The probe takes the interfaces on which it can see RoCE, if it may be loaded, and the other RDMA ports are
    /// watched by their counters. With neither, the error lists the candidates.
    pub fn defaults(&self, can_probe: bool) -> Result<Defaults> {
        let mut interfaces = self.rdma_interfaces();
        interfaces.retain(|interface| can_probe && interface.sees_roce != Visibility::Bypassed);
        let is_unseen = |device: &&Device| match device.kind {
            DeviceKind::Hardware => true,
            DeviceKind::SoftRoce => !can_probe,
            DeviceKind::Iwarp => false,
        };
        let mut ports =
            Vec::from_iter(self.devices.iter().filter(is_unseen).flat_map(|device| &device.ports));
        if ports.iter().any(|port| port.is_active()) {
            ports.retain(|port| port.is_active());
        }
        if interfaces.is_empty() && ports.is_empty() {
            // The probe then says which privileges it lacks.
            interfaces = self.rdma_interfaces();
        }
        ensure!(
            !interfaces.is_empty() || !ports.is_empty(),
            "this host has no RDMA or IPoIB interface, so name the one that a mirror or tap feeds:\n  \
             rocemon live -i IFACE    candidates: {}\n  \
             rocemon demo             sample traffic, with no RDMA hardware",
            safe(&self.candidates())
        );
        let names = listed_up_to(4, ports.iter().map(|port| &port.id));
        let reason = match self.devices.iter().any(|device| device.kind == DeviceKind::Hardware) {
            true => "RDMA in hardware bypasses XDP",
            false => "the probe needs root",
        };
        let notice = format!("{reason}, so rocemon watches the counters and QPs of {}", safe(&names));
        Ok(Defaults {
            interfaces: interfaces.iter().map(|interface| interface.name.clone()).collect(),
            notices: Vec::from_iter((!ports.is_empty()).then_some(notice)),
            ports: ports.iter().map(|port| port.id.clone()).collect(),
        })
    }

    /// The RDMA and IPoIB interfaces that are up, or all of them if none is. A VLAN or bond is left out when
    /// the interfaces beneath it are listed, or packets would be seen twice.
    pub fn rdma_interfaces(&self) -> Vec<&Interface> {
        let has_rdma = |interface: &Interface| {
            matches!(interface.sees_roce, Visibility::Yes | Visibility::Bypassed | Visibility::IpOnly)
        };
        let covered = |interface: &Interface| {
            interface.lower.iter().any(|lower| self.interface(lower).is_some_and(has_rdma))
        };
        let mut chosen: Vec<_> =
            self.interfaces.iter().filter(|interface| has_rdma(interface) && !covered(interface)).collect();
        if chosen.iter().any(|interface| interface.up != Some(false)) {
            chosen.retain(|interface| interface.up != Some(false));
        }
        chosen
    }

    /// The interfaces that could be a mirror port, for a message.
    pub fn candidates(&self) -> String {
        let names: Vec<_> = (self.interfaces.iter())
            .filter(|interface| interface.kind != InterfaceKind::Loopback)
            .map(|interface| {
                format!("{}{}", interface.name, if interface.up == Some(false) { " (down)" } else { "" })
            })
            .collect();
        if names.is_empty() { "none".to_owned() } else { names.join(", ") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interface(name: &str, sees_roce: Visibility, up: bool, lower: &[&str]) -> Interface {
        Interface {
            name: name.to_owned(),
            kind: InterfaceKind::Ethernet,
            up: Some(up),
            mtu: None,
            driver: None,
            address: None,
            short_address: None,
            ipv4_addresses: None,
            rdma_device: Some("mlx5_3".to_owned()),
            sees_roce,
            explanation: String::new(),
            lower: lower.iter().map(|name| name.to_string()).collect(),
        }
    }

    #[test]
    fn each_packet_is_watched_once_and_no_bypassed_interface_is_probed() {
        let interfaces = vec![
            interface("eno1", Visibility::IfMirrored, true, &[]),
            interface("eth0", Visibility::Yes, true, &[]),
            interface("eth0.100", Visibility::Yes, true, &["eth0"]),
            interface("ens1", Visibility::Bypassed, true, &[]),
            interface("ens2", Visibility::Bypassed, false, &[]),
        ];
        let host = Host { interfaces, ..Host::default() };
        let chosen = host.rdma_interfaces();
        assert_eq!(chosen.iter().map(|each| each.name.as_str()).collect::<Vec<_>>(), ["eth0", "ens1"]);
        assert_eq!(host.defaults(true).unwrap().interfaces, ["eth0"]);
    }
}
