//! Gives each event the diagnosis that accounts for it, so that an alert says where to look.

use std::sync::Arc;
use std::time::Duration;

use super::{Engine, Event};
use crate::collect::table::FlowTable;
use crate::diagnose::{self, Unworded};
use crate::model::{Diagnosis, Severity, Timestamp};

/// Diagnoses are made afresh after this long, and sooner when there have been a quarter more faults.
const KEPT_FOR: Duration = Duration::from_secs(2);
/// Making them takes a scan of the table, which so many flows for each new fault pay for.
const FLOWS_PER_FAULT: usize = 1024;

#[derive(Default)]
pub(super) struct Explanations {
    diagnoses: Vec<(Unworded, Arc<Diagnosis>)>,
    made_at: Timestamp,
    /// Since there was last a minute without any, and how many of those came before `made_at`.
    faults: usize,
    faults_then: usize,
}

impl Engine {
    /// The incidents that have been settled since the last call.
    pub fn events(&mut self, table: &dyn FlowTable) -> Vec<Event> {
        let mut events = std::mem::take(&mut self.events);
        let faults = events.iter().filter(|event| event.incident.severity > Severity::Info).count();
        let Some(mut known) = self.explanations.take_if(|_| faults > 0) else { return events };
        let age = self.clock.now().since(known.made_at);
        if age > crate::collect::incidents::RECENT {
            known = Explanations::default();
        }
        known.faults += faults;
        let enough = (known.faults_then / 4).max(self.flows.len() / FLOWS_PER_FAULT);
        if age >= KEPT_FOR || known.faults - known.faults_then > enough || self.clock.is_finished() {
            if !self.clock.is_finished() {
                self.scan(table);
            }
            let found = self.diagnoses();
            let word = |it: Unworded| (it.clone(), Arc::new(diagnose::worded(it, self.wording)));
            known.diagnoses = found.into_iter().map(word).collect();
            (known.made_at, known.faults_then) = (self.clock.now(), known.faults);
        }
        for Event { incident, .. } in &mut events {
            if let Some((_, worded)) = known.diagnoses.iter().find(|(it, _)| diagnose::explains(it, incident))
            {
                Arc::make_mut(incident).diagnosis = Some(worded.clone());
            }
        }
        self.explanations = Some(known);
        events
    }
}
