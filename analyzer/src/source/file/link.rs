//! From a capture's link type to a header that the parser knows.

use std::fmt;
use std::ops::Range;

use rocemon_common::wire::Link;

use super::order::Order;

/// A number from tcpdump.org's list of link types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkType(pub u16);

type Unwrapped = (Option<Link>, Range<usize>);

/// A frame that ends inside its pseudo-header is passed on empty, so that it is counted as malformed.
const TRUNCATED: Unwrapped = (Some(Link::Ethernet), 0..0);

impl LinkType {
    pub const ETHERNET: Self = Self(1);

    pub fn is_known(self) -> bool {
        self.unwrap_frame(&[]).0.is_some()
    }

    /// The header that the frame starts with after any pseudo-header, and where in `frame` that is.
    pub fn unwrap_frame(self, frame: &[u8]) -> Unwrapped {
        match self.0 {
            1 => after(frame, 0, Link::Ethernet),
            // BSD loopback.
            0 | 108 => after(frame, 4, Link::Ip),
            // Raw IP; 12 and 14 are what Linux and OpenBSD programs write by mistake.
            12 | 14 | 101 | 228 | 229 => after(frame, 0, Link::Ip),
            // Linux cooked v1 and v2.
            113 => ether_type_header(frame, 14, 16),
            276 => ether_type_header(frame, 0, 20),
            197 => erf(frame),
            242 => ipoib(frame),
            247 => after(frame, 0, Link::InfiniBand),
            _ => (None, 0..frame.len()),
        }
    }
}

fn after(frame: &[u8], header_len: usize, link: Link) -> Unwrapped {
    if frame.len() < header_len { TRUNCATED } else { (Some(link), header_len..frame.len()) }
}

fn ether_type_header(frame: &[u8], type_at: usize, header_len: usize) -> Unwrapped {
    if frame.len() < header_len {
        return TRUNCATED;
    }
    after(frame, header_len, Link::EtherType(Order::Big.u16(frame, type_at)))
}

/// The link type is defined as EtherType and padding, but Linux puts 40 bytes of addressing in front.
fn ipoib(frame: &[u8]) -> Unwrapped {
    match frame {
        [0x08, 0x00, 0, 0, 0x45..=0x4f, ..]
        | [0x86, 0xdd, 0, 0, 0x60..=0x6f, ..]
        | [0x08, 0x06, 0, 0, ..] => ether_type_header(frame, 0, 4),
        _ => ether_type_header(frame, 40, 44),
    }
}

fn erf(frame: &[u8]) -> Unwrapped {
    const HEADER_LEN: usize = 16;
    const EXTENSION_FOLLOWS: u8 = 0x80;
    let Some(header) = frame.first_chunk::<HEADER_LEN>() else { return TRUNCATED };
    let (mut start, mut chain) = (HEADER_LEN, header[8]);
    while chain & EXTENSION_FOLLOWS != 0 {
        let Some(&next) = frame.get(start) else { return TRUNCATED };
        (start, chain) = (start + 8, next);
    }
    let (link, inner) = match header[8] & !EXTENSION_FOLLOWS {
        2 | 11 | 16 | 20 => after(frame, start + 2, Link::Ethernet),
        21 => after(frame, start, Link::InfiniBand),
        22 | 23 => after(frame, start, Link::Ip),
        _ => return (None, 0..frame.len()),
    };
    // Records are padded beyond the length on the wire.
    let wire_len = usize::from(Order::Big.u16(header, 14));
    (link, inner.start..inner.end.min(inner.start + wire_len))
}

impl fmt::Display for LinkType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match pcap_file::DataLink::from(u32::from(self.0)) {
            pcap_file::DataLink::Unknown(number) => write!(f, "link type {number}"),
            name => write!(f, "link type {} ({name:?})", self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INNER: &[u8] = b"\x45 the frame";

    fn erf_header(kind: u8) -> Vec<u8> {
        [&[0; 8][..], &[kind, 4, 0, 0, 0, 0, 0, INNER.len() as u8]].concat()
    }

    fn cases() -> Vec<(u16, Vec<u8>, Link)> {
        let ip = Link::EtherType(0x0800);
        vec![
            (1, INNER.to_vec(), Link::Ethernet),
            (0, [&[2, 0, 0, 0], INNER].concat(), Link::Ip),
            (101, INNER.to_vec(), Link::Ip),
            (113, [&[0; 14][..], &[8, 0], INNER].concat(), ip),
            (276, [&[8, 0][..], &[0; 18], INNER].concat(), ip),
            (242, [&[8, 0, 0, 0], INNER].concat(), ip),
            (242, [&[0; 40][..], &[8, 0, 0, 0], INNER].concat(), ip),
            (247, INNER.to_vec(), Link::InfiniBand),
            (197, [&erf_header(21), INNER, &[0; 5]].concat(), Link::InfiniBand),
            (197, [&erf_header(0x82), &[0x81; 8][..], &[1; 8], &[0; 2], INNER].concat(), Link::Ethernet),
        ]
    }

    #[test]
    fn pseudo_headers_and_padding_are_stripped() {
        for (number, frame, expected) in cases() {
            let (link, inner) = LinkType(number).unwrap_frame(&frame);
            assert_eq!((link, &frame[inner]), (Some(expected), INNER), "link type {number}");
        }
    }

    #[test]
    fn a_frame_truncated_anywhere_stays_within_its_bytes() {
        for (number, frame, _) in cases() {
            for length in 0..frame.len() {
                let (_, inner) = LinkType(number).unwrap_frame(&frame[..length]);
                assert!(frame[..length].get(inner).is_some(), "link type {number} truncated to {length}");
            }
        }
    }
}
