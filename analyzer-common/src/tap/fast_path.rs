//! Reads a frame of one of the usual forms as a few words at fixed offsets, and hands it to its flow's fast path.
//!
//! The usual forms are Ethernet with one VLAN tag at most, then IPv4 with no options or IPv6 with no extension header,
//! bare or inside ERSPAN II or III. The general parser takes all others, and whatever is not predicted.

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
    /// The flow's slot and its hot line. It need not find every flow, and the minimal fast path needs no slot.
    fn line(&self, packet: &impl PacketFields) -> Option<(u32, &HotLine)>;
    fn surroundings(&self, slot: u32) -> impl Surroundings;
    fn counters(&mut self) -> Option<&mut Counters>;
    /// Takes a predicted packet for the flight recorder, if that is on.
    fn record(&mut self, slot: u32, packet: &impl PacketFields);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// Nothing has been changed, and the slow path must take the frame.
    NotPredicted,
    /// Nothing has been changed. The frame is of no usual form, or its first buffer ends too soon, or the minimal
    /// fast path has not taken it.
    NotRecognised,
}

/// UDP, the BTH and an AETH.
const TRANSPORT: usize = 8 + 12 + 4;
/// The bytes of ERSPAN III with its subheader, and before them GRE and IPv4.
const ERSPAN: usize = 20 + 8 + 12 + 8;

/// The fast path reads no further into a frame: to the end of a READ's RETH, in tagged IPv6, in ERSPAN III.
pub const FAST_PATH_BYTES: usize = (18 + ERSPAN + 18 + 40 + 8 + 12 + 16).next_multiple_of(8);

