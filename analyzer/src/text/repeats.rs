use std::cmp::Ordering;
use std::hash::Hash;

use foldhash::HashMap;

use crate::model::{Incident, Kind, Severity, Timestamp};

/// The incidents of one kind on one flow, as one row. What a mirror missed is the tap's doing and no flow's, so each
/// tap has one row for all of that.
#[derive(Clone, Debug)]
pub struct Repeats<'a> {
    /// The most severe, and of those the costliest.
    pub worst: &'a Incident,
    pub count: u64,
    pub first: Timestamp,
    pub last: Timestamp,
    pub missing: u64,
    pub resent_packets: u64,
    pub time_lost_s: f64,
}

/// Folds by flow, kind and side of the tap. Critical rows come first, because a connection that died at once
/// shows no lost time on the wire. After that, rows are ordered by time lost, and the mirror's come last.
pub fn fold_repeats<'a>(incidents: impl IntoIterator<Item = &'a Incident>) -> Vec<Repeats<'a>> {
    let mut rows: Vec<Repeats<'a>> = Vec::new();
    let mut row_of = HashMap::default();
    for incident in incidents {
        let index = *row_of.entry(fold_key(incident)).or_insert(rows.len());
        if index == rows.len() {
            rows.push(Repeats::empty(incident));
        }
        rows[index].add(incident);
    }
    rows.sort_by(|a, b| b.compare_cost(a));
    rows
}

/// Equal for the incidents of one row.
pub fn fold_key(incident: &Incident) -> impl Eq + Hash + use<> {
    if incident.kind == Kind::CaptureLoss {
        let seen = &incident.seen;
        return Err((seen.interface.clone(), seen.erspan_source, seen.erspan_session));
    }
    let qpn = incident.qpn.ok_or(incident.peer_qpn);
    let port = incident.device.as_ref().map(|device| (device.port_name(), incident.peer_qpn));
    Ok((incident.src, incident.dst, qpn, incident.vni, incident.kind, incident.side, port))
}

impl<'a> Repeats<'a> {
    pub fn is_of_tap(&self) -> bool {
        self.worst.kind == Kind::CaptureLoss
    }

    pub fn holds(&self, incident: &Incident) -> bool {
        (self.is_of_tap() || self.worst.qpn == incident.qpn) && fold_key(self.worst) == fold_key(incident)
    }

    fn empty(incident: &'a Incident) -> Self {
        let (first, last) = (incident.time, incident.time);
        Self { worst: incident, count: 0, first, last, missing: 0, resent_packets: 0, time_lost_s: 0.0 }
    }

    fn add(&mut self, incident: &'a Incident) {
        if (incident.severity, incident.time_lost_s) > (self.worst.severity, self.worst.time_lost_s) {
            self.worst = incident;
        }
        self.count += 1;
        self.first = self.first.min(incident.time);
        self.last = self.last.max(incident.time);
        self.missing += u64::from(incident.missing);
        self.resent_packets += incident.resent_packets;
        self.time_lost_s += incident.time_lost_s;
    }

    fn compare_cost(&self, other: &Self) -> Ordering {
        let is_critical = |row: &Self| row.worst.severity == Severity::Critical;
        ((is_critical(self), !self.is_of_tap()).cmp(&(is_critical(other), !other.is_of_tap())))
            .then(self.time_lost_s.total_cmp(&other.time_lost_s))
            .then((self.worst.severity, self.count).cmp(&(other.worst.severity, other.count)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Qpn, Seen};

    fn incident(kind: Kind, qpn: u32, time_lost_s: f64) -> Incident {
        Incident { kind, qpn: Some(Qpn::new(qpn)), time_lost_s, ..Incident::default() }
    }

    #[test]
    fn what_a_mirror_missed_is_one_row_for_each_tap_after_every_fault() {
        let missed = |(tap, qpn): (&str, u32)| Incident {
            seen: Seen { interface: Some(tap.into()), ..Seen::default() }.into(),
            ..incident(Kind::CaptureLoss, qpn, 9.0)
        };
        let incidents = [("a", 1), ("a", 2), ("a", 3), ("b", 1)].map(missed);
        let reorder = incident(Kind::Reorder, 1, 0.0);
        let rows = fold_repeats(incidents.iter().chain([&reorder]));
        assert_eq!(
            Vec::from_iter(rows.iter().map(|row| (row.is_of_tap(), row.count))),
            [(false, 1), (true, 3), (true, 1)]
        );
    }

    #[test]
    fn repeats_fold_by_flow_and_rank_by_their_summed_cost() {
        let incidents = [
            incident(Kind::Loss, 1, 0.25),
            incident(Kind::Loss, 2, 0.625),
            incident(Kind::Loss, 1, 0.5),
            incident(Kind::Timeout, 1, 1.0),
            Incident { severity: Severity::Critical, ..incident(Kind::FatalNak, 3, 0.0) },
        ];
        let rows = fold_repeats(&incidents);
        let summary: Vec<_> = rows.iter().map(|row| (row.worst.kind, row.count, row.time_lost_s)).collect();
        let expected = [
            (Kind::FatalNak, 1, 0.0),
            (Kind::Timeout, 1, 1.0),
            (Kind::Loss, 2, 0.75),
            (Kind::Loss, 1, 0.625),
        ];
        assert_eq!(summary, expected);
        assert_eq!(rows[2].worst.time_lost_s, 0.5);
    }
}
