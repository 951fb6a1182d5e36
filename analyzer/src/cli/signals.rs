use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

/// `timeout` and `sudo` can deliver one signal twice, so a second one counts only after this long.
const ECHO: Duration = Duration::from_millis(300);

pub struct Signals {
    stop: Arc<AtomicBool>,
    hangup: Arc<AtomicBool>,
    first_stop: Option<Instant>,
    had_terminal: bool,
}

impl Signals {
    pub fn catch() -> Result<Self> {
        let (stop, hangup) = (Arc::default(), Arc::default());
        // Caught, a file size limit is a failed write like any other, and does not end the process.
        let ignored = Arc::default();
        for (signal, flag) in [(SIGINT, &stop), (SIGTERM, &stop), (SIGHUP, &hangup), (SIGXFSZ, &ignored)] {
            signal_hook::flag::register(signal, Arc::clone(flag))?;
        }
        Ok(Self { stop, hangup, first_stop: None, had_terminal: std::io::stdout().is_terminal() })
    }

    /// True once for each time that the user asks to stop. Closing the terminal is asking.
    pub fn take_stop(&mut self) -> bool {
        let lost_terminal = self.had_terminal && !std::io::stdout().is_terminal();
        self.had_terminal &= !lost_terminal;
        if !self.stop.swap(false, Ordering::Relaxed) && !lost_terminal {
            return false;
        }
        let is_echo = self.first_stop.is_some_and(|first| first.elapsed() < ECHO);
        self.first_stop.get_or_insert_with(Instant::now);
        !is_echo
    }

    /// Set by each SIGHUP, for whoever reloads to clear.
    pub fn hangup(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.hangup)
    }
}
