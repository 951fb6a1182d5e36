//! What a job's own logs say about why it failed: entries in, one [`Conclusion`] out.
//!
//! `run` and `latest` pick the entries of the latest failure. `directory` says who wrote each, and of whom.
//! `cascade` finds the first error, `suspect` the host that errors have in common, and `hang` the rank that others
//! waited for. `clue` leads from there to the wire.

mod cascade;
mod cause;
mod clue;
mod directory;
mod entry;
mod hang;
mod hosts;
mod latest;
mod rows;
mod run;
mod status;
mod suspect;
mod time;

use std::collections::BTreeMap;

pub use cause::Cause;
pub use clue::{Clue, Explanation, Sought};
use directory::Directory;
pub use directory::{Party, WorkerNames};
pub use entry::*;
use foldhash::{HashMap, HashSet};
use hang::Watchdogs;
pub use hang::{Absence, Hang};
pub use hosts::short_name;
use hosts::{Alias, HostId};
pub use rows::MAX_ROWS;
use rows::{Row, Rows};
use serde::Serialize;
pub use status::WcStatus;
pub use suspect::Suspect;
pub use time::{Alignment, LogTime};

use crate::model::Name;

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    pub cause: Cause,
    /// The program's own words, where the cause leaves much unsaid.
    pub text: Option<Name>,
    #[serde(flatten)]
    pub place: Place,
    /// The end that logged it.
    pub reporter: Party,
    pub peer: Party,
    /// A job's rank exits at its first error. A kernel or a server goes on.
    #[serde(skip)]
    is_of_a_rank: bool,
    #[serde(skip)]
    lines: u64,
}

/// A port that went down, as its own host logged.
#[derive(Clone, Debug, Serialize)]
pub struct PortDown {
    pub host: Option<Name>,
    pub device: Option<Name>,
    pub down: Place,
    pub up_again: Option<Place>,
    #[serde(skip)]
    id: Option<HostId>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    #[serde(flatten)]
    pub place: Place,
    pub host: Option<Name>,
    pub text: Name,
}

#[derive(Debug, Default, Serialize)]
pub struct Conclusion {
    /// Lines that were understood, failures or not.
    pub entries: u64,
    /// Lines with a real error.
    pub errors: u64,
    /// Lines with a flush, a closed socket or an abort.
    pub after_effects: u64,
    /// The first real error or, if there is none, the most telling after-effect.
    pub first: Option<Failure>,
    /// False if the logs do not show that it came before the other errors.
    pub is_first_certain: bool,
    /// How many hosts logged an error of the same cause as the first.
    pub hosts_with_first_cause: usize,
    /// Whom the errors of silence point at, unless they all follow from the first error.
    pub suspect: Option<Suspect>,
    /// Some hosts are known only by name and others only by address, so that one may be counted as two.
    pub has_unjoined_hosts: bool,
    pub ports_down: Vec<PortDown>,
    pub hang: Option<Hang>,
    /// The watchdog fired before any real error, so the errors follow from the hang.
    pub hang_came_first: bool,
    /// The first warning about anything else, unless it came after the first failure. In a log with no failure, it
    /// may be a call that was still being retried.
    pub warning: Option<Warning>,
    /// A line of an earlier failure, which was left out.
    pub earlier_failure: Option<Place>,
    /// A later run follows in the logs, and has no failure.
    pub was_restarted: bool,
    /// Some failures found no room.
    pub overflowed: bool,
    /// Every name and address that the run has for a host.
    #[serde(skip)]
    aliases: HashSet<Alias>,
}

/// Takes the entries of one file after another, each in the order of its lines.
#[derive(Default)]
pub struct JobLog {
    entries: u64,
    runs: run::Runs,
}

impl JobLog {
    pub fn add(&mut self, entry: Entry) {
        self.entries += 1;
        self.runs.add(entry);
    }

