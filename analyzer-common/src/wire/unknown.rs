//! What the parser knows by name and does not analyse, so that a report can say what it has left out.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Opcode, Service};

/// A header that the parser does not enter, and that may well hold RDMA traffic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Encapsulation(u32);

/// The field that names an [`Encapsulation`], and its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NamedBy {
    EtherType(u16),
    IpProtocol(u16),
    GreProtocol(u16),
    UdpPort(u16),
}

impl Encapsulation {
    pub const NONE: Self = Self(0);
    pub const ULTRA_ETHERNET_PORT: u16 = 4793;
    /// MRC uses this or RoCE's.
    pub const MRC_PORT: u16 = 4971;

    /// Leaves out 802.3's lengths, LACP, EAPOL, LLDP, PTP, FIP and loopback tests, which every link has.
    #[inline(always)]
    pub fn of_ether_type(ether_type: u16) -> Self {
        match ether_type {
            ..0x0600 | 0x8809 | 0x888e | 0x88cc | 0x88f7 | 0x8914 | 0x9000 => Self::NONE,
            _ => Self(1 << 16 | u32::from(ether_type)),
        }
    }

    /// Leaves out ICMP, IGMP, OSPF, PIM and VRRP.
    #[inline(always)]
    pub fn of_ip_protocol(protocol: u8) -> Self {
        match protocol {
            1 | 2 | 89 | 103 | 112 => Self::NONE,
            _ => Self(2 << 16 | u32::from(protocol)),
        }
    }

    #[inline(always)]
    pub fn of_gre_protocol(protocol: u16) -> Self {
        Self(3 << 16 | u32::from(protocol))
    }

    /// Only the ports of other transports, and of tunnels: GTP-U, VXLAN-GPE, GUE, MPLS in UDP and TZSP.
    #[inline(always)]
    pub fn of_udp_port(port: u16) -> Self {
        match port {
            Self::ULTRA_ETHERNET_PORT | Self::MRC_PORT | 2152 | 4790 | 6080 | 6635 | 37008 => {
                Self(4 << 16 | u32::from(port))
            }
            _ => Self::NONE,
        }
    }

    #[inline(always)]
    pub fn bits(self) -> u32 {
        self.0
    }

    pub fn named_by(self) -> NamedBy {
        let value = self.0 as u16;
        match self.0 >> 16 {
            1 => NamedBy::EtherType(value),
            2 => NamedBy::IpProtocol(value),
            3 => NamedBy::GreProtocol(value),
            _ => NamedBy::UdpPort(value),
        }
    }
}

/// A transport with a BTH whose PSNs do not follow RC's rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsequenced {
    /// Multipath Reliable Connection (OCP, 1.0).
    Mrc,
    /// Mellanox's Dynamically Connected transport, which borrows RD's opcodes.
    Dc,
    Other,
}

impl Unsequenced {
    pub const MRC_NACK: u8 = 0xdd;
    /// In the BTH's byte with AckReq.
    pub const MRC_RETRANSMISSION: u8 = 0x20;

    /// For an opcode that is not RC's, UC's, UD's or XRC's.
    #[inline(always)]
    pub fn of(opcode: Opcode) -> Self {
        match opcode.get() {
            0xc6..=0xcb | 0xd1 | 0xd8 | 0xd9 | 0xdc..=0xde => Self::Mrc,
            _ if matches!(opcode.service(), Service::Rd) => Self::Dc,
            _ => Self::Other,
        }
    }
}
