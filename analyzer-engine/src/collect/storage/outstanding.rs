//! Finds that a queue has stopped, from its two flows' counts of SENDs alone. A busy queue's last commands are hardly
//! ever among the samples.
//!
//! The monitor does not know how many commands were open when it began. But there were never fewer than none, so at
//! least as many are open as the commands' lead over the completions has risen from its lowest.

use std::time::Duration;

use rocemon_common::flow::{FlowState, Role};

use super::GIVEN_UP_AFTER;
use crate::evidence::{RECENT, UNANSWERED_AFTER, Waiting};
use crate::model::{StorageProtocol, Timestamp};

/// The lowest lead is taken over one to two periods of so many readings with completions, so a miscount wears off.
const READINGS: u8 = 8;
const MAX_RISES: usize = 16;

#[derive(Default)]
pub struct Outstanding {
    /// Changes whenever the counts may have missed a SEND. `None` before the first reading.
    doubts: Option<[u32; 4]>,
    last_doubt: Timestamp,
    /// The counts at the last reading.
    commands: u16,
    completions: u16,
    /// How far the lead is above its lowest, in the period before and in this one.
    above_lowest: [i32; 2],
    readings: u8,
    /// Since the last completion: by when at least so many commands had been sent that are still open.
    rises: Vec<(Timestamp, u64)>,
    /// Each end has acknowledged just what the other was seen to send.
    is_settled: bool,
    pub last_completion: Timestamp,
}

impl Outstanding {
    /// The next reading starts afresh.
    pub fn forget(&mut self) {
        (self.doubts, self.rises) = (None, Vec::new());
    }

    /// `target` must have been read first, so that the lowest lead is not too low. `resolution` is that of their times.
    pub fn read(
        &mut self,
        [initiator, target]: [&FlowState; 2],
        protocol: StorageProtocol,
        resolution: Duration,
    ) {
        let [sent, answered] = [initiator, target].map(|it| Timestamp(it.last_seen[Role::Request as usize]));
        let since_last = |last: &mut u16, count: u16| count.wrapping_sub(std::mem::replace(last, count));
        let commands = since_last(&mut self.commands, initiator.storage.sends);
        let has_completed = self.completions != target.storage.sends;
        let rise = commands.wrapping_sub(since_last(&mut self.completions, target.storage.sends)) as i16;
        self.above_lowest = self.above_lowest.map(|it| it.saturating_add(rise.into()).max(0));
        if has_completed {
            self.rises.clear();
            (self.last_completion, self.readings) = (answered, (self.readings + 1) % READINGS);
            self.above_lowest =
                if self.readings == 0 { [self.above_lowest[1], 0] } else { self.above_lowest };
        }
        let is_acknowledged = |sender: &FlowState, receiver: &FlowState| {
            sender.next_request().is_none_or(|next| receiver.acked() == Some(next.minus(1)))
        };
        self.is_settled = is_acknowledged(initiator, target) && is_acknowledged(target, initiator);

        let breaks = |it: &FlowState| it.storage.breaks.into();
        let doubts = [breaks(initiator), breaks(target), initiator.contended, target.contended];
        let before = self.doubts.replace(doubts);
        if before != Some(doubts) {
            self.last_doubt = if before.is_some() { sent.max(answered) } else { self.last_doubt };
            (self.above_lowest, self.rises) = ([0; 2], Vec::new());
            return;
        }
        // A queue that has stopped ends with a command, or with the data of a write. One that is idle does not.
        let is_fetching = initiator.has_just_served_a_read()
            && initiator.acked().map(|it| it.plus(1)) == target.next_request();
        let ends_open = sent > answered.plus(resolution) || is_fetching;
        let counted =
            if ends_open || sent.plus(resolution) >= answered { self.above_lowest[0] as u64 } else { 0 };
        let open = match protocol {
            StorageProtocol::Nvme => counted.max(ends_open.into()),
            // The reply to a callback looks like one command.
            StorageProtocol::Nfs => counted * u64::from(counted > 1),
        };
        if open > self.rises.last().map_or(0, |it| it.1) {
            self.rises.truncate(MAX_RISES - 1);
            self.rises.push((sent, open));
        }
    }

    pub fn unanswered(&self, now: Timestamp) -> Waiting {
        let is_overdue =
            |it: &&(Timestamp, u64)| (UNANSWERED_AFTER..GIVEN_UP_AFTER).contains(&now.since(it.0));
        let commands = self.rises.iter().rfind(is_overdue).map_or(0, |it| it.1);
        let since = self.rises.first().filter(|_| commands > 0).map_or(now, |it| it.0);
        Waiting { at: now, commands, in_target: commands, since }
    }

    /// Whether so many unanswered commands can be put down to the target.
    pub fn is_beyond_the_network(&self, waiting: &Waiting) -> bool {
        let is_flowing = self.last_completion > waiting.since.plus(UNANSWERED_AFTER);
        // A mirror that has just dropped packets may as well have dropped the last completion, and its ACK.
        let may_be_missed = waiting.commands == 1 && waiting.since.since(self.last_doubt) < RECENT;
        (self.is_settled || is_flowing) && !may_be_missed
    }
}
