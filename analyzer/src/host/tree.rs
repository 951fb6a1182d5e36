//! A host's files: the real ones under `/`, or a saved copy.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use crate::text::saved;

/// A sysfs attribute is at most a page.
const MAX_ATTRIBUTE_LEN: u64 = 64 << 10;

#[derive(Clone, Debug)]
pub struct Tree(PathBuf);

impl Default for Tree {
    fn default() -> Self {
        Self::this_host()
    }
}

impl Tree {
    pub fn this_host() -> Self {
        Self("/".into())
    }

    pub fn saved(root: &Path) -> Result<Self> {
        let real = root.canonicalize().with_context(|| format!("cannot read --root {}", root.display()))?;
        if real == Path::new("/") {
            return Ok(Self::this_host());
        }
        ensure!(
            ["sys", "var", "proc"].iter().any(|top| root.join(top).is_dir()),
            "{} is not a copy of a host's files: give --root the directory that holds sys/class",
            root.display()
        );
        Ok(Self(root.to_owned()))
    }

    pub fn is_this_host(&self) -> bool {
        self.0 == Path::new("/")
    }

    pub(super) fn at(&self, path: &str) -> Node {
        Node(self.0.join(path))
    }
}

/// A file or directory that may not be there.
#[derive(Clone, Debug, Default)]
pub(super) struct Node(PathBuf);

impl Node {
    pub fn at(&self, path: &str) -> Self {
        Self(self.0.join(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn exists(&self) -> bool {
        self.0.symlink_metadata().is_ok()
    }

    /// Refuses anything but a regular file, since a pipe or a device in a saved copy could block for ever.
    pub fn bytes(&self, max_len: u64) -> io::Result<Vec<u8>> {
        if !self.0.metadata()?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let mut bytes = Vec::new();
        File::open(&self.0)?.take(max_len + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > max_len {
            return Err(io::Error::other(format!("larger than the limit of {} KiB", max_len >> 10)));
        }
        Ok(bytes)
    }

    pub fn document(&self, max_len: u64) -> Result<String> {
        saved::decode(&self.bytes(max_len)?)
    }

    fn attribute(&self) -> Result<String> {
        let text = self.document(MAX_ATTRIBUTE_LEN)?;
        ensure!(!text.trim().is_empty(), "it is empty");
        Ok(text.trim().to_owned())
    }

    /// An attribute that is often absent, or fails to read by design.
    pub fn text(&self) -> Option<String> {
        self.attribute().ok()
    }

    pub fn value<T: FromStr>(&self) -> Option<T> {
        self.text()?.parse().ok()
    }

    /// As [`Node::value`] with fewer system calls, for a counter that is read every second.
    pub fn number(&self) -> Option<u64> {
        let mut file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&self.0).ok()?;
        let mut buffer = [0; 64];
        let length = file.read(&mut buffer).ok()?;
        saved::decode(&buffer[..length]).ok()?.trim().parse().ok()
    }

    /// An attribute that every healthy host has.
    pub fn expected(&self, warnings: &mut Vec<String>) -> Option<String> {
        self.attribute().map_err(|error| warnings.push(self.cannot_read(&error))).ok()
    }

    pub fn cannot_read(&self, error: &dyn std::fmt::Display) -> String {
        format!("cannot read {}: {error}", self.0.display())
    }

    /// The names in a directory, `mlx5_2` before `mlx5_10`.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort_by_cached_key(|name| {
            let stem = name.trim_end_matches(|character: char| character.is_ascii_digit());
            (stem.to_owned(), name.len(), name.clone())
        });
        names
    }

    /// As [`Node::names`], with a warning if the directory is there and cannot be listed.
    pub fn expected_names(&self, warnings: &mut Vec<String>) -> Vec<String> {
        if let (true, Err(error)) = (self.exists(), fs::read_dir(&self.0)) {
            warnings.push(self.cannot_read(&error));
        }
        self.names()
    }

    /// The kernel driver of the device that this class entry belongs to.
    pub fn driver(&self) -> Option<String> {
        let linked = fs::read_link(self.0.join("device/driver")).ok();
        linked.and_then(|target| Some(target.file_name()?.to_str()?.to_owned())).or_else(|| {
            let uevent = self.at("device/uevent").text()?;
            uevent.lines().find_map(|line| line.strip_prefix("DRIVER=")).map(str::to_owned)
        })
    }
}
