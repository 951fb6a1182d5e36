//! Figures of a whole run, taken from its report, for holding it against thresholds.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Address, Flow, Incident, Kind, Qpn, Severity, Snapshot, Timestamp};

/// What the incidents of some kinds did, leaving out those of severity `info`.
pub struct Harm<'a> {
    /// Only of the kinds that occurred.
    pub counts: Vec<(Kind, u64)>,
    pub time_lost_s: f64,
    pub costliest: Option<&'a Incident>,
    /// The monitor lost something that could have changed every one of these verdicts.
    pub is_uncertain: bool,
}

/// `None` if there were none.
pub fn harm<'a>(snapshot: &'a Snapshot, kinds: &[Kind]) -> Option<Harm<'a>> {
    let totals = kinds.iter().filter_map(|&kind| Some((kind, snapshot.kinds.get(&kind)?)));
    let counts = totals.clone().map(|(kind, total)| (kind, total.warning + total.critical));
    let counts = Vec::from_iter(counts.filter(|&(_, count)| count > 0));
    let listed =
        snapshot.incidents.iter().filter(|it| it.severity > Severity::Info && kinds.contains(&it.kind));
    let costliest = listed.clone().max_by(|a, b| a.time_lost_s.total_cmp(&b.time_lost_s)).map(|it| &**it);
    let are_all_listed = costliest.is_some() && snapshot.incidents_omitted == 0;
    (!counts.is_empty()).then(|| Harm {
        counts,
        time_lost_s: totals.map(|(_, total)| total.time_lost_s).sum(),
        costliest,
        is_uncertain: are_all_listed && listed.clone().all(|it| it.uncertain),
    })
}

/// In Gb/s, the goodput of the host that sent most, from its first data to its last, so that idle time around a job is left out.
pub fn busiest_sender(snapshot: &Snapshot) -> Option<(Address, f64)> {
    let is_data = |flow: &&Flow| flow.goodput_bytes > 0 && flow.qpn.get() > Qpn::MANAGEMENT.get();
    let mut senders: BTreeMap<Address, (u64, Timestamp, Timestamp)> = BTreeMap::new();
    for flow in snapshot.all_flows().filter(is_data) {
        let (bytes, first, last) = senders.entry(flow.src).or_insert((0, flow.first_seen, flow.last_seen));
        *bytes += flow.goodput_bytes;
        *first = flow.first_seen.min(*first);
        *last = flow.last_seen.max(*last);
    }
    let (sender, (bytes, first, last)) = senders.into_iter().max_by_key(|(_, (bytes, ..))| *bytes)?;
    // A thin mirror shows only some of a worker's goodput.
    let worker = snapshot.workers.iter().find(|it| it.addresses.contains(&sender));
    let rates = worker.map(|it| [it.passed()[0], it.sent].map(|it| f64::from(it.rates.goodput_bytes_per_s)));
    let scale = rates.filter(|&[_, seen]| seen > 0.0).map_or(1.0, |[passed, seen]| passed / seen);
    (last > first).then(|| (sender, bytes as f64 * scale * 8.0 / last.since(first).as_nanos() as f64))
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
