//! Keeps the headers around each signal until its verdict is in, and builds frames from them again.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use rocemon_common::flow::{HeaderRing, RecordedHeader, Slot};
use rocemon_common::probe::SetupHeader;
use rocemon_common::wire::{FlowKey, Headers};

use super::bounded::RecentMap;
use super::setup::cm;
use super::table::SlotId;
use crate::model::{Address, RecordedFrame, Timestamp};
use crate::synth::{Packet, op};

const MOST_FLOWS: usize = 256;
const KEPT_PER_FLOW: usize = 1024;
/// Of each flow, a recording holds so many headers from before the incident, and so many in all.
const BEFORE: usize = 32;
const IN_ALL: usize = 640;

pub struct Recorder {
    /// By slot and life, then by number.
    flows: RecentMap<(SlotId, u32), BTreeMap<u32, RecordedHeader>>,
    port: u16,
}

impl Recorder {
    pub fn new(port: u16) -> Self {
        Self { flows: RecentMap::new(MOST_FLOWS), port }
    }

    pub fn take(&mut self, ring: &HeaderRing) {
        let headers = self.flows.entry((SlotId(ring.slot), ring.life));
        headers.extend(
            ring.headers.iter().filter(|header| header.number != 0).map(|&header| (header.number, header)),
        );
        while headers.len() > KEPT_PER_FLOW {
            headers.pop_first();
        }
    }

    /// The frames of a connection's flows around `time`. The harmed flow comes first.
    pub fn around(&self, time: Timestamp, flows: &[(SlotId, Slot)]) -> Vec<RecordedFrame> {
        let mut frames = Vec::new();
        for (id, slot) in flows {
            let headers: Vec<_> =
                self.flows.get(&(*id, slot.life)).into_iter().flat_map(BTreeMap::values).collect();
            let at = headers.partition_point(|header| header.time < time.0);
            // A break in what was kept would replay as a hole.
            let unbroken = headers[..(at + 1).min(headers.len())]
                .windows(2)
                .rev()
                .take_while(|pair| pair[0].number + 1 == pair[1].number);
            let start = at.min(headers.len().saturating_sub(1)).saturating_sub(unbroken.take(BEFORE).count());
            // NAKs from before the harmed flow's part would replay as incidents with nothing to answer them.
            let earliest = frames.first().map_or(0, |frame: &RecordedFrame| frame.time.0);
            let kept = headers[start..].iter().filter(|header| header.time >= earliest).take(IN_ALL);
            frames.extend(kept.map(|header| self.frame(slot, header)));
        }
        frames.sort_by_key(|frame| frame.time);
        let at = frames.partition_point(|frame| frame.time < time).min(frames.len().saturating_sub(1));
        frames.get_mut(at).into_iter().for_each(|frame| frame.shows_incident = true);
        frames
    }

    /// The REJ itself, with nothing in it but its reason.
    pub fn rejection(&self, header: &SetupHeader, reason: u16) -> Vec<RecordedFrame> {
        let data = cm::rejection(reason);
        let packet = Packet {
            payload_len: 256 - data.len() as u16,
            data,
            ..self.packet(&header.packet.key, op::UD_SEND, header.packet.psn.get())
        };
        let data = packet.cut(packet.headers().len() + packet.data.len());
        vec![RecordedFrame {
            time: Timestamp(header.time),
            data,
            wire_len: packet.wire_len() as u32,
            shows_incident: true,
        }]
    }

    fn frame(&self, slot: &Slot, header: &RecordedHeader) -> RecordedFrame {
        let packet = Packet {
            payload_len: header.payload,
            address: header.address.into(),
            // Only a READ's length is kept.
            length: if header.payload == 0 { header.extension } else { header.payload.into() },
            syndrome: (header.extension >> 24) as u8,
            msn: header.extension,
            ack_request: header.ack_request != 0,
            pkey: slot.origin.pkey,
            source_port: slot.flow.source_port,
            tos: header.tos,
            ip_id: header.ip_id,
            vlan: slot.origin.vlan.tag(),
            ..self.packet(&slot.key, header.opcode.get(), header.psn.get())
        };
        let mut data = packet.headers();
        if header.extension == Headers::CUT_OFF {
            data.truncate(data.len() - usize::from(header.opcode.traits().extension_len()));
        }
        RecordedFrame {
            time: Timestamp(header.time),
            data,
            wire_len: packet.wire_len() as u32,
            shows_incident: false,
        }
    }

    fn packet(&self, key: &FlowKey, opcode: u8, psn: u32) -> Packet {
        let ip = |address: Address| Ipv6Addr::from(address.octets()).to_canonical();
        Packet { port: self.port, ..Packet::new(ip(key.src), ip(key.dst), opcode, key.qpn().get(), psn) }
    }
}
