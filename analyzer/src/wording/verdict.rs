//! Verdicts in short, and what their incidents cost.

use std::cmp::Reverse;

use crate::model::{Incident, Side, Snapshot};
use crate::text::{counted, duration, known, listed, tallied, when};

pub const UNCERTAIN: &str = "uncertain, as the monitor itself lost evidence";

/// `loss before tap`, `mirror missed`.
pub fn label(incident: &Incident) -> String {
    let side = |side| if side == Side::BeforeTap { " before tap" } else { " after tap" }.to_owned();
    incident.kind.label() + &known(incident.side, side)
}

/// How many incidents there were of each kind, the most severe kinds first.
pub fn totals(snapshot: &Snapshot) -> String {
    let mut kinds = Vec::from_iter(&snapshot.kinds);
    kinds.sort_by_key(|(_, total)| Reverse((total.critical > 0, total.critical + total.warning > 0)));
    listed(kinds.into_iter().map(|(kind, total)| tallied(total.count(), &kind.label())))
}

/// `3 PSNs missing, 19 retransmits, 4.20 ms lost`.
pub fn cost(missing: u64, retransmitted_packets: u64, time_lost_s: f64) -> String {
    listed([
        counted(missing, "PSN", "missing"),
        counted(retransmitted_packets, "retransmit", ""),
        when(time_lost_s > 0.0, &format!("{} lost", duration(time_lost_s))),
    ])
}

/// Said beside a list of incidents that leaves some out.
pub fn omitted(incidents: u64) -> String {
    counted(incidents, "further incident", "left out of the rows; the totals are exact")
}
