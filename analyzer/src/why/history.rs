//! What a report is drawn from: a running process, the store, an events file or a capture.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::{Note, Question, When, events};
use crate::model::{Cause, Diagnosis, Incident, Name, Settled, Snapshot, Timestamp};
use crate::names::{FlowEnds, Names, WorkerRules};
use crate::text::End;

pub(super) const MAX_INCIDENTS: usize = 50_000;
/// An incident does not record its partition.
const DEFAULT_PKEY: u16 = 0xffff;

#[derive(Default)]
pub struct History {
    /// Narrowed to the subject, and without its incidents. An events file has none.
    pub(super) snapshot: Option<Snapshot>,
    /// The newest that concern the subject.
    pub(super) incidents: VecDeque<Logged>,
    /// What `--since 30m` counts back from.
    pub(super) now: Timestamp,
    /// What the history may lack.
    pub(super) notes: Vec<Note>,
    /// A monitor watches other jobs too, and at another time than a log's.
    pub(super) is_of_a_monitor: bool,
    /// Those that concern the subject, the latest first, if a store has been read.
    pub(super) stored_diagnoses: Option<Vec<Diagnosis>>,
    overflowed: bool,
}

pub(super) struct Logged {
    pub incident: Arc<Incident>,
    /// The host whose events file it is from.
    pub collector: Option<Name>,
}

impl History {
    /// From a snapshot that a running process has narrowed to the subject.
    pub fn of_snapshot(mut snapshot: Snapshot) -> Self {
        let incidents =
            snapshot.incidents.drain(..).map(|incident| Logged { incident, collector: None }).collect();
        let mut history = Self { incidents, is_of_a_monitor: true, ..Self::default() };
        if snapshot.incidents_omitted > 0 {
            history.notes.push(Note::IncidentsForgotten(snapshot.incidents_omitted));
        }
        history.with_snapshot(snapshot)
    }

    /// The file in which a running process keeps its history.
    pub fn store_file(&self) -> Option<&Path> {
        self.snapshot.as_ref()?.source.store.as_ref().map(Path::new).filter(|path| path.is_absolute())
    }

    /// From a capture that is being replayed. Its end is not known yet, so only a fixed `--until` applies.
    pub fn add_replayed(&mut self, settled: Vec<Settled>, notices: Vec<String>, question: &Question) {
        let until = question.until.filter(|until| matches!(until, When::At(_)));
        self.notes.extend(notices.into_iter().map(Note::OfCapture));
        settled.into_iter().for_each(|settled| self.add(settled.explained(), None, question, until));
    }

    /// Completes the history with the capture's final snapshot.
    pub fn end_replay(mut self, mut snapshot: Snapshot, question: &Question) -> Self {
        let subject = question.subject.among(&snapshot.workers);
        self.incidents.retain(|it| subject.concerns(End::of_incident(&it.incident)));
        // An incident's cost and cause can change after it was raised: a silent peer may be heard again.
        let mut latest: foldhash::HashMap<_, _> =
            snapshot.incidents.drain(..).map(|it| (it.id, it)).collect();
        for Logged { incident, .. } in &mut self.incidents {
            if let Some(amended) = latest.remove(&incident.id) {
                *incident = amended;
            }
        }
        subject.narrow(&mut snapshot);
        self.with_snapshot(snapshot)
    }

    fn with_snapshot(mut self, snapshot: Snapshot) -> Self {
        if snapshot.flows_omitted > 0 {
            self.notes.push(Note::FlowsNotSearched(snapshot.flows_omitted));
        }
        Self { now: snapshot.time, snapshot: Some(snapshot), ..self }
    }

    /// Events have no labels, so those come from `rules`.
    pub fn of_events(paths: &[impl AsRef<Path>], question: &Question, rules: &WorkerRules) -> Result<Self> {
        let label = question.subject.label();
        ensure!(
            label.is_none() || matches!(rules, WorkerRules::Named(..)),
            "an events file has no labels; give the file that has them with --workers"
        );
        let mut history = Self { now: crate::clock::now(), ..Self::default() };
        for path in paths.iter().map(AsRef::as_ref) {
            let take = |incident, collector| {
                if label.is_none_or(|label| has_label(&incident, label, rules)) {
                    history.add(Arc::new(incident), collector, question, question.until);
                }
            };
            let note = events::read(path, take).with_context(|| format!("cannot read {}", path.display()))?;
            history.notes.extend(note);
        }
        if history.incidents.iter().any(|it| it.incident.cause == Some(Cause::PeerSilent)) {
            history.notes.push(Note::EventsAreAsRaised);
        }
        Ok(history)
    }

    fn add(
        &mut self,
        incident: Arc<Incident>,
        collector: Option<Name>,
        question: &Question,
        until: Option<When>,
    ) {
        let is_too_late = until.is_some_and(|until| incident.time > until.seen_from(self.now));
        let Question { subject, .. } = question;
        if is_too_late
            || subject.label().is_none() && !subject.concerns_incident(&incident, collector.as_deref())
        {
            return;
        }
        self.incidents.push_back(Logged { incident, collector });
        if self.incidents.len() > MAX_INCIDENTS {
            self.incidents.pop_front();
            if !std::mem::replace(&mut self.overflowed, true) {
                self.notes.push(Note::OnlyLastIncidents(MAX_INCIDENTS));
            }
        }
    }
}

fn has_label(incident: &Incident, (key, value): (&String, &String), rules: &WorkerRules) -> bool {
    let Incident { src, dst, qpn, peer_qpn, .. } = *incident;
    let flow = FlowEnds { src, dst, qpn: qpn.unwrap_or_default(), peer_qpn, pkey: DEFAULT_PKEY };
    [rules.sender(&flow), rules.receiver(&flow)].iter().any(|worker| worker.labels.get(key) == Some(value))
}
