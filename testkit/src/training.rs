//! The frames of a made-up training job, whose ranks compute and then wait for each other.

use std::net::IpAddr;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rocemon::synth::{Packet, op};

use crate::capture::Timed;

pub const MS: u64 = 1_000_000;
/// The time of what never happens.
const NEVER: u64 = u64::MAX / 2;
const MESSAGE_PACKETS: u32 = 16;
const DELAY_NS: u64 = 5000;

#[derive(Clone, Copy, PartialEq)]
pub enum Collective {
    /// Each rank passes this many slices on to the next, each once it has got the one before.
    Ring(usize),
    /// Each rank sends one message to each other.
    AllToAll,
}

pub struct Training {
    /// The last byte of each rank's address.
    pub hosts: Vec<u8>,
    /// Each has a ring of its own, and its number as the third byte of its address.
    pub nics: u8,
    pub collective: Collective,
    pub has_clear_to_send: bool,
    pub steps: u64,
    /// By step and rank, in nanoseconds, give or take 1%. `None` never ends.
    pub compute: Box<dyn Fn(u64, usize) -> Option<u64>>,
    /// By sending rank.
    pub packet_ns: fn(usize) -> u64,
    /// Changes the QPNs too.
    pub seed: u64,
    /// Applied to every packet.
    pub change: fn(&mut Packet),
}

impl Training {
    /// A healthy ring of six, out of the order of their addresses, with steps of about `compute_ns`.
    pub fn ring(compute_ns: u64) -> Self {
        Self {
            hosts: vec![1, 4, 2, 6, 3, 5],
            nics: 1,
            collective: Collective::Ring(8),
            has_clear_to_send: true,
            steps: 10,
            compute: Box::new(move |_, _| Some(compute_ns)),
            packet_ns: |_| 200,
            seed: 1,
            change: |_| (),
        }
    }

    /// A ring that waits for 10.0.0.4 at each of its steps, for about a minute.
    pub fn with_a_slow_rank() -> Self {
        Self { steps: 24, ..Self::ring(0) }.computing(|_, rank| Some(if rank == 1 { 2600 } else { 2000 }))
    }

    /// `compute` gives the milliseconds by step and rank.
    pub fn computing(self, compute: impl Fn(u64, usize) -> Option<u64> + 'static) -> Self {
        Self { compute: Box::new(move |step, rank| Some(compute(step, rank)? * MS)), ..self }
    }

    /// In order of time.
    pub fn packets(&self) -> Vec<(u64, Packet)> {
        let (ranks, mut random) = (self.hosts.len(), SmallRng::seed_from_u64(self.seed));
        let mut wire = Wire { job: self, packets: Vec::new(), psns: Default::default() };
        let mut left = vec![0; ranks];
        for step in 0..self.steps {
            let mut arrive = |rank: usize| {
                let compute =
                    (self.compute)(step, rank).map(|it| it as f64 * random.random_range(0.99..1.01));
                compute.map_or(NEVER, |compute| NEVER.min(left[rank] + compute as u64))
            };
            let arrived: Vec<_> = (0..ranks).map(&mut arrive).collect();
            left = (0..self.nics).fold(arrived.clone(), |_, nic| wire.exchange(nic, &arrived));
        }
        wire.packets.sort_by_key(|&(time, _)| time);
        for (ip_id, (_, packet)) in wire.packets.iter_mut().enumerate() {
            packet.ip_id = ip_id as u16;
            (self.change)(packet);
        }
        wire.packets
    }

    pub fn frames(&self) -> Vec<Timed> {
        frames(self.packets())
    }
}

pub fn frames(packets: impl IntoIterator<Item = (u64, Packet)>) -> Vec<Timed> {
    let mut frames: Vec<_> = packets.into_iter().map(|(time, packet)| (time, packet.cut(96))).collect();
    frames.sort_by_key(|&(time, _)| time);
    frames
}

struct Wire<'a> {
    job: &'a Training,
    packets: Vec<(u64, Packet)>,
    /// The next of each flow, by its source and QPN.
    psns: std::collections::HashMap<(IpAddr, u32), u32>,
}

impl Wire<'_> {
    /// Returns when each rank leaves the collective.
    fn exchange(&mut self, nic: u8, arrived: &[u64]) -> Vec<u64> {
        let ranks = arrived.len();
        let (slices, hops) = match self.job.collective {
            Collective::Ring(slices) => (slices, 1..2),
            Collective::AllToAll => (1, 1..ranks),
        };
        let mut ready = arrived.to_vec();
        for _ in 0..slices {
            let mut done = ready.clone();
            for (sender, hop) in (0..ranks).flat_map(|sender| hops.clone().map(move |hop| (sender, hop))) {
                let (receiver, mut start) = ((sender + hop) % ranks, ready[sender]);
                if self.job.has_clear_to_send {
                    start = start.max(self.write(nic, [sender, receiver], false, ready[receiver]));
                }
                let end = self.write(nic, [sender, receiver], true, start);
                (done[sender], done[receiver]) = (done[sender].max(end), done[receiver].max(end));
            }
            ready = done;
        }
        ready
    }

    /// A message of data on the connection between these ranks, or a clear-to-send against it. Returns when it is done.
    fn write(&mut self, nic: u8, ranks: [usize; 2], is_data: bool, start: u64) -> u64 {
        if start >= NEVER {
            return NEVER;
        }
        let connection =
            (self.job.seed as u32 % 16) << 16 | (ranks[0] as u32) << 9 | (ranks[1] as u32 + 1) << 1;
        let end =
            |side: usize| (IpAddr::from([10, 0, nic, self.job.hosts[ranks[side]]]), connection + side as u32);
        let [(src, src_qpn), (dst, dst_qpn)] = if is_data { [end(0), end(1)] } else { [end(1), end(0)] };
        let (count, payload_len) = if is_data { (MESSAGE_PACKETS, 4096) } else { (1, 64) };
        let next = self.psns.entry((src, dst_qpn)).or_insert(dst_qpn.wrapping_mul(0x9e_3779) >> 9);
        let (first, mut time) = (std::mem::replace(next, *next + count), start);
        for index in 0..count {
            let opcode = match (index == 0, index + 1 == count) {
                (true, true) => op::WRITE_ONLY,
                (true, false) => op::WRITE_FIRST,
                (false, false) => op::WRITE_MIDDLE,
                (false, true) => op::WRITE_LAST,
            };
            time += (self.job.packet_ns)(ranks[0]);
            let (length, ack_request) = (count * u32::from(payload_len), index + 1 == count);
            let packet = Packet::new(src, dst, opcode, dst_qpn, first + index);
            self.packets.push((time, Packet { payload_len, length, ack_request, ..packet }));
        }
        self.packets.push((time + DELAY_NS, Packet::new(dst, src, op::ACK, src_qpn, first + count - 1)));
        time + 2 * DELAY_NS
    }
}
