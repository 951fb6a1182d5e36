//! The open PSN spaces, and when each is next reviewed. A tick visits only those that have changed or are due.

use std::collections::BTreeSet;

use foldhash::HashMap;
use rocemon_common::flow::Role;

use super::psn_space::PsnSpace;
use crate::collect::table::SlotId;
use crate::model::Timestamp;

/// The requester's slot, or the responder's while that is unpaired.
pub type Key = (SlotId, Role);

struct Entry {
    space: PsnSpace,
    /// It is in [`Spaces::changed`].
    has_changed: bool,
    /// Its time in [`Spaces::timers`]. Its review may have been put off since.
    timer: Option<Timestamp>,
    /// Its part of [`Spaces::gap_count`].
    gap_count: usize,
}

#[derive(Default)]
pub struct Spaces {
    entries: HashMap<Key, Box<Entry>>,
    changed: Vec<Key>,
    timers: BTreeSet<(Timestamp, Key)>,
    gap_count: usize,
}

impl Spaces {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_idle(&self) -> bool {
        self.entries.is_empty() && self.changed.is_empty()
    }

    pub fn gap_count(&self) -> usize {
        self.gap_count
    }

    pub fn get(&self, key: Key) -> Option<&PsnSpace> {
        self.entries.get(&key).map(|entry| &entry.space)
    }

    /// For a change that needs no review.
    pub fn get_mut(&mut self, key: Key) -> Option<&mut PsnSpace> {
        self.entries.get_mut(&key).map(|entry| &mut entry.space)
    }

    /// In no fixed order.
    pub fn iter(&self) -> impl Iterator<Item = (Key, &PsnSpace)> {
        self.entries.iter().map(|(&key, entry)| (key, &entry.space))
    }

    /// Likewise, and for changes that need no review.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut PsnSpace> {
        self.entries.values_mut().map(|entry| &mut entry.space)
    }

    /// Those that have changed since they were last due.
    pub fn changed(&self) -> impl Iterator<Item = &PsnSpace> {
        self.changed.iter().filter_map(|&key| self.get(key))
    }

    pub fn change(&mut self, key: Key, new: impl FnOnce() -> PsnSpace, change: impl FnOnce(&mut PsnSpace)) {
        let new = || Box::new(Entry { space: new(), has_changed: false, timer: None, gap_count: 0 });
        let entry = self.entries.entry(key).or_insert_with(new);
        change(&mut entry.space);
        entry.recount(&mut self.gap_count);
        if !std::mem::replace(&mut entry.has_changed, true) {
            self.changed.push(key);
        }
    }

    pub fn remove(&mut self, key: Key) -> Option<PsnSpace> {
        let entry = self.entries.remove(&key)?;
        self.gap_count -= entry.gap_count;
        if let Some(time) = entry.timer {
            self.timers.remove(&(time, key));
        }
        Some(entry.space)
    }

    /// Those that may be due, in order. Give each to [`Spaces::review`] in this tick.
    pub fn take_due(&mut self, now: Timestamp, is_final: bool) -> Vec<Key> {
        let mut due = std::mem::take(&mut self.changed);
        while self.timers.first().is_some_and(|&(time, _)| time <= now || is_final) {
            due.extend(self.timers.pop_first().map(|(_, key)| key));
        }
        due.sort_unstable();
        due.dedup();
        due.retain(|key| {
            let Some(entry) = self.entries.get_mut(key) else { return false };
            (entry.has_changed, entry.timer) = (false, entry.timer.filter(|&time| time > now && !is_final));
            true
        });
        due
    }

    /// The space stays if `review` returns true.
    pub fn review(&mut self, key: Key, review: impl FnOnce(&mut PsnSpace) -> bool) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        if !review(&mut entry.space) {
            self.remove(key);
            return;
        }
        entry.recount(&mut self.gap_count);
        // A timer that is too early is left, since a busy space would move it at every tick.
        let time = entry.space.next_review();
        if entry.timer.is_none_or(|timer| timer > time) {
            if let Some(later) = entry.timer.replace(time) {
                self.timers.remove(&(later, key));
            }
            self.timers.insert((time, key));
        }
    }
}

impl Entry {
    fn recount(&mut self, total: &mut usize) {
        let count = self.space.gap_count();
        *total = *total + count - std::mem::replace(&mut self.gap_count, count);
    }
}
