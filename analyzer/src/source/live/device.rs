//! Network devices, read over netlink because sysfs shows the old namespace's devices after `unshare`.

use std::io;

use netlink_packet_core::{DefaultNla, Emitable};
use netlink_packet_route::AddressFamily;
use netlink_packet_route::RouteNetlinkMessage::GetLink;
use netlink_packet_route::link::{LinkAttribute, LinkFlags, LinkHeader, LinkLayerType, LinkMessage, Stats64};

use crate::netlink::{self, Attributes, Payload, ROUTE};

const IFLA_XDP_ATTACHED: u16 = 2;
/// The longest alternative name of an interface.
const MAX_NAME_LEN: usize = 127;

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
    pub framing: Framing,
    /// The kind of a virtual device: `veth`, `vlan`, `bond`.
    pub kind: String,
    pub mtu: u32,
    /// Administratively up, and with a carrier.
    pub up: bool,
    pub carrier_changes: u32,
    pub has_xdp: bool,
    /// The device it is stacked on, or the other end of a veth pair.
    pub lower: Option<u32>,
    /// The namespace that `lower` is in, unless it is this one.
    pub lower_namespace: Option<u32>,
    /// The bond or bridge that it belongs to.
    pub master: Option<u32>,
    statistics: Stats64,
}

impl Device {
    pub fn all() -> io::Result<Vec<Self>> {
        Ok(netlink::dump(ROUTE, GetLink(LinkMessage::default()))?.iter().filter_map(Self::parse).collect())
    }

    /// Alternative names work too.
    pub fn named(name: &str) -> io::Result<Option<Self>> {
        if name.is_empty() || name.len() > MAX_NAME_LEN || name.contains('\0') {
            return Ok(None);
        }
        let name = DefaultNla::new(libc::IFLA_ALT_IFNAME, format!("{name}\0").into_bytes());
        Self::find(0, Some(LinkAttribute::Other(name)))
    }

    fn find(index: u32, attribute: Option<LinkAttribute>) -> io::Result<Option<Self>> {
        let mut query = LinkMessage::default();
        query.header.index = index;
        query.attributes.extend(attribute);
        match netlink::request(ROUTE, GetLink(query), 0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            replies => Ok(replies?.iter().find_map(Self::parse)),
        }
    }

    pub(super) fn parse(payload: &Payload) -> Option<Self> {
        // Bridges describe their ports in messages of the same type but another family.
        let header =
            LinkHeader::parse(payload).ok().filter(|it| it.interface_family == AddressFamily::Unspec)?;
        let attributes = Attributes::after(header.buffer_len(), payload);
        Some(Self {
            index: header.index,
            name: attributes.text(libc::IFLA_IFNAME)?,
            framing: match header.link_layer_type {
                LinkLayerType::Ether => Framing::Ethernet,
                LinkLayerType::Loopback => Framing::Loopback,
                _ => Framing::Bare,
            },
            kind: attributes.nested(libc::IFLA_LINKINFO).text(libc::IFLA_INFO_KIND).unwrap_or_default(),
            mtu: attributes.u32(libc::IFLA_MTU).unwrap_or(0),
            up: header.flags.contains(LinkFlags::Up | LinkFlags::LowerUp),
            carrier_changes: attributes.u32(libc::IFLA_CARRIER_CHANGES).unwrap_or(0),
            has_xdp: matches!(
                attributes.nested(libc::IFLA_XDP).bytes(IFLA_XDP_ATTACHED),
                Some([1..=u8::MAX])
            ),
            lower: attributes.u32(libc::IFLA_LINK),
            lower_namespace: attributes.u32(libc::IFLA_LINK_NETNSID),
            master: attributes.u32(libc::IFLA_MASTER),
            statistics: Stats64::parse(attributes.bytes(libc::IFLA_STATS64).unwrap_or_default()).ok()?,
        })
    }

    /// Frames that were meant for this device and never reached its hooks, since it was created.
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

    pub fn frames_sent(&self) -> u64 {
        self.statistics.tx_packets
    }

    fn other_end(&self) -> Option<Self> {
        let namespace = self.lower_namespace.map(|id| LinkAttribute::IfNetnsId(id as i32));
        Self::find(self.lower?, namespace).ok()?
    }
}
