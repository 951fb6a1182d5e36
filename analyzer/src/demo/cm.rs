//! The RDMA CM messages that open and close the demo's connections.

use std::net::Ipv4Addr;

use crate::model::{Psn, Qpn};
use crate::synth::{Packet, op};

const SERVICE_PORT: u64 = 7471;
const TCP_PORT_SPACE: u64 = 0x0106 << 16;
const MAD_HEADER_LEN: usize = 24;
const MTU_4096: u8 = 5;
const RETRIES: u8 = 7;
/// 67 ms.
const ACK_TIMEOUT_CODE: u8 = 14;

/// One end of a connection.
#[derive(Clone, Copy, Debug)]
pub struct End {
    pub address: Ipv4Addr,
    pub qpn: Qpn,
    /// The first PSN this end expects to receive.
    pub first_psn: Psn,
}

#[derive(Clone, Copy, Debug)]
pub enum Message {
    Req = 0x10,
    Rep = 0x13,
    Rtu = 0x14,
    Dreq = 0x15,
    Drep = 0x16,
}

impl Message {
    pub fn packet(self, from: End, to: End) -> Packet {
        let mut mad = vec![0; 256];
        mad[..4].copy_from_slice(&[1, 0x07, 2, 0x03]);
        mad[17] = self as u8;
        let mut put =
            |at: usize, bytes: &[u8]| mad[MAD_HEADER_LEN + at..][..bytes.len()].copy_from_slice(bytes);
        let u24 = |value: u32| (value << 8).to_be_bytes();

        // A QPN is unique on its host, so it serves as the communication ID too.
        put(0, &from.qpn.get().to_be_bytes());
        put(4, &to.qpn.get().to_be_bytes());
        match self {
            Self::Req => {
                put(4, &[0; 4]);
                put(8, &(TCP_PORT_SPACE | SERVICE_PORT).to_be_bytes());
                put(32, &u24(from.qpn.get()));
                put(44, &u24(from.first_psn.get()));
                put(47, &[RETRIES, 0xff, 0xff, MTU_4096 << 4 | RETRIES]);
                put(56, &from.address.to_ipv6_mapped().octets());
                put(72, &to.address.to_ipv6_mapped().octets());
                put(95, &[ACK_TIMEOUT_CODE << 3]);
                put(141, &[4 << 4]);
                put(156, &from.address.octets());
                put(172, &to.address.octets());
            }
            Self::Rep => {
                put(12, &u24(from.qpn.get()));
                put(20, &u24(from.first_psn.get()));
                put(27, &[RETRIES << 5]);
            }
            Self::Dreq => put(8, &u24(to.qpn.get())),
            Self::Rtu | Self::Drep => {}
        }
        let (src, dst) = (from.address.into(), to.address.into());
        Packet { data: mad, ..Packet::new(src, dst, op::UD_SEND, Qpn::MANAGEMENT.get(), 0) }
    }
}
