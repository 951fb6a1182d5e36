//! The findings about the ports, and the headline when they have had no incident.

use super::{Devices, Meaning, Port};
use crate::collect::clock::Clock;
use crate::model::{Device, DeviceFinding, DeviceHeadline, SILENCE, Status};

impl Devices {
    /// `rows` are those of [`Devices::rows`].
    pub fn findings(&self, rows: &[Device]) -> Vec<DeviceFinding> {
        let ports = |holds: &dyn Fn(&Port) -> bool| {
            Some(Vec::from_iter(self.ports.iter().filter(|port| holds(port)).map(Port::name)))
                .filter(|names| !names.is_empty())
        };
        let is_present = |port: &Port| port.description().state.is_some();
        let in_error = rows.iter().map(|row| row.queue_pairs_in_error).sum();
        let omitted = self.queue_pairs.values().map(|it| it.omitted).sum();
        let saturated = rows.iter().find(|row| row.saturated.iter().any(|name| is_error(name)));
        let failure =
            self.queue_pairs.iter().find_map(|(name, it)| Some((name.clone(), it.failure.clone()?)));
        let unreadable = self.ports.iter().find(|port| !port.unreadable.is_empty());
        let over_limit = self.ports.iter().find(|port| port.omitted != (0, 0));
        let all = [
            ports(&|port| !is_present(port)).map(DeviceFinding::Absent),
            ports(&|port| is_present(port) && !port.description().is_active()).map(DeviceFinding::NotActive),
            ports(&|port| is_present(port) && !port.counters.has(Meaning::is_error))
                .map(DeviceFinding::NoErrorCounters),
            saturated.map(|row| DeviceFinding::Saturated(row.port_name(), row.saturated.clone())),
            unreadable.map(|port| DeviceFinding::Unreadable(port.name(), port.unreadable.clone())),
            over_limit.map(|port| {
                let (counters, addresses) = port.omitted;
                DeviceFinding::Omitted { port: port.name(), counters, addresses }
            }),
            (in_error > 0).then_some(DeviceFinding::QueuePairsInError(in_error)),
            failure.map(|(device, reason)| DeviceFinding::QueuePairsUnknown { device, reason }),
            (omitted > 0).then_some(DeviceFinding::QueuePairsOmitted(omitted)),
        ];
        all.into_iter().flatten().collect()
    }

    pub fn headline(
        &self,
        findings: &[DeviceFinding],
        has_rnr_waits: bool,
        clock: &Clock,
    ) -> (Status, DeviceHeadline) {
        let is_final = clock.is_finished();
        // The second port of a card often has no cable.
        let has_active_port = self.ports.iter().any(|port| port.description().is_active());
        let casts_doubt = |finding: &&DeviceFinding| match finding {
            DeviceFinding::NotActive(_) => !has_active_port,
            DeviceFinding::QueuePairsUnknown { .. } | DeviceFinding::QueuePairsOmitted(_) => false,
            // A port always lacks the counters that its firmware refuses. One that has stopped is another matter.
            DeviceFinding::Unreadable(..) => {
                self.ports.iter().any(|port| port.unreadable.iter().any(|name| port.counters.is_known(name)))
            }
            DeviceFinding::Omitted { counters, .. } => *counters > 0,
            _ => true,
        };
        let last_traffic = self.ports.iter().filter_map(|port| port.last_traffic).max();
        let stopped = last_traffic.filter(|&time| self.last_reading.since(time) >= SILENCE);
        if let Some(doubt) = findings.iter().find(casts_doubt) {
            (Status::Unsure, DeviceHeadline::Unsure(doubt.clone()))
        } else if self.ports.iter().all(|port| port.comparisons == 0) {
            (Status::NoTraffic, DeviceHeadline::Starting)
        } else if let Some(time) = stopped.filter(|_| is_final) {
            (Status::Stopped, DeviceHeadline::Stopped(clock.capture_time(time)))
        } else if last_traffic.is_some() && stopped.is_none() {
            (Status::Healthy, DeviceHeadline::Healthy { is_whole_run: is_final, has_rnr_waits })
        } else {
            (
                Status::NoTraffic,
                DeviceHeadline::NoTraffic { since: last_traffic.map(|time| clock.capture_time(time)) },
            )
        }
    }
}

fn is_error(name: &str) -> bool {
    Meaning::of(name).is_some_and(Meaning::is_error)
}
