//! The conditions that a rule sets for one end of a flow.

use std::net::IpAddr;

use anyhow::{Result, bail};
use ipnet::IpNet;

use super::dns;
use crate::model::{Address, Qpn};

/// One end of a flow, which may be its sender or its receiver.
pub struct Endpoint {
    pub address: Address,
    pub peer: Address,
    pub pkey: u16,
    /// The QPN that this end's packets are addressed to.
    pub remote_qpn: Option<Qpn>,
    pub local_qpn: Option<Qpn>,
}

/// Some bits of a number and the value they must have. With no bits, it matches anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bits {
    value: u128,
    mask: u128,
}

impl Bits {
    fn new(value: u128, mask: u128) -> Self {
        Self { value: value & mask, mask }
    }

    /// Full and limited members are in the same partition.
    pub fn pkey(pkey: u16) -> Self {
        Self::new(pkey.into(), 0x7fff)
    }

    pub fn qpn(qpn: Qpn, mask: Qpn) -> Self {
        Self::new(qpn.get().into(), mask.get().into())
    }

    pub fn host(address: Address) -> Self {
        Self::new(number(address), u128::MAX)
    }

    /// An address or a subnet. `10.0.0.7/24`, as `ip address` prints it, is the one host.
    pub fn literal_address(text: &str) -> Option<Self> {
        let bare = text.trim_start_matches('[').split([']', '%']).next().unwrap_or(text);
        let Ok(net) = bare.parse::<IpNet>() else { return bare.parse().ok().map(Self::host) };
        let host_bits = if net.addr() == net.network() { net.max_prefix_len() - net.prefix_len() } else { 0 };
        Some(Self::new(number(net.addr().into()), u128::MAX.checked_shl(host_bits.into()).unwrap_or(0)))
    }

    /// A subnet beside an address in it is that host's network, and not more of its addresses.
    pub fn without_their_subnets(mut all: Vec<Self>) -> Vec<Self> {
        let mut hosts = Vec::from_iter(all.iter().filter(|it| it.mask == u128::MAX).map(|it| it.value));
        hosts.sort_unstable();
        let has_host = |subnet: &Self| {
            let first = hosts.get(hosts.partition_point(|&host| host < subnet.value));
            first.is_some_and(|host| host & subnet.mask == subnet.value)
        };
        all.retain(|it| it.mask == u128::MAX || !has_host(it));
        all
    }

    /// An address, a subnet or, with `resolve`, a host name.
    pub fn addresses(text: &str, resolve: bool) -> Result<Vec<Self>> {
        if let Some(literal) = Self::literal_address(text) {
            Ok(vec![literal])
        } else if resembles_address(text) || !text.contains(char::is_alphabetic) {
            bail!("{text:?} is not an IP address or subnet, such as 10.0.0.1, fd00::1 or 10.0.0.0/24")
        } else if resolve {
            Ok(dns::addresses_of(text)?.into_iter().map(|ip: IpAddr| Self::host(ip.into())).collect())
        } else {
            bail!("{text:?} is not an IP address or subnet; if it is a host name, --resolve looks it up")
        }
    }
}

/// True of mistyped addresses too, which must be reported and not taken for a name or a heading.
pub fn resembles_address(text: &str) -> bool {
    let is_dotted = text.starts_with(|first: char| first.is_ascii_digit()) && text.matches('.').count() >= 2;
    let has_colons = text.matches(':').count() >= 2 && !text.contains(' ');
    (is_dotted && text.matches(char::is_alphabetic).count() <= 1) || has_colons
}

fn number(address: Address) -> u128 {
    u128::from_be_bytes(address.octets())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pattern {
    pub address: Bits,
    pub peer: Bits,
    pub pkey: Bits,
    pub remote_qpn: Bits,
    pub local_qpn: Bits,
}

/// One number for each field of a [`Pattern`], in its order.
pub type Fields = [u128; 5];

impl Pattern {
    fn fields(&self) -> [Bits; 5] {
        [self.address, self.peer, self.pkey, self.remote_qpn, self.local_qpn]
    }

    pub fn masks(&self) -> Fields {
        self.fields().map(|bits| bits.mask)
    }

    pub fn values(&self) -> Fields {
        self.fields().map(|bits| bits.value)
    }
}

impl Endpoint {
    /// The values that a pattern with these masks must have to match. `None` if they test a QPN that is not
    /// known yet.
    pub fn masked(&self, masks: &Fields) -> Option<Fields> {
        let qpn =
            |qpn: Option<Qpn>, mask| if mask == 0 { Some(0) } else { Some(u128::from(qpn?.get()) & mask) };
        Some([
            number(self.address) & masks[0],
            number(self.peer) & masks[1],
            u128::from(self.pkey) & masks[2],
            qpn(self.remote_qpn, masks[3])?,
            qpn(self.local_qpn, masks[4])?,
        ])
    }
}

/// The longer address prefix wins, then more further conditions, then more bits in them.
pub fn specificity(masks: &Fields) -> (u32, usize, u32) {
    let [address, others @ ..] = masks.map(u128::count_ones);
    (address, others.iter().filter(|&&bits| bits > 0).count(), others.iter().sum())
}
