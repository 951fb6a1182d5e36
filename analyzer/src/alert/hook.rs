//! `--on-alert` and `--on-diagnosis`: one run of the user's command.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::process::ExitStatus;

use rustix::fs::{MemfdFlags, Mode};
use rustix::process::{Pid, Signal, WaitOptions};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::hook_user::HookUser;
use crate::privilege;

/// How much of what a hook prints is shown.
const MAX_OUTPUT: usize = 8192;

/// What a hook is told.
pub struct Input {
    pub json: serde_json::Result<Vec<u8>>,
    pub environment: Vec<(&'static str, String)>,
}

/// Runs the hook until it exits, or kills it and its children at `deadline`. Returns its exit status unless it
/// was killed, and what it printed.
pub async fn run(
    command: &str,
    input: Input,
    user: Option<&HookUser>,
    deadline: impl Future,
) -> io::Result<(Option<ExitStatus>, String)> {
    let (mut child, mut pipe) = start(command, input, user)?;
    let mut output = Vec::with_capacity(2 * MAX_OUTPUT);
    // What it left running in the background may hold the pipe open, so the end of the pipe is not waited for.
    let read = async {
        while let Ok(1..) = pipe.read_buf(&mut output).await {
            output.truncate(MAX_OUTPUT);
        }
        std::future::pending().await
    };
    let status = tokio::select! {
        biased;
        status = child.wait() => Some(status?),
        _ = deadline => None,
        never = read => never,
    };
    if let Some(group) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
        let _ = rustix::process::kill_process_group(group, Signal::KILL);
        child.wait().await?;
    }
    let _ = rustix::io::read(&pipe, rustix::buffer::spare_capacity(&mut output));
    output.truncate(MAX_OUTPUT);
    Ok((status, String::from_utf8_lossy(&output).into_owned()))
}

/// Returns the child, and a pipe that carries both its stdout and its stderr.
fn start(
    command: &str,
    Input { json, environment }: Input,
    user: Option<&HookUser>,
) -> io::Result<(Child, pipe::Receiver)> {
    // A file in memory rather than a pipe, so that a hook that never reads holds nothing up.
    let mut input = File::from(rustix::fs::memfd_create("alert", MemfdFlags::CLOEXEC)?);
    input.write_all(&[json?, b"\n".to_vec()].concat())?;
    input.rewind()?;
    let (output, pipe) = pipe::pipe()?;
    let output = output.into_blocking_fd()?;
    // Lets another user open it again as /dev/stderr.
    rustix::fs::fchmod(&output, Mode::from_raw_mode(0o622))?;

    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "--", command]).envs(environment).env_remove(crate::store::PASSWORD_VARIABLE);
    shell.stdin(input).stdout(output.try_clone()?).stderr(output);
    if let Some(entry) = user.and_then(|user| user.entry.as_ref()) {
        shell.env("HOME", &entry.dir).env("USER", &entry.name).env("LOGNAME", &entry.name);
    }
    let user = user.cloned();
    // SAFETY: between fork and exec this only makes system calls; it neither allocates nor takes locks.
    unsafe { shell.pre_exec(move || confine(user.as_ref())) };
    Ok((shell.spawn()?, pipe))
}

/// Leaves the child with no terminal, a process group of its own, and no capability.
fn confine(user: Option<&HookUser>) -> io::Result<()> {
    rustix::process::setsid()?;
    if let Some(&HookUser { uid, gid, ref groups, .. }) = user {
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
