//! A session over the evidence that collectors have stored: as it arrives, or of a span that is over.

mod reader;

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rocemon_engine::TICK;
use rocemon_engine::fleet::{Fleet, Settings};
use rocemon_engine::track::Memory;

use self::reader::Message;
use super::{Advance, AnalysisOptions, Session};
use crate::model::{Scope, Settled, Snapshot, Source};
use crate::names::WorkerRules;
use crate::privilege::{self, Capabilities};
use crate::store::{Location, Span};
use crate::wording;

/// Between two rounds.
const IDLE_WAIT: Duration = Duration::from_millis(200);

/// With no `span` it follows the store until it is stopped.
pub fn open_fleet(
    options: &AnalysisOptions,
    location: &Location,
    span: Option<Span>,
) -> Result<Box<dyn Session>> {
    let (names, salt) = (Box::new(options.workers.clone()), options.collector.as_str().into());
    Ok(Box::new(FleetSession {
        fleet: Fleet::new(Settings { names, wording: &wording::English, salt }),
        is_running: span.is_none(),
        messages: reader::start(location, span)?,
        store: location.to_string(),
        is_in_a_round: false,
        skipped: 0,
        failure: None,
    }))
}

struct FleetSession {
    fleet: Fleet,
    messages: Receiver<Message>,
    store: String,
    is_running: bool,
    is_in_a_round: bool,
    skipped: u64,
    /// Why the store cannot be read just now.
    failure: Option<String>,
}

impl FleetSession {
    fn take(&mut self, message: Message, advance: &mut Advance) -> Result<()> {
        self.is_in_a_round = !matches!(message, Message::EndOfRound { .. } | Message::Failed(_));
        match message {
            Message::Expected(collector, last_heard) => self.fleet.expect(&collector, last_heard),
            Message::Arrived(it) => self.fleet.note_arrival(&it.collector, it.until, it.stored),
            Message::Evidence { collector, evidence, is_late } => {
                self.fleet.add(&collector, *evidence, is_late)
            }
            Message::Incident(incident) => self.fleet.add_incident(*incident),
            Message::EndOfRound { end, is_last, skipped } => {
                self.fleet.end_round(end, is_last);
                self.skipped = skipped;
                advance
                    .notices
                    .extend(self.failure.take().map(|_| format!("the store {} is read again", self.store)));
            }
            Message::Failed(error) => {
                let failure = format!("cannot read the store {}: {error:#}", self.store);
                if !self.is_running {
                    bail!(failure);
                } else if self.failure.replace(failure.clone()).as_ref() != Some(&failure) {
                    advance.notices.push(failure);
                }
            }
        }
        Ok(())
    }
}

impl Session for FleetSession {
    fn advance(&mut self) -> Result<Advance> {
        let (mut advance, deadline) = (Advance::default(), Instant::now() + TICK);
        while let Some(left) = deadline.checked_duration_since(Instant::now()).filter(|_| !advance.ended) {
            match self.messages.recv_timeout(left) {
                Ok(message) => self.take(message, &mut advance)?,
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => advance.ended = true,
            }
        }
        advance.news = self.fleet.news();
        let events = advance.news.events.drain(..);
        advance.settled = events.map(|event| Settled::new(event.incident)).collect();
        match self.is_running {
            true if !self.is_in_a_round => advance.wait = IDLE_WAIT,
            true => {}
            // This makes a report that is cut short say so.
            false => advance.progress = Some((0, Some(0))),
        }
        Ok(advance)
    }

    fn finish(&mut self) -> Result<Advance> {
        Ok(Advance::default())
    }

    fn snapshot(&mut self, _: Scope) -> Snapshot {
        let notes = self.failure.iter().cloned().chain(wording::fleet::rows_skipped(self.skipped)).collect();
        let source = Source { store: Some(self.store.clone()), notes, ..Source::default() };
        let mut snapshot = self.fleet.snapshot(source, self.is_running.then(crate::clock::now));
        snapshot.monitor.store.skipped = self.skipped;
        snapshot
    }

    fn remember(&mut self, memory: Memory) {
        self.fleet.remember(memory, crate::clock::now());
    }

    fn is_live(&self) -> bool {
        self.is_running
    }

    fn capabilities(&self) -> Capabilities {
        privilege::NONE
    }

    fn set_workers(&mut self, rules: WorkerRules) {
        self.fleet.set_names(Box::new(rules));
    }
}
