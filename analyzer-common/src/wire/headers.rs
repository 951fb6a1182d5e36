//! What the parser finds in a frame.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Address, Encapsulation, Mac, Opcode, OpcodeInfo, Path, Psn, Qpn};

/// What a frame turned out to be. Each frame is counted under exactly one class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Class {
    Roce,
    Pause,
    Filtered,
    /// TCP on the port where programs swap QPNs.
    TcpSetup,
    Tcp,
    Udp,
    Sflow,
    Ip,
    Fragment,
    NonIp,
    UnknownLink,
    TunnelTooDeep,
    /// The frame ends inside a header.
    TruncatedHeader,
    BadIpHeader,
    /// The length fields leave no room for the transport headers.
    BadLength,
    BadTransportVersion,
    /// A RoCE packet from the session that mirrors dropped packets. It is counted under `Filtered`.
    Dropped,
    /// ARP or ICMPv6. It is counted under `NonIp` or `Ip`.
    Neighbour,
}

impl Class {
    pub const COUNT: usize = 16;
}

/// Source, destination, destination QPN and tenant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct FlowKey {
    pub src: Address,
    pub dst: Address,
    /// The QPN, and above it the tenant: one word, because the probe compares it for every packet.
    pub(super) queue: u64,
}

impl FlowKey {
    /// Marks a tenant, so that VNI 0 differs from no VXLAN.
    pub(super) const HAS_VNI: u32 = 1 << 24;

    #[inline(always)]
    pub fn new(src: Address, dst: Address, qpn: Qpn, vni: Option<u32>) -> Self {
        let tenant = vni.map_or(0, |vni| vni | Self::HAS_VNI);
        Self { src, dst, queue: u64::from(tenant) << 32 | u64::from(qpn.get()) }
    }

    #[inline(always)]
    pub fn qpn(&self) -> Qpn {
        Qpn::new(self.queue as u32)
    }

    #[inline(always)]
    pub fn with_qpn(&self, qpn: Qpn) -> Self {
        Self { queue: self.queue >> 32 << 32 | u64::from(qpn.get()), ..*self }
    }

    pub fn vni(&self) -> Option<u32> {
        let tenant = (self.queue >> 32) as u32;
        (tenant != 0).then_some(tenant & !Self::HAS_VNI)
    }

    /// The flow that goes the other way, to `qpn`.
    pub fn reversed(&self, qpn: Qpn) -> Self {
        Self::new(self.dst, self.src, qpn, self.vni())
    }

    /// Equality without the `memcmp` that the probe would run byte by byte.
    #[inline(always)]
    pub fn same_as(&self, other: &Self) -> bool {
        self.queue == other.queue && self.src.same_as(other.src) && self.dst.same_as(other.dst)
    }

    /// The two addresses and the tenant as one word: the bare address pair for plain IPv4, and else a keyed hash.
    #[inline(always)]
    pub fn hosts(&self, seed: &[u64; 4]) -> u64 {
        match (self.src.raw_ipv4(), self.dst.raw_ipv4(), (self.queue >> 32) as u32) {
            (Some(src), Some(dst), 0) => zerocopy::transmute!([src, dst]),
            (.., tenant) => Self::hash_hosts(self.src, self.dst, tenant, seed),
        }
    }

    #[inline(always)]
    pub fn hash_hosts(
        Address([a, b]): Address,
        Address([c, d]): Address,
        tenant: u32,
        seed: &[u64; 4],
    ) -> u64 {
        let mix = |word: u64, factor: u64| fold(word).wrapping_mul(factor);
        let src = mix(mix(a, seed[2]).wrapping_add(b), seed[3]);
        mix(mix(src.wrapping_add(c), seed[2]).wrapping_add(d), seed[3]).wrapping_add(tenant.into())
    }

    /// Of [`FlowKey::hosts`] and [`Qpn::as_on_the_wire`]. Its high bits are the best. An outsider cannot aim collisions
    /// at it without the random `seed`.
    #[inline(always)]
    pub fn hash(hosts: u64, qpn: u32, seed: &[u64; 4]) -> u64 {
        fold(u64::from(qpn).wrapping_mul(seed[0]).wrapping_add(hosts)).wrapping_mul(seed[1])
    }

    #[inline(always)]
    pub fn own_hash(&self, seed: &[u64; 4]) -> u64 {
        Self::hash(self.hosts(seed), self.qpn().as_on_the_wire(), seed)
    }
}

/// Lets a word's high half affect the low half of a product.
#[inline(always)]
fn fold(word: u64) -> u64 {
    word ^ word >> 32
}

/// An 802.1Q tag, or none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Vlan(u16);

impl Vlan {
    pub const NONE: Self = Self(0);
    /// The drop-eligible bit is of no interest, so it marks that there is a tag.
    const PRESENT: u16 = 0x1000;

    #[inline(always)]
    pub const fn tagged(tag: u16) -> Self {
        Self(tag | Self::PRESENT)
    }

    pub fn tag(self) -> Option<u16> {
        (self != Self::NONE).then_some(self.0 & !Self::PRESENT)
    }

    /// 0 without a tag, and for a tag that carries a priority only.
    #[inline(always)]
    pub const fn id(self) -> u16 {
        self.0 & 0xfff
    }

    pub fn priority(self) -> Option<u8> {
        self.tag().map(|tag| (tag >> 13) as u8)
    }
}

/// What is known about a frame from outside it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arrival {
    pub interface: u32,
    /// A tag that the device has taken out of the frame.
    pub vlan: Vlan,
}

