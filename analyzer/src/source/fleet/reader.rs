//! Reads a fleet's store round by round. It has a thread of its own, so that a slow store holds up no screen or alert.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use rocemon_engine::evidence::{Evidence, INTERVAL, RECENT};
use rocemon_engine::fleet::FORGOTTEN_AFTER;

use crate::model::{Incident, Name, Timestamp};
use crate::store::{Access, Arrival, Batch, Location, Span, Store};
use crate::{clock, privilege};

/// How long after an interval's end its round waits for the collectors to store it.
const GRACE: Duration = Duration::from_secs(4);
/// Evidence that comes later than this is only in the report of its span.
const MAX_LATENESS: Duration = Duration::from_secs(300);
/// A span is listed in parts of this length.
const PAGE: Duration = Duration::from_secs(3600);
const WAITING_MESSAGES: usize = 4;

pub enum Message {
    Expected(Name, Timestamp),
    Arrived(Arrival),
    Evidence {
        collector: Name,
        evidence: Box<Evidence>,
        is_late: bool,
    },
    Incident(Box<Incident>),
    /// `skipped` counts the rows so far that made no sense.
    EndOfRound {
        end: Timestamp,
        is_last: bool,
        skipped: u64,
    },
    Failed(anyhow::Error),
}

pub fn start(location: &Location, span: Option<Span>) -> Result<Receiver<Message>> {
    let store = Store::open(location, if span.is_some() { Access::Read } else { Access::Write })?;
    let (sender, messages) = mpsc::sync_channel(WAITING_MESSAGES);
    let mut reader = Reader { store, sender };
    privilege::spawn("fleet", privilege::to_reach(&[], location.path().as_slice()), move || match span {
        Some(span) => drop(reader.report(&span).or_else(|error| reader.send(Message::Failed(error)))),
        None => reader.follow(),
    })?;
    Ok(messages)
}

struct Reader {
    store: Store,
    sender: SyncSender<Message>,
}

/// How far a running fleet has come.
struct Position {
    /// Nothing before this is read.
    first: Timestamp,
    next_round: Timestamp,
    read: BTreeSet<Batch>,
    /// How far back the store is searched for collectors.
    roll_call: Duration,
    /// When the latest incident was stored.
    incidents: Timestamp,
}

impl Reader {
    fn send(&self, message: Message) -> Result<()> {
        self.sender.send(message).map_err(|_| anyhow!("the run has ended"))
    }

    fn send_batch(&mut self, batch: &Batch, is_late: bool) -> Result<()> {
        let Some(evidence) = self.store.evidence(batch)?.map(Box::new) else { return Ok(()) };
        self.send(Message::Evidence { collector: batch.collector.clone(), evidence, is_late })
    }

    /// Returns when the latest of them was stored.
    fn send_incidents(&mut self, span: &Span, stored_since: Timestamp) -> Result<Timestamp> {
        let (incidents, latest) = self.store.faults(span, stored_since)?;
        incidents.into_iter().try_for_each(|incident| self.send(Message::Incident(Box::new(incident))))?;
        Ok(latest)
    }

    fn end_round(&self, round: Timestamp, is_last: bool) -> Result<()> {
        self.send(Message::EndOfRound { end: round.plus(INTERVAL), is_last, skipped: self.store.skipped })
    }

    fn report(&mut self, span: &Span) -> Result<()> {
        let span = span.start().floor(INTERVAL)..=*span.end();
        let extent = self.store.extent(&span)?;
        ensure!(!extent.is_empty(), "it has no evidence of that time; evidence is kept for a day");
        let (mut from, last) = extent.into_inner();
        for it in
            self.store.arrivals(&(from.minus(FORGOTTEN_AFTER)..=Timestamp(from.0.saturating_sub(1))), None)?
        {
            self.send(Message::Expected(it.collector, it.until))?;
        }
        while from <= last {
            let until = from.plus(PAGE).min(last);
            for batches in self.store.batches(&(from..=until))?.chunk_by(|a, b| a.time == b.time) {
                let round = batches[0].time;
                batches.iter().try_for_each(|batch| self.send_batch(batch, false))?;
                self.send_incidents(&(from..=round.plus(INTERVAL)), Timestamp(0))?;
                self.end_round(round, round == last)?;
                from = round.plus(INTERVAL);
            }
            let rest = self.store.extent(&(Timestamp(until.0 + 1)..=last))?;
            from = *rest.start();
        }
        Ok(())
    }

    /// It ends with its session.
    fn follow(&mut self) {
        // The rounds before show at once who is there. No diagnosis resolves within so few, so none opens again.
        let first = clock::now().minus(RECENT / 2).floor(INTERVAL);
        let (read, incidents) = Default::default();
        let mut position = Position { first, next_round: first, read, roll_call: FORGOTTEN_AFTER, incidents };
        loop {
            if self.catch_up(&mut position).or_else(|error| self.send(Message::Failed(error))).is_err() {
                return;
            }
            let now = clock::now();
            std::thread::sleep(now.minus(GRACE).floor(INTERVAL).plus(INTERVAL + GRACE).since(now));
        }
    }

    fn catch_up(&mut self, position: &mut Position) -> Result<()> {
        let now = clock::now();
        let (oldest, due) =
            (now.minus(MAX_LATENESS).floor(INTERVAL), now.minus(INTERVAL + GRACE).floor(INTERVAL));
        // A capture of another day that someone replays into the store is no collector.
        let about_now = now.minus(FORGOTTEN_AFTER)..=now.plus(FORGOTTEN_AFTER);
        let arrivals = self.store.arrivals(&about_now, Some(now.minus(position.roll_call)))?;
        arrivals.into_iter().try_for_each(|it| self.send(Message::Arrived(it)))?;
        position.roll_call = RECENT;

        // This host's clock may have been stepped, either way.
        position.first = position.first.max(oldest).min(due);
        position.next_round = position.next_round.clamp(position.first, due.plus(INTERVAL));
        position.read.retain(|batch| batch.time >= position.first);
        let mut batches = self.store.batches(&(position.first..=due))?.into_iter().peekable();
        while position.next_round <= due {
            let round = position.next_round;
            while let Some(batch) = batches.next_if(|batch| batch.time <= round) {
                if !position.read.contains(&batch) {
                    self.send_batch(&batch, batch.time < round)?;
                    position.read.insert(batch);
                }
            }
            if round == due {
                let latest = self.send_incidents(&(position.first..=now), position.incidents.minus(GRACE))?;
                position.incidents = position.incidents.max(latest.min(now));
            }
            self.end_round(round, false)?;
            position.next_round = round.plus(INTERVAL);
        }
        Ok(())
    }
}
