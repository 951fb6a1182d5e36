//! The list of settled incidents, which is capped, and their totals, which are exact.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::kept::Kept;
use crate::collect::wall_time::WallTime;
use crate::evidence::RECENT;
use crate::model::{Incident, IncidentSummary, Kind, KindTotal, Severity, Timestamp};

fn add_to(
    summary: &mut IncidentSummary,
    incident: &Arc<Incident>,
    is_new: bool,
    [of_its_kind, in_all]: [f64; 2],
) {
    let total = summary.kinds.entry(incident.kind).or_default();
    *total.of(incident.severity) += u64::from(is_new);
    total.time_lost_s += of_its_kind;
    summary.time_lost_s += in_all;
    consider(summary, incident);
}

fn consider(summary: &mut IncidentSummary, incident: &Arc<Incident>) {
    // A dying connection outranks any loss, however sustained.
    let weight =
        |it: &Incident| (it.severity, matches!(it.kind, Kind::Stall | Kind::FatalNak), it.time_lost_s);
    if summary.worst.as_ref().is_none_or(|worst| worst.id == incident.id || weight(incident) > weight(worst))
    {
        summary.worst = Some(incident.clone());
    }
}

#[derive(Default)]
pub struct IncidentLog {
    kept: Kept,
    pub(super) omitted: u64,
    whole_run: IncidentSummary,
    /// How many incidents of a kind have been amended from one severity to another.
    regraded: BTreeMap<(Kind, Severity, Severity), u64>,
    time_lost: WallTime,
    time_lost_by_kind: BTreeMap<Kind, WallTime>,
    /// One for each second that had an incident.
    seconds: VecDeque<(Timestamp, IncidentSummary)>,
}

impl IncidentLog {
    pub fn add(&mut self, incident: Arc<Incident>, period: [Timestamp; 2], now: Timestamp) {
        self.count(&incident, true, period, now);
        self.omitted += u64::from(self.kept.insert(incident).is_some());
    }

    /// Replaces an incident with a later account of it.
    pub fn amend(&mut self, mut incident: Incident, period: [Timestamp; 2], now: Timestamp) {
        let earlier = self.kept.remove(incident.id);
        if let Some(earlier) = &earlier {
            (incident.labels, incident.peer_labels) = (earlier.labels.clone(), earlier.peer_labels.clone());
            (incident.between, incident.dropped_at) = (earlier.between.clone(), earlier.dropped_at.clone());
            incident.diagnosis = earlier.diagnosis.clone();
            if earlier.severity != incident.severity {
                *self.regraded.entry((incident.kind, earlier.severity, incident.severity)).or_default() += 1;
            }
        }
        let incident = Arc::new(incident);
        self.count(&incident, false, period, now);
        if earlier.is_some() {
            self.kept.insert(incident);
        }
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut Arc<Incident>> {
        self.kept.get_mut(id)
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Arc<Incident>> {
        self.kept.iter_mut()
    }

    pub fn kinds(&self, is_regraded: bool) -> BTreeMap<Kind, KindTotal> {
        let mut kinds = self.whole_run.kinds.clone();
        let regraded = || self.regraded.iter().filter(|_| is_regraded);
        regraded().for_each(|(&(kind, _, to), count)| *kinds.entry(kind).or_default().of(to) += count);
        for (&(kind, from, _), &count) in regraded() {
            let total = kinds.entry(kind).or_default().of(from);
            *total = total.saturating_sub(count);
        }
        kinds
    }

    pub fn whole_run(&self) -> IncidentSummary {
        let mut all =
            IncidentSummary { is_whole_run: true, kinds: self.kinds(true), worst: None, ..self.whole_run };
        self.kept.in_order_of_id().into_iter().for_each(|incident| consider(&mut all, incident));
        all
    }

    fn count(&mut self, incident: &Arc<Incident>, is_new: bool, period: [Timestamp; 2], now: Timestamp) {
        let of_its_kind = self.time_lost_by_kind.entry(incident.kind).or_default().add(period);
        let time_lost_s = [of_its_kind, self.time_lost.add(period)];
        add_to(&mut self.whole_run, incident, is_new, time_lost_s);
        if self.seconds.back().is_none_or(|&(start, _)| now.since(start) >= Duration::from_secs(1)) {
            self.seconds.retain(|&(start, _)| now.since(start) < RECENT);
            self.seconds.push_back((now, IncidentSummary::default()));
        }
        if let Some((_, summary)) = self.seconds.back_mut() {
            add_to(summary, incident, is_new, time_lost_s);
        }
    }

    pub fn recent(&self, now: Timestamp) -> IncidentSummary {
        let mut sum = IncidentSummary::default();
        for (_, summary) in self.seconds.iter().filter(|&&(start, _)| now.since(start) < RECENT) {
            for (&kind, part) in &summary.kinds {
                let total = sum.kinds.entry(kind).or_default();
                total.info += part.info;
                total.warning += part.warning;
                total.critical += part.critical;
                total.time_lost_s += part.time_lost_s;
            }
            sum.time_lost_s += summary.time_lost_s;
            summary
                .worst
                .iter()
                .for_each(|worst| consider(&mut sum, self.kept.get(worst.id).unwrap_or(worst)));
        }
        sum
    }

    pub fn in_order_of_time(&self) -> Vec<Arc<Incident>> {
        let mut incidents: Vec<_> = self.kept.in_order_of_id().into_iter().cloned().collect();
        incidents.sort_by_key(|incident| (incident.time, incident.frame));
        incidents
    }
}
