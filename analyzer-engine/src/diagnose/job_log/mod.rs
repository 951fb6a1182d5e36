//! What a job's own logs say about why it failed: entries in, one [`Conclusion`] out.

mod directory;
mod entry;
mod hang;
mod status;
mod suspect;
mod time;

use std::collections::BTreeMap;

use directory::Directory;
pub use directory::Party;
pub use entry::*;
use foldhash::HashMap;
pub use hang::{Absence, Hang};
use serde::Serialize;
pub use status::WcStatus;
pub use suspect::Suspect;
pub use time::{Alignment, LOGGING_DELAY_S, LogTime};

use crate::model::Name;

/// The most rows in any one table.
pub const MAX_ROWS: usize = 65_536;

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    pub cause: Cause,
    #[serde(flatten)]
    pub place: Place,
    /// The end that logged it.
    pub reporter: Party,
    pub peer: Party,
}

/// A port that went down, as its own host logged.
#[derive(Clone, Debug, Serialize)]
pub struct PortDown {
    pub host: Name,
    pub device: Option<Name>,
    pub down: Place,
    pub up_again: Option<Place>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    #[serde(flatten)]
    pub place: Place,
    pub host: Option<Name>,
    pub text: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Conclusion {
    /// Lines that were understood, failures or not.
    pub entries: u64,
    /// Lines with a real error.
    pub errors: u64,
    /// Lines with a flush or a closed socket.
    pub after_effects: u64,
    /// The first real error or, if there is none, the first after-effect.
    pub first: Option<Failure>,
    /// False if the logs do not show that it came before the other errors.
    pub is_first_certain: bool,
    pub suspect: Option<Suspect>,
    pub ports_down: Vec<PortDown>,
    pub hang: Option<Hang>,
    /// The watchdog fired before any real error, so the errors follow from the hang.
    pub hang_came_first: bool,
    /// NCCL's first warning about anything else, unless it came after the first failure.
    pub warning: Option<Warning>,
    /// Some failures found no room.
    pub overflowed: bool,
}

/// The first time that one process logged one failure of one connection.
#[derive(Default)]
struct Failures(HashMap<(Writer, Cause, Ends), (usize, Place)>);

#[derive(Default)]
pub struct JobLog {
    conclusion: Conclusion,
    directory: Directory,
    /// Apart, so that a flood of flushes cannot crowd out an error.
    errors: Failures,
    after_effects: Failures,
    /// For each thread, a failure or its QPNs, waiting for the other of the two lines.
    halves: HashMap<Writer, Entry>,
    ports: BTreeMap<(Name, Option<Name>), PortDown>,
    watchdogs: hang::Watchdogs,
}

impl JobLog {
    pub fn add(&mut self, entry: Entry) {
        self.conclusion.entries += 1;
        self.directory.note_writer(&entry.writer);
        let Entry { place, writer, event } = entry;
        match event {
            Event::Bootstrap(address) => self.directory.note_bootstrap(&writer, address),
            Event::Communicator { rank, size } => self.directory.note_communicator(&writer, rank, size),
            Event::Failure(..) | Event::QueuePair(_) => self.pair_lines(Entry { place, writer, event }),
            Event::Port { device, is_up } => self.note_port(writer.host, device, is_up, place),
            Event::Timeout(timeout) => self.watchdogs.note_timeout(writer.rank, timeout, place),
            Event::Progress(progress) => self.watchdogs.note_progress(writer.rank, progress),
            Event::Warning(text) => {
                self.conclusion.warning.get_or_insert(Warning { place, host: writer.host, text });
            }
        }
    }

