//! Reads a frame of one of the usual forms as a few words at fixed offsets, and hands it to its flow's fast path.
//!
//! The usual forms are Ethernet with one VLAN tag at most, then IPv4 with no options or IPv6 with no extension header,
//! bare or inside ERSPAN II or III. The general parser takes all others, and whatever is not predicted.

use core::cell::Cell;

use super::Counters;
use crate::flow::{HotLine, PacketFields, Surroundings, fast_step, inlined};
use crate::wire::{
    self, Address, Class, Fields, FlowKey, Mirror, Opcode, Path, Ports, Psn, Qpn, ether_type, protocol,
};

/// The bytes of a frame's first buffer from some point on.
pub trait Cursor: Copy {
    fn first<const N: usize>(&self) -> Option<&[u8; N]>;
    /// Only as many as [`Cursor::first`] has shown to be there.
    fn skip(self, bytes: usize) -> Self;
    fn is_shorter_than(&self, len: u32) -> bool;
}

impl Cursor for &[u8] {
    #[inline(always)]
    fn first<const N: usize>(&self) -> Option<&[u8; N]> {
        self.first_chunk()
    }

    #[inline(always)]
    fn skip(self, bytes: usize) -> Self {
        self.get(bytes..).unwrap_or_default()
    }

    #[inline(always)]
    fn is_shorter_than(&self, len: u32) -> bool {
        self.len() < len as usize
    }
}

/// What the probe and replay each provide to the fast path.
pub trait Datapath {
    fn seed(&self) -> &[u64; 4];
    fn ports(&self) -> &Ports;
    /// The path as far as the interface.
    fn arrival(&self) -> Path;
    fn cpu(&self) -> u32;
    /// Returns `value`. The probe has it worked out here and now, so that it need not keep what it was made from.
    #[inline(always)]
    fn settle(&self, value: u32) -> u32 {
        value
    }
    /// The number of the line that the flow most likely has.
    fn guess_line(&self, packet: &impl PacketFields) -> u32;
    /// The flow's hot line, starting from that guess, which it corrects. It need not find every flow.
    fn line(&self, packet: &impl PacketFields, number: &Cell<u32>) -> Option<&HotLine>;
    fn surroundings(&self, line: &Cell<u32>) -> impl Surroundings;
    fn counters(&mut self) -> Option<&mut Counters>;
    /// Takes a predicted packet for the flight recorder, if that is on.
    fn record(&mut self, line: u32, packet: &impl PacketFields);
}

/// UDP, the BTH and an AETH.
const TRANSPORT: usize = 8 + 12 + 4;
/// The bytes of ERSPAN III with its subheader, and before them GRE and IPv4.
const ERSPAN: usize = 20 + 8 + 12 + 8;

/// The fast path reads no further into a frame: to the end of a READ's RETH, in tagged IPv6, in ERSPAN III.
pub const FAST_PATH_BYTES: usize = (18 + ERSPAN + 18 + 40 + 8 + 12 + 16).next_multiple_of(8);

/// True if it has counted the frame. Otherwise nothing has been changed, and the slow path must take it.
///
/// With `IS_SPECIALISED` each form that taps often carry has a copy of [`fast_step`] to itself, in which the offsets are
/// constants. The branch to a form is taken where the test for the one before fails, so it costs that one nothing.
/// Without, the code is a third of the size and slower.
#[inline(always)]
pub fn fast_path<const IS_SPECIALISED: bool>(frame: impl Cursor, to: &mut impl Datapath) -> bool {
    ethernet::<IS_SPECIALISED, false>(frame, None, to).is_some()
}

#[derive(Clone, Copy)]
struct LinkHeader<'a> {
    head: &'a [u8; 14 + 20 + TRANSPORT],
    is_tagged: bool,
    /// The path through a mirror's tunnel.
    outer: Option<Path>,
}

impl LinkHeader<'_> {
    #[inline(always)]
    fn path(self, to: &impl Datapath) -> Path {
        let path = self.outer.unwrap_or_else(|| to.arrival()).with_macs(self.head.field(4));
        if self.is_tagged { wire::path_with_tag(path, self.head.u16(14)) } else { path }
    }
}

#[inline(always)]
fn ethernet<const IS_SPECIALISED: bool, const IS_MIRRORED: bool>(
    frame: impl Cursor,
    outer: Option<Path>,
    to: &mut impl Datapath,
) -> Option<()> {
    let head = frame.first()?;
    let link = |is_tagged| LinkHeader { head, is_tagged, outer };
    let is_tagged = head.field(12) == ether_type::VLAN.to_be_bytes();
    if IS_SPECIALISED && !is_tagged {
        return network::<true, IS_MIRRORED>(frame.skip(12), link(false), to);
    }
    let from_type = if is_tagged { frame.skip(16) } else { frame.skip(12) };
    network::<IS_SPECIALISED, IS_MIRRORED>(from_type, link(is_tagged), to)
}

