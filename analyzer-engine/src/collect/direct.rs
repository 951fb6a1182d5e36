//! Raises the incidents that are no episode of a PSN space: failed connects, pause storms and hangs.

use std::sync::Arc;

use rocemon_common::flow::{Origin, Role};
use rocemon_common::probe::SetupHeader;
use rocemon_common::tap::Counters;

use super::{Collector, lend};
use crate::collect::connections::cm;
use crate::collect::incidents::Subject;
use crate::collect::names::FlowEnds;
use crate::collect::recorder::Recording;
use crate::collect::recovery::QpPair;
use crate::collect::statistics::Charged;
use crate::collect::table::FlowTable;
use crate::collect::verdict::{Detail, Evidence, HangFacts, Moment, Verdict, rules};
use crate::evidence::Pair;
use crate::model::{Connection, Psn, Qpn, Timestamp};

impl Collector {
    pub(super) fn report_unanswered_connects(&mut self) {
        for (header, connection) in
            self.connections.take_unanswered(self.clock.now(), self.clock.is_finished())
        {
            self.report_failed_connect(&header, &connection, None);
        }
    }

    /// `header` is that of the REJ with this `reason`, or else of the first REQ.
    pub(super) fn report_failed_connect(
        &mut self,
        header: &SetupHeader,
        connection: &Connection,
        reason: Option<u16>,
    ) {
        let (packet, began) = (&header.packet, Moment { time: Timestamp(header.time), frame: header.frame });
        let &Connection { client: src, server: dst, client_qpn: peer_qpn, service_port, .. } = connection;
        let rule = if reason.is_some() { &rules::CM_REJECT } else { &rules::CM_UNANSWERED };
        let mut verdict = Verdict::new(rule, Role::Request, began, packet.psn);
        verdict.detail = Detail::Connect { service_port, reject_reason: connection.reject_reason.clone() };
        for event in &connection.timeline {
            verdict.note(Moment::at(event.time), Evidence::Cm(event.message.clone(), event.from));
            verdict.lasted_until(event.time);
        }
        verdict.id = self.judge.next_id();

        let ends = FlowEnds { src, dst, qpn: Qpn::MANAGEMENT, peer_qpn, pkey: packet.pkey };
        let charged = Charged { flow: None, workers: self.statistics.workers_at(&ends) };
        let subject = Subject {
            qpns: [peer_qpn, connection.server_qpn],
            vni: connection.vni,
            source_port: packet.source_port,
            reason,
            ..Subject::new([src, dst], charged, self.taps.describe(&Origin::of(packet, 0)))
        };
        let recording =
            |reason| Recording::Rejection { header: Box::new(*header), datagram: cm::rejection(reason) };
        let recording = reason.filter(|_| self.recorder.is_some()).map(recording).unwrap_or_default();
        self.publish(subject, verdict, recording);
    }

    /// `ends` are the absent rank and one that it owes data. Give the `id` that it returns with each later account.
    pub(crate) fn report_hang(
        &mut self,
        id: Option<u64>,
        [src, dst]: Pair,
        [began, until]: [Timestamp; 2],
        facts: HangFacts,
    ) -> u64 {
        let mut verdict = Verdict::new(&rules::ABSENT_RANK, Role::Request, Moment::at(began), Psn::new(0));
        (verdict.id, verdict.detail) = (id.unwrap_or_else(|| self.judge.next_id()), Detail::Hang(facts));
        verdict.lasted_until(until);
        let charged = Charged { flow: None, workers: self.statistics.workers_of_hosts([src, dst]) };
        let (subject, given) = (Subject::new([src, dst], charged, Arc::default()), verdict.id);
        match id {
            Some(_) => self.amend(subject, verdict),
            None => self.publish(subject, verdict, Recording::None),
        }
        given
    }

    pub(super) fn report_pause_storms(&mut self, counters: &[Counters], table: &dyn FlowTable) {
        for (id, storm) in self.pauses.read(counters, self.clock.now(), &self.flows, table) {
            if self.flows.get(storm.flow).is_none() {
                continue;
            }
            let qps = QpPair::of(storm.flow, Role::Request, &self.flows);
            let psn = table.read(storm.flow).and_then(|it| it.flow.next_request()).unwrap_or(Psn::new(0));
            let mut verdict = Verdict::new(&rules::PAUSE_STORM, Role::Request, Moment::at(storm.since), psn);
            verdict.detail = Detail::Pause { sender: storm.sender, priority: storm.priority };
            verdict.lasted_until(storm.until);
            let Some(subject) = Subject::of(qps, &verdict, &mut self.statistics, lend!(self, table)) else {
                continue;
            };
            if let Some(id) = id {
                verdict.id = id;
                self.amend(subject, verdict);
            } else {
                verdict.id = self.judge.next_id();
                self.pauses.note_id(verdict.id, storm);
                self.publish(subject, verdict, Recording::None);
            }
        }
    }
}
