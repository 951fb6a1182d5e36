//! One run of a job, in one file. A job that is requeued or restarted writes its next run to the same file.

use foldhash::{HashMap, HashSet};

use super::entry::Process;
use super::rows::{Row, Rows};
use super::{Communicator, Entry, Event, MAX_ROWS, Writer};
use crate::model::Name;

#[derive(Default)]
pub(super) struct Run {
    rows: Rows,
    /// For each thread, a failure or its QPNs, waiting for the other of the two lines.
    halves: HashMap<Writer, Entry>,
    processes: HashMap<Process, Life>,
    process_of_rank: HashMap<u32, Process>,
    /// The PID that has each GPU of each host, with its place in the largest communicator.
    seats: HashMap<(Name, Communicator), u32>,
    /// The size of the largest communicator, and the ranks of it that have been seen.
    world: (u32, HashSet<u32>),
    /// Its line.
    last_failure: Option<u64>,
    /// Every rank had started when the first failure came. Ranks' logs that were joined end to end are not so.
    was_whole: bool,
}

#[derive(Default)]
struct Life {
    largest_communicator: u32,
    has_failed: bool,
    /// The line on which it last connected.
    connected: Option<u64>,
}

impl Run {
    /// Whether this line is from a process that has taken the place of one of this run's.
    pub fn is_ended_by(&self, Entry { writer, event, .. }: &Entry) -> bool {
        let Some(process) = writer.process() else { return false };
        let (life, has_failed) = (self.processes.get(&process), self.last_failure.is_some());
        let holder = writer.rank.and_then(|rank| self.process_of_rank.get(&rank));
        match event {
            _ if has_failed && holder.is_some_and(|holder| *holder != process) => true,
            // A process bootstraps once, before all else. In a container, the next gets the same PID.
            Event::Bootstrap(_) => {
                has_failed && life.is_some_and(|life| life.has_failed || life.largest_communicator > 0)
            }
            Event::Communicator(communicator) if communicator.size == self.world.0 => {
                let seated = self.seats.get(&(process.0, communicator.clone()));
                seated.is_some_and(|&pid| pid != process.1 && communicator.gpu.is_some())
                    || self.was_whole && life.is_none_or(|life| life.largest_communicator == 0)
            }
            _ => false,
        }
    }

    /// The next run's processes may have given their addresses before anything showed that they are new.
    pub fn successor(&self) -> Self {
        let mut next = Self::default();
        let is_late = |row: &&Row| self.last_failure.is_none_or(|line| row.last.line > line);
        let addresses = self.rows.rows.iter().filter(|row| matches!(row.event, Event::Bootstrap(_)));
        addresses.filter(is_late).take(MAX_ROWS).for_each(|row| next.rows.add(row.clone()));
        next
    }

    pub fn add(&mut self, entry: Entry) {
        if entry.event.shows_failure() && self.last_failure.replace(entry.place.line).is_none() {
            let (size, ranks) = &self.world;
            self.was_whole = *size > 1 && [ranks.len(), self.processes.len()] == [*size as usize; 2];
        }
        let is_news = self.note_process(&entry);
        match entry.event {
            Event::Failure(..) | Event::QueuePair(_) => self.pair_lines(entry),
            Event::Communicator(_) if !is_news => {}
            Event::Connected => {}
            _ => self.rows.add(entry.into()),
        }
    }

    /// Returns whether it is the process's largest communicator so far, which is the only one that is needed.
    fn note_process(&mut self, Entry { place, writer, event }: &Entry) -> bool {
        let has_room = |process: &_| self.processes.len() < MAX_ROWS || self.processes.contains_key(process);
        let Some(process) = writer.process().filter(has_room) else { return true };
        if let Some(rank) = writer.rank.filter(|_| self.process_of_rank.len() < MAX_ROWS) {
            self.process_of_rank.insert(rank, process.clone());
        }
        let life = self.processes.entry(process.clone()).or_default();
        life.has_failed |= event.shows_failure();
        match event {
            Event::Connected => life.connected = Some(place.line),
            Event::Communicator(communicator) if communicator.size > life.largest_communicator => {
                life.largest_communicator = communicator.size;
                if communicator.size > self.world.0 {
                    (self.world, self.seats) = ((communicator.size, HashSet::default()), HashMap::default());
                }
                if communicator.size == self.world.0 {
                    self.world.1.insert(communicator.rank);
                    self.seats.insert((process.0, communicator.clone()), process.1);
                }
                return true;
            }
            _ => {}
        }
        false
    }

