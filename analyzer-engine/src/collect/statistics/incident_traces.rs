//! The PSN traces of the worst incidents, kept for the report after their flows have moved on.

use std::sync::Arc;

use super::trace::Traces;
use crate::collect::clock::Clock;
use crate::model::{FlowId, Incident, IncidentTrace, Kind, Mark, Severity, Side, Timestamp, TracePoint};

const MAX_TRACES: usize = 20;
const MAX_POINTS: usize = 100;
/// An incident that took no time is shown with what came before it.
const MIN_POINTS: usize = 4;

struct Kept {
    /// Reports fold the incidents that share these, and show the worst.
    row: (FlowId, Kind, Option<Side>),
    rank: (Severity, f64),
    trace: Arc<IncidentTrace>,
}

#[derive(Default)]
pub struct IncidentTraces(Vec<Kept>);

impl IncidentTraces {
    /// `period` holds all of the incident's evidence. A later account of an incident may be given too.
    pub fn consider(&mut self, incident: &Incident, period: [Timestamp; 2], traces: &Traces, clock: &Clock) {
        let Some(flow) = incident.flow else { return };
        let (row, rank) = ((flow, incident.kind, incident.side), (incident.severity, incident.time_lost_s));
        let least = || (0..self.0.len()).reduce(|a, b| if self.0[b].rank <= self.0[a].rank { b } else { a });
        let same_row = self.0.iter().position(|kept| kept.row == row);
        let rival = same_row.or_else(|| least().filter(|_| self.0.len() == MAX_TRACES));
        if rival.is_some_and(|rival| self.0[rival].rank >= rank) {
            return;
        }
        let mut trace = around(traces.recent(flow).collect(), period);
        trace.iter_mut().for_each(|point| point.time = clock.capture_time(point.time));
        if let Some(earlier) = rival.map(|rival| self.0.remove(rival).trace)
            && earlier.incident == incident.id
            && earlier.trace.len() > trace.len()
        {
            // Other flows' signals have pushed its beginning out since.
            trace.clone_from(&earlier.trace);
        }
        self.0.push(Kept { row, rank, trace: Arc::new(IncidentTrace { incident: incident.id, trace }) });
    }

    pub fn all(&self) -> Vec<Arc<IncidentTrace>> {
        self.0.iter().map(|kept| kept.trace.clone()).collect()
    }
}

/// The points within `period`, and for half as long on each side.
fn around(mut points: Vec<TracePoint>, [from, until]: [Timestamp; 2]) -> Vec<TracePoint> {
    // The time of the packet before a signal can be by the coarse clock, and so too early.
    let mut latest = Timestamp(0);
    for point in points.iter_mut().filter(|point| point.mark != Mark::Nak) {
        latest = latest.max(point.time);
        point.time = latest;
    }
    points.sort_by_key(|point| point.time);
    let margin = until.since(from) / 2;
    let before = |time: Timestamp| points.partition_point(|point| point.time < time);
    let end = points.partition_point(|point| point.time <= until.plus(margin));
    let start = before(from.minus(margin)).max(before(from).saturating_sub(MAX_POINTS / 4));
    // The sample before shows the way to the incident, unless it is so old that the incident would shrink to a dot.
    let start = start.saturating_sub(1).max(before(from.minus(8 * margin))).min(start);
    if end == before(from) {
        return Vec::new();
    }
    points[start.min(end.saturating_sub(MIN_POINTS))..end].iter().take(MAX_POINTS).copied().collect()
}
