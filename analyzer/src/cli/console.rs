//! Standard error for threads that must not wait: notices, the log and the progress bar. One thread writes
//! them all, so a pipe that nobody reads costs lines, never packets.

use std::io::{IsTerminal, StderrLock};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use log::{LevelFilter, Metadata, Record};
use tokio::sync::{mpsc, oneshot};

use super::output;
use crate::{privilege, runtime, text};

const MAX_WAITING: usize = 4096;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
/// A replay that is over sooner shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(300);

static QUEUE: OnceLock<mpsc::Sender<Message>> = OnceLock::new();
/// Lines that found the queue full since the last one that did not.
static DROPPED: AtomicU64 = AtomicU64::new(0);

enum Message {
    Line(String),
    /// Bytes read, and the total if it is known.
    Progress(u64, Option<u64>),
    NoProgress,
    Flush(oneshot::Sender<()>),
}

/// Starts the thread, unless it runs already.
pub fn start() -> Result<()> {
    let (sender, messages) = mpsc::channel(MAX_WAITING);
    if QUEUE.set(sender).is_ok() {
        privilege::spawn("stderr", privilege::NONE, move || write(messages))?;
    }
    Ok(())
}

fn send(message: Message) -> bool {
    QUEUE.get().is_some_and(|queue| queue.try_send(message).is_ok())
}

pub fn say(mut line: String) {
    let dropped = DROPPED.swap(0, Ordering::Relaxed);
    if dropped > 0 {
        line =
            format!("({} left out, as stderr was not being read)\n{line}", text::plural(dropped, "message"));
    }
    if !send(Message::Line(line)) {
        DROPPED.fetch_add(dropped + 1, Ordering::Relaxed);
    }
}

pub fn show_progress(read: u64, total: Option<u64>) {
    // Progress is sent often, and must not take the room of lines.
    if QUEUE.get().is_some_and(|queue| queue.capacity() == MAX_WAITING) {
        send(Message::Progress(read, total));
    }
}

pub fn hide_progress() {
    send(Message::NoProgress);
}

/// Keeps lines off the terminal while the screen has it. They wait in the queue until the lock is dropped.
pub fn hold() -> Option<StderrLock<'static>> {
    std::io::stderr().is_terminal().then(|| std::io::stderr().lock())
}

/// Waits until what has been said is written, but not for a reader that has stopped reading.
pub async fn flush() {
    let Some(queue) = QUEUE.get() else { return };
    let (done, written) = oneshot::channel();
    let flush = async { (queue.send(Message::Flush(done)).await, written.await) };
    runtime::within(FLUSH_TIMEOUT, flush).await;
}

fn write(mut messages: mpsc::Receiver<Message>) {
    let (started, mut bar) = (Instant::now(), None::<ProgressBar>);
    while let Some(message) = messages.blocking_recv() {
        match (message, &bar) {
            (Message::Line(line), Some(bar)) => bar.suspend(|| output::diagnose(&line)),
            (Message::Line(line), None) => output::diagnose(&line),
            (Message::Progress(..), _) if started.elapsed() < BAR_DELAY => {}
            (Message::Progress(read, total), _) => {
                bar.get_or_insert_with(|| new_bar(total)).set_position(read)
            }
            (Message::NoProgress, _) => bar.take().iter().for_each(ProgressBar::finish_and_clear),
            (Message::Flush(done), _) => drop(done.send(())),
        }
    }
}

/// It draws nothing unless stderr is a terminal.
fn new_bar(total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => {
            (ProgressBar::new(total), "[{wide_bar}] {percent}% of {decimal_total_bytes}, {eta} left")
        }
        None => (ProgressBar::no_length(), "{decimal_bytes} read in {elapsed}; Ctrl-C gives the report"),
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style.progress_chars("=> "))
}

/// Makes the `log` macros write here, from any thread. `verbosity` counts the `-v` flags.
pub fn start_log(verbosity: u8) -> Result<()> {
    let level = match verbosity {
        ..=1 => LevelFilter::Info,
        2 => LevelFilter::Debug,
        _ => LevelFilter::Trace,
    };
    // A program that calls `rocemon::run` may have a logger of its own.
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(level);
    }
    start()
}

struct Logger;

impl log::Log for Logger {
    /// Other libraries are left out: the HTTP client would log the webhook's URL, which is a secret.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        ["rocemon", "aya"].iter().any(|prefix| metadata.target().starts_with(prefix))
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let (time, message) = (crate::clock::now().time_of_day(), record.args().to_string());
            say(format!("{time} {:5} {}: {}", record.level(), record.target(), text::safe(&message)));
        }
    }

    fn flush(&self) {}
}
