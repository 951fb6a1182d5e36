//! Builds the frames of a recording again, from the headers that the engine has kept.

use std::net::Ipv6Addr;

use rocemon_common::flow::{RecordedHeader, Slot};
use rocemon_common::wire::{FlowKey, Headers};
use rocemon_engine::collect::recorder::Recording;

use crate::model::{Address, RecordedFrame, Timestamp};
use crate::synth::{Packet, op};

pub fn frames(recording: Recording, port: u16) -> Vec<RecordedFrame> {
    let (began, mut frames) = match recording {
        Recording::None => return Vec::new(),
        Recording::Flows { began, flows } => {
            let all = flows
                .iter()
                .flat_map(|(slot, headers)| headers.iter().map(|header| frame(slot, header, port)));
            (began, all.collect())
        }
        Recording::Rejection { header, datagram } => {
            let blank = packet(&header.packet.key, op::UD_SEND, header.packet.psn.get(), port);
            let packet = Packet { payload_len: 256 - datagram.len() as u16, data: datagram, ..blank };
            let (time, data) =
                (Timestamp(header.time), packet.cut(packet.headers().len() + packet.data.len()));
            (
                time,
                vec![RecordedFrame { time, data, wire_len: packet.wire_len() as u32, shows_incident: false }],
            )
        }
    };
    frames.sort_by_key(|frame| frame.time);
    let at = frames.partition_point(|frame| frame.time < began).min(frames.len().saturating_sub(1));
    frames.get_mut(at).into_iter().for_each(|frame| frame.shows_incident = true);
    frames
}

fn frame(slot: &Slot, header: &RecordedHeader, port: u16) -> RecordedFrame {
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
        ..packet(&slot.key, header.opcode.get(), header.psn.get(), port)
    };
    let mut data = packet.headers();
    if header.extension == Headers::TRUNCATED {
        data.truncate(data.len() - usize::from(header.opcode.info().extension_len()));
    }
    RecordedFrame {
        time: Timestamp(header.time),
        data,
        wire_len: packet.wire_len() as u32,
        shows_incident: false,
    }
}

fn packet(key: &FlowKey, opcode: u8, psn: u32, port: u16) -> Packet {
    let ip = |address: Address| Ipv6Addr::from(address.octets()).to_canonical();
    Packet { port, ..Packet::new(ip(key.src), ip(key.dst), opcode, key.qpn().get(), psn) }
}
