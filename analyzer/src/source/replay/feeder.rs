//! Feeds frames to a datapath, and ticks the engine by their times.

use std::time::Duration;

use anyhow::Result;
use rocemon_common::tap::Rules;
use rocemon_common::wire::{Class, Link};

use super::clock::Clock;
use super::icrc::Checker;
use super::range::Range;
use crate::model::{Scope, Snapshot, Timestamp};
use crate::source::datapath::{self, FlowHint, Numbered, ReplayTable};
use crate::source::file::{Batch, Frame, Frames};
use crate::source::{AnalysisOptions, ReplayOptions, sflow};
use rocemon_engine::{Engine, Observation, TICK};

/// The signals of so many frames are still in the CPU's cache when they are taken.
const FRAMES_PER_DRAIN: u64 = 1 << 15;
/// A capture with no times, or one faster than a full 400G link, is ticked this often as well.
const FRAMES_PER_TICK: u64 = 1 << 18;

const SILENT_TICK: Duration = Duration::from_secs(1);
/// How many frames ahead a flow's hot line is prefetched.
const LOOKAHEAD: usize = 8;

pub struct Feeder<D> {
    pub datapath: D,
    pub engine: Engine,
    clock: Clock,
    icrc: Option<Checker>,
    rules: Rules,
    range: Option<Range>,
    frames: u64,
    frames_at_tick: u64,
    frames_at_drain: u64,
    /// 0 until the first frame in range.
    next_tick: Timestamp,
}

impl<D: ReplayTable> Feeder<D> {
    pub fn new(datapath: D, options: &AnalysisOptions, replay: &ReplayOptions) -> Result<Self> {
        Ok(Self {
            datapath,
            engine: options.engine(Duration::ZERO),
            clock: Clock::default(),
            icrc: replay.icrc.then(|| Checker::new(options)).transpose()?,
            rules: datapath::rules(options)?,
            range: Range::of(replay),
            frames: 0,
            frames_at_tick: 0,
            frames_at_drain: 0,
            next_tick: Timestamp(0),
        })
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now
    }

    pub fn feed(&mut self, frames: Batch<'_>) -> Result<()> {
        let datagrams = self.datapath.other_datagrams();
        match frames {
            Batch::Run(run) => self.feed_all(run)?,
            Batch::Listed(listed) => self.feed_all(listed)?,
        }
        if datagrams.is_none() || datagrams != self.datapath.other_datagrams() {
            self.take_sflow(frames);
        }
        Ok(())
    }

