//! Plays the job's frames in real time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::job::Job;
use crate::model::Timestamp;
use crate::privilege;

/// A sleep shorter than this would overshoot by more than it waits.
const MIN_SLEEP: Duration = Duration::from_micros(100);
/// Further behind than this (after a suspend, say), the job resumes rather than races to catch up.
const MAX_LAG: Duration = Duration::from_secs(1);

pub struct Player {
    winding_down: Arc<AtomicBool>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Player {
    pub fn start(mut send: impl FnMut(Timestamp, &[u8]) -> Result<()> + Send + 'static) -> Result<Self> {
        let winding_down = Arc::new(AtomicBool::new(false));
        let asked_to_end = Arc::clone(&winding_down);
        let thread = privilege::spawn("demo-job", privilege::NONE, move || {
            let (mut job, clock, started) = (Job::new(), Instant::now(), crate::clock::now());
            let mut skipped = Duration::ZERO;
            while let Some((at, frame)) = job.next() {
                let (due, now) = (at + skipped, clock.elapsed());
                if due > now + MIN_SLEEP {
                    thread::sleep(due - now);
                } else if now > due + MAX_LAG {
                    skipped += now - due;
                }
                send(started.plus(at + skipped), &frame)?;
                if asked_to_end.load(Ordering::Relaxed) {
                    job.wind_down();
                }
            }
            Ok(())
        })?;
        Ok(Self { winding_down, thread: Some(thread) })
    }

    /// Starts no more transfers.
    pub fn wind_down(&self) {
        self.winding_down.store(true, Ordering::Relaxed);
    }

    /// Whether every frame has been sent. Fails if they can no longer be.
    pub fn has_ended(&mut self) -> Result<bool> {
        if let Some(thread) = self.thread.take_if(|thread| thread.is_finished()) {
            let sent = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            sent.context("cannot send the demo's traffic")?;
        }
        Ok(self.thread.is_none())
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        self.wind_down();
    }
}
