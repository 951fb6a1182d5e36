//! Finds out, before the analysis, which inputs saw the same packets, and how their clocks stand to each other.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use foldhash::HashSet;
use rocemon_common::tap::Rules;

use super::offset::{Offset, difference};
use super::scan::{Sample, Scan};
use crate::model::Timestamp;
use crate::source::{NamedTap, ReplayOptions};
use crate::text::safe;

/// Each has its own reader and buffers.
const MAX_TAPS: usize = 64;
/// For all inputs together, and the least and the most for one.
const FRAMES: [usize; 3] = [2 << 20, 4 << 10, 256 << 10];
const SAMPLES: [usize; 3] = [256 << 10, 128, 32 << 10];
const MIN_MATCHES: usize = 8;
/// Between the differences in time of one match and the next. Two runs of one program repeat packets, but not so.
const MAX_JITTER_NS: u64 = 1_000_000;
/// Unless the user has named the taps.
const MAX_OFFSET: Duration = Duration::from_secs(120);
/// How far past another input's start a file is searched for that input's packets.
const SEARCH_MARGIN: Duration = Duration::from_secs(10);

pub struct Plan {
    pub name: String,
    pub files: Vec<PathBuf>,
    /// The tap that its clock is measured against, and the offset from that.
    pub clock: Option<(usize, Offset)>,
    /// A flow is judged by the tap of lowest rank among those that see it.
    pub rank: usize,
}

struct Input {
    name: String,
    files: Vec<PathBuf>,
    is_named: bool,
    scan: Scan,
}

/// For two inputs, the packets that both have, as each saw them.
type Matches = BTreeMap<[usize; 2], Vec<[Sample; 2]>>;

/// Empty if the inputs are all one tap, as rotated files and the two halves of a tap are.
pub fn plan(replay: &ReplayOptions, rules: &Rules) -> Result<Vec<Plan>> {
    let is_pipe =
        |path: &&PathBuf| *path == "-" || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
    let pipe = replay.all_files().find(is_pipe);
    if let Some(pipe) = pipe.filter(|_| !replay.taps.is_empty()) {
        anyhow::bail!("{}: with --tap each input is read twice, so save it to a file first", pipe.display());
    } else if replay.taps.is_empty() && (replay.files.len() < 2 || pipe.is_some()) {
        return Ok(Vec::new());
    }
    ensure!(replay.taps.len() <= MAX_TAPS, "--tap names at most {MAX_TAPS} taps");
    let (mut inputs, mut unread) = scan_all(replay, rules)?;
    let mut matches = find_matches(&inputs);
    if read_on(&mut inputs, &matches, rules) {
        matches = find_matches(&inputs);
    }
    if matches.is_empty() && replay.taps.is_empty() {
        return Ok(Vec::new());
    }

    let tap_of = group_rotated(&inputs, &matches);
    let mut plans = Vec::<Plan>::new();
    let mut packets = Vec::new();
    for (input, &tap) in inputs.iter().zip(&tap_of) {
        if tap == plans.len() {
            plans.push(Plan { name: input.name.clone(), files: Vec::new(), clock: None, rank: 0 });
            packets.push(input.scan.packets);
        }
        plans[tap].files.extend(input.files.iter().cloned());
    }
    ensure!(
        plans.len() <= MAX_TAPS,
        "these files repeat each other's packets as {} taps would, and at most {MAX_TAPS} can be matched; group them \
         with --tap",
        plans.len()
    );
    // The reader says what is wrong with these.
    for path in unread.drain(..) {
        let has_it = |plan: &Plan| plan.files.iter().any(|file| identity(file) == identity(&path));
        let tap = plans.iter().position(has_it).unwrap_or(0);
        plans[tap].files.push(path);
    }
    let mut ranked = Vec::from_iter(0..plans.len());
    ranked.sort_by_key(|&tap| Reverse(packets[tap]));
    ranked.into_iter().enumerate().for_each(|(rank, tap)| plans[tap].rank = rank);
    relate_clocks(&mut plans, &tap_of, &matches);
    Ok(plans)
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|it| (it.dev(), it.ino()))
}

