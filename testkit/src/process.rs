//! Running the real program.

use std::io::{BufRead, BufReader, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

/// Only a bound on hangs, generous enough for an emulated machine.
pub const TIMEOUT: Duration = Duration::from_secs(120);

/// The binary that `ROCEMON_BINARY` names, or else the one that cargo built for this test.
pub fn rocemon() -> Command {
    let path = ["ROCEMON_BINARY", "CARGO_BIN_EXE_rocemon"].into_iter().find_map(std::env::var_os);
    let mut command = Command::new(path.expect("run this through cargo, or set ROCEMON_BINARY"));
    own_state(&mut command);
    command
}

/// Gives the rocemon that a command starts a state folder of its own, which goes when the test ends. So it neither
/// writes to the real one nor takes up another run's diagnoses.
pub fn own_state(command: &mut Command) -> &mut Command {
    static RUNS: AtomicU64 = AtomicU64::new(0);
    thread_local! {
        static FOLDER: tempfile::TempDir = {
            let folder = tempfile::tempdir().unwrap();
            // Some tests run as other users.
            std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o1777)).unwrap();
            folder
        };
    }
    let run = RUNS.fetch_add(1, Ordering::Relaxed).to_string();
    command.env("STATE_DIRECTORY", FOLDER.with(|folder| folder.path().join(run)))
}

/// Runs a command that must succeed and print JSON.
pub fn json_of(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A rocemon in the background, killed when dropped.
pub struct Running {
    child: Child,
    stdout: std::fs::File,
    lines: mpsc::Receiver<String>,
    pub stderr: String,
}

pub struct Ended {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let stdout = tempfile::tempfile().unwrap();
        let mut child = command.stdout(stdout.try_clone().unwrap()).stderr(Stdio::piped()).spawn().unwrap();
        let (sender, lines) = mpsc::channel();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        std::thread::spawn(move || {
            stderr.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { child, stdout, lines, stderr: String::new() }
    }

    /// `rocemon live --format json` with further arguments, once it listens.
    pub fn live(arguments: &[&str]) -> Self {
        let mut running = Self::start(rocemon().args(["live", "--format", "json"]).args(arguments));
        running.wait_for("listening on");
        running
    }

    /// The next line of stderr that holds `text`.
    pub fn wait_for(&mut self, text: &str) -> String {
        loop {
            let Ok(line) = self.lines.recv_timeout(TIMEOUT) else {
                panic!("rocemon never said {text:?}; it said:\n{}", self.stderr)
            };
            self.stderr += &format!("{line}\n");
            if line.contains(text) {
                return line;
            }
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn end(self, signal: Signal) -> Ended {
        self.signal(signal);
        self.wait()
    }

    /// For a run that ends by itself. Fails if it does not.
    pub fn wait(mut self) -> Ended {
        eventually("rocemon ends", || self.child.try_wait().unwrap().is_some());
        let mut stdout = String::new();
        self.stdout.rewind().unwrap();
        self.stdout.read_to_string(&mut stdout).unwrap();
        let rest: String = self.lines.iter().map(|line| line + "\n").collect();
        Ended { status: self.child.wait().unwrap(), stdout, stderr: self.stderr.clone() + &rest }
    }

    /// Ends it with SIGINT and returns its JSON report.
    pub fn report(self) -> Value {
        let ended = self.end(Signal::SIGINT);
        assert!(ended.status.success(), "{}", ended.stderr);
        serde_json::from_str(&ended.stdout).unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
