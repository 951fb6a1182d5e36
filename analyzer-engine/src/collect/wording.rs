//! The sentences that the collector asks the program for.

use super::devices::DeviceVerdict;
use super::verdict::{Evidence, Verdict};
use crate::model::Incident;

pub trait IncidentWording {
    /// Fills in the incident's sentences. Its numbers and names are already there.
    fn incident(&self, incident: &mut Incident, verdict: &Verdict);
    fn device_incident(&self, incident: &mut Incident, verdict: &DeviceVerdict);
    fn evidence(&self, evidence: &Evidence) -> String;
}
