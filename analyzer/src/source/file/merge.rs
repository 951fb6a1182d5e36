//! Several inputs as one stream. A file is opened only when its time comes, so rotated files cost no more than one.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};
use std::mem;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::input::Input;
use super::lane::{Interfaces, Lane};
use super::{Ending, Frame, Problem, Status};
use crate::model::Timestamp;

const BATCH: usize = 512;

/// How long the other inputs wait for a silent pipe, whose next frame might be older than theirs. Live traffic
/// must be judged promptly; a recording can afford to wait for a slow `ssh` or `zcat`.
const LIVE_GRACE: Duration = Duration::from_millis(100);
const RECORDED_GRACE: Duration = Duration::from_secs(5);
/// A frame captured less than this long ago is live.
const LIVE_AGE: Duration = Duration::from_secs(10);

/// Consecutive records of one lane.
type Run = (usize, Range<usize>);

/// Several captures, merged by time. Equal times go to the input that started first.
#[derive(Default)]
pub struct Captures {
    /// Earliest first.
    unopened: VecDeque<Input>,
    /// In the order they were opened.
    lanes: Vec<Lane>,
    interfaces: Interfaces,
    bytes_read: Arc<AtomicU64>,
    total_bytes: Option<u64>,
    problems: Vec<Problem>,
    /// Inputs not yet found to be unreadable.
    candidates: usize,
}

