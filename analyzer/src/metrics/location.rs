//! The series that say where a fault is: diagnoses, segments between taps, and what switches report.

use std::collections::BTreeMap;
use std::fmt::Result;

use super::page::{Page, labels};
use crate::model::{Diagnosis, Snapshot};
use crate::text::{known, listed, or_empty};
use crate::wording::{diagnosis, location};

/// A diagnosis that names more workers has no series for each.
const MAX_SUSPECTS: usize = 4;

pub fn write(page: &mut Page, snapshot: &Snapshot) -> Result {
    let open = || snapshot.diagnoses.iter().filter(|it| it.is_open());
    let named = open().map(|it| {
        (labels!("id" => it.id, "kind" => it.kind, "severity" => it.severity, "suspects" => diagnosis::suspects(it)), true)
    });
    page.gauges("open_diagnosis", "1 for each open diagnosis.", named)?;
    let costs = open().filter_map(|it| Some((labels!("id" => it.id), it.cost_share?)));
    page.gauges("open_diagnosis_cost_ratio", "The share of the time that the fault takes.", costs)?;

    // Two diagnoses may have the same labels, and then the worse one is kept.
    let mut diagnoses = BTreeMap::new();
    for it in open() {
        let named = Some(&it.workers[..]).filter(|workers| (1..=MAX_SUSPECTS).contains(&workers.len()));
        for worker in named.unwrap_or(&["".into()]) {
            let labels = labels!("kind" => it.kind, "severity" => it.severity, "worker" => worker, "place" => place(it));
            diagnoses.entry(labels).or_insert(it);
        }
    }
    let each = || diagnoses.iter().map(|(labels, it)| (labels.clone(), it));
    page.gauges(
        "diagnosis",
        "1 for each suspect of each open diagnosis.",
        each().map(|(labels, _)| (labels, true)),
    )?;
    let rates = each().filter_map(|(labels, it)| Some((labels, it.loss_rate?)));
    page.gauges(
        "diagnosis_loss_ratio",
        "The share of the packets crossing the suspect that were lost.",
        rates,
    )?;

    let segments =
        snapshot.segments.iter().map(|it| (labels!("from" => it.between[0], "to" => it.between[1]), it.lost));
    page.counters("segment_lost_packets", "Packets lost between two taps.", segments)?;
    let drops = snapshot.drop_reports.iter().map(|it| {
        let port = or_empty(it.site.port);
        (labels!("switch" => it.site.switch, "port" => port, "reason" => it.site.reason), it.packets)
    });
    page.counters("switch_dropped_packets", "RoCE packets that a switch has reported dropping.", drops)?;
    let ports = snapshot.congestion.switch_ports.iter();
    let paused = ports.map(|it| (labels!("switch" => it.switch, "port" => it.port), it.paused_s));
    page.counters("switch_paused_seconds", "Time for which a switch port was paused, by sFlow.", paused)?;
    page.counter("sflow_datagrams", "sFlow datagrams.", snapshot.sflow.datagrams)?;
    page.counter(
        "sflow_bad_datagrams",
        "sFlow datagrams that could not be read.",
        snapshot.sflow.bad_datagrams,
    )
}

/// What it names besides workers.
fn place(it: &Diagnosis) -> String {
    let places = [
        known(it.label.as_ref(), location::label),
        or_empty(it.direction),
        known(it.next_hop, |mac| format!("next hop {mac}")),
        known(it.between.as_ref(), |[first, second]| format!("between {first} and {second}")),
        known(it.switch, |switch| location::switch_port(switch, it.switch_name.as_ref(), it.port)),
    ];
    listed(places)
}
