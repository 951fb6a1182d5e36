//! The demo's job: eight workers in an all-reduce, one lossy link, one straggler, an incast at every checkpoint, and
//! a mirror that drops a little. The same on every run.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::net::Ipv4Addr;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::cm::End;
use super::connection::{Connection, Outcome, pause_frame};
use crate::model::{Psn, Qpn};

type Rank = u8;

const WORKERS: Rank = 8;
/// The all-reduce runs two rings: each worker sends to the ones this many ranks on.
const RING_STRIDES: [Rank; 2] = [1, 3];
const LOSSY_LINK: (Rank, Rank) = (3, 4);
const STRAGGLER: Rank = 6;
const CHECKPOINT_STORE: Rank = 0;
const CHECKPOINT_SENDERS: [Rank; 5] = [1, 2, 4, 5, 7];
const FIRST_QPN: u32 = 0x120;

const STEP: Duration = Duration::from_millis(25);
const CHUNK_PACKETS: [u32; 5] = [4, 16, 16, 16, 32];
const FIRST_CHECKPOINT: Duration = Duration::from_millis(1500);
const CHECKPOINT_PERIOD: Duration = Duration::from_secs(12);
const CHECKPOINT_STEPS: u32 = 180;

fn address(rank: Rank) -> Ipv4Addr {
    Ipv4Addr::new(10, 0, 1 + rank / 4, 10 + rank)
}

/// The workers' names and labels, as a user would write them.
pub fn workers_file() -> String {
    let entry = |rank| {
        let (address, leaf) = (address(rank), 1 + rank / 4);
        format!(
            "[[worker]]\nname = 'gpu-{rank}'\naddresses = ['{address}']\n\
             labels = {{ leaf = 'leaf-{leaf}', rail = 'rail-{}' }}\n",
            rank % 2
        )
    };
    (0..WORKERS).map(entry).collect()
}

struct Stream {
    ranks: (Rank, Rank),
    connection: Connection,
    steps: u32,
    is_checkpoint: bool,
}

/// Yields each frame with its time since the start, in order.
pub struct Job {
    streams: Vec<Stream>,
    /// By time, and then by order of making.
    frames: BinaryHeap<Reverse<(Duration, u64, Vec<u8>)>>,
    frames_made: u64,
    next_checkpoint: Duration,
    queue_pairs: u16,
    random: SmallRng,
}

impl Job {
    pub fn new() -> Self {
        let mut job = Self {
            streams: Vec::new(),
            frames: BinaryHeap::new(),
            frames_made: 0,
            next_checkpoint: FIRST_CHECKPOINT,
            queue_pairs: 0,
            random: SmallRng::seed_from_u64(4791),
        };
        for rank in 0..WORKERS {
            for stride in RING_STRIDES {
                job.connect((rank, (rank + stride) % WORKERS), Duration::ZERO, false);
            }
        }
        job
    }

    /// Only the frames of transfers under way are still to come.
    pub fn wind_down(&mut self) {
        self.streams.clear();
    }

    fn connect(&mut self, ranks: (Rank, Rank), after: Duration, is_checkpoint: bool) {
        let [client, server] = [ranks.0, ranks.1].map(|rank| {
            self.queue_pairs = self.queue_pairs.wrapping_add(1);
            let qpn = Qpn::new(FIRST_QPN + u32::from(self.queue_pairs));
            let first_psn = Psn::new(self.random.random());
            End { address: address(rank), qpn, first_psn }
        });
        let mut connection = Connection::open(client, server, after + STEP.mul_f32(self.random.random()));
        self.take_frames(&mut connection);
        self.streams.push(Stream { ranks, connection, steps: 0, is_checkpoint });
    }

    /// Moves the stream that is furthest behind on by one step, unless a frame is due before that.
    fn step(&mut self) -> Option<()> {
        let clocks = self.streams.iter().map(|stream| stream.connection.clock);
        let (index, now) = clocks.enumerate().min_by_key(|&(_, at)| at)?;
        if now >= self.next_checkpoint {
            for sender in CHECKPOINT_SENDERS {
                self.connect((sender, CHECKPOINT_STORE), now, true);
            }
            self.next_checkpoint += CHECKPOINT_PERIOD;
        }
        if self.frames.peek().is_some_and(|Reverse((due, ..))| *due < now) {
            return None;
        }

        let mut stream = self.streams.swap_remove(index);
        stream.steps += 1;
        let is_over = stream.is_checkpoint && stream.steps > CHECKPOINT_STEPS;
        if is_over {
            stream.connection.close();
        } else if stream.is_checkpoint {
            self.save_checkpoint(&mut stream);
        } else {
            self.reduce(&mut stream);
        }
        self.take_frames(&mut stream.connection);
        let pace = if stream.ranks.0 == STRAGGLER { 4.0 } else { 1.0 };
        stream.connection.clock += STEP.mul_f32(pace * self.random.random_range(0.7..1.3));
        if !is_over {
            self.streams.push(stream);
        }
        Some(())
    }

    fn reduce(&mut self, stream: &mut Stream) {
        let packets = CHUNK_PACKETS[self.random.random_range(0..CHUNK_PACKETS.len())];
        let middle = self.random.random_range(1..packets - 1);
        let store_is_busy = self.streams.iter().any(|other| other.is_checkpoint);
        let outcome = match stream.ranks {
            LOSSY_LINK if stream.steps % 800 == 90 => Outcome::LastLost,
            LOSSY_LINK if stream.steps == 20 || self.random.random_ratio(1, 90) => Outcome::Lost(middle),
            (_, CHECKPOINT_STORE) if store_is_busy => Outcome::Congested,
            _ if self.random.random_ratio(1, 1200) => Outcome::Unmirrored(middle),
            _ => Outcome::Delivered,
        };
        stream.connection.write(packets, outcome);
        stream.connection.signal();
    }

    fn save_checkpoint(&mut self, stream: &mut Stream) {
        let connection = &mut stream.connection;
        connection.write(32, Outcome::Congested);
        if self.random.random_ratio(1, 20) {
            connection.seen.push((connection.clock, pause_frame(u16::MAX)));
            connection.seen.push((connection.clock + Duration::from_micros(90), pause_frame(0)));
        }
    }

    fn take_frames(&mut self, connection: &mut Connection) {
        for (at, frame) in connection.seen.drain(..) {
            self.frames_made += 1;
            self.frames.push(Reverse((at, self.frames_made, frame)));
        }
    }
}

impl Iterator for Job {
    type Item = (Duration, Vec<u8>);

    fn next(&mut self) -> Option<Self::Item> {
        while self.step().is_some() {}
        self.frames.pop().map(|Reverse((at, _, frame))| (at, frame))
    }
}
