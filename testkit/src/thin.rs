//! Messages of many packets, and what a thin mirror makes of them.

use rocemon::synth::{Packet, op, syndrome};
use rocemon_engine::model::MirrorFilter;

use crate::host;

pub const FILTERS: [MirrorFilter; 3] = [MirrorFilter::NoMiddle, MirrorFilter::Acks, MirrorFilter::Naks];

/// Whether a switch's ACL lets the packet through.
pub fn passes(filter: MirrorFilter, packet: &Packet) -> bool {
    match filter {
        MirrorFilter::NoMiddle => {
            ![op::SEND_MIDDLE, op::WRITE_MIDDLE, op::READ_MIDDLE].contains(&(packet.opcode & !op::UC))
        }
        MirrorFilter::Acks => [op::ACK, op::CNP].contains(&packet.opcode),
        MirrorFilter::Naks => {
            packet.opcode == op::CNP || packet.opcode == op::ACK && packet.syndrome != syndrome::ACK
        }
    }
}

/// An RC connection whose messages all take so many packets of 1,024 bytes.
pub struct Transfers {
    hosts: [u8; 2],
    packets: u32,
    psn: u32,
    msn: u32,
    ip_id: u16,
}

impl Transfers {
    pub fn new(client: u8, server: u8, packets: u32) -> Self {
        Self { hosts: [client, server], packets, psn: u32::from(client) * 0x11_3779, msn: 0, ip_id: 0 }
    }

    /// A WRITE and its ACK.
    pub fn write(&mut self) -> Vec<Packet> {
        let mut packets = self.requests(0..self.packets);
        packets.push(self.acknowledge());
        packets
    }

    /// The same, but one packet is lost before the tap, and recovered by a NAK and go-back-N.
    pub fn write_losing(&mut self, lost: u32) -> Vec<Packet> {
        let mut packets = [self.requests(0..lost), self.requests(lost + 1..self.packets)].concat();
        packets.push(Packet { syndrome: syndrome::SEQUENCE, ..self.packet(1, op::ACK, lost) });
        packets.extend(self.requests(lost..self.packets));
        packets.push(self.acknowledge());
        packets
    }

    /// A READ and its responses.
    pub fn read(&mut self) -> Vec<Packet> {
        let mut packets = vec![self.packet(0, op::READ_REQUEST, 0)];
        self.msn += 1;
        packets.extend(self.message(1, [op::READ_FIRST, op::READ_MIDDLE, op::READ_LAST], 0..self.packets));
        self.psn += self.packets;
        packets
    }

    fn requests(&mut self, places: std::ops::Range<u32>) -> Vec<Packet> {
        self.message(0, [op::WRITE_FIRST, op::WRITE_MIDDLE, op::WRITE_LAST], places)
    }

    fn message(&mut self, from: usize, opcodes: [u8; 3], places: std::ops::Range<u32>) -> Vec<Packet> {
        let packet = |place: u32| {
            let opcode = opcodes[usize::from(place > 0) + usize::from(place + 1 == self.packets)];
            Packet { payload_len: 1024, ..self.packet(from, opcode, place) }
        };
        places.map(packet).collect()
    }

    fn acknowledge(&mut self) -> Packet {
        self.msn += 1;
        let ack = self.packet(1, op::ACK, self.packets - 1);
        self.psn += self.packets;
        ack
    }

    fn packet(&mut self, from: usize, opcode: u8, place: u32) -> Packet {
        self.ip_id = self.ip_id.wrapping_add(1);
        let (src, dst) = (self.hosts[from], self.hosts[1 - from]);
        let packet = Packet::new(host(src), host(dst), opcode, 100 + u32::from(src), self.psn + place);
        Packet { ip_id: self.ip_id, msn: self.msn, length: self.packets * 1024, ..packet }
    }
}

/// Four clients WRITE to host 9, whose link loses a Middle packet in every fifth message of each. Two other hosts lose
/// nothing.
pub fn lossy_downlink(messages: u32) -> Vec<Packet> {
    let mut connections =
        [(1, 9), (2, 9), (3, 9), (4, 9), (5, 6)].map(|(from, to)| Transfers::new(from, to, 32));
    let mut packets = Vec::new();
    for message in 0..messages {
        for it in &mut connections {
            let is_lossy = it.hosts[1] == 9 && message % 5 == 4;
            packets.extend(if is_lossy { it.write_losing(1 + message % 29) } else { it.write() });
        }
    }
    packets
}
