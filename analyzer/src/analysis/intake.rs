//! Takes the engine's records in: new flows, set-ups, latency samples, and signals for the judge.

use rocemon_common::flow::{Event, Marks, Role, Signal, Slot};
use rocemon_common::probe::SetupHeader;
use rocemon_common::wire::{FlowKey, Operation};

use super::Analysis;
use super::setup::News;
use super::table::{FlowTable, Record, SlotId};
use crate::model::{Connection, PairedBy, Qpn, Timestamp, Transport};

/// What a set-up says about one flow of its connection.
#[derive(Clone, Copy)]
pub struct Introduction {
    peer_qpn: Qpn,
    by: PairedBy,
    path_mtu: u16,
}

impl Analysis {
    /// Takes records between ticks, so that a reused QPN is known before its first packet, or soon after.
    pub fn take_setups(&mut self, now: Timestamp, table: &mut dyn FlowTable) {
        self.now = now;
        self.take_records(table);
    }

    pub(super) fn take_records(&mut self, table: &mut dyn FlowTable) {
        let mut records = Vec::new();
        table.drain(&mut records);
        self.judge.court.now = self.now;
        if self.census.has_dropped_more(table.signals_dropped()) {
            self.judge.court.doubt_at = Some(self.now);
        }

        // Signals wait until every flow of the batch has had its chance to pair, unless their connection ends.
        let mut waiting = Vec::new();
        for record in records {
            match record {
                Record::Signal(signal) => {
                    self.signals += 1;
                    if self.admit(&signal, &mut waiting, table) {
                        waiting.push(signal);
                    }
                }
                Record::Setup(setup) => self.take_setup(&setup.0, &setup.1, &mut waiting, table),
                Record::Headers(ring) => self.recorder.iter_mut().for_each(|recorder| recorder.take(&ring)),
            }
        }
        self.deliver(&mut waiting, table);
        self.drained_at = self.now;
    }

    fn deliver(&mut self, waiting: &mut Vec<Signal>, table: &mut dyn FlowTable) {
        for slot in self.pairing.attempt(self.now, self.is_finished, &mut self.flows, table) {
            self.ledger.unname(&mut self.flows[slot]);
        }
        for signal in waiting.drain(..) {
            let slot = SlotId(signal.slot);
            let is_about_requests =
                signal.event == Event::Nak || signal.opcode.traits().is(Operation::Acknowledge);
            if signal.event == Event::Nak || !is_about_requests {
                let plotted = self.flows[slot].peer.filter(|_| is_about_requests).unwrap_or(slot);
                self.traces.note(self.flows[plotted].id, &signal);
            }
            if signal.event == Event::Sample {
                self.take_sample(&signal, table);
            }
            if signal.closed.packets != 0 || !matches!(signal.event, Event::None | Event::Sample) {
                self.judge.take(&signal, &self.flows, table);
            }
        }
        self.take_outcomes(table);
    }

    /// False if the signal is from a flow, or a connection, that is no more.
    fn admit(&mut self, signal: &Signal, waiting: &mut Vec<Signal>, table: &mut dyn FlowTable) -> bool {
        let slot = SlotId(signal.slot);
        if self.flows.get(slot).is_none()
            && let Some(contents) = table.read(slot)
        {
            self.add_flow(slot, &contents, table);
        }
        let Some(record) = self.flows.get(slot).filter(|record| record.life == signal.life) else {
            return false;
        };
        if record.epoch != signal.epoch {
            if signal.role == Role::Request {
                self.credit_messages(slot, signal.closed.repeated_messages.into(), table);
            }
            return false;
        }
        let was_paired_by_tcp = record.peer_qpn.is_some_and(|(_, by)| by == PairedBy::Tcp);
        if signal.marks.has(Marks::RESTARTED) {
            self.deliver_if_concerned(slot, waiting, table);
            self.end_connection(slot, Some(signal), table);
        } else if was_paired_by_tcp && signal.marks.has(Marks::FIRST) && self.answers_another(signal, table) {
            self.end_connection(slot, None, table);
        }
        if self.flows[slot].awaits_pairing {
            self.pairing.notice(self.flows[slot].hosts, !matches!(signal.event, Event::None | Event::Sample));
        }
        true
    }

    /// A set-up over TCP pairs by position, which is off if the tap missed its first message.
    fn answers_another(&self, signal: &Signal, table: &dyn FlowTable) -> bool {
        let requester = self.flows[SlotId(signal.slot)].peer.and_then(|peer| table.read(peer));
        let first_request =
            requester.and_then(|slot| slot.flow.first_request()).filter(|_| signal.role == Role::Response);
        first_request.is_some_and(|first| signal.psn.ahead_of(first).unsigned_abs() > 1 << 18)
    }

    fn deliver_if_concerned(&mut self, slot: SlotId, waiting: &mut Vec<Signal>, table: &mut dyn FlowTable) {
        let peer = self.flows[slot].peer;
        if waiting
            .iter()
            .rev()
            .take(4096)
            .any(|signal| signal.slot == slot.0 || Some(SlotId(signal.slot)) == peer)
        {
            self.deliver(waiting, table);
        }
    }

