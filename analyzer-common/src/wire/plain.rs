//! Frames in the usual form, which the parser reads at constant offsets after one bounds check.

use super::bytes::Fields;
use super::link::ether_type;
use super::parse::{GRE, Layer, Outer, UDP, ethernet, network, vlan_tag};
use super::{Address, Arrival, Bytes, Class, FlowKey, Headers, Ports};

/// Ethernet with one tag at most, then IPv4 with no options, parsed as far as the IPv4 header.
#[derive(Clone, Copy)]
pub struct Plain<'a> {
    packet: Ipv4Start<'a>,
    /// Where `packet` starts in the frame.
    at: usize,
    outer: Outer,
    so_far: Headers,
}

/// Up to the end of an AETH. The parser reads no RETH from it, and no tunnel but the usual forms of ERSPAN.
#[derive(Clone, Copy)]
struct Ipv4Start<'a>(&'a [u8; 44]);

impl Bytes for Ipv4Start<'_> {
    const IS_PLAIN: bool = true;

    #[inline(always)]
    fn get<const N: usize>(&self, at: usize) -> Option<&[u8; N]> {
        Bytes::get(&self.0[..], at)
    }

    #[inline(always)]
    fn is_shorter_than(&self, len: usize) -> bool {
        self.0.len() < len
    }
}

const IPV4: Layer = Layer { ether_type: ether_type::IPV4, at: 0 };

impl<'a> Plain<'a> {
    #[inline(always)]
    pub fn of<B: Bytes + ?Sized>(frame: &'a B, arrival: Arrival) -> Option<Self> {
        let so_far = Headers { interface: arrival.interface, vlan: arrival.vlan, ..Headers::default() };
        Self::starting_at(frame, 0, Outer { path: arrival.interface, ..Outer::default() }, so_far)
    }

    #[inline(always)]
    fn starting_at<B: Bytes + ?Sized>(
        frame: &'a B,
        at: usize,
        mut outer: Outer,
        mut so_far: Headers,
    ) -> Option<Self> {
        let head: &[u8; 14 + 4 + 44] = frame.get(at)?;
        let (packet, link_len) = match ethernet(head.first_chunk()?, &mut outer, &mut so_far) {
            ether_type::IPV4 => (head[14..].first_chunk()?, 14),
            ether_type::VLAN if vlan_tag(&head.field(14), &mut outer, &mut so_far) == ether_type::IPV4 => {
                (head.last_chunk()?, 18)
            }
            _ => return None,
        };
        (packet[0] == 0x45).then_some(Self { packet: Ipv4Start(packet), at: at + link_len, outer, so_far })
    }

    /// What the headers before the IPv4 header tell: the interface, the tags and the mirror.
    #[inline(always)]
    pub fn so_far(&self) -> &Headers {
        &self.so_far
    }

    #[inline(always)]
    pub fn is_gre(&self) -> bool {
        self.packet.0[9] == GRE
    }

    /// The plain frame that this one carries in ERSPAN.
    #[inline(always)]
    pub fn mirrored<B: Bytes + ?Sized>(mut self, frame: &'a B, ports: &Ports) -> Option<Self> {
        let inner = network(&self.packet, IPV4, ports, &mut self.outer, &mut self.so_far).ok()?;
        Self::starting_at(frame, self.at + inner.at, self.outer, self.so_far)
    }

    /// The flow that [`Plain::parse`] will find, should the packet be well-formed; `None` if it is not RoCE.
    #[inline(always)]
    pub fn likely_flow(&self, ports: &Ports) -> Option<FlowKey> {
        let packet = self.packet.0;
        let address = |at| Address::from_raw_ipv4(u32::from_ne_bytes(packet.field(at)));
        (packet[9] == UDP && packet.u16(22) == ports.roce)
            .then(|| FlowKey::new(address(12), address(16), packet.u32(32).into(), None))
    }

    /// A tunnel is [`Class::TunnelTooDeep`] here.
    #[inline(always)]
    pub fn parse(mut self, ports: &Ports) -> (Class, Headers) {
        let outcome = network(&self.packet, IPV4, ports, &mut self.outer, &mut self.so_far);
        (outcome.err().unwrap_or(Class::TunnelTooDeep), Headers { network_at: self.at as u16, ..self.so_far })
    }
}
