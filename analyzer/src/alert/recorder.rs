//! `--record`: a small pcapng for each alert, in a folder of bounded size.

use std::collections::BTreeMap;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use parking_lot::Mutex;
use pcap_file::DataLink;

use super::hook_user::HookUser;
use crate::model::{Incident, RecordedFrame};
use crate::synth::{HEADERS_ONLY, PcapngWriter};

const PREFIX: &str = "rocemon-";
const SUFFIX: &str = ".pcapng";

const REBUILT: &str = "These frames were built again from the fields that rocemon follows. Their MAC addresses, \
    TTLs and keys, and the addresses and lengths in WRITE headers, are not those on the wire.";

/// A file takes whole blocks of the disk, and the cap is on the disk.
const BLOCK: u64 = 4096;

pub struct Recorder {
    folder: PathBuf,
    limit: u64,
    kept: Mutex<Kept>,
}

/// The recordings in the folder with their sizes, oldest first. Other files there are never touched.
#[derive(Default)]
struct Kept {
    files: BTreeMap<u64, (String, u64)>,
    /// Each name's key in `files`.
    places: HashMap<String, u64>,
    bytes: u64,
}

impl Kept {
    fn add(&mut self, name: String, size: u64) {
        let place = self.files.last_key_value().map_or(0, |(newest, _)| newest + 1);
        self.places.insert(name.clone(), place);
        self.files.insert(place, (name, size));
        self.bytes += size;
    }

    fn forget(&mut self, name: &str) {
        if let Some((_, size)) = self.places.remove(name).and_then(|place| self.files.remove(&place)) {
            self.bytes -= size;
        }
    }
}

impl Recorder {
    pub fn open(folder: &Path, limit: u64) -> Result<Self> {
        Self::scan(folder, limit).with_context(|| format!("cannot record in {}", folder.display()))
    }

    fn scan(folder: &Path, limit: u64) -> Result<Self> {
        ensure!(limit >= BLOCK, "--record-limit is less than one recording takes");
        fs::create_dir_all(folder)?;
        rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)?;
        let mut found = Vec::new();
        for entry in fs::read_dir(folder)?.flatten() {
            if let (Ok(name), Ok(metadata)) = (entry.file_name().into_string(), entry.metadata())
                && is_recording(&name)
            {
                found.push((metadata.modified()?, name, metadata.len().next_multiple_of(BLOCK)));
            }
        }
        found.sort();
        let mut kept = Kept::default();
        found.into_iter().for_each(|(_, name, size)| kept.add(name, size));
        Ok(Self { folder: std::path::absolute(folder)?, limit, kept: Mutex::new(kept) })
    }

    /// The file appears whole or not at all, and only `owner` can read it.
    pub fn write(
        &self,
        incident: &Incident,
        frames: &[RecordedFrame],
        owner: Option<&HookUser>,
    ) -> Result<PathBuf> {
        ensure!(!frames.is_empty(), "no headers were kept for its connection");
        let content = pcapng(incident, frames)?;
        let size = (content.len() as u64).next_multiple_of(BLOCK);
        ensure!(size <= self.limit, "it alone is larger than --record-limit");

        let kept = &mut *self.kept.lock();
        let name = name_of(incident);
        let path = self.folder.join(&name);
        // A second replay of the same capture makes the same names.
        kept.forget(&name);
        self.make_room(kept, size)?;

        fs::create_dir_all(&self.folder)?;
        let mut draft = tempfile::Builder::new().prefix(".draft-").tempfile_in(&self.folder)?;
        draft.write_all(&content)?;
        let file = draft.persist(&path)?;
        kept.add(name, size);
        if let Some(owner) = owner {
            rustix::fs::fchown(file, Some(owner.uid), Some(owner.gid))?;
        }
        Ok(path)
    }

    fn make_room(&self, kept: &mut Kept, size: u64) -> Result<()> {
        while kept.bytes + size > self.limit
            && let Some((oldest, _)) = kept.files.values().next().cloned()
        {
            if let Err(error) = fs::remove_file(self.folder.join(&oldest)) {
                ensure!(error.kind() == ErrorKind::NotFound, "cannot delete {oldest} to make room: {error}");
            }
            kept.forget(&oldest);
        }
        Ok(())
    }
}

/// `rocemon-20260301T140500.123456Z-loss-17.pcapng`.
fn name_of(incident: &Incident) -> String {
    let time = incident.time.to_string().replace(['-', ':'], "");
    format!("{PREFIX}{time:.22}Z-{}-{}{SUFFIX}", incident.kind, incident.id)
}

fn is_recording(name: &str) -> bool {
    let middle = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(SUFFIX));
    let parts = middle.and_then(|middle| Some((middle.split_once("Z-")?.0, middle.rsplit_once('-')?.1)));
    parts.is_some_and(|(time, id)| time.len() == 22 && id.parse::<u64>().is_ok())
}

fn pcapng(incident: &Incident, frames: &[RecordedFrame]) -> Result<Vec<u8>> {
    let (mut content, verdict) = (Vec::new(), crate::wording::alert::incident(incident));
    let about = format!("{verdict}\n{REBUILT}\n{HEADERS_ONLY}");
    let mut writer = PcapngWriter::new(&mut content, &about)?;
    let interface = writer.add_interface(DataLink::ETHERNET, incident.seen.interface.as_deref())?;
    for frame in frames {
        writer.write(
            interface,
            frame.time,
            &frame.data,
            frame.wire_len,
            frame.shows_incident.then_some(&verdict),
        )?;
    }
    Ok(content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_recordings_make_room_across_restarts_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let bystander = folder.path().join("rocemon-keep-me.pcapng");
        fs::write(&bystander, [0; 20_000]).unwrap();
        let sample = crate::alert::sample_incident();
        let mut paths = Vec::new();
        for ids in [[1, 2], [3, 3], [4, 5]] {
            let recorder = Recorder::open(folder.path(), 3 * BLOCK).unwrap();
            for id in ids {
                let incident = Incident { id, ..Incident::clone(&sample.incident) };
                paths.push(recorder.write(&incident, &sample.headers, None).unwrap());
            }
        }
        assert_eq!(
            paths.iter().map(|path| path.exists()).collect::<Vec<_>>(),
            [false, false, true, true, true, true]
        );
        assert!(bystander.exists());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 4);
    }
}
