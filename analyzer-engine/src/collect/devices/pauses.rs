//! The share of the time that a port is paused, or holds its switch paused. Frames say nothing of that.

use std::collections::VecDeque;

use super::counters::Counters;
use super::meaning::Meaning;
use super::rules::{self, DeviceRule};

/// A storm leaves next to no time to send. One reading is not enough: some drivers refresh the count once a second,
/// so that a reading may hold two seconds of it.
const STORM_SHARE: f64 = 0.9;
const STORM_READINGS: usize = 2;
/// PFC that only absorbs bursts pauses for microseconds. A tenth of the time, for seconds, costs as much bandwidth.
const COSTLY_SHARE: f64 = 0.1;
const COSTLY_READINGS: usize = 4;

/// For the latest readings, newest first: the shares of the time pausing and paused, on the worst priority.
#[derive(Default)]
pub struct Pauses(VecDeque<[f64; 2]>);

impl Pauses {
    /// The rule that holds, and the share that has lasted.
    pub fn update(&mut self, counters: &Counters) -> Option<(&'static DeviceRule, f64)> {
        let share = |meaning| (counters.highest_rate(meaning) / 1e6).min(1.0);
        self.0.push_front([Meaning::MicrosecondsPausing, Meaning::MicrosecondsPaused].map(share));
        self.0.resize(COSTLY_READINGS, [0.0; 2]);
        let levels = [
            (STORM_SHARE, STORM_READINGS, [&rules::SENDS_PAUSE_STORM, &rules::GETS_PAUSE_STORM]),
            (COSTLY_SHARE, COSTLY_READINGS, [&rules::PAUSES_OFTEN, &rules::IS_PAUSED_OFTEN]),
        ];
        levels.into_iter().find_map(|(threshold, readings, rules)| {
            let least = |way: usize| self.0.iter().take(readings).map(|it| it[way]).fold(1.0, f64::min);
            (0..2).map(|way| (rules[way], least(way))).find(|&(_, share)| share >= threshold)
        })
    }
}
