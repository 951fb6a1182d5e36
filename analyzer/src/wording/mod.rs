//! Facts from a snapshot, put into words once for every output. A fact with nothing to say is an empty string.

pub mod connection;
pub mod heading;
pub mod monitor;
pub mod tap;
pub mod traffic;
pub mod verdict;

use crate::model::{Snapshot, Topic};

/// The text of each finding on `topic`, most important first.
pub fn findings_on(snapshot: &Snapshot, topic: Topic) -> impl Iterator<Item = String> {
    let on_topic = snapshot.health.findings.iter().filter(move |finding| finding.topic == topic);
    on_topic.map(|finding| finding.text.clone())
}
