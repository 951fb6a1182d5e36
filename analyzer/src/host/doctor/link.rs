//! Findings about how one interface is set up.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::system::{Kernel, Version, XDP_FRAGS};
use super::{Finding, Level};
use crate::host::counters::Counters;
use crate::host::ethtool::{Ethtool, Feature};
use crate::host::net::{Interface, InterfaceKind, Visibility};
use crate::host::nic_statistics::counts_drops;
use crate::host::{Host, Tree, in_use, shell_word};
use crate::model;
use crate::source::live::{Device, Framing, MAX_SINGLE_BUFFER_MTU};
use crate::text::{listed, when};
use crate::wording::tap::frames_by_kind;

/// Fits a 4096-byte payload with IPv6 and the longest RoCE header.
const SUFFICIENT_MTU: u32 = 4200;
const DRIVERS_WITH_FRAGS: [(&str, Version); 5] =
    [("mlx5_core", (6, 4)), ("bnxt_en", (5, 19)), ("ice", (6, 3)), ("i40e", (6, 4)), ("veth", XDP_FRAGS)];

/// The kernel's common counters of frames that reached the port but not the driver.
const DROP_COUNTERS: [&str; 5] =
    ["rx_missed_errors", "rx_fifo_errors", "rx_over_errors", "rx_length_errors", "rx_crc_errors"];

/// What is known of an interface; `None` where a saved copy, or the driver, does not say.
#[derive(Default)]
pub struct Link {
    pub name: String,
    /// What sysfs says, RDMA device included.
    pub sysfs: Option<Interface>,
    /// Not in a saved copy.
    pub is_here: bool,
    is_ethernet: bool,
    driver: Option<String>,
    up: Option<bool>,
    mtu: Option<u32>,
    has_xdp: Option<bool>,
    /// How it is in use.
    usage: Option<String>,
    features: Option<BTreeMap<String, Feature>>,
    drops: Option<Counters>,
}

impl Link {
    pub fn on_this_host(name: &str, host: &Host) -> Result<Self> {
        let Some(device) = Device::named(name).context("cannot ask the kernel for its interfaces")? else {
            return Err(unknown(name, Device::all()?.into_iter().map(|device| device.name)));
        };
        let ethtool = Ethtool::open(&device.name)?;
        let sysfs = host.interface(&device.name).cloned();
        let driver = sysfs.as_ref().and_then(|sysfs| sysfs.driver.clone()).unwrap_or(device.kind.clone());
        let mut drops = ethtool.statistics().unwrap_or_default();
        let names = Vec::from_iter(drops.keys().cloned());
        drops.retain(|name, _| counts_drops(name, &names) || DROP_COUNTERS.contains(&name.as_str()));
        if drops.values().all(|dropped| *dropped == 0) {
            drops.extend(device.drops().map(|dropped| ("frame(s)".to_owned(), dropped)));
        }
        Ok(Self {
            name: name.to_owned(),
            is_here: true,
            is_ethernet: device.framing == Framing::Ethernet,
            driver: Some(driver),
            sysfs,
            up: Some(device.up),
            mtu: Some(device.mtu),
            has_xdp: Some(device.has_xdp),
            usage: in_use::use_of(&device, &host.tree)?,
            features: ethtool.features().ok(),
            drops: Some(drops).filter(|drops| !drops.is_empty()),
        })
    }

    pub fn saved(name: &str, host: &Host, tree: &Tree) -> Result<Self> {
        let sysfs = (host.interface(name))
            .ok_or_else(|| unknown(name, host.interfaces.iter().map(|interface| interface.name.clone())))?;
        let statistics = tree.at("sys/class/net").at(name).at("statistics");
        let counter = |name: &&str| Some((name.to_string(), statistics.at(name).value()?));
        let drops: Counters = DROP_COUNTERS.iter().chain(&["rx_dropped"]).filter_map(counter).collect();
        Ok(Self {
            name: name.to_owned(),
            is_ethernet: sysfs.kind == InterfaceKind::Ethernet,
            driver: sysfs.driver.clone(),
            up: sysfs.up,
            mtu: sysfs.mtu,
            usage: sysfs.rdma_device.as_ref().map(|_| in_use::HAS_RDMA.to_owned()),
            drops: Some(drops).filter(|drops| !drops.is_empty()),
            sysfs: Some(sysfs.clone()),
            ..Self::default()
        })
    }

