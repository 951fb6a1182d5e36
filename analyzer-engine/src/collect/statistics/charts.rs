//! Gathers what a report draws: the timeline, and the traces of the worst incidents.

use std::time::Duration;

use super::Statistics;
use super::incident_traces::IncidentTraces;
use super::timeline::Timeline;
use crate::collect::clock::Clock;
use crate::collect::verdict::Verdict;
use crate::collect::view::View;
use crate::model::{Incident, Snapshot, Timestamp};

/// Between scans the slots are read only if they are few, or few beside the frames that have come.
const FEW_FLOWS: u64 = 256;
const FRAMES_PER_READ: u64 = 256;

#[derive(Default)]
pub(super) struct Charts {
    timeline: Timeline,
    frames_in_interval: u64,
    frames_in_burst: u64,
    incident_traces: IncidentTraces,
}

fn since_start(time: Timestamp, clock: &Clock) -> Duration {
    time.since(clock.started().unwrap_or(time))
}

impl Statistics {
    /// Many captures are shorter than the time between two scans, so replay also looks at the slots in between.
    pub fn extend_timeline(&mut self, frames: Option<u64>, view: &mut View<'_>) {
        let (charts, now) = (&mut self.charts, since_start(view.clock.now(), view.clock));
        charts.frames_in_interval += frames.unwrap_or_default();
        charts.frames_in_burst += frames.unwrap_or_default();
        let is_scanned = self.last_scan == view.clock.now();
        let is_cheap = view.flows.len() as u64 <= FEW_FLOWS.max(charts.frames_in_interval / FRAMES_PER_READ);
        // Replay ticks with no frames just before a silence.
        let ends_burst = frames == Some(0) && charts.frames_in_burst >= view.flows.len() as u64;
        if (charts.timeline.is_due(now) || ends_burst) && (is_scanned || is_cheap && frames.is_some()) {
            let unscanned = view.flows.iter().take_while(|_| !is_scanned);
            let uncounted = unscanned
                .filter_map(|(slot, _)| Some(self.flows[slot].uncounted_bytes(&view.table.read(slot)?)));
            charts.timeline.close_interval(now, self.overall.traffic.bytes + uncounted.sum::<u64>());
            charts.frames_in_interval = 0;
            if ends_burst {
                charts.frames_in_burst = 0;
            }
        }
    }

    /// `is_new` is false for a later account of an incident.
    pub fn chart(&mut self, incident: &Incident, verdict: &Verdict, is_new: bool, clock: &Clock) {
        if is_new {
            self.charts.timeline.add_incident(incident, since_start(verdict.began.time, clock));
        }
        let [stopped, resumed] = verdict.period();
        let last = verdict.evidence.iter().map(|(moment, _)| moment.time).fold(resumed, Ord::max);
        let period = [stopped.min(verdict.began.time), last.max(verdict.began.time)];
        self.charts.incident_traces.consider(incident, period, &self.traces, clock);
    }

    pub fn add_charts(&self, snapshot: &mut Snapshot, clock: &Clock) {
        snapshot.timeline =
            self.charts.timeline.intervals(since_start(clock.now(), clock), self.overall.traffic.bytes);
        snapshot.incident_traces = self.charts.incident_traces.all();
    }
}
