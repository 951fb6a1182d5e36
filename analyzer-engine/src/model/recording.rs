use std::sync::Arc;

use super::{Incident, Timestamp};

/// An incident that has just got its verdict.
#[derive(Clone, Debug)]
pub struct Settled {
    pub incident: Arc<Incident>,
    /// Its connection's headers around it, in order. Empty unless the flight recorder is on.
    pub headers: Vec<RecordedFrame>,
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
