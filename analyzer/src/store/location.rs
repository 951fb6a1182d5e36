//! Where a store is.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::unistd::{User, geteuid};

use super::clickhouse::Url;

const FILE_NAME: &str = "history.db";
/// The systemd unit's `StateDirectory=`.
const SERVICE_FOLDER: &str = "/var/lib/rocemon";

#[derive(Clone)]
pub enum Location {
    File(PathBuf),
    Server(Url),
}

impl Location {
    pub fn parse(text: OsString) -> Result<Self> {
        ensure!(!text.is_empty() && text != "-", "--store needs the name of a file");
        match text.to_string_lossy() {
            url if url.contains("://") => Url::parse(&url).map(Self::Server),
            _ => Ok(Self::File(PathBuf::from(&text))),
        }
    }

    /// Where `live` keeps its own.
    pub fn default_for_writing() -> Result<Self> {
        let folder = service_folder().or_else(user_folder);
        Ok(Self::File(
            folder.context("this user has no home folder; name a file with --store")?.join(FILE_NAME),
        ))
    }

    /// The user's or the service's, whichever was written last.
    pub fn default_for_reading() -> Result<Self> {
        let folders = service_folder().map_or_else(
            || Vec::from_iter(user_folder().into_iter().chain([SERVICE_FOLDER.into()])),
            |it| vec![it],
        );
        let written = |folder: &&PathBuf| {
            let files = [FILE_NAME.to_owned(), format!("{FILE_NAME}-wal")];
            files.iter().filter_map(|file| folder.join(file).metadata().ok()?.modified().ok()).max()
        };
        let latest = folders.iter().filter(|folder| written(folder).is_some()).max_by_key(written);
        let missing = || {
            let folders = crate::text::joined(" or ", folders.iter().map(|folder| folder.display()));
            format!(
                "no store was found in {folders}; if it is another user's, try sudo, or name it with --store"
            )
        };
        Ok(Self::File(latest.with_context(missing)?.join(FILE_NAME)))
    }

    pub fn path(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os(variable)?).next().filter(|folder| folder.is_absolute())
}

fn service_folder() -> Option<PathBuf> {
    folder_in("STATE_DIRECTORY")
}

/// `sudo -E` keeps the variables of whoever typed it, and root must not leave its files in their home.
fn user_folder() -> Option<PathBuf> {
    let is_own = |folder: &PathBuf| {
        let nearest = folder.ancestors().find_map(|it| it.metadata().ok());
        nearest.is_some_and(|found| found.uid() == geteuid().as_raw())
    };
    let home = || folder_in("HOME").filter(is_own).or_else(|| Some(User::from_uid(geteuid()).ok()??.dir));
    let state = folder_in("XDG_STATE_HOME").filter(is_own).or_else(|| Some(home()?.join(".local/state")));
    Some(state?.join("rocemon"))
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => std::path::absolute(path).as_ref().unwrap_or(path).display().fmt(f),
            Self::Server(url) => url.fmt(f),
        }
    }
}
