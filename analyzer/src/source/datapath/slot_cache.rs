//! Guesses a frame's slot before the frame is parsed, so that its hot line can be prefetched. In replay the file's
//! bytes push the flow table out of the CPU's cache, and waiting for it would take as long as all the rest.

use rocemon_common::wire::{FlowKey, Qpn, ether_type};
use rocemon_engine::collect::table::SlotId;

use crate::source::prefetch::prefetch;

/// A hash of the bytes that name a frame's flow if it is RoCE in bare IPv4, which is not checked. It needs no secret
/// seed: a collision costs only a look-up in the index.
#[derive(Clone, Copy, Default)]
pub struct FlowHint(u16);

impl FlowHint {
    #[inline(always)]
    pub fn of(frame: &[u8]) -> Self {
        const SEED: [u64; 4] = [0x9e37_79b9_7f4a_7c15, 0xd134_2543_de82_ef95, 0, 0];
        let hash = || {
            let head = frame.first_chunk::<{ 18 + 36 }>()?;
            let ip = if head[12..14] == ether_type::VLAN.to_be_bytes() { &head[18..] } else { &head[14..] };
            let hosts = u64::from_ne_bytes(*ip[12..].first_chunk()?);
            let qpn = u32::from_ne_bytes(*ip[32..].first_chunk()?) & Qpn::MULTICAST.as_on_the_wire();
            Some(FlowKey::hash(hosts, qpn, &SEED))
        };
        Self((hash().unwrap_or(0) >> 48) as u16)
    }
}

/// The slot's hot line must confirm what this gives.
pub struct SlotCache(Box<[u32; 1 << u16::BITS]>);

impl SlotCache {
    pub fn new() -> Self {
        Self(vec![0; 1 << u16::BITS].try_into().expect("it has that length"))
    }

    #[inline(always)]
    pub fn get(&self, hint: FlowHint) -> SlotId {
        SlotId(self.0[usize::from(hint.0)])
    }

    pub fn set(&mut self, hint: FlowHint, slot: SlotId) {
        self.0[usize::from(hint.0)] = slot.0;
    }

    #[inline(always)]
    pub fn prefetch(&self, hint: FlowHint) {
        prefetch(&self.0[usize::from(hint.0)], 0);
    }
}
