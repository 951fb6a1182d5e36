//! Takes the ring's records in: new flows, connection set-ups, and signals for the statistics and the judge.

use rocemon_common::flow::{Event, Marks, Role, Signal, Slot};
use rocemon_common::probe::SetupHeader;

use super::{Collector, lend};
use crate::collect::connections::{self, SetupEvent};
use crate::collect::recovery::Tally;
use crate::collect::table::{FlowTable, Record, SlotId};
use crate::model::{Connection, Timestamp};

/// How far back a batch is searched for signals of a connection that ends.
const MAX_SIGNALS_SEARCHED: usize = 4096;

impl Collector {
    pub(super) fn take_records(&mut self, table: &mut dyn FlowTable) {
        let records = table.drain();
        self.preload(&records);
        if self.monitor.has_ring_overflowed(table.signals_dropped()) {
            self.judge.note_ring_overflow(self.clock.now());
        }

        // Signals wait until every flow of the batch has had its chance to pair, unless their connection ends.
        let (mut waiting, mut signals) = (Vec::with_capacity(records.len()), 0);
        for record in records {
            match record {
                Record::Signal(signal) => {
                    signals += 1;
                    self.admit(signal, &mut waiting, table);
                }
                Record::Expired(expired) => {
                    // In order, after the signal that made the flow a reordered one.
                    self.deliver(&mut waiting, table);
                    if self
                        .flows
                        .get(SlotId(expired.signal.slot))
                        .is_some_and(|it| it.is_current(&expired.signal))
                    {
                        self.judge.take_expired(&expired, lend!(self, table));
                    }
                }
                Record::Setup(setup) => self.take_setup(&setup.0, &setup.1, &mut waiting, table),
                Record::Sighting(sighting) => self.take_sighting(&sighting, table),
                Record::Neighbour(message) => {
                    let uses_roce = |host| self.statistics.fabric().last_heard(host).is_some();
                    self.taps.neighbours.take(&message, uses_roce);
                }
                Record::Storage(packet) => {
                    self.discover_flow(SlotId(packet.slot), table);
                    self.storage.take(&packet, &self.flows, table);
                }
                Record::Headers(ring) => self.recorder.iter_mut().for_each(|recorder| recorder.take(&ring)),
            }
        }
        self.deliver(&mut waiting, table);
        self.storage.recognise(&self.clock, &self.flows, table);
        self.monitor.count_signals(signals);
    }

    /// Reads what the signals will need. In so short a loop the CPU waits for many flows' cache misses at once.
    fn preload(&self, records: &[Record]) {
        for record in records {
            let Record::Signal(signal) = record else { continue };
            let slot = SlotId(signal.slot);
            std::hint::black_box(self.flows.get(slot).map(|flow| flow.peer));
            self.statistics.preload(slot);
            self.progress.preload(slot);
        }
        for record in records {
            if let Record::Signal(signal @ Signal { event: Event::Gap | Event::OldPsn, .. }) = record {
                self.judge.preload(SlotId(signal.slot));
            }
        }
    }

    /// Adds the signal to those `waiting`, unless it is from a flow or a connection that is no more.
    fn admit(&mut self, signal: Signal, waiting: &mut Vec<Signal>, table: &mut dyn FlowTable) {
        let slot = SlotId(signal.slot);
        self.discover_flow(slot, table);
        let Some(flow) = self.flows.get(slot).filter(|flow| flow.sent(&signal)) else { return };
        if !flow.is_current(&signal) {
            // The slot took the new connection's first messages for retransmissions, and did not count them.
            let messages =
                if signal.role == Role::Request { signal.closed.repeated_messages.into() } else { 0 };
            return self.statistics.add_tally(
                slot,
                Tally { messages, ..Tally::default() },
                &self.flows,
                table,
            );
        }
        if signal.marks.has(Marks::RESTARTED) && !connections::contradicts_restart(&signal, &self.flows) {
            self.end_connection(slot, Some(&signal), waiting, table);
        } else if signal.marks.has(Marks::FIRST)
            && connections::contradicts_tcp_setup(&signal, &self.flows, table)
        {
            self.end_connection(slot, None, &mut Vec::new(), table);
        }
        self.taps.filters.take_signal(self.flows[slot].tap, &signal);
        self.connections.note_progress(slot, &self.flows, signal.is_for_the_judge());
        waiting.push(signal);
    }

