//! Finds how far the collectors' clocks are apart, from the bursts that two of them have seen end, and corrects them.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use foldhash::HashMap;

use super::merge::Views;
use crate::diagnose::median;
use crate::evidence::{Burst, Pair};
use crate::model::{Name, Timestamp};

/// Only an end with such a pause after it is the same packet in both views.
const MIN_PAUSE: Duration = Duration::from_millis(100);
/// A pause is measured from poll to poll.
const PAUSE_ERROR: Duration = Duration::from_millis(45);
const MIN_SAMPLES: usize = 3;
const MAX_SAMPLES: usize = 32;
const MAX_PAIRS: usize = 1 << 16;
/// A correction changes only by more than this, so that it does not jitter.
const MIN_CHANGE_S: f64 = 0.005;

#[derive(Default)]
pub struct Clocks {
    /// How many seconds the second collector was ahead of the first, the latest last.
    samples: BTreeMap<[Name; 2], VecDeque<f64>>,
    ahead_s: BTreeMap<Name, f64>,
}

impl Clocks {
    /// Of the median clock among those that it shares edges with, directly or through others.
    pub fn ahead_s(&self, collector: &Name) -> Option<f64> {
        self.ahead_s.get(collector).copied()
    }

    pub fn forget(&mut self, collector: &Name) {
        self.samples.retain(|names, _| !names.contains(collector));
        self.ahead_s.remove(collector);
    }

    pub fn align(&mut self, views: &mut Views) {
        self.sample(views);
        self.solve();
        for (name, view) in views {
            let Some(ahead_s) = self.ahead_s(name) else { continue };
            let by = Duration::from_secs_f64(ahead_s.abs());
            view.evidence.convert_times(|time| if ahead_s > 0.0 { time.minus(by) } else { time.plus(by) });
        }
    }

    fn sample(&mut self, views: &Views) {
        let mut first_views = HashMap::<Pair, (&Name, &[Burst])>::default();
        for (name, view) in views {
            for (&ends, edge) in view.evidence.edges.iter() {
                let &mut (first, bursts) = first_views.entry(ends).or_insert((name, &edge.bursts));
                if first == name || self.samples.len() >= MAX_PAIRS {
                    continue;
                }
                let samples = self.samples.entry([first.clone(), name.clone()]).or_default();
                samples.extend(ends_of(bursts).take(MAX_SAMPLES).filter_map(|end| lead(end, &edge.bursts)));
                samples.drain(..samples.len().saturating_sub(MAX_SAMPLES));
            }
        }
    }

    fn solve(&mut self) {
        let mut links = BTreeMap::<&Name, Vec<(&Name, f64)>>::new();
        for ([first, second], samples) in self.samples.iter().filter(|(_, it)| it.len() >= MIN_SAMPLES) {
            let lead = median(samples.iter().copied()).unwrap_or_default();
            links.entry(first).or_default().push((second, lead));
            links.entry(second).or_default().push((first, -lead));
        }
        while let Some((&root, _)) = links.first_key_value() {
            let (mut reached, mut next) = (BTreeMap::from([(root, 0.0)]), VecDeque::from([(root, 0.0)]));
            while let Some((name, ahead)) = next.pop_front() {
                for (other, lead) in links.remove(name).into_iter().flatten() {
                    reached.entry(other).or_insert_with(|| {
                        next.push_back((other, ahead + lead));
                        ahead + lead
                    });
                }
            }
            let middle = median(reached.values().copied()).unwrap_or_default();
            for (name, ahead) in reached {
                let known = self.ahead_s.entry(name.clone()).or_insert(ahead - middle);
                if (ahead - middle - *known).abs() >= MIN_CHANGE_S {
                    *known = ahead - middle;
                }
            }
        }
    }
}

/// Each with the pause that follows it.
fn ends_of(bursts: &[Burst]) -> impl Iterator<Item = (Timestamp, Duration)> {
    bursts.windows(2).map(|two| (two[0].end, two[1].pause())).filter(|&(_, pause)| pause >= MIN_PAUSE)
}

/// How much later the nearest end that is like this one comes in `bursts`. Steps are alike, so one that is over half a
/// pause away may be another.
fn lead((end, pause): (Timestamp, Duration), bursts: &[Burst]) -> Option<f64> {
    let distance = |other: Timestamp| other.since(end).max(end.since(other));
    let alike =
        ends_of(bursts).filter(|&(_, other)| other.abs_diff(pause) <= PAUSE_ERROR).map(|(end, _)| end);
    let nearest = alike.min_by_key(|&it| distance(it)).filter(|&it| distance(it) < pause / 2)?;
    Some(nearest.since(end).as_secs_f64() - end.since(nearest).as_secs_f64())
}
