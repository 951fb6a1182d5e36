//! Guesses a frame's slot before the frame is parsed, so that its hot line can be prefetched. In replay the file's
//! bytes push the flow table out of the CPU's cache, and waiting for it would take as long as all the rest.

use rocemon_common::wire::{FlowKey, Qpn, ether_type};
use rocemon_engine::collect::table::SlotId;

use crate::source::prefetch::prefetch;

/// With this many entries for each flow, at most one flow in 32 has lost its own to another.
const ENTRIES_PER_FLOW: usize = 16;
const MIN_ENTRIES: usize = 1 << 16;
const MAX_ENTRIES: usize = 1 << 22;

const GRE: u8 = 47;
/// The first byte of GRE's protocol for ERSPAN III.
const ERSPAN_III: u8 = 0x22;

/// A hash of the bytes that name a frame's flow if it is RoCE of a form that the fast path reads, which is not checked.
/// It needs no secret seed: a collision costs only a look-up in the index.
#[derive(Clone, Copy, Default)]
pub struct FlowHint(u32);

impl FlowHint {
    #[inline(always)]
    pub fn of(frame: &[u8]) -> Self {
        Self((hash_of_frame(frame).unwrap_or(0) >> 32) as u32)
    }
}

#[inline(always)]
fn hash_of_frame(frame: &[u8]) -> Option<u64> {
    let ip = past_ethernet(frame)?;
    if ip[0] >> 4 == 4 && ip[9] == GRE {
        let erspan_len = if ip[22] == ERSPAN_III { 12 + 8 * usize::from(ip.get(39)? & 1) } else { 8 };
        return hash_of_packet(past_ethernet(ip.get(28 + erspan_len..)?)?);
    }
    hash_of_packet(ip)
}

/// At least 36 bytes.
#[inline(always)]
fn past_ethernet(frame: &[u8]) -> Option<&[u8]> {
    let head = frame.first_chunk::<{ 18 + 36 }>()?;
    Some(if head[12..14] == ether_type::VLAN.to_be_bytes() { &frame[18..] } else { &frame[14..] })
}

#[inline(always)]
fn hash_of_packet(ip: &[u8]) -> Option<u64> {
    const SEED: [u64; 4] = [0x9e37_79b9_7f4a_7c15, 0xd134_2543_de82_ef95, 0, 0];
    let word = |at: usize| ip.get(at..)?.first_chunk().copied().map(u64::from_ne_bytes);
    let (hosts, qpn_at) = match ip[0] >> 4 {
        6 => ((word(8)? ^ word(16)?).rotate_left(32) ^ word(24)? ^ word(32)?, 52),
        _ => (word(12)?, 32),
    };
    let qpn = u32::from_ne_bytes(*ip.get(qpn_at..)?.first_chunk()?) & Qpn::MULTICAST.as_on_the_wire();
    Some(FlowKey::hash(hosts, qpn, &SEED))
}

/// The slot's hot line must confirm what this gives. It grows with the number of slots in use.
pub struct SlotCache {
    /// Its length is a power of two.
    entries: Vec<u32>,
    /// By slot.
    hints: Vec<FlowHint>,
}

impl SlotCache {
    pub fn new() -> Self {
        Self { entries: vec![0; MIN_ENTRIES], hints: Vec::new() }
    }

    #[inline(always)]
    fn position(&self, hint: FlowHint) -> usize {
        ((u64::from(hint.0) * self.entries.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    pub fn get(&self, hint: FlowHint) -> SlotId {
        SlotId(self.entries[self.position(hint)])
    }

    pub fn set(&mut self, hint: FlowHint, slot: SlotId) {
        self.hints.resize(self.hints.len().max(slot.index() + 1), hint);
        self.hints[slot.index()] = hint;
        let mut changed = slot.index()..slot.index() + 1;
        if self.entries.len() < MAX_ENTRIES.min(self.hints.len() * ENTRIES_PER_FLOW) {
            (self.entries, changed) = (vec![0; 2 * self.entries.len()], 0..self.hints.len());
        }
        for slot in changed {
            let position = self.position(self.hints[slot]);
            self.entries[position] = slot as u32;
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, hint: FlowHint) {
        prefetch(&self.entries[..], self.position(hint) * size_of::<u32>());
    }
}

#[cfg(test)]
mod tests {
    use rocemon_testkit::{host, tunnel};

    use super::*;
    use crate::synth::{Packet, op};

    #[test]
    fn nearly_every_flow_of_a_large_table_is_guessed_in_each_form() {
        const FLOWS: u32 = 20_000;
        let ipv6 = |host: u8| [0xfd00, 0, 0, 0, 0, 0, 0, u16::from(host)].into();
        let forms: [&dyn Fn(u8, u32) -> Vec<u8>; 4] = [
            &|to, qpn| Packet::new(host(0), host(to), op::ACK, qpn, 0).frame(),
            &|to, qpn| Packet { vlan: Some(5), ..Packet::new(ipv6(0), ipv6(to), op::ACK, qpn, 0) }.frame(),
            &|to, qpn| {
                tunnel::erspan2(
                    (host(8), host(9)),
                    1,
                    0,
                    &Packet::new(ipv6(0), ipv6(to), op::ACK, qpn, 0).frame(),
                )
            },
            &|to, qpn| {
                tunnel::erspan3(
                    (host(8), host(9)),
                    1,
                    0,
                    &Packet::new(host(0), host(to), op::ACK, qpn, 0).frame(),
                )
            },
        ];
        for frame_of in forms {
            let hints: Vec<_> =
                (0..FLOWS).map(|flow| FlowHint::of(&frame_of(flow as u8, flow >> 8))).collect();
            let mut cache = SlotCache::new();
            (0..).zip(&hints).for_each(|(slot, &hint)| cache.set(hint, SlotId(slot)));
            let wrong = (0..).zip(&hints).filter(|&(slot, &hint)| cache.get(hint) != SlotId(slot)).count();
            assert!(wrong < FLOWS as usize / 32, "{wrong}");
        }
    }
}