impl Captures {
    /// Fails only when nothing can be read at all. Never waits for a pipe.
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut captures = Self { candidates: paths.len(), ..Self::default() };
        let mut identities = BTreeSet::new();
        for path in paths {
            match Input::examine(path) {
                Ok(input) if identities.insert(input.identity) => captures.unopened.push_back(input),
                Ok(again) => {
                    let message = format!("{}: named twice, and read once", again.name);
                    captures.problems.push(Problem { message, damage: false });
                    captures.candidates -= 1;
                }
                Err(ending) => captures.note(&Input::name_of(path), ending),
            }
        }
        captures.unopened.make_contiguous().sort_by_key(|input| input.start);
        captures.total_bytes = captures.unopened.iter().map(|input| input.size).sum();
        captures.fail_if_none_is_readable()?;
        Ok(captures)
    }

    /// Lends `visit` the next few hundred frames at most. It returns how many it took; the rest are offered again.
    /// Fails only when it turns out that no input is a readable capture.
    pub fn read(&mut self, patience: Duration, visit: impl FnOnce(&[Frame<'_>]) -> usize) -> Result<Status> {
        if !self.get_ready(patience) {
            self.fail_if_none_is_readable()?;
            let has_ended = self.lanes.is_empty() && self.unopened.is_empty();
            return Ok(if has_ended { Status::Ended } else { Status::Waiting });
        }
        let runs = self.plan_batch();
        let mut frames = Vec::with_capacity(BATCH);
        for (lane, positions) in &runs {
            frames.extend(self.lanes[*lane].frames(positions.clone()));
        }
        let mut taken = visit(&frames);
        for (lane, positions) in runs {
            let count = positions.len().min(taken);
            self.lanes[lane].position += count;
            taken -= count;
        }
        Ok(Status::More)
    }

    /// The name of each interface met so far: the capture's own name for it, or else the file's.
    pub fn interfaces(&self) -> &[String] {
        &self.interfaces.names
    }

    /// Bytes read from disk and, unless an input is a pipe, how many there are.
    pub fn progress(&self) -> (u64, Option<u64>) {
        let read = self.bytes_read.load(Ordering::Relaxed);
        (read, self.total_bytes.map(|total| total.max(read)))
    }

    pub fn take_problems(&mut self) -> Vec<Problem> {
        mem::take(&mut self.problems)
    }

    /// Whether the earliest frame of all is at hand.
    fn get_ready(&mut self, patience: Duration) -> bool {
        /// With several silent pipes, how long to listen to one before trying the others.
        const TURN: Duration = Duration::from_millis(5);
        let mut began = None;
        loop {
            for lane in (0..self.lanes.len()).rev() {
                self.refill(lane, Duration::ZERO);
            }
            let earliest = self.heads().map(|(due, ..)| due).min();
            let awaited =
                self.lanes.iter().position(|lane| lane.is_dry() && holds_up_the_others(lane, earliest));
            let opens_now = self.unopened.front().is_some_and(|next| {
                // Pipes have no start, and are all opened first: one writer may feed several.
                let has_no_start = next.start == Timestamp::default();
                has_no_start || (awaited.is_none() && earliest.is_none_or(|due| next.start < due))
            });
            if opens_now {
                self.open_next();
                continue;
            }
            if awaited.is_none() && (earliest.is_some() || self.lanes.is_empty()) {
                return earliest.is_some();
            }
            let left = patience.saturating_sub(began.get_or_insert_with(Instant::now).elapsed());
            if left.is_zero() {
                return false;
            }
            self.refill(awaited.unwrap_or(0), left.min(TURN));
        }
    }

    fn open_next(&mut self) {
        let Some(input) = self.unopened.pop_front() else { return };
        let name = input.name.clone();
        match Lane::start(input, self.lanes.len(), self.bytes_read.clone()) {
            Ok(lane) => self.lanes.push(lane),
            Err(error) => self.note(&name, Ending::unreadable(format!("cannot start its reader: {error}"))),
        }
    }

    fn refill(&mut self, lane: usize, patience: Duration) {
        if self.lanes[lane].is_dry()
            && let Some(ending) = self.lanes[lane].refill(patience, &mut self.interfaces)
        {
            let ended = self.lanes.remove(lane);
            self.note(&ended.input.name, ending);
        }
    }

    /// When each lane's next record is due, the lane, and the record's position.
    fn heads(&self) -> impl Iterator<Item = (Timestamp, usize, usize)> {
        let ready = self.lanes.iter().enumerate().filter(|(_, lane)| !lane.is_dry());
        ready.map(|(number, lane)| (lane.due(lane.position), number, lane.position))
    }

    /// Stops where a chunk runs out or an unopened file is due, since what comes next is not known there.
    fn plan_batch(&self) -> Vec<Run> {
        let unopened = self.unopened.front().map(|input| (input.start, usize::MAX));
        let mut heads: BinaryHeap<_> = self.heads().map(Reverse).collect();
        let (mut runs, mut room) = (Vec::new(), BATCH);
        while let Some(Reverse((_, number, first))) = heads.pop() {
            let lane = &self.lanes[number];
            let rival = heads.peek().map(|&Reverse((due, rival, _))| (due, rival));
            let most = lane.len().min(first + room);
            let end = match rival.into_iter().chain(unopened).min() {
                Some(limit) => (first..most).find(|&at| (lane.due(at), number) > limit).unwrap_or(most),
                None => most,
            };
            runs.push((number, first..end));
            room -= end - first;
            if end == most || end == first {
                break;
            }
            heads.push(Reverse((lane.due(end), number, end)));
        }
        runs
    }

    fn note(&mut self, name: &str, ending: Ending) {
        self.candidates -= usize::from(ending.unreadable);
        let named = |problem: Problem| Problem { message: format!("{name}: {}", problem.message), ..problem };
        self.problems.extend(ending.problems.into_iter().map(named));
    }

    fn fail_if_none_is_readable(&mut self) -> Result<()> {
        if self.candidates > 0 {
            return Ok(());
        }
        let messages: Vec<String> = self.take_problems().into_iter().map(|problem| problem.message).collect();
        if messages.is_empty() { bail!("no capture can be read") } else { bail!(messages.join("\n")) }
    }
}

/// Whether a lane with nothing to give must be waited for, when the others' earliest frame is due at `earliest`.
fn holds_up_the_others(lane: &Lane, earliest: Option<Timestamp>) -> bool {
    let is_live = earliest.is_some_and(|due| Timestamp::now().since(due) < LIVE_AGE);
    let grace = if is_live { LIVE_GRACE } else { RECORDED_GRACE };
    lane.input.size.is_some() || lane.dry_since.is_none_or(|since| since.elapsed() < grace)
}
