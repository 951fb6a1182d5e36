//! Least privilege. Linux keeps capabilities per thread, so each thread gives up all that its own job can spare.

use std::io;
use std::path::Path;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, ensure};
use nix::unistd::{Uid, User};
use rustix::fs::Access;
pub use rustix::thread::CapabilitySet as Capabilities;
use rustix::thread::{CapabilitySets, capabilities, set_capabilities};

pub const NONE: Capabilities = Capabilities::empty();

/// Starting a hook as another user, and stopping it.
pub const SWITCH_USER: Capabilities =
    Capabilities::SETUID.union(Capabilities::SETGID).union(Capabilities::KILL);

/// What attaching to an interface that came back takes.
pub fn to_reattach() -> Capabilities {
    // Before Linux 5.8 there is no CAP_BPF, and CAP_SYS_ADMIN stands for it and CAP_PERFMON.
    let modern = Capabilities::BPF | Capabilities::PERFMON;
    let load = if held().contains(modern) { modern } else { Capabilities::SYS_ADMIN };
    load | Capabilities::NET_ADMIN | Capabilities::NET_RAW
}

/// What it takes to open these paths again later. That is nothing, except that root without capabilities is
/// shut out of other people's folders, such as the home of whoever typed `sudo`.
pub fn to_reach(read: &[&Path], write: &[&Path]) -> Capabilities {
    let denied = |path: &Path, access| rustix::fs::access(path, access) == Err(rustix::io::Errno::ACCESS);
    let unwritable = |path: &&Path| {
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let folder = if path.is_dir() { path } else { parent.unwrap_or(Path::new(".")) };
        denied(path, Access::WRITE_OK) || denied(folder, Access::WRITE_OK | Access::EXEC_OK)
    };
    let shut_out = || read.iter().any(|path| denied(path, Access::READ_OK)) || write.iter().any(unwritable);
    if borrowing(NONE, shut_out).unwrap_or(true) { Capabilities::DAC_OVERRIDE } else { NONE }
}

fn held() -> Capabilities {
    capabilities(None).map_or(NONE, |sets| sets.effective)
}

/// Gives up this thread's other capabilities for good, and with them all that a child could inherit.
pub fn keep_only(wanted: Capabilities) -> io::Result<()> {
    let sets = capabilities(None)?;
    if (sets.permitted | sets.inheritable).is_empty() {
        return Ok(());
    }
    let (effective, permitted) = (sets.effective & wanted, sets.permitted & wanted);
    Ok(set_capabilities(None, CapabilitySets { effective, permitted, inheritable: NONE })?)
}

/// Starts a thread, and returns once it holds no more than `wanted`.
pub fn spawn<T: Send + 'static>(
    name: &str,
    wanted: Capabilities,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    borrowing(wanted, || thread::Builder::new().name(name.to_owned()).spawn(work))?
        .with_context(|| format!("cannot start the {name} thread"))
}

/// Does `work` with no more than `wanted`, which is also all that the threads it starts will have.
pub fn borrowing<T: Send>(wanted: Capabilities, work: impl FnOnce() -> T + Send) -> Result<T> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().spawn_scoped(scope, || keep_only(wanted).map(|()| work()));
        let result = worker.context("cannot start a thread")?.join();
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).context("cannot give up capabilities")
    })
}

/// Another user than this process's, whom hooks run as.
#[derive(Clone, Debug)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    /// Its entry in the user database; a bare number has none.
    pub entry: Option<User>,
}

impl Account {
    /// The user named, or else whoever typed `sudo`. `None` if that is who this process is already.
    pub fn for_hooks(named: Option<&str>) -> Result<Option<Self>> {
        let from_sudo = |variable| std::env::var(variable).ok().filter(|_| Uid::effective().is_root());
        let Some(name) = named.map(str::to_owned).or_else(|| from_sudo("SUDO_UID")) else { return Ok(None) };
        let account = match name.parse::<u32>() {
            Ok(uid) => User::from_uid(uid.into()).ok().flatten().map(Self::of).unwrap_or_else(|| {
                let gid = from_sudo("SUDO_GID").filter(|_| named.is_none()).and_then(|gid| gid.parse().ok());
                Self { uid, gid: gid.unwrap_or(uid), groups: Vec::new(), entry: None }
            }),
            Err(_) => Self::of(
                User::from_name(&name)
                    .ok()
                    .flatten()
                    .with_context(|| format!("there is no user {name:?}"))?,
            ),
        };
        if account.uid == Uid::effective().as_raw() {
            return Ok(None);
        }
        ensure!(
            held().contains(SWITCH_USER),
            "running hooks as user {name} takes CAP_SETUID, CAP_SETGID and CAP_KILL; \
             start rocemon with them, or name its own user with --hook-user"
        );
        Ok(Some(account))
    }

    fn of(user: User) -> Self {
        let name = std::ffi::CString::new(user.name.as_str()).unwrap_or_default();
        let groups = nix::unistd::getgrouplist(&name, user.gid).unwrap_or_default();
        let groups = groups.into_iter().map(u32::from).collect();
        Self { uid: user.uid.into(), gid: user.gid.into(), groups, entry: Some(user) }
    }
}
