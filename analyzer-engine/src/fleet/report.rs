//! Puts a fleet's snapshot together.

use super::{Fleet, SILENT_AFTER};
use crate::diagnose::coverage::Doubt;
use crate::diagnose::health::Situation;
use crate::evidence::Coverage;
use crate::model::{self, Collector, Note, SILENCE, Snapshot, Source, Timestamp};

/// NTP keeps clocks far closer than this.
const NOTED_OFFSET_S: f64 = 0.2;

impl Fleet {
    /// A fleet that is running gives the time on the wall, by which its collectors fall silent even if no round ends.
    pub fn snapshot(&self, source: Source, wall_time: Option<Timestamp>) -> Snapshot {
        let (is_final, now) = (self.is_finished, wall_time.unwrap_or(self.now));
        let time = if self.started.is_some() { self.now } else { now };
        let mut snapshot =
            Snapshot { schema: model::SCHEMA, source, started: self.started, time, ..Snapshot::default() };
        self.traffic.add_to(&mut snapshot, is_final, &self.names);
        snapshot.incidents = self.incidents.listed.iter().cloned().collect();
        snapshot.kinds = self.incidents.kinds.clone();
        snapshot.totals.incidents = snapshot.kinds.values().map(|total| total.count()).sum();
        snapshot.incidents_omitted = snapshot.totals.incidents - snapshot.incidents.len() as u64;

        let (mut collectors, mut doubts, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        for (name, member) in &self.members {
            let (coverage, doubt) = self.diagnoser.coverage(name, &Coverage::default(), is_final);
            let far_off = member.far_off.map(|ahead| ahead.as_secs_f64());
            let (doubt, clock_ahead_s) =
                (far_off.map(|_| Doubt::ClockOff).or(doubt), far_off.or(self.clocks.ahead_s(name)));
            let noted = clock_ahead_s.filter(|ahead_s| ahead_s.abs() >= NOTED_OFFSET_S);
            notes.extend(noted.map(|ahead_s| Note::ClockOff {
                collector: name.clone(),
                ahead_s,
                is_corrected: far_off.is_none(),
            }));
            collectors.push(Collector {
                name: name.clone(),
                last_heard: member.last_heard,
                silent: now.since(member.last_heard) >= SILENT_AFTER || is_final && member.had_gap,
                packets: self.diagnoser.window().views().get(name).map_or(0, |view| view.whole_run.packets),
                filter: coverage.filter(),
                clock_ahead_s,
                doubt: doubt.as_ref().map(|doubt| self.wording.doubt(doubt)),
            });
            doubts.extend(doubt.map(|doubt| (name, doubt)));
        }
        let silent = Vec::from_iter(collectors.iter().filter(|it| it.silent).map(|it| it.name.clone()));
        // A switch's samples add to what mirrors show, and take nothing from it.
        doubts.retain(|(_, doubt)| *doubt != Doubt::OnlySflow || snapshot.totals.packets == 0);
        let mut doubt =
            doubts.into_iter().next().map(|(name, doubt)| Doubt::OfCollector(name.clone(), Box::new(doubt)));
        if !silent.is_empty() {
            // Nothing shows whether the hosts that it watched have gone quiet.
            for worker in &mut snapshot.workers {
                worker.last_sent.take_if(|sent| time.since(*sent) >= SILENCE);
            }
            notes.insert(0, Note::SilentCollectors(silent.clone()));
            doubt = Some(Doubt::Silent(silent));
        }
        snapshot.collectors = Some(collectors);

        let mut states = self.diagnoser.window().views().values().flat_map(|view| view.edges.values());
        let is_all_acknowledged =
            states.all(|edge| edge.state.get().is_none_or(|it| it.is_acknowledged != Some(false)));
        let situation = Situation {
            is_final,
            is_live: wall_time.is_some(),
            has_recent_packets: is_final || self.traffic.is_recent(now),
            doubt,
            incidents: self.incidents.summary(self.now, is_final),
            devices: None,
            is_all_acknowledged: &|| is_all_acknowledged,
        };
        self.diagnoser.add_to(&mut snapshot, situation, notes, &|time| time, self.wording);
        snapshot
    }
}
