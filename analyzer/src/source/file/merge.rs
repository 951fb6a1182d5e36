//! Several inputs as one stream. A file is opened only when the merge reaches it, so rotated files cost no
//! more than one.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};
use std::mem;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::input::Input;
use super::open_input::{Interfaces, OpenInput};
use super::{Batch, Ending, Problem, Status};
use crate::model::Timestamp;

const BATCH: usize = 512;

/// How long the other inputs wait for a silent pipe, whose next frame might be older than theirs. Live traffic
/// must be judged promptly; a recording can afford to wait for a slow `ssh` or `zcat`.
const LIVE_GRACE: Duration = Duration::from_millis(100);
const RECORDED_GRACE: Duration = Duration::from_secs(5);
/// A frame captured less than this long ago is live.
const LIVE_AGE: Duration = Duration::from_secs(10);

/// An input's number, and the positions of consecutive records in its chunk.
type Span = (usize, Range<usize>);

/// Several captures, merged by time. Equal times go to the input that started first.
#[derive(Default)]
pub struct Captures {
    /// Earliest first.
    unopened: VecDeque<Input>,
    /// In the order they were opened.
    open: Vec<OpenInput>,
    interfaces: Interfaces,
    /// Of the inputs that have ended.
    bytes_passed: u64,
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

    /// Passes `visit` the next batch of frames. `visit` returns how many it consumed; the rest are offered again.
    /// Fails only when it turns out that no input is a readable capture.
    pub fn read(&mut self, timeout: Duration, visit: impl FnOnce(Batch<'_>) -> usize) -> Result<Status> {
        if !self.wait_for_earliest(timeout) {
            self.fail_if_none_is_readable()?;
            let has_ended = self.open.is_empty() && self.unopened.is_empty();
            return Ok(if has_ended { Status::Ended } else { Status::Waiting });
        }
        let runs = self.plan_batch();
        let frames_of = |(number, positions): &Span| self.open[*number].frames(positions.clone());
        let mut taken = match &runs[..] {
            [only] => visit(frames_of(only)),
            _ => visit(Batch::Listed(&Vec::from_iter(runs.iter().map(frames_of).flat_map(Batch::iter)))),
        };
        for (number, positions) in runs {
            let count = positions.len().min(taken);
            self.open[number].position += count;
            taken -= count;
        }
        Ok(Status::More)
    }

    /// The name of each interface seen so far: the capture's own name for it, or else the file's.
    pub fn interfaces(&self) -> &[String] {
        &self.interfaces.names
    }

    /// How many of the inputs' bytes have been passed on and, unless an input is a pipe, how many there are.
    pub fn progress(&self) -> (u64, Option<u64>) {
        let read = self.bytes_passed + self.open.iter().map(OpenInput::bytes_passed).sum::<u64>();
        (read, self.total_bytes.map(|total| total.max(read)))
    }

    pub fn take_problems(&mut self) -> Vec<Problem> {
        mem::take(&mut self.problems)
    }

    /// Opens and refills inputs until the earliest frame of all is ready. Returns whether it is.
    fn wait_for_earliest(&mut self, timeout: Duration) -> bool {
        /// With several silent pipes, how long to listen to one before trying the others.
        const POLL_INTERVAL: Duration = Duration::from_millis(5);
        let mut began = None;
        loop {
            for number in (0..self.open.len()).rev() {
                self.refill(number, Duration::ZERO);
            }
            let earliest = self.heads().map(|(time, ..)| time).min();
            let awaited =
                self.open.iter().position(|input| input.is_drained() && must_wait_for(input, earliest));
            let opens_now = self.unopened.front().is_some_and(|next| {
                // Pipes have no known start time, and are all opened first: one writer may feed several.
                let has_no_start = next.start == Timestamp::default();
                has_no_start || (awaited.is_none() && earliest.is_none_or(|time| next.start < time))
            });
            if opens_now {
                self.open_next();
                continue;
            }
            if awaited.is_none() && (earliest.is_some() || self.open.is_empty()) {
                return earliest.is_some();
            }
            let left = timeout.saturating_sub(began.get_or_insert_with(Instant::now).elapsed());
            if left.is_zero() {
                return false;
            }
            self.refill(awaited.unwrap_or(0), left.min(POLL_INTERVAL));
        }
    }

    fn open_next(&mut self) {
        let Some(input) = self.unopened.pop_front() else { return };
        let name = input.name.clone();
        match OpenInput::start(input, self.open.len()) {
            Ok(input) => self.open.push(input),
            Err(error) => self.note(&name, Ending::unreadable(format!("cannot start its reader: {error}"))),
        }
    }

    fn refill(&mut self, number: usize, timeout: Duration) {
        let input = &mut self.open[number];
        let ending = if input.is_drained() { input.refill(timeout, &mut self.interfaces) } else { None };
        if let Some(ending) = ending.or_else(|| input.check_for_shrinking()) {
            let ended = self.open.remove(number);
            self.bytes_passed += ended.bytes_passed();
            self.note(&ended.source.name, ending);
        }
    }

    /// For each open input with a record ready: that record's merge time, the input's number, and its position.
    fn heads(&self) -> impl Iterator<Item = (Timestamp, usize, usize)> {
        let ready = self.open.iter().enumerate().filter(|(_, input)| !input.is_drained());
        ready.map(|(number, input)| (input.merge_time(input.position), number, input.position))
    }

    /// Merges up to the end of a chunk or the start of an unopened file, since the order past those is not known.
    fn plan_batch(&self) -> Vec<Span> {
        let unopened = self.unopened.front().map(|input| (input.start, usize::MAX));
        let mut heads: BinaryHeap<_> = self.heads().map(Reverse).collect();
        let (mut runs, mut room) = (Vec::new(), BATCH);
        while let Some(Reverse((_, number, first))) = heads.pop() {
            let input = &self.open[number];
            let runner_up = heads.peek().map(|&Reverse((time, runner_up, _))| (time, runner_up));
            let max_end = input.len().min(first + room);
            let end = match runner_up.into_iter().chain(unopened).min() {
                Some(limit) => {
                    (first..max_end).find(|&at| (input.merge_time(at), number) > limit).unwrap_or(max_end)
                }
                None => max_end,
            };
            runs.push((number, first..end));
            room -= end - first;
            if end == max_end || end == first {
                break;
            }
            heads.push(Reverse((input.merge_time(end), number, end)));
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

/// Whether to wait for an input that has no frames ready, when the others' earliest frame is at `earliest`.
fn must_wait_for(input: &OpenInput, earliest: Option<Timestamp>) -> bool {
    let is_live = earliest.is_some_and(|time| crate::clock::now().since(time) < LIVE_AGE);
    let grace = if is_live { LIVE_GRACE } else { RECORDED_GRACE };
    input.source.size.is_some() || input.idle_since.is_none_or(|since| since.elapsed() < grace)
}
