use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::runtime::or_never;

/// `timeout` and `sudo` can deliver one signal twice, so a second one counts only after this long.
const DEBOUNCE: Duration = Duration::from_millis(300);

/// Only a terminal's foreground processes get a signal when it closes, so it is checked this often.
const TERMINAL_CHECK: Duration = Duration::from_millis(200);

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    first_stop: Option<Instant>,
    has_terminal: bool,
}

impl Signals {
    pub fn catch() -> Result<Self> {
        // A handler stays installed when its listener is dropped. So SIGHUP no longer ends the process, and a
        // file size limit is a failed write like any other.
        for ignored in [libc::SIGHUP, libc::SIGXFSZ] {
            drop(signal(ignored.into())?);
        }
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            first_stop: None,
            has_terminal: std::io::stdout().is_terminal(),
        })
    }

    /// Returns when the user next asks to stop, by a signal or by closing the terminal.
    pub async fn stop(&mut self) {
        loop {
            tokio::select! {
                _ = self.interrupt.recv() => log::info!("got SIGINT"),
                _ = self.terminate.recv() => log::info!("got SIGTERM"),
                () = or_never(self.has_terminal.then(terminal_closes)) => self.has_terminal = false,
            }
            let is_repeat = self.first_stop.is_some_and(|first| first.elapsed() < DEBOUNCE);
            self.first_stop.get_or_insert_with(Instant::now);
            if !is_repeat {
                return;
            }
        }
    }
}

async fn terminal_closes() {
    while std::io::stdout().is_terminal() {
        tokio::time::sleep(TERMINAL_CHECK).await;
    }
}
