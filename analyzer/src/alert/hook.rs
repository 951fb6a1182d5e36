//! `--on-alert`: one run of the user's command.

use std::fs::File;
use std::io::{self, PipeReader, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{MemfdFlags, Mode};
use rustix::process::{Gid, Pid, Signal, Uid, WaitOptions};

use super::account::Account;
use super::message::Alert;
use crate::privilege;

/// How much of what a hook prints is shown.
const MOST_OUTPUT: usize = 8192;

pub struct Hook {
    child: Child,
    /// Its stdout and stderr, until it closes them.
    pipe: Option<PipeReader>,
    output: Vec<u8>,
    started: Instant,
    timeout: Duration,
    killed: bool,
}

pub enum Outcome {
    Succeeded,
    Failed(ExitStatus),
    Killed { after: Duration },
}

impl Hook {
    pub fn start(
        command: &str,
        alert: &Alert,
        timeout: Duration,
        user: Option<&Account>,
    ) -> io::Result<Self> {
        // A file in memory rather than a pipe, so that a hook that never reads holds nothing up.
        let mut input = File::from(rustix::fs::memfd_create("alert", MemfdFlags::CLOEXEC)?);
        input.write_all(&[serde_json::to_vec(alert)?, b"\n".to_vec()].concat())?;
        input.rewind()?;
        let (pipe, output) = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        // Lets another user open it again as /dev/stderr.
        rustix::fs::fchmod(&output, Mode::from_raw_mode(0o622))?;

        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "--", command]).envs(alert.environment());
        shell.stdin(input).stdout(output.try_clone()?).stderr(output);
        if let Some(entry) = user.and_then(|user| user.entry.as_ref()) {
            shell.env("HOME", &entry.dir).env("USER", &entry.name).env("LOGNAME", &entry.name);
        }
        let ids = user.map(Ids::of);
        // SAFETY: between fork and exec this only makes system calls; it neither allocates nor takes locks.
        unsafe { shell.pre_exec(move || confine(ids.as_ref())) };
        let child = shell.spawn()?;
        Ok(Self {
            child,
            pipe: Some(pipe),
            output: Vec::new(),
            started: Instant::now(),
            timeout,
            killed: false,
        })
    }

    /// Takes its output, kills it if its time is up or `abandon` is set, and tells how it ended once it has.
    pub fn tend(&mut self, abandon: bool) -> Option<Outcome> {
        let status = self.child.try_wait().ok().flatten();
        self.read_output();
        match status {
            Some(_) if self.killed => {
                Some(Outcome::Killed { after: self.started.elapsed().min(self.timeout) })
            }
            Some(status) if status.success() => Some(Outcome::Succeeded),
            Some(status) => Some(Outcome::Failed(status)),
            None => {
                if abandon || self.started.elapsed() >= self.timeout {
                    self.killed = true;
                    let _ = rustix::process::kill_process_group(Pid::from_child(&self.child), Signal::KILL);
                }
                None
            }
        }
    }

    fn read_output(&mut self) {
        let Some(pipe) = &mut self.pipe else { return };
        let mut buffer = [0; 1 << 16];
        match pipe.read(&mut buffer) {
            Ok(0) => self.pipe = None,
            Ok(read) => self.output.extend(&buffer[..read.min(MOST_OUTPUT - self.output.len())]),
            Err(_) => {}
        }
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.output).into_owned()
    }
}

/// Sleeps until one of the hooks prints or ends, or for a moment.
pub fn wait_for_any(hooks: &[Hook]) {
    let open = hooks.iter().filter_map(|hook| hook.pipe.as_ref());
    let mut pipes: Vec<_> = open.map(|pipe| PollFd::new(pipe, PollFlags::IN)).collect();
    // A young hook that has closed its output is about to exit.
    let is_ending = |hook: &Hook| hook.pipe.is_none() && hook.started.elapsed() < Duration::from_millis(100);
    let tv_nsec = if hooks.iter().any(is_ending) { 200_000 } else { 10_000_000 };
    let _ = rustix::event::poll(&mut pipes, Some(&Timespec { tv_sec: 0, tv_nsec }));
}

/// As a container's first process, rocemon inherits what its hooks leave behind. Call with no hook running.
/// Returns whether some of those are still alive.
pub fn reap_orphans() -> bool {
    if !rustix::process::getpid().is_init() {
        return false;
    }
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some(_reaped)) => {}
            Ok(None) => return true,
            Err(_no_children) => return false,
        }
    }
}

struct Ids {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
}

impl Ids {
    fn of(user: &Account) -> Self {
        let groups = user.groups.iter().copied().map(Gid::from_raw).collect();
        Self { uid: Uid::from_raw(user.uid), gid: Gid::from_raw(user.gid), groups }
    }
}

/// Leaves the child with no terminal to garble, a process group to kill, and no capability.
fn confine(user: Option<&Ids>) -> io::Result<()> {
    rustix::process::setsid()?;
    if let Some(&Ids { uid, gid, ref groups }) = user {
        rustix::thread::set_thread_groups(groups)?;
        rustix::thread::set_thread_res_gid(gid, gid, gid)?;
        rustix::thread::set_thread_res_uid(uid, uid, uid)?;
    }
    privilege::keep_only(privilege::NONE)?;
    // Root would get every capability back from exec. Anyone else may still use sudo in a hook.
    if rustix::process::geteuid().is_root() || rustix::process::getuid().is_root() {
        rustix::thread::set_no_new_privs(true)?;
    }
    Ok(())
}
