//! Feeds frames to an engine, and ticks the analysis by their times.

use std::time::Duration;

use anyhow::Result;
use rocemon_common::wire::Class;

use super::clock::Clock;
use super::icrc::Checker;
use crate::analysis::{Analysis, TICK};
use crate::model::{Scope, Snapshot, Timestamp};
use crate::source::engine::{Engine, Numbered};
use crate::source::file::Frame;
use crate::source::{AnalysisOptions, ReplayOptions, TimeBound};

/// A capture with no times, or a very fast one, is ticked this often as well.
const FRAMES_PER_TICK: u64 = 1 << 15;

pub struct Feeder<E> {
    pub engine: E,
    pub analysis: Analysis,
    clock: Clock,
    icrc: Option<Checker>,
    range: [Option<TimeBound>; 2],
    /// The first frame's time, which relative bounds count from.
    origin: Option<Timestamp>,
    frames: u64,
    frames_at_tick: u64,
    /// `None` until the first frame in range.
    next_tick: Option<Timestamp>,
}

impl<E: Engine> Feeder<E> {
    pub fn new(engine: E, options: &AnalysisOptions, replay: &ReplayOptions) -> Result<Self> {
        Ok(Self {
            engine,
            analysis: Analysis::new(options.settings(Duration::ZERO)),
            clock: Clock::default(),
            icrc: replay.icrc.then(|| Checker::new(options)).transpose()?,
            range: [replay.from, replay.until],
            origin: None,
            frames: 0,
            frames_at_tick: 0,
            next_tick: None,
        })
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now
    }

    pub fn feed(&mut self, frames: &[Frame<'_>]) -> Result<()> {
        self.engine.expect(frames);
        let has_range = self.range != [None; 2];
        for frame in frames {
            self.frames += 1;
            if has_range && !self.is_in_range(frame.time) {
                self.engine.skip(Class::Filtered);
                continue;
            }
            self.clock.advance(frame.time, &mut self.analysis.surroundings.clock_skews);
            if self.next_tick.is_none_or(|tick| self.clock.now >= tick)
                || self.frames - self.frames_at_tick >= FRAMES_PER_TICK
            {
                self.tick();
            }
            let Some(link) = frame.link else {
                self.engine.skip(Class::UnknownLink);
                continue;
            };
            if let Some(icrc) = &mut self.icrc {
                icrc.check(frame.data, link);
            }
            let numbered = Numbered {
                data: frame.data,
                link,
                interface: frame.interface,
                time: self.clock.now,
                number: self.frames,
            };
            if self.engine.feed(&numbered)? {
                self.analysis.take_setups(self.clock.now, self.engine.table());
            }
        }
        Ok(())
    }

    pub fn is_in_range(&mut self, time: Option<Timestamp>) -> bool {
        let Some(time) = time else { return self.next_tick.is_some() || self.range[0].is_none() };
        let origin = *self.origin.get_or_insert(time);
        let [from, until] = self.range.map(|bound| match bound? {
            TimeBound::At(time) => Some(time),
            TimeBound::AfterStart(offset) => Some(origin.plus(offset)),
        });
        from.is_none_or(|from| time >= from) && until.is_none_or(|until| time <= until)
    }

    #[cold]
    fn tick(&mut self) {
        let (now, frames) = (self.clock.now, self.frames - self.frames_at_tick);
        match self.next_tick {
            None => self.analysis.start(now),
            Some(due) => {
                // Across a long silence, what came before it is judged at its own time first.
                if now.since(due) > TICK {
                    self.analysis.tick(due, Some(0), self.engine.table());
                }
                self.analysis.tick(now, Some(frames), self.engine.table());
            }
        }
        (self.next_tick, self.frames_at_tick) = (Some(now.plus(TICK)), self.frames);
    }

    /// Lets time pass while no frame comes.
    pub fn idle_until(&mut self, time: Timestamp) {
        if self.next_tick.is_some() {
            self.analysis.tick(time.max(self.clock.now), None, self.engine.table());
        }
    }

    pub fn finish(&mut self) {
        self.analysis.finish(self.clock.now, self.engine.table());
    }

    pub fn snapshot(&mut self, scope: Scope) -> Snapshot {
        self.analysis.surroundings.icrc = self.icrc.as_ref().map(|icrc| icrc.results);
        self.analysis.snapshot(scope, self.engine.table())
    }
}