    pub fn is_bypassed(&self) -> bool {
        self.sysfs
            .as_ref()
            .is_some_and(|sysfs| matches!(sysfs.sees_roce, Visibility::Bypassed | Visibility::IpOnly))
    }

    /// `attached` is the result of attaching the probe to this interface, if that was tried.
    pub fn findings(&self, kernel: &Kernel, attached: Option<&model::Interface>) -> Vec<Finding> {
        let mode = attached
            .and_then(|attached| self.attached(attached))
            .unwrap_or_else(|| self.predict_mode(kernel));
        let mut findings = Vec::from_iter(self.state());
        findings.push(mode);
        findings.extend(self.other_xdp());
        if self.is_ethernet {
            findings.extend(self.mtu());
            findings.extend(self.offloads());
        }
        findings.extend(self.drops());
        findings.into_iter().map(|finding| finding.on(&self.name)).collect()
    }

    /// Its name, for a command that the user may paste.
    fn quoted(&self) -> String {
        shell_word(&self.name)
    }

    fn state(&self) -> Option<Finding> {
        Some(match self.up? {
            true => Level::Ok.finding("link", "up"),
            false => (Level::Problem.finding("link", "down, or without a carrier")).fix(format!(
                "ip link set dev {} up\nthen check the cable and the switch port",
                self.quoted()
            )),
        })
    }

    fn attached(&self, attached: &model::Interface) -> Option<Finding> {
        let mode = attached.mode.as_ref()?;
        Some(match &attached.reason {
            None => Level::Ok.finding("attach-mode", mode),
            Some(reason) => slower_mode(format!("{mode}, because {reason}")),
        })
    }

    fn predict_mode(&self, kernel: &Kernel) -> Finding {
        let known = DRIVERS_WITH_FRAGS.iter().find(|(driver, _)| Some(*driver) == self.driver.as_deref());
        let (major, minor) = known.map_or(XDP_FRAGS, |(_, since)| *since);
        if !self.is_ethernet {
            slower_mode("tc, because only Ethernet devices have native XDP".to_owned())
        } else if self.has_xdp == Some(true) {
            slower_mode("tc, because another XDP program is attached".to_owned())
        } else if let Some(usage) = &self.usage {
            slower_mode(format!("tc, because {}", in_use::why_not_xdp(usage)))
        } else if self.mtu > Some(MAX_SINGLE_BUFFER_MTU) && kernel.is_before((major, minor)) {
            slower_mode(format!("probably tc: native XDP at this MTU needs Linux {major}.{minor}"))
        } else if known.is_some() {
            Level::Ok.finding("attach-mode", "native XDP should work (not tried)")
        } else {
            Level::Ok.finding("attach-mode", "native XDP if the driver has it, else tc (not tried)")
        }
    }

    fn other_xdp(&self) -> Option<Finding> {
        Some(match self.has_xdp? {
            false => Level::Ok.finding("xdp-program", "no other XDP program"),
            true => {
                let text = "another XDP program is attached; rocemon sees only the frames that it passes on";
                Level::Warning.finding("xdp-program", text).fix(format!(
                    "bpftool net show dev {0}\nstop its owner or, if it has none: ip link set dev {0} xdp off",
                    self.quoted()
                ))
            }
        })
    }

