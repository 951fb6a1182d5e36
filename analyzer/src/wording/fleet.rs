//! A fleet's collectors in words.

use crate::model::{Collector, Name};
use crate::text::{duration, known, listed_up_to, plural};

pub fn silent(collectors: &[Name]) -> String {
    let (noun, it) = if collectors.len() == 1 { ("collector", "it") } else { ("collectors", "they") };
    format!(
        "Evidence is missing from the {noun} {}, so the hosts that only {it} saw are neither blamed nor cleared.",
        listed_up_to(8, collectors)
    )
}

pub fn clock_off(collector: &Name, ahead_s: f64, is_corrected: bool) -> String {
    let off = format!("The clock of the collector {collector} is {}", offset(ahead_s));
    match is_corrected {
        true => format!("{off}, which the fleet corrects. Check its NTP."),
        false if ahead_s > 0.0 => format!("{off}, so its jobs are not timed. Check its NTP."),
        false => format!("{off}, or its evidence is that late, so its jobs are not timed. Check its NTP."),
    }
}

/// `12.0 ms ahead`.
fn offset(ahead_s: f64) -> String {
    format!("{} {}", duration(ahead_s.abs()), if ahead_s < 0.0 { "behind" } else { "ahead" })
}

pub fn clock(collector: &Collector) -> String {
    known(collector.clock_ahead_s, offset)
}

pub fn filter(collector: &Collector) -> &str {
    collector.filter.map_or("", |filter| filter.name())
}

pub fn coverage(collector: &Collector) -> String {
    match (&collector.doubt, collector.silent) {
        (_, true) => "silent".to_owned(),
        (Some(doubt), _) => doubt.clone(),
        (None, _) => "enough".to_owned(),
    }
}

/// The headline of a fleet that has seen no RoCE.
pub fn no_roce(collectors: &[Collector]) -> String {
    match collectors.len() as u64 {
        0 => "No collector has stored evidence yet: give each `live` this --store.".to_owned(),
        _ if collectors.iter().all(|it| it.silent) => "Every collector is silent.".to_owned(),
        count => format!("No RoCE at the taps of {}.", plural(count, "collector")),
    }
}

pub fn rows_skipped(rows: u64) -> Option<String> {
    (rows > 0).then(|| format!("Skipped {} of the store that made no sense.", plural(rows, "row")))
}
