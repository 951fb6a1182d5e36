//! The report's judgement of the traffic, as verdicts. Only the thresholds are `check`'s own.

use rocemon_engine::diagnose::summary::{busiest_sender, harm};

use super::Thresholds;
use super::verdict::{Item, Verdict, gigabits};
use crate::model::{Diagnosis, DiagnosisKind, Kind, Severity, Snapshot, Status, Transport};
use crate::text::{plural, when};
use crate::wording::{check as wording, diagnosis, monitor, verdict};

/// A snapshot that holds RoCE traffic, or why there is none.
pub type Wire<'a> = Result<&'a Snapshot, &'a str>;

const SEQUENCED: [Transport; 3] = [Transport::Rc, Transport::Xrc, Transport::Uc];
const RELIABLE: [Transport; 2] = [Transport::Rc, Transport::Xrc];

fn judged(check: &'static str, wire: Wire, judge: impl FnOnce(&Snapshot) -> Item) -> Item {
    wire.map_or_else(|why| Verdict::Skip.on(check, why), judge)
}

pub fn speed(wire: Wire, thresholds: &Thresholds) -> [Item; 2] {
    [
        judged("bandwidth", wire, |snapshot| bandwidth(snapshot, thresholds.min_gbps)),
        judged("latency", wire, |snapshot| latency(snapshot, thresholds.max_latency_us)),
    ]
}

pub fn faults(wire: Wire) -> Vec<Item> {
    let mut items = vec![
        judged("loss", wire, loss),
        judged("stalls", wire, stalls),
        judged("fatal-naks", wire, fatal_naks),
    ];
    let is_congestion = |it: &&Diagnosis| matches!(it.kind, DiagnosisKind::Congestion | DiagnosisKind::Pause);
    let (congestion, others): (Vec<_>, Vec<_>) =
        wire.iter().flat_map(|it| &it.diagnoses).partition(is_congestion);
    if congestion.is_empty() {
        items.push(judged("congestion", wire, |it| {
            Verdict::Pass.on("congestion", wording::congestion_signs(it))
        }));
    }
    items.extend(congestion.into_iter().map(|it| of_diagnosis("congestion", it)));
    items.extend(others.into_iter().map(|it| of_diagnosis("diagnosis", it)));
    items.push(judged("health", wire, health));
    items
}

fn health(snapshot: &Snapshot) -> Item {
    let verdict = match snapshot.health.status {
        Status::NoTraffic => Verdict::Skip,
        Status::Unsure if snapshot.capture.hides_requests() => Verdict::Skip,
        Status::Healthy => Verdict::Pass,
        Status::Unsure | Status::Stopped | Status::Degraded => Verdict::Warn,
        Status::Critical => Verdict::Fail,
    };
    verdict.on("health", &snapshot.health.headline)
}

fn of_diagnosis(check: &'static str, it: &Diagnosis) -> Item {
    let verdict = if it.severity == Severity::Critical { Verdict::Fail } else { Verdict::Warn };
    let subject = Some(diagnosis::suspects(it)).filter(|suspects| !suspects.is_empty());
    Item { subject, ..verdict.on(check, &it.summary).with([it.next_step.clone()]) }
}

fn bandwidth(snapshot: &Snapshot, min: Option<f64>) -> Item {
    let skip = |why: &str| Verdict::Skip.on("bandwidth", why);
    if snapshot.capture.sampled_one_in.is_some() {
        return skip(wording::SAMPLED);
    } else if snapshot.capture.hides_requests() {
        return skip(wording::NO_REQUESTS);
    }
    let Some((sender, gbps)) = busiest_sender(snapshot) else { return skip(wording::NO_RATE) };
    let how = format!("of goodput from {sender}{}", when(snapshot.capture.filter.is_some(), ", inferred"));
    let caveat = snapshot.capture.completeness.filter(|share| *share < 1.0).map(wording::rate_is_higher);
    match min {
        Some(min) => Item::bandwidth(gbps, &how, min, "").with(caveat),
        None => Item {
            measured: Some(gbps),
            ..skip(&format!("{} {how}; give --min-gbps to judge it", gigabits(gbps)))
        },
    }
}

