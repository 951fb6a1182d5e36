//! ARP (RFC 826) and neighbour discovery (RFC 4861). They show who is alive, and who is being looked for in vain.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::probe::RecordKind;
use crate::wire::{Address, Bytes, Fields, Headers};

/// Ethernet and IPv4, with their addresses' lengths.
const ARP_FOR_IPV4: [u8; 6] = [0, 1, 8, 0, 6, 4];
const ARP_REQUEST: u16 = 1;
/// ICMPv6's type, and a code of 0.
const SOLICITATION: u16 = 135 << 8;
const ADVERTISEMENT: u16 = 136 << 8;

/// An ARP packet, or a neighbour solicitation or advertisement, as it goes on the ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct NeighbourMessage {
    kind: RecordKind,
    is_request: u32,
    pub time: u64,
    /// The address that speaks. In an advertisement, that is the one advertised.
    pub sender: Address,
    target: Address,
}

impl NeighbourMessage {
    #[inline(always)]
    pub fn new(time: u64, sender: Address, asked_for: Option<Address>) -> Self {
        let (is_request, target) = (asked_for.is_some().into(), asked_for.unwrap_or(sender));
        Self { kind: RecordKind::NEIGHBOUR, is_request, time, sender, target }
    }

    pub fn asked_for(&self) -> Option<Address> {
        (self.is_request != 0).then_some(self.target)
    }

    /// Reads a frame that [`super::classify`] has found to be [`crate::wire::Class::Neighbour`]. A host that checks whether an
    /// address is free has none of its own yet, and hopes for no answer, so that gives no message.
    #[inline(always)]
    pub fn read<B: Bytes + ?Sized>(frame: &B, packet: &Headers, time: u64) -> Option<Self> {
        let at = usize::from(packet.transport_at);
        let (sender, target, is_request, nobody) = if packet.neighbour_protocol == Headers::ARP {
            let arp = frame.get::<28>(at).filter(|arp| is_for_ipv4(arp))?;
            let address = |at| Address::from_raw_ipv4(u32::from_ne_bytes(arp.field(at)));
            (address(14), address(24), arp.u16(6) == ARP_REQUEST, Address::from_raw_ipv4(0))
        } else {
            let icmp = frame.get::<24>(at)?;
            let target = Address::from_octets(icmp.field(8));
            match icmp.u16(0) {
                SOLICITATION => (packet.key.src, target, true, Address::default()),
                ADVERTISEMENT => (target, target, false, Address::default()),
                _ => return None,
            }
        };
        // A request for the sender's own address only announces it.
        let asked_for = (is_request && !target.same_as(sender)).then_some(target);
        (!sender.same_as(nobody)).then(|| Self::new(time, sender, asked_for))
    }
}

#[inline(always)]
fn is_for_ipv4(arp: &[u8; 28]) -> bool {
    arp.u32(0) == ARP_FOR_IPV4.u32(0) && arp.u16(4) == ARP_FOR_IPV4.u16(4)
}
