//! One storage connection, as a tap sees it that cuts frames to 128 bytes and began after its set-up.

use std::ops::Range;

use rocemon::synth::{Packet, op};

use crate::capture::Timed;
use crate::host;

pub const US: u64 = 1000;
pub const MS: u64 = 1000 * US;
pub const SECOND: u64 = 1000 * MS;

#[derive(Clone, Copy, PartialEq)]
pub enum Commands {
    /// NVMe reads and writes in turn.
    Nvme,
    KeepAlives,
    Nfs,
}

/// What becomes of one command. Times are nanoseconds.
#[derive(Clone, Copy)]
pub struct Fate {
    /// The wait for its ACK, and for a write's data.
    pub ack: u64,
    pub fetch: u64,
    /// `None` if it never completes.
    pub disk: Option<u64>,
    /// It is lost after the tap, and sent again half-way to its ACK.
    pub is_lost: bool,
    pub is_error: bool,
}

impl Fate {
    pub const STUCK: Self = Self { disk: None, ..Self::after(0) };

    pub const fn after(disk: u64) -> Self {
        Self { ack: 5 * US, fetch: 5 * US, disk: Some(disk), is_lost: false, is_error: false }
    }
}

#[derive(Clone, Copy)]
pub struct Queue {
    pub initiator: u8,
    pub target: u8,
    pub commands: Commands,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Step {
    Command,
    Retransmission,
    Ack,
    Fetch,
    Fetched,
    Data,
    Completion,
    CompletionAck,
}

impl Queue {
    /// A command each `period`. `fate` is given its time.
    pub fn frames(self, span: Range<u64>, period: u64, fate: impl Fn(u64) -> Fate) -> Vec<Timed> {
        let (mut steps, mut fates) = (Vec::new(), Vec::new());
        for (number, sent) in span.step_by(period as usize).enumerate() {
            let (it, has_data) = (fate(sent), self.commands != Commands::KeepAlives);
            let (acked, is_write) = (sent + it.ack, has_data && number % 2 == 1);
            let ready = acked + if is_write { it.fetch } else { 0 };
            let done = it.disk.map(|disk| ready + disk);
            let times = [
                (Step::Command, Some(sent)),
                (Step::Retransmission, it.is_lost.then_some(sent + it.ack / 2)),
                (Step::Ack, Some(acked)),
                (Step::Fetch, is_write.then_some(acked)),
                (Step::Fetched, is_write.then_some(ready)),
                (Step::Data, done.filter(|_| has_data && !is_write)),
                (Step::Completion, done),
                (Step::CompletionAck, done.map(|done| done + 5 * US)),
            ];
            steps.extend(times.into_iter().filter_map(|(step, time)| Some((time?, number, step))));
            fates.push(it);
        }
        steps.sort();

        // By the sender: the initiator, then the target.
        let unique = u32::from(self.initiator) << 10 | u32::from(self.target) << 2 | self.commands as u32;
        let (hosts, qpns) = ([self.initiator, self.target].map(host), [2 * unique, 2 * unique + 1]);
        let mut next_psn = qpns.map(|qpn| qpn.wrapping_mul(0x9e_3779) % (1 << 23));
        let (mut psns, mut ip_ids, mut frames) = (vec![[0; 2]; fates.len()], [0u16; 2], Vec::new());
        for (time, number, step) in steps {
            let (from, opcodes, data): (usize, &[u8], _) = match step {
                Step::Command | Step::Retransmission => (0, &[op::SEND_ONLY], self.command(number)),
                Step::Ack => (1, &[op::ACK], Vec::new()),
                Step::Fetch => (1, &[op::READ_REQUEST], Vec::new()),
                Step::Fetched => (0, &[op::READ_ONLY], vec![0; 1024]),
                Step::Data => (1, &[op::WRITE_FIRST, op::WRITE_MIDDLE, op::WRITE_LAST], vec![0; 1024]),
                Step::Completion => (1, &[op::SEND_ONLY], self.completion(number, fates[number].is_error)),
                Step::CompletionAck => (0, &[op::ACK], Vec::new()),
            };
            for &opcode in opcodes {
                let psn = match step {
                    Step::Retransmission | Step::Ack => psns[number][0],
                    Step::Fetched | Step::CompletionAck => psns[number][1],
                    _ => {
                        (psns[number][from], next_psn[from]) = (next_psn[from], next_psn[from] + 1);
                        psns[number][from]
                    }
                };
                ip_ids[from] = ip_ids[from].wrapping_add(1);
                let packet = Packet::new(hosts[from], hosts[1 - from], opcode, qpns[from], psn);
                let packet = Packet { data: data.clone(), length: 1024, ip_id: ip_ids[from], ..packet };
                frames.push((time, packet.cut(128)));
            }
        }
        frames
    }

    fn command(self, number: usize) -> Vec<u8> {
        let opcode = match self.commands {
            Commands::Nfs => return rpc(number),
            Commands::KeepAlives => 0x18,
            Commands::Nvme => [2, 1][number % 2],
        };
        [&[opcode, 0x40][..], &(number as u16).to_le_bytes(), &[0; 60]].concat()
    }

    fn completion(self, number: usize, is_error: bool) -> Vec<u8> {
        match self.commands {
            Commands::Nfs => rpc(number),
            _ => [&[0; 12][..], &(number as u16).to_le_bytes(), &[u8::from(is_error) * 12, 0]].concat(),
        }
    }
}

fn rpc(number: usize) -> Vec<u8> {
    [[0xabc0_0000 + number as u32, 1, 128, 0].map(u32::to_be_bytes).concat(), vec![0; 64]].concat()
}
