//! From a record to what it says, with what earlier lines of its file have set up.

use std::time::Duration;

use foldhash::HashMap;
use rocemon_engine::diagnose::job_log::{
    Analysis, Cause, Communicator, Ends, Event, MAX_ROWS, Progress, Timeout,
};

use super::pattern::Fields;
use super::record::Record;
use super::shapes::Meaning;
use super::{ends, status};
use crate::model::Name;

/// In characters.
const MAX_QUOTATION_LEN: usize = 200;

#[derive(Default)]
pub struct Context {
    /// By the writer's host, and its name for the connection.
    connections: HashMap<(Option<Name>, Name), Ends>,
    /// The flight recorder's finding, while its lines come in.
    analysis: Option<Analysis>,
}

impl Context {
    pub fn events(&mut self, record: &Record<'_>) -> impl Iterator<Item = Event> + use<> {
        let connected = record.fields.has("connected").then_some(Event::Connected);
        self.event(record).into_iter().chain(connected)
    }

    fn event(&mut self, Record { shape, fields, ends, writer, .. }: &Record<'_>) -> Option<Event> {
        let connection = fields.name("connection").map(|name| (writer.host.clone(), name));
        let known =
            connection.as_ref().and_then(|key| self.connections.get(key)).cloned().unwrap_or_default();
        let failure = |cause| Event::Failure(cause, ends.clone().or(known.clone()), quotation(fields));
        Some(match shape.meaning {
            Meaning::Failure(cause) => failure(cause),
            Meaning::Completion => failure(Cause::Status(status::of(fields)?)),
            Meaning::QueuePair => Event::QueuePair(ends.clone()),
            // perftest gives its own end first, which begins a test.
            Meaning::Connection if ends.qpn.is_some() => return self.remember(connection?, ends.clone()),
            Meaning::Connection => return self.remember(connection?, ends.clone().or(known)),
            Meaning::Gid => {
                let gid = ends::gid(fields.text("address")?);
                let end = match known {
                    Ends { peer_qpn: Some(_), .. } => Ends { peer_gid: gid, ..Ends::default() },
                    Ends { qpn: Some(_), .. } => Ends { gid, ..Ends::default() },
                    _ => return None,
                };
                return self.remember(connection?, end.or(known));
            }
            Meaning::Bootstrap => Event::Bootstrap(ends::gid(fields.text("address")?)?),
            Meaning::Communicator => Event::Communicator(Communicator {
                rank: fields.value("rank")?,
                size: fields.value("size")?,
                gpu: fields.name("gpu"),
            }),
            Meaning::Connected => Event::Connected,
            Meaning::Port => Event::Port { device: ends.device.clone(), is_up: fields.has("up") },
            Meaning::Watchdog => Event::Timeout(Timeout {
                group_rank: fields.value("rank")?,
                sequence: fields.value("sequence").unwrap_or(-1),
                operation: fields.name("operation")?,
                waited: Duration::from_millis(fields.value::<u32>("milliseconds")?.into()),
            }),
            Meaning::Progress => Event::Progress(Progress {
                group: fields.name("group").unwrap_or(Progress::WORLD.into()),
                group_rank: fields.value("rank")?,
                // Some versions print -1, for no work yet, as an unsigned number.
                enqueued: fields.value::<i128>("enqueued")? as i64,
                completed: fields.value::<i128>("completed")? as i64,
                signalled_by: fields.value("signaller").or(writer.rank.filter(|_| fields.has("own"))),
            }),
            Meaning::Analysis => Event::Analysis(self.analyse(fields)?),
            Meaning::Retry => Event::Retry(quotation(fields)?),
            Meaning::Warning => Event::Warning(quotation(fields)?),
            Meaning::Nothing => return None,
        })
    }

    /// It is no event.
    fn remember(&mut self, connection: (Option<Name>, Name), ends: Ends) -> Option<Event> {
        if self.connections.len() < MAX_ROWS || self.connections.contains_key(&connection) {
            self.connections.insert(connection, ends);
        }
        None
    }

    fn analyse(&mut self, fields: &Fields<'_>) -> Option<Analysis> {
        let is_one_line = fields.has("operation") && fields.has("missing");
        if fields.has("sequence") || is_one_line {
            self.analysis =
                Some(Analysis { sequence: fields.value("sequence").unwrap_or(-1), ..Analysis::default() });
        }
        let analysis = self.analysis.as_mut()?;
        if let Some(operation) = fields.name("operation") {
            analysis.operation = operation;
        }
        let numbers: Vec<&str> = match fields.text("missing") {
            Some(list) => list.split(',').collect(),
            None => fields
                .text("culprits")?
                .split("Culprit rank ")
                .filter_map(|it| it.split(';').next())
                .collect(),
        };
        analysis.ranks = numbers.into_iter().filter_map(|number| number.trim().parse().ok()).collect();
        analysis.ranks.sort_unstable();
        analysis.ranks.dedup();
        analysis.is_mismatch = fields.has("culprits");
        self.analysis.take().filter(|analysis| !analysis.ranks.is_empty())
    }
}

fn quotation(fields: &Fields<'_>) -> Option<Name> {
    let text = String::from_utf8_lossy(fields.bytes("text")?);
    Some(String::from_iter(text.chars().take(MAX_QUOTATION_LEN)).trim_end().into())
}
