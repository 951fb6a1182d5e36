//! Verdicts on the traffic that rocemon saw.

use std::collections::{BTreeMap, BTreeSet};

use super::Thresholds;
use super::verdict::{Item, Verdict, gigabits};
use crate::model::{Address, Flow, Kind, KindTotal, Qpn, Severity, Snapshot, Timestamp, Transport};
use crate::text::{counted, duration, listed, percent, plural};
use crate::wording::{monitor, traffic, verdict};

/// A snapshot that holds RoCE traffic, or why there is none.
pub type Wire<'a> = Result<&'a Snapshot, &'a str>;

/// A saturated but healthy link gets a few CE marks; from this share of packets on, they cost bandwidth.
const CONGESTED_SHARE: f64 = 0.001;

fn judged(check: &'static str, wire: Wire, judge: impl FnOnce(&Snapshot) -> Item) -> Item {
    wire.map_or_else(|why| Verdict::Skip.on(check, why), judge)
}

pub fn speed(wire: Wire, thresholds: &Thresholds) -> [Item; 2] {
    [
        judged("bandwidth", wire, |snapshot| bandwidth(snapshot, thresholds.min_gbps)),
        judged("latency", wire, |snapshot| latency(snapshot, thresholds.max_latency_us)),
    ]
}

pub fn faults(wire: Wire) -> [Item; 4] {
    [
        judged("loss", wire, loss),
        judged("stalls", wire, stalls),
        judged("fatal-naks", wire, fatal_naks),
        judged("congestion", wire, congestion),
    ]
}

fn bandwidth(snapshot: &Snapshot, min: Option<f64>) -> Item {
    let skip = |why: &str| Verdict::Skip.on("bandwidth", why);
    if snapshot.capture.sampled_one_in.is_some() {
        return skip("the mirror is sampled");
    }
    let Some((sender, gbps)) = busiest_sender(snapshot) else {
        return skip("too little data to measure a rate");
    };
    let how = format!("of goodput from {sender}");
    let partial = snapshot.capture.completeness.filter(|share| *share < 1.0);
    let caveat = partial
        .map(|share| format!("the tap saw {} of the packets, so the true rate is higher", percent(share)));
    match min {
        Some(min) => Item::bandwidth(gbps, &how, min, "").with(caveat),
        None => Item {
            measured: Some(gbps),
            ..skip(&format!("{} {how}; give --min-gbps to judge it", gigabits(gbps)))
        },
    }
}

/// The rate of the host that sent most, from its first data to its last, so that idle time around a job is left out.
fn busiest_sender(snapshot: &Snapshot) -> Option<(Address, f64)> {
    let is_data = |flow: &&Flow| flow.goodput_bytes > 0 && flow.qpn.get() > Qpn::MANAGEMENT.get();
    let mut senders: BTreeMap<Address, (u64, Timestamp, Timestamp)> = BTreeMap::new();
    for flow in snapshot.all_flows().filter(is_data) {
        let (bytes, first, last) = senders.entry(flow.src).or_insert((0, flow.first_seen, flow.last_seen));
        *bytes += flow.goodput_bytes;
        *first = flow.first_seen.min(*first);
        *last = flow.last_seen.max(*last);
    }
    let (sender, (bytes, first, last)) = senders.into_iter().max_by_key(|(_, (bytes, ..))| *bytes)?;
    (last > first).then(|| (sender, bytes as f64 * 8.0 / last.since(first).as_nanos() as f64))
}

fn latency(snapshot: &Snapshot, max: f64) -> Item {
    let Some(latency) = snapshot.latency.summary else {
        return Verdict::Skip.on("latency", "no request was timed to its ACK; that takes both directions");
    };
    let spread =
        format!("99th percentile {:.2} us, of {}", latency.p99_us, plural(latency.samples.into(), "sample"));
    Item::latency(latency.median_us.into(), "median from request to ACK at the tap", max).with([spread])
}

fn total(snapshot: &Snapshot, kind: Kind) -> KindTotal {
    snapshot.kinds.get(&kind).copied().unwrap_or_default()
}

/// An item that counts the incidents of these kinds above severity `info`, with the worst one's summary.
/// `None` if there are none.
fn harmful_incidents(
    snapshot: &Snapshot,
    check: &'static str,
    verdict: Verdict,
    kinds: &[(Kind, &str)],
) -> Option<Item> {
    let totals = kinds.iter().map(|(kind, noun)| (total(snapshot, *kind), noun));
    let mut text =
        listed(totals.clone().map(|(total, noun)| counted(total.warning + total.critical, noun, "")));
    if text.is_empty() {
        return None;
    }
    let cost: f64 = totals.map(|(total, _)| total.time_lost_s).sum();
    if cost > 0.0 {
        text += &format!(", which cost {}", duration(cost));
    }

    let incidents = (snapshot.incidents.iter()).filter(|incident| {
        incident.severity > Severity::Info && kinds.iter().any(|(kind, _)| *kind == incident.kind)
    });
    let worst = incidents.clone().max_by(|a, b| a.time_lost_s.total_cmp(&b.time_lost_s));
    let item = verdict.on(check, text).with(worst.map(|incident| incident.summary.clone()));
    let are_all_listed = worst.is_some() && snapshot.incidents_omitted == 0;
    if are_all_listed && incidents.clone().all(|incident| incident.uncertain) {
        let doubt = verdict::UNCERTAIN.to_owned();
        return Some(Item { verdict: Verdict::Warn, ..item.with([doubt]) });
    }
    Some(item)
}

