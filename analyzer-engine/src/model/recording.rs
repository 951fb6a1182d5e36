use std::sync::Arc;

use super::{Diagnosis, Explanation, Incident, Timestamp};

/// An incident that has just got its verdict.
#[derive(Clone, Debug)]
pub struct Settled {
    pub incident: Arc<Incident>,
    /// The one that the incident names, as it stood then.
    pub diagnosis: Option<Arc<Diagnosis>>,
    /// Its connection's headers around it, in order. Empty unless the flight recorder is on.
    pub headers: Vec<RecordedFrame>,
}

impl Settled {
    pub fn new(incident: Arc<Incident>) -> Self {
        Self { incident, diagnosis: None, headers: Vec::new() }
    }

    /// The incident with its whole diagnosis in it, as events and alerts have it. Making that takes a copy.
    pub fn explained(&self) -> Arc<Incident> {
        let Some(diagnosis) = self.diagnosis.clone() else { return self.incident.clone() };
        Arc::new(Incident {
            diagnosis: Some(Explanation::Whole(diagnosis)),
            ..Incident::clone(&self.incident)
        })
    }
}

/// An Ethernet frame, cut after its transport headers.
#[derive(Clone, Debug)]
pub struct RecordedFrame {
    pub time: Timestamp,
    pub data: Vec<u8>,
    pub wire_len: u32,
    /// The packet that first showed the incident; exactly one in a recording.
    pub shows_incident: bool,
}