    fn deliver(&mut self, waiting: &mut Vec<Signal>, table: &mut dyn FlowTable) {
        let (now, is_final) = (self.clock.now(), self.clock.is_finished());
        // A worker's name can depend on the peer's QPN.
        for slot in self.connections.pair_by_psn(now, is_final, &mut self.flows, table) {
            self.statistics.rename(slot);
        }
        for mut signal in waiting.drain(..) {
            self.allow_for_filter(&mut signal, table);
            if let Some((requester, rtt)) = self.statistics.take_signal(&signal, &self.flows, table) {
                self.flows.note_rtt(requester, rtt);
            }
            if !self.storage.has(SlotId(signal.slot)) {
                self.progress.take_signal(&signal);
            }
            if signal.is_for_the_judge() {
                self.judge.take(&signal, lend!(self, table));
            } else if signal.event == Event::RepeatedAck {
                self.judge.take_repeated_ack(&signal, &self.flows);
            }
        }
        self.take_outcomes(table);
    }

    /// Settles and unpairs a flow whose QPN now stands for another connection.
    pub(super) fn end_connection(
        &mut self,
        slot: SlotId,
        restart: Option<&Signal>,
        waiting: &mut Vec<Signal>,
        table: &mut dyn FlowTable,
    ) {
        let ends = [Some(slot), self.flows[slot].peer];
        // An unpaired responder's restart may concern any requester.
        let concerns_any = ends[1].is_none() && restart.is_some_and(|it| it.role == Role::Response);
        let is_concerned = |signal: &Signal| concerns_any || ends.contains(&Some(SlotId(signal.slot)));
        if waiting.iter().rev().take(MAX_SIGNALS_SEARCHED).any(is_concerned) {
            self.deliver(waiting, table);
        }
        self.storage.read(slot, &self.clock, table);
        self.storage.remove_flow(slot);
        self.start_inference_afresh(slot);
        self.judge.end_connection(slot, restart, lend!(self, table));
        self.take_outcomes(table);
        self.connections
            .disconnect(slot, &mut self.flows)
            .for_each(|end| self.statistics.abandon_sample(end));
    }

    /// Finds the flows whose first signal a busy ring has skipped.
    pub(super) fn discover_flows(&mut self, table: &dyn FlowTable) {
        (0..table.extent()).for_each(|slot| self.discover_flow(SlotId(slot), table));
    }

    fn discover_flow(&mut self, slot: SlotId, table: &dyn FlowTable) {
        if self.flows.get(slot).is_none()
            && let Some(contents) = table.read(slot)
        {
            self.flows.add(slot, &contents, self.taps.of(&contents.origin));
            self.statistics.add_flow(slot, &contents);
            self.storage.add_flow(slot, &contents);
            self.progress.add_flow(slot, &contents, self.clock.now());
            self.connections.add_flow(slot, &contents.key, &mut self.flows, table);
        }
    }

    fn take_setup(
        &mut self,
        header: &SetupHeader,
        bytes: &[u8],
        waiting: &mut Vec<Signal>,
        table: &mut dyn FlowTable,
    ) {
        for event in self.connections.take_setup(header, bytes) {
            match event {
                SetupEvent::Connected(connection) => {
                    self.connect(&connection, Timestamp(header.time), waiting, table)
                }
                SetupEvent::Rejected(connection, reason) => {
                    self.report_failed_connect(header, &connection, Some(reason))
                }
                SetupEvent::Closed(connection) => self.close(&connection, Timestamp(header.time), table),
            }
        }
    }

    fn close(&mut self, connection: &Connection, time: Timestamp, table: &dyn FlowTable) {
        for (key, peer_qpn) in connections::flow_keys(connection) {
            // A late disconnect of an earlier connection says nothing of the one that has the QPN now.
            let is_its_own = |&slot: &SlotId| self.flows[slot].peer_qpn.is_some_and(|it| it.0 == peer_qpn);
            if let Some(slot) = self.flows.find(&key, table).filter(is_its_own) {
                self.closed_flows.add(slot, time, &mut self.flows);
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
        // A flow that began after the set-up is the new connection's own, found before the set-up was read.
        let is_older = |contents: Slot| Timestamp(contents.origin.first_seen) < time;
        for (key, _) in connections::flow_keys(connection) {
            if let Some(slot) =
                self.flows.find(&key, table).filter(|&slot| table.read(slot).is_some_and(is_older))
            {
                self.end_connection(slot, None, waiting, table);
                self.flows.reset(slot, table);
            }
        }
        self.storage.connect(connection, &self.flows, table);
        for slot in self.connections.connect(connection, &mut self.flows, table) {
            self.statistics.rename(slot);
        }
    }
}
