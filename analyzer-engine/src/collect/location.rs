//! Takes what further taps and the switches themselves say, and ties it to incidents.

use std::sync::Arc;

use rocemon_common::flow::{Origin, Role};
use rocemon_common::probe::{RecordKind, Sighting};
use rocemon_common::tap::Rules;
use rocemon_common::wire::{Arrival, Class, FlowKey, Headers, parse};

use super::{Collector, lend};
use crate::collect::incidents::Subject;
use crate::collect::names::FlowEnds;
use crate::collect::recorder::Recording;
use crate::collect::recovery::QpPair;
use crate::collect::sflow::{Datagram, Header, Sample, reasons};
use crate::collect::statistics::WorkerId;
use crate::collect::table::FlowTable;
use crate::collect::taps::Matched;
use crate::collect::verdict::{Evidence, Moment, PsnRange, Verdict, rules};
use crate::evidence::Place;
use crate::model::{DropSite, Incident, Kind, Name, Timestamp};

/// What a source finds when it matches the packets of several taps.
#[derive(Clone, Debug)]
pub enum Match {
    /// The taps that see this flow, upstream first.
    Path(FlowKey, Vec<Name>),
    Missing(Missing),
}

/// The first of two taps saw these packets, and no tap after it.
#[derive(Clone, Debug)]
pub struct Missing {
    pub flow: FlowKey,
    pub psns: PsnRange,
    pub between: [Name; 2],
    pub time: Timestamp,
    /// Otherwise nobody will ask for them.
    pub is_reliable: bool,
    /// The tap by which the flow is judged has seen them.
    pub was_analysed: bool,
    /// The second tap is known to miss packets.
    pub is_tap_lossy: bool,
}

impl Collector {
    pub fn take_match(&mut self, found: Match, table: &mut dyn FlowTable) {
        match found {
            Match::Path(flow, taps) => self.taps.segments.note_path(flow, taps),
            Match::Missing(it) if it.was_analysed && !it.is_reliable => self.report_unnoticed(it, table),
            Match::Missing(it) => {
                self.taps.segments.note_missing(it.flow, it.psns, &it.between, it.time, it.is_reliable)
            }
        }
    }

    /// For the next snapshot.
    pub fn set_matched(&mut self, matched: Matched) {
        self.taps.segments.matched = matched;
    }

    fn report_unnoticed(&mut self, missing: Missing, table: &mut dyn FlowTable) {
        if self.flows.find(&missing.flow, table).is_none() {
            self.take_records(table);
        }
        let Some(slot) = self.flows.find(&missing.flow, table) else { return };
        let qps = QpPair::of(slot, Role::Request, &self.flows);
        let (began, role) = (Moment::at(missing.time), Role::Request);
        let mut verdict = Verdict::new(&rules::GAP_BETWEEN_TAPS, role, began, missing.psns.start);
        (verdict.missing, verdict.is_tap_lossy) = (missing.psns.count(), missing.is_tap_lossy);
        verdict.note(began, Evidence::Gap(missing.psns));
        verdict.id = self.judge.next_id();
        if let Some(mut subject) = Subject::of(qps, &verdict, &mut self.statistics, lend!(self, table)) {
            subject.between = Some(missing.between.map(|name| name.to_string()));
            self.publish(subject, verdict, Recording::None);
        }
    }

    /// Adds where the packets of a new incident were lost, as far as further taps and drop reports show that.
    pub(super) fn locate(&mut self, incident: &mut Incident) -> Option<Place> {
        let flow = FlowKey::new(incident.src, incident.dst, incident.qpn?, incident.vni);
        let psns = |count: u32| PsnRange { start: incident.psn, end: incident.psn.plus(count.max(1)) };
        // After a timeout, any of the packets that are retransmitted may be the one that was lost.
        let suspected = match incident.kind {
            Kind::Loss | Kind::Gap => psns(incident.missing),
            Kind::Timeout | Kind::Stall => psns(incident.resent_packets.min(1 << 16) as u32),
            _ => return None,
        };
        let now = self.clock.now();
        incident.dropped_at = self.switches.drops.explain(incident.id, flow, suspected, now);
        if let Some(between) = &incident.between {
            return Some(Place::Between(between.each_ref().map(|name| name.as_str().into())));
        }
        // An unreliable flow's gap is never more than a gap, but the taps may still show where it opened.
        matches!(incident.kind, Kind::Loss | Kind::Gap).then_some(())?;
        let place = self.taps.segments.place(flow, suspected, incident, now)?;
        if let Place::Between(between) = &place {
            incident.between = Some(between.each_ref().map(ToString::to_string));
        }
        Some(place)
    }

