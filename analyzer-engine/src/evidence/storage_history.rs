//! What a window keeps of each storage target: the whole run, the last minute in full, and the last hour in brief.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::{Evidence, INTERVAL, RECENT, Served, Service, Sum, Timings, Waiting};
use crate::model::{Address, CommandKind, Timestamp};

/// With more, the one that has been idle for longest makes room.
const MAX_TARGETS: usize = 4096;
/// Of one target, likewise.
const MAX_INITIATORS: usize = 4096;
/// An hour of intervals, with reads and writes in each.
const MAX_PAST: usize = 720;
/// The median of so many lies between the quartiles of all commands 19 times in 20.
const MIN_SAMPLES: u64 = 16;

#[derive(Default)]
pub struct StorageHistory {
    pub targets: BTreeMap<Service, TargetHistory>,
    /// The end of the latest evidence.
    pub until: Timestamp,
}

#[derive(Default)]
pub struct TargetHistory {
    pub whole_run: Served,
    last_seen: Timestamp,
    /// The latest last.
    recent: VecDeque<Period>,
    past: VecDeque<(Timestamp, CommandKind, Performance)>,
}

/// What was served in one [`INTERVAL`]. It has no initiators.
struct Period {
    interval: Timestamp,
    span: [Timestamp; 2],
    served: Served,
}

/// How long the target took over one kind of command, at the median, and under what load of all kinds.
#[derive(Clone, Copy, Debug)]
pub struct Performance {
    pub target_time: Duration,
    pub commands_per_s: f32,
    pub bytes_per_s: f32,
}

/// The latest samples of one kind of command.
pub struct Present {
    /// Their first interval.
    pub from: Timestamp,
    pub timings: Timings,
    pub performance: Performance,
}

fn performance<'a>(timings: &Timings, periods: impl Iterator<Item = &'a Period> + Clone) -> Performance {
    let length: Duration = periods.clone().map(|it| it.span[1].since(it.span[0])).sum();
    let rate = |count: fn(&Served) -> u64| {
        periods.clone().map(|it| count(&it.served) as f32).sum::<f32>() / length.as_secs_f32().max(1.0)
    };
    Performance {
        target_time: timings.target.median(),
        commands_per_s: rate(|it| it.commands),
        bytes_per_s: rate(|it| it.bytes),
    }
}

impl StorageHistory {
    pub(super) fn add(&mut self, new: &Evidence) {
        self.until.add(&new.until);
        for (&service, served) in new.storage.iter() {
            self.targets.entry(service).or_default().add(served, new);
        }
        keep_latest(&mut self.targets, MAX_TARGETS, |it| it.last_seen);
    }

    pub fn of_hosts<'a>(&'a self, hosts: &'a [Address]) -> impl Iterator<Item = &'a TargetHistory> {
        self.targets.iter().filter(|(service, _)| hosts.contains(&service.target)).map(|it| it.1)
    }
}

fn keep_latest<K: Ord + Copy, V>(map: &mut BTreeMap<K, V>, limit: usize, time: impl Fn(&V) -> Timestamp) {
    if map.len() > limit {
        let mut keys = Vec::from_iter(map.iter().map(|(&key, value)| (time(value), key)));
        keys.sort_unstable();
        keys[..keys.len() - limit].iter().for_each(|(_, key)| drop(map.remove(key)));
    }
}

impl TargetHistory {
    fn add(&mut self, served: &Served, new: &Evidence) {
        self.whole_run.add(served);
        keep_latest(&mut self.whole_run.initiators, MAX_INITIATORS, |it| it.last_acknowledged);
        self.last_seen.add(&new.until);
        let span @ [from, until] = [new.from.get().unwrap_or(new.until), new.until];
        if self.recent.back().is_none_or(|last| last.interval < new.interval()) {
            if let Some(last) = self.recent.back() {
                // Many of these are weighed together, so each may be rougher.
                let timed = last.served.timings.iter().filter(|(_, it)| it.target.count() >= MIN_SAMPLES / 2);
                self.past.extend(
                    timed.map(|(&kind, it)| (last.interval, kind, performance(it, [last].into_iter()))),
                );
            }
            self.past.drain(..self.past.len().saturating_sub(MAX_PAST));
            self.recent.retain(|it| until.since(it.interval) <= RECENT + INTERVAL);
            self.recent.push_back(Period { interval: new.interval(), span, served: Served::default() });
        }
        if let Some(Period { span, served: sum, .. }) = self.recent.back_mut() {
            *span = [span[0].min(from), span[1].max(until)];
            sum.commands.add(&served.commands);
            sum.bytes.add(&served.bytes);
            sum.timings.add(&served.timings);
        }
    }

    /// Of the last two intervals, or of as many more as it takes to have enough samples.
    pub fn present(&self, kind: CommandKind, now: Timestamp) -> Option<Present> {
        let latest = self.recent.iter().rev().take_while(|it| now.since(it.interval) <= RECENT + INTERVAL);
        let (mut timings, all) = (Timings::default(), latest.clone().count());
        for (taken, period) in (1..).zip(latest.clone()) {
            period.served.timings.get(&kind).into_iter().for_each(|it| timings.add(it));
            if taken >= all.min(2) && timings.target.count() >= MIN_SAMPLES {
                let performance = performance(&timings, latest.take(taken));
                return Some(Present { from: period.interval, timings, performance });
            }
        }
        None
    }

    /// One for each interval before this time that had enough samples.
    pub fn past(&self, kind: CommandKind, before: Timestamp) -> impl Iterator<Item = Performance> {
        self.past.iter().filter(move |it| it.0 < before && it.1 == kind).map(|it| it.2)
    }

    /// The initiators that have unanswered commands. What a collector said before it fell silent expires.
    pub fn waiting(&self, now: Timestamp) -> impl Iterator<Item = (Address, Waiting)> {
        let all = self.whole_run.initiators.iter().filter_map(|(&host, it)| Some((host, *it.waiting.get()?)));
        all.filter(move |(_, it)| it.commands > 0 && now.since(it.at) < RECENT)
    }
}
