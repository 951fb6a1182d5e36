//! The rank that never joined a collective, from what PyTorch's watchdogs logged.
//!
//! A rank that logs a timeout had joined, and waited. The one to look at is the one that was not waiting.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::directory::Directory;
use super::{MAX_ROWS, Party, Place, Progress, Timeout};
use crate::model::Name;

#[derive(Clone, Debug, Serialize)]
pub struct Hang {
    /// Of the first timeout.
    #[serde(flatten)]
    pub place: Place,
    pub operation: Name,
    pub sequence: i64,
    pub waited_s: f64,
    /// The ranks that logged a timeout.
    pub waiting: Vec<u32>,
    pub absence: Absence,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Absence {
    /// Their own lines show that they had not reached the collective.
    Behind { ranks: Vec<Party>, enqueued: i64 },
    /// They logged nothing, while most ranks did.
    Silent { ranks: Vec<Party> },
    /// Every rank of the job was waiting.
    Nobody,
    /// Too few ranks were heard from, or in groups that cannot be compared. `ranks` is the job's size, if known.
    Unknown { ranks: Option<u32> },
}

#[derive(Default)]
pub(super) struct Watchdogs {
    /// Each rank's first.
    timeouts: BTreeMap<u32, (Timeout, Place)>,
    /// By rank and group.
    progress: BTreeMap<(u32, Name), Progress>,
}

impl Watchdogs {
    /// Before PyTorch 2.2 there is no global rank, and the rank in the group stands in for it.
    pub fn note_timeout(&mut self, rank: Option<u32>, timeout: Timeout, place: Place) {
        if self.timeouts.len() < MAX_ROWS {
            self.timeouts.entry(rank.unwrap_or(timeout.group_rank)).or_insert((timeout, place));
        }
    }

    pub fn note_progress(&mut self, rank: Option<u32>, progress: Progress) {
        if self.progress.len() < MAX_ROWS {
            self.progress
                .entry((rank.unwrap_or(progress.group_rank), progress.group.clone()))
                .or_insert(progress);
        }
    }

    pub fn conclude(&self, directory: &Directory) -> Option<Hang> {
        let all = self.timeouts.iter().map(|(rank, (timeout, place))| (*rank, timeout, place));
        let (rank, timeout, place) =
            all.reduce(|a, b| if b.2.is_before(a.2) == Some(true) { b } else { a })?;
        let Timeout { operation, sequence, waited_s, .. } = timeout.clone();
        let absence = self.behind(rank, timeout, directory).unwrap_or_else(|| self.silent(directory));
        let waiting = self.timeouts.keys().copied().collect();
        Some(Hang { place: place.clone(), operation, sequence, waited_s, waiting, absence })
    }

    fn groups_of(&self, rank: u32) -> impl Iterator<Item = &Progress> {
        let from_rank = self.progress.range((rank, Name::default())..);
        from_rank.take_while(move |((other, _), _)| *other == rank).map(|(_, progress)| progress)
    }

    /// The group in which a rank timed out. Without a line that names it, only the ranks' numbers can tell.
    fn group_of(&self, rank: u32, timeout: &Timeout) -> Option<Name> {
        let holds = |it: &&Progress| it.completed < timeout.sequence && timeout.sequence <= it.enqueued;
        let is_world = || self.timeouts.iter().all(|(rank, (timeout, _))| *rank == timeout.group_rank);
        self.groups_of(rank)
            .find(holds)
            .map(|it| it.group.clone())
            .or_else(|| is_world().then(|| Progress::WORLD.into()))
    }

    fn behind(&self, rank: u32, timeout: &Timeout, directory: &Directory) -> Option<Absence> {
        // Sends and receives are numbered for each rank alone.
        if ["SEND", "RECV", "COALESCED"].contains(&&*timeout.operation) {
            return None;
        }
        let group = self.group_of(rank, timeout)?;
        let members = Vec::from_iter(self.progress.iter().filter(|((_, name), _)| *name == group));
        // Some versions number groups within each process, so that one name can stand for several.
        if BTreeSet::from_iter(members.iter().map(|(_, it)| it.group_rank)).len() < members.len() {
            return None;
        }
        // A rank that waits in some other collective is held up there, and is not the origin.
        let is_waiting = |rank: u32| {
            self.timeouts.contains_key(&rank) || self.groups_of(rank).any(|it| it.enqueued > it.completed)
        };
        let idle =
            members.iter().filter(|((rank, _), it)| it.enqueued < timeout.sequence && !is_waiting(*rank));
        let enqueued = idle.clone().map(|(_, it)| it.enqueued).min()?;
        let last = idle.filter(|(_, it)| it.enqueued == enqueued);
        Some(Absence::Behind { ranks: last.map(|((rank, _), _)| directory.rank(*rank)).collect(), enqueued })
    }

    fn silent(&self, directory: &Directory) -> Absence {
        let busy =
            self.progress.iter().filter(|(_, it)| it.enqueued > it.completed).map(|((rank, _), _)| *rank);
        let waiting: BTreeSet<u32> = self.timeouts.keys().copied().chain(busy).collect();
        let heard = &waiting | &self.progress.keys().map(|(rank, _)| *rank).collect();
        let size = heard.last().map_or(0, |last| last.saturating_add(1)).max(directory.world);
        let unknown = Absence::Unknown { ranks: Some(directory.world).filter(|&world| world == size) };
        if waiting.len() == size as usize && directory.world == size {
            return Absence::Nobody;
        } else if 2 * waiting.len() < size as usize || waiting.len() < 2 && directory.world != size {
            return unknown;
        }
        // The launcher ends all ranks when the first aborts, so that many may have had no time to log.
        let ranks =
            Vec::from_iter((0..size).filter(|rank| !heard.contains(rank)).map(|rank| directory.rank(rank)));
        let is_one_host = ranks.iter().all(|it| it.host.is_some() && it.host == ranks[0].host);
        match ranks.len() {
            1 => Absence::Silent { ranks },
            count @ 2.. if count < waiting.len() && (is_one_host || count * 8 <= size as usize) => {
                Absence::Silent { ranks }
            }
            _ => unknown,
        }
    }
}
