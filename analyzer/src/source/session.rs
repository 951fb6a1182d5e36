//! What every source implements, and the one loop that runs a source.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use log::{debug, info};
use rocemon_engine::collect::Event;
use rocemon_engine::track::Memory;
use rocemon_engine::{Engine, News};

use crate::model::{PlaybackCommand, Scope, Settled, Snapshot};
use crate::names::WorkerRules;
use crate::privilege::Capabilities;

/// A running analysis of one source. A [`Driver`] runs it, on the thread that opened it.
pub trait Session {
    /// Works for about 20 ms at most.
    fn advance(&mut self) -> Result<Advance>;

    /// The user wants to stop. Returns true if the source should be run on until it ends, which will be soon.
    fn wind_down(&mut self) -> bool {
        false
    }

    /// Settles whatever is still open; a live session stops listening first. Snapshots are final afterwards.
    fn finish(&mut self) -> Result<Advance>;

    /// Scans the flow table, so a few times a second is plenty.
    fn snapshot(&mut self, scope: Scope) -> Snapshot;

    /// Whether the traffic is happening now, so that the source cannot wait for slow outputs.
    fn is_live(&self) -> bool;

    /// What its thread still needs once it is open.
    fn capabilities(&self) -> Capabilities;

    /// Names flows by new rules from now on. What is counted so far stays with the old names.
    fn set_workers(&mut self, rules: WorkerRules);

    /// Goes on with the diagnoses of an earlier run. A recording tells its own story.
    fn remember(&mut self, _memory: Memory) {}

    fn control_playback(&mut self, _command: PlaybackCommand) {}
}

/// What one step of a session found.
#[derive(Default)]
pub struct Advance {
    pub settled: Vec<Settled>,
    /// All else that the engine has to tell. Its events have become `settled`.
    pub news: News,
    /// Diagnostics for the user: an interface went down, a file is truncated.
    pub notices: Vec<String>,
    /// Bytes of input read so far and, unless it is a pipe, in all.
    pub progress: Option<(u64, Option<u64>)>,
    /// How long to wait before the next step.
    pub wait: Duration,
    /// The input is exhausted.
    pub ended: bool,
    /// Some input was damaged or unreadable. The report stands, and the exit status is 2.
    pub damaged: bool,
}

impl Advance {
    /// `port` is RoCE's, for the frames of recordings.
    pub fn of(engine: &mut Engine, port: u16) -> Self {
        let mut news = engine.news();
        let settled = |Event { incident, diagnosis, recording }| {
            let mut headers = super::recording::frames(recording, port);
            headers.iter_mut().for_each(|frame| frame.time = engine.collector.capture_time(frame.time));
            Settled { incident, diagnosis, headers }
        };
        Self { settled: news.events.drain(..).map(settled).collect(), news, ..Self::default() }
    }
}

/// Takes what a session finds. A closure will do.
pub trait Consumer {
    fn consume(&mut self, advance: Advance, session: &dyn Session);

    /// Spends the time between two steps, which lasts at least until `wait` is over.
    async fn idle(&mut self, _session: &mut dyn Session, wait: impl Future<Output = ()>) {
        wait.await;
    }
}

impl<F: FnMut(Advance)> Consumer for F {
    fn consume(&mut self, advance: Advance, _: &dyn Session) {
        self(advance);
    }
}

pub struct Driver {
    pub session: Box<dyn Session>,
    /// The input ended before the run was stopped.
    pub ended: bool,
    /// Some input was damaged or unreadable.
    pub damaged: bool,
    /// It was stopped before the end of its files. Never true of a pipe, whose length is unknown.
    pub left_files_unread: bool,
}

impl Driver {
    pub fn new(session: Box<dyn Session>) -> Self {
        Self { session, ended: false, damaged: false, left_files_unread: false }
    }

    /// The session loop. Runs until the input ends, or for one more step after `stop`. May be called again.
    pub async fn run(&mut self, consumer: &mut impl Consumer, stop: impl Future<Output = ()>) -> Result<()> {
        let (mut stop, mut is_stopped, mut is_winding_down) = (pin!(stop), false, false);
        loop {
            let advance = self.session.advance()?;
            let Advance { wait, ended, progress, .. } = advance;
            self.left_files_unread = !ended && matches!(progress, Some((_, Some(_))));
            self.pass_on(advance, consumer);
            if is_stopped && (ended || !is_winding_down) {
                return Ok(());
            }
            // `stop` is checked after the last step too: Ctrl-C also ends the program that feeds a pipe.
            tokio::select! {
                biased;
                () = &mut stop, if !is_stopped => (is_stopped, is_winding_down) = (true, self.session.wind_down()),
                () = consumer.idle(&mut *self.session, pause(wait)) => self.ended = ended,
            }
            if ended {
                return Ok(());
            }
        }
    }

    /// Settles whatever is still open.
    pub fn finish(&mut self, consumer: &mut impl Consumer) -> Result<()> {
        info!("{}; settling what is still open", if self.ended { "the input ended" } else { "stopped" });
        let last = self.session.finish()?;
        self.pass_on(last, consumer);
        Ok(())
    }

    fn pass_on(&mut self, advance: Advance, consumer: &mut impl Consumer) {
        for Settled { incident, .. } in &advance.settled {
            debug!("incident {}, {} from {} to {}", incident.id, incident.kind, incident.src, incident.dst);
        }
        self.damaged |= advance.damaged;
        consumer.consume(advance, &*self.session);
    }
}

/// Runs a session until its input ends. Returns the final snapshot, and whether some input was damaged.
pub fn run_to_end(session: Box<dyn Session>, mut consume: impl FnMut(Advance)) -> Result<(Snapshot, bool)> {
    let mut driver = Driver::new(session);
    crate::runtime::block_on(driver.run(&mut consume, std::future::pending()))?;
    driver.finish(&mut consume)?;
    Ok((driver.session.snapshot(Scope::FULL), driver.damaged))
}

/// A sleep takes at least a millisecond, which a replay cannot spare. A yield still lets signals through.
async fn pause(wait: Duration) {
    if wait.is_zero() { tokio::task::yield_now().await } else { tokio::time::sleep(wait).await }
}
