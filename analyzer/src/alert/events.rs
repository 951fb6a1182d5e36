//! `--events`: every incident as a JSON line.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};

use crate::model::Incident;

#[derive(serde::Serialize)]
struct Event<'a> {
    #[serde(flatten)]
    incident: &'a Incident,
    collector: &'a str,
}

pub struct EventFile {
    path: PathBuf,
    /// Opening a FIFO waits for its reader, so that is left to the thread that writes.
    file: OnceLock<File>,
}

pub fn is_stdout(path: &Path) -> bool {
    path == "-" || path == "/dev/stdout"
}

impl EventFile {
    pub fn open(path: &Path) -> Result<Self> {
        let events = Self { path: path.to_owned(), file: OnceLock::new() };
        if is_stdout(path) || !path.metadata().is_ok_and(|found| found.file_type().is_fifo()) {
            events.file().with_context(|| format!("cannot open the events file {}", path.display()))?;
        }
        Ok(events)
    }

    pub fn name(&self) -> String {
        if is_stdout(&self.path) { "stdout".to_owned() } else { self.path.display().to_string() }
    }

    pub fn file(&self) -> io::Result<&File> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = if is_stdout(&self.path) {
            io::stdout().as_fd().try_clone_to_owned()?.into()
        } else {
            File::options().append(true).create(true).open(&self.path)?
        };
        Ok(self.file.get_or_init(|| file))
    }

    /// Writes a whole line or, in a regular file, nothing: a full disk leaves no half line to spoil the next.
    pub fn write(&self, incident: &Incident, collector: &str) -> io::Result<()> {
        let mut file = self.file()?;
        let mut line = serde_json::to_vec(&Event { incident, collector })?;
        line.push(b'\n');
        let mut written = 0;
        while written < line.len() {
            match file.write(&line[written..]) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(more) => written += more,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => {
                    if written > 0 {
                        let _ = file.set_len(file.metadata()?.len().saturating_sub(written as u64));
                    }
                    return Err(error);
                }
            }
        }
        Ok(())
    }
}
