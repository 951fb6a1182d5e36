//! Reading evidence back.

use anyhow::Result;
use rocemon_engine::evidence::{Evidence, INTERVAL, Load, Route, VERSION};

use super::read::within;
use super::rows::unpacked;
use super::tables::{self, Select, Type, Value};
use super::{Span, Store};
use crate::model::{Name, Timestamp};

/// Of one collector in one interval.
const MAX_ROUTES: usize = 4_000_000;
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

impl Store {
    /// Those whose intervals begin in the span, oldest first, each once.
    pub fn batches(&mut self, span: &Span) -> Result<Vec<Batch>> {
        const COLUMNS: &[(&str, Type)] = tables::INTERVALS.columns.split_at(3).0;
        let decode = |row: &[Value]| {
            let [time, id, collector] = row else { return None };
            Some(Batch { time: time.as_time()?, collector: collector.as_text()?.into(), id: id.as_number()? })
        };
        let mut batches = std::collections::BTreeSet::new();
        let select = Select { columns: COLUMNS, ..Select::of(&tables::INTERVALS, within(span)) };
        self.read(&select, decode, |batch| {
            batches.insert(batch);
            true
        })?;
        Ok(Vec::from_iter(batches))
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
