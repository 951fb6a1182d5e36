//! What `check` says of the traffic that it saw.

use rocemon_engine::diagnose::summary::Harm;

use super::{monitor, traffic};
use crate::model::{Class, Kind, Latency, Snapshot};
use crate::text::{counted, duration, listed, percent, plural, when};

pub const SAMPLED: &str = "the mirror is sampled";
pub const NO_REQUESTS: &str = "the mirror shows no requests";
pub const NO_RATE: &str = "too little data to measure a rate";
pub const NO_LATENCY: &str = "no request was timed to its ACK; that takes both directions";
pub const NOT_SHOWN: &str = "no traffic of a kind that would show any";
pub const ONE_WAY: &str = "some traffic is seen in one direction only";
pub const NO_DATA: &str = "no data traffic was seen";

/// `2 losses, 1 timeout, which cost 70.0 ms`.
pub fn harm(harm: &Harm<'_>) -> String {
    let noun = |kind| match kind {
        Kind::Gap => "unexplained PSN gap",
        Kind::Reorder => "costly reordering",
        Kind::Protocol => "protocol error",
        Kind::Rnr => "receiver-not-ready wait",
        Kind::FatalNak => "fatal NAK",
        Kind::Rejected => "rejected connection",
        kind => kind.into(),
    };
    let cost = when(harm.time_lost_s > 0.0, &format!("which cost {}", duration(harm.time_lost_s)));
    listed(harm.counts.iter().map(|&(kind, count)| counted(count, noun(kind), "")).chain([cost]))
}

pub fn retransmits(snapshot: &Snapshot) -> String {
    format!(
        "{} in {}",
        plural(snapshot.totals.resent_packets, "retransmit"),
        plural(snapshot.totals.packets, "packet")
    )
}

/// Why finding none proves nothing.
pub fn incomplete(snapshot: &Snapshot) -> String {
    match monitor::losses(snapshot).as_str() {
        "" if snapshot.capture.sampled_one_in.is_some() => {
            format!("{SAMPLED}, which allows no sequence analysis")
        }
        "" => match snapshot.capture.filter {
            Some(filter) => format!("none seen, but {}", super::tap::filter(filter)),
            None => "none seen, but the tap shows too little to tell".to_owned(),
        },
        losses => format!("none seen, but rocemon itself missed some traffic: {losses}"),
    }
}

pub fn missed_by_mirror(Snapshot { capture, .. }: &Snapshot) -> Option<String> {
    let (missed, saw) = (plural(capture.missed_psns, "packet"), percent(capture.completeness.unwrap_or(1.0)));
    (capture.missed_psns > 0)
        .then(|| format!("the mirror missed {missed} that the fabric delivered, and saw {saw}"))
}

pub fn rate_is_higher(completeness: f64) -> String {
    format!("the tap saw {} of the packets, so the true rate is higher", percent(completeness))
}

pub fn latency_spread(latency: Latency) -> String {
    format!("99th percentile {:.2} us, of {}", latency.p99_us, plural(latency.samples.into(), "sample"))
}

/// Where no diagnosis comes of them.
pub fn congestion_signs(Snapshot { totals, .. }: &Snapshot) -> String {
    match traffic::congestion(totals.ce_packets, totals.cnps, totals.pause_frames).as_str() {
        "" => "no CE mark, CNP or pause frame".to_owned(),
        seen => format!(
            "{seen} among {}, but no congested receiver and no long pauses",
            plural(totals.packets, "packet")
        ),
    }
}

/// What is wrong, and the fix.
pub fn wrong_dscp(others: &[&Class], expected: u8) -> [String; 2] {
    let others =
        listed(others.iter().map(|class| format!("{} on DSCP {}", plural(class.flows, "flow"), class.dscp)));
    // The traffic class is the DSCP and then two ECN bits, here ECT(0).
    let class = expected << 2 | 2;
    [
        format!("{others}; {expected} expected"),
        format!("set the application's traffic class to {class}, and let the switches trust DSCP"),
    ]
}
