//! What a fleet reads.

use std::time::Duration;

use anyhow::Result;
use rocemon_engine::evidence::{Evidence, INTERVAL, Load, Route, VERSION};

use super::read::within;
use super::rows::unpacked;
use super::tables::{self, Select, Type, Value};
use super::{Span, Store};
use crate::model::{Incident, Name, Timestamp};

/// Of one collector in one interval.
const MAX_ROUTES: usize = 4_000_000;
/// An hour of the most collectors that a fleet takes.
const MAX_LISTED: usize = 6_000_000;
/// No collector counts more of anything in one interval.
const MAX_COUNT: u64 = 1 << 50;

/// Names one collector's evidence of one interval.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Batch {
    /// The start of the interval.
    pub time: Timestamp,
    pub collector: Name,
    id: u64,
}

/// A collector's latest evidence.
pub struct Arrival {
    pub collector: Name,
    /// The end of its interval, by the collector's clock.
    pub until: Timestamp,
    /// By the store's.
    pub stored: Timestamp,
}

fn written_since(time: Timestamp) -> (&'static str, Value) {
    ("written >=", time.since(Timestamp(0)).as_secs().into())
}

fn written(value: &Value) -> Option<Timestamp> {
    Some(Timestamp(0).plus(Duration::from_secs(value.as_number()?)))
}

impl Store {
    fn all<T>(&mut self, select: &Select, decode: impl Fn(&[Value]) -> Option<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.read(select, decode, |item| {
            all.push(item);
            all.len() < MAX_LISTED
        })?;
        Ok(all)
    }

    /// From the first interval that begins in the span to the last. Empty if there is none.
    pub fn extent(&mut self, span: &Span) -> Result<Span> {
        let mut end = |order| -> Result<_> {
            let select = Select {
                columns: &[("time", Type::Integer)],
                ..Select::of(&tables::INTERVALS, within(span))
            };
            Ok(self.all(&select.then(order), |row| row[0].as_time())?.pop())
        };
        let (first, last) = (end("ORDER BY time LIMIT 1")?, end("ORDER BY time DESC LIMIT 1")?);
        Ok(first.unwrap_or(Timestamp(u64::MAX))..=last.unwrap_or_default())
    }

    /// Of each collector that has an interval in the span.
    pub fn arrivals(&mut self, span: &Span, stored_since: Option<Timestamp>) -> Result<Vec<Arrival>> {
        let columns =
            &[("collector", Type::Text), ("max(time)", Type::Integer), ("max(written)", Type::Integer)];
        let conditions = within(span).into_iter().chain(stored_since.map(written_since));
        let select = Select { columns, ..Select::of(&tables::INTERVALS, conditions) };
        self.all(&select.then("GROUP BY collector"), |row| {
            let [collector, time, stored] = row else { return None };
            Some(Arrival {
                collector: collector.as_text()?.into(),
                until: time.as_time()?.plus(INTERVAL),
                stored: written(stored)?,
            })
        })
    }

    /// The worst incidents from `warning` up, and when the latest of them was stored.
    pub fn faults(&mut self, span: &Span, stored_since: Timestamp) -> Result<(Vec<Incident>, Timestamp)> {
        let columns = &[("incident", Type::Text), ("written", Type::Integer)];
        let conditions = within(span)
            .into_iter()
            .chain([written_since(stored_since), ("severity !=", Value::text("info"))]);
        let select = Select { columns, ..Select::of(&tables::INCIDENTS, conditions) };
        // By its name too, `critical` comes before `warning`.
        let rows = self.all(&select.then("ORDER BY severity, time DESC LIMIT 4096"), |row| {
            Some((
                serde_json::from_str::<Incident>(row[0].as_text()?)
                    .ok()
                    .filter(|it| span.contains(&it.time))?,
                written(&row[1])?,
            ))
        })?;
        let latest = rows.iter().map(|&(_, stored)| stored).max().unwrap_or_default();
        Ok((rows.into_iter().map(|(incident, _)| incident).collect(), latest))
    }

