//! The walk over the flow table, about once a second: counts, rates, and the expiry of idle flows.

use std::sync::Arc;
use std::time::Duration;

use super::counts::Counts;
use super::flows::FlowRecord;
use super::table::{FlowTable, SlotId};
use super::{Analysis, capture};
use crate::model::{Rates, Timestamp};

const INTERVAL: Duration = Duration::from_secs(1);
/// When the table overflows, flows go after this long idle; those that never got going, sooner.
const IDLE_UNDER_PRESSURE: Duration = Duration::from_secs(60);
const STRAY_IDLE_UNDER_PRESSURE: Duration = Duration::from_secs(2);
const STRAY_PACKETS: u64 = 2;
/// Each eviction is a system call, and the judge must not wait long.
const MOST_EVICTIONS_LIVE: usize = 8192;
const EXPIRED_FLOWS_KEPT: usize = 4096;

#[derive(Default)]
pub struct State {
    interval_began: Timestamp,
    last_walk: Timestamp,
    frames: u64,
    untracked: u64,
    /// Since the last walk.
    has_overflowed: bool,
    device_drops: u64,
    signals_dropped: u64,
    pub expired: u64,
}

impl State {
    pub fn start(&mut self, time: Timestamp) {
        (self.interval_began, self.last_walk) = (time, time);
    }

    pub fn has_dropped_more(&mut self, signals_dropped: u64) -> bool {
        std::mem::replace(&mut self.signals_dropped, signals_dropped) < signals_dropped
    }
}

impl Analysis {
    pub(super) fn keep_census(&mut self, frames: Option<u64>, table: &mut dyn FlowTable) {
        let drops = self.surroundings.device_drops;
        if std::mem::replace(&mut self.census.device_drops, drops) < drops {
            (self.judge.court.doubt_at, self.judge.court.tap_drops) = (Some(self.now), true);
        }
        // A sparse capture must not cost a walk over every flow for each of its packets.
        self.census.frames = self.census.frames.saturating_add(frames.unwrap_or(u64::MAX));
        let interval = self.now.since(self.census.interval_began);
        if interval < INTERVAL || self.census.frames < self.flows.len() as u64 / 8 {
            return;
        }
        self.count_flows(table);
        self.ledger.close_interval(self.now, interval);
        (self.census.interval_began, self.census.frames) = (self.now, 0);

        self.check_tap(table);
        let is_overflowing = std::mem::take(&mut self.census.has_overflowed);
        self.expire_flows(is_overflowing, table);
    }

    /// Lets the judge know whether the table has overflowed, and whether the mirror's tunnel has lost frames.
    pub(super) fn check_tap(&mut self, table: &dyn FlowTable) {
        let counters = table.counters();
        let untracked = capture::sum(&counters, |cpu| cpu.untracked_packets);
        if std::mem::replace(&mut self.census.untracked, untracked) < untracked {
            (self.judge.court.overflow_at, self.census.has_overflowed) = (Some(self.now), true);
        }
        let sessions = capture::erspan_sessions(&counters, self.is_finished);
        self.judge.court.tap_drops |= sessions.iter().any(|session| session.missed > 0);
    }

    /// Finds the flows whose first signal a busy ring has skipped.
    pub(super) fn discover_flows(&mut self, table: &dyn FlowTable) {
        for slot in (0..table.extent()).map(SlotId) {
            if self.flows.get(slot).is_none()
                && let Some(contents) = table.read(slot)
            {
                self.add_flow(slot, &contents, table);
            }
        }
    }

    /// Brings the ledger up to date with the slots.
    pub(super) fn count_flows(&mut self, table: &dyn FlowTable) {
        self.discover_flows(table);
        let elapsed = self.now.since(self.census.last_walk);
        self.census.last_walk = self.census.last_walk.max(self.now);
        let weight = elapsed.div_duration_f32(INTERVAL).min(1.0);
        for slot in (0..table.extent()).map(SlotId) {
            let Some(record) = self.flows.get(slot) else { continue };
            let version = table.version(slot);
            let has_changed = record.version != version || self.is_finished;
            if !has_changed && record.rates == Rates::default() {
                continue;
            }
            let record = &mut self.flows[slot];
            let mut new = Counts::default();
            if let Some(contents) = has_changed.then(|| table.read(slot)).flatten() {
                new = self.ledger.book(record, &contents);
                record.version = version;
            }
            if new.packets > 0 && record.awaits_pairing {
                self.pairing.notice(record.hosts, false);
            }
            let is_idle = self.now.since(record.last_seen) > 2 * INTERVAL;
            record.rates =
                if is_idle { Rates::default() } else { blend(record.rates, new.over(elapsed), weight) };
        }
    }

    fn expire_flows(&mut self, is_overflowing: bool, table: &mut dyn FlowTable) {
        // A file's report should list all its flows, so there they stay while there is room.
        let expires = self.is_live() || self.flows.len() > table.capacity() as usize / 2;
        let is_due = |(slot, record): (SlotId, &FlowRecord)| {
            let idle = self.now.since(record.last_seen);
            let limit = if record.counted.packets <= STRAY_PACKETS {
                STRAY_IDLE_UNDER_PRESSURE
            } else {
                IDLE_UNDER_PRESSURE
            };
            (expires && idle >= self.flow_expiry || is_overflowing && idle >= limit).then_some(slot)
        };
        let most = if self.is_live() { MOST_EVICTIONS_LIVE } else { usize::MAX };
        let due: Vec<SlotId> = self.flows.iter().filter_map(is_due).take(most).collect();
        for &slot in &due {
            self.expire(slot, table);
        }
        if !due.is_empty() {
            self.pairing.drop_expired(&self.flows);
        }
    }

    fn expire(&mut self, slot: SlotId, table: &mut dyn FlowTable) {
        let peer = self.flows[slot].peer;
        if self.judge.is_waiting_on(slot, peer) {
            return;
        }
        self.judge.part_with(slot, peer, None, table);
        self.take_outcomes(table);
        let Some(contents) = table.read(slot) else { return };
        if self.ledger.book(&mut self.flows[slot], &contents).packets > 0 {
            return;
        }
        let row = self.flow_row(slot, &contents, table);
        if !table.evict(slot, contents.frames()) {
            return;
        }
        // The flow may wake up, and then its peer should know it.
        if let Some((peer_qpn, by)) =
            self.flows[slot].peer_qpn.filter(|_| peer.is_some_and(|peer| peer != slot))
        {
            self.expect_back(contents.key, peer_qpn, by);
        } else if let Some((peer_qpn, _)) = self.flows[slot].peer_qpn {
            self.introductions.remove(&contents.key.reversed(peer_qpn));
        }
        self.ledger.unname(&mut self.flows[slot]);
        self.flows.remove(slot);
        self.census.expired += 1;
        // A flood of strays must not push real connections out of the history.
        if row.packets > STRAY_PACKETS || row.trouble.is_some() || self.expired.len() < EXPIRED_FLOWS_KEPT {
            self.expired.push_back(Arc::new(row));
            self.expired.drain(..self.expired.len().saturating_sub(EXPIRED_FLOWS_KEPT));
        }
    }
}

fn blend(old: Rates, new: Rates, weight: f32) -> Rates {
    let mix = |old: f32, new: f32| old + (new - old) * weight;
    Rates {
        packets_per_s: mix(old.packets_per_s, new.packets_per_s),
        bytes_per_s: mix(old.bytes_per_s, new.bytes_per_s),
        goodput_bytes_per_s: mix(old.goodput_bytes_per_s, new.goodput_bytes_per_s),
        messages_per_s: mix(old.messages_per_s, new.messages_per_s),
    }
}
