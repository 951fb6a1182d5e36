//! Facts from a snapshot, put into words once for every output. A fact with nothing to say is an empty string.

pub mod alert;
pub mod check;
pub mod compare;
pub mod connection;
pub mod device;
pub mod diagnosis;
pub mod fleet;
mod health;
pub mod history;
mod incident;
pub mod job;
pub mod location;
mod loss;
pub mod monitor;
mod notes;
pub mod overview;
pub mod repeats;
pub mod storage;
pub mod tap;
pub mod traffic;
pub mod verdict;
pub mod why;

use rocemon_engine::Wording;
use rocemon_engine::collect::IncidentWording;
use rocemon_engine::collect::devices::DeviceVerdict;
use rocemon_engine::collect::verdict::Verdict;
use rocemon_engine::diagnose::Basis;
use rocemon_engine::diagnose::coverage::Doubt;
use rocemon_engine::diagnose::health::Headline;
use rocemon_engine::track::DiagnosisWording;

use crate::model::{Diagnosis, Incident, Name, Note, Sentences, Snapshot, Topic};

/// How many items a list within a line shows.
pub const MAX_LISTED: usize = 3;

/// Gives the engine's findings their words.
pub struct English;

impl IncidentWording for English {
    fn incident(&self, verdict: &Verdict, workers: &[Name; 2]) -> Sentences {
        incident::sentences(verdict, workers)
    }

    fn status(&self, verdict: &Verdict) -> Option<&'static str> {
        incident::status(verdict)
    }

    fn device_incident(&self, incident: &mut Incident, verdict: &DeviceVerdict) {
        device::fill_in(incident, verdict);
    }
}

impl DiagnosisWording for English {
    fn diagnosis(&self, diagnosis: &mut Diagnosis, basis: Option<&Basis>) {
        diagnosis::fill_in(diagnosis, basis);
    }
}

impl Wording for English {
    fn headline(&self, headline: &Headline, snapshot: &Snapshot) -> String {
        health::headline(headline, snapshot)
    }

    fn note(&self, note: &Note) -> String {
        notes::text(note)
    }

    fn doubt(&self, doubt: &Doubt) -> String {
        health::doubted("Partial:", doubt, &Snapshot::default())
    }
}

/// The text of each finding on `topic`, most important first.
pub fn findings_on(snapshot: &Snapshot, topic: Topic) -> impl Iterator<Item = String> {
    let on_topic = snapshot.health.findings.iter().filter(move |finding| finding.topic == topic);
    on_topic.map(|finding| finding.text.clone())
}
