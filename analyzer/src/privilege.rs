//! Least privilege. Linux keeps capabilities per thread, so each thread gives up all that its own job can spare.

use std::io;
use std::path::Path;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use rustix::fs::Access;
pub use rustix::thread::CapabilitySet as Capabilities;
use rustix::thread::{CapabilitySets, capabilities, set_capabilities};

pub const NONE: Capabilities = Capabilities::empty();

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
    if with_only(NONE, shut_out).unwrap_or(true) { Capabilities::DAC_OVERRIDE } else { NONE }
}

pub fn held() -> Capabilities {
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
    with_only(wanted, || thread::Builder::new().name(name.to_owned()).spawn(work))?
        .with_context(|| format!("cannot start the {name} thread"))
}

/// Does `work` with no more than `wanted`, which is also all that the threads it starts will have.
fn with_only<T: Send>(wanted: Capabilities, work: impl FnOnce() -> T + Send) -> Result<T> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().spawn_scoped(scope, || keep_only(wanted).map(|()| work()));
        let result = worker.context("cannot start a thread")?.join();
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).context("cannot give up capabilities")
    })
}
