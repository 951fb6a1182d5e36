use std::net::{IpAddr, Ipv6Addr};

use etherparse::{IpNumber, Ipv4Header, Ipv6Header, UdpHeader};
use rocemon_common::wire::{Opcode, Psn, Qpn};

/// Opcodes, mostly RC's. A bitwise OR with [`op::UC`] or [`op::XRC`] gives the same operation in that transport.
pub mod op {
    pub const SEND_FIRST: u8 = 0x00;
    pub const SEND_MIDDLE: u8 = 0x01;
    pub const SEND_LAST: u8 = 0x02;
    pub const SEND_ONLY: u8 = 0x04;
    pub const WRITE_FIRST: u8 = 0x06;
    pub const WRITE_MIDDLE: u8 = 0x07;
    pub const WRITE_LAST: u8 = 0x08;
    pub const WRITE_ONLY: u8 = 0x0a;
    pub const READ_REQUEST: u8 = 0x0c;
    pub const READ_FIRST: u8 = 0x0d;
    pub const READ_MIDDLE: u8 = 0x0e;
    pub const READ_LAST: u8 = 0x0f;
    pub const READ_ONLY: u8 = 0x10;
    pub const ACK: u8 = 0x11;
    pub const ATOMIC_ACK: u8 = 0x12;
    pub const FETCH_ADD: u8 = 0x14;
    pub const UD_SEND: u8 = 0x64;
    pub const CNP: u8 = 0x81;
    pub const UC: u8 = 0x20;
    pub const XRC: u8 = 0xa0;
}

pub mod syndrome {
    pub const ACK: u8 = 0x1f;
    pub const RNR: u8 = 0x2e;
    pub const SEQUENCE: u8 = 0x60;
    pub const REMOTE_ACCESS: u8 = 0x62;
}

/// One RoCEv2 packet. Start from [`Packet::new`] and change what matters.
#[derive(Clone, Debug)]
pub struct Packet {
    pub src: IpAddr,
    pub dst: IpAddr,
    pub opcode: u8,
    pub qpn: Qpn,
    pub psn: Psn,
    /// The payload is this many zeros, after `data`.
    pub payload_len: u16,
    pub data: Vec<u8>,
    /// RETH address and length, where the opcode has one.
    pub address: u64,
    pub length: u32,
    /// AETH, where the opcode has one.
    pub syndrome: u8,
    pub msn: u32,
    pub ack_request: bool,
    pub pkey: u16,
    pub source_port: u16,
    pub port: u16,
    /// DSCP and ECN.
    pub tos: u8,
    pub ttl: u8,
    pub ip_id: u16,
    /// Priority and VLAN ID.
    pub vlan: Option<u16>,
}

impl Packet {
    pub fn new(src: IpAddr, dst: IpAddr, opcode: u8, qpn: u32, psn: u32) -> Self {
        Self {
            src,
            dst,
            opcode,
            qpn: Qpn::new(qpn),
            psn: Psn::new(psn),
            payload_len: 0,
            data: Vec::new(),
            address: 0,
            length: 0,
            syndrome: syndrome::ACK,
            msn: 0,
            ack_request: false,
            pkey: 0xffff,
            source_port: 0xc000,
            port: 4791,
            tos: 26 << 2 | 2,
            ttl: 64,
            ip_id: 0,
            vlan: None,
        }
    }

    /// The whole Ethernet frame, with an ICRC of zero.
    pub fn frame(&self) -> Vec<u8> {
        self.cut(usize::MAX)
    }

    /// The frame as a mirror that keeps `length` bytes delivers it.
    pub fn cut(&self, length: usize) -> Vec<u8> {
        let mut frame = self.headers();
        frame.extend(&self.data);
        frame.resize(self.wire_len().min(length), 0);
        frame
    }

    pub fn wire_len(&self) -> usize {
        14 + self.vlan.map_or(0, |_| 4) + if self.is_ipv4() { 20 } else { 40 } + self.udp_len()
    }

