//! Records as rows.

use std::hash::Hasher;
use std::io::{BufWriter, Read};
use std::time::Duration;

use anyhow::Result;
use rocemon_engine::evidence::{self, Evidence};
use rocemon_engine::track::Open;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::backlog::Record;
use super::tables::{self, Row, Value};
use super::{Author, Rows, Store};
use crate::model::{Explanation, Incident, Job, Timestamp};
use crate::text::or_empty;

const STEPS_PERIOD: Duration = Duration::from_secs(60);
const MAX_UNPACKED_BYTES: u64 = 128 << 20;
/// The end of a diagnosis that may go on.
pub const STILL_OPEN: Timestamp = Timestamp(i64::MAX as u64);

impl Store {
    /// `until` is the end of the latest evidence.
    pub(super) fn write<'a>(
        &mut self,
        author: &Author,
        records: &[&Record],
        diagnoses: impl Iterator<Item = &'a Open>,
        until: Timestamp,
    ) -> Result<()> {
        let (mut evidence, mut intervals, mut incidents, mut steps) = (vec![], vec![], vec![], vec![]);
        for record in records {
            match record {
                Record::Evidence(it) => {
                    evidence.push(it);
                    intervals.push(interval(author, it)?);
                }
                Record::Incident(it) => incidents.push(incident(author, it)?),
                Record::Steps(it) => steps.push(job(author, it)?),
            }
        }
        let diagnoses = diagnoses.map(|it| diagnosis(author, it, until)).collect::<Result<_>>()?;
        let listed = |rows: Vec<Row>| -> Rows<'_> { Box::new(rows.into_iter()) };
        let rows = vec![
            (&tables::DIAGNOSES, listed(diagnoses)),
            (&tables::ROUTES, Box::new(evidence.into_iter().flat_map(|it| routes(author, it)))),
            (&tables::INTERVALS, listed(intervals)),
            (&tables::INCIDENTS, listed(incidents)),
            (&tables::STEPS, listed(steps)),
        ];
        self.database.insert(rows, crate::clock::now())
    }
}

/// The same whenever the same evidence is written.
fn batch(author: &Author, evidence: &Evidence) -> Value {
    let mut hasher = siphasher::sip::SipHasher13::new();
    let Author { collector, source } = author;
    hasher.write(format!("{collector}\0{}\0", source.as_deref().unwrap_or_default()).as_bytes());
    let numbers = [evidence.from.get().unwrap_or_default().0, evidence.until.0, evidence.coverage.packets];
    numbers.iter().for_each(|number| hasher.write(&number.to_le_bytes()));
    (hasher.finish() >> 1).into()
}

fn interval(author: &Author, evidence: &Evidence) -> Result<Row> {
    Ok(vec![
        evidence.interval().into(),
        batch(author, evidence),
        Value::text(&author.collector),
        u64::from(evidence::VERSION).into(),
        (evidence.loads.len() as u64).into(),
        evidence.coverage.packets.into(),
        packed(evidence)?,
    ])
}

fn routes<'a>(author: &Author, evidence: &'a Evidence) -> impl Iterator<Item = Row> + use<'a> {
    let (time, batch) = (evidence.interval(), batch(author, evidence));
    // Rows that come nearly in the order of their key are written much faster.
    let mut loads = Vec::from_iter(&evidence.loads);
    loads.sort_unstable_by_key(|&(route, _)| route);
    loads.into_iter().map(move |(route, load)| {
        vec![
            time.into(),
            batch.clone(),
            Value::text(route.ends[0]),
            Value::text(route.ends[1]),
            Value::Integer(route.port.into()),
            Value::Integer(route.dscp.map_or(-1, i64::from)),
            Value::Text(or_empty(route.next_hop)),
            load.packets.into(),
            load.bytes.into(),
            load.goodput.into(),
            load.messages.into(),
        ]
    })
}

fn diagnosis(author: &Author, open: &Open, until: Timestamp) -> Result<Row> {
    let diagnosis = open.diagnosis();
    let goes_on = diagnosis.is_open() && author.source.is_some();
    Ok(vec![
        Value::text(&author.collector),
        Value::text(&diagnosis.id),
        Value::Text(author.source.clone().unwrap_or_default()),
        diagnosis.began.or(diagnosis.opened).unwrap_or(until).into(),
        if goes_on { STILL_OPEN } else { diagnosis.resolved.unwrap_or(until) }.into(),
        Value::text(diagnosis.kind),
        Value::text(diagnosis.severity),
        Value::Text(crate::wording::diagnosis::suspects(diagnosis)),
        Value::Text(serde_json::to_string(diagnosis)?),
        if goes_on { packed(open)? } else { Value::Bytes(Vec::new()) },
    ])
}

fn incident(author: &Author, incident: &Incident) -> Result<Row> {
    let diagnosis = incident.diagnosis.as_ref().map(|it| Explanation::Named { id: it.id().clone() });
    Ok(vec![
        incident.time.into(),
        Value::text(&author.collector),
        incident.id.into(),
        Value::text(incident.kind),
        Value::text(incident.severity),
        Value::text(incident.src),
        Value::text(incident.dst),
        Value::Text(serde_json::to_string(&Incident { diagnosis, ..incident.clone() })?),
    ])
}

fn job(author: &Author, job: &Job) -> Result<Row> {
    let seconds = |seconds: Option<f64>| Value::Real(seconds.unwrap_or_default());
    Ok(vec![
        job.ended.floor(STEPS_PERIOD).into(),
        Value::text(&author.collector),
        Value::text(job.first_worker()),
        job.began.into(),
        job.ended.into(),
        job.steps.into(),
        seconds(job.step_time_s),
        seconds(job.waiting_s),
        seconds(job.communication_s),
        packed(&job.workers)?,
    ])
}

fn packed(value: &impl Serialize) -> Result<Value> {
    let mut out = BufWriter::new(zstd::Encoder::new(Vec::new(), 1)?);
    serde_json::to_writer(&mut out, value)?;
    Ok(Value::Bytes(out.into_inner().map_err(|error| error.into_error())?.finish()?))
}

pub fn unpacked<T: DeserializeOwned>(value: &Value) -> Option<T> {
    let mut json = Vec::new();
    zstd::Decoder::with_buffer(value.as_bytes()?)
        .ok()?
        .take(MAX_UNPACKED_BYTES)
        .read_to_end(&mut json)
        .ok()?;
    serde_json::from_slice(&json).ok()
}
