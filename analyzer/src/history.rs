//! `rocemon history`: what broke in some span of time, and who has done it before.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::{Diagnosis, Name, SCHEMA, Timestamp};
use crate::store::{Span, Store, StoredDiagnosis, StoredSteps};
use crate::why::Host;

const MAX_DIAGNOSES: usize = 10_000;
const MAX_JOBS: usize = 1024;
const MAX_STEP_TIMES: usize = 512;

/// What `rocemon history --format json` prints. Fields are added without changing `schema`, and never removed.
#[derive(Default, Serialize, JsonSchema)]
pub struct History {
    pub schema: u32,
    pub store: String,
    /// Those that lasted into the span, oldest first.
    pub diagnoses: Vec<PastDiagnosis>,
    /// Older ones, past the limit of 10,000.
    pub diagnoses_omitted: u64,
    /// The workers that those diagnoses name alone, worst first.
    pub offenders: Vec<Offender>,
    /// Oldest first.
    pub jobs: Vec<PastJob>,
    /// Rows of the store that made no sense.
    pub rows_skipped: u64,
}

#[derive(Serialize, JsonSchema)]
pub struct PastDiagnosis {
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    pub collector: Name,
    /// Up to now, or to the end of its recording, if it has not resolved.
    pub open_s: f64,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
pub struct Offender {
    pub worker: Name,
    /// Diagnoses that overlap, such as those of two collectors, count once.
    pub times: u64,
    pub open_s: f64,
}

#[derive(Serialize, JsonSchema)]
pub struct PastJob {
    pub collector: Name,
    pub workers: Vec<Name>,
    pub began: Timestamp,
    /// The end of its last step in the span, and how many it had made by then.
    pub ended: Timestamp,
    pub steps: u64,
    /// One for each minute, oldest first. A long run is thinned out evenly.
    pub step_times: Vec<StepTime>,
    /// The longest of all the minutes' typical steps.
    pub slowest_step_time_s: f64,
    #[serde(skip)]
    minutes: u64,
}

/// The median of the latest steps at one time.
#[derive(Serialize, JsonSchema)]
pub struct StepTime {
    pub time: Timestamp,
    pub step_time_s: f64,
    pub waiting_s: f64,
    pub communication_s: f64,
}

impl History {
    pub fn read(store: &mut Store, span: &Span, host: Option<&Host>, now: Timestamp) -> Result<Self> {
        let mut history = Self { schema: SCHEMA, ..Self::default() };
        store.diagnoses(span, |StoredDiagnosis { collector, diagnosis, until }| {
            let open_s = until.unwrap_or(now).since(diagnosis.opened.unwrap_or(now)).as_secs_f64();
            match host.is_none_or(|host| host.is_suspect_of(&diagnosis)) {
                true if history.diagnoses.len() == MAX_DIAGNOSES => history.diagnoses_omitted += 1,
                true => history.diagnoses.push(PastDiagnosis { diagnosis, collector, open_s }),
                false => {}
            }
            true
        })?;
        history.diagnoses.sort_by_key(|it| (it.diagnosis.opened, it.diagnosis.id.clone()));
        history.offenders = offenders(&history.diagnoses);
        history.jobs = jobs(store, span, host)?;
        history.rows_skipped = store.skipped;
        Ok(history)
    }
}

/// `diagnoses` are oldest first. One of two hosts that could not be told apart is no offender.
fn offenders(diagnoses: &[PastDiagnosis]) -> Vec<Offender> {
    let mut by_worker = BTreeMap::<&Name, (Offender, Timestamp)>::new();
    for PastDiagnosis { diagnosis, open_s, .. } in diagnoses {
        let ([worker], Some(opened)) = (&diagnosis.workers[..], diagnosis.opened) else { continue };
        let new = || (Offender { worker: worker.clone(), times: 0, open_s: 0.0 }, Timestamp(0));
        let (offender, counted_until) = by_worker.entry(worker).or_insert_with(new);
        let end = opened.plus(std::time::Duration::from_secs_f64(*open_s));
        offender.times += u64::from(opened > *counted_until);
        offender.open_s += end.since(opened.max(*counted_until)).as_secs_f64();
        *counted_until = end.max(*counted_until);
    }
    let mut offenders = Vec::from_iter(by_worker.into_values().map(|(offender, _)| offender));
    offenders.sort_by_key(|it| Reverse((it.times, it.open_s as u64)));
    offenders
}

fn jobs(store: &mut Store, span: &Span, host: Option<&Host>) -> Result<Vec<PastJob>> {
    // `None` for a job that the host has no part in.
    let (mut jobs, mut listed) = (BTreeMap::<_, Option<PastJob>>::new(), 0);
    store.steps(span, |row| {
        let job =
            jobs.entry((row.began, row.collector.clone(), row.first_worker.clone())).or_insert_with(|| {
                let has_host =
                    |job: &PastJob| host.is_none_or(|host| job.workers.iter().any(|it| host.is_worker(it)));
                Some(PastJob::ending_with(&row)).filter(has_host).inspect(|_| listed += 1)
            });
        job.iter_mut().for_each(|job| job.add_earlier(&row));
        listed < MAX_JOBS
    })?;
    let mut jobs = Vec::from_iter(jobs.into_values().flatten());
    jobs.iter_mut().for_each(|job| job.step_times.reverse());
    Ok(jobs)
}

impl PastJob {
    fn ending_with(row: &StoredSteps) -> Self {
        let (collector, workers, &StoredSteps { began, ended, steps, .. }) =
            (row.collector.clone(), row.workers(), row);
        Self {
            collector,
            workers,
            began,
            ended,
            steps,
            step_times: Vec::new(),
            slowest_step_time_s: 0.0,
            minutes: 0,
        }
    }

    fn add_earlier(
        &mut self,
        &StoredSteps { ended, step_time_s, waiting_s, communication_s, .. }: &StoredSteps,
    ) {
        self.slowest_step_time_s = self.slowest_step_time_s.max(step_time_s);
        if self.minutes.is_multiple_of((self.minutes / MAX_STEP_TIMES as u64 + 1).next_power_of_two()) {
            if self.step_times.len() == MAX_STEP_TIMES {
                self.step_times = self.step_times.drain(..).step_by(2).collect();
            }
            self.step_times.push(StepTime { time: ended, step_time_s, waiting_s, communication_s });
        }
        self.minutes += 1;
    }
}
