//! One port's counters: what they rose by, whatever resets, saturates or fails to read.

use std::collections::BTreeMap;
use std::time::Duration;

use super::meaning::{self, Meaning, Quantity};
use crate::model::{DeviceCounters, Name, PortTraffic, Timestamp};

const MAX_COUNTERS: usize = 512;

#[derive(Default)]
pub struct Counters(BTreeMap<Name, Counter>);

struct Counter {
    meaning: Option<Meaning>,
    /// Its value, and when that was read.
    last: Option<(u64, Timestamp)>,
    total: u64,
    /// Between the last two readings. `None` if they cannot be compared.
    per_s: Option<f64>,
    is_saturated: bool,
    was_read: bool,
}

/// The counters of errors and of time paused that rose between two readings.
#[derive(Clone, Debug, Default)]
pub struct Rises(pub Vec<(Name, Meaning, u64)>);

impl Rises {
    pub fn of(&self, wanted: Meaning) -> u64 {
        let matching = self.0.iter().filter(|&&(_, meaning, _)| meaning == wanted);
        matching.fold(0, |sum, &(.., rise)| sum.saturating_add(rise))
    }

    pub fn has_fatal(&self) -> bool {
        self.0.iter().any(|(_, meaning, _)| meaning.is_fatal())
    }

    pub fn add_to(&self, totals: &mut DeviceCounters, is_wanted: impl Fn(Meaning) -> bool) {
        for (name, _, rise) in self.0.iter().filter(|&&(_, meaning, _)| is_wanted(meaning)) {
            let total = totals.entry(name.clone()).or_default();
            *total = total.saturating_add(*rise);
        }
    }
}

impl Counter {
    /// A value that fell has been reset or has wrapped, and nothing shows how far it rose around then.
    fn update(&mut self, value: u64, now: Timestamp) -> u64 {
        let usable = (!meaning::is_all_ones(value)).then_some((value, now));
        let Some((before, then)) = std::mem::replace(&mut self.last, usable) else { return 0 };
        let Some(rise) = value.checked_sub(before).filter(|_| usable.is_some()) else { return 0 };
        let seconds = now.since(then).as_secs_f64();
        self.per_s = (seconds > 0.0 && !self.is_saturated).then(|| rise as f64 / seconds);
        self.total = self.total.saturating_add(rise);
        rise
    }
}

impl Counters {
    pub fn update(&mut self, values: &[(Name, u64)], now: Timestamp) -> Rises {
        self.0.values_mut().for_each(|counter| (counter.per_s, counter.was_read) = (None, false));
        let mut rises = Rises::default();
        for &(ref name, value) in values {
            if self.0.len() >= MAX_COUNTERS && !self.0.contains_key(name) {
                continue;
            }
            let new = || Counter {
                meaning: Meaning::of(name),
                last: None,
                total: 0,
                per_s: None,
                is_saturated: false,
                was_read: false,
            };
            let counter = self.0.entry(name.clone()).or_insert_with(new);
            (counter.is_saturated, counter.was_read) = (meaning::is_saturated(name, value), true);
            let rise = counter.update(value, now);
            let error =
                counter.meaning.filter(|meaning| (meaning.is_error() || meaning.is_pause_time()) && rise > 0);
            rises.0.extend(error.map(|meaning| (name.clone(), meaning, rise)));
        }
        rises
    }

    /// The device has gone, and what comes back in its place starts from values of its own.
    pub fn forget_values(&mut self) {
        for counter in self.0.values_mut() {
            (counter.last, counter.per_s, counter.is_saturated) = (None, None, false);
        }
    }

    pub fn average_over(&mut self, run: Duration) {
        for counter in self.0.values_mut() {
            let is_known = !run.is_zero() && !counter.is_saturated;
            counter.per_s = is_known.then(|| counter.total as f64 / run.as_secs_f64());
        }
    }

    /// Whether the last reading had such a counter.
    pub fn has(&self, is_wanted: impl Fn(Meaning) -> bool) -> bool {
        self.0.values().any(|counter| counter.was_read && counter.meaning.is_some_and(&is_wanted))
    }

    pub fn is_known(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn highest_rate(&self, meaning: Meaning) -> f64 {
        let matching = self.0.values().filter(|counter| counter.meaning == Some(meaning));
        matching.filter_map(|counter| counter.per_s).fold(0.0, f64::max)
    }

    /// Since the device was reset, not only during the run.
    pub fn has_ever_received(&self) -> bool {
        let names = meaning::RECEIVED_PACKETS.iter().flat_map(|(names, _)| names.iter());
        names.filter_map(|&name| self.0.get(name)?.last).any(|(value, _)| value > 0)
    }

    pub fn totals(&self) -> DeviceCounters {
        self.0.iter().map(|(name, counter)| (name.clone(), counter.total)).collect()
    }

    pub fn rates(&self) -> BTreeMap<Name, f64> {
        let rate =
            |(name, counter): (&Name, &Counter)| Some((name.clone(), counter.per_s.filter(|&it| it > 0.0)?));
        self.0.iter().filter_map(rate).collect()
    }

    pub fn saturated(&self) -> Vec<Name> {
        self.0.iter().filter(|(_, counter)| counter.is_saturated).map(|(name, _)| name.clone()).collect()
    }

    pub fn sent(&self) -> PortTraffic {
        self.traffic(meaning::SENT_PACKETS, meaning::SENT_BYTES)
    }

    pub fn received(&self) -> PortTraffic {
        self.traffic(meaning::RECEIVED_PACKETS, meaning::RECEIVED_BYTES)
    }

    fn traffic(&self, packets: Quantity, bytes: Quantity) -> PortTraffic {
        let [(packets, packets_per_s), (bytes, bytes_per_s)] = [packets, bytes].map(|it| self.quantity(it));
        PortTraffic { packets, bytes, packets_per_s, bytes_per_s }
    }

    /// Its total and its rate.
    fn quantity(&self, ways: Quantity) -> (Option<u64>, Option<f64>) {
        let Some(&(names, unit)) = ways.iter().find(|(names, _)| self.0.contains_key(names[0])) else {
            return (None, None);
        };
        let parts = || names.iter().filter_map(|&name| self.0.get(name));
        let total = parts().fold(0, |sum: u64, part| sum.saturating_add(part.total.saturating_mul(unit)));
        let is_complete = parts().all(|part| !part.is_saturated);
        (is_complete.then_some(total), parts().map(|part| Some(part.per_s? * unit as f64)).sum())
    }
}
