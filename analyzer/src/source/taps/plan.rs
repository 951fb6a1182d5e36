//! Which files are which tap.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use foldhash::HashSet;
use rocemon_common::tap::Rules;
use rocemon_engine::collect::matching::{Input, Survey, Tap};

use super::scan;
use crate::source::{NamedTap, ReplayOptions};
use crate::text::safe;

/// Each has its own reader and buffers.
const MAX_TAPS: usize = 64;
/// For all inputs together, and the least and the most for one.
const FRAMES: [usize; 3] = [2 << 20, 4 << 10, 256 << 10];
const SAMPLES: [usize; 3] = [256 << 10, 128, 32 << 10];

type Files = Vec<PathBuf>;

/// Each tap with its files. Empty if the inputs are all one tap.
pub fn taps(replay: &ReplayOptions, rules: &Rules) -> Result<Vec<(Tap, Files)>> {
    let is_pipe =
        |path: &&PathBuf| *path == "-" || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
    let pipe = replay.all_files().find(is_pipe);
    if let Some(pipe) = pipe.filter(|_| !replay.taps.is_empty()) {
        anyhow::bail!("{}: with --tap each input is read twice, so save it to a file first", pipe.display());
    } else if replay.taps.is_empty() && (replay.files.len() < 2 || pipe.is_some()) {
        return Ok(Vec::new());
    }
    ensure!(replay.taps.len() <= MAX_TAPS, "--tap names at most {MAX_TAPS} taps");
    let (inputs, unread) = scan_all(replay, rules);
    let (inputs, files): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
    let survey =
        Survey::of(inputs, |at, scan, until, wanted| scan::read_on(scan, &files[at], rules, until, wanted));
    if !survey.has_matches() && replay.taps.is_empty() {
        return Ok(Vec::new());
    }

    let (taps, tap_of) = survey.taps();
    ensure!(
        taps.len() <= MAX_TAPS,
        "these files repeat each other's packets as {} taps would, and at most {MAX_TAPS} can be matched; group them \
         with --tap",
        taps.len()
    );
    let mut files_of = vec![Files::new(); taps.len()];
    files.into_iter().zip(tap_of).for_each(|(files, tap)| files_of[tap].extend(files));
    // The reader says what is wrong with these.
    for path in unread {
        let has_it = |files: &Files| files.iter().any(|file| identity(file) == identity(&path));
        let tap = files_of.iter().position(has_it).unwrap_or(0);
        files_of[tap].push(path);
    }
    Ok(taps.into_iter().zip(files_of).collect())
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|it| (it.dev(), it.ino()))
}

/// Also returns the files that cannot be read, or were named before.
fn scan_all(replay: &ReplayOptions, rules: &Rules) -> (Vec<(Input, Files)>, Files) {
    let share =
        |[all, least, most]: [usize; 3]| (all / (replay.taps.len() + replay.files.len())).clamp(least, most);
    let scan = |files: &[PathBuf]| scan::start_of(files, rules, share(FRAMES), share(SAMPLES));
    let (mut inputs, mut unread, mut known) = (Vec::new(), Vec::new(), HashSet::default());
    for NamedTap { name, files } in &replay.taps {
        known.extend(files.iter().filter_map(|file| identity(file)));
        let scan = scan(files).unwrap_or_default();
        inputs.push((Input { name: safe(name).into_owned(), is_named: true, scan }, files.clone()));
    }
    for path in &replay.files {
        let (name, files) = (safe(&path.to_string_lossy()).into_owned(), vec![path.clone()]);
        match identity(path).filter(|&it| known.insert(it)).and_then(|_| scan(&files)) {
            Some(scan) => inputs.push((Input { name, is_named: false, scan }, files)),
            None => unread.extend(files),
        }
    }
    (inputs, unread)
}
