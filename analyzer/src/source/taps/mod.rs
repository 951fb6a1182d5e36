//! Captures of the same packets from several taps, as one stream that has each packet once.
//!
//! `plan` finds the taps from a `scan` of each input. Then their frames are merged on one clock, and wait in a window of
//! bounded length while the engine's [`Matcher`] finds each packet at the other taps.

mod plan;
mod scan;

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use rocemon_common::tap::Rules;
use rocemon_common::wire::Link;
use rocemon_engine::collect::matching::{Matcher, Packet, PacketId, Sighting, Tap, WINDOW};
use rocemon_engine::{Match, Matched};

use super::ReplayOptions;
use super::file::{Batch, Captures, Frame, Problem, Status};
use super::replay::Range;
use crate::model::Timestamp;

/// The window is cut short at these.
const MAX_FRAMES: usize = 1 << 17;
const MAX_BYTES: usize = 48 << 20;
const BATCH: usize = 512;
/// A frame so far ahead of the next has a wrong time, and must not hold its tap back.
const MAX_LEAD: Duration = Duration::from_secs(1);

struct Held {
    tap: usize,
    /// By its tap's clock until it enters the window.
    time: Timestamp,
    link: Option<Link>,
    data: Box<[u8]>,
    interface: u32,
    packet: Option<PacketId>,
}

struct Input {
    captures: Captures,
    read: VecDeque<Held>,
    latest: Timestamp,
    has_ended: bool,
    /// From the numbers of its captures' interfaces to those of all.
    interfaces: Vec<u32>,
}

pub struct Taps {
    inputs: Vec<Input>,
    matcher: Matcher,
    rules: Rules,
    range: Option<Range>,
    window: VecDeque<Held>,
    window_bytes: usize,
    ready: VecDeque<Held>,
    /// They name flows that `ready` may be the first to show.
    due_after_ready: Vec<Match>,
    interfaces: Vec<String>,
    problems: Vec<Problem>,
}

impl Taps {
    /// `None` if the inputs are all one tap.
    pub fn open(replay: &ReplayOptions, rules: Rules) -> Result<Option<Self>> {
        let (taps, files): (Vec<_>, Vec<_>) = plan::taps(replay, &rules)?.into_iter().unzip();
        if taps.is_empty() {
            return Ok(None);
        }
        let is_matched =
            |number| taps.iter().any(|it| it.clock.as_ref().is_some_and(|(other, _)| *other == number));
        let alone = taps.iter().enumerate().filter(|&(number, it)| it.clock.is_none() && !is_matched(number));
        let problem = |(_, tap): (_, &Tap)| Problem {
            message: format!(
                "{}: no other tap was found to have its packets, so its clock is taken as it is",
                tap.name
            ),
            damage: false,
        };
        let problems = alone.filter(|_| taps.len() > 1).map(problem).collect();
        let mut inputs = Vec::new();
        for files in files {
            let (captures, (read, latest, interfaces)) = (Captures::open(&files)?, Default::default());
            inputs.push(Input { captures, read, latest, has_ended: false, interfaces });
        }
        let (window, window_bytes, ready, due_after_ready, interfaces) = Default::default();
        let (matcher, range) = (Matcher::new(taps), Range::of(replay));
        Ok(Some(Self {
            inputs,
            matcher,
            rules,
            range,
            window,
            window_bytes,
            ready,
            due_after_ready,
            interfaces,
            problems,
        }))
    }

