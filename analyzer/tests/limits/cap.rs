//! Runs the real program with no more memory and CPU time than a test allows it.

use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use rocemon_testkit::capture::paced;
use rocemon_testkit::process::{TIMEOUT, json_of, rocemon};
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::Value;

use crate::write;

#[derive(Clone, Copy)]
pub struct Cap {
    /// Heap and thread stacks, whether touched or not.
    memory_mib: u64,
    cpu_s: u64,
}

impl Cap {
    /// For input that must cost next to nothing, however large it is or claims to be.
    pub const SMALL: Self = Self::mib(40);

    /// The time only stops a runaway: a debug build needs a tenth of it for the largest case.
    pub const fn mib(memory_mib: u64) -> Self {
        Self { memory_mib, cpu_s: 120 }
    }

    pub const fn cpu_s(self, cpu_s: u64) -> Self {
        Self { cpu_s, ..self }
    }

    pub fn rocemon(self) -> Command {
        let limits =
            [(Resource::Data, self.memory_mib << 20), (Resource::Cpu, self.cpu_s), (Resource::Core, 0)];
        // With a hard limit above the soft one, time ends in SIGXCPU and not in an anonymous SIGKILL.
        let limit = |most| Rlimit { current: Some(most), maximum: Some(most + u64::from(most > 0)) };
        let apply = move || Ok(limits.into_iter().try_for_each(|(of, most)| setrlimit(of, limit(most)))?);
        let mut command = rocemon();
        // SAFETY: `apply` only makes system calls; it neither allocates nor locks.
        unsafe { command.pre_exec(apply) };
        command
    }

    pub fn replay(self, capture: &(impl AsRef<Path> + ?Sized)) -> Command {
        let mut command = self.rocemon();
        command.args(["replay", "--format", "json"]).arg(capture.as_ref());
        command
    }

    pub fn report(self, capture: impl AsRef<Path>) -> Value {
        json_of(&mut self.replay(capture.as_ref()))
    }
}

/// Asserts status 2 and the cause. Returns the report of what came before, or null if there is none.
#[track_caller]
pub fn assert_refused(command: &mut Command, cause: &str) -> Value {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && stderr.contains(cause), "{}: {stderr}", output.status);
    serde_json::from_slice(&output.stdout).unwrap_or_default()
}

#[test]
fn the_cap_on_memory_ends_a_run_that_needs_more() {
    let flows = paced((2..100_000).map(|qpn| write(qpn, 0)));
    let output = Cap::SMALL.replay(&flows).output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGABRT));
    assert!(String::from_utf8_lossy(&output.stderr).contains("memory allocation"));
}

#[test]
fn the_cap_on_time_ends_a_run_that_never_would() {
    let file = std::fs::read(paced(vec![vec![0; 60]; 1000])).unwrap();
    let (header, records) = file.split_at(24);
    let mut command = Cap::SMALL.cpu_s(1).replay("-");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    pipe.write_all(header).unwrap();
    let deadline = Instant::now() + TIMEOUT;
    while pipe.write_all(records).is_ok() && Instant::now() < deadline {}
    drop(pipe);
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGXCPU));
}