    fn mtu(&self) -> Option<Finding> {
        let mtu = self.mtu?;
        let is_soft_roce = self.sysfs.as_ref().is_some_and(|sysfs| sysfs.sees_roce == Visibility::Yes);
        Some(if mtu >= SUFFICIENT_MTU {
            // mlx5 keeps a frame in its first buffer only if the MTU fits a page (`mlx5e_rx_is_linear_skb`).
            let faster = "; if the mirror truncates, MTU 1500 makes the probe faster on this NIC";
            let faster = when(self.driver.as_deref() == Some("mlx5_core"), faster);
            Level::Ok.finding("mtu", format!("MTU {mtu} fits 4096-byte payloads{faster}"))
        } else if is_soft_roce {
            Level::Ok.finding("mtu", format!("MTU {mtu} fits this endpoint's own packets"))
        } else {
            let text = format!(
                "MTU {mtu} drops mirrored packets with 4096-byte payloads, unless they are truncated"
            );
            Level::Warning.finding("mtu", text).fix(format!("ip link set dev {} mtu 9000", self.quoted()))
        })
    }

    fn offloads(&self) -> Vec<Finding> {
        let Some(features) = &self.features else {
            let text = "LRO, hardware GRO and VLAN stripping are unknown; all should be off";
            return vec![Level::Note.finding("offloads", text).fix(format!("ethtool -k {}", self.quoted()))];
        };
        let merges = "merges frames, and keeps some drivers from native XDP";
        let hides = "can hide VLANs and priorities";
        let offloads = [
            ("lro", "rx-lro", "lro", "LRO", Level::Warning, merges),
            ("hardware-gro", "rx-gro-hw", "rx-gro-hw", "hardware GRO", Level::Warning, merges),
            ("vlan-stripping", "rx-vlan-hw-parse", "rxvlan", "VLAN stripping", Level::Note, hides),
        ];
        let finding = |(check, feature, flag, name, level, harm): (_, &str, &str, &str, Level, &str)| {
            let Feature { on, changeable } = features.get(feature).copied().unwrap_or_default();
            if !on {
                return Level::Ok.finding(check, format!("{name} is off"));
            }
            level.finding(check, format!("{name} is on, which {harm}")).fix(match changeable {
                true => format!("ethtool -K {} {flag} off", self.quoted()),
                false => "this driver cannot turn it off; use another NIC if it matters".to_owned(),
            })
        };
        offloads.into_iter().map(finding).collect()
    }

    fn drops(&self) -> Option<Finding> {
        let dropped = frames_by_kind(self.drops.as_ref()?);
        if dropped.is_empty() {
            return Some(Level::Ok.finding("nic-drops", "the device has dropped nothing"));
        }
        let text = format!("dropped since the device came up: {dropped}");
        Some(Level::Warning.finding("nic-drops", text).fix(format!(
            "if that still rises, raise the MTU, enlarge the ring or truncate the mirror\nethtool -G {} rx 4096",
            self.quoted()
        )))
    }
}

fn slower_mode(text: String) -> Finding {
    let fix = "none needed: the analysis is the same, at a lower top speed";
    Level::Note.finding("attach-mode", text).fix(fix)
}

fn unknown(name: &str, known: impl Iterator<Item = String>) -> anyhow::Error {
    anyhow::anyhow!("there is no interface {name:?}; there are: {}", listed(known))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offloads_that_no_virtual_device_has_get_their_fix() {
        let on = |changeable| Feature { on: true, changeable };
        let features = [("rx-lro".to_owned(), on(true)), ("rx-gro-hw".to_owned(), on(false))].into();
        let link = Link { name: "ens 1".to_owned(), features: Some(features), ..Link::default() };
        let [lro, gro, vlan] = &link.offloads()[..] else { panic!("three findings expected") };
        assert_eq!((lro.level, lro.fix.as_deref()), (Level::Warning, Some("ethtool -K 'ens 1' lro off")));
        assert!(gro.fix.as_ref().unwrap().contains("cannot turn it off"));
        assert_eq!(vlan.level, Level::Ok);
    }
}
