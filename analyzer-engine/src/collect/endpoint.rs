//! Takes in the readings of this host's RDMA devices, and adds what they show to the snapshot.

use std::time::Duration;

use super::Collector;
use crate::collect::devices::Reading;
use crate::collect::recorder::Recording;
use crate::model::{
    Address, DeviceHeadline, Kind, Note, QueuePair, Severity, Snapshot, Status, Timestamp, Worker,
};

/// Counters are read once a second, and some drivers refresh them no more often.
const COUNTER_LAG: Duration = Duration::from_secs(3);

impl Collector {
    /// `time` is when it was read, which may be a little before the last tick.
    pub fn take_reading(&mut self, time: Timestamp, reading: Reading) {
        let now = self.clock.now().max(time);
        let is_told_by_tap =
            matches!(&reading, Reading::Port(port) if self.has_tap_seen_a_fault_of(&port.addresses));
        for (verdict, is_new) in self.devices.take(reading, time, is_told_by_tap, || self.judge.next_id()) {
            let verdict = verdict.on_wall_clock(&self.clock);
            let mut incident = self.devices.incident(&verdict);
            self.incidents.wording.device_incident(&mut incident, &verdict);
            // Counters do not show what time was lost.
            let period = [time; 2];
            if is_new {
                self.statistics.count_incident(&incident);
                self.incidents.add(incident, Recording::None, period, now);
            } else {
                self.incidents.amend(incident, period, now);
            }
        }
    }

    fn has_tap_seen_a_fault_of(&self, addresses: &[Address]) -> bool {
        let since = self.clock.now().minus(COUNTER_LAG);
        addresses.iter().any(|&address| self.statistics.fabric().last_heard(address).is_some())
            && self.judge.has_seen_recovery_since(since)
    }

    /// This host's QPs, the open ones first.
    pub fn queue_pairs(&self) -> impl Iterator<Item = &QueuePair> {
        self.devices.queue_pairs()
    }

    /// What the ports say of themselves, if any are watched: the verdict for when no tap has seen RoCE, and the notes.
    pub(crate) fn device_health(&self, snapshot: &Snapshot) -> (Option<(Status, DeviceHeadline)>, Vec<Note>) {
        let (mut findings, incidents) = (self.devices.findings(&snapshot.devices), self.current_incidents());
        let has_rnr_waits = incidents.kinds.contains_key(&Kind::Rnr);
        let verdict =
            (!self.devices.is_empty()).then(|| self.devices.headline(&findings, has_rnr_waits, &self.clock));
        let is_headline =
            snapshot.totals.packets == 0 && incidents.worst.is_none_or(|it| it.severity == Severity::Info);
        findings.retain(|it| {
            !(is_headline && matches!(&verdict, Some((_, DeviceHeadline::Unsure(doubt))) if doubt == it))
        });
        let mut notes = Vec::from_iter(findings.into_iter().map(Note::Devices));
        if verdict.is_some() && snapshot.totals.packets == 0 && self.taps.has_interfaces() {
            notes.insert(0, Note::NoRoceAtTap { frames: snapshot.totals.frames });
        }
        (verdict, notes)
    }

    /// The processes that own this host's QPs.
    pub(crate) fn process_workers(&self) -> Vec<Worker> {
        self.devices.workers()
    }
}
