//! Rows as records. A row that makes no sense is skipped and counted.

use std::ops::{ControlFlow, RangeInclusive};

use anyhow::Result;
use rocemon_engine::track::Memory;

use super::rows::{STILL_OPEN, unpacked};
use super::tables::{self, Select, Value};
use super::{Author, Store};
use crate::model::{Diagnosis, Incident, Name, Timestamp};

/// The engine keeps no more.
const MAX_REMEMBERED: usize = 4096;

pub type Span = RangeInclusive<Timestamp>;

pub struct StoredDiagnosis {
    pub collector: Name,
    pub diagnosis: Diagnosis,
    /// When it resolved, or its recording ended. `None` while it goes on.
    pub until: Option<Timestamp>,
}

/// A job's typical step in one minute.
pub struct StoredSteps {
    pub collector: Name,
    pub first_worker: Name,
    pub began: Timestamp,
    pub ended: Timestamp,
    /// Since it began.
    pub steps: u64,
    pub step_time_s: f64,
    pub waiting_s: f64,
    pub communication_s: f64,
    workers: Value,
}

impl StoredSteps {
    pub fn workers(&self) -> Vec<Name> {
        unpacked(&self.workers).unwrap_or_default()
    }
}

impl Store {
    /// Ends when `each` returns false.
    pub(super) fn read<T>(
        &mut self,
        select: &Select,
        decode: impl Fn(&[Value]) -> Option<T>,
        mut each: impl FnMut(T) -> bool,
    ) -> Result<()> {
        self.database.select(select, &mut |row| {
            let goes_on = decode(&row).map(&mut each);
            self.skipped += u64::from(goes_on.is_none());
            if goes_on == Some(false) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    }

    /// What an earlier run of this author has left open, and all that its collector has seen resolve.
    pub fn memory(&mut self, Author { collector, source }: &Author) -> Result<Memory> {
        let (mut memory, Some(source)) = (Memory::default(), source) else { return Ok(Memory::default()) };
        let own = ("collector =", Value::text(collector));
        let open = [own.clone(), ("source =", Value::text(source)), ("until =", STILL_OPEN.into())];
        let select = Select::of(&tables::DIAGNOSES, open).then("ORDER BY began DESC");
        self.read(&select, |row| unpacked(row.last()?), |open| push(&mut memory.open, open))?;

        let select =
            Select::of(&tables::DIAGNOSES, [own, ("until <", STILL_OPEN.into())]).then("ORDER BY until DESC");
        self.read(&select, diagnosis, |it| {
            it.diagnosis.is_open() || push(&mut memory.resolved, it.diagnosis)
        })?;
        memory.resolved.reverse();
        Ok(memory)
    }

    /// Those that lasted into the span, the latest first.
    pub fn diagnoses(&mut self, span: &Span, each: impl FnMut(StoredDiagnosis) -> bool) -> Result<()> {
        let overlaps = [("until >=", (*span.start()).into()), ("began <=", (*span.end()).into())];
        self.read(&Select::of(&tables::DIAGNOSES, overlaps).then("ORDER BY began DESC"), diagnosis, each)
    }

    /// The latest first, each with its collector.
    pub fn incidents(&mut self, span: &Span, mut each: impl FnMut(Incident, Name) -> bool) -> Result<()> {
        let decode = |row: &[Value]| {
            let [_, collector, .., incident] = row else { return None };
            Some((serde_json::from_str(incident.as_text()?).ok()?, collector.as_text()?.into()))
        };
        let select = Select::of(&tables::INCIDENTS, within(span)).then("ORDER BY time DESC");
        self.read(&select, decode, |(incident, collector)| each(incident, collector))
    }

    /// The latest first.
    pub fn steps(&mut self, span: &Span, each: impl FnMut(StoredSteps) -> bool) -> Result<()> {
        let decode = |row: &[Value]| {
            let [_, collector, job, began, ended, steps, step_time, waiting, communication, workers] = row
            else {
                return None;
            };
            Some(StoredSteps {
                collector: collector.as_text()?.into(),
                first_worker: job.as_text()?.into(),
                began: began.as_time()?,
                ended: ended.as_time()?,
                steps: steps.as_number()?,
                step_time_s: step_time.as_seconds()?,
                waiting_s: waiting.as_seconds()?,
                communication_s: communication.as_seconds()?,
                workers: workers.clone(),
            })
        };
        let overlaps = [("ended >=", (*span.start()).into()), ("time <=", (*span.end()).into())];
        self.read(&Select::of(&tables::STEPS, overlaps).then("ORDER BY time DESC"), decode, each)
    }
}

pub(super) fn within(span: &Span) -> [(&'static str, Value); 2] {
    [("time >=", (*span.start()).into()), ("time <=", (*span.end()).into())]
}

/// Returns whether there is room for more.
fn push<T>(list: &mut Vec<T>, item: T) -> bool {
    list.push(item);
    list.len() < MAX_REMEMBERED
}

fn diagnosis(row: &[Value]) -> Option<StoredDiagnosis> {
    let [collector, _, _, _, until, .., diagnosis, _] = row else { return None };
    let diagnosis: Diagnosis = serde_json::from_str(diagnosis.as_text()?).ok()?;
    let (collector, until) = (collector.as_text()?.into(), until.as_time()?);
    diagnosis.opened.map(|_| StoredDiagnosis {
        collector,
        diagnosis,
        until: (until != STILL_OPEN).then_some(until),
    })
}
