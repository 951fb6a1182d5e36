//! The traffic of many connections that each repeat one script.

use std::io::IoSlice;
use std::time::Instant;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rocemon::synth::{Packet, RawSocket, op, syndrome};
use rocemon_testkit::host;
use rustix::net::{MMsgHdr, SendAncillaryBuffer, SendFlags, sendmmsg};

/// One packet of what each connection repeats: opcode, PSN, and the syndrome, or a READ's or a SEND's length.
pub type Step = (u8, u32, u32);

/// Marks a PSN of the other end's requests. Only the kernel's driver knows it.
pub const REVERSE: u32 = 1 << 23;

/// Messages are of eight 4096-byte packets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Script {
    /// Each with its ACK.
    Writes,
    /// One packet in a hundred is lost before the tap, and the four that follow it are retransmitted.
    Lossy,
    /// Likewise, one packet of each message.
    VeryLossy,
    /// The packets of eight WRITEs at a time arrive in any order.
    Sprayed,
    Reads,
    /// NVMe reads of only one packet: the command, its ACK, the data, the completion and its ACK.
    Nvme,
    /// [`Script::Writes`] on the two thin mirrors that show healthy traffic.
    NoMiddle,
    Acks,
}

impl Script {
    pub fn steps(self) -> Vec<Step> {
        let place = |psn: u32| (psn % 8).div_ceil(6) as usize;
        let write = |psn: u32| ([op::WRITE_FIRST, op::WRITE_MIDDLE, op::WRITE_LAST][place(psn)], psn, 0);
        let ack = |message: u32| (op::ACK, 8 * message + 7, syndrome::ACK.into());
        let message = |number: u32| (8 * number..8 * number + 8).map(write).chain([ack(number)]);
        match self {
            Self::Writes => message(0).collect(),
            Self::NoMiddle => message(0).filter(|step| step.0 != op::WRITE_MIDDLE).collect(),
            Self::Acks => vec![ack(0)],
            Self::Lossy | Self::VeryLossy => {
                let last = if self == Self::Lossy { 11 } else { 0 };
                let (mut steps, lost) = (Vec::from_iter((0..=last).flat_map(message)), 8 * last + 1);
                let (at, nak) = (9 * last as usize + 1, (op::ACK, lost, syndrome::SEQUENCE.into()));
                steps.splice(at..at, (lost + 1..lost + 5).map(write).chain([nak]));
                steps
            }
            Self::Sprayed => {
                let mut steps: Vec<Step> = (0..64).map(write).collect();
                steps.shuffle(&mut SmallRng::seed_from_u64(1));
                steps.into_iter().chain((0..8).map(ack)).collect()
            }
            Self::Nvme => vec![
                (op::SEND_ONLY, 0, 64),
                (op::ACK, 0, syndrome::ACK.into()),
                (op::WRITE_ONLY, REVERSE, 0),
                (op::SEND_ONLY, REVERSE + 1, 16),
                (op::ACK, REVERSE + 1, syndrome::ACK.into()),
            ],
            Self::Reads => {
                let response =
                    |psn: u32| ([op::READ_FIRST, op::READ_MIDDLE, op::READ_LAST][place(psn)], psn, 0);
                [(op::READ_REQUEST, 0, 8 * 4096)].into_iter().chain((0..8).map(response)).collect()
            }
        }
    }
}

pub fn packet((opcode, psn, extension): Step) -> Packet {
    let payload_len = match opcode {
        op::ACK | op::READ_REQUEST => 0,
        op::SEND_ONLY => extension as u16,
        _ => 4096,
    };
    let (syndrome, length) = (extension as u8, extension);
    Packet { payload_len, syndrome, length, ..Packet::new(host(1), host(2), opcode, 0, psn) }
}

/// Each round gives every connection its next packet, in an order that changes from round to round.
pub fn packets(count: u32, connections: u32, script: &[Step]) -> impl Iterator<Item = Packet> {
    let (len, psns) = (script.len() as u32, script.iter().map(|step| step.1 + 1).max().unwrap());
    (0..count).map(move |number| {
        let round = number / connections;
        let stride = [7919, 7927, 7933][round as usize % 3];
        let connection = (u64::from(number % connections + round) * stride % u64::from(connections)) as u32;
        let position = round + connection % len;
        let step = packet(script[(position % len) as usize]);
        let is_ack = u32::from(step.opcode == op::ACK);
        let [src, dst] = [is_ack, 1 - is_ack].map(|end| host((connection % 32 * 2 + end) as u8));
        let psn = step.psn.plus(position / len * psns).plus(connection.wrapping_mul(0x9e_3779));
        let (qpn, source_port) = ((2 + 2 * connection + is_ack).into(), 0xc000 | connection as u16);
        Packet { src, dst, qpn, psn, source_port, ip_id: round as u16, ..step }
    })
}

/// Sends the packets cut to 128 bytes, at most `rate` a second. Returns the rate reached.
pub fn send(interface: &str, packets: impl Iterator<Item = Packet>, rate: Option<f64>) -> f64 {
    let (wire, frames) =
        (RawSocket::open(interface).unwrap(), packets.map(|it| it.cut(128)).collect::<Vec<_>>());
    let started = Instant::now();
    for (sent, burst) in (0u32..).step_by(16).zip(frames.chunks(16)) {
        while rate.is_some_and(|rate| started.elapsed().as_secs_f64() * rate < f64::from(sent)) {}
        send_burst(&wire, burst);
    }
    frames.len() as f64 / started.elapsed().as_secs_f64()
}

fn send_burst(wire: &RawSocket, frames: &[Vec<u8>]) {
    let slices: Vec<_> = frames.iter().map(|frame| [IoSlice::new(frame)]).collect();
    let mut controls: Vec<_> = frames.iter().map(|_| SendAncillaryBuffer::default()).collect();
    let mut messages: Vec<_> =
        slices.iter().zip(&mut controls).map(|(slice, control)| MMsgHdr::new(slice, control)).collect();
    let mut next = 0;
    while next < messages.len() {
        // The call ends at a frame that finds veth's ring full, which is then in its drop counter.
        next += sendmmsg(wire, &mut messages[next..], SendFlags::empty()).unwrap_or(0) + 1;
    }
}
