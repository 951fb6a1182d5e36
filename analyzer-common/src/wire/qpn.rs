use core::fmt;
use core::str::FromStr;

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A queue pair number: 24 bits, unique only on its own adapter.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, FromBytes, IntoBytes, Immutable,
)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(from = "u32"))]
#[cfg_attr(feature = "serde", derive(schemars::JsonSchema), schemars(!from, extend("maximum" = 0xff_ffff)))]
#[repr(transparent)]
pub struct Qpn(u32);

impl Qpn {
    /// Where connection manager messages go.
    pub const MANAGEMENT: Self = Self(1);
    pub const MULTICAST: Self = Self(0xff_ffff);

    #[inline(always)]
    pub const fn new(value: u32) -> Self {
        Self(value & 0xff_ffff)
    }

    #[inline(always)]
    pub const fn get(self) -> u32 {
        self.0
    }

    /// As the BTH's word that holds it is loaded, with its first byte cleared and no byte swap.
    #[inline(always)]
    pub const fn as_on_the_wire(self) -> u32 {
        self.0.to_be()
    }

    pub const fn from_the_wire(word: u32) -> Self {
        Self::new(u32::from_be(word))
    }

    /// The worker ID and that worker's QP index, if this has the shape of a SwitchML switch's QPN.
    pub const fn switchml(self) -> Option<(u8, u16)> {
        if self.0 & 0x80_0000 == 0 || self.0 == Self::MULTICAST.0 {
            return None;
        }
        Some(((self.0 >> 16) as u8 & 0x7f, self.0 as u16))
    }
}

impl From<u32> for Qpn {
    #[inline(always)]
    fn from(value: u32) -> Self {
        Self::new(value)
    }
}

impl fmt::Display for Qpn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::LowerHex for Qpn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::LowerHex::fmt(&self.0, f)
    }
}

/// Logs print QPNs both ways, so both are accepted.
impl FromStr for Qpn {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let value = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
            Some(hex) => u32::from_str_radix(hex, 16),
            None => text.parse(),
        };
        value
            .ok()
            .filter(|&value| value <= Self::MULTICAST.0)
            .map(Self)
            .ok_or("a QPN is a number up to 16777215, in decimal or in hex after 0x")
    }
}
