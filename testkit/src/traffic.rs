//! Made-up connections, to send over a real interface.

use std::net::IpAddr;

use rocemon::synth::{Packet, RawSocket, op, syndrome};

use super::process::TIMEOUT;

/// Sends every frame, waiting while the interface's queue is full. Returns how many there were.
pub fn send(wire: &RawSocket, packets: impl IntoIterator<Item = Packet>) -> u64 {
    packets.into_iter().map(|packet| send_frame(wire, &packet.frame())).count() as u64
}

pub fn send_frame(wire: &RawSocket, frame: &[u8]) {
    let mut first_refusal = None;
    while let Err(error) = wire.send(frame) {
        let waited = first_refusal.get_or_insert_with(std::time::Instant::now).elapsed();
        assert!(error.raw_os_error() == Some(libc::ENOBUFS) && waited < TIMEOUT, "cannot send: {error}");
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

/// An RC connection on which `client` WRITEs to `server`, one packet a message.
#[derive(Clone)]
pub struct Connection {
    pub client: IpAddr,
    pub server: IpAddr,
    /// The server's QPN. The client's is one more.
    pub qpn: u32,
    /// Of the next request.
    pub psn: u32,
    pub payload_len: u16,
    pub vlan: Option<u16>,
    ip_id: u16,
}

impl Connection {
    pub fn new(client: IpAddr, server: IpAddr, qpn: u32) -> Self {
        // Far apart for different QPNs, as random first PSNs are, so that pairing has no doubts.
        let psn = qpn.wrapping_mul(0x9e_3779) & 0xff_ffff;
        Self { client, server, qpn, psn, payload_len: 64, vlan: None, ip_id: 0 }
    }

    pub fn write(&mut self) -> Packet {
        let mut packet = self.packet(true, op::WRITE_ONLY, self.qpn, self.psn);
        (packet.payload_len, packet.length) = (self.payload_len, self.payload_len.into());
        packet.ack_request = true;
        self.psn = self.psn.wrapping_add(1);
        packet
    }

    pub fn ack(&mut self) -> Packet {
        self.packet(false, op::ACK, self.qpn + 1, self.psn.wrapping_sub(1))
    }

    /// `writes` requests, then their ACK.
    pub fn exchange(&mut self, writes: usize) -> Vec<Packet> {
        let mut packets: Vec<Packet> = (0..writes).map(|_| self.write()).collect();
        packets.push(self.ack());
        packets
    }

    /// One request is lost before the tap, and recovered by a NAK and go-back-N.
    pub fn loss(&mut self) -> Vec<Packet> {
        let lost = self.psn;
        self.psn = lost.wrapping_add(1);
        let early = self.write();
        let nak = Packet { syndrome: syndrome::SEQUENCE, ..self.packet(false, op::ACK, self.qpn + 1, lost) };
        self.psn = lost;
        [vec![early, nak], self.exchange(2)].concat()
    }

    /// The same, but the tap sees the request before it is lost. That is the first of these packets.
    pub fn loss_after_tap(&mut self) -> Vec<Packet> {
        let lost = self.write();
        self.psn = self.psn.wrapping_sub(1);
        [vec![lost], self.loss()].concat()
    }

    /// RDMA CM's REQ, REP and RTU.
    pub fn open(&mut self) -> [Packet; 3] {
        let (client_id, server_id) = self.communication_ids();
        let service = 0x0106_0000_u32 + 4420;
        let request = [(0, client_id), (12, service), (32, (self.qpn + 1) << 8), (44, 7), (48, 0xffff_5700)];
        [
            self.management(true, 0x10, &request),
            self.management(
                false,
                0x13,
                &[(0, server_id), (4, client_id), (12, self.qpn << 8), (20, self.psn << 8)],
            ),
            self.management(true, 0x14, &[(0, client_id), (4, server_id)]),
        ]
    }

    /// RDMA CM's DREQ and DREP.
    pub fn close(&mut self) -> [Packet; 2] {
        let (client_id, server_id) = self.communication_ids();
        [
            self.management(true, 0x15, &[(0, client_id), (4, server_id), (8, self.qpn << 8)]),
            self.management(false, 0x16, &[(0, server_id), (4, client_id)]),
        ]
    }

    fn communication_ids(&self) -> (u32, u32) {
        (0x1000_0000 + self.qpn, 0x2000_0000 + self.qpn)
    }

    /// A CM message with these 32-bit words at these offsets past its header.
    fn management(&mut self, from_client: bool, attribute: u8, words: &[(usize, u32)]) -> Packet {
        let mut data = vec![0; 256];
        data[..4].copy_from_slice(&[1, 7, 2, 3]);
        data[17] = attribute;
        for (offset, word) in words {
            data[24 + offset..][..4].copy_from_slice(&word.to_be_bytes());
        }
        Packet { data, ..self.packet(from_client, op::UD_SEND, 1, self.qpn * 8 + u32::from(attribute)) }
    }

    fn packet(&mut self, from_client: bool, opcode: u8, qpn: u32, psn: u32) -> Packet {
        let (src, dst) = if from_client { (self.client, self.server) } else { (self.server, self.client) };
        self.ip_id = self.ip_id.wrapping_add(1);
        Packet { ip_id: self.ip_id, vlan: self.vlan, ..Packet::new(src, dst, opcode, qpn, psn) }
    }
}
