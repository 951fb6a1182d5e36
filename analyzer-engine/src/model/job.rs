use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr, VariantArray};

use super::{Name, Timestamp};

/// Workers that exchange data in steps. Its times are medians: over the latest steps while running, and over the whole
/// run in a final report. They are null unless the whole pattern has been seen to repeat three times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Job {
    pub pattern: Pattern,
    /// The tap shows only parts of a ring.
    pub partial: bool,
    /// Of a ring, in the order that data flows.
    pub workers: Vec<Name>,
    pub steps: u64,
    pub step_time_s: Option<f64>,
    /// From the end of a step until the workers arrive at the next.
    pub compute_s: Option<f64>,
    /// From then until the last one has arrived.
    pub waiting_s: Option<f64>,
    /// From then until the step ends.
    pub communication_s: Option<f64>,
    /// How long after its peers each of `workers` arrives, over the latest steps. Empty where workers take turns, as in a pipeline.
    pub lateness_s: Vec<Option<f64>>,
    /// The share of the time for which the job has lately waited for each of `workers`, from 0 to 1. Empty likewise.
    pub waited_for: Vec<Option<f64>>,
    pub began: Timestamp,
    /// The end of its latest step.
    pub ended: Timestamp,
    /// The origin of a hang.
    pub waiting_for: Vec<Name>,
    /// The latest steps, oldest first.
    pub recent_steps: Vec<Step>,
    /// Step time over the whole run, oldest first. A long run is thinned out evenly.
    pub step_times_s: Vec<f32>,
}

impl Job {
    /// A name that lasts as long as its workers stay the same.
    pub fn first_worker(&self) -> &str {
        self.workers.iter().min().map_or("", |name| name)
    }

    pub fn lateness(&self) -> impl Iterator<Item = (&Name, f64)> {
        self.workers.iter().zip(&self.lateness_s).filter_map(|(name, &late)| Some((name, late?)))
    }

    pub fn shares_of_waiting(&self) -> impl Iterator<Item = (&Name, f64)> {
        self.workers.iter().zip(&self.waited_for).filter_map(|(name, &share)| Some((name, share?)))
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Pattern {
    Ring,
    AllToAll,
    #[default]
    Other,
}

/// One step of a job. The first has no time, since its beginning was not seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Step {
    pub ended: Timestamp,
    pub step_time_s: Option<f32>,
    pub waiting_s: f32,
    pub communication_s: f32,
    /// As the job's.
    pub lateness_s: Vec<Option<f32>>,
}
