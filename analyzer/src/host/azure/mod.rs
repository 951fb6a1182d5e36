//! The RDMA addresses that Azure assigned to this VM, compared with its interfaces.

pub mod kvp;
pub mod shared_config;

use std::net::Ipv4Addr;

use serde::Serialize;

use super::net::Interface;
use super::shell_word;
use super::tree::Tree;

const MAX_FILE_LEN: u64 = 16 << 20;

#[derive(Debug, Default, Serialize)]
pub struct Azure {
    /// Null without an undamaged KVP pool.
    pub driver: Option<Driver>,
    pub nd_driver_version: Option<String>,
    pub addresses: Vec<Assignment>,
    /// Damage in the files, each with its offset or line.
    pub errors: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Driver {
    NetworkDirect,
    SrIov,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Assigned {
    /// Six bytes in upper-case hex, without colons.
    pub mac: String,
    pub address: Ipv4Addr,
}

#[derive(Debug, Serialize)]
pub struct Assignment {
    #[serde(flatten)]
    pub assigned: Assigned,
    pub interface: Option<String>,
    pub status: Status,
    pub explanation: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Ok,
    Missing,
    Different,
    NoInterface,
    /// A saved copy does not show the interface's addresses.
    Unknown,
}

pub(super) fn read(tree: &Tree, interfaces: &[Interface], warnings: &mut Vec<String>) -> Option<Azure> {
    let (pool, config) = (tree.at("var/lib/hyperv/.kvp_pool_0"), tree.at("var/lib/waagent/SharedConfig.xml"));
    let mut azure = None::<Azure>;
    let mut assigned = Vec::new();
    let mut bytes_of = |node: &super::tree::Node| match node.bytes(MAX_FILE_LEN) {
        Ok(bytes) => Some(bytes),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
        Err(error) => {
            warnings.push(node.cannot_read(&error));
            None
        }
    };

    if let Some(bytes) = bytes_of(&pool) {
        let parsed = kvp::parse(&bytes);
        let driver = match &parsed.nd_driver_version {
            Some(_) => Some(Driver::NetworkDirect),
            // The version could have been in a damaged record.
            None => parsed.errors.is_empty().then_some(Driver::SrIov),
        };
        let errors =
            parsed.errors.iter().map(|error| format!("{}: {error}", pool.path().display())).collect();
        azure =
            Some(Azure { driver, nd_driver_version: parsed.nd_driver_version, addresses: vec![], errors });
        assigned = parsed.assigned;
    }
    if let Some(bytes) = bytes_of(&config) {
        let azure = azure.get_or_insert_default();
        match crate::text::saved::decode(&bytes).and_then(|text| shared_config::parse(&text)) {
            Ok(Some(single)) if !assigned.contains(&single) => assigned.push(single),
            Ok(_) => {}
            Err(error) => azure.errors.push(format!("{}: {error:#}", config.path().display())),
        }
    }
    let addresses = assigned.into_iter().map(|assigned| assigned.compare_with(interfaces)).collect();
    azure.map(|azure| Azure { addresses, ..azure })
}

fn bare_mac(mac: &str) -> String {
    mac.trim().replace([':', '-'], "").to_ascii_uppercase()
}

impl Assigned {
    fn parse(mac: &str, address: &str) -> Option<Self> {
        let mac = bare_mac(mac);
        let is_valid = mac.len() == 12 && mac.bytes().all(|digit| digit.is_ascii_hexdigit());
        Some(Self { mac, address: address.trim().parse().ok().filter(|_| is_valid)? })
    }

    fn compare_with(self, interfaces: &[Interface]) -> Assignment {
        let address = self.address;
        let has_mac = |interface: &&Interface| {
            let own = interface.short_address.as_ref().or(interface.address.as_ref());
            own.is_some_and(|own| bare_mac(own) == self.mac)
        };
        let carries =
            |interface: &Interface| interface.ipv4_addresses.iter().flatten().any(|own| *own == address);
        // Partitions such as `ib0.8001` share their parent's MAC.
        let Some(interface) = interfaces.iter().filter(has_mac).min_by_key(|interface| !carries(interface))
        else {
            return Assignment {
                assigned: self,
                interface: None,
                status: Status::NoInterface,
                explanation: "no interface has this MAC".to_owned(),
                fix: Some(
                    "interfaces can appear up to two minutes after boot; then try: modprobe ib_ipoib".into(),
                ),
            };
        };
        let name = &interface.name;
        let (status, explanation) = match interface.ipv4_addresses.as_deref() {
            _ if carries(interface) => (Status::Ok, format!("{name} carries it")),
            None => {
                (Status::Unknown, format!("belongs on {name}; save proc/net/fib_trie and route to compare"))
            }
            Some([]) => (Status::Missing, format!("{name} has no IPv4 address")),
            Some([other, ..]) => (Status::Different, format!("{name} has {other} instead")),
        };
        let fix = matches!(status, Status::Missing | Status::Different)
            .then(|| format!("ip address add {address}/16 dev {}", shell_word(name)));
        Assignment { assigned: self, interface: Some(name.clone()), status, explanation, fix }
    }
}