    /// As [`Captures::read`]. Call [`Taps::take_matches`] after each.
    pub fn read(&mut self, timeout: Duration, visit: impl FnOnce(Batch<'_>) -> usize) -> Result<Status> {
        if self.ready.is_empty() {
            return self.prepare(timeout);
        }
        let frames = self.ready.iter().take(BATCH).map(Held::frame);
        let taken = visit(Batch::Listed(&Vec::from_iter(frames)));
        self.ready.drain(..taken);
        Ok(Status::More)
    }

    /// What the engine must know before the next frames.
    pub fn take_matches(&mut self) -> Vec<Match> {
        let is_an_incident =
            |it: &mut Match| matches!(it, Match::Missing(it) if it.was_analysed && !it.is_reliable);
        self.due_after_ready.extend(self.matcher.found.extract_if(.., is_an_incident));
        if self.ready.is_empty() {
            self.matcher.found.append(&mut self.due_after_ready);
        }
        std::mem::take(&mut self.matcher.found)
    }

    fn prepare(&mut self, timeout: Duration) -> Result<Status> {
        for _ in 0..BATCH {
            for tap in 0..self.inputs.len() {
                if !self.refill(tap, timeout)? {
                    return Ok(Status::Waiting);
                }
            }
            let heads =
                self.inputs.iter().enumerate().filter_map(|(tap, input)| Some((input.next_time()?, tap)));
            match heads.map(|(time, tap)| (self.matcher.align(tap, time), tap)).min() {
                Some((now, tap)) => self.enter(tap, now),
                None if self.window.is_empty() => break,
                None => self.leave(),
            }
        }
        let has_ended =
            self.window.is_empty() && self.ready.is_empty() && self.inputs.iter().all(Input::is_done);
        if has_ended {
            self.matcher.finish();
        }
        Ok(if has_ended { Status::Ended } else { Status::More })
    }

    /// Reads a tap's next two frames, if it has them. False if they are slow to come.
    fn refill(&mut self, tap: usize, timeout: Duration) -> Result<bool> {
        let input = &mut self.inputs[tap];
        while input.read.len() < 2 && !input.has_ended {
            let status = input.captures.read(timeout, |frames| {
                for Frame { time, link, data, interface } in frames.iter() {
                    input.latest = time.unwrap_or(input.latest);
                    input.read.push_back(Held {
                        tap,
                        time: input.latest,
                        link,
                        data: data.into(),
                        interface,
                        packet: None,
                    });
                }
                frames.count()
            })?;
            while input.interfaces.len() < input.captures.interfaces().len() {
                input.interfaces.push(self.interfaces.len() as u32);
                self.interfaces.push(self.matcher.taps[tap].name.to_string());
            }
            if status == Status::Waiting {
                return Ok(false);
            }
            input.has_ended = status == Status::Ended;
        }
        self.matcher.taps[tap].has_ended = input.is_done();
        Ok(true)
    }

    fn enter(&mut self, tap: usize, now: Timestamp) {
        let Some(mut held) = self.inputs[tap].read.pop_front() else { return };
        let (recorded, time) = (held.time, self.matcher.align(tap, held.time));
        (held.time, held.interface) = (time, self.inputs[tap].interfaces[held.interface as usize]);
        let span = &mut self.matcher.taps[tap].span;
        *span = Some([span.map_or(now, |[first, _]| first), now]);
        if self.range.as_mut().is_none_or(|range| range.contains(time)) {
            let packet = held.link.and_then(|link| Packet::of(&held.data, link, &self.rules));
            held.packet =
                packet.map(|it| self.matcher.enter(it, Sighting { tap, recorded, time: now, ttl: it.ttl }));
        }
        self.window_bytes += held.data.len();
        self.window.push_back(held);
        let is_due = |oldest: &Held| now.0.abs_diff(oldest.time.0) > WINDOW.as_nanos() as u64;
        while self.window.front().is_some_and(is_due)
            || self.window.len() > MAX_FRAMES
            || self.window_bytes > MAX_BYTES
        {
            self.leave();
        }
    }

    fn leave(&mut self) {
        let Some(held) = self.window.pop_front() else { return };
        self.window_bytes -= held.data.len();
        if held.packet.is_none_or(|id| self.matcher.leave(id, held.tap)) {
            self.ready.push_back(held);
        }
    }

    pub fn matched(&self) -> Matched {
        self.matcher.matched()
    }

    pub fn interfaces(&self) -> &[String] {
        &self.interfaces
    }

    pub fn progress(&self) -> (u64, Option<u64>) {
        let each = || self.inputs.iter().map(|input| input.captures.progress());
        (each().map(|(read, _)| read).sum(), each().map(|(_, size)| size).sum())
    }

    pub fn take_problems(&mut self) -> Vec<Problem> {
        self.problems
            .drain(..)
            .chain(self.inputs.iter_mut().flat_map(|input| input.captures.take_problems()))
            .collect()
    }
}

impl Held {
    fn frame(&self) -> Frame<'_> {
        Frame { time: Some(self.time), link: self.link, data: &self.data, interface: self.interface }
    }
}

impl Input {
    fn next_time(&self) -> Option<Timestamp> {
        let (time, next) = (self.read.front()?.time, self.read.get(1).map(|next| next.time));
        next.filter(|&next| time.since(next) > MAX_LEAD && next != Timestamp(0)).or(Some(time))
    }

    fn is_done(&self) -> bool {
        self.has_ended && self.read.is_empty()
    }
}
