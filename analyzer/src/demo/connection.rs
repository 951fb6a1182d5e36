//! One RC connection of the demo, and the frames a tap sees of each thing it does.

use std::time::Duration;

use super::cm::{End, Message};
use crate::model::Psn;
use crate::synth::{Packet, op, syndrome};

const MTU: u32 = 4096;
/// The mirror keeps enough of each frame for a CM message.
const MIRRORED_BYTES: usize = 352;
const PACKET_TIME: Duration = Duration::from_nanos(340);
const ROUND_TRIP: Duration = Duration::from_micros(6);
const CONGESTED_ROUND_TRIP: Duration = Duration::from_micros(700);
const ACK_TIMEOUT: Duration = Duration::from_millis(70);
const VLAN: u16 = 100;
const DATA_PRIORITY: u16 = 3;
const CNP_PRIORITY: u16 = 6;
const CNP_TOS: u8 = 48 << 2 | 2;
const CE: u8 = 3;

/// What happens to one message. The numbers index its packets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Delivered,
    /// Lost before the tap: the receiver NAKs and the sender retransmits from there (go-back-N).
    Lost(u32),
    /// With nothing after it to show a PSN gap, only the sender's timer recovers the last packet.
    LastLost,
    /// Delivered, but the mirror dropped its copy.
    Unmirrored(u32),
    /// Queued in a switch, which marks some of its packets.
    Congested,
}

pub struct Connection {
    client: End,
    server: End,
    psn: Psn,
    messages: u32,
    clear_to_sends: u32,
    /// The IPv4 IDs of the client and the server.
    ip_ids: [u16; 2],
    /// When it will have done all it was asked so far.
    pub clock: Duration,
    /// What the tap saw and when, until the job takes it.
    pub seen: Vec<(Duration, Vec<u8>)>,
}

impl Connection {
    pub fn open(client: End, server: End, clock: Duration) -> Self {
        let (psn, seen) = (server.first_psn, Vec::new());
        let ip_ids = [client, server].map(|end| end.first_psn.get() as u16);
        let mut connection =
            Self { client, server, psn, messages: 0, clear_to_sends: 0, ip_ids, clock, seen };
        connection.exchange(&[Message::Req, Message::Rep, Message::Rtu]);
        connection
    }

    pub fn close(&mut self) {
        self.exchange(&[Message::Dreq, Message::Drep]);
    }

    /// An RDMA WRITE of at least three whole packets, through to its acknowledgement.
    pub fn write(&mut self, packets: u32, outcome: Outcome) {
        let (dropped, retransmit_from) = match outcome {
            Outcome::Lost(index) => (Some(index), index),
            Outcome::LastLost => (Some(packets - 1), 0),
            Outcome::Unmirrored(index) => (Some(index), packets),
            Outcome::Delivered | Outcome::Congested => (None, packets),
        };
        for index in (0..packets).filter(|&index| Some(index) != dropped) {
            let mut packet = self.write_packet(index, packets);
            if outcome == Outcome::Congested && index % 8 == 1 {
                packet.tos |= CE;
            }
            self.emit(PACKET_TIME, packet);
        }
        match outcome {
            Outcome::Lost(index) => self.respond(self.psn.plus(index), syndrome::SEQUENCE),
            Outcome::LastLost => self.clock += ACK_TIMEOUT,
            Outcome::Congested => self.notify_congestion(),
            Outcome::Delivered | Outcome::Unmirrored(_) => {}
        }
        for index in retransmit_from..packets {
            let wait = if index == retransmit_from { ROUND_TRIP } else { PACKET_TIME };
            self.emit(wait, self.write_packet(index, packets));
        }
        self.complete(packets);
    }

    /// The short WRITE with which the server says that it is ready for a message.
    pub fn clear_to_send(&mut self) {
        let psn = self.client.first_psn.plus(self.clear_to_sends);
        let write = between(self.server, self.client, op::WRITE_ONLY, psn);
        self.emit(PACKET_TIME, Packet { payload_len: 64, length: 64, ack_request: true, ..write });
        self.clear_to_sends += 1;
        self.emit(ROUND_TRIP, Packet { msn: self.clear_to_sends, ..self.request(op::ACK, psn) });
    }

    fn write_packet(&self, index: u32, packets: u32) -> Packet {
        let is_last = index == packets - 1;
        let opcode = match index {
            0 => op::WRITE_FIRST,
            _ if is_last => op::WRITE_LAST,
            _ => op::WRITE_MIDDLE,
        };
        let packet = self.request(opcode, self.psn.plus(index));
        Packet { payload_len: MTU as u16, length: packets * MTU, ack_request: is_last, ..packet }
    }

    fn complete(&mut self, packets: u32) {
        self.psn = self.psn.plus(packets);
        self.messages += 1;
        self.respond(self.psn.minus(1), syndrome::ACK);
    }

    fn respond(&mut self, psn: Psn, syndrome: u8) {
        let packet = between(self.server, self.client, op::ACK, psn);
        self.emit(ROUND_TRIP, Packet { syndrome, msn: self.messages, ..packet });
    }

    fn notify_congestion(&mut self) {
        let cnp = between(self.server, self.client, op::CNP, Psn::new(0));
        let vlan = Some(CNP_PRIORITY << 13 | VLAN);
        self.emit(CONGESTED_ROUND_TRIP, Packet { payload_len: 16, tos: CNP_TOS, vlan, ..cnp });
    }

    fn request(&self, opcode: u8, psn: Psn) -> Packet {
        between(self.client, self.server, opcode, psn)
    }

    /// The client speaks first, and the two take turns.
    fn exchange(&mut self, messages: &[Message]) {
        let (mut from, mut to) = (self.client, self.server);
        for message in messages {
            self.emit(Duration::from_micros(400), message.packet(from, to));
            (from, to) = (to, from);
        }
    }

    fn emit(&mut self, after: Duration, mut packet: Packet) {
        let ip_id = &mut self.ip_ids[usize::from(packet.src == self.server.address)];
        *ip_id = ip_id.wrapping_add(1);
        packet.ip_id = *ip_id;
        packet.source_port = 0xc000 | self.client.qpn.get().wrapping_mul(self.server.qpn.get()) as u16;
        packet.vlan.get_or_insert(DATA_PRIORITY << 13 | VLAN);
        self.clock += after;
        self.seen.push((self.clock, packet.cut(MIRRORED_BYTES)));
    }
}

fn between(from: End, to: End, opcode: u8, psn: Psn) -> Packet {
    Packet::new(from.address.into(), to.address.into(), opcode, to.qpn.get(), psn.get())
}

/// A switch port pausing the data priority for this many quanta; zero resumes it.
pub fn pause_frame(quanta: u16) -> Vec<u8> {
    let addresses = [0x01, 0x80, 0xc2, 0, 0, 0x01, 0x02, 0, 0, 0, 0x1e, 0x01];
    let mut frame = [&addresses[..], &[0x88, 0x08, 0x01, 0x01, 0, 1 << DATA_PRIORITY]].concat();
    frame.resize(frame.len() + 2 * usize::from(DATA_PRIORITY), 0);
    frame.extend(quanta.to_be_bytes());
    frame.resize(60, 0);
    frame
}