#[inline(always)]
fn network<const IS_SPECIALISED: bool, const IS_MIRRORED: bool>(
    from_type: impl Cursor,
    link: LinkHeader<'_>,
    to: &mut impl Datapath,
) -> Option<()> {
    let (ip, packet) = (from_type.first::<{ 22 + TRANSPORT }>()?, from_type.skip(2));
    // The EtherType, and IPv4's version and header length.
    if u32::from_ne_bytes(ip.field(0)) & u32::from_ne_bytes([0xff, 0xff, 0xff, 0])
        == u32::from_ne_bytes([8, 0, 0x45, 0])
    {
        ipv4::<IS_SPECIALISED, IS_MIRRORED>(packet, ip.last_chunk()?, link, to)
    } else if ip.field(0) == ether_type::IPV6.to_be_bytes() {
        ipv6::<IS_SPECIALISED>(packet, link, to)
    } else {
        None
    }
}

#[inline(always)]
fn ipv4<const IS_SPECIALISED: bool, const IS_MIRRORED: bool>(
    packet: impl Cursor,
    ip: &[u8; 20 + TRANSPORT],
    link: LinkHeader<'_>,
    to: &mut impl Datapath,
) -> Option<()> {
    // One word holds the fragment fields and the protocol. Only the "don't fragment" flag and the TTL may vary.
    let protocol = u32::from_ne_bytes(ip.field(6)) & u32::from_ne_bytes([0x3f, 0xff, 0, 0xff]);
    let is = |wanted: u8| protocol == u32::from_ne_bytes([0, 0, 0, wanted]);
    let sender = || u32::from_ne_bytes(ip.field(12));
    if is(protocol::UDP) && ip.field(22) == to.ports().roce.to_be_bytes() {
        return transport::<IS_SPECIALISED, _, _>(InPlace::new(packet, ip, 0), link, to);
    }
    core::hint::cold_path();
    if is(protocol::TCP) && wire::class_of_tcp(ip.u16(20), ip.u16(22), to.ports()) == Class::Tcp {
        not_roce(Class::Tcp, sender(), to)
    } else if is(protocol::UDP) && wire::is_plain_udp(ip.u16(22)) {
        not_roce(Class::Udp, sender(), to)
    } else if !is(protocol::GRE) || IS_MIRRORED {
        None
    } else if IS_SPECIALISED && !link.is_tagged {
        erspan::<true>(packet, ip, to)
    } else {
        erspan::<false>(packet, ip, to)
    }
}

#[inline(always)]
fn ipv6<const IS_SPECIALISED: bool>(
    packet: impl Cursor,
    link: LinkHeader<'_>,
    to: &mut impl Datapath,
) -> Option<()> {
    let ip = packet.first::<{ 40 + TRANSPORT }>()?;
    let sender = || Address::from_octets(ip.field(8)).fingerprint();
    match (ip[0] >> 4, ip[6]) {
        (6, protocol::UDP) if ip.field(42) == to.ports().roce.to_be_bytes() => {
            let [src, dst] = [ip.field(8), ip.field(24)].map(Address::from_octets);
            let hashed_hosts = FlowKey::hash_hosts(src, dst, 0, to.seed());
            transport::<IS_SPECIALISED, _, _>(InPlace::new(packet, ip, hashed_hosts), link, to)
        }
        (6, protocol::TCP) if wire::class_of_tcp(ip.u16(40), ip.u16(42), to.ports()) == Class::Tcp => {
            not_roce(Class::Tcp, sender(), to)
        }
        (6, protocol::UDP) if wire::is_plain_udp(ip.u16(42)) => not_roce(Class::Udp, sender(), to),
        _ => None,
    }
}

#[inline(always)]
fn not_roce(class: Class, sender: u32, to: &mut impl Datapath) -> Option<()> {
    to.counters().map(|counters| counters.count_from(class, sender))
}

