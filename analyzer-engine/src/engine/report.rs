//! Puts the snapshot together from what each stage knows.

use super::Engine;
use crate::collect::table::FlowTable;
use crate::diagnose::health::Situation;
use crate::diagnose::{Directory, drops};
use crate::model::{Address, Icrc, Identity, Mac, Name, Note, Scope, Snapshot};
use crate::{collect, model};

impl Directory for collect::Collector {
    fn identity(&self, address: Address) -> Identity {
        self.workers().identity_at(address)
    }

    fn name_of_mac(&self, mac: Mac) -> Option<Name> {
        self.workers().names().name_of_mac(mac)
    }

    fn name_of_switch(&self, agent: Address) -> Option<Name> {
        self.workers().names().name_of_switch(agent)
    }
}

impl Engine {
    /// Everything but the source, which the caller knows, as it knows the results of checking the `icrc`.
    pub fn snapshot(&mut self, scope: Scope, icrc: Option<Icrc>, table: &dyn FlowTable) -> Snapshot {
        let mut snapshot = self.collector.snapshot(scope, icrc, table);
        let (collector, clock) = (&self.collector, self.collector.clock());
        snapshot.drop_reports =
            drops::reports(collector.drops(), collector).into_iter().map(|(report, _)| report).collect();
        for (&kind, &count) in &self.unexplained {
            snapshot.kinds.entry(kind).or_default().unexplained = count;
        }
        let is_final = clock.is_finished();
        let (coverage, doubt) =
            self.diagnoser.coverage(&self.name, &collector.pending_coverage(table), is_final);
        let (devices, mut notes) = collector.device_health(&snapshot);
        notes.splice(..0, collector.fabric_notes(&snapshot.workers));
        let limits = collector.limits(&snapshot.workers).chain(self.diagnoser.limits());
        let reached = Vec::from_iter(limits.filter_map(|(limit, is_reached)| is_reached.then_some(limit)));
        notes.extend((!reached.is_empty()).then_some(Note::LimitsReached(reached)));
        let situation = Situation {
            is_final,
            is_live: clock.is_live(),
            has_recent_packets: coverage.packets > 0,
            doubt,
            incidents: collector.current_incidents(),
            devices,
            is_all_acknowledged: &|| collector.is_all_acknowledged(table),
        };
        self.diagnoser.add_to(
            &mut snapshot,
            situation,
            notes,
            &|time| clock.capture_time(time),
            self.wording,
        );
        if snapshot.totals.packets == 0 && !snapshot.devices.is_empty() {
            snapshot.workers = collector.process_workers();
        }
        clock.correct_copied_times(&mut snapshot);
        snapshot.schema = model::SCHEMA;
        snapshot
    }
}