    fn feed_all<'a>(&mut self, frames: impl Frames<'a>) -> Result<()> {
        let mut position = self.feed_predicted(frames, 0);
        while let Some(frame) = frames.get(position) {
            self.feed_one(&frame, || frames.get(position + 1)?.time)?;
            position = self.feed_predicted(frames, position + 1);
        }
        Ok(())
    }

    /// Feeds frames from `first` on, for as long as all they need is the fast path. Returns where that ended.
    #[inline(never)]
    fn feed_predicted<'a>(&mut self, frames: impl Frames<'a>, first: usize) -> usize {
        let Some(skew) = self.clock.steady_skew().filter(|_| !self.checks_each_frame()) else {
            return first;
        };
        let end = first + (self.frames_at_drain + FRAMES_PER_DRAIN - 1).saturating_sub(self.frames) as usize;
        let (mut position, mut now, next_tick) = (first, self.clock.now, self.next_tick);
        while position < end
            && let Some(Frame { time: Some(time), link: Some(link @ Link::Ethernet), data, interface }) =
                frames.get(position)
        {
            frames.prefetch_after(position);
            let [hint, soon, later] = frames.flow_hints(position, LOOKAHEAD);
            self.datapath.prefetch(soon, later);
            let time = Timestamp(time.0.wrapping_add(skew));
            // The fast path sends no signal, and so needs no frame number.
            let frame = Numbered { data, link, interface, time, number: 0 };
            if !(now..next_tick).contains(&time) || !self.datapath.feed_if_predicted(&frame, hint) {
                break;
            }
            (position, now) = (position + 1, time);
        }
        (self.clock.now, self.frames) = (now, self.frames + (position - first) as u64);
        position
    }

    /// It is looked for afterwards, so that a batch of nothing but RoCE pays nothing for it.
    #[cold]
    fn take_sflow(&mut self, frames: Batch<'_>) {
        for frame in frames.iter() {
            if let Some(payload) =
                sflow::payload_in(&frame, &self.rules).filter(|_| self.is_in_range(frame.time))
            {
                let time = frame.time.map_or(self.clock.now, |time| time.min(self.clock.now));
                self.engine.collector.take_sflow(time, payload, &self.rules);
            }
        }
    }

    /// `next` gives the time of the frame after it.
    fn feed_one(&mut self, frame: &Frame<'_>, next: impl FnOnce() -> Option<Timestamp>) -> Result<()> {
        self.frames += 1;
        if self.range.is_some() && !self.is_in_range(frame.time) {
            self.datapath.skip(Class::Filtered);
            return Ok(());
        }
        if !self.clock.advance_by_little(frame.time) {
            self.set_clock(frame.time, next());
        }
        if self.clock.now >= self.next_tick || self.frames >= self.frames_at_tick + FRAMES_PER_TICK {
            self.tick();
        } else if self.frames >= self.frames_at_drain + FRAMES_PER_DRAIN {
            self.engine.collector.drain(self.clock.now, self.datapath.table());
            self.frames_at_drain = self.frames;
        }
        let Some(link) = frame.link else {
            self.datapath.skip(Class::UnknownLink);
            return Ok(());
        };
        if let Some(icrc) = &mut self.icrc {
            icrc.check(frame.data, link);
        }
        let Frame { data, interface, .. } = *frame;
        let frame = Numbered { data, link, interface, time: self.clock.now, number: self.frames };
        // Otherwise `feed_predicted` has tried it, unless a tick was due.
        let tries_fast_path = link == Link::Ethernet && self.checks_each_frame();
        if tries_fast_path && self.datapath.feed_if_predicted(&frame, FlowHint::of(data)) {
            return Ok(());
        }
        if self.datapath.feed(&frame)? {
            self.engine.collector.drain(self.clock.now, self.datapath.table());
        }
        Ok(())
    }

    #[cold]
    fn set_clock(&mut self, time: Option<Timestamp>, next: Option<Timestamp>) {
        let Some(mut time) = time else { return };
        if self.clock.is_absurd(time, next) {
            self.engine.collector.observe(self.clock.now, Observation::AbsurdTimestamp);
            let Some(next) = next.filter(|_| !self.has_started()) else { return };
            time = next;
        }
        if let Some((from, ahead_by)) = self.clock.advance(time) {
            let ahead_by = ahead_by.try_into().unwrap_or(jiff::SignedDuration::MAX);
            self.engine.collector.observe(self.clock.now, Observation::ClockStep { from, ahead_by });
        }
    }

    pub fn is_in_range(&mut self, time: Option<Timestamp>) -> bool {
        let has_started = self.has_started();
        let Some(range) = &mut self.range else { return true };
        match time {
            Some(time) => range.contains(time),
            None => has_started || !range.has_start(),
        }
    }

    fn checks_each_frame(&self) -> bool {
        self.range.is_some() || self.icrc.is_some()
    }

    fn has_started(&self) -> bool {
        self.next_tick != Timestamp(0)
    }

    /// Ticks are at multiples of [`TICK`], and not when frames come, so that polls sample a job's time fairly.
    #[cold]
    fn tick(&mut self) {
        let (now, frames) = (self.clock.now, self.frames - self.frames_at_tick);
        if self.has_started() {
            let (first, last) = (self.next_tick.min(now), now.floor(TICK));
            self.engine.tick(first, Some(frames), self.datapath.table());
            // What a silence shows is found at its own time, as it would be live. Long ones take ever longer strides.
            let mut time = first;
            while time < last {
                let stride = if time == first { TICK } else { (time.since(first) / 16).max(SILENT_TICK) };
                time = time.plus(stride).floor(TICK).min(last);
                self.engine.tick(time, Some(0), self.datapath.table());
            }
        } else {
            self.engine.collector.start(now);
        }
        (self.next_tick, self.frames_at_tick) = (now.floor(TICK).plus(TICK), self.frames);
        self.frames_at_drain = self.frames;
    }

    /// Lets time pass while no frame comes.
    pub fn idle_until(&mut self, time: Timestamp) {
        if self.has_started() {
            self.engine.tick(time.max(self.clock.now), None, self.datapath.table());
        }
    }

    pub fn finish(&mut self) {
        self.engine.finish(self.clock.now, self.datapath.table());
    }

    pub fn snapshot(&mut self, scope: Scope) -> Snapshot {
        self.engine.snapshot(scope, self.icrc.as_ref().map(|icrc| icrc.results), self.datapath.table())
    }
}
