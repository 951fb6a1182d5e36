//! Which of a device's frames to count, so that a frame crossing two watched hooks counts once.

use super::device::{Device, Framing};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Coverage {
    BothWays,
    Incoming,
    /// All of its frames also cross the watched device of this name.
    Through(String),
}

impl Coverage {
    pub fn of(device: &Device, watched: &[&Device], consume: bool) -> Self {
        let find = |index: Option<u32>| watched.iter().find(|other| Some(other.index) == index);
        let lower = find(device.lower).filter(|_| device.lower_namespace.is_none());
        let bond = find(device.master).filter(|master| master.kind == "bond");
        let is_stacked = matches!(device.kind.as_str(), "vlan" | "macvlan" | "macvtap" | "ipvlan");
        let arrives_at_a_watched_hook =
            device.framing == Framing::Loopback || device.kind == "veth" && lower.is_some();
        match lower.filter(|_| is_stacked).or(bond) {
            Some(other) => Self::Through(other.name.clone()),
            // With `--consume` the probe drops frames, so it must not see what the host sends.
            None if consume || arrives_at_a_watched_hook => Self::Incoming,
            None => Self::BothWays,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn device(index: u32, name: &str, kind: &str, lower: Option<u32>) -> Device {
        let mut device = Device::default();
        (device.index, device.name, device.kind, device.lower) = (index, name.into(), kind.into(), lower);
        device
    }

    #[test]
    fn a_vlan_is_left_to_its_parent_but_an_ipoib_child_is_not() {
        let parent = device(2, "eth0", "", None);
        let (vlan, child) = (device(3, "v100", "vlan", Some(2)), device(4, "ib0.8001", "ipoib", Some(2)));
        assert_eq!(Coverage::of(&vlan, &[&parent, &vlan], false), Coverage::Through("eth0".into()));
        assert_eq!(Coverage::of(&vlan, &[&vlan], false), Coverage::BothWays);
        assert_eq!(Coverage::of(&child, &[&parent, &child], false), Coverage::BothWays);
    }

    #[test]
    fn a_port_is_left_to_its_bond_but_not_to_its_bridge() {
        let mut port = device(2, "eth0", "", None);
        port.master = Some(3);
        let (bond, bridge) = (device(3, "bond0", "bond", None), device(3, "br0", "bridge", None));
        assert_eq!(Coverage::of(&port, &[&port, &bond], false), Coverage::Through("bond0".into()));
        assert_eq!(Coverage::of(&port, &[&port, &bridge], false), Coverage::BothWays);
    }

    #[test]
    fn an_index_in_another_namespace_names_no_watched_device() {
        let (other, mut veth) = (device(2, "eth0", "", None), device(3, "veth0", "veth", Some(2)));
        assert_eq!(Coverage::of(&veth, &[&other, &veth], false), Coverage::Incoming);
        veth.lower_namespace = Some(0);
        assert_eq!(Coverage::of(&veth, &[&other, &veth], false), Coverage::BothWays);
    }
}
