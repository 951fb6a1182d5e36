//! Reaching back into the store, for what a running process no longer holds or never saw.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::history::{Logged, MAX_INCIDENTS};
use super::{History, Note, Question, When};
use crate::model::Incident;
use crate::store::{Access, Location, Store};

/// Without `--since`, and with no log whose time would say which faults matter.
const DEFAULT_REACH: Duration = Duration::from_secs(24 * 3600);
const MAX_DIAGNOSES: usize = 128;

impl History {
    /// All of a store that the user has named, with no running process.
    pub fn of_store(location: &Location, question: &Question) -> Result<Self> {
        let mut history = Self::default();
        (history.now, history.is_of_a_monitor) = (crate::clock::now(), true);
        history.add_stored(location, question, question.since)?;
        Ok(history)
    }

    /// A store that cannot be read gets a note.
    pub fn reach_back(&mut self, location: &Location, question: &Question) {
        let default =
            (question.clue.is_none() && question.until.is_none()).then_some(When::Ago(DEFAULT_REACH));
        if let Err(error) = self.add_stored(location, question, question.since.or(default)) {
            self.notes.push(Note::StoreUnread(format!("{error:#}")));
        }
    }

    fn add_stored(&mut self, location: &Location, question: &Question, since: Option<When>) -> Result<()> {
        let (mut store, subject) = (Store::open(location, Access::Read)?, &question.subject);
        let (span, unreadable) =
            (When::span(since, question.until, self.now), || format!("cannot read {location}"));
        let held = BTreeSet::from_iter(self.incidents.iter().map(|it| (it.incident.time, it.incident.id)));
        let is_asked = |incident: &Incident, collector: &str| match subject.label() {
            Some((key, value)) => {
                [&incident.labels, &incident.peer_labels].iter().any(|it| it.get(key) == Some(value))
            }
            None => subject.concerns_incident(incident, Some(collector)),
        };
        let take = |incident: Incident, collector: Arc<str>| {
            if !held.contains(&(incident.time, incident.id)) && is_asked(&incident, &collector) {
                let collector = self.snapshot.is_none().then_some(collector);
                self.incidents.push_front(Logged { incident: Arc::new(incident), collector });
            }
            self.incidents.len() < MAX_INCIDENTS
        };
        store.incidents(&span, take).with_context(unreadable)?;
        self.notes.retain(|note| !matches!(note, Note::IncidentsForgotten(_)));
        self.notes.extend(
            (self.incidents.len() >= MAX_INCIDENTS).then_some(Note::OnlyLastIncidents(MAX_INCIDENTS)),
        );

        let explaining = self.incidents.iter().filter_map(|it| it.incident.diagnosis.as_ref());
        let explaining = BTreeSet::from_iter(explaining.map(|it| it.id()));
        let mut stored = Vec::new();
        let take = |crate::store::StoredDiagnosis { diagnosis, .. }| {
            let names_it =
                subject.host.as_ref().map_or(subject.qpn.is_none(), |it| it.is_suspect_of(&diagnosis));
            if names_it || explaining.contains(&diagnosis.id) {
                stored.push(diagnosis);
            }
            stored.len() < MAX_DIAGNOSES
        };
        store.diagnoses(&span, take).with_context(unreadable)?;
        self.stored_diagnoses = Some(stored);
        Ok(())
    }
}