    pub(super) fn take_sighting(&mut self, sighting: &Sighting, table: &dyn FlowTable) {
        let Sighting { packet, .. } = sighting;
        if sighting.kind == RecordKind::DROPPED {
            let site = DropSite {
                switch: packet.mirror.source,
                switch_name: None,
                port: None,
                reason: reasons::name(reasons::UNKNOWN),
            };
            return self.take_drop(site, packet, Timestamp(sighting.time));
        }
        let Some(slot) = self.flows.find(&packet.key, table) else { return };
        let further = self.taps.of(&Origin::of(packet, 0));
        let names = [self.flows[slot].tap, further].map(|tap| self.taps.name(tap));
        let psns = PsnRange { start: sighting.expected, end: packet.psn };
        self.taps.segments.note_copy(packet.key, names, psns, Timestamp(sighting.time));
    }

    /// Takes the payload of a UDP datagram that ought to be sFlow.
    pub fn take_sflow(&mut self, now: Timestamp, payload: &[u8], rules: &Rules) {
        self.switches.sflow.count_datagram(now);
        let Some(datagram) = Datagram::parse(payload) else {
            self.switches.sflow.counts.bad_datagrams += 1;
            return;
        };
        let (agent, uptime_ms, mut is_bad) = (datagram.agent, datagram.uptime_ms, false);
        for sample in datagram {
            match sample {
                Ok(Sample::Flow { one_in, header }) => {
                    self.switches.sflow.counts.flow_samples += 1;
                    if let Some(packet) = roce_packet(header, rules) {
                        let workers = self.workers_of_packet(&packet);
                        self.switches.sflow.add_sample(agent, workers, one_in, packet.length, now);
                    }
                }
                Ok(Sample::Discard { input, output, reason, header }) => {
                    self.switches.sflow.counts.discards += 1;
                    let port = [output, input].into_iter().find(|&port| port != 0);
                    if let Some(packet) = roce_packet(header, rules) {
                        self.take_drop(
                            DropSite {
                                switch: agent,
                                switch_name: None,
                                port,
                                reason: reasons::name(reason),
                            },
                            &packet,
                            now,
                        );
                    }
                }
                Ok(Sample::Counters { port, name, pfc }) => {
                    self.switches.sflow.counts.counter_samples += 1;
                    pfc.inspect(|&pfc| self.switches.sflow.add_pfc((agent, uptime_ms), port, name, pfc, now));
                }
                Ok(Sample::Other) => {}
                Err(_) => is_bad = true,
            }
        }
        self.switches.sflow.counts.bad_datagrams += u64::from(is_bad);
    }

    fn take_drop(&mut self, site: DropSite, packet: &Headers, now: Timestamp) {
        self.workers_of_packet(packet);
        let named = Arc::new(DropSite {
            switch_name: self.workers().names().name_of_switch(site.switch),
            ..site.clone()
        });
        if let Some(id) = self.switches.drops.add(site, &named, (packet.key, packet.psn), now) {
            self.incidents.note_drop(id, named);
        }
    }

    fn workers_of_packet(&mut self, &Headers { key, pkey, .. }: &Headers) -> [WorkerId; 2] {
        self.statistics.workers_at(&FlowEnds {
            src: key.src,
            dst: key.dst,
            qpn: key.qpn(),
            peer_qpn: None,
            pkey,
        })
    }
}

fn roce_packet(header: Option<Header<'_>>, rules: &Rules) -> Option<Headers> {
    let (Header { link, bytes }, mut packet) = (header?, Headers::default());
    let class = parse(bytes, link, Arrival::default(), &rules.ports, &mut packet);
    (class == Class::Roce && rules.filter.admits(class, &packet)).then_some(packet)
}
