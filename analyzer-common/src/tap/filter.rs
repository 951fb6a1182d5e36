use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::wire::{Address, Class, Headers, Qpn};

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Subnet {
    pub network: Address,
    pub mask: Address,
}

/// A packet must match one entry of each list that is in use. Short lists repeat an entry to fill their array.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Filter {
    hosts: [Subnet; Filter::ENTRIES],
    qpns: [Qpn; Filter::ENTRIES],
    vlans: [u16; Filter::ENTRIES],
    uses_qpns: u32,
    uses_vlans: u32,
}

impl Filter {
    pub const ENTRIES: usize = 8;

    /// `None` if a list is too long.
    pub fn new(hosts: &[Subnet], qpns: &[Qpn], vlans: &[u16]) -> Option<Self> {
        fn filled<T: Copy + Default>(list: &[T]) -> Option<[T; Filter::ENTRIES]> {
            let entry = |index| list.get(index).or(list.first()).copied().unwrap_or_default();
            (list.len() <= Filter::ENTRIES).then(|| core::array::from_fn(entry))
        }
        Some(Self {
            // The default subnet holds every address.
            hosts: filled(hosts)?,
            qpns: filled(qpns)?,
            vlans: filled(vlans)?,
            uses_qpns: (!qpns.is_empty()).into(),
            uses_vlans: (!vlans.is_empty()).into(),
        })
    }

    /// Frames that belong to no connection are always admitted.
    #[inline(always)]
    pub fn admits(&self, class: Class, packet: &Headers) -> bool {
        if class != Class::Roce && class != Class::TcpSetup {
            return true;
        }
        let holds = |subnet: &Subnet, address: Address| address.masked(subnet.mask).same_as(subnet.network);
        self.hosts.iter().any(|subnet| holds(subnet, packet.key.src) || holds(subnet, packet.key.dst))
            && (self.uses_qpns == 0
                || class != Class::Roce
                || self.qpns.iter().any(|&qpn| qpn == packet.key.qpn()))
            && (self.uses_vlans == 0
                || self.vlans.iter().any(|&id| id == packet.vlan.id() || id == packet.outer_vlan.id()))
    }
}
