//! Where a flow's hot line lies. It is found from the flow's key, so that a packet waits for memory only once.
//!
//! The first lines are *direct*: a key has one, and takes it if it is free. They are few, so that a small number of
//! flows stays in the CPU's caches. The rest stand in buckets of eight. Each bucket has one word of tags, a byte from
//! each key's hash, and all those words fit a cache where the lines do not. A key tries its buckets in a fixed order.

use super::Settings;
use crate::wire::FlowKey;

const DIRECT_BITS: u32 = 14;
const DIRECT_LINES: u32 = 1 << DIRECT_BITS;
const BUCKET: u32 = 8;
/// In a full table about two buckets in three have no room, so all of these fail for one flow in 100 million.
pub const BUCKET_CHOICES: u32 = 48;
const EACH_BYTE: u64 = u64::MAX / 0xff;

/// How many buckets a table of so many slots has. With the direct lines, they hold an eighth more than it needs.
pub fn bucket_count(slots: u32) -> u32 {
    (slots + (slots / 8).saturating_sub(DIRECT_LINES)).div_ceil(BUCKET).max(1024)
}

pub fn line_count(buckets: u32) -> u32 {
    DIRECT_LINES + buckets * BUCKET
}

/// The hash needs no seed, since a collision only sends a flow to the buckets.
#[inline(always)]
pub fn direct_line(hosts: u64, qpn: u32) -> u32 {
    let hash = hosts
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        .wrapping_add(u64::from(qpn).wrapping_mul(0xd6e8_feb8_6659_fd93));
    (hash >> (64 - DIRECT_BITS)) as u32
}

/// A line's bucket, and how far its tag is shifted in the bucket's word. `None` for a direct line.
#[inline(always)]
pub fn place_of_tag(line: u32) -> Option<(u32, u32)> {
    line.checked_sub(DIRECT_LINES).map(|line| (line / BUCKET, line % BUCKET * 8))
}

/// One of the buckets in which a key may stand, and the tag that it has there.
#[derive(Clone, Copy)]
pub struct Choice(u64);

impl Choice {
    #[inline(always)]
    pub fn first(hosts: u64, qpn: u32, settings: &Settings) -> Self {
        Self(FlowKey::hash(hosts, qpn, &settings.seed))
    }

    #[inline(always)]
    pub fn next(self, settings: &Settings) -> Self {
        Self((self.0 ^ self.0 >> 32).wrapping_mul(settings.seed[2]))
    }

    #[inline(always)]
    pub fn bucket(self, settings: &Settings) -> u32 {
        (((self.0 >> 32) * u64::from(settings.buckets)) >> 32) as u32
    }

    /// Never 0, which stands for no flow.
    #[inline(always)]
    pub fn tag(self) -> u64 {
        (self.0 >> 32 & 0xff).max(1)
    }

    /// The line that has its tag, given the bucket's `tags`. No two lines of a bucket have the same.
    #[inline(always)]
    pub fn tagged_line(self, tags: u64, settings: &Settings) -> Option<u32> {
        self.line_of_zero(tags ^ self.tag().wrapping_mul(EACH_BYTE), settings)
    }

    /// A line that has no tag, unless another flow of the bucket has this one's.
    #[inline(always)]
    pub fn untagged_line(self, tags: u64, settings: &Settings) -> Option<u32> {
        self.line_of_zero(tags, settings).filter(|_| self.tagged_line(tags, settings).is_none())
    }

    /// The line of the lowest byte that is 0. It takes no branch on which that is, since the CPU would guess wrong.
    #[inline(always)]
    fn line_of_zero(self, bytes: u64, settings: &Settings) -> Option<u32> {
        let zeros = bytes.wrapping_sub(EACH_BYTE) & !bytes & EACH_BYTE << 7;
        let lowest = (zeros & zeros.wrapping_neg()) >> 7;
        let place = (lowest.wrapping_mul(0x0001_0203_0405_0607) >> 56) as u32;
        (zeros != 0).then(|| DIRECT_LINES + self.bucket(settings) * BUCKET + place)
    }
}
