//! Where the sockets of running processes are.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::Access;

/// Stands for the interface in the name of a live pipe's socket.
pub const PIPE: &str = "pipe";

/// In order of preference.
fn folders() -> Vec<PathBuf> {
    if let Some(chosen) = std::env::var_os("ROCEMON_SOCKET_DIR") {
        return vec![chosen.into()];
    }
    let session = std::env::var_os("XDG_RUNTIME_DIR").map(|folder| Path::new(&folder).join("rocemon"));
    let last_resort = format!("/tmp/rocemon-{}", rustix::process::geteuid().as_raw());
    [Some("/run/rocemon".into()), session, Some(last_resort.into())].into_iter().flatten().collect()
}

/// In /tmp, anyone could have made the folder first.
fn is_trusted(folder: &Path) -> bool {
    let is_ours = |owner| owner == 0 || owner == rustix::process::geteuid().as_raw();
    folder.parent() != Some(Path::new("/tmp"))
        || folder.symlink_metadata().is_ok_and(|found| is_ours(found.uid()))
}

fn sockets_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let sockets = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_socket()));
    sockets
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|end| end == "sock"))
        .collect()
}

/// A socket that a killed process left behind.
pub fn is_stale(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.file_type().is_socket())
        && UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}

/// `/run/rocemon/eth0-1234.sock` for root, and the like for others.
pub fn default_path(interface: &str) -> Result<PathBuf> {
    let is_usable = |folder: &PathBuf| {
        let _ = DirBuilder::new().mode(0o755).create(folder);
        is_trusted(folder) && rustix::fs::access(folder, Access::WRITE_OK).is_ok()
    };
    let folder = folders().into_iter().find(is_usable).context("there is no folder that it may be put in")?;
    for socket in sockets_in(&folder) {
        // A new socket also refuses connections, in the moment before its owner listens.
        let age = socket.metadata().ok().and_then(|found| found.modified().ok()?.elapsed().ok());
        if age.is_some_and(|age| age.as_secs() > 2) && is_stale(&socket) {
            let _ = fs::remove_file(socket);
        }
    }
    Ok(folder.join(format!("{}-{}.sock", interface.replace('/', "_"), std::process::id())))
}

/// The socket of the one `live` that is running, or of the one whose first interface is `interface`.
pub fn find(interface: Option<&str>) -> Result<PathBuf> {
    let is_named = |path: &Path, name| {
        path.file_stem()
            .and_then(|stem| stem.to_str()?.rsplit_once('-'))
            .is_some_and(|(named, _)| named == name)
    };
    let is_wanted = |path: &PathBuf| interface.is_none_or(|name| is_named(path, name)) && !is_stale(path);
    let folders = folders();
    let trusted = folders.iter().filter(|folder| is_trusted(folder));
    let mut found: Vec<_> = trusted.flat_map(|folder| sockets_in(folder)).filter(is_wanted).collect();
    // If both a `live` and a piped replay are running, the `live` is chosen.
    if found.iter().any(|path| !is_named(path, PIPE)) {
        found.retain(|path| !is_named(path, PIPE));
    }
    found.sort();
    let list = |paths: &[PathBuf]| {
        paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
    };
    match &found[..] {
        [only] => Ok(only.clone()),
        [] => bail!(
            "no running `rocemon live` was found in {}; if it is another user's, try sudo, and if it has a \
             socket elsewhere, name that with --socket",
            list(&folders)
        ),
        several => bail!("several are running; choose one with --socket: {}", list(several)),
    }
}
