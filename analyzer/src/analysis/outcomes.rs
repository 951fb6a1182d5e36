//! Turns the judge's outcomes into incidents, and charges them to flows and workers.

use std::sync::Arc;
use std::time::Duration;

use rocemon_common::flow::{Role, Slot};
use rocemon_common::probe::SetupHeader;

use super::Analysis;
use super::explain::{self, StallContext};
use super::judge::{Clue, Moment, Outcome, Parties, Tally, Verdict};
use super::ledger::WorkerId;
use super::table::{FlowTable, SlotId};
use crate::model::{Connection, Evidence, Incident, Kind, Qpn, RecordedFrame, Settled, Severity, Timestamp};
use crate::names::FlowEnds;

/// Loss is sustained after so many on one flow over so long, with no longer pause between two.
const SUSTAINED_LOSSES: u32 = 10;
const SUSTAINED_FOR: Duration = Duration::from_secs(3);
const LONGEST_RESPITE: Duration = Duration::from_secs(2);
/// No link that carries RoCE is too small for less than this.
const LARGE_PAYLOAD: u32 = 1024;

/// Who an incident is charged to.
struct Charged {
    flow: Option<SlotId>,
    /// Whose data was harmed, and who should have got it.
    workers: [WorkerId; 2],
}

impl Analysis {
    pub(super) fn take_outcomes(&mut self, table: &mut dyn FlowTable) {
        let outcomes = std::mem::take(&mut self.judge.court.outcomes);
        // A stall's explanation rests on who has sent since.
        if outcomes
            .iter()
            .any(|outcome| matches!(outcome, Outcome::Settled(_, verdict) if verdict.kind == Kind::Stall))
        {
            self.count_flows(table);
        }
        for outcome in outcomes {
            match outcome {
                Outcome::Settled(parties, verdict) => self.report(parties, &verdict, table),
                Outcome::Amended(parties, verdict, more) => {
                    if let Some((incident, charged)) = self.incident(parties, &verdict, table) {
                        self.charge_time(&charged, more.as_secs_f64());
                        self.log.amend(incident, more.as_secs_f64(), self.now);
                    }
                }
                Outcome::Count(slot, tally) => self.count(slot, tally, table),
                Outcome::Forget(slot) => self.forget(slot, table),
            }
        }
    }

    fn report(&mut self, parties: Parties, verdict: &Verdict, table: &dyn FlowTable) {
        let Some((mut incident, charged)) = self.incident(parties, verdict, table) else { return };
        if let Some(slot) =
            charged.flow.filter(|_| matches!(verdict.kind, Kind::Loss | Kind::Timeout) && !verdict.uncertain)
        {
            let time = verdict.began.time;
            let (count, first, last) = &mut self.flows[slot].trouble().streak;
            if time.since(*last) > LONGEST_RESPITE {
                (*count, *first) = (0, time);
            }
            (*count, *last) = (count.saturating_add(1), time);
            if *count >= SUSTAINED_LOSSES && time.since(*first) >= SUSTAINED_FOR {
                incident.severity = Severity::Critical;
                incident.summary +=
                    &format!(" Loss is sustained: {count} times on this flow without a pause.");
            }
        }

        let mut headers = Vec::new();
        if let Some(recorder) = &mut self.recorder {
            let mut slots: Vec<SlotId> =
                [parties.requester, parties.responder].into_iter().flatten().collect();
            slots.sort_by_key(|&slot| Some(slot) != charged.flow);
            slots.dedup();
            slots.iter().filter_map(|&slot| table.header_ring(slot)).for_each(|ring| recorder.take(&ring));
            let flows: Vec<_> =
                slots.into_iter().filter_map(|slot| Some((slot, table.read(slot)?))).collect();
            headers = recorder.around(verdict.began.time, &flows);
        }
        self.publish(incident, &charged, headers);
    }

