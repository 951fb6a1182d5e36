//! The frames of an NCCL ring whose collectives overlap compute. Its clear-to-sends leave long before its GPUs arrive.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rocemon::synth::{Packet, op};

use crate::capture::Timed;
use crate::host;
use crate::training::{MS, frames};

const RANKS: usize = 6;
const HOP_NS: u64 = 20_000;
const NEVER: u64 = u64::MAX / 2;

#[derive(Clone, Copy)]
pub enum Shape {
    /// A forward pass in silence, and then an all-reduce after each of five buckets, which nothing waits for until the
    /// step ends.
    Ddp,
    /// An all-gather for each of twenty layers, fetched while the layer before is computed. It never pauses for long.
    Fsdp,
}

/// Hosts 1 to 6. `pace` gives, by step and host, the factor on its compute time; `None` never ends.
pub fn job(shape: Shape, steps: u64, pace: impl Fn(u64, u8) -> Option<f64>) -> Vec<Timed> {
    let (mut random, mut ring) = (SmallRng::seed_from_u64(1), Ring::default());
    let (mut computed, mut gathered) = ([0; RANKS], [0; RANKS]);
    let (pieces_ms, waits_each_time): (&[u64], _) = match shape {
        Shape::Ddp => (&[130, 20, 30, 20, 40], false),
        Shape::Fsdp => (&[12; 20], true),
    };
    for step in 0..steps {
        for (index, &piece_ms) in pieces_ms.iter().enumerate() {
            let mut arrived = [0; RANKS];
            for rank in 0..RANKS {
                let start = if waits_each_time || index == 0 {
                    computed[rank].max(gathered[rank])
                } else {
                    computed[rank]
                };
                let time = |pace: f64| (piece_ms * MS) as f64 * pace * random.random_range(0.98..1.02);
                computed[rank] =
                    pace(step, rank as u8 + 1).map(time).map_or(NEVER, |it| NEVER.min(start + it as u64));
                arrived[rank] = gathered[rank].max(if waits_each_time { start } else { computed[rank] });
            }
            gathered = ring.collective(gathered, arrived);
        }
        if waits_each_time {
            // The optimizer needs the last gradients.
            gathered =
                ring.collective(gathered, std::array::from_fn(|rank| computed[rank].max(gathered[rank])));
        }
    }
    frames(ring.packets)
}

#[derive(Default)]
struct Ring {
    packets: Vec<(u64, Packet)>,
    messages: u32,
}

impl Ring {
    /// Each rank's CPU has `enqueued` it at that time. Returns when each leaves it.
    fn collective(&mut self, enqueued: [u64; RANKS], arrived: [u64; RANKS]) -> [u64; RANKS] {
        let mut ready = arrived;
        for slice in 0..RANKS as u64 - 1 {
            let mut got = ready;
            for (sender, receiver) in (0..RANKS).map(|rank| (rank, (rank + 1) % RANKS)) {
                let cleared = enqueued[receiver] + slice * 2000;
                let sent = ready[sender].max(cleared) + HOP_NS;
                self.write(cleared, [receiver, sender], [0x10, 0x11], 64);
                self.write(sent, [sender, receiver], [0x11, 0x10], 1024);
                got[receiver] = got[receiver].max(sent).min(NEVER);
            }
            (ready, self.messages) = (
                std::array::from_fn(|rank| got[rank].max(ready[rank] + HOP_NS).min(NEVER)),
                self.messages + 1,
            );
        }
        ready
    }

    fn write(&mut self, time: u64, ranks: [usize; 2], [qpn, own_qpn]: [u32; 2], payload_len: u16) {
        let ([from, to], psn) = (ranks.map(|rank| host(rank as u8 + 1)), self.messages);
        let write = Packet {
            payload_len,
            length: payload_len.into(),
            ..Packet::new(from, to, op::WRITE_ONLY, qpn, psn)
        };
        let ack = Packet { msn: psn + 1, ..Packet::new(to, from, op::ACK, own_qpn, psn) };
        self.packets.extend([(time, write), (time + 1000, ack)].into_iter().filter(|_| time < NEVER));
    }
}
