//! Wraps an Ethernet frame as a mirror or an overlay would.

use std::net::IpAddr;

use etherparse::IpNumber;
use rocemon::synth::{IpFields, mac_of};

/// The outer header's source and destination.
pub type Ends = (IpAddr, IpAddr);

/// An IP packet of any protocol, in an Ethernet frame.
pub fn ip(ends: Ends, protocol: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    let mut frame = [mac_of(ends.1), mac_of(ends.0)].concat();
    let fields = IpFields { tos: 0, ttl: 64, id: 0, protocol: IpNumber(protocol), length: body.len() as u16 };
    fields.write(ends.0, ends.1, &mut frame);
    frame.extend(body);
    frame
}

pub fn erspan2(ends: Ends, session: u16, sequence: u32, frame: &[u8]) -> Vec<u8> {
    let gre = [0x10, 0, 0x88, 0xbe];
    ip(ends, 47, &[&gre, &sequence.to_be_bytes(), &[0x10, 0], &session.to_be_bytes(), &[0; 4], frame])
}

pub fn erspan3(ends: Ends, session: u16, sequence: u32, frame: &[u8]) -> Vec<u8> {
    let gre = [0x10, 0, 0x22, 0xeb];
    ip(ends, 47, &[&gre, &sequence.to_be_bytes(), &[0x20, 0], &session.to_be_bytes(), &[0; 8], frame])
}

pub fn vxlan(ends: Ends, vni: u32, frame: &[u8]) -> Vec<u8> {
    let length = (16 + frame.len() as u16).to_be_bytes();
    ip(ends, 17, &[&[0xc0, 0, 0x12, 0xb5], &length, &[0, 0, 8, 0, 0, 0], &(vni << 8).to_be_bytes(), frame])
}