impl Arrival {
    #[inline(always)]
    pub fn path(self) -> Path {
        Path::arriving(self.interface ^ u32::from(self.vlan.id()) << 20)
    }
}

/// The mirror tunnel that a frame came through. Only `kind` is set when there was none.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Mirror {
    pub source: Address,
    pub sequence: u32,
    pub session: u16,
    pub kind: u16,
}

impl Mirror {
    pub const NONE: u16 = 0;
    /// GRE, or ERSPAN I: only `source` means anything.
    pub const PLAIN: u16 = 1;
    /// ERSPAN III without sequence numbers.
    pub const SESSION: u16 = 2;
    pub const SEQUENCED: u16 = 3;
}

/// The first byte of an ACK extended transport header (AETH).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Syndrome(pub u8);

impl Syndrome {
    pub const SEQUENCE_ERROR: Self = Self(0x60);
    /// Stands in for a header that the tap truncated; a reserved value, so neither ACK nor NAK.
    pub const UNKNOWN: Self = Self(0xff);

    pub const NOT_ACK_BITS: u8 = 0xe0;

    #[inline(always)]
    pub const fn is_ack(self) -> bool {
        self.0 & Self::NOT_ACK_BITS == 0
    }

    #[inline(always)]
    pub const fn is_rnr(self) -> bool {
        self.0 >> 5 == 1
    }

    #[inline(always)]
    pub const fn is_nak(self) -> bool {
        self.is_rnr() || self.0.wrapping_sub(0x60) <= 4
    }

    /// A NAK that ends the connection.
    pub const fn is_fatal(self) -> bool {
        matches!(self.0, 0x61..=0x64)
    }
}

/// One parsed packet. It is reused from frame to frame, so fields that its class does not set are stale.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Headers {
    pub key: FlowKey,
    pub mirror: Mirror,
    /// The last two bytes of the destination MAC, then the source MAC.
    pub(super) macs: [u8; 8],
    /// The rest of the destination MAC.
    pub(super) next_hop_prefix: [u8; 4],
    pub psn: Psn,
    pub info: OpcodeInfo,
    /// From the IP header on, by the length fields.
    pub length: u32,
    pub payload: u32,
    /// The AETH, a READ's length, the start of an MRC NACK, or TCP's sequence number; [`Headers::TRUNCATED`] if the tap truncated it.
    pub extension: u32,
    /// The low half of a READ's address.
    /// For TCP, its FIN and RST flags.
    pub address: u32,
    pub interface: u32,
    pub path: Path,
    /// The length of the frame, and of its first buffer. The datapath sets them.
    pub frame_len: u32,
    pub first_buffer_len: u32,
    /// The header at which the parser gave up, for any class.
    pub unknown: Encapsulation,
    /// As loaded, with no byte swap.
    pub ip_id: u16,
    /// Where the network header starts in the frame.
    pub network_at: u16,
    /// Where the base transport header, TCP's payload or a pause frame's opcode starts.
    pub transport_at: u16,
    pub vlan: Vlan,
    /// The tag before `vlan`.
    pub outer_vlan: Vlan,
    /// 0 for RoCEv1 and InfiniBand.
    pub source_port: u16,
    /// The partition key; for TCP, the destination port.
    pub pkey: u16,
    /// DSCP and ECN.
    pub tos: u8,
    pub opcode: Opcode,
    pub ack_request: u8,
    /// The BTH's whole byte with AckReq.
    pub bth_flags: u8,
    /// [`Headers::ARP`] or [`Headers::ICMPV6`], which then starts at `transport_at`; 0 for any other frame.
    pub neighbour_protocol: u8,
    pub(super) padding: [u8; 5],
}

impl Headers {
    pub const TRUNCATED: u32 = u32::MAX;
    pub const ARP: u8 = 1;
    pub const ICMPV6: u8 = 2;

    #[inline(always)]
    pub fn mac(&self) -> Mac {
        let [_, _, mac @ ..] = self.macs;
        Mac(mac)
    }

    #[inline(always)]
    pub fn next_hop(&self) -> Mac {
        let ([a, b, c, d], [e, f, ..]) = (self.next_hop_prefix, self.macs);
        Mac([a, b, c, d, e, f])
    }

    #[inline(always)]
    pub fn syndrome(&self) -> Syndrome {
        Syndrome((self.extension >> 24) as u8)
    }

    /// The responder's count of messages. It wraps as a PSN does.
    #[inline(always)]
    pub fn msn(&self) -> Psn {
        Psn::new(self.extension)
    }

    #[inline(always)]
    pub fn is_congestion_marked(&self) -> bool {
        self.tos & 3 == 3
    }

    /// A datagram to the connection manager.
    #[inline(always)]
    pub fn is_management(&self) -> bool {
        self.info.is_datagram() && self.key.qpn() == Qpn::MANAGEMENT
    }

    #[inline(always)]
    pub fn is_truncated(&self) -> bool {
        self.frame_len < u32::from(self.network_at) + self.length
    }

    /// It is truncated, or goes on in a further buffer.
    #[inline(always)]
    pub fn is_short(&self) -> bool {
        self.first_buffer_len < u32::from(self.network_at) + self.length
    }

    #[inline(always)]
    pub fn path_for_prediction(&self, cpu: u32) -> u32 {
        self.path.for_prediction(self.tos, self.network_header_len().into(), cpu)
    }

    /// How far before the place of a UDP header the packet starts. Where there is no UDP, that is less than it seems.
    #[inline(always)]
    pub fn network_header_len(&self) -> u8 {
        self.transport_at.wrapping_sub(self.network_at).wrapping_sub(8) as u8
    }
}