/// Also returns the files that cannot be read, or were named before.
fn scan_all(replay: &ReplayOptions, rules: &Rules) -> Result<(Vec<Input>, Vec<PathBuf>)> {
    let share =
        |[all, least, most]: [usize; 3]| (all / (replay.taps.len() + replay.files.len())).clamp(least, most);
    let scan = |files: &[PathBuf]| Scan::of(files, rules, share(FRAMES), share(SAMPLES));
    let (mut inputs, mut unread, mut known) = (Vec::new(), Vec::new(), HashSet::default());
    for NamedTap { name, files } in &replay.taps {
        known.extend(files.iter().filter_map(|file| identity(file)));
        let scan = scan(files).unwrap_or_default();
        inputs.push(Input { name: safe(name).into_owned(), files: files.clone(), is_named: true, scan });
    }
    for path in &replay.files {
        let (name, files) = (safe(&path.to_string_lossy()).into_owned(), vec![path.clone()]);
        match identity(path).filter(|&it| known.insert(it)).and_then(|_| scan(&files)) {
            Some(scan) => inputs.push(Input { name, files, is_named: false, scan }),
            None => unread.extend(files),
        }
    }
    Ok((inputs, unread))
}

/// Where one capture began well before another, their starts have nothing in common. True if it has read any further.
fn read_on(inputs: &mut [Input], matches: &Matches, rules: &Rules) -> bool {
    let mut has_read = false;
    for at in 0..inputs.len() {
        let Input { scan, is_named, .. } = &inputs[at];
        let is_sought = |&(other, it): &(usize, &Input)| {
            let starts_inside = it.scan.start > scan.reached && !scan.is_followed_by(&it.scan);
            let is_matched = matches.contains_key(&[at.min(other), at.max(other)]);
            other != at
                && !scan.is_whole
                && !is_matched
                && it.scan.packets > 0
                && (*is_named || starts_inside)
        };
        let sought: Vec<_> =
            inputs.iter().enumerate().filter(is_sought).map(|(_, input)| &input.scan).collect();
        let Some(latest) = sought.iter().map(|scan| scan.reached).max() else { continue };
        let wanted = sought.iter().flat_map(|scan| &scan.samples).map(|sample| sample.fingerprint).collect();
        let until = if *is_named { Timestamp(u64::MAX) } else { latest.plus(SEARCH_MARGIN) };
        let Input { scan, files, .. } = &mut inputs[at];
        scan.read_on(files, rules, until, &wanted);
        has_read = true;
    }
    has_read
}

fn find_matches(inputs: &[Input]) -> Matches {
    let samples =
        inputs.iter().enumerate().flat_map(|(at, input)| input.scan.samples.iter().map(move |it| (at, it)));
    let mut all = Vec::from_iter(samples);
    all.sort_by_key(|&(at, sample)| (sample.fingerprint, at));
    all.dedup_by_key(|&mut (at, sample)| (sample.fingerprint, at));
    let mut matches = Matches::new();
    for of_one_packet in all.chunk_by(|a, b| a.1.fingerprint == b.1.fingerprint) {
        for (position, &(second, &later)) in of_one_packet.iter().enumerate() {
            for &(first, &earlier) in of_one_packet[..position].iter().take(2) {
                matches.entry([first, second]).or_default().push([earlier, later]);
            }
        }
    }
    matches.retain(|pair, matches| {
        matches.sort_by_key(|[first, _]| first.time);
        matches.len() >= MIN_MATCHES && are_of_two_taps(pair.map(|at| &inputs[at]), matches)
    });
    matches
}

fn median<T: Ord + Default>(values: impl Iterator<Item = T>) -> T {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    let middle = values.len() / 2;
    values.into_iter().nth(middle).unwrap_or_default()
}

