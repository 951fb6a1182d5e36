//! The monitor's own housekeeping: when the flow table is scanned, what has overflowed, and which flows expire.

use std::time::Duration;

use crate::collect::clock::Clock;
use crate::collect::flows::Flows;
use crate::collect::table::SlotId;
use crate::model::Timestamp;

/// How often the flow table is scanned, and rates are worked out.
pub const INTERVAL: Duration = Duration::from_secs(1);
/// When the table overflows, flows go after this long idle; those that never got going, sooner.
const IDLE_UNDER_PRESSURE: Duration = Duration::from_secs(60);
const STRAY_IDLE_UNDER_PRESSURE: Duration = Duration::from_secs(2);
/// Each eviction is a system call, and the judge must not wait long.
const MAX_LIVE_EVICTIONS: usize = 8192;

/// A scan of so many flows costs less than a tick does anyway.
pub const FEW_FLOWS: usize = 1024;

pub struct Scan<'a> {
    pub clock: &'a Clock,
    pub flows: &'a Flows,
    pub capacity: u32,
}

#[derive(Default)]
pub struct Monitor {
    flow_expiry: Duration,
    interval_began: Timestamp,
    frames_in_interval: u64,
    signals: u64,
    signals_dropped: u64,
    untracked_packets: u64,
    /// The table has overflowed since flows were last expired.
    is_under_pressure: bool,
    expired: u64,
}

impl Monitor {
    pub fn new(flow_expiry: Duration) -> Self {
        Self { flow_expiry, ..Self::default() }
    }

    pub fn start(&mut self, time: Timestamp) {
        self.interval_began = time;
    }

    /// How many signals have been taken, and how many flows have expired.
    pub fn counts(&self) -> (u64, u64) {
        (self.signals, self.expired)
    }

    pub fn count_expired(&mut self, flows: usize) {
        self.expired += flows as u64;
    }

    pub fn count_signals(&mut self, signals: u64) {
        self.signals += signals;
    }

    /// Takes the total so far, and says whether it has grown.
    pub fn has_ring_overflowed(&mut self, signals_dropped: u64) -> bool {
        std::mem::replace(&mut self.signals_dropped, signals_dropped) < signals_dropped
    }

    /// Takes the total so far, and says whether it has grown.
    pub fn has_table_overflowed(&mut self, untracked_packets: u64) -> bool {
        let has_grown = std::mem::replace(&mut self.untracked_packets, untracked_packets) < untracked_packets;
        self.is_under_pressure |= has_grown;
        has_grown
    }

    /// Returns the interval's length if a scan is due. A sparse capture must not cost a scan for each of its frames.
    pub fn end_interval(&mut self, now: Timestamp, frames: Option<u64>, flows: usize) -> Option<Duration> {
        self.frames_in_interval = self.frames_in_interval.saturating_add(frames.unwrap_or(u64::MAX));
        let interval = now.since(self.interval_began);
        let is_affordable = flows <= FEW_FLOWS || self.frames_in_interval >= flows as u64 / 8;
        (now.floor(INTERVAL) > self.interval_began.floor(INTERVAL)
            && interval >= INTERVAL / 2
            && is_affordable)
            .then(|| {
                (self.interval_began, self.frames_in_interval) = (now, 0);
                interval
            })
    }

    /// `idleness` gives the time of a flow's last packet, and whether it never got going.
    pub fn flows_to_expire(
        &mut self,
        scan: Scan<'_>,
        idleness: impl Fn(SlotId) -> (Timestamp, bool),
    ) -> Vec<SlotId> {
        let (Scan { clock, flows, capacity }, is_under_pressure) =
            (scan, std::mem::take(&mut self.is_under_pressure));
        // A file's report should list all its flows, so there they stay while there is room.
        let expires = clock.is_live() || flows.len() > capacity as usize / 2;
        let is_due = |&slot: &SlotId| {
            let (last_seen, is_stray) = idleness(slot);
            let limit = if is_stray { STRAY_IDLE_UNDER_PRESSURE } else { IDLE_UNDER_PRESSURE };
            let idle = clock.now().since(last_seen);
            expires && idle >= self.flow_expiry || is_under_pressure && idle >= limit
        };
        let limit = if clock.is_live() { MAX_LIVE_EVICTIONS } else { usize::MAX };
        flows.iter().map(|(slot, _)| slot).filter(is_due).take(limit).collect()
    }
}
