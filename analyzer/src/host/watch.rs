//! Runs a session for `doctor` and `check`, which want only its final snapshot.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::model::{Scope, Snapshot, Totals};
use crate::source::{self, Advance, AnalysisOptions, LiveOptions, ReplayOptions, Session};

/// How often a wait looks at the clock and at [`Interrupt`].
pub const POLL: Duration = Duration::from_millis(20);

/// Whether the user asked rocemon to stop.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn on_signals() -> Result<Self> {
        let interrupt = Self::default();
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&interrupt.0))?;
        }
        Ok(interrupt)
    }

    pub fn raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

pub struct Watch {
    session: Box<dyn Session>,
    notices: Vec<String>,
    damaged: bool,
    ended: bool,
}

pub struct Watched {
    pub snapshot: Snapshot,
    pub notices: Vec<String>,
    /// Part of a capture could not be read.
    pub damaged: bool,
}

impl Watch {
    const MOST_NOTICES: usize = 100;

    fn new(session: Box<dyn Session>) -> Self {
        Self { session, notices: Vec::new(), damaged: false, ended: false }
    }

    /// Reads captures to their end, or a pipe for `duration`.
    pub fn replay(
        analysis: &AnalysisOptions,
        files: Vec<PathBuf>,
        duration: Option<Duration>,
        interrupt: &Interrupt,
    ) -> Result<Watched> {
        let mut watch =
            Self::new(source::open_replay(analysis, &ReplayOptions { files, ..Default::default() })?);
        watch.listen(duration, interrupt)?;
        if !watch.ended {
            watch
                .notices
                .push("stopped before the end of the input; only what was read is judged".to_owned());
        }
        watch.finish()
    }

    pub fn live(analysis: &AnalysisOptions, interfaces: &[String]) -> Result<Self> {
        let live = LiveOptions { interfaces: interfaces.to_vec(), ..LiveOptions::default() };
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
        self.session.snapshot(Scope::SUMMARY).totals
    }

    pub fn finish(mut self) -> Result<Watched> {
        let last = self.session.finish()?;
        self.note(last);
        Ok(Watched {
            snapshot: self.session.snapshot(Scope::FULL),
            notices: self.notices,
            damaged: self.damaged,
        })
    }

    fn until(&mut self, done: impl Fn() -> bool) -> Result<()> {
        loop {
            // Asked first, so that one more round takes in whatever happened up to the end.
            let last_round = done();
            let advance = self.session.advance()?;
            self.note(advance);
            if self.ended || last_round {
                return Ok(());
            }
        }
    }

    fn note(&mut self, advance: Advance) {
        self.notices.extend(advance.notices);
        self.notices.truncate(Self::MOST_NOTICES);
        self.damaged |= advance.damaged;
        self.ended |= advance.ended;
    }
}
