//! Counters that can be read for the whole run, or for its recent part.

use std::ops::Add;
use std::time::Duration;

use crate::model::Timestamp;

/// The recent part is the current period and the one before, so it spans one to two of these.
const PERIOD: Duration = Duration::from_secs(60);

/// The part of the run for which counters are read: all of it, or the recent part.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    period: u32,
    is_whole_run: bool,
}

impl Window {
    pub fn at(now: Timestamp, is_whole_run: bool) -> Self {
        Self { period: period_of(now), is_whole_run }
    }

    /// When it begins.
    pub fn start(self) -> Timestamp {
        let period = if self.is_whole_run { 0 } else { self.period.saturating_sub(1) };
        Timestamp(0).plus(PERIOD * period)
    }
}

fn period_of(time: Timestamp) -> u32 {
    (time.since(Timestamp(0)).as_secs() / PERIOD.as_secs()) as u32
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Windowed<T> {
    whole_run: T,
    /// In `period`, and in the one before.
    recent: [T; 2],
    period: u32,
}

impl<T: Copy + Default + Add<Output = T>> Windowed<T> {
    pub fn add(&mut self, more: T, now: Timestamp) {
        let period = period_of(now).max(self.period);
        let [current, before] = self.recent_in(period);
        *self = Self { whole_run: self.whole_run + more, recent: [current + more, before], period };
    }

    pub fn get(&self, window: Window) -> T {
        let [current, before] = self.recent_in(window.period);
        if window.is_whole_run { self.whole_run } else { current + before }
    }

    pub fn whole_run(&self) -> T {
        self.whole_run
    }

    fn recent_in(&self, period: u32) -> [T; 2] {
        match period.saturating_sub(self.period) {
            0 => self.recent,
            1 => [T::default(), self.recent[0]],
            _ => [T::default(); 2],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_recent_part_forgets_and_the_whole_run_does_not() {
        let at = |second: u64| Timestamp(second * 1_000_000_000);
        let mut counter = Windowed::<u64>::default();
        counter.add(1, at(59));
        counter.add(10, at(61));
        let recent = [61, 119, 120, 180].map(|second| counter.get(Window::at(at(second), false)));
        assert_eq!(recent, [11, 11, 10, 0]);
        assert_eq!(counter.get(Window::at(at(180), true)), 11);
    }
}
