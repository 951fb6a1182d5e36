use std::cmp::Ordering;
use std::hash::Hash;

use foldhash::HashMap;

use crate::model::{Incident, Severity, Timestamp};

/// The incidents of one kind on one flow, as one row.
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
/// shows no lost time on the wire. After that, rows are ordered by time lost.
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
    let qpn = incident.qpn.ok_or(incident.peer_qpn);
    let port = incident.device.as_ref().map(|device| (device.port_name(), incident.peer_qpn));
    (incident.src, incident.dst, qpn, incident.vni, incident.kind, incident.side, port)
}

impl<'a> Repeats<'a> {
    pub fn holds(&self, incident: &Incident) -> bool {
        fold_key(self.worst) == fold_key(incident)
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
        (is_critical(self).cmp(&is_critical(other)))
            .then(self.time_lost_s.total_cmp(&other.time_lost_s))
            .then((self.worst.severity, self.count).cmp(&(other.worst.severity, other.count)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Kind, Qpn};

    fn incident(kind: Kind, qpn: u32, time_lost_s: f64) -> Incident {
        Incident { kind, qpn: Some(Qpn::new(qpn)), time_lost_s, ..Incident::default() }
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