/// `head` is the start of `packet`, which is GRE in IPv4.
#[inline(always)]
fn erspan<const IS_SPECIALISED: bool>(
    packet: impl Cursor,
    head: &[u8; 20 + TRANSPORT],
    to: &mut impl Datapath,
) -> Option<()> {
    let gre = u32::from_ne_bytes(head.field(20)) & u32::from_ne_bytes([0xff, 0, 0xff, 0xff]);
    let is = |protocol: u16| gre == u32::from_be(u32::from(wire::GRE_SEQUENCED) << 24 | u32::from(protocol));
    // Type III's details must say that an Ethernet frame follows. Their last bit says that a subheader comes first.
    let details = u16::from_ne_bytes(head.field(38)) & u16::from_ne_bytes([0x7c, 1]);
    let (inner, path) = if is(wire::ERSPAN_III) && details == 0 {
        (packet.skip(40), wire::path_with_direction(to.arrival(), head[39]))
    } else if is(wire::ERSPAN) {
        (packet.skip(36), to.arrival())
    } else if is(wire::ERSPAN_III) && details == u16::from_ne_bytes([0, 1]) {
        (packet.skip(48), wire::path_with_direction(to.arrival(), head[39]))
    } else {
        return None;
    };
    let source = || Address::from_raw_ipv4(u32::from_ne_bytes(head.field(12)));
    ethernet::<IS_SPECIALISED, true>(
        inner,
        Some(wire::path_with_session(path, source(), head.field(28))),
        to,
    )?;
    if let Some(counters) = to.counters() {
        let (sequence, session) = (head.u32(24), head.u16(30) & 0x3ff);
        counters.count_erspan(&Mirror { source: source(), sequence, session, kind: Mirror::SEQUENCED });
    }
    Some(())
}

#[inline(always)]
fn transport<const IS_SPECIALISED: bool, C: Cursor, const N: usize>(
    mut packet: InPlace<'_, C, N>,
    link: LinkHeader<'_>,
    to: &mut impl Datapath,
) -> Option<()> {
    // First, so that little has to be kept across the probe's calls to the kernel.
    packet.cpu = to.cpu();
    let path = link.path(to).with_ttl(packet.ttl());
    packet.path = to.settle(path.for_prediction(packet.tos(), (N - TRANSPORT) as u32, packet.cpu));
    // The kernel reads a key from memory, so there it takes no register.
    let number = &Cell::new(to.guess_line(&packet));
    fast_step::<IS_SPECIALISED>(to.line(&packet, number)?, &packet, &to.surroundings(number)).then_some(())?;
    to.record(number.get(), &packet);
    Some(())
}

/// A RoCEv2 packet where it lies. `ip` is its first `N` bytes, up to the end of an AETH.
struct InPlace<'a, C, const N: usize> {
    packet: C,
    ip: &'a [u8; N],
    /// Only for IPv6.
    hashed_hosts: u64,
    /// [`Path::for_prediction`].
    path: u32,
    cpu: u32,
}

impl<'a, C, const N: usize> InPlace<'a, C, N> {
    const UDP: usize = N - TRANSPORT;
    const BTH: usize = Self::UDP + 8;
    const IS_IPV4: bool = Self::UDP == 20;

    #[inline(always)]
    fn new(packet: C, ip: &'a [u8; N], hashed_hosts: u64) -> Self {
        Self { packet, ip, hashed_hosts, path: 0, cpu: 0 }
    }

    #[inline(always)]
    fn ttl(&self) -> u8 {
        self.ip[if Self::IS_IPV4 { 8 } else { 7 }]
    }
}

impl<C: Cursor, const N: usize> PacketFields for InPlace<'_, C, N> {
    inlined! {
        fn hosts(self) -> u64 { if Self::IS_IPV4 { u64::from_ne_bytes(self.ip.field(12)) } else { self.hashed_hosts } }
        fn qpn(self) -> u32 { u32::from_ne_bytes(self.ip.field(Self::BTH + 4)) & Qpn::MULTICAST.as_on_the_wire() }
        fn tos(self) -> u8 { if Self::IS_IPV4 { self.ip[1] } else { (self.ip.u16(0) >> 4) as u8 } }
        fn ip_id(self) -> u16 { if Self::IS_IPV4 { u16::from_ne_bytes(self.ip.field(4)) } else { 0 } }
        fn length(self) -> u32 { self.ip.u16(Self::UDP + 4).into() }
        fn is_short(self) -> bool { self.packet.skip(Self::UDP).is_shorter_than(self.length()) }
        fn opcode(self) -> Opcode { Opcode::new(self.ip[Self::BTH]) }
        fn pad_and_version(self) -> u8 { self.ip[Self::BTH + 1] }
        fn ack_request(self) -> u8 { self.ip[Self::BTH + 8] }
        fn psn(self) -> Psn { Psn::new(self.ip.u32(Self::BTH + 8)) }
        fn aeth(self) -> [u8; 4] { self.ip.field(Self::BTH + 12) }
        fn path(self) -> u32 { self.path }
        fn any_path(self) -> u32 { Path::ANY.for_prediction(self.tos(), Self::UDP as u32, self.cpu) }
        fn reth(self) -> Option<(u32, u32)> {
            self.packet.skip(Self::BTH + 12).first::<16>().map(|reth| (reth.u32(4), reth.u32(12)))
        }
    }
}
