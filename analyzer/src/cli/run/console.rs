//! Diagnostics, the line a second and the progress bar. A pipe that nobody reads costs lines, never packets.

use std::cell::Cell;
use std::io::Write;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use crate::cli::output;
use crate::{privilege, text};

pub const MOST_WAITING: usize = 4096;

/// A replay that is over sooner shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(300);

pub struct Console {
    diagnostics: Lane<Diagnostic>,
    status: Option<Lane<String>>,
    /// When the bar is next drawn, if there is one.
    next_progress: Option<Instant>,
    unsaid: Cell<u64>,
}

enum Diagnostic {
    Line(String),
    Progress(u64, Option<u64>),
    NoProgress,
}

/// A thread that writes to one stream.
struct Lane<T> {
    sender: SyncSender<T>,
    thread: JoinHandle<()>,
}

impl<T: Send + 'static> Lane<T> {
    fn start(
        name: &str,
        room: usize,
        write: impl FnOnce(mpsc::Receiver<T>) + Send + 'static,
    ) -> Result<Self> {
        let (sender, receiver) = mpsc::sync_channel(room);
        Ok(Self { sender, thread: privilege::spawn(name, privilege::NONE, move || write(receiver))? })
    }

    fn close(self, deadline: Instant) {
        drop(self.sender);
        while !self.thread.is_finished() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

impl Console {
    pub fn start(has_status_lines: bool, has_progress: bool) -> Result<Self> {
        Ok(Self {
            diagnostics: Lane::start("stderr", MOST_WAITING, write_diagnostics)?,
            status: has_status_lines.then(|| Lane::start("stdout", 16, write_status)).transpose()?,
            next_progress: has_progress.then(|| Instant::now() + BAR_DELAY),
            unsaid: Cell::new(0),
        })
    }

    pub fn say(&self, notice: String) {
        let unsaid = self.unsaid.take();
        let notice = match unsaid {
            0 => notice,
            _ => format!(
                "({} left out, as stderr was not being read)\n{notice}",
                text::plural(unsaid, "message")
            ),
        };
        if self.diagnostics.sender.try_send(Diagnostic::Line(notice)).is_err() {
            self.unsaid.set(unsaid + 1);
        }
    }

    pub fn has_status_lines(&self) -> bool {
        self.status.is_some()
    }

    pub fn has_lost_its_reader(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.thread.is_finished())
    }

    pub fn show_status(&self, line: impl FnOnce() -> String) {
        if let Some(status) = &self.status {
            let _ = status.sender.try_send(line());
        }
    }

    pub fn show_progress(&mut self, read: u64, total: Option<u64>) {
        if self.next_progress.is_some_and(|next| Instant::now() >= next) {
            self.next_progress = Some(Instant::now() + Duration::from_millis(100));
            let _ = self.diagnostics.sender.try_send(Diagnostic::Progress(read, total));
        }
    }

    pub fn hide_progress(&self) {
        let _ = self.diagnostics.sender.try_send(Diagnostic::NoProgress);
    }

    /// Lets what has been said come out before the report does.
    pub fn close(self) {
        let deadline = Instant::now() + Duration::from_secs(2);
        self.diagnostics.close(deadline);
        self.status.into_iter().for_each(|status| status.close(deadline));
    }
}

fn write_status(lines: mpsc::Receiver<String>) {
    for line in lines {
        let written = writeln!(anstream::stdout(), "{line}");
        if written.is_err_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
            return;
        }
    }
}

fn write_diagnostics(diagnostics: mpsc::Receiver<Diagnostic>) {
    let mut bar: Option<ProgressBar> = None;
    for diagnostic in diagnostics {
        match (diagnostic, &bar) {
            (Diagnostic::Line(line), Some(bar)) => bar.suspend(|| output::diagnose(&line)),
            (Diagnostic::Line(line), None) => output::diagnose(&line),
            (Diagnostic::Progress(read, total), _) => {
                bar.get_or_insert_with(|| new_bar(total)).set_position(read)
            }
            (Diagnostic::NoProgress, _) => bar.take().iter().for_each(ProgressBar::finish_and_clear),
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