/// PASS, unless the tap or the monitor saw too little to vouch for it.
fn none_found(snapshot: &Snapshot, check: &'static str, text: &str, transports: &[Transport]) -> Item {
    let missed = snapshot.monitor.untracked_packets + snapshot.monitor.signals_dropped;
    if snapshot.capture.sampled_one_in.is_some() {
        Verdict::Skip.on(check, "the mirror is sampled, which allows no sequence analysis")
    } else if !snapshot.all_flows().any(|flow| transports.contains(&flow.transport)) {
        Verdict::Skip.on(check, "no traffic of a kind that would show any")
    } else if missed > 0 {
        Verdict::Warn.on(
            check,
            format!("none seen, but rocemon itself missed some traffic: {}", monitor::losses(snapshot)),
        )
    } else {
        Verdict::Pass.on(check, text)
    }
}

const SEQUENCED: [Transport; 3] = [Transport::Rc, Transport::Xrc, Transport::Uc];
const RELIABLE: [Transport; 2] = [Transport::Rc, Transport::Xrc];

fn loss(snapshot: &Snapshot) -> Item {
    let proven = [(Kind::Loss, "loss"), (Kind::Timeout, "timeout")];
    let suspect = [
        (Kind::Gap, "unexplained PSN gap"),
        (Kind::Reorder, "costly reordering"),
        (Kind::Protocol, "protocol error"),
    ];
    let packets = plural(snapshot.totals.packets, "packet");
    let retransmits = format!("{} in {packets}", plural(snapshot.totals.resent_packets, "retransmit"));
    let missed = snapshot.capture.missed_psns;
    let item = harmful_incidents(snapshot, "loss", Verdict::Fail, &proven)
        .or_else(|| harmful_incidents(snapshot, "loss", Verdict::Warn, &suspect))
        .map(|item| Item { text: format!("{}; {retransmits}", item.text), ..item })
        .unwrap_or_else(|| match total(snapshot, Kind::Stall).count() {
            0 => none_found(snapshot, "loss", &format!("none in {packets}"), &SEQUENCED),
            _ => Verdict::Fail.on("loss", format!("a stall, with {retransmits}")),
        });
    let saw = percent(snapshot.capture.completeness.unwrap_or(1.0));
    let aside =
        format!("the mirror missed {} that the fabric delivered, and saw {saw}", plural(missed, "packet"));
    item.with((missed > 0).then_some(aside))
}

fn stalls(snapshot: &Snapshot) -> Item {
    harmful_incidents(snapshot, "stalls", Verdict::Fail, &[(Kind::Stall, "stall")])
        .or_else(|| {
            harmful_incidents(snapshot, "stalls", Verdict::Warn, &[(Kind::Rnr, "receiver-not-ready wait")])
        })
        .unwrap_or_else(|| none_found(snapshot, "stalls", "none", &RELIABLE))
}

fn fatal_naks(snapshot: &Snapshot) -> Item {
    let is_one_way = !snapshot.capture.one_way.is_empty();
    harmful_incidents(snapshot, "fatal-naks", Verdict::Fail, &[(Kind::FatalNak, "fatal NAK")])
        .or_else(|| {
            harmful_incidents(
                snapshot,
                "fatal-naks",
                Verdict::Warn,
                &[(Kind::Rejected, "rejected connection")],
            )
        })
        .or_else(|| {
            is_one_way.then(|| Verdict::Skip.on("fatal-naks", "some traffic is seen in one direction only"))
        })
        .unwrap_or_else(|| none_found(snapshot, "fatal-naks", "none", &RELIABLE))
}

fn congestion(snapshot: &Snapshot) -> Item {
    let totals = &snapshot.totals;
    let seen = traffic::congestion(totals.ce_packets, totals.cnps, totals.pause_frames);
    if seen.is_empty() {
        return Verdict::Pass.on("congestion", "no CE mark, CNP or pause frame");
    }
    let is_slight = (totals.ce_packets.max(totals.cnps) as f64) < totals.packets as f64 * CONGESTED_SHARE;
    let text = format!("{seen} among {}", plural(totals.packets, "packet"));
    Verdict::Warn.unless(is_slight && totals.pause_frames == 0).on("congestion", text)
}

pub fn dscp(wire: Wire, expected: u8) -> Item {
    judged("dscp", wire, |snapshot| {
        let classes = &snapshot.congestion.classes;
        let others = classes.iter().filter(|class| class.dscp != expected);
        let others =
            listed(others.map(|class| format!("{} on DSCP {}", plural(class.flows, "flow"), class.dscp)));
        if classes.is_empty() {
            Verdict::Skip.on("dscp", "no data traffic was seen")
        } else if others.is_empty() {
            Verdict::Pass.on("dscp", format!("all data is on DSCP {expected}"))
        } else {
            // The traffic class is the DSCP and then two ECN bits, here ECT(0).
            let class = expected << 2 | 2;
            let fix =
                format!("set the application's traffic class to {class}, and let the switches trust DSCP");
            Verdict::Fail.on("dscp", format!("{others}; {expected} expected")).with([fix])
        }
    })
}

/// The path MTUs that a set-up message named or a full packet showed.
pub fn path_mtus(snapshot: &Snapshot) -> BTreeSet<u32> {
    let agreed = snapshot.connections.iter().filter_map(|connection| connection.path_mtu);
    snapshot.all_flows().filter_map(|flow| flow.path_mtu).chain(agreed).map(u32::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_mtu_of_a_flow_that_has_expired_still_counts() {
        let flow = |mtu| Flow { path_mtu: Some(mtu), ..Flow::default() };
        let (flows, expired_flows) = (vec![flow(4096)], vec![flow(1024).into()]);
        let snapshot = Snapshot { flows, expired_flows, ..Snapshot::default() };
        assert_eq!(path_mtus(&snapshot), [1024, 4096].into());
    }
}
