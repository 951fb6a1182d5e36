//! What one flow of a thin mirror proves to have passed.

use rocemon_common::flow::{Event, FlowState, LeftOut, Marks, Signal, Slot};
use rocemon_common::wire::Syndrome;

use crate::collect::statistics::Counts;
use crate::model::Psn;

/// IPv4, UDP, the BTH and the ICRC.
const HEADER_BYTES: u64 = 20 + 8 + 12 + 4;

/// Fewer may be NAKs whose signals are still on their way.
const MANY_FRAMES: u64 = 16;

#[derive(Default)]
pub struct Proven {
    /// The probe has been told that the flow's tap is thin.
    pub is_told: bool,
    /// As they were when they were last counted.
    left_out: LeftOut,
    acked: Option<Psn>,
    msn: Option<Psn>,
    /// The MSN and the acknowledged PSN at the last scan that found only responses.
    at_scan: Option<[Option<Psn>; 2]>,
    /// Since then.
    pub has_had_nak: bool,
    /// What the latest NAK asked for, and whether the tap has yet to show a retransmission since.
    wanted: Option<(Psn, bool)>,
    /// Retransmitted Middle packets that came before the first packet that the tap shows of their retransmission.
    unseen_starts: u64,
    /// The retransmissions that the tap showed nothing of.
    unseen_retransmissions: u64,
}

impl Proven {
    pub fn from_signal(signal: &Signal) -> Self {
        Self { acked: super::before_first_response(signal), ..Self::default() }
    }

    pub fn start_afresh(&mut self) {
        (self.acked, self.msn, self.wanted) = (None, None, None);
    }

    /// Whether the flow's latest `frames` include an ACK. `None` if that cannot be told yet.
    pub fn has_had_acks(&mut self, Slot { flow, .. }: &Slot, frames: u64) -> Option<bool> {
        let (now, has_had_nak) = ([flow.msn(), flow.acked()], std::mem::take(&mut self.has_had_nak));
        let Some([msn, acked]) = self.at_scan.replace(now) else {
            return (flow.packets == frames || flow.msn().is_none()).then_some(flow.msn().is_some());
        };
        // Only an ACK moves the MSN. Inside a long message it moves the PSN alone, as a NAK does.
        match flow.msn().is_some() && now != [msn, acked] {
            true if flow.msn() == msn && !has_had_nak => (frames >= MANY_FRAMES).then_some(true),
            has_moved => Some(has_moved && flow.msn() != msn),
        }
    }

    /// Takes a NAK for the flow's requests, or a signal of its own.
    pub fn take_signal(&mut self, signal: &Signal) {
        if signal.event == Event::Nak && signal.syndrome == Syndrome::SEQUENCE_ERROR {
            self.unseen_retransmissions += u64::from(self.wanted.is_some_and(|(_, is_open)| is_open));
            self.wanted = Some((signal.psn, true));
        } else if signal.event == Event::OldPsn && !signal.marks.has(Marks::SKIPS_AHEAD) {
            let asked_for = self.wanted.as_mut().and_then(|(psn, is_open)| {
                let distance = u32::try_from(signal.psn.ahead_of(*psn)).ok();
                std::mem::take(is_open).then_some(distance).flatten()
            });
            // A timer goes back to the oldest packet that has no ACK, which is early in its message as a rule.
            let most = self.left_out.of_a_message;
            let unseen = asked_for.filter(|&it| most == 0 || it <= 2 * most).unwrap_or(most);
            self.unseen_starts += u64::from(unseen) * u64::from(signal.opcode.info().is_last());
        }
    }

    /// The Middle packets since the last call.
    pub fn take_middles(&mut self, flow: &FlowState) -> Counts {
        let (now, before) = (flow.left_out, std::mem::replace(&mut self.left_out, flow.left_out));
        let new = now.new.saturating_sub(before.new);
        // One that the tap shows nothing of begins and ends among the same Middle packets: a third of them on average.
        let retransmitted = u64::from(now.retransmitted.wrapping_sub(before.retransmitted))
            + std::mem::take(&mut self.unseen_starts)
            + std::mem::take(&mut self.unseen_retransmissions) * u64::from(now.of_a_message) / 3;
        let (packets, mtu) = (new + retransmitted, u64::from(flow.path_mtu().unwrap_or(0)));
        Counts { packets, bytes: packets * (mtu + HEADER_BYTES), goodput: new * mtu, messages: 0 }
    }

    /// The requests that its ACKs have covered since the last call.
    pub fn take_acknowledged(&mut self, flow: &FlowState) -> Counts {
        let before = std::mem::replace(&mut self.acked, flow.acked());
        let packets = flow.acked().zip(before).map_or(0, |(now, before)| now.since(before));
        // Every connection counts its messages from 0. One that is joined in the middle has more than its PSNs allow.
        let before = std::mem::replace(&mut self.msn, flow.msn()).unwrap_or_default();
        let messages = flow.msn().map(|now| now.since(before)).filter(|&it| it <= packets).unwrap_or(0);
        Counts { packets: packets.into(), messages: messages.into(), ..Counts::default() }
    }
}
