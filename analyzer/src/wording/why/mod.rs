//! The answer of `rocemon why`: what a job's logs say, then what the wire showed.

mod connection;
mod hang;
mod log;
mod party;
mod port;
mod wire;

use std::fmt;
use std::path::PathBuf;

pub use log::LogReport;
use serde::Serialize;

use crate::model::{Diagnosis, SCHEMA, Timestamp};
use crate::text::{listed_up_to, plural, safe};
use crate::why::{ConnectionHistory, PortHistory, Report};

pub const LOGS_ALONE: &str = "This is from the logs alone. For what the wire showed, add a capture or an events \
    file, or the --socket of a running `live`.";

#[derive(Default, Serialize)]
pub struct Answer {
    schema: u32,
    headline: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    log: Option<LogReport>,
    diagnoses: Vec<Diagnosis>,
    connections: Vec<Worded<ConnectionHistory>>,
    connections_omitted: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    ports: Vec<Worded<PortHistory>>,
    /// What the answer may lack.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
struct Worded<T> {
    sentences: Vec<String>,
    #[serde(flatten)]
    facts: T,
}

impl Answer {
    pub fn of_wire(report: Report) -> Self {
        let headline = wire::headline(&report);
        let Report { subject, diagnoses, connections, connections_omitted, ports, notes, now, .. } = report;
        let connection = |facts| Worded { sentences: connection::sentences(&facts, now), facts };
        Self {
            schema: SCHEMA,
            headline,
            log: None,
            diagnoses,
            connections: connections.into_iter().map(connection).collect(),
            connections_omitted,
            ports: ports
                .into_iter()
                .map(|facts| Worded { sentences: port::sentences(&facts), facts })
                .collect(),
            notes: notes.iter().map(|note| wire::note(note, &subject)).filter(|it| !it.is_empty()).collect(),
        }
    }

    /// What a job's log says goes in front of what the wire showed.
    pub fn of_log(mut log: LogReport, wire: Option<Self>) -> Self {
        log.wire = wire.as_ref().map(|wire| wire.headline.clone());
        Self { schema: SCHEMA, headline: log.headline.clone(), log: Some(log), ..wire.unwrap_or_default() }
    }
}

pub fn nothing_recognised(logs: &[PathBuf]) -> String {
    format!(
        "Nothing was recognised in {}: it is text, with none of the known lines of a program that uses RDMA. NCCL \
         writes its own only with NCCL_DEBUG=WARN or INFO.",
        listed_up_to(3, logs.iter().map(|path| path.display()))
    )
}

pub fn incomplete(error: &anyhow::Error) -> String {
    format!("Incomplete: {error:#}.")
}

/// `2026-03-01 14:05:00.123 UTC`: the date too, as the question may come days later.
fn moment(time: Timestamp) -> String {
    format!("{:.10} {} UTC", time.to_string(), time.time_of_day())
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", safe(&self.headline))?;
        if let Some(log) = &self.log {
            log.sentences.iter().try_for_each(|sentence| writeln!(f, "  {}", safe(sentence)))?;
            log.wire.iter().try_for_each(|wire| writeln!(f, "\nOn the wire: {}", safe(wire)))?;
        }
        for diagnosis in &self.diagnoses {
            writeln!(f, "\nDiagnosis: {}", safe(&diagnosis.summary))?;
            let mut sentences = diagnosis.evidence.iter().chain([&diagnosis.next_step]);
            sentences.try_for_each(|sentence| writeln!(f, "  {}", safe(sentence)))?;
        }
        for connection in &self.connections {
            writeln!(f, "\n{} <-> {}", connection.facts.ends[0].end(), connection.facts.ends[1].end())?;
            connection.sentences.iter().try_for_each(|sentence| writeln!(f, "  {}", safe(sentence)))?;
        }
        for port in &self.ports {
            writeln!(f, "\n{}", safe(&port::name(&port.facts)))?;
            port.sentences.iter().try_for_each(|sentence| writeln!(f, "  {}", safe(sentence)))?;
        }
        if self.connections_omitted > 0 {
            let more = plural(self.connections_omitted as u64, "more connection");
            writeln!(f, "\nNot shown: {more}, none worse than these. --host and --qpn pick one.")?;
        }
        if !self.notes.is_empty() {
            writeln!(f)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "{}", safe(note)))
    }
}