    pub fn conclude(self, workers: WorkerNames<'_>) -> Conclusion {
        let (Rows { mut rows, overflowed, left_out, .. }, was_restarted) = self.runs.latest_that_failed();
        let ranked = drop_quotations(&mut rows);
        let earlier_failure = latest::keep(&mut rows).or(left_out);
        let directory = Directory::new(&rows, &ranked, workers);
        let [errors, after_effects] =
            cascade::separate(rows.iter().filter_map(|row| failure(row, &directory)));

        let watchdogs = Watchdogs::new(&rows, &directory);
        let hang = watchdogs.conclude(&directory);
        let follows_hang = |error: &Failure| hang.as_ref().is_some_and(|it| watchdogs.came_before(error, it));
        let hang_came_first = hang.is_some() && errors.iter().all(follows_hang);
        let mut roots = cascade::root_errors(&errors);
        if roots.iter().any(|error| !follows_hang(error)) {
            roots.retain(|error| !follows_hang(error));
        }
        let first_error = cascade::earliest(roots.iter().copied());
        let first = first_error.or_else(|| cascade::most_telling(&after_effects));
        let ports_down = ports_down(&rows, &directory);
        let alike = errors.iter().filter(|error| first.is_some_and(|first| first.cause == error.cause));
        Conclusion {
            entries: self.entries,
            errors: errors.iter().map(|it| it.lines).sum(),
            after_effects: after_effects.iter().map(|it| it.lines).sum(),
            first: first.cloned(),
            is_first_certain: first_error.is_some_and(|first| {
                errors.iter().all(|other| other.place.is_before(&first.place) == Some(false))
            }),
            hosts_with_first_cause: HashSet::from_iter(alike.filter_map(|it| it.reporter.id)).len(),
            suspect: suspect::find(&roots, &errors, &ports_down, &directory).filter(|_| !hang_came_first),
            has_unjoined_hosts: suspect::has_unjoined_hosts(&errors, &directory),
            ports_down,
            warning: warning(&rows, first.map(|it| &it.place).or(hang.as_ref().map(|it| &it.place))),
            hang,
            hang_came_first,
            earlier_failure,
            was_restarted,
            overflowed,
            aliases: directory.hosts.aliases().cloned().collect(),
        }
    }
}

fn failure(row: &Row, directory: &Directory) -> Option<Failure> {
    let Event::Failure(cause, ends, text) = &row.event else { return None };
    Some(Failure {
        cause: *cause,
        text: text.clone(),
        place: row.first.clone(),
        reporter: directory.reporter(row, ends),
        peer: directory.peer(ends),
        is_of_a_rank: row.writer.pid.or(row.writer.rank).is_some(),
        lines: row.count,
    })
}

/// PyTorch quotes NCCL's last error, with the rank but without the host. Returns the writers whose ranks that shows.
fn drop_quotations(rows: &mut Vec<Row>) -> Vec<Writer> {
    let words = |row: &Row| match &row.event {
        Event::Failure(cause, ends, text) if ends.peer.is_some() || text.is_some() => {
            Some((*cause, Ends { qpn: None, ..ends.clone() }, text.clone()))
        }
        _ => None,
    };
    let mut originals: HashMap<_, Vec<Writer>> = HashMap::default();
    for row in rows.iter().filter(|row| row.writer.process().is_some()) {
        words(row).into_iter().for_each(|words| originals.entry(words).or_default().push(row.writer.clone()));
    }
    let mut ranked = Vec::new();
    rows.retain(|row| {
        let writers =
            words(row).filter(|_| row.writer.host.is_none()).and_then(|words| originals.get(&words));
        if let Some([writer]) = writers.map(Vec::as_slice) {
            ranked.push(Writer { rank: row.writer.rank, ..writer.clone() });
        }
        writers.is_none()
    });
    ranked
}

/// The last time that each port went down. Each process of its host logs the same event.
fn ports_down(rows: &[Row], directory: &Directory) -> Vec<PortDown> {
    let mut changes = Vec::new();
    for row in rows {
        if let Event::Port { device, is_up } = &row.event {
            changes.extend([&row.first, &row.last].map(|place| (place, row, device, *is_up)));
        }
    }
    changes.sort_by_key(|(place, ..)| (&place.file, place.line));
    let mut ports = BTreeMap::<_, PortDown>::new();
    for (place, row, device, is_up) in changes {
        let Party { host, id, .. } = directory.reporter(row, &Ends::default());
        match ports.get_mut(&(id, device)) {
            Some(port) if is_up => port.up_again = Some(place.clone()),
            Some(PortDown { up_again: None, .. }) => {}
            _ if is_up => {}
            _ => {
                let port = PortDown { host, device: device.clone(), down: place.clone(), up_again: None, id };
                ports.insert((id, device), port);
            }
        }
    }
    ports.into_values().collect()
}

fn warning(rows: &[Row], failure: Option<&Place>) -> Option<Warning> {
    rows.iter().find_map(|Row { writer, event, first: place, .. }| match (event, failure) {
        (Event::Warning(_), Some(failure)) if failure.is_before(place) == Some(true) => None,
        (Event::Warning(text), _) | (Event::Retry(text), None) => {
            Some(Warning { place: place.clone(), host: writer.host.clone(), text: text.clone() })
        }
        _ => None,
    })
}
