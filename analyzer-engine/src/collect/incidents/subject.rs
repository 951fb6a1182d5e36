//! Turns a verdict into an incident, by adding who was concerned.

use std::sync::Arc;

use crate::collect::clock::Clock;
use crate::collect::recovery::QpPair;
use crate::collect::statistics::{Charged, Statistics, Workers, acknowledged_route, route_of};
use crate::collect::verdict::{Verdict, severity};
use crate::collect::view::View;
use crate::evidence::{Pair, Route};
use crate::model::{FlowId, Incident, LazySentences, Qpn, Seen};

/// Who a verdict is about. Its fields are those of [`Incident`], with the sender first in each pair.
pub struct Subject {
    pub charged: Charged,
    pub route: Route,
    pub flow: Option<FlowId>,
    pub ends: Pair,
    pub qpns: [Option<Qpn>; 2],
    pub vni: Option<u32>,
    /// 0 if it is not known.
    pub source_port: u16,
    pub seen: Arc<Seen>,
    pub between: Option<[String; 2]>,
    pub reason: Option<u16>,
}

impl Subject {
    /// `None` if the flow's slot cannot be read.
    pub fn of(
        qps: QpPair,
        verdict: &Verdict,
        statistics: &mut Statistics,
        view: &mut View<'_>,
    ) -> Option<Self> {
        // When the harmed flow is not seen, the opposite one stands in for it, turned round.
        let flow = qps.flow(verdict.harmed);
        let seen_flow = flow.or(qps.responder).or(qps.requester)?;
        let contents = &view.table.read(seen_flow)?;
        let mut workers = statistics.workers_when(verdict.began.time, seen_flow, contents, view.flows);
        let mut ends = [contents.key.src, contents.key.dst];
        let mut qpns = [view.flows[seen_flow].peer_qpn.map(|(qpn, _)| qpn), Some(contents.key.qpn())];
        if flow.is_none() {
            workers.reverse();
            ends.reverse();
            qpns.reverse();
        }
        let route = match flow {
            Some(_) => route_of(contents),
            None if view.taps.filters.hides_requests(qps.tap) => acknowledged_route(contents),
            None => Route::between(ends),
        };
        Some(Self {
            route,
            flow: flow.map(|slot| view.flows[slot].id),
            qpns,
            vni: contents.key.vni(),
            source_port: flow.map_or(0, |_| contents.flow.source_port),
            ..Self::new(ends, Charged { flow, workers }, view.taps.describe(&contents.origin))
        })
    }

    pub fn new(ends: Pair, charged: Charged, seen: Arc<Seen>) -> Self {
        let (flow, qpns, vni, source_port, between, reason) = Default::default();
        Self {
            charged,
            route: Route::between(ends),
            flow,
            ends,
            qpns,
            vni,
            source_port,
            seen,
            between,
            reason,
        }
    }

    /// It has no status or sentences yet.
    pub fn with(self, verdict: &Verdict, clock: &Clock, workers: &Workers) -> Incident {
        let Self { ends: [src, dst], qpns: [peer_qpn, qpn], charged, .. } = self;
        let [worker, peer_worker] = charged.workers.map(|id| workers.name(id));
        let [labels, peer_labels] = charged.workers.map(|id| workers.labels(id));
        Incident {
            id: verdict.id,
            kind: verdict.rule.kind,
            rule: verdict.rule.name.into(),
            severity: severity(verdict),
            side: verdict.rule.side,
            between: self.between,
            dropped_at: None,
            diagnosis: None,
            cause: verdict.rule.cause,
            time: clock.capture_time(verdict.began.time),
            frame: verdict.began.known_frame(),
            flow: self.flow,
            src,
            dst,
            qpn,
            peer_qpn,
            vni: self.vni,
            worker,
            peer_worker,
            labels,
            peer_labels,
            seen: self.seen,
            device: None,
            udp_source_port: Some(self.source_port).filter(|&port| port != 0),
            psn: verdict.psn,
            missing: verdict.missing,
            naks: verdict.naks,
            rewinds: verdict.retransmissions,
            resent_packets: verdict.retransmitted_packets,
            resent_bytes: verdict.retransmitted_bytes,
            time_lost_s: verdict.time_lost.as_secs_f64(),
            status: None,
            reason: self.reason,
            uncertain: verdict.is_uncertain,
            sentences: LazySentences::default(),
        }
    }
}
