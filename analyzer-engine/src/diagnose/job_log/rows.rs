//! The distinct entries of a run, in a bounded table.

use std::hash::BuildHasher;
use std::mem::{Discriminant, discriminant};

use foldhash::HashMap;
use foldhash::fast::FixedState;
use hashbrown::HashTable;

use super::time::MAX_CASCADE_S;
use super::{Entry, Event, Place, Writer};
use crate::model::Name;

/// The most rows of any one kind.
pub const MAX_ROWS: usize = 65_536;

/// One thing that one process said, however often.
#[derive(Clone)]
pub(super) struct Row {
    pub writer: Writer,
    pub event: Event,
    pub first: Place,
    pub last: Place,
    pub count: u64,
}

impl Row {
    fn key(&self) -> (&Name, &Writer, &Event) {
        (&self.first.file, &self.writer, &self.event)
    }
}

impl From<Entry> for Row {
    fn from(Entry { place, writer, event }: Entry) -> Self {
        Self { writer: Writer { thread: None, ..writer }, event, last: place.clone(), first: place, count: 1 }
    }
}

#[derive(Default)]
pub(super) struct Rows {
    /// In the order that they were read.
    pub rows: Vec<Row>,
    index: HashTable<usize>,
    /// By kind, with after-effects apart, so that a flood of flushes cannot crowd out an error.
    lengths: HashMap<(Discriminant<Event>, bool), usize>,
    pub overflowed: bool,
    /// A failure that was left out, since a later one took its place.
    pub left_out: Option<Place>,
}

impl Rows {
    pub fn add(&mut self, row: Row) {
        let hash = |row: &Row| FixedState::default().hash_one(row.key());
        if let Some(&at) = self.index.find(hash(&row), |&at| self.rows[at].key() == row.key()) {
            return self.repeat(at, row);
        }
        let is_after_effect = matches!(row.event, Event::Failure(cause, ..) if cause.is_after_effect());
        let length = self.lengths.entry((discriminant(&row.event), is_after_effect)).or_default();
        // One bad collective spoils the flight recorder's findings on all those after it.
        if *length > 0 && matches!(row.event, Event::Analysis(_)) {
            return;
        } else if *length == MAX_ROWS {
            self.overflowed |= row.event.shows_failure();
            return;
        }
        *length += 1;
        self.index.insert_unique(hash(&row), self.rows.len(), |&at| hash(&self.rows[at]));
        self.rows.push(row);
    }

    fn repeat(&mut self, at: usize, row: Row) {
        let known = &mut self.rows[at];
        let by_uptime = || Some(row.first.uptime?.abs_diff(known.last.uptime?).as_secs() as i64);
        let gap = row.first.seconds_since(&known.last).or_else(by_uptime);
        if row.event.shows_failure() && gap.is_some_and(|gap| gap > MAX_CASCADE_S) {
            self.left_out.get_or_insert(std::mem::replace(known, row).first);
            return;
        }
        known.count += row.count;
        if row.first.is_before(&known.first) == Some(true) {
            known.first = row.first;
        }
        if known.last.is_before(&row.last) == Some(true) {
            known.last = row.last;
        }
    }

    pub fn append(&mut self, other: Self) {
        self.overflowed |= other.overflowed;
        self.left_out = self.left_out.take().or(other.left_out);
        other.rows.into_iter().for_each(|row| self.add(row));
    }

    pub fn filtered(self, keep: impl FnMut(&Row) -> bool) -> Self {
        let mut kept = Self { overflowed: self.overflowed, left_out: self.left_out, ..Self::default() };
        self.rows.into_iter().filter(keep).for_each(|row| kept.add(row));
        kept
    }

    pub fn first_failure(&self) -> Option<&Place> {
        self.rows.iter().find(|row| row.event.shows_failure()).map(|row| &row.first)
    }
}
