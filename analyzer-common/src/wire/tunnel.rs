//! Mirror tunnels and overlays. Each function skips its header and says what comes next.

use super::bytes::Fields;
use super::link::ether_type;
use super::parse::{Layer, Outer, protocol};
use super::{Address, Bytes, Class, Encapsulation, FlowKey, Headers, Mirror, Path, Vlan};

/// GRE's flags when it has a sequence number and nothing else.
pub const GRE_SEQUENCED: u8 = 0x10;
pub const ERSPAN: u16 = 0x88be;
pub const ERSPAN_III: u16 = 0x22eb;
const MELLANOX_MIRROR: u16 = 0x8949;
const MAX_LABELS: usize = 4;

/// VXLAN (RFC 7348) and Geneve (RFC 8926), which have their VNI in the same place.
#[inline(always)]
pub(super) fn overlay<B: Bytes + ?Sized>(
    frame: &B,
    at: usize,
    is_geneve: bool,
    outer: &mut Outer,
    out: &Headers,
) -> Result<Layer, Class> {
    let header = frame.get::<8>(at).ok_or(Class::TruncatedHeader)?;
    let inner = match header[0] {
        options @ ..0x40 if is_geneve => {
            Layer { ether_type: header.u16(2), at: at + 8 + 4 * usize::from(options) }
        }
        flags if flags & 0x08 != 0 && !is_geneve => Layer { ether_type: ether_type::ETHERNET, at: at + 8 },
        _ => return Err(Class::Udp),
    };
    outer.tenant = header.u32(4) >> 8 | FlowKey::HAS_VNI;
    inherit_mark(outer, out);
    Ok(inner)
}

/// A tunnel's end copies a congestion mark to the packet inside (RFC 6040).
#[inline(always)]
fn inherit_mark(outer: &mut Outer, out: &Headers) {
    if out.is_congestion_marked() {
        outer.ecn = 3;
    }
}

/// An outer IP header with nothing between it and the inner packet, as SRv6 has.
#[inline(always)]
pub(super) fn ip_in_ip(protocol: u8, at: usize, outer: &mut Outer, out: &Headers) -> Layer {
    inherit_mark(outer, out);
    let ether_type = match protocol {
        protocol::IPV4 => ether_type::IPV4,
        protocol::IPV6 => ether_type::IPV6,
        _ => ether_type::ETHERNET,
    };
    Layer { ether_type, at }
}

/// A subtype, a version that says whether the timestamp has 64 bits or 48, the timestamp, and the real EtherType.
#[inline(always)]
pub(super) fn arista<B: Bytes + ?Sized>(frame: &B, at: usize) -> Result<Layer, Class> {
    let header = frame.get::<14>(at).ok_or(Class::TruncatedHeader)?;
    Ok(match header[3] >> 4 {
        2 => Layer { ether_type: header.u16(10), at: at + 12 },
        _ => Layer { ether_type: header.u16(12), at: at + 14 },
    })
}

/// MPLS does not name what follows its labels. A first nibble of 0 is a pseudowire's control word (RFC 4385).
#[inline(always)]
pub(super) fn mpls<B: Bytes + ?Sized>(frame: &B, at: usize) -> Result<Layer, Class> {
    let stack = frame.get::<{ 4 * MAX_LABELS + 1 }>(at).ok_or(Class::TruncatedHeader)?;
    for labels in 1..MAX_LABELS + 1 {
        let (is_bottom, next, at) = (stack[4 * labels - 2] & 1 == 1, stack[4 * labels], at + 4 * labels);
        if is_bottom && next >> 4 == 0 {
            return Ok(Layer { ether_type: ether_type::ETHERNET, at: at + 4 });
        } else if is_bottom {
            return Ok(Layer { ether_type: ether_type::of_ip(next), at });
        }
    }
    Err(Class::TunnelTooDeep)
}

