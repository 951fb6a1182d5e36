use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::pauses::{PauseSender, WHOLE_LINK};
use crate::flow::{Event, Signal};
use crate::wire::{Address, Class, Encapsulation, Headers, Mac, Mirror, Operation, Syndrome, Unsequenced};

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
    /// Responses that end before the byte that tells an ACK from a NAK.
    pub truncated_acks: u64,
    /// By [`Unsequenced`].
    pub unsequenced: [u64; 4],
    pub mrc_retransmissions: u64,
    /// By reason; the last counts all from there on.
    pub mrc_nacks: [u64; 16],
    /// Recent senders of other IP traffic, each with a number that changes when it sends again.
    pub heard: [[u32; 2]; 256],
    /// Unused entries have no frames.
    pub unknown: [Unknown; TABLE],
    pub erspan: [ErspanSession; TABLE],
    pub pauses: [PauseSender; TABLE],
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct ErspanSession {
    /// The source and the session in one word; 0 in an unused entry.
    pub id: u64,
    pub source: Address,
    pub frames: u64,
    /// How many sequence numbers lie from the first seen to the highest.
    pub span: u64,
    pub highest: u32,
    pub session: u32,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Unknown {
    pub frames: u64,
    pub encapsulation: Encapsulation,
    padding: u32,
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
        let id = u64::from(mirror.source.fingerprint()) << 32 | u64::from(mirror.session) | 1 << 16;
        let home = (id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize;
        // Nearly every frame is the next of a session that has its first choice of entry.
        let entry = &mut self.erspan[home];
        if mirror.kind == Mirror::SEQUENCED
            && entry.id == id
            && entry.highest.wrapping_add(1) == mirror.sequence
        {
            (entry.frames, entry.span, entry.highest) = (entry.frames + 1, entry.span + 1, mirror.sequence);
            return;
        }
        core::hint::cold_path();
        for probe in 0..PROBES {
            let entry = &mut self.erspan[(home + probe) % TABLE];
            if entry.id == 0 {
                (entry.id, entry.source, entry.session) = (id, mirror.source, mirror.session.into());
                entry.highest = mirror.sequence.wrapping_sub(1);
            } else if entry.id != id {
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

    /// Counts a frame that is not RoCE, and notes that its sender, given by [`Address::fingerprint`], is alive.
    #[inline(always)]
    pub(super) fn count_from(&mut self, class: Class, sender: u32) {
        let frames = &mut self.frames[class as usize % Class::COUNT];
        *frames += 1;
        self.heard[(sender.wrapping_mul(0x9e37_79b1) >> 24) as usize] = [sender, *frames as u32];
    }

    /// When the table is crowded, the latest takes the entry and its count over.
    #[inline(always)]
    pub(super) fn count_unknown(&mut self, encapsulation: Encapsulation) {
        let entry = &mut self.unknown[home(encapsulation.bits().into()) % TABLE];
        (entry.encapsulation, entry.frames) = (encapsulation, entry.frames + 1);
    }

    /// Counts a RoCE packet if it cannot be judged. No such packet takes the fast path.
    #[inline(always)]
    pub(super) fn count_unjudged(&mut self, packet: &Headers) {
        if packet.info.has_aeth() && packet.extension == Headers::TRUNCATED {
            self.truncated_acks += 1;
        } else if packet.info.is(Operation::Unknown) {
            let transport = Unsequenced::of(packet.opcode);
            self.unsequenced[transport as usize % 4] += 1;
            if packet.opcode.get() == Unsequenced::MRC_NACK {
                self.mrc_nacks[(packet.extension >> 8 & 0xff).min(15) as usize % 16] += 1;
            } else if transport == Unsequenced::Mrc && packet.bth_flags & Unsequenced::MRC_RETRANSMISSION != 0
            {
                self.mrc_retransmissions += 1;
            }
        }
    }

    /// Takes a MAC control frame from its opcode on, at the two lengths it may have. False if it is no pause.
    #[inline(always)]
    pub(super) fn count_pause(
        &mut self,
        Mac(mac): Mac,
        short: Option<&[u8; 4]>,
        long: Option<&[u8; 20]>,
        now: u64,
    ) -> bool {
        let sender = u64::from_ne_bytes([mac[0], mac[1], mac[2], mac[3], mac[4], mac[5], 0xff, 0xff]);
        match (short, long) {
            (Some(&[0, 1, high, low]), _) => {
                if let Some(entry) = self.pause_sender(sender, now) {
                    let bits = entry.count(WHOLE_LINK, 1, [high, low]);
                    entry.follow_hold(bits, now);
                }
            }
            (_, Some(frame @ [1, 1, _, named, ..])) => {
                if let Some(entry) = self.pause_sender(sender, now) {
                    let mut bits = [0; 2];
                    for priority in 0..8 {
                        let quanta = [frame[4 + 2 * priority], frame[5 + 2 * priority]];
                        let [paused, resumed] =
                            entry.count(priority, u64::from(named >> priority & 1), quanta);
                        bits = [bits[0] | paused, bits[1] | resumed];
                    }
                    entry.follow_hold(bits, now);
                }
            }
            _ => return false,
        }
        true
    }

    #[inline(always)]
    fn pause_sender(&mut self, sender: u64, now: u64) -> Option<&mut PauseSender> {
        let index = (0..PROBES).map(|probe| (home(sender) + probe) % TABLE).find(|&index| {
            let found = self.pauses[index].sender;
            found == sender || found == 0
        })?;
        let entry = &mut self.pauses[index % TABLE];
        entry.sender = sender;
        entry.pass_time(now);
        Some(entry)
    }
}

#[inline(always)]
fn home(key: u64) -> usize {
    ((key ^ key >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize
}
