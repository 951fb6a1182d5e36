//! The sentences that the collector asks the program for.

use super::devices::DeviceVerdict;
use super::verdict::Verdict;
use crate::model::{Incident, Name, Sentences};

pub trait IncidentWording: Sync {
    /// `workers` are the one whose data was harmed, and the one that should have got it.
    fn incident(&self, verdict: &Verdict, workers: &[Name; 2]) -> Sentences;
    /// The completion status that the application gets.
    fn status(&self, verdict: &Verdict) -> Option<&'static str>;
    /// Fills in the incident's status and sentences. Its numbers and names are already there.
    fn device_incident(&self, incident: &mut Incident, verdict: &DeviceVerdict);
}
