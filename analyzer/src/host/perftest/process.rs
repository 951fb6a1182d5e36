//! A child process, such as a perftest program, that is killed when dropped.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::host::interrupt::{Interrupt, POLL};

/// The results are at the end of the output, so only that is kept.
const MAX_OUTPUT_LEN: usize = 256 << 10;

pub struct Process {
    child: Child,
    status: Option<ExitStatus>,
    output: mpsc::Receiver<Vec<u8>>,
}

impl Process {
    pub fn start(program: impl ToString, arguments: &[String]) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let mut command = Command::new(program.to_string());
        command.args(arguments).env("LC_ALL", "C").process_group(0);
        let child = command.stdin(Stdio::null()).stderr(writer.try_clone()?).stdout(writer).spawn()?;
        let (sender, output) = mpsc::channel();
        thread::spawn(move || sender.send(tail(reader)));
        Ok(Self { child, status: None, output })
    }

    /// `None` while it runs.
    pub fn status(&mut self) -> Option<ExitStatus> {
        if self.status.is_none() {
            self.status = self.child.try_wait().ok()?;
            if self.status.is_some() {
                self.kill_group();
            }
        }
        self.status
    }

    pub fn wait_until(&mut self, deadline: Instant, interrupt: &Interrupt) -> Option<ExitStatus> {
        while self.status().is_none() && Instant::now() < deadline && !interrupt.raised() {
            thread::sleep(POLL);
        }
        self.status
    }

    /// Kills it if it is still running, and returns what it printed.
    pub fn output(mut self) -> String {
        self.end();
        let bytes = self.output.recv_timeout(Duration::from_secs(5)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn end(&mut self) {
        if self.status.is_none() {
            self.kill_group();
            // Bounded, because a process stuck in a NIC's driver survives even SIGKILL.
            self.wait_until(Instant::now() + Duration::from_secs(5), &Interrupt::default());
        }
    }

    /// Kills the whole group, as sites often wrap perftest in a script.
    fn kill_group(&self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

fn tail(mut pipe: impl Read) -> Vec<u8> {
    let mut kept = Vec::new();
    while pipe.by_ref().take(MAX_OUTPUT_LEN as u64).read_to_end(&mut kept).is_ok_and(|read| read > 0) {
        kept.drain(..kept.len().saturating_sub(MAX_OUTPUT_LEN));
    }
    kept
}

/// The errors that a failed program printed, without its banner. The two come in either order, as only stdout
/// is buffered.
pub fn error_text(output: &str) -> String {
    let is_banner = |line: &str| {
        line.is_empty()
            || line.starts_with(['-', '*', '#'])
            || line.ends_with(" Test")
            || [" : ", "address: LID", "GID: ", "inline feature"].iter().any(|mark| line.contains(mark))
    };
    let said: Vec<_> = (output.lines().map(str::trim).filter(|line| !is_banner(line)).take(4))
        .map(|line| line.chars().take(160).collect::<String>())
        .collect();
    if said.is_empty() { "it gave no reason".to_owned() } else { said.join("; ") }
}
