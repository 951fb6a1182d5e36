//! From a frame to its [`Headers`], one layer of link, network and transport at a time.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::bytes::Fields;
use super::link::ether_type;
use super::{
    Address, Arrival, Bytes, Class, Encapsulation, Headers, Link, Mirror, Opcode, Operation, Path, Psn,
    Unsequenced, Vlan, tunnel,
};

/// The parser never needs more of a frame than this.
pub const HEADER_BYTES: usize = 384;
/// How far into a frame a tunnel's inner frame may start.
const MAX_LAYER_OFFSET: u32 = 224;
/// VXLAN inside a mirror tunnel.
const MAX_TUNNELS: usize = 2;
const BTH_LEN: u32 = 12;
const ICRC_LEN: u32 = 4;

/// IP protocol numbers.
const TCP_FIN_OR_RST: u8 = 0b101;

pub mod protocol {
    pub const IPV4: u8 = 4;
    pub const TCP: u8 = 6;
    pub const IPV6: u8 = 41;
    pub const ETHERNET: u8 = 143;
    pub const UDP: u8 = 17;
    pub const GRE: u8 = 47;
    pub const ICMPV6: u8 = 58;
    /// What an InfiniBand global route header names as its next header.
    pub const BTH: u8 = 0x1b;
}

/// UDP ports.
mod port {
    pub const VXLAN: u16 = 4789;
    pub const GENEVE: u16 = 6081;
    pub const SFLOW: u16 = 6343;
    pub const LINUX_VXLAN: u16 = 8472;
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Ports {
    pub roce: u16,
    pub tcp_setup: u16,
}

/// The start of a layer: what it is and where.
#[derive(Clone, Copy)]
pub(super) struct Layer {
    pub ether_type: u16,
    pub at: usize,
}

/// What the layers so far add to the packet inside them.
#[derive(Clone, Copy, Default)]
pub(super) struct Outer {
    pub path: Path,
    /// The path as far as the interface.
    pub arrival: Path,
    pub tenant: u32,
    /// 3 if an overlay's outer header is marked as congested.
    pub ecn: u8,
}

/// Fills `out` as far as the class calls for.
#[inline(always)]
pub fn parse<B: Bytes + ?Sized>(
    frame: &B,
    link: Link,
    arrival: Arrival,
    ports: &Ports,
    out: &mut Headers,
) -> Class {
    (out.interface, out.vlan, out.outer_vlan) = (arrival.interface, arrival.vlan, Vlan::NONE);
    (out.mirror.kind, out.unknown, out.neighbour_protocol) = (Mirror::NONE, Encapsulation::NONE, 0);
    if link != Link::Ethernet {
        (out.next_hop_prefix, out.macs) = ([0; 4], [0; 8]);
    }
    let mut outer = Outer { path: arrival.path(), arrival: arrival.path(), ..Outer::default() };
    let ether_type = match link {
        Link::Ethernet => ether_type::ETHERNET,
        Link::EtherType(ether_type) => ether_type,
        Link::Ip => frame.get::<1>(0).map_or(0, |byte| ether_type::of_ip(byte[0])),
        Link::InfiniBand => return infiniband(frame, outer, out).unwrap_or_else(|class| class),
    };

    // The first layer stands outside the loop, so that plain traffic is parsed at constant offsets.
    let mut inner = match layer(frame, Layer { ether_type, at: 0 }, ports, &mut outer, out) {
        Ok(inner) => inner,
        Err(class) => return class,
    };
    for _ in 0..MAX_TUNNELS {
        let packed = frame.hide_from_verifier((inner.at as u32) << 16 | u32::from(inner.ether_type));
        if packed >> 16 > MAX_LAYER_OFFSET {
            break;
        }
        let start = Layer { ether_type: packed as u16, at: (packed >> 16) as u8 as usize };
        inner = match layer(frame, start, ports, &mut outer, out) {
            Ok(inner) => inner,
            Err(class) => return class,
        };
    }
    Class::TunnelTooDeep
}

/// `Ok` is a tunnel's inner layer; `Err` ends the parse, with [`Class::Roce`] among others.
#[inline(always)]
fn layer<B: Bytes + ?Sized>(
    frame: &B,
    Layer { mut ether_type, mut at }: Layer,
    ports: &Ports,
    outer: &mut Outer,
    out: &mut Headers,
) -> Result<Layer, Class> {
    if ether_type == ether_type::ETHERNET {
        ether_type = ethernet(frame.get(at).ok_or(Class::TruncatedHeader)?, outer, out);
        at += 14;
    }
    if ether_type != ether_type::IPV4 {
        for _ in 0..2 {
            if ether_type::is_vlan(ether_type) {
                ether_type = vlan_tag(frame.get(at).ok_or(Class::TruncatedHeader)?, outer, out);
                at += 4;
            }
        }
    }
    network(frame, Layer { ether_type, at }, ports, outer, out)
}

/// Returns the EtherType.
#[inline(always)]
fn ethernet(header: &[u8; 14], outer: &mut Outer, out: &mut Headers) -> u16 {
    (out.next_hop_prefix, out.macs) = (header.field(0), header.field(4));
    outer.path = outer.path.with_macs(out.macs);
    header.u16(12)
}

/// Returns the EtherType.
#[inline(always)]
fn vlan_tag(tag: &[u8; 4], outer: &mut Outer, out: &mut Headers) -> u16 {
    (out.outer_vlan, out.vlan) = (out.vlan, Vlan::tagged(tag.u16(0)));
    outer.path = path_with_tag(outer.path, tag.u16(0));
    tag.u16(2)
}

/// As [`layer`], from past the link header and its tags.
#[inline(always)]
fn network<B: Bytes + ?Sized>(
    frame: &B,
    Layer { ether_type, at }: Layer,
    ports: &Ports,
    outer: &mut Outer,
    out: &mut Headers,
) -> Result<Layer, Class> {
    out.network_at = at as u16;
    let packet = match ether_type {
        ether_type::IPV4 => ipv4(frame, at, out)?,
        ether_type::IPV6 | ether_type::ROCE_V1 => ipv6(frame, at, out)?,
        ether_type::PAUSE => {
            out.transport_at = at as u16;
            return Err(Class::Pause);
        }
        ether_type::ARP => {
            (out.transport_at, out.neighbour_protocol) = (at as u16, Headers::ARP);
            return Err(Class::NonIp);
        }
        ether_type::ARISTA => return tunnel::arista(frame, at),
        ether_type::MPLS => return tunnel::mpls(frame, at),
        _ => {
            out.unknown = Encapsulation::of_ether_type(ether_type);
            return Err(Class::NonIp);
        }
    };
    outer.path = outer.path.with_ttl(packet.ttl);

    let transport = match packet.protocol {
        protocol::UDP => {
            let udp = frame.get::<8>(packet.at).ok_or(Class::TruncatedHeader)?;
            match udp.u16(2) {
                port if port == ports.roce => out.source_port = udp.u16(0),
                port @ (port::VXLAN | port::LINUX_VXLAN | port::GENEVE) => {
                    return tunnel::overlay(frame, packet.at + 8, port == port::GENEVE, outer, out);
                }
                port::SFLOW => return Err(Class::Sflow),
                port => {
                    out.unknown = Encapsulation::of_udp_port(port);
                    return Err(Class::Udp);
                }
            }
            let length = u32::from(udp.u16(4)).checked_sub(8).ok_or(Class::BadLength)?;
            Network { at: packet.at + 8, length, ..packet }
        }
        protocol::TCP => return Err(tcp(frame, packet, ports, outer.tenant, out)),
        protocol::GRE => return tunnel::gre(frame, packet.at, outer, out),
        protocol::BTH if ether_type == ether_type::ROCE_V1 => {
            out.source_port = 0;
            packet
        }
        protocol::IPV4 | protocol::IPV6 | protocol::ETHERNET => {
            return Ok(tunnel::ip_in_ip(packet.protocol, packet.at, outer, out));
        }
        protocol::ICMPV6 => {
            (out.transport_at, out.neighbour_protocol) = (packet.at as u16, Headers::ICMPV6);
            return Err(Class::Ip);
        }
        protocol => {
            out.unknown = Encapsulation::of_ip_protocol(protocol);
            return Err(Class::Ip);
        }
    };
    out.length = (transport.at - at) as u32 + transport.length;
    Err(base_transport(frame, transport, *outer, out))
}

#[inline(always)]
pub fn path_with_tag(path: Path, tag: u16) -> Path {
    path.with(Vlan::tagged(tag).id().into())
}

/// Whether a datagram that is not for the RoCE port needs only to be counted.
#[inline(always)]
pub fn is_plain_udp(port: u16) -> bool {
    !matches!(port, port::VXLAN | port::LINUX_VXLAN | port::GENEVE | port::SFLOW)
        && Encapsulation::of_udp_port(port) == Encapsulation::NONE
}

#[inline(always)]
pub fn class_of_tcp(source_port: u16, destination_port: u16, ports: &Ports) -> Class {
    if source_port == ports.tcp_setup || destination_port == ports.tcp_setup {
        Class::TcpSetup
    } else {
        Class::Tcp
    }
}

/// What a network header says of its contents.
#[derive(Clone, Copy)]
struct Network {
    protocol: u8,
    at: usize,
    length: u32,
    ttl: u8,
    /// As loaded, with no byte swap.
    ip_id: u16,
}

#[inline(always)]
fn ipv4<B: Bytes + ?Sized>(frame: &B, at: usize, out: &mut Headers) -> Result<Network, Class> {
    let ip = frame.get::<20>(at).ok_or(Class::TruncatedHeader)?;
    let version_and_length = ip[0];
    if version_and_length.wrapping_sub(0x45) > 10 {
        return Err(Class::BadIpHeader);
    }
    if ip.u16(6) & 0x3fff != 0 {
        return Err(Class::Fragment);
    }
    out.key.src = Address::from_raw_ipv4(u32::from_ne_bytes(ip.field(12)));
    out.key.dst = Address::from_raw_ipv4(u32::from_ne_bytes(ip.field(16)));
    out.tos = ip[1];
    let header_len = u32::from(version_and_length & 0xf) * 4;
    Ok(Network {
        protocol: ip[9],
        at: at + header_len as usize,
        length: u32::from(ip.u16(2)).saturating_sub(header_len),
        ttl: ip[8],
        ip_id: u16::from_ne_bytes(ip.field(4)),
    })
}

/// Also InfiniBand's global route header, which has the same shape.
#[inline(always)]
fn ipv6<B: Bytes + ?Sized>(frame: &B, at: usize, out: &mut Headers) -> Result<Network, Class> {
    let ip = frame.get::<40>(at).ok_or(Class::TruncatedHeader)?;
    if ip[0] >> 4 != 6 {
        return Err(Class::BadIpHeader);
    }
    let word = |at| u64::from_ne_bytes(ip.field(at));
    (out.key.src, out.key.dst) = (Address([word(8), word(16)]), Address([word(24), word(32)]));
    out.tos = (ip.u16(0) >> 4) as u8;
    let mut packet = Network { protocol: ip[6], at: at + 40, length: ip.u16(4).into(), ttl: ip[7], ip_id: 0 };
    // RoCE has no extension headers, but Linux puts a short one before GRE, and SRv6 lists its segments in one.
    if matches!(packet.protocol, 0 | 43 | 60) {
        let extension = frame.get::<2>(packet.at).ok_or(Class::TruncatedHeader)?;
        if extension[1] > 15 {
            out.unknown = Encapsulation::of_ip_protocol(packet.protocol);
            return Err(Class::Ip);
        }
        let length = u32::from(extension[1] & 15) * 8 + 8;
        packet.protocol = extension[0];
        packet.at += length as usize;
        packet.length = packet.length.saturating_sub(length);
    }
    if packet.protocol == 44 { Err(Class::Fragment) } else { Ok(packet) }
}

#[inline(always)]
fn tcp<B: Bytes + ?Sized>(
    frame: &B,
    packet: Network,
    ports: &Ports,
    tenant: u32,
    out: &mut Headers,
) -> Class {
    let is_set_up = |tcp: &&[u8; 14]| class_of_tcp(tcp.u16(0), tcp.u16(2), ports) == Class::TcpSetup;
    let Some(tcp) = frame.get(packet.at).filter(is_set_up) else { return Class::Tcp };
    let header_len = u32::from(tcp[12] >> 4) * 4;
    (out.source_port, out.pkey, out.extension) = (tcp.u16(0), tcp.u16(2), tcp.u32(4));
    out.address = (tcp[13] & TCP_FIN_OR_RST).into();
    out.key.queue = u64::from(tenant) << 32;
    out.transport_at = packet.at as u16 + header_len as u16;
    out.payload = packet.length.saturating_sub(header_len);
    Class::TcpSetup
}

#[inline(always)]
fn infiniband<B: Bytes + ?Sized>(frame: &B, outer: Outer, out: &mut Headers) -> Result<Class, Class> {
    let route = frame.get::<8>(0).ok_or(Class::TruncatedHeader)?;
    let length = u32::from(route.u16(4) & 0x7ff) * 4;
    let transport = match route[1] & 3 {
        2 => {
            (out.key.src, out.key.dst) = (Address::from_lid(route.u16(6)), Address::from_lid(route.u16(2)));
            out.tos = 0;
            Network { protocol: protocol::BTH, at: 8, length: length.saturating_sub(8), ttl: 0, ip_id: 0 }
        }
        3 => ipv6(frame, 8, out)?,
        _ => return Err(Class::NonIp),
    };
    (out.network_at, out.source_port, out.length) = (0, 0, length);
    Ok(base_transport(frame, transport, outer, out))
}

#[inline(always)]
fn base_transport<B: Bytes + ?Sized>(frame: &B, packet: Network, outer: Outer, out: &mut Headers) -> Class {
    let Some(bth) = frame.get::<{ BTH_LEN as usize }>(packet.at) else { return Class::TruncatedHeader };
    if bth[1] & 0xf != 0 {
        return Class::BadTransportVersion;
    }
    let (opcode, psn) = (Opcode::new(bth[0]), Psn::new(bth.u32(8)));
    let info = opcode.info();
    let overhead = BTH_LEN + u32::from(info.extension_len()) + u32::from(bth[1] >> 4 & 3) + ICRC_LEN;
    let Some(payload) = packet.length.checked_sub(overhead) else { return Class::BadLength };

    out.key.queue = u64::from(outer.tenant) << 32 | u64::from(bth.u32(4) & 0xff_ffff);
    (out.path, out.ip_id) = (outer.path, packet.ip_id);
    (out.opcode, out.info, out.psn, out.payload) = (opcode, info, psn, payload);
    (out.pkey, out.ack_request, out.transport_at) = (bth.u16(2), bth[8] >> 7, packet.at as u16);
    out.bth_flags = bth[8];
    if outer.ecn != 0 {
        out.tos |= outer.ecn;
    }

    let extension_at = packet.at + BTH_LEN as usize;
    if info.has_aeth() || opcode.get() == Unsequenced::MRC_NACK {
        out.extension = frame.get::<4>(extension_at).map_or(Headers::TRUNCATED, |aeth| aeth.u32(0));
    } else if info.is(Operation::Read) {
        let reth = frame.get::<16>(extension_at + info.reth_offset().unwrap_or(0));
        (out.address, out.extension) =
            reth.map_or((0, Headers::TRUNCATED), |reth| (reth.u32(4), reth.u32(12)));
    }
    Class::Roce
}
