//! The QPs of one device, from one listing to the next.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::model::{Process, Progress, QpState, Qpn, QueuePair, Timestamp};

const MAX_QUEUE_PAIRS: usize = 65_536;
const MAX_CLOSED: usize = 1024;
/// A program that closes a QP in good order may put it in the error state first, but not for this long.
const CLOSING_TIME: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub struct QueuePairs {
    /// QP 1 exists on each port.
    open: BTreeMap<(Qpn, Option<u32>), Tracked>,
    closed: VecDeque<QueuePair>,
    /// irdma gives only the PSNs of the set-up, so PSNs that stay the same prove nothing until some have moved.
    has_live_psns: bool,
    pub last_listing: Option<Timestamp>,
    pub omitted: u64,
    /// Why the last listing failed.
    pub failure: Option<String>,
}

struct Tracked {
    row: QueuePair,
    /// Since when it has been in the error state, until that has been reported.
    unreported_error: Option<Timestamp>,
}

impl QueuePairs {
    /// Returns the QPs to report as failed. `has_counted_failure` says whether their port has just counted one.
    pub fn update(
        &mut self,
        mut listed: Vec<QueuePair>,
        now: Timestamp,
        has_counted_failure: impl Fn(&QueuePair) -> bool,
    ) -> Vec<QueuePair> {
        let is_first = self.last_listing.replace(now).is_none();
        (self.failure, self.omitted) = (None, listed.len().saturating_sub(MAX_QUEUE_PAIRS) as u64);
        listed.truncate(MAX_QUEUE_PAIRS);
        let (mut before, mut failed) = (std::mem::take(&mut self.open), Vec::new());
        for mut row in listed {
            let key = (row.qpn, row.port.filter(|_| row.is_for_management()));
            // The kernel stops naming the owner when the thread that made the QP ends.
            let is_hidden = *row.owner == Process::default();
            let is_same = before.get(&key).is_some_and(|it| is_hidden || it.row.owner.pid == row.owner.pid);
            let earlier = is_same.then(|| before.remove(&key)).flatten();
            let mut error_since = (row.state.is_error() && !is_first).then_some(now);
            if let Some(earlier) = earlier {
                if is_hidden {
                    row.owner = earlier.row.owner.clone();
                }
                self.compare(&earlier.row, &mut row, now);
                if earlier.row.state.is_error() {
                    error_since = error_since.and(earlier.unreported_error);
                    row.disconnected |= earlier.row.disconnected && row.state.is_error();
                }
            }
            let mut unreported_error = error_since.filter(|_| !row.disconnected);
            let is_due =
                |since: &mut Timestamp| now.since(*since) >= CLOSING_TIME || has_counted_failure(&row);
            if unreported_error.take_if(is_due).is_some() {
                failed.push(row.clone());
            }
            self.open.insert(key, Tracked { row, unreported_error });
        }
        let closed = |it: Tracked| QueuePair { closed: Some(now), progress: Progress::Unknown, ..it.row };
        self.closed.extend(before.into_values().map(closed));
        self.closed.drain(..self.closed.len().saturating_sub(MAX_CLOSED));
        failed
    }

    fn compare(&mut self, earlier: &QueuePair, row: &mut QueuePair, now: Timestamp) {
        row.last_progress = earlier.last_progress;
        row.peer_address = row.peer_address.or(earlier.peer_address);
        let is_connected = matches!(row.state, QpState::Rtr | QpState::Rts);
        if !is_connected || (earlier.state, earlier.peer_qpn) != (row.state, row.peer_qpn) {
            return;
        }
        if (earlier.send_psn, earlier.receive_psn) != (row.send_psn, row.receive_psn) {
            (row.progress, row.last_progress, self.has_live_psns) = (Progress::Moving, Some(now), true);
        } else if self.has_live_psns {
            row.progress = Progress::Still;
        }
    }

    pub fn open(&self) -> impl Iterator<Item = &QueuePair> {
        self.open.values().map(|tracked| &tracked.row)
    }

    /// Oldest first.
    pub fn closed(&self) -> impl DoubleEndedIterator<Item = &QueuePair> {
        self.closed.iter()
    }
}
