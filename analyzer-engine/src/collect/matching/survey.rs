//! Finds out, before the analysis, which inputs saw the same packets, and how their clocks stand to each other.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashSet;

use super::matcher::Tap;
use super::offset::{Offset, difference};
use super::scan::{Sample, Scan};
use crate::model::Timestamp;

const MIN_MATCHES: usize = 8;
/// Between the differences in time of one match and the next. Two runs of one program repeat packets, but not so.
const MAX_JITTER_NS: u64 = 1_000_000;
/// Unless the user has named the taps.
const MAX_OFFSET: Duration = Duration::from_secs(120);
/// How far past another input's start a file is searched for that input's packets.
const SEARCH_MARGIN: Duration = Duration::from_secs(10);

pub struct Input {
    pub name: String,
    /// The user has declared it to be one tap.
    pub is_named: bool,
    pub scan: Scan,
}

/// For two inputs, the packets that both have, as each saw them.
type Matches = BTreeMap<[usize; 2], Vec<[Sample; 2]>>;

pub struct Survey {
    inputs: Vec<Input>,
    matches: Matches,
}

impl Survey {
    /// Where one capture began well before another, their starts have nothing in common. `read_on` is then asked to add to
    /// the scan of an input, up to a time, the packets that have one of some fingerprints.
    pub fn of(
        mut inputs: Vec<Input>,
        mut read_on: impl FnMut(usize, &mut Scan, Timestamp, &HashSet<u64>),
    ) -> Self {
        let (matches, mut has_read) = (find_matches(&inputs), false);
        for at in 0..inputs.len() {
            if let Some((until, wanted)) = sought_in(at, &inputs, &matches) {
                read_on(at, &mut inputs[at].scan, until, &wanted);
                has_read = true;
            }
        }
        Self { matches: if has_read { find_matches(&inputs) } else { matches }, inputs }
    }

    /// False if the inputs may all be one tap, as rotated files and the two halves of a tap are.
    pub fn has_matches(&self) -> bool {
        !self.matches.is_empty()
    }

    /// The taps, and the number of the tap of each input.
    pub fn taps(&self) -> (Vec<Tap>, Vec<usize>) {
        let tap_of = group_rotated(&self.inputs, &self.matches);
        let (mut taps, mut packets) = (Vec::new(), Vec::new());
        for (input, &tap) in self.inputs.iter().zip(&tap_of) {
            if tap == taps.len() {
                taps.push(Tap { name: input.name.as_str().into(), ..Tap::default() });
                packets.push(input.scan.packets);
            }
        }
        let mut ranked = Vec::from_iter(0..taps.len());
        ranked.sort_by_key(|&tap| Reverse(packets[tap]));
        ranked.into_iter().enumerate().for_each(|(rank, tap)| taps[tap].rank = rank);
        relate_clocks(&mut taps, &tap_of, &self.matches);
        (taps, tap_of)
    }
}

/// How far to read on in an input, and for which fingerprints of the others.
fn sought_in(at: usize, inputs: &[Input], matches: &Matches) -> Option<(Timestamp, HashSet<u64>)> {
    let Input { scan, is_named, .. } = &inputs[at];
    let is_sought = |&(other, it): &(usize, &Input)| {
        let starts_inside = it.scan.start > scan.reached && !scan.is_followed_by(&it.scan);
        let is_matched = matches.contains_key(&[at.min(other), at.max(other)]);
        other != at && !scan.is_whole && !is_matched && it.scan.packets > 0 && (*is_named || starts_inside)
    };
    let sought: Vec<_> = inputs.iter().enumerate().filter(is_sought).map(|(_, input)| &input.scan).collect();
    let latest = sought.iter().map(|scan| scan.reached).max()?;
    let wanted = sought.iter().flat_map(|scan| &scan.samples).map(|sample| sample.fingerprint).collect();
    Some((if *is_named { Timestamp(u64::MAX) } else { latest.plus(SEARCH_MARGIN) }, wanted))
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
fn relate_clocks(taps: &mut [Tap], tap_of: &[usize], matches: &Matches) {
    let mut is_related = vec![false; taps.len()];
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
        taps[tap_of[pair[own]]].clock = Some((tap_of[pair[1 - own]], offset));
        is_related[tap_of[pair[own]]] = true;
    }
}
