//! Follows an edge by the ACKs for its data, where a mirror shows nothing else.

use rocemon_common::flow::{FlowState, Role};

use super::{EdgeId, Progress};
use crate::collect::table::SlotId;
use crate::evidence::Load;
use crate::model::{Psn, Timestamp};

/// A flow's acknowledged PSN and its MSN when it was last read, and whether its messages have ever been data.
#[derive(Default)]
pub struct Acknowledged(Option<[Psn; 2]>, bool);

impl Progress {
    pub fn follow_acks(&mut self, slot: SlotId, is_wanted: bool) {
        if is_wanted {
            self.acks.entry(slot).or_default();
        } else {
            self.acks.remove(&slot);
        }
    }

    /// `data` is the edge opposite to the flow's own.
    pub(super) fn read_acks(&mut self, slot: SlotId, data: EdgeId, flow: &FlowState) {
        let Some(Acknowledged(last, is_data)) = self.acks.get_mut(&slot) else { return };
        let now = flow.acked().zip(flow.msn()).map(<[Psn; 2]>::from);
        let Some((now, before)) = now.zip(std::mem::replace(last, now)) else { return };
        let [packets, messages] = [0, 1].map(|it| now[it].ahead_of(before[it]));
        // A clear-to-send takes one packet, so only larger messages are known to be data.
        *is_data |= messages > 0 && packets >= 2 * messages;
        let time = Timestamp(flow.last_seen[Role::Response as usize]);
        if *is_data && packets > 0 {
            let bytes = (packets as u32).saturating_mul(Load::USUAL_PAYLOAD as u32);
            self.edges[data.index()].note_data(bytes, time);
            self.activate(data);
        } else if messages > 0 {
            self.edges[data.reverse().index()].note_clear_to_send(time);
        }
    }
}