fn latency(snapshot: &Snapshot, max: f64) -> Item {
    let Some(latency) = snapshot.latency.summary else {
        return Verdict::Skip.on("latency", wording::NO_LATENCY);
    };
    Item::latency(latency.median_us.into(), "median from request to ACK at the tap", max)
        .with([wording::latency_spread(latency)])
}

/// FAIL for incidents of the first kinds, and else WARN for those of the second. `None` if there are neither.
fn incidents(snapshot: &Snapshot, check: &'static str, [errors, suspect]: [&[Kind]; 2]) -> Option<Item> {
    let of = |kinds, verdict| Some((harm(snapshot, kinds)?, verdict));
    let (harm, verdict) = of(errors, Verdict::Fail).or_else(|| of(suspect, Verdict::Warn))?;
    let verdict = if harm.is_uncertain { Verdict::Warn } else { verdict };
    let item =
        verdict.on(check, wording::harm(&harm)).with(harm.costliest.map(|it| it.sentences.summary.clone()));
    Some(item.with(harm.is_uncertain.then(|| verdict::UNCERTAIN.to_owned())))
}

/// PASS, unless the tap or the monitor saw too little to vouch for it.
fn none_found(snapshot: &Snapshot, check: &'static str, text: &str, transports: &[Transport]) -> Item {
    if !snapshot.all_flows().any(|flow| transports.contains(&flow.transport)) {
        Verdict::Skip.on(check, wording::NOT_SHOWN)
    } else if snapshot.health.incomplete {
        let verdict = if monitor::losses(snapshot).is_empty() { Verdict::Skip } else { Verdict::Warn };
        verdict.on(check, wording::incomplete(snapshot))
    } else {
        Verdict::Pass.on(check, text)
    }
}

fn loss(snapshot: &Snapshot) -> Item {
    let kinds: [&[Kind]; 2] =
        [&[Kind::Loss, Kind::Timeout, Kind::Stall], &[Kind::Gap, Kind::Reorder, Kind::Protocol]];
    let item = match incidents(snapshot, "loss", kinds) {
        Some(item) => Item { text: format!("{}; {}", item.text, wording::retransmits(snapshot)), ..item },
        None => none_found(
            snapshot,
            "loss",
            &format!("none in {}", plural(snapshot.totals.packets, "packet")),
            &SEQUENCED,
        ),
    };
    item.with(wording::missed_by_mirror(snapshot))
}

fn stalls(snapshot: &Snapshot) -> Item {
    incidents(snapshot, "stalls", [&[Kind::Stall], &[Kind::Rnr]])
        .unwrap_or_else(|| none_found(snapshot, "stalls", "none", &RELIABLE))
}

fn fatal_naks(snapshot: &Snapshot) -> Item {
    let is_one_way = !snapshot.capture.one_way.is_empty() && !snapshot.capture.hides_requests();
    incidents(snapshot, "fatal-naks", [&[Kind::FatalNak], &[Kind::Rejected]])
        .or_else(|| is_one_way.then(|| Verdict::Skip.on("fatal-naks", wording::ONE_WAY)))
        .unwrap_or_else(|| none_found(snapshot, "fatal-naks", "none", &RELIABLE))
}

pub fn dscp(wire: Wire, expected: u8) -> Item {
    judged("dscp", wire, |snapshot| {
        let classes = &snapshot.congestion.classes;
        let others = Vec::from_iter(classes.iter().filter(|class| class.dscp != expected));
        if classes.is_empty() {
            Verdict::Skip.on("dscp", wording::NO_DATA)
        } else if others.is_empty() {
            Verdict::Pass.on("dscp", format!("all data is on DSCP {expected}"))
        } else {
            let [text, fix] = wording::wrong_dscp(&others, expected);
            Verdict::Fail.on("dscp", text).with([fix])
        }
    })
}
