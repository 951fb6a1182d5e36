//! Facts from a snapshot, put into words once for every output. A fact with nothing to say is an empty string.

pub mod connection;
pub mod device;
mod diagnosis;
mod findings;
pub mod heading;
mod health;
mod incident;
pub mod job;
pub mod location;
mod loss;
pub mod monitor;
pub mod tap;
pub mod traffic;
pub mod verdict;
pub mod why;

use rocemon_engine::collect::devices::DeviceVerdict;
use rocemon_engine::collect::verdict::{Evidence, Verdict};
use rocemon_engine::findings::{Basis, Finding, Headline, Wording};

use crate::model::{Diagnosis, Incident, Snapshot, Topic};

/// Gives the engine's findings their words.
pub struct English;

impl Wording for English {
    fn incident(&self, incident: &mut Incident, verdict: &Verdict) {
        incident::fill_in(incident, verdict);
    }

    fn device_incident(&self, incident: &mut Incident, verdict: &DeviceVerdict) {
        device::fill_in(incident, verdict);
    }

    fn evidence(&self, evidence: &Evidence) -> String {
        incident::evidence(evidence)
    }

    fn diagnosis(&self, diagnosis: &mut Diagnosis, basis: &Basis) {
        diagnosis::fill_in(diagnosis, basis);
    }

    fn headline(&self, headline: &Headline, snapshot: &Snapshot) -> String {
        health::headline(headline, snapshot)
    }

    fn finding(&self, finding: &Finding) -> String {
        findings::text(finding)
    }
}

/// The text of each finding on `topic`, most important first.
pub fn findings_on(snapshot: &Snapshot, topic: Topic) -> impl Iterator<Item = String> {
    let on_topic = snapshot.health.findings.iter().filter(move |finding| finding.topic == topic);
    on_topic.map(|finding| finding.text.clone())
}