    fn pair_lines(&mut self, entry: Entry) {
        let earlier = self.halves.remove(&entry.writer);
        match (earlier.as_ref().map(|it| &it.event), &entry.event) {
            (Some(Event::Failure(cause, ends)), Event::QueuePair(more))
            | (Some(Event::QueuePair(more)), Event::Failure(cause, ends)) => {
                let Ends { qpn, peer_qpn, peer_gid, .. } = *more;
                let ends = Ends {
                    qpn: ends.qpn.or(qpn),
                    peer_qpn,
                    peer_gid: ends.peer_gid.or(peer_gid),
                    ..ends.clone()
                };
                let place =
                    earlier.as_ref().filter(|it| matches!(it.event, Event::Failure(..))).unwrap_or(&entry);
                self.keep(Entry { event: Event::Failure(*cause, ends), ..place.clone() });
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

    fn keep(&mut self, Entry { place, writer, event }: Entry) {
        let Event::Failure(cause, ends) = event else { return };
        self.directory.note_ends(&writer, &ends);
        let (Failures(rows), count) = match cause.is_after_effect() {
            true => (&mut self.after_effects, &mut self.conclusion.after_effects),
            false => (&mut self.errors, &mut self.conclusion.errors),
        };
        *count += 1;
        let (key, order) = ((Writer { thread: None, ..writer }, cause, ends), rows.len());
        if order < MAX_ROWS || rows.contains_key(&key) {
            let (_, first) = rows.entry(key).or_insert_with(|| (order, place.clone()));
            if place.is_before(first) == Some(true) {
                *first = place;
            }
        } else {
            self.conclusion.overflowed |= !cause.is_after_effect();
        }
    }

    fn note_port(&mut self, host: Option<Name>, device: Option<Name>, is_up: bool, place: Place) {
        let Some(host) = host else { return };
        let (key, is_full) = ((host.clone(), device.clone()), self.ports.len() >= MAX_ROWS);
        match self.ports.get_mut(&key) {
            Some(port) if is_up => port.up_again = Some(place),
            // Each process of the host logs the same event.
            Some(PortDown { up_again: None, .. }) => {}
            _ if is_up || is_full => {}
            _ => drop(self.ports.insert(key, PortDown { host, device, down: place, up_again: None })),
        }
    }

    pub fn conclude(mut self) -> Conclusion {
        let mut halves = Vec::from_iter(std::mem::take(&mut self.halves).into_values());
        halves.sort_by_key(|entry| (entry.place.file.clone(), entry.place.line));
        halves.into_iter().for_each(|entry| self.keep(entry));
        self.conclusion.errors -= self.errors.drop_quotations(&mut self.directory);
        let all = self.errors.0.keys().chain(self.after_effects.0.keys());
        self.directory.finish(all.map(|(writer, _, ends)| (writer, ends)));

        let errors = self.errors.resolve(&self.directory);
        let ports_down = Vec::from_iter(self.ports.into_values());
        let (first, suspect) = suspect::find(&errors, &ports_down, &self.directory).unzip();
        let is_first_certain = first.is_some_and(|first| {
            errors.iter().all(|other| other.place.is_before(&first.place) == Some(false))
        });
        let hang = self.watchdogs.conclude(&self.directory);
        let hang_came_first = hang
            .as_ref()
            .is_some_and(|hang| errors.iter().all(|error| hang.place.is_before(&error.place) == Some(true)));
        let first =
            first.cloned().or_else(|| earliest(&self.after_effects.resolve(&self.directory)).cloned());
        let is_early =
            |place: &Place| first.as_ref().is_none_or(|it| it.place.is_before(place) != Some(true));
        let warning = self.conclusion.warning.filter(|warning| is_early(&warning.place));
        let suspect = suspect.flatten().filter(|_| !hang_came_first);
        Conclusion {
            first,
            is_first_certain,
            suspect,
            ports_down,
            hang,
            hang_came_first,
            warning,
            ..self.conclusion
        }
    }
}

impl Failures {
    /// PyTorch quotes NCCL's last error, with the rank but without the host. Returns how many there were.
    fn drop_quotations(&mut self, directory: &mut Directory) -> u64 {
        let text = |cause: &Cause, ends: &Ends| (*cause, Ends { qpn: None, ..ends.clone() });
        let mut originals: HashMap<_, Vec<Writer>> = HashMap::default();
        for (writer, cause, ends) in self.0.keys().filter(|(writer, ..)| writer.host.is_some()) {
            originals.entry(text(cause, ends)).or_default().push(writer.clone());
        }
        let before = self.0.len();
        self.0.retain(|(quoter, cause, ends), _| {
            let writers = originals.get(&text(cause, ends)).filter(|_| quoter.host.is_none());
            if let Some([writer]) = writers.map(Vec::as_slice) {
                directory.note_writer(&Writer { rank: quoter.rank, ..writer.clone() });
            }
            writers.is_none()
        });
        (before - self.0.len()) as u64
    }

    /// In the order that they were read.
    fn resolve(&self, directory: &Directory) -> Vec<Failure> {
        let mut rows = Vec::from_iter(&self.0);
        rows.sort_by_key(|(_, (order, _))| *order);
        let failure = |((writer, cause, ends), (_, place)): (&(Writer, Cause, Ends), &(usize, Place))| {
            let [reporter, peer] = directory.parties(writer, ends);
            Failure { cause: *cause, place: place.clone(), reporter, peer }
        };
        rows.into_iter().map(failure).collect()
    }
}

/// The order of lines is only partial, so this is a failure that no other is known to precede.
fn earliest<'a>(failures: impl IntoIterator<Item = &'a Failure>) -> Option<&'a Failure> {
    let earlier =
        |a: &'a Failure, b: &'a Failure| if b.place.is_before(&a.place) == Some(true) { b } else { a };
    failures.into_iter().reduce(earlier)
}
