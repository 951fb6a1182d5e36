//! Tells failures apart by their times, and keeps the latest. A kernel's log may hold weeks of them.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::rows::Row;
use super::time::MAX_CASCADE_S;
use super::{Event, LogTime, Place};
use crate::model::Name;

/// Zones are at most this far from UTC, and nearly all are a multiple of half an hour from it.
const MAX_ZONE_S: i64 = 14 * 3600;
const ZONE_STEP_S: i64 = 1800;
/// With default timers, the hosts of one job log a failure within this time of each other.
const ZONE_TOLERANCE_S: i64 = 120;

/// Rows that follow closely on each other. Times are in seconds, from any origin.
struct Burst {
    begin: i64,
    end: i64,
    rows: Vec<usize>,
}

/// Returns the place of a failure that it left out, if there is one.
pub(super) fn keep(rows: &mut Vec<Row>) -> Option<Place> {
    let mut is_kept = vec![None; rows.len()];
    judge_by_clock(rows, &mut is_kept);
    judge_by_uptime(rows, &mut is_kept);
    let left_out = rows[is_kept.iter().position(|&is_kept| is_kept == Some(false))?].first.clone();

    // A line with no time goes with the nearest that has one.
    let mut judged: HashMap<Name, BTreeMap<u64, bool>> = HashMap::default();
    for (row, is_kept) in rows.iter().zip(&is_kept).filter_map(|(row, it)| Some((row, (*it)?))) {
        judged.entry(row.first.file.clone()).or_default().extend([(row.first.line, is_kept)]);
    }
    let as_nearest = |&Place { ref file, line, .. }: &Place| {
        let lines = judged.get(file)?;
        let neighbours = lines.range(line..).next().into_iter().chain(lines.range(..line).next_back());
        neighbours.min_by_key(|(other, _)| other.abs_diff(line)).map(|(_, is_kept)| *is_kept)
    };
    let mut is_kept = is_kept.into_iter();
    rows.retain(|row| {
        let is_lasting =
            matches!(row.event, Event::Bootstrap(_) | Event::Communicator(_) | Event::Port { .. });
        is_kept.next().flatten().or_else(|| as_nearest(&row.last)).unwrap_or(true) || is_lasting
    });
    Some(left_out)
}

fn failures(rows: &[Row]) -> impl Iterator<Item = (usize, &Row)> + Clone {
    rows.iter().enumerate().filter(|(_, row)| row.event.shows_failure())
}

fn judge_by_clock(rows: &mut [Row], is_kept: &mut [Option<bool>]) {
    let mut bursts = bursts(rows);
    let Some(latest) = bursts.pop() else { return };
    latest.rows.iter().for_each(|&at| is_kept[at] = Some(true));
    let clock = |row: &Row| (row.first.file.clone(), row.writer.host.clone());
    let has_zone = |row: &Row| row.first.time.is_some_and(LogTime::has_zone);
    let mut clocks = HashSet::from_iter(latest.rows.iter().map(|&at| clock(&rows[at])));
    let zoned = HashSet::from_iter(latest.rows.iter().map(|&at| has_zone(&rows[at])));
    // What seems hours earlier is the same failure if other hosts logged it, in what may be another zone.
    for burst in bursts.into_iter().rev() {
        let own = || burst.rows.iter().map(|&at| &rows[at]);
        let behind = latest.begin - burst.begin;
        let zones = (behind + ZONE_STEP_S / 2) / ZONE_STEP_S * ZONE_STEP_S;
        let is_zone_unknown = own().all(|row| !zoned.contains(&has_zone(row)));
        let is_zones_apart = !own().any(has_zone) && (behind - zones).abs() <= ZONE_TOLERANCE_S;
        let is_same = zones <= MAX_ZONE_S
            && (is_zone_unknown || is_zones_apart)
            && !own().any(|row| clocks.contains(&clock(row)));
        clocks.extend(own().map(clock));
        for at in burst.rows {
            is_kept[at] = Some(is_same);
            (rows[at].first.zone_shift_s, rows[at].last.zone_shift_s) = (zones, zones);
        }
    }
}

/// Oldest first.
fn bursts(rows: &[Row]) -> Vec<Burst> {
    let times = failures(rows).filter_map(|(_, row)| row.first.time);
    let origin = times.min_by_key(|time| matches!(time, LogTime::Yearless(_)));
    let seconds = |place: &Place| place.time?.clock_seconds_since(origin?);
    let mut spans = Vec::from_iter(failures(rows).filter_map(|(at, row)| {
        let (waited, rank) = match &row.event {
            Event::Timeout(it) => {
                (it.waited.as_secs() as i64, Some(row.writer.rank.unwrap_or(it.group_rank)))
            }
            _ => (0, None),
        };
        let first = seconds(&row.first)?;
        Some((first - waited, seconds(&row.last).unwrap_or(first), at, rank))
    }));
    spans.sort_unstable();
    let (mut bursts, mut timed_out) = (Vec::<Burst>::new(), HashMap::default());
    for (begin, end, at, rank) in spans {
        // The watchdog ends its process, so a rank that starts to wait after its own timeout was restarted.
        let is_restarted = rank.and_then(|rank| timed_out.get(&rank)).is_some_and(|&earlier| earlier < begin);
        match bursts.last_mut().filter(|burst| begin - burst.end <= MAX_CASCADE_S && !is_restarted) {
            Some(burst) => {
                burst.end = burst.end.max(end);
                burst.rows.push(at);
            }
            None => {
                bursts.push(Burst { begin, end, rows: vec![at] });
                timed_out.clear();
            }
        }
        timed_out.extend(rank.map(|rank| (rank, end)));
    }
    bursts
}

/// Uptime starts again at each boot, so these are taken in the order of their lines.
fn judge_by_uptime(rows: &[Row], is_kept: &mut [Option<bool>]) {
    let mut latest: HashMap<_, Burst> = HashMap::default();
    for (at, row) in failures(rows).filter(|(_, row)| row.first.time.is_none()) {
        let Some((begin, end)) = row.first.uptime.zip(row.last.uptime) else { continue };
        let [begin, end] = [begin, end].map(|uptime| uptime.as_secs() as i64);
        let new = || Burst { begin, end, rows: Vec::new() };
        let burst = latest.entry((&row.first.file, &row.writer.host)).or_insert_with(new);
        if !(burst.begin - MAX_CASCADE_S..=burst.end + MAX_CASCADE_S).contains(&begin) {
            std::mem::replace(burst, new()).rows.into_iter().for_each(|at| is_kept[at] = Some(false));
        }
        burst.end = burst.end.max(end);
        burst.rows.push(at);
        is_kept[at] = Some(true);
    }
}
