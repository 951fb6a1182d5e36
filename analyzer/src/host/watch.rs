//! Runs a session for `doctor` and `check`, which want only its final snapshot.

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Host;
use super::interrupt::{Interrupt, POLL};
use crate::model::{Scope, Snapshot, Totals};
use crate::runtime;
use crate::source::{
    self, Advance, AnalysisOptions, AttachMode, Driver, LiveOptions, ReplayOptions, Session,
};

const MAX_NOTICES: usize = 100;

pub struct Watch {
    driver: Driver,
    notices: Vec<String>,
    read_all: bool,
}

pub struct Watched {
    pub snapshot: Snapshot,
    pub notices: Vec<String>,
    /// Part of a capture could not be read.
    pub damaged: bool,
}

impl Watch {
    fn new(session: Box<dyn Session>) -> Self {
        Self { driver: Driver::new(session), notices: Vec::new(), read_all: false }
    }

    /// Reads captures to their end, or a pipe for `duration`.
    pub fn replay(
        analysis: &AnalysisOptions,
        files: Vec<PathBuf>,
        duration: Option<Duration>,
        interrupt: &Interrupt,
    ) -> Result<Watched> {
        let replay = ReplayOptions { files, ..Default::default() };
        let mut watch = Self::new(source::open_replay(analysis, &replay)?);
        watch.listen(duration, interrupt)?;
        if !watch.read_all {
            watch.notices.push("stopped before the end of the input; only what was read is judged".into());
        }
        watch.finish()
    }

    pub fn live(
        analysis: &AnalysisOptions,
        host: &Host,
        interfaces: &[String],
        mode: AttachMode,
    ) -> Result<Self> {
        let live = LiveOptions {
            interfaces: interfaces.to_vec(),
            mode,
            tree: host.tree.clone(),
            ..LiveOptions::default()
        };
        source::open_live(analysis, &live).map(Self::new)
    }

    /// Until the input ends, `duration` has passed, or the user interrupts.
    pub fn listen(&mut self, duration: Option<Duration>, interrupt: &Interrupt) -> Result<()> {
        let start = Instant::now();
        self.until(|| interrupt.raised() || duration.is_some_and(|duration| start.elapsed() >= duration))
    }

    /// Keeps analysing while `work` blocks on another thread.
    pub fn during<T: Send>(&mut self, work: impl FnOnce() -> T + Send) -> Result<T> {
        thread::scope(|scope| {
            let worker = scope.spawn(work);
            self.until(|| worker.is_finished())?;
            Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    pub fn totals(&mut self) -> Totals {
        self.driver.session.snapshot(Scope::SUMMARY).totals
    }

    pub fn finish(mut self) -> Result<Watched> {
        self.driver.finish(&mut |advance: Advance| self.notices.extend(advance.notices))?;
        let snapshot = self.driver.session.snapshot(Scope::FULL);
        Ok(Watched { snapshot, notices: self.notices, damaged: self.driver.damaged })
    }

    fn until(&mut self, done: impl Fn() -> bool) -> Result<()> {
        let mut note = |advance: Advance| {
            self.read_all = advance.ended;
            self.notices.extend(advance.notices);
            if self.notices.len() > MAX_NOTICES {
                self.notices.truncate(MAX_NOTICES);
                self.notices.push(format!("warnings after the first {MAX_NOTICES} are left out"));
            }
        };
        runtime::block_on(self.driver.run(&mut note, async {
            while !done() {
                tokio::time::sleep(POLL).await;
            }
            // The analysis takes in what happened up to the end at its next tick.
            tokio::time::sleep(POLL).await;
        }))
    }
}
