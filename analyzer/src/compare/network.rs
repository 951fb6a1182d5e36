//! Changes in faults, RTT and congestion.

use strum::VariantArray;

use super::{Change, Run};
use crate::model::{Kind, Latency, Totals};
use crate::text::{compact, duration, percent};
use crate::wording::compare::fault_rate;

/// Each is the least factor that is a change, and the value below which nothing counts.
const MEDIAN_RTT: (f64, f64) = (1.5, 1e-6);
const TAIL_RTT: (f64, f64) = (4.0, 10e-6);
/// A healthy fabric marks a few packets whenever two flows share a link.
const CONGESTION: (f64, f64) = (3.0, 0.002);
const PAUSES_PER_S: (f64, f64) = (3.0, 1.0);
const FAULT_FACTOR: f64 = 2.0;
/// For the median, and for the 99th percentile.
const MIN_RTT_SAMPLES: [u32; 2] = [20, 300];
/// Equal rates give a G statistic this large about one time in 370.
const SIGNIFICANT_G: f64 = 9.0;

pub fn changes(runs: [&Run; 2]) -> Vec<Change> {
    let share = |part: fn(&Totals) -> u64| {
        runs.map(|run| part(&run.report.totals) as f64 / run.report.totals.packets as f64)
    };
    let of_packets = |share| format!("{} of packets", percent(share));
    let pauses = runs.map(|run| run.report.totals.pause_frames as f64 / run.duration_s().max(1.0));
    let rtt = |kind, label: &str, read: fn(Latency) -> f32, limits, min_samples| {
        let [good, bad] = runs.map(|run| run.report.latency.summary.filter(|it| it.samples >= min_samples));
        Change::of_quantity(
            kind,
            label.into(),
            [good?, bad?].map(|it| f64::from(read(it)) / 1e6),
            limits,
            duration,
        )
    };
    let median = rtt("rtt", "RTT", |it| it.median_us, MEDIAN_RTT, MIN_RTT_SAMPLES[0]);
    let tail = || rtt("rtt-p99", "RTT, 99th percentile", |it| it.p99_us, TAIL_RTT, MIN_RTT_SAMPLES[1]);
    let others = [
        median.or_else(tail),
        Change::of_quantity("ce-marks", "CE marks".into(), share(|it| it.ce_packets), CONGESTION, of_packets),
        Change::of_quantity("cnps", "CNPs".into(), share(|it| it.cnps), CONGESTION, of_packets),
        Change::of_quantity("pauses", "Pause frames".into(), pauses, PAUSES_PER_S, |rate| {
            format!("{} a second", compact(rate))
        }),
    ];
    // A hang is left out here, since it is compared as a diagnosis.
    let kinds = Kind::VARIANTS.iter().filter(|&&kind| kind != Kind::Hang);
    kinds.filter_map(|&kind| faults(runs, kind)).chain(others.into_iter().flatten()).collect()
}

fn faults(runs: [&Run; 2], kind: Kind) -> Option<Change> {
    let totals = runs.map(|run| run.report.kinds.get(&kind).copied().unwrap_or_default());
    let counts = totals.map(|total| (total.warning + total.critical) as f64);
    let packets = runs.map(|run| run.report.totals.packets as f64);
    let overall = (counts[0] + counts[1]) / (packets[0] + packets[1]);
    let term = |side: usize| {
        if counts[side] == 0.0 { 0.0 } else { counts[side] * (counts[side] / (overall * packets[side])).ln() }
    };
    // A first fault, or a first dying connection, matters even if it is too few for statistics. It is no change if
    // the other run was too short to have had one.
    let is_first = |side: usize| {
        let is_faultless = runs[side].report.kinds.values().all(|total| total.warning + total.critical == 0);
        let is_first_critical = totals[side].critical == 0 && totals[1 - side].critical > 0;
        counts[side] == 0.0 && (is_faultless || is_first_critical) && overall * packets[side] >= 0.5
    };
    if 2.0 * (term(0) + term(1)) < SIGNIFICANT_G && !is_first(0) && !is_first(1) {
        return None;
    }
    let rates = [0, 1].map(|side| counts[side] / packets[side]);
    let limits = (FAULT_FACTOR, 0.25 / packets[0].max(packets[1]));
    Change::of_quantity(
        &format!("{kind}-rate"),
        format!("Rate of {}", kind.label()),
        rates,
        limits,
        fault_rate,
    )
}