    pub(super) fn report_rejection(&mut self, header: &SetupHeader, connection: &Connection, reason: u16) {
        let (src, dst, packet) = (connection.client, connection.server, &header.packet);
        let workers = self.ledger.name(&FlowEnds {
            src,
            dst,
            qpn: Qpn::MANAGEMENT,
            peer_qpn: connection.client_qpn,
            pkey: packet.pkey,
        });
        let event = |event: &crate::model::ConnectionEvent| Evidence {
            time: self.capture_time(event.time),
            frame: None,
            text: format!("{} from {}", event.message, event.from),
        };
        let mut incident = Incident {
            kind: Kind::Rejected,
            time: self.capture_time(Timestamp(header.time)),
            frame: Some(header.frame).filter(|&frame| frame != 0),
            src,
            dst,
            qpn: connection.server_qpn,
            peer_qpn: connection.client_qpn,
            vni: connection.vni,
            worker: self.ledger.worker(workers[0]).name.clone(),
            peer_worker: self.ledger.worker(workers[1]).name.clone(),
            udp_source_port: Some(packet.source_port).filter(|&port| port != 0),
            psn: packet.psn,
            reason: Some(reason),
            evidence: connection.timeline.iter().map(event).collect(),
            ..Incident::default()
        };
        (incident.id, incident.seen) =
            (self.judge.court.next_id(), self.places.of(&rocemon_common::flow::Origin::of(packet, 0)));
        explain::explain_rejection(&mut incident, connection);
        let headers =
            self.recorder.as_ref().map(|recorder| recorder.rejection(header, reason)).unwrap_or_default();
        self.publish(incident, &Charged { flow: None, workers }, headers);
    }

    fn publish(&mut self, incident: Incident, charged: &Charged, headers: Vec<RecordedFrame>) {
        let [violation, capture_loss] =
            [incident.kind.is_violation(), incident.kind == Kind::CaptureLoss].map(u64::from);
        self.missed_psns += capture_loss * u64::from(incident.missing);
        self.ledger.totals.incidents += 1;
        self.ledger.totals.violations += violation;
        self.ledger.fresh_warnings += u64::from(incident.severity > Severity::Info);
        self.charge_time(charged, incident.time_lost_s);
        if let Some(slot) = charged.flow {
            let counts = &mut self.flows[slot].trouble().counts;
            counts.incidents += 1;
            counts.violations += violation;
            counts.capture_losses += capture_loss;
        }
        if let Some(pair) = self.ledger.pair(charged.workers) {
            pair.violations += violation;
        }
        self.ledger.account(charged.workers[1]).worker.violations_received += violation;
        let account = self.ledger.account(charged.workers[0]);
        account.worker.incidents += 1;
        account.worker.violations += violation;
        account.worker.capture_losses += capture_loss;
        match incident.severity {
            Severity::Info => {}
            Severity::Warning => account.last_warning = Some(self.now),
            Severity::Critical => account.last_critical = Some(self.now),
        }
        let incident = Arc::new(incident);
        self.log.add(incident.clone(), self.now);
        self.settled.push(Settled { incident, headers });
    }

    fn charge_time(&mut self, charged: &Charged, seconds: f64) {
        self.ledger.totals.time_lost_s += seconds;
        self.ledger.account(charged.workers[0]).worker.time_lost_s += seconds;
        if let Some(slot) = charged.flow {
            self.flows[slot].trouble().counts.time_lost_s += seconds;
        }
    }

    fn count(&mut self, slot: SlotId, tally: Tally, table: &dyn FlowTable) {
        self.credit_messages(slot, tally.messages, table);
        self.ledger.totals.resent_packets += tally.resent_packets;
        self.ledger.totals.resent_bytes += tally.resent_bytes;
        if let Some([sender, _]) = self.workers_of(slot, table) {
            self.ledger.account(sender).worker.resent_packets += tally.resent_packets;
        }
        let counts = &mut self.flows[slot].trouble().counts;
        counts.resent_packets += tally.resent_packets;
        counts.resent_bytes += tally.resent_bytes;
        counts.nic_counters += tally.nic;
    }

    /// Counts messages of a new connection that its slot took for resends.
    pub(super) fn credit_messages(&mut self, slot: SlotId, messages: u64, table: &dyn FlowTable) {
        if let Some([sender, receiver]) = self.workers_of(slot, table).filter(|_| messages > 0) {
            self.flows[slot].trouble().credited_messages += messages;
            self.ledger.traffic.messages += messages;
            self.ledger.account(sender).worker.sent.messages += messages;
            self.ledger.account(receiver).worker.received.messages += messages;
        }
    }

    fn workers_of(&mut self, slot: SlotId, table: &dyn FlowTable) -> Option<[WorkerId; 2]> {
        let record = &mut self.flows[slot];
        record.workers.or_else(|| Some(self.ledger.workers_of(record, &table.read(slot)?)))
    }

