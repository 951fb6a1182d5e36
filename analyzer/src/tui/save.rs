//! The `w` key: the report as text, JSON and HTML, written off the screen's thread.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crate::model::Snapshot;
use crate::report::{self, Format, Table};

pub struct Saver {
    folder: PathBuf,
    writing: Option<JoinHandle<String>>,
}

impl Saver {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, writing: None }
    }

    /// Does nothing while an earlier report is being written.
    pub fn start(&mut self, snapshot: Arc<Snapshot>) {
        let folder = self.folder.clone();
        self.writing.get_or_insert_with(|| {
            thread::spawn(move || {
                save(&snapshot, &folder).unwrap_or_else(|error| {
                    let folder = std::path::absolute(&folder).unwrap_or(folder);
                    format!("cannot save the report in {}: {error}", folder.display())
                })
            })
        });
    }

    /// What to tell the user, once.
    pub fn outcome(&mut self) -> Option<String> {
        self.writing.take_if(|thread| thread.is_finished())?.join().ok()
    }
}

impl Drop for Saver {
    /// Quitting must not leave half a report.
    fn drop(&mut self) {
        let _ = self.writing.take().map(JoinHandle::join);
    }
}

fn save(snapshot: &Snapshot, folder: &Path) -> io::Result<String> {
    let digits: String = crate::clock::now().to_string().chars().filter(char::is_ascii_digit).collect();
    let stamp = format!("rocemon-{}-{}", &digits[..8], &digits[8..14]);
    let (mut name, mut copy) = (stamp.clone(), 1);
    while folder.join(format!("{name}.txt")).exists() {
        copy += 1;
        name = format!("{stamp}-{copy}");
    }
    for (format, extension) in [(Format::Text, "txt"), (Format::Json, "json"), (Format::Html, "html")] {
        let file = File::create_new(folder.join(format!("{name}.{extension}")))?;
        let mut out = anstream::StripStream::new(file);
        report::write(snapshot, format, Table::default(), &mut out)?;
    }
    Ok(format!("saved {name}.txt, .json and .html"))
}
