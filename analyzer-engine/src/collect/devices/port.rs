//! One port over time. Counters that go on rising are one episode, and so one incident.

use std::collections::BTreeMap;
use std::time::Duration;

use super::counters::{Counters, Rises};
use super::meaning::Meaning;
use super::rules::{self, DeviceRule};
use super::{DeviceVerdict, PortReading};
use crate::model::{Device, Kind, PortName, Timestamp};

/// An episode ends after this long without a rise, which is longer than NCCL's ACK timeout.
const EPISODE_GAP: Duration = Duration::from_secs(10);
/// A longer episode goes on as a new incident, so that alerts do not fall silent.
const MAX_EPISODE: Duration = Duration::from_secs(60);
/// Sustained is this many events, in every one of this many readings in a row.
const SUSTAINED_EVENTS: u64 = 10;
const SUSTAINED_READINGS: u32 = 4;
/// A stall is retransmission in this many readings, with nothing received since before the first.
const STALL_READINGS: u32 = 3;

#[derive(Default)]
pub struct Port {
    /// Without its counters, which [`Port::row`] adds.
    row: Device,
    pub counters: Counters,
    /// Those of the latest reading, which are the earlier ones when the next is classified.
    earlier: Rises,
    episodes: BTreeMap<Kind, Episode>,
    /// It was active, and has been seen to leave that state.
    has_gone_down: bool,
    unanswered_readings: u32,
    pub last_traffic: Option<Timestamp>,
    /// When a counter that ends connections last rose, and which.
    pub last_failure: Option<(Timestamp, Rises)>,
    pub comparisons: u64,
}

struct Episode {
    verdict: DeviceVerdict,
    /// The reading in which it last grew.
    comparison: u64,
    /// The events of the unbroken series of readings that ends there, and its length.
    streak: (u64, u32),
}

impl Port {
    pub fn name(&self) -> PortName {
        self.row.port_name()
    }

    pub fn description(&self) -> &Device {
        &self.row
    }

    pub fn row(&self) -> Device {
        let counters = &self.counters;
        Device {
            sent: counters.sent(),
            received: counters.received(),
            counters: counters.totals(),
            counters_per_s: counters.rates(),
            saturated: counters.saturated(),
            ..self.row.clone()
        }
    }

    /// Returns the verdict that this reading begins or adds to. A new one has no `id` yet.
    pub fn update(&mut self, reading: PortReading, now: Timestamp) -> Option<&mut DeviceVerdict> {
        let PortReading { name, state, interface, addresses, counters } = reading;
        let (was_active, was_present) = (self.row.is_active(), self.row.state.is_some());
        (self.row.name, self.row.port, self.row.state) = (name.device, name.port, state);
        if self.row.state.is_none() {
            self.counters.forget_values();
            (self.has_gone_down, self.unanswered_readings) = (false, 0);
            return None;
        }
        if !addresses.is_empty() {
            (self.row.interface, self.row.addresses) = (interface, addresses);
        }
        self.comparisons += u64::from(was_present);
        let rises = self.counters.update(&counters, now);
        let has_stalled = self.note_traffic(&rises, now);
        if rises.0.iter().any(|(_, meaning, _)| meaning.is_fatal()) {
            self.last_failure = Some((now, rises.clone()));
        }

        // Some drivers count `link_downed` only when the link is back.
        let is_down = !self.row.is_active() && (was_active || self.has_gone_down);
        let was_down = std::mem::replace(&mut self.has_gone_down, is_down);
        if is_down && !was_down {
            self.episodes.remove(&Kind::PortDown);
        }
        let rule = match rules::classify(&rises, &self.earlier) {
            _ if is_down || was_down => Some(&rules::PORT_DOWN),
            // A port that never was in use has nothing to report.
            _ if !self.row.is_active() => None,
            Some(rule) if has_stalled && rule.kind == Kind::Timeout => Some(&rules::NO_RESPONSE),
            rule => rule,
        };
        self.earlier = rises;
        Some(self.add_to_episode(rule?, now))
    }

    /// Returns whether the port goes on retransmitting while it receives nothing at all.
    fn note_traffic(&mut self, rises: &Rises, now: Timestamp) -> bool {
        let (sent, received) = (self.counters.sent(), self.counters.received());
        let rates = [sent.packets_per_s, sent.bytes_per_s, received.packets_per_s, received.bytes_per_s];
        if rates.into_iter().flatten().any(|rate| rate > 0.0) {
            self.last_traffic = Some(now);
        }
        // A count that has never moved may be one that this driver does not keep.
        let is_silent = received.packets_per_s == Some(0.0) && self.counters.has_ever_received();
        if !is_silent {
            self.unanswered_readings = 0;
        } else if rises.of(Meaning::AckTimeout) > 0 || rises.of(Meaning::Retransmission) > 0 {
            self.unanswered_readings += 1;
        }
        self.unanswered_readings >= STALL_READINGS
    }

    fn add_to_episode(&mut self, rule: &'static DeviceRule, now: Timestamp) -> &mut DeviceVerdict {
        let new_verdict = || DeviceVerdict::new(rule, self.row.port_name(), now);
        let is_down = *rule == rules::PORT_DOWN;
        self.episodes
            .retain(|&kind, it| is_down && kind == rule.kind || now.since(it.verdict.until) < EPISODE_GAP);
        let new_episode = || Episode { verdict: new_verdict(), comparison: self.comparisons, streak: (0, 0) };
        let episode = self.episodes.entry(rule.kind).or_insert_with(new_episode);

        let (events, readings) =
            if episode.comparison + 1 == self.comparisons { episode.streak } else { (0, 0) };
        let events = events.saturating_add(rule.meaning.map_or(0, |meaning| self.earlier.of(meaning)));
        (episode.comparison, episode.streak) = (self.comparisons, (events, readings.saturating_add(1)));
        let is_sustained = events >= SUSTAINED_EVENTS && episode.streak.1 >= SUSTAINED_READINGS;
        let severity = rule.severity[usize::from(is_sustained)];

        let verdict = &mut episode.verdict;
        let is_old = !is_down && now.since(verdict.began) >= MAX_EPISODE;
        if verdict.id == 0 || severity > verdict.severity || is_old {
            *verdict = DeviceVerdict { severity, is_sustained, ..new_verdict() };
        }
        verdict.until = now;
        verdict.port_state.clone_from(&self.row.state);
        self.earlier.add_to(&mut verdict.counters);
        verdict
    }
}