    pub(super) fn pending_incident(
        &mut self,
        parties: Parties,
        verdict: &Verdict,
        table: &dyn FlowTable,
    ) -> Option<Incident> {
        let (mut incident, _) = self.incident(parties, verdict, table)?;
        if verdict.kind == Kind::Gap {
            incident.summary = format!(
                "A hole at PSN {} from {} to {} awaits evidence.",
                incident.psn, incident.worker, incident.peer_worker
            );
        }
        Some(incident)
    }

    fn incident(
        &mut self,
        parties: Parties,
        verdict: &Verdict,
        table: &dyn FlowTable,
    ) -> Option<(Incident, Charged)> {
        // When the harmed flow is not seen, the one that answers it stands in, turned round.
        let flow = parties.of(verdict.harmed);
        let witness = flow.or(parties.responder).or(parties.requester)?;
        let contents = table.read(witness)?;
        let mut workers = self.ledger.workers_of(&mut self.flows[witness], &contents);
        let mut ends = [
            (contents.key.src, self.flows[witness].peer_qpn.map(|(qpn, _)| qpn)),
            (contents.key.dst, Some(contents.key.qpn())),
        ];
        if flow.is_none() {
            workers.reverse();
            ends.reverse();
        }

        let evidence = |&(Moment { time, frame }, clue): &(Moment, Clue)| Evidence {
            time: self.capture_time(time),
            frame: Some(frame).filter(|&frame| frame != 0),
            text: explain::describe(clue),
        };
        let mut clues = verdict.clues.clone();
        clues.sort_by_key(|(moment, _)| moment.time);
        let mut incident = Incident {
            id: verdict.id,
            kind: verdict.kind,
            severity: verdict.severity,
            side: verdict.side,
            time: self.capture_time(verdict.began.time),
            frame: Some(verdict.began.frame).filter(|&frame| frame != 0),
            flow: flow.map(|slot| self.flows[slot].id),
            src: ends[0].0,
            dst: ends[1].0,
            qpn: ends[1].1,
            peer_qpn: ends[0].1,
            vni: contents.key.vni(),
            worker: self.ledger.worker(workers[0]).name.clone(),
            peer_worker: self.ledger.worker(workers[1]).name.clone(),
            udp_source_port: Some(contents.flow.source_port).filter(|&port| port != 0 && flow.is_some()),
            psn: verdict.psn,
            missing: verdict.missing,
            naks: verdict.naks,
            rewinds: verdict.rewinds,
            resent_packets: verdict.resent_packets,
            resent_bytes: verdict.resent_bytes,
            time_lost_s: verdict.time_lost.as_secs_f64(),
            uncertain: verdict.uncertain,
            evidence: clues.iter().map(evidence).collect(),
            seen: self.places.of(&contents.origin),
            ..Incident::default()
        };
        let stall = (verdict.kind == Kind::Stall).then(|| self.stall_context(verdict, &contents, workers[1]));
        explain::explain(&mut incident, verdict, stall.unwrap_or_default());
        Some((incident, Charged { flow, workers }))
    }

    fn stall_context(&self, verdict: &Verdict, requester: &Slot, peer: WorkerId) -> StallContext {
        let first_rewind = verdict.clues.iter().find(|(_, clue)| matches!(clue, Clue::Rewind { .. }));
        let since = first_rewind.map_or(verdict.began.time, |(moment, _)| moment.time);
        let (largest, largest_since) = requester.flow.largest_payload();
        // The stall is on the flow's first large packet, and smaller ones had got through.
        let is_first_large =
            verdict.harmed == Role::Request && (0..64).contains(&largest_since.ahead_of(verdict.psn));
        let had_small = requester.flow.first_request().is_some_and(|first| verdict.psn.ahead_of(first) > 0);
        StallContext {
            peer_is_alive: self.ledger.worker(peer).last_sent.map(|sent| sent > since),
            only_large_packets_fail: largest >= LARGE_PAYLOAD
                && is_first_large
                && (had_small || verdict.naks > 0),
        }
    }

    /// Undoes the shift that keeps the analysis's clock from going back.
    pub(super) fn capture_time(&self, time: Timestamp) -> Timestamp {
        let skews = &self.surroundings.clock_skews;
        skews[..skews.partition_point(|&(from, _)| from <= time)]
            .last()
            .map_or(time, |&(_, skew)| time.minus(skew))
    }
}
