/// The header a frame starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Ethernet,
    /// No link header: IPv4 or IPv6, told apart by the first nibble.
    Ip,
    /// The link header has been stripped (Linux cooked, IPoIB) and named this EtherType.
    EtherType(u16),
    /// Native InfiniBand, from the local route header on.
    InfiniBand,
}

impl Link {
    /// As one word, which is how replay tells the probe.
    pub const fn to_bits(self) -> u32 {
        match self {
            Self::Ethernet => 0,
            Self::Ip => 1,
            Self::InfiniBand => 2,
            Self::EtherType(ether_type) => 1 << 16 | ether_type as u32,
        }
    }

    #[inline(always)]
    pub const fn from_bits(bits: u32) -> Self {
        match bits {
            0 => Self::Ethernet,
            1 => Self::Ip,
            2 => Self::InfiniBand,
            _ => Self::EtherType(bits as u16),
        }
    }
}

pub mod ether_type {
    pub const IPV4: u16 = 0x0800;
    pub const IPV6: u16 = 0x86dd;
    pub const ARP: u16 = 0x0806;
    /// Transparent bridging: an Ethernet header follows.
    pub const ETHERNET: u16 = 0x6558;
    pub const VLAN: u16 = 0x8100;
    pub const ROCE_V1: u16 = 0x8915;
    pub const PAUSE: u16 = 0x8808;
    pub const MPLS: u16 = 0x8847;
    /// Arista's timestamp header.
    pub const ARISTA: u16 = 0xd28b;

    #[inline(always)]
    pub const fn is_vlan(ether_type: u16) -> bool {
        matches!(ether_type, VLAN | 0x88a8 | 0x9100)
    }

    /// For a bare IP packet, from its first byte; 0 if it is none.
    #[inline(always)]
    pub const fn of_ip(first_byte: u8) -> u16 {
        match first_byte >> 4 {
            4 => IPV4,
            6 => IPV6,
            _ => 0,
        }
    }
}
