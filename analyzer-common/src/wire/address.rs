use core::fmt;
use core::net::{IpAddr, Ipv6Addr};
use core::str::FromStr;

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// One end of a flow: an IPv6 address or GID, an IPv4 address in its mapped form, or an InfiniBand LID.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "serde", derive(schemars::JsonSchema), schemars(with = "str"))]
#[cfg_attr(
    feature = "serde",
    schemars(description = "An IPv4 or IPv6 address, or an InfiniBand LID as `lid-5`.")
)]
#[repr(transparent)]
pub struct Address(
    /// The sixteen bytes in wire order, as words because the probe compares and copies them for every packet.
    pub(crate) [u64; 2],
);

/// LIDs live in IPv6's discard prefix, which no real host uses.
const LID_PREFIX: u64 = u64::from_ne_bytes([1, 0, 0, 0, 0, 0, 0, 0]);

impl Address {
    #[inline(always)]
    pub fn from_octets(octets: [u8; 16]) -> Self {
        zerocopy::transmute!(octets)
    }

    /// `raw` is the four bytes as loaded from the wire, with no byte swap.
    #[inline(always)]
    pub const fn from_raw_ipv4(raw: u32) -> Self {
        let marker = u32::from_ne_bytes([0, 0, 0xff, 0xff]) as u64;
        let raw = raw as u64;
        Self([0, if cfg!(target_endian = "little") { raw << 32 | marker } else { marker << 32 | raw }])
    }

    /// The reverse of [`Address::from_raw_ipv4`].
    #[inline(always)]
    pub const fn raw_ipv4(self) -> Option<u32> {
        let raw = (if cfg!(target_endian = "little") { self.0[1] >> 32 } else { self.0[1] }) as u32;
        if self.same_as(Self::from_raw_ipv4(raw)) { Some(raw) } else { None }
    }

    #[inline(always)]
    pub const fn from_lid(lid: u16) -> Self {
        Self([LID_PREFIX, (lid as u64).to_be()])
    }

    /// Equality without the `memcmp` that the probe would run byte by byte.
    #[inline(always)]
    pub const fn same_as(self, other: Self) -> bool {
        (self.0[0] ^ other.0[0]) | (self.0[1] ^ other.0[1]) == 0
    }

    #[inline(always)]
    pub const fn masked(self, mask: Self) -> Self {
        Self([self.0[0] & mask.0[0], self.0[1] & mask.0[1]])
    }

    /// An IPv4 address as loaded, and a hash of any other.
    #[inline(always)]
    pub fn fingerprint(self) -> u32 {
        let mix = |word: u64| (word ^ word >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.raw_ipv4().unwrap_or((mix(mix(self.0[0]) ^ self.0[1]) >> 32) as u32)
    }

    pub fn octets(self) -> [u8; 16] {
        zerocopy::transmute!(self)
    }

    pub fn lid(self) -> Option<u16> {
        u16::try_from(u64::from_be(self.0[1])).ok().filter(|_| self.0[0] == LID_PREFIX)
    }

    /// `None` for a LID.
    pub fn ip(self) -> Option<IpAddr> {
        self.lid().is_none().then(|| Ipv6Addr::from(self.octets()).to_canonical())
    }

    pub fn is_multicast(self) -> bool {
        self.ip().is_some_and(|ip| ip.is_multicast()) || self.lid().is_some_and(|lid| lid >= 0xc000)
    }
}

impl Ord for Address {
    fn cmp(&self, other: &Self) -> core::cmp::Ordering {
        self.0.map(u64::from_be).cmp(&other.0.map(u64::from_be))
    }
}

impl PartialOrd for Address {
    fn partial_cmp(&self, other: &Self) -> Option<core::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl From<IpAddr> for Address {
    fn from(ip: IpAddr) -> Self {
        Self::from_octets(match ip {
            IpAddr::V4(v4) => v4.to_ipv6_mapped().octets(),
            IpAddr::V6(v6) => v6.octets(),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lid() {
            Some(lid) => write!(f, "lid-{lid}"),
            None => Ipv6Addr::from(self.octets()).to_canonical().fmt(f),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_prefix("lid-") {
            Some(lid) => lid.parse().ok().map(Self::from_lid),
            None => text.parse::<IpAddr>().ok().map(Self::from),
        }
        .ok_or("not an IPv4 or IPv6 address")
    }
}

/// An Ethernet address.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, FromBytes, IntoBytes, Immutable,
)]
#[cfg_attr(feature = "serde", derive(schemars::JsonSchema), schemars(with = "str"))]
#[repr(transparent)]
pub struct Mac(pub [u8; 6]);

impl fmt::Display for Mac {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c, d, e, f] = self.0;
        write!(out, "{a:02x}:{b:02x}:{c:02x}:{d:02x}:{e:02x}:{f:02x}")
    }
}

impl FromStr for Mac {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const WRONG: &str = "not a MAC address";
        let mut parts = text.split(':');
        let mut bytes = [0; 6];
        for byte in &mut bytes {
            *byte = parts.next().and_then(|part| u8::from_str_radix(part, 16).ok()).ok_or(WRONG)?;
        }
        parts.next().map_or(Ok(Self(bytes)), |_| Err(WRONG))
    }
}

#[cfg(feature = "serde")]
mod as_text {
    extern crate alloc;

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    macro_rules! as_text {
        ($($name:ty),*) => {$(
            impl Serialize for $name {
                fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                    serializer.collect_str(self)
                }
            }

            impl<'de> Deserialize<'de> for $name {
                fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    alloc::string::String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
                }
            }
        )*};
    }

    as_text!(super::Address, super::Mac);
}
