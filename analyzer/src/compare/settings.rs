//! Changes in the settings that the wire shows.

use std::collections::BTreeMap;

use super::{Change, Run};
use crate::model::{Flow, Snapshot};
use crate::text::{count, listed};

/// The `size` that a changed setting is ranked by.
const SETTING_SIZE: f64 = 3.0;
/// Traffic with less than 1/MINOR of the bytes is taken for some other program's, and ignored.
const MINOR: u64 = 50;

/// Its kind, its label, and its value in a report that shows it.
type Setting = (&'static str, &'static str, fn(&Snapshot) -> Option<String>);

const SETTINGS: [Setting; 6] = [
    ("dscp", "DSCP", |report| values(report, |flow| Some(flow.dscp))),
    ("priority", "VLAN priority", |report| {
        main_values(report.congestion.classes.iter().filter_map(|it| Some((it.priority?, it.bytes))))
    }),
    ("mtu", "Path MTU", |report| values(report, |flow| flow.path_mtu)),
    ("ecn", "ECN", |report| values(report, |flow| Some(if flow.ecn_capable { "on" } else { "off" }))),
    ("qps", "QPs from one host to another", qps_between_hosts),
    ("workers", "Workers", |report| {
        let most = report.workers.iter().map(|it| it.sent.bytes + it.received.bytes).max()?;
        Some(count(
            report.workers.iter().filter(|it| (it.sent.bytes + it.received.bytes) >= most / 1000).count()
                as u64,
        ))
    }),
];

pub fn changes(runs: [&Run; 2]) -> Vec<Change> {
    let change = |(kind, label, read): Setting| {
        Change::of_text(
            kind,
            label.to_owned(),
            [read(&runs[0].report)?, read(&runs[1].report)?],
            SETTING_SIZE,
        )
    };
    SETTINGS.into_iter().filter_map(change).collect()
}

fn values<T: Ord + ToString>(report: &Snapshot, read: fn(&Flow) -> Option<T>) -> Option<String> {
    main_values(report.all_flows().filter_map(|flow| Some((read(flow)?, flow.goodput_bytes))))
}

/// Lists the values that are not minor. Each comes with the bytes that were sent with it.
fn main_values<T: Ord + ToString>(values: impl Iterator<Item = (T, u64)>) -> Option<String> {
    let mut bytes = BTreeMap::<T, u64>::new();
    values.for_each(|(value, more)| *bytes.entry(value).or_default() += more);
    let all: u64 = bytes.values().sum();
    (all > 0).then(|| listed(bytes.into_iter().filter(|&(_, own)| own > all / MINOR).map(|(value, _)| value)))
}

/// The median over the pairs of hosts that send data, of the most QPs that carry it at one time. A longer run may have
/// had more in all.
fn qps_between_hosts(report: &Snapshot) -> Option<String> {
    let most =
        report.all_flows().map(|flow| flow.goodput_bytes).max().filter(|_| report.flows_omitted == 0)?;
    let mut pairs = BTreeMap::<_, Vec<_>>::new();
    for flow in report.all_flows().filter(|flow| flow.goodput_bytes > most / MINOR) {
        pairs
            .entry((flow.src, flow.dst))
            .or_default()
            .extend([(flow.first_seen, false), (flow.last_seen, true)]);
    }
    let at_one_time = |mut events: Vec<(_, bool)>| {
        events.sort();
        let open = events.iter().scan(0i64, |open, &(_, ends)| {
            *open += if ends { -1 } else { 1 };
            Some(*open)
        });
        open.max()
    };
    let mut counts: Vec<_> = pairs.into_values().filter_map(at_one_time).collect();
    counts.sort();
    counts.get(counts.len() / 2).map(i64::to_string)
}
