use core::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A packet sequence number: 24 bits that wrap, and so deliberately not `Ord`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(from = "u32"))]
#[cfg_attr(feature = "serde", derive(schemars::JsonSchema), schemars(!from, extend("maximum" = 0xff_ffff)))]
#[repr(transparent)]
pub struct Psn(u32);

impl Psn {
    pub const MASK: u32 = (1 << 24) - 1;

    #[inline(always)]
    pub const fn new(value: u32) -> Self {
        Self(value & Self::MASK)
    }

    #[inline(always)]
    pub const fn get(self) -> u32 {
        self.0
    }

    #[inline(always)]
    pub const fn plus(self, count: u32) -> Self {
        Self::new(self.0.wrapping_add(count))
    }

    #[inline(always)]
    pub const fn minus(self, count: u32) -> Self {
        Self::new(self.0.wrapping_sub(count))
    }

    /// Steps forward from `origin` to here, around the wrap if need be.
    #[inline(always)]
    pub const fn since(self, origin: Self) -> u32 {
        self.0.wrapping_sub(origin.0) & Self::MASK
    }

    /// How far this is ahead of `other`; negative when it is behind. Half the circle counts as behind.
    #[inline(always)]
    pub const fn ahead_of(self, other: Self) -> i32 {
        (self.0.wrapping_sub(other.0) << 8) as i32 >> 8
    }

    /// Whether this is one of the `count` PSNs from `start` on.
    #[inline(always)]
    pub const fn within(self, start: Self, count: u32) -> bool {
        self.since(start) < count
    }
}

impl From<u32> for Psn {
    fn from(value: u32) -> Self {
        Self::new(value)
    }
}

impl fmt::Display for Psn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_holds_across_the_wrap() {
        let (before, after) = (Psn::new(0xff_fffe), Psn::new(1));
        assert_eq!(before.plus(3), after);
        assert_eq!((after.ahead_of(before), before.ahead_of(after)), (3, -3));
        assert!(after.within(before, 4) && !after.within(before, 3));
        assert!(Psn::new(1 << 23).ahead_of(Psn::new(0)) < 0);
    }
}
