//! One port over time. Counters that go on rising are one episode, and so one incident.

use std::collections::BTreeMap;
use std::time::Duration;

use super::completions::Completions;
use super::counters::{Counters, Rises};
use super::meaning::Meaning;
use super::pauses::Pauses;
use super::rules::{self, DeviceRule};
use super::{DeviceVerdict, PortReading};
use crate::evidence::{Latest, PortErrors, Sum};
use crate::model::Severity::{Critical, Info};
use crate::model::{Device, Kind, Name, PortName, Timestamp};

/// An episode ends after this long without a rise, which is longer than NCCL's ACK timeout.
const EPISODE_GAP: Duration = Duration::from_secs(10);
/// A longer episode goes on as a new incident, so that alerts do not fall silent.
const MAX_EPISODE: Duration = Duration::from_secs(60);
/// Sustained is this many events, in every one of this many readings in a row.
const SUSTAINED_EVENTS: u64 = 10;
const SUSTAINED_READINGS: u32 = 4;
/// A stall is retransmission in this many readings, with nothing received since before the first.
const STALL_READINGS: u32 = 3;
const RETRANSMISSIONS: [Meaning; 3] =
    [Meaning::AckTimeout, Meaning::Retransmission, Meaning::EarlyRetransmission];

#[derive(Default)]
pub struct Port {
    /// Without its counters, which [`Port::row`] adds.
    row: Device,
    pub counters: Counters,
    /// Those of the latest reading, which are the earlier ones when the next is classified.
    earlier: Rises,
    completions: Completions,
    pauses: Pauses,
    /// The error counters that could not be read.
    pub unreadable: Vec<Name>,
    /// How many counters and addresses are past their limits.
    pub omitted: (u64, u64),
    episodes: BTreeMap<Kind, Episode>,
    /// It was active, and has been seen to leave that state.
    has_gone_down: bool,
    unanswered_readings: u32,
    pub last_traffic: Option<Timestamp>,
    /// When a counter that ends connections last rose, and which.
    pub last_failure: Option<(Timestamp, Rises)>,
    pub comparisons: u64,
    /// Since the last evidence.
    pub new_errors: PortErrors,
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
        let PortReading { name, state, interface, addresses, omitted_addresses, counters, mut unreadable } =
            reading;
        let (was_active, was_present) = (self.row.is_active(), self.row.state.is_some());
        (self.row.name, self.row.port, self.row.state) = (name.device, name.port, state);
        if self.row.state.is_none() {
            self.counters.forget_values();
            (self.has_gone_down, self.unanswered_readings) = (false, 0);
            (self.completions, self.pauses, self.unreadable, self.omitted) = Default::default();
            return None;
        }
        if !addresses.is_empty() {
            (self.row.interface, self.row.addresses) = (interface, addresses);
        }
        self.comparisons += u64::from(was_present);
        let rises = self.counters.update(&counters, now);
        unreadable.retain(|name| Meaning::of(name).is_some_and(Meaning::is_error));
        let omitted_counters = counters.iter().filter(|(name, _)| !self.counters.is_known(name)).count();
        (self.unreadable, self.omitted) = (unreadable, (omitted_counters as u64, omitted_addresses));
        let has_stalled = self.note_traffic(&rises, now);
        let has_failed_completions = self.note_failures(&rises, now);
        let pause = self.pauses.update(&self.counters);

        // Some drivers count `link_downed` only when the link is back.
        let is_down = !self.row.is_active() && (was_active || self.has_gone_down);
        let was_down = std::mem::replace(&mut self.has_gone_down, is_down);
        if is_down && !was_down {
            self.episodes.remove(&Kind::PortDown);
        }
        let sum = |meanings: &[Meaning]| u64::of(&Vec::from_iter(meanings.iter().map(|&it| rises.of(it))));
        self.new_errors.add(&PortErrors {
            readings: 1,
            last_read: now,
            link_errors: sum(&[Meaning::BadCrc, Meaning::LinkError]),
            transport_errors: sum(&[
                Meaning::SequenceNakReceived,
                Meaning::OutOfSequence,
                Meaning::AckTimeout,
            ]),
            is_down: Latest::at(now, is_down),
        });
        let counted = rules::classify(&rises, &self.earlier, has_failed_completions).next();
        let is_fatal = counted.is_some_and(|rule| rule.severity[0] == Critical);
        let rule = match (counted, pause) {
            _ if is_down || was_down => Some(&rules::PORT_DOWN),
            // A port that never was in use has nothing to report.
            _ if !self.row.is_active() => None,
            // Timeouts and discards follow from a storm.
            (_, Some((storm, _))) if storm.severity[0] == Critical && !is_fatal => Some(storm),
            (Some(rule), _) if has_stalled && rule.kind == Kind::Timeout => Some(&rules::NO_RESPONSE),
            (None, _) if has_stalled && rises.of(Meaning::EarlyRetransmission) > 0 => {
                Some(&rules::NO_RESPONSE)
            }
            (Some(rule), _) if rule.severity[0] > Info => Some(rule),
            (rule, pause) => pause.map(|(rule, _)| rule).or(rule),
        };
        let earlier = std::mem::replace(&mut self.earlier, rises);
        let verdict = self.add_to_episode(rule?, now);
        if verdict.rule.kind == Kind::PauseStorm {
            verdict.paused_share = verdict.paused_share.max(pause.map_or(0.0, |(_, share)| share));
        } else if has_failed_completions && verdict.began == now && verdict.rule.kind == Kind::NicError {
            earlier.add_to(&mut verdict.counters, is_of_completions);
        }
        Some(verdict)
    }

    /// Returns whether mlx5's work requests have failed, other than by a flush and for no reason that it counts.
    fn note_failures(&mut self, rises: &Rises, now: Timestamp) -> bool {
        let has_failed = self.completions.update(rises);
        if rises.has_fatal() || self.earlier.has_fatal() {
            self.completions.dismiss();
        }
        if rises.has_fatal() || rises.of(Meaning::CompletionError) > 0 && !self.earlier.has_fatal() {
            self.last_failure = Some((now, rises.clone()));
        } else if has_failed {
            self.last_failure = Some((now, self.earlier.clone()));
        }
        has_failed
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
        } else if RETRANSMISSIONS.iter().any(|&meaning| rises.of(meaning) > 0) {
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
        self.earlier.add_to(&mut verdict.counters, |it| it.is_error() || rule.kind == Kind::PauseStorm);
        verdict
    }
}

fn is_of_completions(meaning: Meaning) -> bool {
    matches!(meaning, Meaning::CompletionErrorOrFlush | Meaning::Flush)
}
