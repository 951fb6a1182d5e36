//! The few counters of `ethtool -S` that matter here, out of the thousands that a driver may have.

use rocemon_engine::collect::devices::Meaning;

use super::ethtool::Ethtool;
use super::net;
use super::tree::Tree;
use crate::model::Name;

/// Frames that reached the port but not the driver: of ice, i40e, mlx5 and bnxt.
const DROP_COUNTERS: [&str; 10] = [
    "rx_dropped.nic",
    "rx_oversize.nic",
    "port.rx_discards",
    "port.rx_oversize",
    "rx_out_of_buffer",
    "rx_discards_phy",
    "rx_oversize_pkts_phy",
    "rx_oversize_pkts_sw_drop",
    "rx_total_discard_pkts",
    "rx_total_ring_discards",
];

/// Says whether a counter is wanted, given the names of all that its driver has.
pub type Choice = fn(&str, &[String]) -> bool;

/// ice's `rx_dropped` is its overruns. Other drivers add the frames that no protocol wanted.
pub fn counts_drops(counter: &str, all: &[String]) -> bool {
    DROP_COUNTERS.contains(&counter) || counter == "rx_dropped" && all.iter().any(|it| it == "rx_dropped.nic")
}

pub struct NicStatistics {
    ethtool: Ethtool,
    choice: Choice,
    /// The chosen counters, each with its place among all `count` of them.
    chosen: Vec<(usize, Name)>,
    count: usize,
}

impl NicStatistics {
    /// `None` if the driver has none that is wanted.
    pub fn open(interface: &str, choice: Choice) -> Option<Self> {
        let mut this = Self { ethtool: Ethtool::open(interface).ok()?, choice, chosen: Vec::new(), count: 0 };
        this.choose();
        (!this.chosen.is_empty()).then_some(this)
    }

    fn choose(&mut self) {
        let names = self.ethtool.statistic_names().unwrap_or_default();
        let chosen = names.iter().enumerate().filter(|(_, name)| (self.choice)(name, &names));
        (self.chosen, self.count) =
            (chosen.map(|(at, name)| (at, name.as_str().into())).collect(), names.len());
    }

    pub fn read(&mut self) -> Vec<(Name, u64)> {
        // The driver's list changes with the number of its queues.
        let values = self.ethtool.statistic_values(self.count).or_else(|_| {
            self.choose();
            self.ethtool.statistic_values(self.count)
        });
        let values = values.unwrap_or_default();
        self.chosen.iter().filter_map(|(at, name)| Some((name.clone(), *values.get(*at)?))).collect()
    }
}

/// What the Ethernet driver counts for an RDMA port: discards, CRC errors and pauses.
#[derive(Default)]
pub struct LinkStatistics(Vec<(String, NicStatistics)>);

impl LinkStatistics {
    /// A bond or a VLAN counts none of these, so the ports beneath it are read.
    pub fn open(tree: &Tree, interface: Option<&str>) -> Self {
        let Some(interface) = interface.filter(|_| tree.is_this_host()) else { return Self::default() };
        Self::of(net::physical_ports(tree, interface), |name, _| Meaning::is_of_link(name))
    }

    fn of(ports: Vec<String>, choice: Choice) -> Self {
        let open = |port: String| NicStatistics::open(&port, choice).map(|statistics| (port, statistics));
        Self(ports.into_iter().filter_map(open).collect())
    }

    /// Those of a bond's ports are named as in `ens1/rx_discards_phy`.
    pub fn read(&mut self) -> Vec<(Name, u64)> {
        let (is_bond, mut all) = (self.0.len() > 1, Vec::new());
        for (port, statistics) in &mut self.0 {
            let named = |(name, value)| (if is_bond { format!("{port}/{name}").into() } else { name }, value);
            all.extend(statistics.read().into_iter().map(named));
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use rocemon_testkit::wire::{enter_namespace, ip};

    use super::*;
    use crate::source::live::Device;

    #[test]
    fn the_drops_of_ice_and_i40e_are_known() {
        let chosen = |names: [&str; 3]| names.map(|name| counts_drops(name, &names.map(String::from)));
        assert_eq!(chosen(["rx_dropped", "rx_dropped.nic", "rx_bytes.nic"]), [true, true, false]);
        assert_eq!(chosen(["rx_dropped", "port.rx_discards", "port.rx_bytes"]), [false, true, false]);
    }

    /// veth has no counter of errors, but one whose value is known.
    #[test]
    #[ignore = "needs root"]
    fn each_port_of_a_bond_is_read_even_after_its_queues_have_changed() {
        enter_namespace();
        ip("link add name a numrxqueues 4 numtxqueues 4 type veth peer name b numrxqueues 4 numtxqueues 4");
        let index = |name| u64::from(Device::named(name).unwrap().unwrap().index);
        let mut link = LinkStatistics::of(vec!["a".into(), "b".into()], |name, _| name == "peer_ifindex");
        let expected = [("a/peer_ifindex".into(), index("b")), ("b/peer_ifindex".into(), index("a"))];
        assert_eq!(link.read(), expected);
        link.0[0].1.count += 1;
        assert_eq!(link.read(), expected);
    }
}
