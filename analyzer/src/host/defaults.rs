//! What to watch when the user names no interface.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::net::{Interface, InterfaceKind, Visibility};
use super::{Host, Sniffer, Tree};
use crate::text::safe;

/// What bare `rocemon` watches, and what to tell the user about it.
#[derive(Debug)]
pub struct DefaultInterfaces {
    pub names: Vec<String>,
    pub notices: Vec<String>,
    pub in_use: BTreeMap<String, String>,
}

/// The host's RDMA and IPoIB interfaces. With none, the error lists the candidates.
pub fn default_interfaces() -> Result<DefaultInterfaces> {
    let host = Host::read(&Tree::this_host());
    let chosen = host.rdma_interfaces();
    if chosen.is_empty() {
        bail!(
            "this host has no RDMA or IPoIB interface, so name the one that a mirror or tap feeds:\n  \
             rocemon live -i IFACE    candidates: {}\n  \
             rocemon demo             sample traffic, with no RDMA hardware",
            safe(&host.candidates())
        );
    }
    let names = Vec::from_iter(chosen.iter().map(|interface| interface.name.clone()));
    Ok(DefaultInterfaces { in_use: host.in_use(&names)?, names, notices: bypass_notices(&chosen) })
}

impl Host {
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

/// One line for each kind of bypass, however many NICs the host has.
fn bypass_notices(interfaces: &[&Interface]) -> Vec<String> {
    let kinds = [(Visibility::Bypassed, "hardware RoCE"), (Visibility::IpOnly, "InfiniBand RDMA")];
    let notice = |(visibility, traffic): (Visibility, &str)| {
        let bypassed: Vec<_> = interfaces.iter().filter(|each| each.sees_roce == visibility).collect();
        let names: Vec<_> = bypassed.iter().map(|interface| interface.name.as_str()).collect();
        let ways = bypassed.first()?.workarounds(Sniffer::Unchecked).replace('\n', "; ");
        Some(format!("{traffic} bypasses {}, so rocemon will not see it. Instead, {ways}", names.join(", ")))
    };
    kinds.into_iter().filter_map(notice).collect()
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
    fn each_packet_is_watched_once_and_a_bypass_is_announced() {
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
        let [notice] = &bypass_notices(&chosen)[..] else { panic!("one notice expected") };
        assert!(notice.starts_with("hardware RoCE bypasses ens1,") && notice.contains("tcpdump -i mlx5_3"));
    }
}