    /// Those whose intervals begin in the span, oldest first, each once.
    pub fn batches(&mut self, span: &Span) -> Result<Vec<Batch>> {
        const COLUMNS: &[(&str, Type)] = tables::INTERVALS.columns.split_at(3).0;
        let decode = |row: &[Value]| {
            let [time, id, collector] = row else { return None };
            Some(Batch { time: time.as_time()?, collector: collector.as_text()?.into(), id: id.as_number()? })
        };
        let select = Select { columns: COLUMNS, ..Select::of(&tables::INTERVALS, within(span)) };
        let mut batches = self.all(&select, decode)?;
        batches.sort_unstable();
        batches.dedup();
        Ok(batches)
    }

    /// `None` if it makes no sense, or has expired meanwhile.
    pub fn evidence(&mut self, batch: &Batch) -> Result<Option<Evidence>> {
        let key = || [("time =", batch.time.into()), ("batch =", batch.id.into())];
        let decode = |row: &[Value]| {
            let [.., version, routes, _, evidence] = row else { return None };
            let evidence: Evidence = unpacked(evidence).filter(|_| version.as_number() == Some(VERSION))?;
            let routes: usize = routes.as_number().filter(|&routes| routes <= MAX_ROUTES)?;
            is_plausible(&evidence, batch.time).then_some((evidence, routes))
        };
        let mut found = None;
        self.read(&Select::of(&tables::INTERVALS, key()), decode, |it| found.replace(it).is_some())?;
        let Some((mut evidence, routes)) = found else { return Ok(None) };
        if routes > 0 {
            const COLUMNS: &[(&str, Type)] = tables::ROUTES.columns.split_at(2).1;
            self.read(
                &Select { columns: COLUMNS, ..Select::of(&tables::ROUTES, key()) },
                load,
                |(route, load)| {
                    evidence.loads.insert(route, load);
                    evidence.loads.len() < MAX_ROUTES
                },
            )?;
        }
        Ok(Some(evidence))
    }
}

/// A time in the future would never age, and a count near the largest number would overflow.
fn is_plausible(evidence: &Evidence, interval: Timestamp) -> bool {
    let latest = std::cell::Cell::new(Timestamp(0));
    evidence.clone().convert_times(|time| {
        latest.set(latest.get().max(time));
        time
    });
    let faults = evidence.faults.values().flat_map(|it| {
        [it.losses, it.gaps, it.timeouts, it.packets, it.before_tap, it.after_tap]
            .into_iter()
            .chain(it.places.values().copied())
    });
    let mut counts = faults
        .chain(evidence.congestion.values().flat_map(|it| [it.marks, it.cnps]))
        .chain(evidence.edges.values().flat_map(|it| &it.bursts).map(|burst| burst.bytes))
        .chain(evidence.drops.values().map(|it| it.packets))
        .chain(evidence.hosts.values().map(|it| it.received))
        .chain([evidence.coverage.packets]);
    evidence.interval() == interval
        && evidence.from.get().is_some()
        && latest.get() <= evidence.until.plus(6 * INTERVAL)
        && counts.try_fold(0, u64::checked_add).is_some_and(|sum| sum <= MAX_COUNT)
}

fn load(row: &[Value]) -> Option<(Route, Load)> {
    let [sender, receiver, port, dscp, next_hop, packets, bytes, goodput, messages] = row else {
        return None;
    };
    let count = |value: &Value| value.as_number().filter(|&count| count <= MAX_COUNT >> 8);
    let route = Route {
        ends: [sender.as_text()?.parse().ok()?, receiver.as_text()?.parse().ok()?],
        port: port.as_number()?,
        dscp: dscp.as_number(),
        next_hop: Some(next_hop.as_text()?).filter(|it| !it.is_empty()).map(str::parse).transpose().ok()?,
    };
    let [packets, bytes, goodput, messages] = [packets, bytes, goodput, messages].map(count);
    Some((route, Load { packets: packets?, bytes: bytes?, goodput: goodput?, messages: messages? }))
}
