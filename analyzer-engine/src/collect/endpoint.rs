//! Takes in the readings of this host's RDMA devices, and adds what they show to the snapshot.

use std::sync::Arc;

use super::{Engine, Event};
use crate::collect::devices::{DeviceHeadline, Reading};
use crate::collect::recorder::Recording;
use crate::findings::{self, Headline, Period};
use crate::model::{Finding, Kind, QueuePair, Scope, Severity, Snapshot, Status, Timestamp, Topic};

impl Engine {
    /// `time` is when it was read, which may be a little before the last tick.
    pub fn take_reading(&mut self, time: Timestamp, reading: Reading) {
        let now = self.clock.now().max(time);
        for (verdict, is_new) in self.devices.take(reading, time, || self.judge.next_id()) {
            let verdict = verdict.on_wall_clock(&self.clock);
            let mut incident = self.devices.incident(&verdict);
            self.wording.device_incident(&mut incident, &verdict);
            // Counters do not show what time was lost.
            let period = [time; 2];
            if is_new {
                let incident = Arc::new(incident);
                self.statistics.count_incident(&incident);
                self.incidents.add(incident.clone(), period, now);
                self.events.push(Event { incident, recording: Recording::None });
            } else {
                self.incidents.amend(incident, period, now);
            }
        }
    }

    /// This host's QPs, the open ones first.
    pub fn queue_pairs(&self) -> impl Iterator<Item = &QueuePair> {
        self.devices.queue_pairs()
    }

    /// Where the tap has seen no RoCE, the devices decide the health.
    pub(super) fn add_devices(&self, snapshot: &mut Snapshot, scope: Scope) {
        if self.devices.is_empty() {
            return;
        }
        snapshot.devices = self.devices.rows();
        snapshot.queue_pairs = self.devices.queue_pairs().take(scope.max_flows).cloned().collect();
        let mut findings = self.devices.findings(&snapshot.devices);
        if snapshot.totals.packets == 0 && snapshot.diagnoses.is_empty() {
            let (incidents, is_whole_run) = (self.incidents.current(&self.clock), self.clock.is_finished());
            let (status, headline) = match incidents.worst.filter(|it| it.severity > Severity::Info) {
                Some(worst) => {
                    let is_critical = worst.severity == Severity::Critical;
                    let period = Period { is_whole_run, kinds: incidents.kinds, ..Period::default() };
                    let status = if is_critical { Status::Critical } else { Status::Degraded };
                    (status, Headline::Incident { worst, period, has_traffic_stopped: false })
                }
                None => {
                    let has_rnr_waits = incidents.kinds.contains_key(&Kind::Rnr);
                    let (status, headline) = self.devices.headline(&findings, has_rnr_waits, &self.clock);
                    findings.retain(|it| !matches!(&headline, DeviceHeadline::Unsure(doubt) if doubt == it));
                    (status, Headline::Devices(headline))
                }
            };
            let headline = self.wording.headline(&headline, snapshot);
            let of_the_tap = std::mem::replace(&mut snapshot.health.headline, headline);
            if self.taps.has_interfaces() {
                snapshot.health.findings.push(Finding { topic: Topic::Capture, text: of_the_tap });
            }
            snapshot.health.status = status;
            snapshot.workers = self.devices.workers();
        }
        let worded = findings.into_iter().map(findings::Finding::Devices);
        let worded = worded.map(|it| Finding { topic: it.topic(), text: self.wording.finding(&it) });
        snapshot.health.findings.extend(worded);
    }
}
