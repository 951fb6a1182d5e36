//! Network devices as the kernel describes them. Sysfs would show another namespace's after `unshare`.

use std::io;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::netlink::{self, Message};

const IFLA_XDP_ATTACHED: u16 = 2;
/// The longest alternative name of an interface.
const LONGEST_NAME: usize = 127;

/// `struct ifinfomsg`
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct LinkHeader {
    family: u16,
    link_type: u16,
    index: u32,
    flags: u32,
    change: u32,
}

/// The start of `struct rtnl_link_stats64`.
#[derive(Clone, Copy, Debug, Default, FromBytes)]
#[repr(C)]
struct Statistics {
    _traffic_and_errors: [u64; 7],
    tx_dropped: u64,
    _multicast_and_collisions: [u64; 2],
    rx_length_errors: u64,
    rx_over_errors: u64,
    rx_crc_errors: u64,
    _rx_frame_errors: u64,
    rx_fifo_errors: u64,
    rx_missed_errors: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Framing {
    #[default]
    Ethernet,
    /// Ethernet headers, but each frame both leaves and arrives.
    Loopback,
    /// No Ethernet header: IPoIB, tun.
    Bare,
}

#[derive(Clone, Debug, Default)]
pub struct Device {
    pub index: u32,
    pub name: String,
    /// An `ARPHRD_*` number.
    pub link_type: u16,
    pub framing: Framing,
    /// Of a virtual device: `veth`, `vlan`, `bond`.
    pub kind: String,
    pub mtu: u32,
    /// Switched on, and with a carrier.
    pub up: bool,
    pub carrier_changes: u32,
    pub has_xdp: bool,
    /// The device it is stacked on, or the other end of a veth pair.
    pub lower: Option<u32>,
    /// The namespace that `lower` is in, unless it is this one.
    pub lower_namespace: Option<u32>,
    /// The bond or bridge that it belongs to.
    pub master: Option<u32>,
    statistics: Statistics,
}

impl Device {
    pub fn all() -> io::Result<Vec<Self>> {
        let answers = netlink::dump(&Message::new(libc::RTM_GETLINK, &LinkHeader::default()))?;
        Ok(answers.iter().filter_map(Self::parse).collect())
    }

    /// Alternative names work too.
    pub fn named(name: &str) -> io::Result<Option<Self>> {
        if name.is_empty() || name.len() > LONGEST_NAME || name.contains('\0') {
            return Ok(None);
        }
        let query = Message::new(libc::RTM_GETLINK, &LinkHeader::default());
        Self::find(&query.with(libc::IFLA_ALT_IFNAME, format!("{name}\0").as_bytes()))
    }

    fn find(query: &Message) -> io::Result<Option<Self>> {
        match netlink::request(query) {
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Ok(None),
            answers => Ok(answers?.iter().find_map(Self::parse)),
        }
    }

    pub(super) fn parse(message: &Message) -> Option<Self> {
        let (header, attributes) = message.parts::<LinkHeader>()?;
        // Bridges announce their ports in messages of the same kind and another family.
        if header.family != 0 {
            return None;
        }
        let xdp = attributes.nested(libc::IFLA_XDP);
        let running = (libc::IFF_UP | libc::IFF_LOWER_UP) as u32;
        Some(Self {
            index: header.index,
            name: attributes.text(libc::IFLA_IFNAME)?,
            link_type: header.link_type,
            framing: match header.link_type {
                libc::ARPHRD_ETHER => Framing::Ethernet,
                libc::ARPHRD_LOOPBACK => Framing::Loopback,
                _ => Framing::Bare,
            },
            kind: attributes.nested(libc::IFLA_LINKINFO).text(libc::IFLA_INFO_KIND).unwrap_or_default(),
            mtu: attributes.get(libc::IFLA_MTU).unwrap_or(0),
            up: header.flags & running == running,
            carrier_changes: attributes.get(libc::IFLA_CARRIER_CHANGES).unwrap_or(0),
            has_xdp: xdp.get::<u8>(IFLA_XDP_ATTACHED).is_some_and(|how| how != 0),
            lower: attributes.get(libc::IFLA_LINK),
            lower_namespace: attributes.get(libc::IFLA_LINK_NETNSID),
            master: attributes.get(libc::IFLA_MASTER),
            statistics: attributes.get(libc::IFLA_STATS64).unwrap_or_default(),
        })
    }

    /// Frames that were meant for this device and never reached its hooks, since it was made.
    ///
    /// `rx_dropped` is left out: it also counts frames that the probe saw and no protocol then wanted, such as
    /// LLDP, so it rises on a faultless mirror.
    pub fn drops(&self) -> Option<u64> {
        if self.kind == "veth" {
            return Some(self.other_end()?.statistics.tx_dropped);
        }
        let counted = &self.statistics;
        // Some drivers count one overrun under several of these names.
        let overruns = counted.rx_missed_errors.max(counted.rx_fifo_errors).max(counted.rx_over_errors);
        Some(overruns + counted.rx_length_errors + counted.rx_crc_errors)
    }

    fn other_end(&self) -> Option<Self> {
        let mut query =
            Message::new(libc::RTM_GETLINK, &LinkHeader { index: self.lower?, ..LinkHeader::default() });
        if let Some(namespace) = self.lower_namespace {
            query = query.with(libc::IFLA_TARGET_NETNSID, namespace.as_bytes());
        }
        Self::find(&query).ok()?
    }
}
