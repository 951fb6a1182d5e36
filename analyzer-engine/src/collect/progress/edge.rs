//! One edge from poll to poll: its bursts, and whether its receiver is waiting.

use std::time::Duration;

use rocemon_common::flow::FlowState;

use super::level::{Lead, Level};
use crate::evidence::{Burst, EdgeState, Pair, Receive};
use crate::model::{Psn, Timestamp};

/// NCCL's FIFO of clear-to-sends has so many entries.
const MAX_OPEN_RECEIVES: u32 = 256;
/// A receiver that has waited for this long is followed no further: by then its job has been given up.
const MAX_WAIT: Duration = Duration::from_secs(15 * 60);

/// What one flow from an edge's receiver says of the data that comes to it.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Reply {
    /// The messages that it has got. Every RC connection counts them from 0, so this holds in a capture that joins
    /// in the middle too.
    msn: Psn,
    is_counted: bool,
    is_open: bool,
}

impl Reply {
    /// NCCL starts its PSNs at 0, so the PSN of its clear-to-sends counts the receives that it has posted.
    pub fn of(flow: &FlowState) -> Self {
        let msn = flow.msn().unwrap_or_default();
        let open = flow.next_request().map(|posted| posted.since(msn));
        let open =
            open.filter(|&open| open <= MAX_OPEN_RECEIVES && msn != Psn::default() && flow.carries_data());
        Self { msn, is_counted: open.is_some(), is_open: open > Some(0) }
    }
}

#[derive(Default)]
pub struct LiveEdge {
    pub ends: Pair,
    /// The sum of its flows' MSNs, which wraps as each of them does.
    pub got: Psn,
    pub level: Level,
    pub is_active: bool,
    pub newest_flow: Timestamp,
    counted_flows: u32,
    open_flows: u32,
    last_data: Timestamp,
    polled_at: Timestamp,
    last_clear_to_send: Timestamp,
    /// What has come since the last burst was handed out.
    burst: Burst,
    has_moved: bool,
    had_moved: bool,
    is_acknowledged: Option<bool>,
    reported: EdgeState,
}

fn micros(duration: Duration) -> u32 {
    duration.as_micros().try_into().unwrap_or(u32::MAX)
}

impl LiveEdge {
    pub fn reset(&mut self, ends: Pair) {
        *self = Self { ends, is_active: self.is_active, ..Self::default() };
    }

    pub fn has_data(&self) -> bool {
        self.last_data != Timestamp(0)
    }

    pub fn replace_reply(&mut self, old: Reply, new: Reply) {
        self.got = self.got.plus(new.msn.since(old.msn));
        self.counted_flows = self.counted_flows + u32::from(new.is_counted) - u32::from(old.is_counted);
        self.open_flows = self.open_flows + u32::from(new.is_open) - u32::from(old.is_open);
    }

    pub fn note_clear_to_send(&mut self, time: Timestamp) {
        self.last_clear_to_send = self.last_clear_to_send.max(time);
    }

    pub fn note_acknowledgement(&mut self, is_acknowledged: bool) {
        self.is_acknowledged = Some(is_acknowledged && self.is_acknowledged != Some(false));
    }

    pub fn note_data(&mut self, bytes: u32, time: Timestamp) {
        self.burst.bytes += u64::from(bytes);
        (self.burst.end, self.has_moved, self.is_acknowledged) = (self.burst.end.max(time), true, None);
    }

    fn receive(&self) -> Receive {
        let is_open = match self.counted_flows {
            0 if self.last_clear_to_send == Timestamp(0) => return Receive::Unknown,
            0 => self.last_clear_to_send > self.last_data,
            _ => self.open_flows > 0,
        };
        if is_open { Receive::Open } else { Receive::Closed }
    }

    /// `got` is what the next edge of its ring has got, and the one after that.
    pub fn compare(&mut self, [next, after]: [Option<Psn>; 2], now: Timestamp) {
        let lead = |next: Psn| Lead {
            messages: next.ahead_of(self.got),
            goes_on: after.is_some_and(|after| after.ahead_of(next) > 0),
            flows: self.counted_flows,
        };
        self.level.compare(next.map(lead), self.has_moved, now);
    }

    /// Otherwise its sender is held up by its receiver.
    pub fn is_cleared(&self) -> bool {
        self.counted_flows == 0 || self.open_flows > 0
    }

    /// The state at a poll stands for the time `elapsed` since the last. A wait counts only if one host alone is its
    /// cause. Returns the burst that has just ended.
    pub fn end_poll(&mut self, now: Timestamp, elapsed: Duration, has_one_cause: bool) -> Option<Burst> {
        // An edge is not polled while it is idle.
        let unpolled = now.since(std::mem::replace(&mut self.polled_at, now)).saturating_sub(elapsed);
        if self.reported.receive == Receive::Open {
            self.burst.cleared_us = self.burst.cleared_us.saturating_add(micros(unpolled));
        }
        let has_moved = std::mem::take(&mut self.has_moved);
        let had_moved = std::mem::replace(&mut self.had_moved, has_moved);
        if has_moved {
            let since_last = if self.has_data() { micros(self.burst.end.since(self.last_data)) } else { 0 };
            let part = if had_moved { &mut self.burst.length_us } else { &mut self.burst.pause_us };
            *part = part.saturating_add(since_last);
            self.last_data = self.last_data.max(self.burst.end);
        }
        let ended = if has_moved { None } else { self.take_burst() };
        let is_waited_for = self.level.is_behind() && self.is_cleared() && has_one_cause;
        let is_open = self.receive() == Receive::Open;
        let Burst { cleared_us, behind_us, compared_us, .. } = &mut self.burst;
        let parts =
            [(cleared_us, is_open), (behind_us, is_waited_for), (compared_us, self.level.is_compared())];
        for (part, _) in parts.into_iter().filter(|&(_, holds)| holds) {
            *part = part.saturating_add(micros(elapsed));
        }
        ended
    }

    fn take_burst(&mut self) -> Option<Burst> {
        (self.burst.bytes > 0 && !self.has_moved).then(|| std::mem::take(&mut self.burst))
    }

    /// The burst that is going on, and the state if that has changed.
    pub fn take_news(&mut self) -> (Option<Burst>, Option<EdgeState>) {
        let state = EdgeState {
            receive: self.receive(),
            is_counted: self.counted_flows > 0,
            is_behind: self.level.is_behind(),
            is_acknowledged: self.is_acknowledged,
        };
        let (has_changed, burst) = (std::mem::replace(&mut self.reported, state) != state, self.take_burst());
        (burst, (has_changed || burst.is_some()).then_some(state))
    }

    pub fn stays_active(&self, now: Timestamp, linger: Duration) -> bool {
        let is_waiting = self.level.is_behind() || self.counted_flows > 0 && self.open_flows > 0;
        now.since(self.last_data) < if is_waiting { MAX_WAIT } else { linger }
    }
}
