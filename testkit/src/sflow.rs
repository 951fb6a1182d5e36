//! sFlow version 5 datagrams, as a switch's agent sends them.

use rocemon::synth::Packet;

use crate::{host, tunnel};

pub const ACL: u32 = 258;
pub const NO_BUFFER: u32 = 259;

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_be_bytes()).collect()
}

fn opaque(bytes: &[u8]) -> Vec<u8> {
    [&words(&[bytes.len() as u32]), bytes, &[0; 3][..bytes.len().wrapping_neg() % 4]].concat()
}

fn tagged(tag: u32, parts: &[Vec<u8>]) -> Vec<u8> {
    [words(&[tag]), opaque(&parts.concat())].concat()
}

fn header(packet: &Packet) -> Vec<u8> {
    tagged(1, &[words(&[1, packet.wire_len() as u32 + 4, 4]), opaque(&packet.cut(126))])
}

pub fn flow_sample(one_in: u32, packet: &Packet) -> Vec<u8> {
    tagged(1, &[words(&[1, 1, one_in, one_in, 0, 1, 2, 1]), header(packet)])
}

/// Dropped on its way from port 1 out of `port`.
pub fn discard(port: u32, reason: u32, packet: &Packet) -> Vec<u8> {
    tagged(5, &[words(&[1, 0, 1, 0, 1, port, reason, 1]), header(packet)])
}

/// The port's name is `swp` and its number.
pub fn pfc(port: u32, pauses_received: u32, paused_us: u32) -> Vec<u8> {
    let name = tagged(1005, &[opaque(format!("swp{port}").as_bytes())]);
    tagged(2, &[words(&[1, port, 2]), name, tagged(11, &[words(&[0, pauses_received, paused_us, 0, 0])])])
}

/// From the agent 10.9.0.`switch`.
pub fn datagram(switch: u8, samples: &[Vec<u8>]) -> Vec<u8> {
    let agent = u32::from_be_bytes([10, 9, 0, switch]);
    [words(&[5, 1, agent, 0, 1, 1000, samples.len() as u32]), samples.concat()].concat()
}

/// The Ethernet frame that takes a datagram to sFlow's port.
pub fn frame(datagram: &[u8]) -> Vec<u8> {
    let udp = words(&[0xc000_0000 | 6343, (8 + datagram.len() as u32) << 16]);
    tunnel::ip((host(250), host(251)), 17, &[&udp, datagram])
}
