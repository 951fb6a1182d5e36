//! Capture files made byte by byte, so that they can break the rules.

use std::io::Write;

use super::Packet;
use crate::source::file::order::Order;

/// Each field is a value and its length in bytes.
pub fn fields(order: Order, fields: &[(u64, usize)]) -> Vec<u8> {
    let encode = |&(value, length): &(u64, usize)| match order {
        Order::Little => value.to_le_bytes()[..length].to_vec(),
        Order::Big => value.to_be_bytes()[8 - length..].to_vec(),
    };
    fields.iter().flat_map(encode).collect()
}

pub fn pcap(packets: &[Packet]) -> Vec<u8> {
    pcap_as(Order::Little, 0xa1b2_3c4d, 1, packets)
}

/// With a snapshot length of 0, as some writers leave it.
pub fn pcap_as(order: Order, magic: u64, link_type: u64, packets: &[Packet]) -> Vec<u8> {
    let mut file = fields(order, &[(magic, 4), (2, 2), (4, 2), (0, 8), (0, 4), (link_type, 4)]);
    let tick = if magic == 0xa1b2_3c4d { 1 } else { 1000 };
    for (nanos, data) in packets {
        let (seconds, ticks, length) =
            (nanos / 1_000_000_000, nanos % 1_000_000_000 / tick, data.len() as u64);
        file.extend(fields(order, &[(seconds, 4), (ticks, 4), (length, 4), (length, 4)]));
        file.extend(if magic == 0xa1b2_cd34 { &[0; 8][..] } else { &[] });
        file.extend(data);
    }
    file
}

pub struct Pcapng {
    order: Order,
    pub bytes: Vec<u8>,
}

impl Pcapng {
    pub fn section(order: Order) -> Self {
        let header = [(0x1a2b_3c4d, 4), (1, 2), (0, 2), (u64::MAX, 8)];
        Self { order, bytes: Vec::new() }.block(0x0a0d_0d0a, &header, &[])
    }

    pub fn block(mut self, kind: u64, header: &[(u64, usize)], data: &[u8]) -> Self {
        let body = padded([&fields(self.order, header), data].concat());
        let length = fields(self.order, &[(body.len() as u64 + 12, 4)]);
        self.bytes.extend([fields(self.order, &[(kind, 4)]), length.clone(), body, length].concat());
        self
    }

    /// With no end marker after the options.
    pub fn interface(self, link_type: u64, options: &[(u64, &[u8])]) -> Self {
        let option = |&(code, value): &(u64, &[u8])| {
            padded([&fields(self.order, &[(code, 2), (value.len() as u64, 2)]), value].concat())
        };
        let options: Vec<u8> = options.iter().flat_map(option).collect();
        self.block(1, &[(link_type, 2), (0xdead, 2), (0, 4)], &options)
    }

    /// Times are written as they are, so they count ticks.
    pub fn packets(self, interface: u64, packets: &[Packet]) -> Self {
        packets.iter().fold(self, |file, (ticks, data)| {
            let length = (data.len() as u64, 4);
            file.block(6, &[(interface, 4), (ticks >> 32, 4), (*ticks, 4), length, length], data)
        })
    }
}

pub fn pcapng(packets: &[Packet]) -> Vec<u8> {
    Pcapng::section(Order::Little).interface(1, &[(9, &[9])]).packets(0, packets).bytes
}

fn padded(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub type Compress = fn(&[u8]) -> Vec<u8>;

pub const COMPRESSORS: [Compress; 3] = [gzip, zstd, xz];

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

pub fn xz(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