    /// Settles and unpairs a flow whose QPN now stands for something else.
    fn end_connection(&mut self, slot: SlotId, signal: Option<&Signal>, table: &mut dyn FlowTable) {
        self.judge.part_with(slot, self.flows[slot].peer, signal, table);
        self.take_outcomes(table);
        for end in [self.flows.unlink(slot), Some(slot)].into_iter().flatten() {
            self.flows[end].latency.iter_mut().for_each(|latency| latency.abandon());
            self.pairing.enlist(end, &mut self.flows);
        }
    }

    pub(super) fn forget(&mut self, slot: SlotId, table: &mut dyn FlowTable) {
        if table.forget(slot) {
            self.flows[slot].epoch = self.flows[slot].epoch.wrapping_add(1);
        }
    }

    pub(super) fn add_flow(&mut self, slot: SlotId, contents: &Slot, table: &dyn FlowTable) {
        self.flows.add(slot, contents);
        match self.introductions.remove(&contents.key) {
            Some(introduction) => self.introduce(slot, &contents.key, introduction, table),
            None => self.pairing.enlist(slot, &mut self.flows),
        }
    }

    /// Has a flow that is about to expire paired again if it comes back.
    pub(super) fn expect_back(&mut self, key: FlowKey, peer_qpn: Qpn, by: PairedBy) {
        self.introductions.insert(key, Introduction { peer_qpn, by, path_mtu: 0 });
    }

    fn introduce(&mut self, slot: SlotId, key: &FlowKey, introduction: Introduction, table: &dyn FlowTable) {
        let Introduction { peer_qpn, by, path_mtu } = introduction;
        if let Some(peer) = self.flows.find(&key.reversed(peer_qpn), table) {
            self.flows.link([(slot, key.qpn()), (peer, peer_qpn)], by);
        }
        let record = &mut self.flows[slot];
        (record.peer_qpn, record.path_mtu, record.may_have_a_peer) = (Some((peer_qpn, by)), path_mtu, false);
        self.ledger.unname(record);
    }

    fn take_setup(
        &mut self,
        header: &SetupHeader,
        bytes: &[u8],
        waiting: &mut Vec<Signal>,
        table: &mut dyn FlowTable,
    ) {
        for news in self.connections.take(header, bytes) {
            match news {
                News::Connected(connection) => {
                    self.connect(&connection, Timestamp(header.time), waiting, table)
                }
                News::Rejected(connection, reason) => self.report_rejection(header, &connection, reason),
            }
        }
    }

    fn connect(
        &mut self,
        connection: &Connection,
        time: Timestamp,
        waiting: &mut Vec<Signal>,
        table: &mut dyn FlowTable,
    ) {
        let qpns = connection
            .client_qpn
            .zip(connection.server_qpn)
            .filter(|_| connection.transport != Some(Transport::Ud));
        let Some((client_qpn, server_qpn)) = qpns else { return };
        let to_server = FlowKey::new(connection.client, connection.server, server_qpn, connection.vni);
        let ends = [(to_server, client_qpn), (to_server.reversed(client_qpn), server_qpn)]
            .map(|(key, peer_qpn)| (key, peer_qpn, self.flows.find(&key, table)));
        // A flow born since the ring was last drained is the new connection's own, found before its set-up was
        // read. The set-up's time cannot tell, since flows go by the coarse clock, which may lag by any amount.
        let born_before = if self.is_live() { self.drained_at } else { time };
        let is_older = |contents: Slot| Timestamp(contents.origin.first_seen) < born_before;
        let reused: Vec<SlotId> = ends
            .iter()
            .filter_map(|end| end.2)
            .filter(|&slot| table.read(slot).is_some_and(is_older))
            .collect();
        for slot in reused {
            self.deliver_if_concerned(slot, waiting, table);
            self.end_connection(slot, None, table);
            self.forget(slot, table);
        }
        for (key, peer_qpn, slot) in ends {
            let introduction = Introduction {
                peer_qpn,
                by: connection.set_up_by,
                path_mtu: connection.path_mtu.unwrap_or(0),
            };
            match slot {
                Some(slot) => self.introduce(slot, &key, introduction, table),
                None => drop(self.introductions.insert(key, introduction)),
            }
        }
    }

    fn take_sample(&mut self, signal: &Signal, table: &dyn FlowTable) {
        let (slot, time) = (SlotId(signal.slot), Timestamp(signal.time));
        if signal.role == Role::Request {
            return self.flows[slot].latency.get_or_insert_default().request(signal.psn, time);
        }
        let Some(requester) = self.flows[slot].peer else { return };
        let record = &mut self.flows[requester];
        // Nothing is known of what came before a first response.
        let unanswered = if signal.marks.has(Marks::FIRST) { signal.psn.minus(1 << 16) } else { signal.high };
        let Some(latency) = record.latency.as_mut().and_then(|it| it.response(unanswered, signal.psn, time))
        else {
            return;
        };
        self.ledger.latencies.add(latency);
        let workers =
            record.workers.or_else(|| Some(self.ledger.workers_of(record, &table.read(requester)?)));
        if let Some([sender, _]) = workers {
            self.ledger.account(sender).latencies.add(latency);
        }
    }
}
