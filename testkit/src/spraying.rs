//! A simulation of QPs in lockstep whose packets are sprayed over paths of different delays. Their receivers place
//! packets out of order, and recover a loss by selective repeat.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rocemon::synth::{Packet, op, syndrome};

use crate::host;

const PACKET_NS: u64 = 100;
const PATHS: usize = 8;
const PACKETS_A_MESSAGE: u32 = 16;
/// How long after the slowest path would have delivered a packet its receiver sends a NAK, and its sender acts on that.
const NAK_WAIT_NS: u64 = 50_000;
const TURNAROUND_NS: u64 = 5_000;

#[derive(Clone, Copy)]
pub struct Spraying {
    pub qps: u32,
    /// Of each QP.
    pub messages: u32,
    /// About how many of its QP's packets may overtake one.
    pub depth: u32,
    /// The share of requests that are lost.
    pub loss: f64,
    /// Whether a message is First, Middle and Last packets, or each packet is a message of its own.
    pub is_segmented: bool,
}

#[derive(Default)]
pub struct Sprayed {
    /// As a tap at the receiver sees them, with their times in nanoseconds.
    pub packets: Vec<(u64, Packet)>,
    pub messages: u64,
    /// The QPN and PSN of each lost request, and whether it was lost before the tap.
    pub losses: Vec<(u32, u32, bool)>,
}

impl Spraying {
    /// The requests of QP `n` go to QPN `100 + n`, and its responses to QPN `200 + n`.
    pub fn simulate(self, seed: u64) -> Sprayed {
        let (mut random, mut run) = (SmallRng::seed_from_u64(seed), Sprayed::default());
        let (round_ns, psns) = (PACKET_NS * u64::from(self.qps), self.messages * PACKETS_A_MESSAGE);
        let slowest = u64::from(self.depth) * round_ns;
        let delays: [u64; PATHS] = std::array::from_fn(|_| random.random_range(0..=slowest));
        for qp in 0..self.qps {
            let source_port = 0xc000 + qp as u16;
            let response = |psn, syndrome| Packet {
                syndrome,
                source_port,
                ..Packet::new(host(2), host(1), op::ACK, 200 + qp, psn)
            };
            // When the receiver had all PSNs so far.
            let mut complete = 0;
            for psn in 0..psns {
                let opcode = match psn % PACKETS_A_MESSAGE {
                    _ if !self.is_segmented => op::WRITE_ONLY,
                    0 => op::WRITE_FIRST,
                    last if last == PACKETS_A_MESSAGE - 1 => op::WRITE_LAST,
                    _ => op::WRITE_MIDDLE,
                };
                let request = Packet {
                    payload_len: 1024,
                    source_port,
                    ..Packet::new(host(1), host(2), opcode, 100 + qp, psn)
                };
                run.messages += u64::from(matches!(opcode, op::WRITE_ONLY | op::WRITE_LAST));
                let sent = u64::from(psn) * round_ns + u64::from(qp) * PACKET_NS;
                let mut arrival = sent + delays[random.random_range(0..PATHS)];
                // A tap cannot tell the loss of a flow's first packets from having joined late.
                if psn > 2 * self.depth && psn + 2 * self.depth < psns && random.random_bool(self.loss) {
                    let is_before_tap = random.random();
                    run.losses.push((100 + qp, psn, is_before_tap));
                    run.packets.extend((!is_before_tap).then(|| (arrival, request.clone())));
                    let nak = complete.max(sent + slowest + NAK_WAIT_NS) + 1;
                    run.packets.push((nak, response(psn, syndrome::SEQUENCE)));
                    arrival = nak + TURNAROUND_NS;
                }
                run.packets.push((arrival, request));
                complete = complete.max(arrival);
                if (psn + 1) % PACKETS_A_MESSAGE == 0 {
                    complete += 1;
                    run.packets.push((complete, response(psn, syndrome::ACK)));
                }
            }
        }
        run.packets.sort_by_key(|&(time, _)| time);
        run
    }
}
