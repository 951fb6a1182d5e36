//! Finds a flow's slot with one load, and prefetches it. In replay the file's bytes push the flow table out of the
//! CPU's cache, and waiting for it would take as long as all the rest.

use rocemon_common::flow::HotLine;
use rocemon_common::wire::{FlowKey, Qpn, ether_type};
use rocemon_engine::table::{Digest, SlotId};

use crate::source::prefetch::prefetch;

/// How many frames ahead of the fast path [`SlotCache::look_ahead`] should be.
pub const LOOKAHEAD: usize = 16;
const ENTRY_BITS: u32 = 17;

/// Direct-mapped. What it gives is a guess, which the slot's hot line must confirm.
pub struct SlotCache {
    entries: Box<[u32; 1 << ENTRY_BITS]>,
    /// The flows whose entries are on their way into the CPU's cache, as a ring.
    awaited: [Digest; LOOKAHEAD / 2],
    oldest_awaited: usize,
}

#[inline(always)]
pub fn digest(hash: u64) -> Digest {
    Digest((hash >> 32) as u32)
}

/// The digest of a frame's flow, if the frame is RoCE in bare IPv4. It does not check that.
#[inline(always)]
pub fn likely_digest(frame: &[u8], seed: &[u64; 4]) -> Option<Digest> {
    let head = frame.first_chunk::<{ 18 + 36 }>()?;
    let ip = if head[12..14] == ether_type::VLAN.to_be_bytes() { &head[18..] } else { &head[14..] };
    let hosts = u64::from_ne_bytes(*ip[12..].first_chunk()?);
    let qpn = u32::from_ne_bytes(*ip[32..].first_chunk()?) & Qpn::MULTICAST.as_on_the_wire();
    Some(digest(FlowKey::hash(hosts, qpn, seed)))
}

#[inline(always)]
fn position(digest: Digest) -> usize {
    (digest.0 >> (32 - ENTRY_BITS)) as usize
}

impl SlotCache {
    pub fn new() -> Self {
        let entries = vec![0; 1 << ENTRY_BITS].try_into().expect("it has that length");
        Self { entries, awaited: Default::default(), oldest_awaited: 0 }
    }

    #[inline(always)]
    pub fn get(&self, digest: Digest) -> SlotId {
        SlotId(self.entries[position(digest)])
    }

    pub fn set(&mut self, digest: Digest, slot: SlotId) {
        self.entries[position(digest)] = slot.0;
    }

    /// Prefetches this flow's entry, and the hot line of an earlier flow whose entry has arrived by now.
    #[inline(always)]
    pub fn look_ahead(&mut self, digest: Digest, lines: &[HotLine]) {
        prefetch(&self.entries[position(digest)], 0);
        let earlier = std::mem::replace(&mut self.awaited[self.oldest_awaited % (LOOKAHEAD / 2)], digest);
        self.oldest_awaited = self.oldest_awaited.wrapping_add(1);
        prefetch(lines, self.get(earlier).index() * size_of::<HotLine>());
    }
}