/// With `IS_MINIMAL` it recognises only bare IPv4, and is small enough to keep its values in registers.
#[inline(always)]
pub fn fast_path<const IS_MINIMAL: bool>(frame: impl Cursor, to: &mut impl Datapath) -> Outcome {
    ethernet::<IS_MINIMAL, false>(frame, None, to).unwrap_or(Outcome::NotRecognised)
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
fn ethernet<const IS_MINIMAL: bool, const IS_MIRRORED: bool>(
    frame: impl Cursor,
    outer: Option<Path>,
    to: &mut impl Datapath,
) -> Option<Outcome> {
    let head = frame.first()?;
    let link = |is_tagged| LinkHeader { head, is_tagged, outer };
    let is_tagged = head.field(12) == ether_type::VLAN.to_be_bytes();
    if IS_MINIMAL && !is_tagged {
        // A copy of its own, in which every offset is a constant.
        return network::<IS_MINIMAL, IS_MIRRORED>(frame.skip(12), link(false), to);
    }
    network::<IS_MINIMAL, IS_MIRRORED>(
        if is_tagged { frame.skip(16) } else { frame.skip(12) },
        link(is_tagged),
        to,
    )
}

#[inline(always)]
fn network<const IS_MINIMAL: bool, const IS_MIRRORED: bool>(
    from_type: impl Cursor,
    link: LinkHeader<'_>,
    to: &mut impl Datapath,
) -> Option<Outcome> {
    let (ip, packet) = (from_type.first::<{ 22 + TRANSPORT }>()?, from_type.skip(2));
    // The EtherType, and IPv4's version and header length.
    if u32::from_ne_bytes(ip.field(0)) & u32::from_ne_bytes([0xff, 0xff, 0xff, 0])
        == u32::from_ne_bytes([8, 0, 0x45, 0])
    {
        ipv4::<IS_MINIMAL, IS_MIRRORED>(packet, ip.last_chunk()?, link, to)
    } else if ip.u16(0) == ether_type::IPV6 && !IS_MINIMAL {
        ipv6(packet, link, to)
    } else {
        None
    }
}

#[inline(always)]
fn ipv4<const IS_MINIMAL: bool, const IS_MIRRORED: bool>(
    packet: impl Cursor,
    ip: &[u8; 20 + TRANSPORT],
    link: LinkHeader<'_>,
    to: &mut impl Datapath,
) -> Option<Outcome> {
    // One word holds the fragment fields and the protocol. Only the "don't fragment" flag and the TTL may vary.
    let protocol = u32::from_ne_bytes(ip.field(6)) & u32::from_ne_bytes([0x3f, 0xff, 0, 0xff]);
    let is = |wanted: u8| protocol == u32::from_ne_bytes([0, 0, 0, wanted]);
    if is(protocol::UDP) && ip.field(22) == to.ports().roce.to_be_bytes() {
        return Some(transport::<IS_MINIMAL, _, _>(
            InPlace { packet, ip, hashed_hosts: 0, path: Path::default(), cpu: 0 },
            link,
            to,
        ));
    }
    core::hint::cold_path();
    let sender = || u32::from_ne_bytes(ip.field(12));
    if is(protocol::TCP) && wire::class_of_tcp(ip.u16(20), ip.u16(22), to.ports()) == Class::Tcp {
        not_roce(Class::Tcp, sender(), to)
    } else if is(protocol::UDP) && wire::is_plain_udp(ip.u16(22)) {
        not_roce(Class::Udp, sender(), to)
    } else if is(protocol::GRE) && !IS_MIRRORED && !IS_MINIMAL {
        erspan(packet, link.path(to).with_ttl(ip[8]), to)
    } else {
        None
    }
}

#[inline(always)]
fn ipv6(packet: impl Cursor, link: LinkHeader<'_>, to: &mut impl Datapath) -> Option<Outcome> {
    let ip = packet.first::<{ 40 + TRANSPORT }>()?;
    let sender = || Address::from_octets(ip.field(8)).fingerprint();
    match (ip[0] >> 4, ip[6]) {
        (6, protocol::UDP) if ip.field(42) == to.ports().roce.to_be_bytes() => {
            let [src, dst] = [ip.field(8), ip.field(24)].map(Address::from_octets);
            let hashed_hosts = FlowKey::hash_hosts(src, dst, 0, to.seed());
            Some(transport::<false, _, _>(
                InPlace { packet, ip, hashed_hosts, path: Path::default(), cpu: 0 },
                link,
                to,
            ))
        }
        (6, protocol::TCP) if wire::class_of_tcp(ip.u16(40), ip.u16(42), to.ports()) == Class::Tcp => {
            not_roce(Class::Tcp, sender(), to)
        }
        (6, protocol::UDP) if wire::is_plain_udp(ip.u16(42)) => not_roce(Class::Udp, sender(), to),
        _ => None,
    }
}

#[inline(always)]
fn not_roce(class: Class, sender: u32, to: &mut impl Datapath) -> Option<Outcome> {
    to.counters()?.count_from(class, sender);
    Some(Outcome::Done)
}

#[inline(always)]
fn erspan(packet: impl Cursor, path: Path, to: &mut impl Datapath) -> Option<Outcome> {
    let head = packet.first::<ERSPAN>()?;
    // Type III's details must say that an Ethernet frame follows.
    let details = head.u16(38);
    let (inner, path) = match (head[20], head.u16(22), details & 0x7c01) {
        (wire::GRE_SEQUENCED, wire::ERSPAN, _) => (packet.skip(36), path),
        (wire::GRE_SEQUENCED, wire::ERSPAN_III, 0) => {
            (packet.skip(40), wire::path_with_direction(path, details))
        }
        (wire::GRE_SEQUENCED, wire::ERSPAN_III, 1) => {
            (packet.skip(48), wire::path_with_direction(path, details))
        }
        _ => return None,
    };
    let source = || Address::from_raw_ipv4(u32::from_ne_bytes(head.field(12)));
    let outcome =
        ethernet::<false, true>(inner, Some(wire::path_with_session(path, source(), head.field(28))), to)?;
    if outcome == Outcome::Done
        && let Some(counters) = to.counters()
    {
        let (sequence, session) = (head.u32(24), head.u16(30) & 0x3ff);
        counters.count_erspan(&Mirror { source: source(), sequence, session, kind: Mirror::SEQUENCED });
    }
    Some(outcome)
}

#[inline(always)]
fn transport<const IS_MINIMAL: bool, C: Cursor, const N: usize>(
    mut packet: InPlace<'_, C, N>,
    link: LinkHeader<'_>,
    to: &mut impl Datapath,
) -> Outcome {
    let Some((slot, line)) = to.line(&packet) else { return Outcome::NotPredicted };
    // Only now, so that the CPU works these out while it waits for the line.
    (packet.path, packet.cpu) = (link.path(to), to.cpu());
    if !fast_step::<IS_MINIMAL>(line, &packet, &to.surroundings(slot)) {
        return if IS_MINIMAL { Outcome::NotRecognised } else { Outcome::NotPredicted };
    }
    to.record(slot, &packet);
    Outcome::Done
}

/// A RoCEv2 packet where it lies. `ip` is its first `N` bytes, up to the end of an AETH.
struct InPlace<'a, C, const N: usize> {
    packet: C,
    ip: &'a [u8; N],
    /// Only for IPv6.
    hashed_hosts: u64,
    /// As far as the link.
    path: Path,
    cpu: u32,
}

impl<C, const N: usize> InPlace<'_, C, N> {
    const UDP: usize = N - TRANSPORT;
    const BTH: usize = Self::UDP + 8;
    const IS_IPV4: bool = Self::UDP == 20;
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
        fn path(self) -> u32 {
            let ttl = self.ip[if Self::IS_IPV4 { 8 } else { 7 }];
            self.path.with_ttl(ttl).for_prediction(self.tos(), Self::UDP as u32, self.cpu)
        }
        fn any_path(self) -> u32 { Path::ANY.for_prediction(self.tos(), Self::UDP as u32, self.cpu) }
        fn reth(self) -> Option<(u32, u32)> {
            self.packet.skip(Self::BTH + 12).first::<16>().map(|reth| (reth.u32(4), reth.u32(12)))
        }
    }
}
