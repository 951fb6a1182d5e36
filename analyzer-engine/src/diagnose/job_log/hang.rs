//! The rank that never joined a collective, from what PyTorch's watchdogs logged.
//!
//! A rank that logs a timeout had joined, and waited. The one to look at is the one that was not waiting.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::directory::Directory;
use super::rows::Row;
use super::{Analysis, Event, Failure, Party, Place, Progress, Timeout};
use crate::model::Name;

#[derive(Clone, Debug, Serialize)]
pub struct Hang {
    /// Of the first timeout, or else of the first line that tells of one.
    #[serde(flatten)]
    pub place: Place,
    /// Empty if the logs do not name it.
    pub operation: Name,
    /// -1 if the logs do not give it.
    pub sequence: i64,
    /// 0 if the logs do not give it.
    pub waited_s: f64,
    /// The ranks that timed out.
    pub waiting: Vec<u32>,
    /// The rank whose timeout the others were told of, if its own line is not in the logs.
    pub signalled_by: Option<u32>,
    /// The ranks are those within a process group that may not be the whole job, as before PyTorch 2.2.
    pub has_group_ranks: bool,
    pub absence: Absence,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Absence {
    /// The flight recorder has no trace of the collective from them.
    Missing { ranks: Vec<Party> },
    /// The flight recorder shows that they called it with another operation, size or type.
    Mismatch { ranks: Vec<Party> },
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
pub(super) struct Watchdogs<'a> {
    /// Each rank's first.
    timeouts: BTreeMap<u32, (&'a Timeout, &'a Place)>,
    /// By rank and group.
    progress: BTreeMap<(u32, Name), &'a Progress>,
    /// The first line of progress, and the first rank that one says has timed out.
    signal: Option<(&'a Place, Option<u32>)>,
    analysis: Option<(&'a Analysis, &'a Place)>,
    /// The first line of a watchdog's in each file.
    first_lines: BTreeMap<&'a Name, &'a Place>,
    has_group_ranks: bool,
}

impl<'a> Watchdogs<'a> {
    pub fn new(rows: &'a [Row], directory: &Directory) -> Self {
        let mut all = Self::default();
        for Row { writer, event, first: place, .. } in rows {
            match event {
                Event::Timeout(timeout) => {
                    all.has_group_ranks |= writer.rank.is_none();
                    all.timeouts.entry(writer.rank.unwrap_or(timeout.group_rank)).or_insert((timeout, place));
                }
                Event::Progress(progress) => {
                    let key = (writer.rank.unwrap_or(progress.group_rank), progress.group.clone());
                    all.progress.entry(key).or_insert(progress);
                    let (_, rank) = all.signal.get_or_insert((place, None));
                    *rank = rank.or(progress.signalled_by);
                }
                Event::Analysis(analysis) => {
                    all.analysis.get_or_insert((analysis, place));
                    continue;
                }
                _ => continue,
            }
            all.first_lines.entry(&place.file).or_insert(place);
        }
        // Groups divide the job evenly, so one with more than half of its ranks is the whole job.
        let highest = all.timeouts.keys().last().copied().unwrap_or(0);
        all.has_group_ranks &= directory.world == 0 || highest < directory.world / 2;
        all
    }

    pub fn conclude(&self, directory: &Directory) -> Option<Hang> {
        let mut hang = self.of_timeouts(directory).or_else(|| self.of_signals(directory));
        if let Some((Analysis { sequence, operation, ranks, is_mismatch }, place)) = self.analysis {
            let ranks = ranks.iter().map(|&rank| directory.rank(rank)).collect();
            let absence = if *is_mismatch { Absence::Mismatch { ranks } } else { Absence::Missing { ranks } };
            let known = hang.unwrap_or_else(|| Hang::at(place));
            let (sequence, operation) = (*sequence, operation.clone());
            hang = Some(Hang { sequence, operation, has_group_ranks: false, absence, ..known });
        }
        hang
    }

    /// Whether a watchdog had fired before this error, so that it follows from the hang.
    pub fn came_before(&self, error: &Failure, hang: &Hang) -> bool {
        let by_time = error.place.seconds_since(&hang.place).filter(|&seconds| seconds != 0);
        let is_the_absent_rank = matches!(&hang.absence, Absence::Silent { ranks } | Absence::Missing { ranks }
            if ranks.iter().any(|absent| absent.ranks == error.reporter.ranks));
        let by_line = || {
            let is_its_reason = is_the_absent_rank && error.cause.is_local();
            self.first_lines
                .get(&error.place.file)
                .is_some_and(|it| it.line < error.place.line && !is_its_reason)
        };
        by_time.map_or_else(by_line, |seconds| seconds > 0)
    }

    fn of_timeouts(&self, directory: &Directory) -> Option<Hang> {
        let all = self.timeouts.iter().map(|(rank, (timeout, place))| (*rank, *timeout, *place));
        let (rank, timeout, place) =
            all.reduce(|a, b| if b.2.is_before(a.2) == Some(true) { b } else { a })?;
        let Timeout { operation, sequence, waited, .. } = timeout.clone();
        // Sends and receives are numbered for each rank alone.
        let is_collective = !["SEND", "RECV", "COALESCED"].contains(&&*operation);
        let group = self.group_of(rank, timeout).filter(|_| is_collective);
        let behind = group.and_then(|group| self.behind(&group, sequence, directory));
        Some(Hang {
            operation,
            sequence,
            waited_s: waited.as_secs_f64(),
            waiting: self.timeouts.keys().copied().collect(),
            has_group_ranks: self.has_group_ranks,
            absence: behind.unwrap_or_else(|| self.silent(directory)),
            ..Hang::at(place)
        })
    }

    /// The rank that timed out is in a log that was not given, so a rank that is silent here proves nothing.
    fn of_signals(&self, directory: &Directory) -> Option<Hang> {
        let (place, signalled_by) = self.signal?;
        let pending = self.progress.values().filter(|it| it.enqueued > it.completed);
        let oldest = pending.min_by_key(|it| it.completed).map(|it| (&it.group, it.completed + 1));
        let behind = oldest.and_then(|(group, sequence)| self.behind(group, sequence, directory));
        Some(Hang {
            sequence: oldest.map_or(-1, |(_, sequence)| sequence),
            waiting: Vec::from_iter(signalled_by),
            signalled_by,
            absence: behind.unwrap_or(Absence::Unknown { ranks: Some(directory.world).filter(|&it| it > 0) }),
            ..Hang::at(place)
        })
    }

    /// A rank within a group does not show its host.
    fn party(&self, rank: u32, directory: &Directory) -> Party {
        let party = directory.rank(rank);
        Party { host: party.host.filter(|_| !self.has_group_ranks), ..party }
    }

    fn has_timed_out(&self, rank: u32) -> bool {
        self.timeouts.contains_key(&rank) || self.signal.is_some_and(|(_, by)| by == Some(rank))
    }

    fn groups_of(&self, rank: u32) -> impl Iterator<Item = &Progress> {
        let from_rank = self.progress.range((rank, Name::default())..);
        from_rank.take_while(move |((other, _), _)| *other == rank).map(|(_, progress)| *progress)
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

    fn behind(&self, group: &Name, sequence: i64, directory: &Directory) -> Option<Absence> {
        let members = Vec::from_iter(self.progress.iter().filter(|((_, name), _)| name == group));
        // Some versions number groups within each process, so that one name can stand for several.
        if BTreeSet::from_iter(members.iter().map(|(_, it)| it.group_rank)).len() < members.len() {
            return None;
        }
        // A rank that waits in some other collective is held up there, and is not the origin.
        let is_waiting =
            |rank: u32| self.has_timed_out(rank) || self.groups_of(rank).any(|it| it.enqueued > it.completed);
        let idle = members.iter().filter(|((rank, _), it)| it.enqueued < sequence && !is_waiting(*rank));
        let enqueued = idle.clone().map(|(_, it)| it.enqueued).min()?;
        let last = idle.filter(|(_, it)| it.enqueued == enqueued);
        Some(Absence::Behind {
            ranks: last.map(|((rank, _), _)| self.party(*rank, directory)).collect(),
            enqueued,
        })
    }

    fn silent(&self, directory: &Directory) -> Absence {
        let busy =
            self.progress.iter().filter(|(_, it)| it.enqueued > it.completed).map(|((rank, _), _)| *rank);
        let world = if self.has_group_ranks { 0 } else { directory.world };
        let signaller = self.signal.and_then(|(_, rank)| rank);
        let waiting: BTreeSet<u32> = self.timeouts.keys().copied().chain(busy).chain(signaller).collect();
        let heard = &waiting | &self.progress.keys().map(|(rank, _)| *rank).collect();
        let size = heard.last().map_or(0, |last| last.saturating_add(1)).max(world);
        let unknown = Absence::Unknown { ranks: Some(world).filter(|&world| world == size) };
        if waiting.len() == size as usize && world == size {
            return Absence::Nobody;
        } else if 2 * waiting.len() < size as usize || waiting.len() < 2 && world != size {
            return unknown;
        }
        // The launcher ends all ranks when the first aborts, so that many may have had no time to log.
        let ranks = Vec::from_iter(
            (0..size).filter(|rank| !heard.contains(rank)).map(|rank| self.party(rank, directory)),
        );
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

impl Hang {
    fn at(place: &Place) -> Self {
        Self {
            place: place.clone(),
            operation: Name::default(),
            sequence: -1,
            waited_s: 0.0,
            waiting: Vec::new(),
            signalled_by: None,
            has_group_ranks: false,
            absence: Absence::Unknown { ranks: None },
        }
    }
}