#[inline(always)]
pub(super) fn gre<B: Bytes + ?Sized>(
    frame: &B,
    at: usize,
    outer: &mut Outer,
    out: &mut Headers,
) -> Result<Layer, Class> {
    let header = frame.get::<4>(at).ok_or(Class::TruncatedHeader)?;
    let (flags, protocol) = (usize::from(header[0]), header.u16(2));
    let (checksum, key, sequenced) = (flags >> 7, flags >> 5 & 1, flags >> 4 & 1);
    let at = at + 4 * (1 + checksum + key + sequenced);

    out.mirror = Mirror { source: out.key.src, sequence: 0, session: 0, kind: Mirror::PLAIN };
    // Tags, MACs and TTLs so far belong to the network that carries the mirror.
    (out.vlan, out.outer_vlan, outer.path) = (Vlan::NONE, Vlan::NONE, outer.arrival);
    if protocol != ERSPAN_III && (protocol, sequenced) != (ERSPAN, 1) {
        outer.path = path_with_session(outer.path, out.key.src, [0; 4]);
    }
    let ethernet = |at| Ok(Layer { ether_type: ether_type::ETHERNET, at });
    match protocol {
        ERSPAN if sequenced == 0 => ethernet(at),
        ERSPAN => {
            erspan_session(frame.get(at - 4).ok_or(Class::TruncatedHeader)?, true, outer, out);
            ethernet(at + 8)
        }
        ERSPAN_III => {
            let details = frame.get::<2>(at + 10).ok_or(Class::TruncatedHeader)?.u16(0);
            outer.path = path_with_direction(outer.path, details as u8);
            erspan_session(frame.get(at - 4).ok_or(Class::TruncatedHeader)?, sequenced != 0, outer, out);
            let at = at + 12 + 8 * usize::from(details & 1);
            match details >> 10 & 0x1f {
                0 => ethernet(at),
                2 => Ok(Layer {
                    ether_type: ether_type::of_ip(frame.get::<1>(at).ok_or(Class::TruncatedHeader)?[0]),
                    at,
                }),
                _ => Err(Class::NonIp),
            }
        }
        MELLANOX_MIRROR => {
            // SONiC puts 22 vendor bytes first. Others may not, so look where an EtherType stands.
            let names_a_layer = |at| {
                frame.get::<2>(at).map(|field| field.u16(0)).is_some_and(|found| {
                    matches!(
                        found,
                        ether_type::IPV4 | ether_type::IPV6 | ether_type::ROCE_V1 | ether_type::VLAN
                    )
                })
            };
            ethernet(if !names_a_layer(at + 22 + 12) && names_a_layer(at + 12) { at } else { at + 22 })
        }
        ether_type::ETHERNET | ether_type::IPV4 | ether_type::IPV6 | ether_type::MPLS => {
            Ok(Layer { ether_type: protocol, at })
        }
        _ => {
            out.unknown = Encapsulation::of_gre_protocol(protocol);
            Err(Class::Ip)
        }
    }
}

/// `header` is the last word of GRE and the first of ERSPAN, which types II and III share.
#[inline(always)]
fn erspan_session(header: &[u8; 8], sequenced: bool, outer: &mut Outer, out: &mut Headers) {
    out.mirror.kind = Mirror::SESSION + u16::from(sequenced);
    (out.mirror.sequence, out.mirror.session) = (header.u32(0), header.u16(6) & 0x3ff);
    outer.path = path_with_session(outer.path, out.mirror.source, header.field(4));
    let vlan = header.u16(4) & 0xfff;
    if vlan != 0 {
        out.vlan = Vlan::tagged(header.u16(6) & 0xe000 | vlan);
    }
}

/// `erspan` is the first word of an ERSPAN header, of which the VLAN and the session count.
#[inline(always)]
pub fn path_with_session(path: Path, source: Address, erspan: [u8; 4]) -> Path {
    let fields = u32::from_ne_bytes(erspan) & u32::from_ne_bytes([0x0f, 0xff, 0x03, 0xff]);
    path.with((source.0[1] >> 32) as u32).plus(fields)
}

/// `details` is the last byte of an ERSPAN III header, which says whether the copy was made at egress.
#[inline(always)]
pub fn path_with_direction(path: Path, details: u8) -> Path {
    path.plus(u32::from(details & 8) << 27)
}