    /// The frame up to its payload.
    pub fn headers(&self) -> Vec<u8> {
        let mut frame = Vec::with_capacity(128);
        frame.extend(mac_of(self.dst));
        frame.extend(mac_of(self.src));
        if let Some(tag) = self.vlan {
            frame.extend([0x81, 0x00]);
            frame.extend(tag.to_be_bytes());
        }
        let length = self.udp_len() as u16;
        let ip = IpFields { tos: self.tos, ttl: self.ttl, id: self.ip_id, protocol: IpNumber::UDP, length };
        ip.write(self.src, self.dst, &mut frame);
        let udp =
            UdpHeader { source_port: self.source_port, destination_port: self.port, length, checksum: 0 };
        frame.extend(udp.to_bytes());
        frame.extend([self.opcode, (self.pad() as u8) << 4]);
        frame.extend(self.pkey.to_be_bytes());
        frame.extend(self.qpn.get().to_be_bytes());
        frame.extend((u32::from(self.ack_request) << 31 | self.psn.get()).to_be_bytes());

        let opcode = Opcode::new(self.opcode).info();
        let start = frame.len();
        frame.resize(start + usize::from(opcode.extension_len()), 0);
        let extension = &mut frame[start..];
        if opcode.has_aeth() {
            let aeth = u32::from(self.syndrome) << 24 | self.msn & 0xff_ffff;
            extension[..4].copy_from_slice(&aeth.to_be_bytes());
        } else if let Some(at) = opcode.reth_offset() {
            extension[at..at + 8].copy_from_slice(&self.address.to_be_bytes());
            extension[at + 12..at + 16].copy_from_slice(&self.length.to_be_bytes());
        }
        frame
    }

    fn is_ipv4(&self) -> bool {
        self.src.is_ipv4() && self.dst.is_ipv4()
    }

    fn payload(&self) -> usize {
        self.data.len() + usize::from(self.payload_len)
    }

    fn pad(&self) -> usize {
        self.payload().wrapping_neg() % 4
    }

    fn udp_len(&self) -> usize {
        8 + 12
            + usize::from(Opcode::new(self.opcode).info().extension_len())
            + self.payload()
            + self.pad()
            + 4
    }
}

pub struct IpFields {
    pub tos: u8,
    pub ttl: u8,
    pub id: u16,
    pub protocol: IpNumber,
    /// Of what follows the IP header.
    pub length: u16,
}

impl IpFields {
    /// Appends the EtherType and the IP header.
    pub fn write(&self, src: IpAddr, dst: IpAddr, frame: &mut Vec<u8>) {
        if let (IpAddr::V4(src), IpAddr::V4(dst)) = (src, dst) {
            let mut header = Ipv4Header {
                dscp: (self.tos >> 2).try_into().unwrap_or_default(),
                ecn: (self.tos & 3).try_into().unwrap_or_default(),
                total_len: self.length.saturating_add(20),
                identification: self.id,
                time_to_live: self.ttl,
                protocol: self.protocol,
                source: src.octets(),
                destination: dst.octets(),
                ..Ipv4Header::default()
            };
            header.header_checksum = header.calc_header_checksum();
            frame.extend([0x08, 0x00]);
            frame.extend(header.to_bytes());
        } else {
            let header = Ipv6Header {
                traffic_class: self.tos,
                payload_length: self.length,
                next_header: self.protocol,
                hop_limit: self.ttl,
                source: as_ipv6(src).octets(),
                destination: as_ipv6(dst).octets(),
                ..Ipv6Header::default()
            };
            frame.extend([0x86, 0xdd]);
            frame.extend(header.to_bytes());
        }
    }
}

fn as_ipv6(address: IpAddr) -> Ipv6Addr {
    match address {
        IpAddr::V4(v4) => v4.to_ipv6_mapped(),
        IpAddr::V6(v6) => v6,
    }
}

/// A locally administered MAC that ends like the address.
pub fn mac_of(address: IpAddr) -> [u8; 6] {
    let [.., a, b, c, d] = as_ipv6(address).octets();
    [2, 0, a, b, c, d]
}