fn are_of_two_taps([first, second]: [&Input; 2], matches: &[[Sample; 2]]) -> bool {
    let offsets = Vec::from_iter(matches.iter().map(|[first, second]| difference(second.time, first.time)));
    let is_steady = median(offsets.windows(2).map(|pair| pair[0].abs_diff(pair[1]))) <= MAX_JITTER_NS;
    if first.is_named || second.is_named {
        return is_steady;
    }
    let is_near = Duration::from_nanos(median(offsets.into_iter()).unsigned_abs()) <= MAX_OFFSET;
    // A retransmission without IP IDs can repeat the end of one rotated file at the start of the next, but no more.
    let flows = HashSet::from_iter(matches.iter().map(|[sample, _]| sample.flow));
    let shift = first.scan.shift.max(second.scan.shift);
    let is_comparable = |it: &&Sample| flows.contains(&it.flow) && it.fingerprint.trailing_zeros() >= shift;
    let [in_first, in_second] =
        [first, second].map(|input| input.scan.samples.iter().filter(is_comparable).count());
    let may_be_rotated = first.scan.is_followed_by(&second.scan) || second.scan.is_followed_by(&first.scan);
    is_steady && is_near && (!may_be_rotated || matches.len() * 2 > in_first.min(in_second))
}

/// The tap of each input, numbered in their order. Files are one tap if they follow each other, and their names differ
/// only in their digits.
fn group_rotated(inputs: &[Input], matches: &Matches) -> Vec<usize> {
    let mut by_time = Vec::from_iter(0..inputs.len());
    by_time.sort_by_key(|&at| inputs[at].scan.start);
    let (mut first_of, mut latest) = (Vec::from_iter(0..inputs.len()), BTreeMap::<String, Vec<usize>>::new());
    for at in by_time.into_iter().filter(|&at| !inputs[at].is_named) {
        let ends = latest.entry(inputs[at].name.replace(|it: char| it.is_ascii_digit(), "")).or_default();
        let precedes = |before: usize| {
            inputs[before].scan.is_followed_by(&inputs[at].scan)
                && !matches.contains_key(&[before.min(at), before.max(at)])
        };
        let likeness = |&&mut before: &&mut usize| {
            inputs[before].name.bytes().zip(inputs[at].name.bytes()).take_while(|(a, b)| a == b).count()
        };
        match ends.iter_mut().filter(|before| precedes(**before)).max_by_key(likeness) {
            Some(before) => first_of[at] = first_of[std::mem::replace(before, at)],
            None => ends.push(at),
        }
    }
    let mut numbers = BTreeMap::new();
    let number = |first| {
        let next = numbers.len();
        *numbers.entry(first).or_insert(next)
    };
    first_of.into_iter().map(number).collect()
}

/// Measures each tap against the one with which it shares most packets. The first tap's clock is the report's.
fn relate_clocks(plans: &mut [Plan], tap_of: &[usize], matches: &Matches) {
    let mut is_related = vec![false; plans.len()];
    while let Some(unrelated) = is_related.iter().position(|&it| !it) {
        let leads_on =
            |(pair, _): &(&[usize; 2], _)| is_related[tap_of[pair[0]]] != is_related[tap_of[pair[1]]];
        let Some((pair, matches)) = matches.iter().filter(leads_on).max_by_key(|(_, matches)| matches.len())
        else {
            is_related[unrelated] = true;
            continue;
        };
        let own = usize::from(is_related[tap_of[pair[0]]]);
        let times =
            || matches.iter().map(|samples| [own, 1 - own].map(|at| (samples[at].time, samples[at].ttl)));
        let mut offset =
            Offset::near(median(times().take(64).map(|[own, other]| difference(own.0, other.0))));
        times().for_each(|[own, other]| offset.add(own, other));
        offset.rewind();
        plans[tap_of[pair[own]]].clock = Some((tap_of[pair[1 - own]], offset));
        is_related[tap_of[pair[own]]] = true;
    }
}