    fn pair_lines(&mut self, entry: Entry) {
        let earlier = self.halves.remove(&entry.writer);
        match (&earlier, &entry) {
            (
                Some(failure @ Entry { event: Event::Failure(..), .. }),
                Entry { event: Event::QueuePair(more), .. },
            )
            | (
                Some(Entry { event: Event::QueuePair(more), .. }),
                failure @ Entry { event: Event::Failure(..), .. },
            ) => {
                let mut whole = failure.clone();
                if let Event::Failure(_, ends, _) = &mut whole.event {
                    *ends = std::mem::take(ends).or(more.clone());
                }
                self.keep(whole);
            }
            _ => {
                earlier.into_iter().for_each(|earlier| self.keep(earlier));
                match self.halves.len() < MAX_ROWS {
                    true => drop(self.halves.insert(entry.writer.clone(), entry)),
                    false => self.keep(entry),
                }
            }
        }
    }

    fn keep(&mut self, entry: Entry) {
        if matches!(entry.event, Event::Failure(..)) {
            self.rows.add(entry.into());
        }
    }

    /// In order of their lines, and without the set-up calls that failed and then worked.
    pub fn finish(mut self) -> Rows {
        let mut halves = Vec::from_iter(std::mem::take(&mut self.halves).into_values());
        halves.sort_by_key(|entry| entry.place.line);
        halves.into_iter().for_each(|entry| self.keep(entry));
        self.rows.rows.sort_by_key(|row| row.first.line);
        self.rows.filtered(|row| {
            let life = row.writer.process().and_then(|process| self.processes.get(&process));
            let has_connected_since = life.is_some_and(|life| life.connected > Some(row.last.line));
            let can_be_outlived = match row.event {
                Event::Failure(cause, ..) => cause.can_be_retried(),
                _ => matches!(row.event, Event::Retry(_)),
            };
            !(can_be_outlived && has_connected_since)
        })
    }
}

/// The last run of each file, and for when that has no failure, the one before.
#[derive(Default)]
pub(super) struct Runs {
    file: Name,
    current: Run,
    /// Of this file's earlier runs, the latest with a failure, or else the latest.
    previous: Option<Rows>,
    last_runs: Rows,
    previous_runs: Rows,
}

impl Runs {
    pub fn add(&mut self, entry: Entry) {
        if entry.place.file != self.file {
            self.end_file();
            self.file = entry.place.file.clone();
        } else if self.current.is_ended_by(&entry) {
            let next = self.current.successor();
            let mut ended = std::mem::replace(&mut self.current, next).finish();
            let earlier_failure = self.previous.as_ref().and_then(Rows::first_failure).cloned();
            if ended.first_failure().is_some() || earlier_failure.is_none() {
                ended.left_out = ended.left_out.or(earlier_failure);
                self.previous = Some(ended);
            }
        }
        self.current.add(entry);
    }

    fn end_file(&mut self) {
        let last = std::mem::take(&mut self.current).finish();
        // A file with one run may belong with either.
        let previous = self.previous.take().unwrap_or_else(|| {
            let mut facts = Rows::default();
            last.rows.iter().filter(|row| !row.event.shows_failure()).for_each(|row| facts.add(row.clone()));
            facts
        });
        self.previous_runs.append(previous);
        self.last_runs.append(last);
    }

    /// The latest run that failed, and whether another has started since.
    pub fn latest_that_failed(mut self) -> (Rows, bool) {
        self.end_file();
        let earlier = self.previous_runs.first_failure().cloned();
        if earlier.is_some() && self.last_runs.first_failure().is_none() {
            return (self.previous_runs, true);
        }
        self.last_runs.left_out = earlier.or(self.last_runs.left_out);
        (self.last_runs, false)
    }
}
