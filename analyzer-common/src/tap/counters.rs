use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::flow::{Event, Signal};
use crate::wire::{Address, Class, Headers, Mac, Mirror, Syndrome};

const TABLE: usize = 64;
const PROBES: usize = 4;

/// What is counted outside the flow table. The probe keeps one for each CPU.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Counters {
    /// By [`Class`]. RoCE packets are counted by their flows, or as untracked.
    pub frames: [u64; Class::COUNT],
    /// Of the untracked packets.
    pub truncated: u64,
    pub untracked_packets: u64,
    pub untracked_bytes: u64,
    pub sequence_naks: u64,
    pub rnr_naks: u64,
    pub setups_dropped: u64,
    /// Unused entries have no frames.
    pub erspan: [ErspanSession; TABLE],
    pub pauses: [PauseSender; TABLE],
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct ErspanSession {
    pub source: Address,
    pub frames: u64,
    /// How many sequence numbers lie from the first seen to the highest.
    pub span: u64,
    pub highest: u32,
    pub session: u32,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PauseSender {
    /// The MAC's bytes, then two of 0xff; 0 in an unused entry.
    sender: u64,
    /// Pauses and resumes for each priority, then for the whole link.
    pub counts: [[u64; 2]; 9],
}

impl PauseSender {
    pub fn sender(&self) -> Option<Mac> {
        let [mac @ .., used, _] = self.sender.to_ne_bytes();
        (used != 0).then_some(Mac(mac))
    }
}

impl Counters {
    #[inline(always)]
    pub fn count_untracked(&mut self, packet: &Headers) {
        self.untracked_packets += 1;
        self.untracked_bytes += u64::from(packet.length);
        self.truncated += u64::from(packet.is_truncated());
    }

    /// NAKs are counted here, so that their totals stay exact when the ring overflows.
    #[inline(always)]
    pub fn count_signal(&mut self, signal: &Signal) {
        if signal.event == Event::Nak {
            self.sequence_naks += u64::from(signal.syndrome == Syndrome::SEQUENCE_ERROR);
            self.rnr_naks += u64::from(signal.syndrome.is_rnr());
        }
    }

    #[inline(always)]
    pub(super) fn count_erspan(&mut self, mirror: &Mirror) {
        let session = u32::from(mirror.session);
        let home = home(mirror.source.0[1] ^ u64::from(session));
        for probe in 0..PROBES {
            let entry = &mut self.erspan[(home + probe) % TABLE];
            if entry.frames == 0 {
                (entry.source, entry.session) = (mirror.source, session);
                entry.highest = mirror.sequence.wrapping_sub(1);
            } else if entry.session != session || !entry.source.same_as(mirror.source) {
                continue;
            }
            entry.frames += 1;
            match mirror.sequence.wrapping_sub(entry.highest) as i32 {
                _ if mirror.kind != Mirror::SEQUENCED => return,
                // A late frame fills a gap that `span` already holds.
                -1024..=0 => return,
                ahead @ 1..0x100_0000 => entry.span += ahead as u64,
                // The switch has started to count again.
                _ => entry.span += 1,
            }
            entry.highest = mirror.sequence;
            return;
        }
    }

    /// Takes a MAC control frame from its opcode on, at the two lengths it may have. False if it is no pause.
    #[inline(always)]
    pub(super) fn count_pause(
        &mut self,
        Mac(mac): Mac,
        short: Option<&[u8; 4]>,
        long: Option<&[u8; 20]>,
    ) -> bool {
        let sender = u64::from_ne_bytes([mac[0], mac[1], mac[2], mac[3], mac[4], mac[5], 0xff, 0xff]);
        let is_resume = |high: u8, low: u8| (usize::from(high | low).wrapping_sub(1) >> 63) as u64;
        match (short, long) {
            (Some(&[0, 1, high, low]), _) => {
                if let Some(entry) = self.pause_sender(sender) {
                    entry.counts[8][0] += 1 - is_resume(high, low);
                    entry.counts[8][1] += is_resume(high, low);
                }
            }
            (_, Some(frame @ [1, 1, _, enabled, ..])) => {
                if let Some(entry) = self.pause_sender(sender) {
                    // Arithmetic, because the verifier would follow all 3^8 ways through branches.
                    for priority in 0..8 {
                        let on = u64::from(enabled >> priority & 1);
                        let resume = is_resume(frame[4 + 2 * priority], frame[5 + 2 * priority]);
                        entry.counts[priority][0] += on & !resume;
                        entry.counts[priority][1] += on & resume;
                    }
                }
            }
            _ => return false,
        }
        true
    }

    #[inline(always)]
    fn pause_sender(&mut self, sender: u64) -> Option<&mut PauseSender> {
        let index = (0..PROBES).map(|probe| (home(sender) + probe) % TABLE).find(|&index| {
            let found = self.pauses[index].sender;
            found == sender || found == 0
        })?;
        let entry = &mut self.pauses[index % TABLE];
        entry.sender = sender;
        Some(entry)
    }
}

#[inline(always)]
fn home(key: u64) -> usize {
    ((key ^ key >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize
}
